//! Process alarms on a running node, and in `replay`.

use linewatch_tests::appliance::{NODE, Signal};
use linewatch_tests::mosquitto::Message;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cell::{Cell, CellOptions, GATE, MODEL, belt, linewatch, mentions, refusal};

/// A line that no part crosses, since they all move forward.
const RETURNS: &str = "[[camera.line]]\nname = 'returns'\npoints = [[0.5, 0], [0.5, 1]]\ndirection = 'backward'\n";
const IDLE: &str = "[[camera.alarm]]\nname = 'stopped'\nrule = 'returns'\nwhen = 'idle'\nfor_s = 1\n";

fn command(cell: &Cell, command: Value) -> Value {
    cell.seen.command(NODE, &fastrand::u64(..).to_string(), command)
}

/// The next health message in which the alarm has this state.
#[track_caller]
fn health_with(cell: &Cell, state: &str) -> Value {
    let now = json!(linewatch_core::time::Timestamp::now());
    cell.health(|it| it["time"].as_str() > now.as_str() && it["cameras"][0]["alarms"]["stopped"]["state"] == state)
}

/// The kinds of the alarm's events, without those that were delivered twice.
fn changes(cell: &Cell) -> Vec<Value> {
    let mut events: Vec<_> = cell.seen.messages("/events").iter().map(Message::json).collect();
    events.retain(|event| event["alarm"] == "belt/stopped");
    events.sort_by_key(|event| event["seq"].as_u64());
    events.dedup();
    events.into_iter().map(|mut event| event["kind"].take()).collect()
}

#[test]
fn an_alarm_is_raised_once_through_a_pause_a_reload_and_a_crash_and_is_cleared_by_a_planned_stop() {
    let mqtt = "commands = ['pause', 'set_line_running']\nhome_assistant = {}";
    let options = CellOptions { topics: "#", mqtt, health_interval_s: 0.25, ..CellOptions::default() };
    let config = format!("{MODEL}{}{RETURNS}{IDLE}", belt("belt").replace("fps = 10", "fps = 5"));
    let mut cell = Cell::start_in(TempDir::new().unwrap(), &config, &options);
    let raised = cell.seen.wait_for_json("/events", |event| event["alarm"] == "belt/stopped");
    assert_eq!(json!([raised["camera"], raised["rule"]]), json!(["belt", "returns"]));
    assert_eq!(health_with(&cell, "raised")["alarms"]["belt/stopped"], raised["message"]);
    let sensor = cell.seen.wait_for_json("/belt_2fstopped_2falarm/config", |_| true);
    assert_eq!(sensor["value_template"], r#"{{ value_json.cameras[0].alarms["stopped"].state }}"#);

    command(&cell, json!({"command": "pause"}));
    assert!(mentions(&health_with(&cell, "unknown")["alarms"]["belt/stopped"], "unknown"));
    command(&cell, json!({"command": "resume"}));
    cell.app.signal(Signal::HUP);
    cell.seen.wait_for_json("/events", |event| event["kind"] == "config_applied");
    cell.app.kill();
    cell.app.start_again();
    assert_eq!(health_with(&cell, "raised")["cameras"][0]["alarms"]["stopped"]["raised"]["since"], raised["time"]);

    let refused = command(&cell, json!({"command": "set_line_running", "camera": "other", "running": false}));
    assert!(mentions(&refused["error"], "no camera named"));
    command(&cell, json!({"command": "set_line_running", "running": false}));
    assert!(health_with(&cell, "suppressed")["alarms"]["belt/stopped"].is_null());
    cell.seen.wait_for_json("/events", |event| event["kind"] == "alarm_cleared" && event["alarm"] == "belt/stopped");
    assert_eq!(changes(&cell), ["alarm_raised", "alarm_cleared"]);
}

#[test]
fn replay_raises_alarms_and_ends_with_their_states() {
    let running = IDLE.replace("stopped", "running").replace("returns", "gate").replace("= 1", "= 3");
    let config = format!("{MODEL}{}{GATE}{RETURNS}{IDLE}{running}", belt("belt"));
    let output = linewatch(&["replay", "--seconds", "4"], &config);
    let events = String::from_utf8(output.stdout).unwrap();
    assert_eq!(events.matches("alarm_raised").count(), 1, "{events}");
    let totals = String::from_utf8(output.stderr).unwrap();
    assert!(totals.contains("alarm \"running\": 0 raised, clear at the end"), "{totals}");
    assert!(totals.contains("alarm \"stopped\": 1 raised, raised at the end"), "{totals}");
}

#[test]
fn an_alarm_on_a_rule_that_does_not_exist_is_refused_by_name() {
    let message = refusal(&linewatch(&["check"], &format!("{MODEL}{}{GATE}{IDLE}", belt("belt"))));
    assert!(message.contains(r#"alarm "stopped" watches "returns", but camera "belt" has no such"#), "{message}");
}
