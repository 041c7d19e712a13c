//! "Nothing seen" must never look like "cannot see".

use linewatch_tests::appliance::NODE;
use linewatch_tests::cell::{Cell, CellOptions};
use serde_json::json;
use tempfile::TempDir;

#[test]
fn a_frozen_black_or_covered_camera_raises_an_event_and_a_working_one_does_not() {
    let cameras = [("working", "ball"), ("frozen", "smpte75"), ("black", "black"), ("covered", "green")];
    let tables = cameras.map(|(name, pattern)| {
        let source =
            format!("gst:videotestsrc is-live=true pattern={pattern} ! video/x-raw,width=96,height=64,framerate=5/1");
        format!(
            "[[camera]]\nname = '{name}'\nsource = '{source}'\nfps = 2\nblank_alarm_s = 0.5\nfrozen_alarm_s = 0.5\n"
        )
    });
    let cell = Cell::start(&format!("[model]\npath = 'builtin:conveyor'\n{}", tables.concat()));
    for (name, _) in &cameras[1..] {
        cell.seen.wait_for_json("/events", |event| {
            event["kind"] == "picture_fault" && event["camera"] == *name && event["fault"] == *name
        });
    }
    let health = cell.health(|health| health["cameras"][1]["picture"] == "frozen");
    assert!(health["cameras"][0]["picture"].is_null(), "{health}");
}

#[test]
fn lost_focus_and_a_turn_are_faults_and_a_pause_accepts_the_new_view() {
    let source = |pattern: &str, side: u32| {
        format!("videotestsrc pattern={pattern} ! video/x-raw,format=I420,width={side},height={side},framerate=4/1")
    };
    let blurred = format!("{} ! videoscale ! video/x-raw,width=320,height=320", source("checkers-2", 16));
    let [before, after] = ["smpte75 num-buffers=40", "smpte75"].map(|pattern| source(pattern, 320));
    let moved = format!("{before} ! join. {after} ! videoflip video-direction=90r ! concat name=join");
    let cameras = [("blurred", blurred), ("moved", moved)];
    let tables = cameras.each_ref().map(|(name, source)| {
        let alarms = "frozen_alarm_s = 0\nblurred_alarm_s = 0.5\nmoved_alarm_s = 0.5";
        format!("[[camera]]\nname = '{name}'\nsource = 'gst:{source}'\nfps = 1\nmin_fps = 0\n{alarms}\n")
    });
    let config = format!("[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n{}", tables.concat());
    let options = CellOptions { mqtt: "commands = ['pause']", ..Default::default() };
    let cell = Cell::start_in(TempDir::new().unwrap(), &config, &options);
    for (name, _) in cameras {
        cell.seen.wait_for_json("/events", |event| event["camera"] == name && event["fault"] == name);
    }
    for command in ["pause", "resume"] {
        assert_eq!(cell.seen.command(NODE, command, json!({"command": command, "camera": "moved"}))["ok"], true);
    }
    cell.event_because("coverage_gap", "the camera has been turned");
}
