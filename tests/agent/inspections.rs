//! Inspections from end to end: a trigger, a frame from a camera, and an event on the broker.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::sleep;
use std::time::Duration;

use linewatch_conveyor::{Conveyor, FRAME_BYTES, HEIGHT, WIDTH};
use linewatch_tests::appliance::{NODE, Signal};
use linewatch_tests::wait;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cell::*;

/// A deadline that a loaded machine keeps too.
const INSPECTION: &str = "[[camera.inspection]]\nname = 'count'\ntrigger = 'command'\ndeadline_ms = 5000\n";

fn start(config: &str) -> Cell {
    let options = CellOptions { mqtt: "commands = ['inspect', 'reset_counter']", ..CellOptions::default() };
    Cell::start_in(TempDir::new().unwrap(), config, &options)
}

fn wait_until_ready(cell: &Cell) {
    cell.seen.clear();
    cell.health(|health| health["inspections"][0]["ready"] == true);
}

fn inspect(part: &str) -> Value {
    json!({"command": "inspect", "camera": "belt", "inspection": "count", "part": part})
}

fn trigger(cell: &Cell, part: &str) {
    let reply = cell.seen.command(NODE, part, inspect(part));
    assert_eq!(reply["ok"], true, "{reply}");
}

fn result_of(cell: &Cell, part: &str) -> Value {
    cell.seen.wait_for_json("/events", |event| event["kind"] == "inspection" && event["part"] == part)
}

#[test]
fn each_command_gets_one_result_which_is_counted_and_outlasts_a_restart() {
    let wired = INSPECTION.replace("count", "wired").replace("'command'", "{ rule = 'gate' }");
    let expect = "expect = { gear = [0, 99] }\n";
    let mut cell = start(&format!("{MODEL}{}{GATE}{INSPECTION}{expect}{wired}{expect}", belt("belt")));
    wait_until_ready(&cell);
    for (field, value, error) in [
        ("camera", "other", "no camera named"),
        ("inspection", "other", "no inspection named"),
        ("inspection", "wired", "takes no command"),
        ("part", &"x".repeat(257), "at most 256 bytes"),
    ] {
        let mut command = inspect("refused");
        command[field] = value.into();
        assert!(mentions(&cell.seen.command(NODE, error, command)["error"], error));
    }

    // Far faster than frames, and each one twice, as a broker may deliver it.
    const PARTS: usize = 100;
    for number in (0..PARTS).flat_map(|number| [number; 2]) {
        let mut command = inspect("");
        command["part"] = number.into();
        command["id"] = number.to_string().into();
        command["expires"] = "2100-01-01T00:00:00Z".into();
        cell.seen.publish(&format!("linewatch/{NODE}/command"), command.to_string());
    }
    trigger(&cell, "last");
    assert_eq!(result_of(&cell, "last")["result"], "pass");
    let results: Vec<_> = cell.events("inspection").into_iter().filter(|event| event["rule"] == "count").collect();
    let mut parts: Vec<usize> = results.iter().filter_map(|event| event["part"].as_str()?.parse().ok()).collect();
    parts.sort_unstable();
    assert!(parts.iter().copied().eq(0..PARTS), "{parts:?}");
    assert!(results.iter().all(|event| event["result"] == "pass" || event["cause"] == "overrun"), "{results:?}");
    let crossing = cell.event("line_crossed");
    let of_the_crossing =
        |event: &Value| event["rule"] == "wired" && event["part"] == crossing["track"].to_string().as_str();
    cell.seen.wait_for_json("/events", of_the_crossing);

    let passes = results.iter().filter(|event| event["result"] == "pass").count();
    let totals = json!({"pass": passes, "fail": 0, "no_result": results.len() - passes});
    assert!(cell.app.stop().success());
    cell.seen.wait_for("/status", |status| status.text() == "offline");
    cell.app.start_again();
    wait_until_ready(&cell);
    cell.seen.wait_for_json("/counts", |counts| counts["inspections"]["count"] == totals);
    cell.seen.command(NODE, "reset", json!({"command": "reset_counter", "camera": "belt", "rule": "count"}));
    let counts = cell.seen.wait_for_json("/counts", |counts| counts["inspections"]["count"]["pass"] == 0);
    assert_eq!(cell.event("counter_reset")["totals"]["count"]["all"]["pass"], passes);
    // An hour may have ended meanwhile, so only the names are sure.
    let rules = counts["hour"]["totals"].as_object().unwrap();
    assert!(rules.keys().eq(["count", "gate", "wired"]) && rules["count"]["all"]["fail"] == 0, "{counts}");
}

#[test]
fn replay_inspects_each_object_that_meets_the_rule() {
    let inspection = INSPECTION.replace("'command'", "{ rule = 'gate' }");
    let config = format!("{MODEL}{}{GATE}{inspection}expect = {{ gear = 99 }}\n", belt("belt"));
    let output = linewatch(&["replay", "--seconds", "4"], &config);
    let lines = String::from_utf8(output.stdout).unwrap();
    let events: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of_kind = |kind| events.iter().filter(move |event| event["kind"] == kind);
    let tracks: Vec<_> = of_kind("line_crossed").map(|event| json!(event["track"].to_string())).collect();
    assert!(!tracks.is_empty() && of_kind("inspection").map(|event| &event["part"]).eq(&tracks), "{lines}");
    let totals = format!("inspection \"count\": 0 passed, {} failed, 0 without a result", tracks.len());
    assert!(String::from_utf8(output.stderr).unwrap().contains(&totals));
}

/// An MJPEG camera that sends a frame when the test says.
struct TriggeredCamera(TcpStream);

impl TriggeredCamera {
    fn accept(listener: &TcpListener) -> Self {
        listener.set_nonblocking(true).unwrap();
        let (mut stream, _) = wait::until("the node to connect", || listener.accept().ok());
        assert_ne!(stream.read(&mut [0; 4096]).unwrap(), 0);
        stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=part\r\n\r\n").unwrap();
        Self(stream)
    }

    fn send(&mut self, rgb: &[u8]) {
        let dir = TempDir::new().unwrap();
        let file = dir.path().join("frame.rgb");
        std::fs::write(&file, rgb).unwrap();
        let steps = format!(
            "-q filesrc location={} ! rawvideoparse format=rgb width={WIDTH} height={HEIGHT} ! videoconvert \
             ! video/x-raw,format=I420 ! jpegenc quality=95 ! fdsink",
            file.display()
        );
        let jpeg = std::process::Command::new("gst-launch-1.0").args(steps.split(' ')).output().unwrap().stdout;
        self.0.write_all(&[b"--part\r\nContent-Type: image/jpeg\r\n\r\n", &jpeg[..], b"\r\n"].concat()).unwrap();
    }
}

#[test]
fn a_camera_that_sends_one_frame_for_each_part_is_well_between_parts_and_fails_safe() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let camera = format!(
        "[[camera]]\nname = 'belt'\nsource = 'http://{}/'\nframe_per_part = true\ntimeout_s = 2\nfps = 0.1\n",
        listener.local_addr().unwrap()
    );
    let never = INSPECTION.replace("count", "never") + "expect = { gear = 99 }\nsnapshot = true\n";
    let cell = start(&format!("{MODEL}{camera}{INSPECTION}expect = {{ gear = [0, 99] }}\n{never}"));
    let mut camera = TriggeredCamera::accept(&listener);
    let mut scene = Conveyor::new(0);
    wait_until_ready(&cell);

    trigger(&cell, "first");
    camera.send(&scene.frame(Duration::from_secs(1)));
    assert_eq!(result_of(&cell, "first")["result"], "pass");
    sleep(Duration::from_secs(3));
    let mut other = inspect("second");
    other["inspection"] = "never".into();
    cell.seen.command(NODE, "second", other);
    camera.send(&scene.frame(Duration::from_secs(2)));
    let failed = result_of(&cell, "second");
    assert!(failed["result"] == "fail" && mentions(&failed["reason"], "expected 99 gear"), "{failed}");
    let picture = cell.app.dir().join("state/snapshots").join(failed["snapshot"].as_str().unwrap());
    wait::until("the picture of the failure", || picture.exists().then_some(()));
    trigger(&cell, "dark");
    camera.send(&vec![0; FRAME_BYTES]);
    assert_eq!(result_of(&cell, "dark")["reason"], "the picture is black");
    let health = cell.seen.messages("/health").last().unwrap().json();
    assert!(health["cameras"][0]["reconnects"] == 0 && health["cameras"][0]["below_floor"] == false, "{health}");
    assert_eq!(cell.events("coverage_gap"), [] as [Value; 0]);

    // Only a frame that is due and does not come shows that a silent camera is dead.
    trigger(&cell, "unseen");
    cell.seen.wait_for_json("/events", |event| event["kind"] == "camera_changed" && event["reason"] == "timed_out");
    assert_eq!(result_of(&cell, "unseen")["result"], "no_result");
    let _camera = TriggeredCamera::accept(&listener);
    wait_until_ready(&cell);
    trigger(&cell, "killed");
    cell.app.signal_worker(Signal::KILL);
    assert_eq!(result_of(&cell, "killed")["cause"], "worker_down");
}
