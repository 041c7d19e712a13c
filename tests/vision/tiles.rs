//! Regions and tiles, in `detect`, `size` and the worker.

use std::cell::RefCell;
use std::process::Command;
use std::time::Duration;

use linewatch_conveyor::{Conveyor, HEIGHT, WIDTH};
use linewatch_core::camera::{CameraFault, CameraState};
use linewatch_core::detection::{BoundingBox, Detection};
use linewatch_tests::files::{program, test_data};
use linewatch_tests::process::succeed;
use linewatch_tests::wait;
use serde_json::{Value, json};

use crate::detect::{command, refusal, results};
use crate::worker::{Worker, live_source};

#[test]
fn each_part_is_found_once_where_it_is_as_it_moves_over_a_seam() {
    let conveyor = Conveyor::new(0);
    // The built-in model knows parts at one size only, which these tiles and this region keep.
    let cases: [(&[&str], _); 2] =
        [(&["--tile", "360"], 0.0..640.0), (&["--region", "0.1,0,0.9,1", "--tile", "384"], 64.0..576.0)];
    for (options, seen) in cases {
        for found in results(command("builtin:conveyor").args(options).args(["--frames", "30,33,36,39,42,45"])) {
            assert_eq!([found.width, found.height], [WIDTH, HEIGHT]);
            let mut parts = conveyor.parts(Duration::from_secs(found.frame) / 30);
            parts
                .retain(|part| part.visible >= 1.0 && seen.contains(&part.bounds.x1) && seen.contains(&part.bounds.x2));
            assert!(parts.len() >= 5);
            for part in parts {
                let overlaps = found.detections.iter().map(|object| object.bounds.iou(&part.bounds));
                let near: Vec<_> = overlaps.filter(|iou| *iou > 0.15).collect();
                assert!(matches!(near[..], [iou] if iou > 0.7), "{options:?}: {:?} {near:?} in {found:?}", part.bounds);
            }
        }
    }
}

#[test]
fn a_published_detector_finds_the_same_bottles_in_a_picture_thirty_times_the_size() {
    let Some((model, video)) = test_data("models/yolox-nano.onnx").zip(test_data("video/bottles.mp4")) else { return };
    let bottles = |source: &str, options: &[&str]| {
        let mut command = Command::new(program("linewatch"));
        command.args(["detect", "--frames", "0", "--model"]).arg(&model).args(options).arg(source);
        let mut found = results(&mut command).remove(0).detections;
        found.retain(|object| &*object.label == "bottle");
        found.sort_by(|a, b| a.bounds.x1.total_cmp(&b.bounds.x1));
        found
    };
    let plain = bottles(&video.to_string_lossy(), &[]);
    let border = "videobox fill=white left=-1500 top=-1000 right=-1400 bottom=-600";
    let large = format!("gst:filesrc location={} ! qtdemux ! h264parse ! avdec_h264 ! {border}", video.display());
    let tiled = bottles(&large, &["--tile", "640"]);
    assert!(!plain.is_empty() && tiled.len() == plain.len(), "{tiled:?} {plain:?}");
    for (Detection { bounds: BoundingBox { x1, y1, x2, y2 }, .. }, small) in tiled.iter().zip(&plain) {
        let iou = small.bounds.iou(&[x1 - 1500.0, y1 - 1000.0, x2 - 1500.0, y2 - 1000.0].into());
        assert!(iou > 0.75, "{iou}: {tiled:?} {plain:?}");
    }
}

#[test]
fn a_region_outside_the_picture_and_too_many_tiles_are_refused_with_what_to_do() {
    for (option, value, expected) in [
        ("--region", "100,50,400,300", "divide pixels by the picture's width and height"),
        ("--region", "-0.1,0,1,1", "reaches outside the picture"),
        ("--region", "0.6,0.6,0.2,0.2", "not a width and height"),
        ("--tile", "0", "a tile has 32 to 8192 pixels"),
        ("--tile", "32", "cuts 640x360 pixels into 405 tiles, and the limit is 256: use a tile of 40 or more"),
    ] {
        let message = refusal(command("builtin:conveyor").args([option, value]));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn size_charges_a_frame_for_its_tiles() {
    let size = || {
        let mut command = Command::new(program("linewatch"));
        command.args(["size", "--cameras", "2", "--fps", "3", "--latency-ms", "2", "--json", "--tile", "640"]);
        command
    };
    let sizing: Value = serde_json::from_str(&succeed(size().args(["--resolution", "5472x3648"]))).unwrap();
    assert_eq!(
        [&sizing["passes"], &sizing["required_per_s"], &sizing["fits"]],
        [&json!(78), &json!(468.0), &json!(false)]
    );
    assert!(refusal(&mut size()).starts_with("--tile needs --resolution"));
}

#[test]
fn a_budget_is_spent_by_the_pass() {
    let tiled = json!({"name": "tiled", "source": live_source(10), "fps": 2, "min_fps": 0, "priority": 0, "tile": 64});
    let mut worker = Worker::start(&[tiled, json!({"name": "plain", "source": live_source(10), "fps": 2})]);
    worker.send(&json!({"budget": 3.5}));
    let cameras = worker.health(|cameras| {
        cameras.iter().map(|camera| camera.target_fps).eq([0.5, 2.0]) && cameras.iter().all(|camera| camera.frames > 0)
    });
    assert_eq!([cameras[0].passes, cameras[1].passes], [Some(3), Some(1)]);
}

#[test]
fn other_cameras_frames_go_between_the_tiles_of_a_frame() {
    let tiled = json!({"name": "tiled", "source": "builtin:conveyor", "fps": 30, "min_fps": 0, "tile": 48});
    let plain = json!({"name": "plain", "source": live_source(20), "fps": 20, "priority": 2});
    let worker = Worker::start(&[tiled, plain]);
    let plain_times = RefCell::new(Vec::new());
    worker.next("detections", |result| {
        let at = serde_json::from_value::<Duration>(result["at"].clone()).unwrap();
        if result["camera"] == "plain" {
            plain_times.borrow_mut().push(at);
        }
        // Frames that were taken later can be ready sooner only if they were let in between.
        result["camera"] == "tiled" && plain_times.borrow().iter().filter(|plain| **plain > at).count() >= 3
    });
}

#[test]
fn a_triggered_frame_is_never_followed_by_the_one_that_it_overtook() {
    let inspection = json!([{"name": "part", "trigger": "command", "expect": {"gear": 1}}]);
    let camera = json!({"name": "tray", "source": "builtin:conveyor", "fps": 30, "tile": 80, "inspection": inspection});
    let mut worker = Worker::start(&[camera]);
    let time = |value: &Value| serde_json::from_value::<Duration>(value.clone()).unwrap();
    let is_within_a_frame = |beat: &Value| {
        beat["cameras"][0]["passes"].as_u64().is_some_and(|each| !beat["passes"].as_u64().unwrap().is_multiple_of(each))
    };
    let from = time(&worker.next("heartbeat", is_within_a_frame)["at"]);
    worker.send(&json!({"trigger": {"camera": "tray", "window": {"from": from, "until": from + wait::TIMEOUT}}}));
    let triggered = worker.next("detections", |result| time(&result["captured_at"]) >= from);
    let next = worker.next("detections", |_| true);
    assert!(time(&next["at"]) > time(&triggered["at"]), "{next} after {triggered}");
}

#[test]
fn a_camera_with_too_many_tiles_says_so_and_recovers_without_a_restart() {
    let camera = |tile: u32| json!({"name": "belt", "source": "builtin:conveyor", "fps": 2, "tile": tile});
    let mut worker = Worker::start(&[camera(32)]);
    let down = worker.health(|cameras| cameras[0].reason.is_some()).remove(0);
    assert_eq!((down.state, down.reason, down.frames), (CameraState::Reconnecting, Some(CameraFault::BadStream), 0));
    assert!(down.detail.unwrap().contains("use a tile of 40 or more"));
    worker.set_cameras(&[camera(400)]);
    let up = worker.health(|cameras| cameras[0].frames > 0).remove(0);
    assert_eq!((up.state, up.reason, up.detail, up.reconnects), (CameraState::Streaming, None, None, 0));
}
