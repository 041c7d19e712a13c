//! Frames' identities and times, the ring of recent frames, and a pipe that is not read.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use linewatch_core::config::camera::CameraConfig;
use linewatch_core::config::model::{Device, ModelConfig};
use linewatch_tests::files;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::worker::{Worker, live_source};

fn unpaced() -> Value {
    json!({"name": "belt", "source": "builtin:conveyor", "unpaced": true})
}

fn start_holding(camera: Value) -> Worker {
    let mut worker = Worker::start(&[]);
    worker.send(&json!({"hold_frames": [camera["name"]]}));
    worker.set_cameras(&[camera]);
    worker
}

fn ask_for(worker: &mut Worker, result: &Value) {
    let id = &result["id"];
    worker.send(&json!({"picture": {"id": id, "camera": result["camera"], "max_side": 64, "frame": id}}));
}

fn picture_of(worker: &mut Worker, result: &Value) -> Value {
    ask_for(worker, result);
    worker.next("picture", |reply| reply["id"] == result["id"])["picture"].clone()
}

#[test]
fn an_unpaced_camera_waits_until_its_frames_are_released_and_each_picture_is_its_own_frame() {
    let mut worker = start_holding(unpaced());
    let results: Vec<_> = (0..6).map(|_| worker.next("detections", |_| true)).collect();
    let mut jpegs = Vec::new();
    for result in &results {
        let picture = picture_of(&mut worker, result);
        assert!(picture["id"] == result["id"] && picture["frame"] == result["frame"], "{picture} for {result}");
        assert!(!jpegs.contains(&picture["jpeg"]), "the belt moves");
        jpegs.push(picture["jpeg"].clone());
    }
    // The ring has eight places, of which an unpaced camera leaves one free.
    for _ in 0..3 {
        assert!(worker.health(|_| true)[0].frames <= 7);
    }

    // A release that follows a request at once does not take its frame away.
    ask_for(&mut worker, &results[0]);
    worker.send(&json!({"release": results[5]["id"]}));
    assert_eq!(worker.next("picture", |_| true)["picture"]["jpeg"], jpegs[0]);
    worker.health(|cameras| cameras[0].frames > 7 && cameras[0].dropped == 0);
    assert!(picture_of(&mut worker, &results[1]).is_null());
}

#[test]
fn a_live_camera_does_not_wait_for_a_release_and_gives_nothing_in_place_of_a_frame_that_has_gone() {
    let mut worker = start_holding(json!({"name": "live", "source": live_source(10)}));
    let first = worker.next("detections", |_| true);
    worker.health(|cameras| cameras[0].frames > 10);
    assert!(picture_of(&mut worker, &first).is_null());
    let earlier = worker.next("detections", |_| true);
    let later = worker.next("detections", |_| true);
    assert!(later["id"].as_u64() > earlier["id"].as_u64());
    assert_eq!(picture_of(&mut worker, &earlier)["frame"], earlier["frame"]);
}

#[test]
fn a_live_frame_that_was_delayed_on_its_way_was_captured_before_it_was_decoded() {
    // Ten frames a second are taken, and each needs 150 ms to get through.
    let source = format!("{} ! identity sleep-time=150000", live_source(10));
    let worker = Worker::start(&[json!({"name": "late", "source": source})]);
    let age = |result: &Value| {
        let [at, captured_at] =
            ["at", "captured_at"].map(|key| serde_json::from_value::<Duration>(result[key].clone()));
        at.unwrap().checked_sub(captured_at.unwrap()).unwrap()
    };
    worker.next("detections", |result| age(result) > Duration::from_millis(300));
}

#[test]
fn an_agent_that_does_not_read_holds_up_neither_requests_nor_cameras_and_loses_no_result() {
    let mut command = Command::new(files::program("linewatch"));
    let mut process = command.arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = process.stdin.take().unwrap();
    let mut send = |request: Value| input.write_all(format!("{request}\n").as_bytes()).unwrap();
    let lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let mut next_number = 0;
    let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()).inspect(|message| {
        if message["detections"]["camera"] == "belt" {
            assert_eq!(message["detections"]["frame"]["frame"], next_number);
            next_number += 1;
        }
    });
    let cache = TempDir::new().unwrap();
    let model = ModelConfig { device: Device::Cpu, ..ModelConfig::new("builtin:conveyor") };
    let cameras = [unpaced(), json!({"name": "live", "source": live_source(10)})];
    let specs = cameras.map(|table| serde_json::from_value::<CameraConfig>(table).unwrap().spec().unwrap());
    send(json!({"start": {"models": {"default": model}, "cache_dir": cache.path()}}));
    send(json!({"cameras": specs}));
    messages.find(|message| message["detections"]["camera"] == "live").unwrap();

    // Each is refused at once, and the refusals are more than the pipe and its queue hold.
    (0..20_000).for_each(|id| send(json!({"picture": {"id": id, "camera": "none", "max_side": 64, "frame": 1}})));
    std::thread::sleep(Duration::from_secs(3));

    let mut beats = messages.by_ref().filter_map(|message| message.get("heartbeat").cloned()).take(60);
    let beat = beats.find(|beat| beat["pipe"]["stalls"].as_u64() > Some(0)).unwrap();
    assert!(beat["pipe"]["dropped"].as_u64() > Some(0), "{beat}");
    let counted = beats.find(|beat| beat["cameras"][1]["dropped"].as_u64() > Some(10)).unwrap();
    assert_eq!(counted["cameras"][0]["dropped"], 0);
    assert_eq!(messages.filter(|message| message["detections"]["camera"] == "belt").take(3).count(), 3);
    drop(input);
    assert!(process.wait().unwrap().success());
}
