//! A release that is rolled back to starts, whatever the newer one has put in the file and the state folder.

use std::fs;
use std::path::{Path, PathBuf};

use linewatch_tests::appliance::Appliance;
use linewatch_tests::mosquitto::{Mosquitto, Subscriber};
use linewatch_tests::{files, wait};
use serde_json::Value;
use tempfile::TempDir;

use crate::fixture::{self, Node};

/// What no release knows, as a later one's key is to each release before it.
const NEWER_KEY: &str = "\n[from_a_later_release]\nenabled = true\n";

/// Waits until a release other than the folder's first has saved a last good configuration with this text in it.
fn wait_for_own_record(dir: &Path, text: &str) {
    wait::until("a last good configuration of today's release", || {
        let releases = fs::read_dir(dir.join("state/last-good/releases")).ok()?;
        let mut records =
            releases.flatten().filter_map(|entry| fs::read_to_string(entry.path().join("record.json")).ok());
        records.any(|record| record.contains(text)).then_some(())
    });
}

/// Stops the node, and forgets what it published.
fn stop(app: &mut Appliance, seen: &Subscriber) {
    assert!(app.stop().success());
    seen.wait_for("/status", |status| status.text() == "offline");
    seen.clear();
}

/// Waits until the node runs a last good configuration in place of its file, and gives that camera's rate.
fn rate_of_last_good(seen: &Subscriber) -> f64 {
    let health = seen.wait_for_json("/health", |health| {
        health["alarms"]["configuration"].as_str().is_some_and(|alarm| alarm.contains("from_a_later_release"))
            && health["cameras"][0]["frames"].as_u64() > Some(0)
    });
    health["cameras"][0]["target_fps"].as_f64().unwrap()
}

#[test]
fn the_last_good_configuration_of_0_1_0_is_left_as_it_is_and_today_has_its_own() {
    let mut released = Vec::new();
    let mut node = Node::start(|broker| {
        let dir = fixture::unpack(broker);
        released = fs::read(dir.path().join("state/last-good/record.json")).unwrap();
        let file = dir.path().join("linewatch.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap().replace("fps = 6", "fps = 4")).unwrap();
        dir
    });
    let last_good = node.app.dir().join("state/last-good");
    wait_for_own_record(node.app.dir(), "fps = 4");
    stop(&mut node.app, &node.seen);

    let file = node.app.dir().join("linewatch.toml");
    fs::write(&file, fs::read_to_string(&file).unwrap() + NEWER_KEY).unwrap();
    node.app.start_again();
    assert_eq!(rate_of_last_good(&node.seen), 4.0);
    stop(&mut node.app, &node.seen);

    assert_eq!(fs::read(last_good.join("record.json")).unwrap(), released);
    let record: Value = serde_json::from_slice(&released).unwrap();
    let model = last_good.join(record["models"]["default"]["copy"].as_str().unwrap());
    assert_eq!(fs::read(model).unwrap(), fixture::installed_model());
}

#[test]
#[ignore = "needs the program of release 0.1.0, which `make test-rollback` builds"]
fn the_real_0_1_0_reports_on_a_folder_that_today_has_used_beside_a_key_that_it_does_not_know() {
    let released =
        PathBuf::from(std::env::var_os("LINEWATCH_TEST_RELEASE").expect("LINEWATCH_TEST_RELEASE is not set"));
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/#");
    let events = broker.subscribe("linewatch/+/events");
    let config = |fps: u32| {
        format!(
            "[mqtt]\nurl = '{}'\n[health]\ninterval_s = 0.25\n[model]\npath = 'parts.onnx'\ndevice = 'cpu'\n\
             [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = {fps}\n\
             [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\nsnapshot = true\n",
            broker.url()
        )
    };
    let count_past = |earlier: u64| {
        let total = |counts: &Value| counts["lines"]["gate"]["forward"].as_u64().unwrap();
        let first = total(&seen.wait_for_json("/counts", |_| true));
        assert!(first >= earlier, "the total fell from {earlier} to {first}");
        total(&seen.wait_for_json("/counts", |counts| total(counts) > first + 2))
    };
    let dir = TempDir::new().unwrap();
    let model = dir.path().join("parts.onnx");
    fs::write(&model, linewatch_conveyor::MODEL).unwrap();

    let mut app = Appliance::start_program_in(&released, dir, &config(6), &[]);
    let total = count_past(0);
    wait::until("a last good configuration", || app.dir().join("state/last-good/record.json").exists().then_some(()));
    stop(&mut app, &seen);

    app.rewrite(&config(8));
    fs::write(&model, fixture::installed_model()).unwrap();
    app.switch_to(&files::program("linewatch"));
    let total = count_past(total);
    wait_for_own_record(app.dir(), "fps = 8");
    stop(&mut app, &seen);

    app.rewrite(&(config(8) + NEWER_KEY));
    app.switch_to(&released);
    seen.wait_for("/status", |status| status.text() == "online");
    assert_eq!(rate_of_last_good(&seen), 6.0);
    count_past(total);
    let newest = seen.wait_for_json("/events", |event| event["kind"] == "line_crossed");
    events.wait_for_json("/events", |event| event["seq"] == newest["seq"]);
    let all: Vec<_> = events.messages("/events").iter().map(|message| message.json()).collect();
    assert!(all.iter().all(|event| event["epoch"] == newest["epoch"]), "the outbox was replaced");
    assert!((1..=newest["seq"].as_u64().unwrap()).all(|seq| all.iter().any(|event| event["seq"] == seq)));
    assert!(!app.log().contains("is ignored"));
}
