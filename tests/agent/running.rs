//! The plain path: a camera in, and status, health, detections, events and counts out.

use std::fs;

use linewatch_core::time::Timestamp;
use linewatch_tests::appliance::Appliance;
use linewatch_tests::wait;

use crate::cell::{Cell, GATE, MODEL, belt, linewatch, refusal, time};

#[test]
fn publishes_every_topic_and_stops_cleanly() {
    let zone = "[[camera.zone]]\nname = 'pick'\npoints = [[0.3, 0], [0.5, 0], [0.5, 1], [0.3, 1]]\nsnapshot = true\n";
    let mut cell = Cell::start(&format!("{MODEL}{}{GATE}{zone}", belt("entrée 1")));
    cell.seen.wait_for("linewatch/test-node/status", |status| status.text() == "online");
    let health = cell.health(|health| health["cameras"][0]["state"] == "streaming");
    assert_eq!((&health["cameras"][0]["name"], &health["vision"]["engine"]), (&"entrée 1".into(), &"cpu".into()));
    let frame = cell.seen.wait_for_json("/camera/entrée 1/detections", |frame| frame["detections"][0].is_object());
    assert!(frame["detections"].as_array().unwrap().iter().all(|found| found["score"].as_f64() >= Some(0.25)));

    let entry = cell.event("zone_entered");
    assert_eq!((&entry["camera"], &entry["rule"]), (&"entrée 1".into(), &"pick".into()));
    assert_eq!(entry["boot_id"], fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap().trim());
    assert!(entry["clock_synchronised"].is_boolean() && entry["epoch"].is_string());
    let snapshot = cell.app.dir().join("state/snapshots").join(entry["snapshot"].as_str().unwrap());
    assert!(wait::until("the snapshot", || fs::read(&snapshot).ok()).starts_with(&[0xff, 0xd8]));
    assert!(cell.event("zone_left")["dwell_s"].is_number());
    cell.counted("entrée 1", 2);

    let worker = cell.app.worker_pid();
    assert!(cell.app.stop().success());
    cell.seen.wait_for("/status", |status| status.text() == "offline");
    assert_eq!(cell.events("zone_entered").len(), cell.events("zone_left").len(), "stopping closes every visit");
    let seqs: Vec<_> =
        cell.seen.messages("/events").iter().map(|event| event.json()["seq"].as_u64().unwrap()).collect();
    assert!(seqs.windows(2).all(|pair| pair[1] == pair[0] + 1), "{seqs:?}");
    let is_gone = || fs::read(format!("/proc/{worker}/cmdline")).unwrap_or_default().is_empty();
    wait::until("the worker to end", || is_gone().then_some(()));
    assert!(!cell.app.log().contains('\x1b'), "a log file has no colour");
}

#[test]
fn a_stop_early_in_the_start_is_not_taken_for_a_crash() {
    for _ in 0..5 {
        let mut app = Appliance::start(&format!("{MODEL}{}", belt("belt")));
        // The folder is made after signals are caught, and before any part starts.
        while !app.dir().join("state").exists() && app.log().is_empty() {
            std::thread::yield_now();
        }
        assert!(app.stop().success());
        app.start_again();
        app.wait_for_log("it was told to stop kind=\"restarted\"");
    }
}

#[test]
fn a_power_cut_keeps_the_totals_and_is_reported_as_a_gap() {
    let mut cell = Cell::start(&format!("{MODEL}{}{GATE}", belt("belt")));
    let before = cell.counted("belt", 3);
    wait::until("the record of coverage", || cell.app.dir().join("state/coverage.json").exists().then_some(()));
    cell.app.kill();
    let cut = Timestamp::now();
    cell.seen.wait_for("/status", |status| status.text() == "offline");
    cell.seen.clear();
    cell.app.start_again();

    assert!(cell.counted("belt", 0) >= before);
    let gap = cell.event_because("coverage_gap", "the service was not running");
    assert!(time(&gap["from"]) < cut && cut < time(&gap["to"]), "{gap}");
}

#[test]
fn a_dead_camera_is_a_gap_of_its_own_and_an_absent_broker_is_no_error() {
    let dead = format!("[[camera]]\nname = 'dead'\nsource = 'rtsp://127.0.0.1:{}/'\n", wait::free_port());
    let mut cell = Cell::start(&format!("{MODEL}{dead}{}", belt("belt")));
    cell.health(|health| health["cameras"][0]["reason"] == "refused" && health["cameras"][1]["state"] == "streaming");
    assert!(cell.app.stop().success());
    let gap = cell.event_because("coverage_gap", "refused");
    assert_eq!((&gap["camera"], &gap["ongoing"]), (&"dead".into(), &true.into()));

    let mut alone =
        Appliance::start(&format!("{MODEL}[mqtt]\nurl = 'mqtt://127.0.0.1:{}'\n{}", wait::free_port(), belt("b")));
    wait::until("a working start", || alone.dir().join("state/last-good/record.json").exists().then_some(()));
    assert!(alone.stop().success());
}

#[test]
fn bad_input_at_a_first_start_is_one_message_and_status_2() {
    let file = |source: &str| format!("{MODEL}[[camera]]\nname = 'clip'\nsource = '{source}'\n");
    for (config, words) in [
        (format!("{MODEL}scor = 0.5\n"), "line 4: unknown key `scor`: did you mean `score`?"),
        (MODEL.replace("builtin:conveyor", "absent.onnx"), "absent.onnx"),
        (MODEL.replace("builtin:conveyor", "linewatch.toml"), "linewatch.toml"),
        (format!("{MODEL}{}{GATE}labels = ['gears']\n", belt("belt")), "line 12: the model has no label \"gears\""),
        (file("absent.mp4"), "absent.mp4"),
        (file("linewatch.toml"), "camera \"clip\""),
        (format!("{MODEL}[node]\nstate_dir = 'linewatch.toml/state'\n"), "node.state_dir"),
    ] {
        let message = refusal(&linewatch(&["run"], &config));
        assert!(message.contains(words), "{message}");
    }
}
