//! Rates, hours and shifts, and the context.

use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_core::time::Timestamp;
use linewatch_store::{Store, Tick};
use linewatch_tests::appliance::NODE;
use linewatch_tests::cell::{Cell, CellOptions, mentions, time};
use serde_json::{Value, json};
use tempfile::TempDir;

const CONFIG: &str = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n\
    [shifts]\ntimezone = 'Asia/Kolkata'\nstarts = ['06:00', '18:00']\n\
    [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 6\n\
    [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\n";

/// The folder of a node that was switched off three hours ago.
fn folder_of_an_earlier_run() -> TempDir {
    let dir = TempDir::new().unwrap();
    let store = Store::open(&dir.path().join("state"), OutboxConfig::default(), "boot", Box::new(|_, _| {})).unwrap();
    store.tick(Tick { time: Timestamp::from_unix_ms(Timestamp::now().unix_ms() - 3 * 3_600_000), ..Tick::default() });
    dir
}

fn forward(period: &Value) -> u64 {
    period["totals"]["gate"]["all"]["forward"].as_u64().unwrap()
}

#[test]
fn hours_shifts_and_the_context_go_on_through_a_crash() {
    let options = CellOptions { mqtt: "commands = ['set_context', 'reset_counter', 'pause']", ..Default::default() };
    let mut cell = Cell::start_in(folder_of_an_earlier_run(), CONFIG, &options);
    let missed = cell.event("period_closed");
    assert_eq!((&missed["camera"], &missed["period"], forward(&missed)), (&json!("belt"), &json!("hour"), 0));
    let length_ms = time(&missed["to"]).unix_ms() - time(&missed["from"]).unix_ms();
    assert_eq!(missed["uncovered_s"], length_ms as f64 / 1000.0);

    let set = |id, values| cell.seen.command(NODE, id, json!({"command": "set_context", "values": values}));
    assert_eq!(set("1", json!({"batch": "A16", "order": 7}))["result"], "the context is set");
    assert_eq!(set("2", json!({"batch": "A17"}))["ok"], true);
    assert!(mentions(&set("3", json!({"batch": "B", "parts": [1]}))["error"], "\"parts\" must be text"));
    let context = json!({"batch": "A17", "order": 7});
    cell.seen.wait_for_json("/events", |event| event["kind"] == "line_crossed" && event["context"] == context);
    let counts =
        cell.seen.wait_for_json("/counts", |counts| counts["lines"]["gate"]["per_minute"].as_f64() > Some(0.0));
    assert!(counts["hour"]["from"].as_str().unwrap().ends_with(":30:00.000Z"), "{counts}");

    cell.app.kill();
    cell.seen.wait_for("/status", |status| status.text() == "offline");
    cell.seen.clear();
    cell.app.start_again();
    cell.health(|health| health["context"] == context);
    cell.seen.wait_for_json("/events", |event| event["kind"] == "restarted" && event["context"] == context);
    assert_eq!(cell.seen.command(NODE, "4", json!({"command": "pause"}))["ok"], true);
    cell.seen.wait_for_json("/events", |event| event["state"] == "paused");
    assert_eq!(cell.seen.command(NODE, "5", json!({"command": "reset_counter", "camera": "belt"}))["ok"], true);
    let cleared = forward(&cell.event("counter_reset"));
    assert!(cleared > 0);

    // The test may run across the end of a period.
    for period in ["hour", "shift"] {
        cell.seen.wait_for_json("/counts", |counts| {
            counts["lines"]["gate"]["forward"] == 0 && counts[period].is_object() && {
                let is_this_hour = time(&counts["hour"]["from"]) < time(&missed["time"]);
                !is_this_hour || forward(&counts[period]) == cleared
            }
        });
    }
    assert_eq!(cell.seen.command(NODE, "6", json!({"command": "set_context", "values": {}}))["ok"], true);
    cell.seen.wait_for_json("/events", |event| event["kind"] == "context_changed" && event["context"].is_null());
}
