//! A state folder that release 0.1.0 wrote opens whole.

use std::fs;
use std::path::Path;

use linewatch_tests::files;
use linewatch_tests::mosquitto::{Message, Subscriber};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixture::{self, NODE, Node};

/// Checks that the events in this file are the first to arrive, byte for byte, and gives their number.
fn expect_delivered(seen: &Subscriber, file: &Path) -> usize {
    let unsent = fs::read_to_string(file).unwrap();
    let count = unsent.lines().count();
    let last: Value = serde_json::from_str(unsent.lines().last().unwrap()).unwrap();
    let next = seen.wait_for_json("/events", |event| event["seq"] == last["seq"].as_u64().unwrap() + 1);
    assert_eq!(next["epoch"], last["epoch"]);
    let delivered: Vec<_> = seen.messages("/events").iter().take(count).map(Message::text).collect();
    assert_eq!(delivered, unsent.lines().collect::<Vec<_>>());
    count
}

/// Stops the counting, and waits until each total has grown from `stored` by the events after the first `old`.
fn expect_totals(seen: &Subscriber, stored: &Value, old: usize) {
    seen.wait_for_json("/detections", |frame| frame["frame"].as_u64() > Some(30));
    assert_eq!(seen.command(NODE, "pause", json!({"command": "pause"}))["ok"], true);
    seen.wait_for_json("/health", |health| {
        health["cameras"][0]["state"] == "paused" && health["cameras"][0]["fps"] == 0.0
    });
    seen.wait_until("the stored totals plus the new events", |messages| {
        let on = |suffix: &'static str| messages.iter().filter(move |it| it.topic.ends_with(suffix)).map(Message::json);
        let counts = on("/counts").next_back()?;
        let events: Vec<_> = on("/events").skip(old).collect();
        let is_right = |rule: &str, total: &str, kind: &str| {
            let labels = stored.pointer(rule).unwrap()["labels"].as_object().into_iter().flatten();
            let mut labels = labels.map(|(label, _)| Some(label)).chain([None]);
            labels.all(|label| {
                let pointer = label.map_or(format!("{rule}/{total}"), |it| format!("{rule}/labels/{it}/{total}"));
                let is_counted = |event: &&Value| event["kind"] == kind && label.is_none_or(|it| event["label"] == *it);
                let new = events.iter().filter(is_counted).count() as u64;
                counts.pointer(&pointer) == Some(&json!(stored.pointer(&pointer).unwrap().as_u64().unwrap() + new))
            })
        };
        let are_right =
            is_right("/lines/gate", "forward", "line_crossed") && is_right("/zones/table", "entered", "zone_entered");
        are_right.then_some(())
    });
}

/// The file has no zone and names the built-in model. The commands brought a zone and another model.
fn expect_what_was_sent_by_command(seen: &Subscriber) -> Value {
    let digest: String = openssl::sha::sha256(&fixture::installed_model()).map(|byte| format!("{byte:02x}")).concat();
    seen.wait_for_json("/events", |event| event["kind"] == "zone_entered" && event["seq"].as_u64() > Some(135));
    seen.wait_for_json("/health", |health| health["vision"]["digest"] == digest)
}

#[test]
fn unsent_events_arrive_unchanged_and_totals_go_on() {
    let node = Node::start(fixture::unpack);
    let old = expect_delivered(&node.seen, &fixture::folder().join("unsent-events.jsonl"));
    expect_totals(&node.seen, &fixture::read_json(&fixture::folder().join("counts.json")), old);
}

#[test]
fn the_kept_configuration_model_replies_and_coverage_are_used() {
    let Node { app, seen, .. } = &Node::start(fixture::unpack);
    let health = expect_what_was_sent_by_command(seen);
    assert!(health["alarms"]["configuration"].is_null(), "{health}");

    let stored = |name: &str| fixture::read_json(&fixture::folder().join("node/state").join(name));
    let reply = seen.command(NODE, "reset", json!({"command": "reset_counter", "camera": "belt"}));
    assert_eq!(reply, stored("commands.json")["entries"][0]["reply"]);

    let restart = seen.wait_for_json("/events", |event| event["kind"] == "restarted");
    assert_eq!(restart["reason"], stored("last-run.json")["ending"]);
    let gap = seen.wait_for_json("/events", |event| event["kind"] == "coverage_gap");
    assert_eq!(gap["from"], stored("coverage.json")["accounted_until"]["belt"]);
    assert!(!app.log().contains("is ignored"));
}

#[test]
fn the_last_good_configuration_and_model_replace_broken_ones() {
    let node = Node::start(|broker| {
        let dir = fixture::unpack(broker);
        fs::write(dir.path().join("linewatch.toml"), "[node]\n[model\n").unwrap();
        fs::remove_dir_all(dir.path().join("state/models")).unwrap();
        dir
    });
    let health = expect_what_was_sent_by_command(&node.seen);
    assert!(health["alarms"]["configuration"].is_string(), "{health}");
}

#[test]
fn the_state_folder_in_the_outside_data_opens_whole() {
    let Some(released) = files::test_data("released-state") else { return };
    let node = Node::start(|broker| {
        let dir = TempDir::new().unwrap();
        let mqtt = format!("{:?}\ncommands = ['pause']\n[health]\ninterval_s = 0.5", broker.url());
        fixture::copy(&released, dir.path(), &|text| text.replace("\"mqtt://127.0.0.1:55511\"", &mqtt));
        dir
    });
    let old = expect_delivered(&node.seen, &released.join("unsent-events.jsonl"));
    assert_eq!(old, 193);
    expect_totals(&node.seen, &json!({"lines": {"gate": {"forward": 62}}, "zones": {"table": {"entered": 65}}}), old);
}
