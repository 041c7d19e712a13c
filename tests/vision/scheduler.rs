//! The worker's scheduler, pictures and life cycle.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use linewatch_core::camera::{CameraFault, CameraHealth, CameraState};
use linewatch_core::config::model::ModelConfig;
use linewatch_tests::wait;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::worker::{Worker, live_source};

fn camera(name: &str, fps: u32, priority: i32) -> Value {
    json!({"name": name, "source": live_source(10), "fps": fps, "min_fps": 1, "priority": priority})
}

#[test]
fn a_budget_slows_the_lowest_priority_first_down_to_its_floor_and_restarts_nothing() {
    let mut worker = Worker::start(&[camera("low", 4, 0), camera("high", 4, 5)]);
    for (budget, targets) in
        [(Some(6.0), [2.0, 4.0]), (Some(3.5), [1.0, 2.5]), (Some(1.5), [0.5, 1.0]), (None, [4.0, 4.0])]
    {
        worker.send(&json!({"budget": budget}));
        let cameras = worker
            .health(|cameras| cameras.iter().map(|camera| camera.target_fps).eq(targets) && cameras[0].frames > 0);
        assert!(cameras[0].below_floor || targets[0] >= 1.0);
        assert!(cameras.iter().all(|camera| camera.reconnects == 0));
    }

    // Four of each ten frames are due again. Counting frames, not seconds, holds on a slow machine too.
    let due = |camera: &CameraHealth| camera.frames + camera.dropped;
    let arrived = |camera: &CameraHealth| due(camera) + camera.skipped;
    let before = worker.health(|_| true);
    let after =
        worker.health(|cameras| cameras.iter().zip(&before).all(|(new, old)| arrived(new) >= arrived(old) + 60));
    for (new, old) in after.iter().zip(&before) {
        let expected = (arrived(new) - arrived(old)) * 4 / 10;
        assert!((due(new) - due(old)).abs_diff(expected) <= 2, "from {old:?} to {new:?}");
    }
    let reports_that_share = |camera: &CameraHealth| (0.35..0.45).contains(&(camera.fps / camera.source_fps));
    worker.health(|cameras| cameras.iter().all(|camera| reports_that_share(camera) && camera.skipped > 0));
}

#[test]
fn an_overloaded_engine_takes_the_newest_frame_counts_its_drops_and_spares_the_priority_camera() {
    let flood = json!({"name": "flood", "source": live_source(1000), "fps": 1000, "priority": 0});
    let worker = Worker::start(&[flood, camera("vital", 2, 9)]);
    let beat = worker.next("heartbeat", |beat| {
        beat["overload_fps"].is_number()
            && beat["cameras"][0]["dropped"].as_u64() > Some(0)
            && beat["cameras"][1]["target_fps"] == 2.0
    });
    let flood = &beat["cameras"][0];
    let limit = beat["overload_fps"].as_f64().unwrap();
    assert!(flood["target_fps"].as_f64().unwrap() < limit && flood["frame_age_s"].is_number(), "{beat}");
    // No backlog: what is analysed next comes after nearly all that had arrived by the heartbeat.
    let arrived: u64 = ["frames", "skipped"].iter().map(|count| flood[count].as_u64().unwrap()).sum();
    worker.next("detections", |result| result["camera"] == "flood");
    let result = worker.next("detections", |result| result["camera"] == "flood");
    assert!(result["frame"]["frame"].as_u64().unwrap() + 1 >= arrived, "{result} after {beat}");
}

fn inspected(name: &str, trigger: Value) -> Value {
    let mut table = camera(name, 4, 0);
    table["line"] = json!([{"name": "gate", "points": [[0.5, 0], [0.5, 1]]}]);
    table["inspection"] = json!([{"name": "part", "trigger": trigger, "expect": {"gear": 1}}]);
    table
}

#[test]
fn a_budget_sheds_every_other_frame_before_those_of_inspections() {
    let cameras =
        [inspected("asked", json!("command")), inspected("by rule", json!({"rule": "gate"})), camera("vital", 4, 9)];
    let mut worker = Worker::start(&cameras);
    worker.send(&json!({"budget": 4}));
    worker.health(|cameras| cameras.iter().map(|camera| camera.target_fps).eq([0.0, 4.0, 0.0]));

    let time = |value: &Value| serde_json::from_value::<Duration>(value.clone()).unwrap();
    let from = time(&worker.next("heartbeat", |_| true)["at"]);
    worker.send(&json!({"trigger": {"camera": "asked", "window": {"from": from, "until": from + wait::TIMEOUT}}}));
    worker.next("detections", |result| result["camera"] == "asked" && time(&result["captured_at"]) >= from);
}

#[test]
fn an_unpaced_source_loses_no_frame_and_obeys_the_budget() {
    let mut worker = Worker::start(&[json!({"name": "belt", "source": "builtin:conveyor", "fps": 1, "unpaced": true})]);
    for number in 0..20 {
        assert_eq!(worker.next("detections", |_| true)["frame"]["frame"], number);
    }
    worker.send(&json!({"budget": 0}));
    worker.health(|cameras| cameras[0].target_fps == 0.0);
    let stopped = worker.next("heartbeat", |beat| beat["batch_age"].is_null())["frames"].clone();
    assert_eq!(worker.next("heartbeat", |_| true)["frames"], stopped);
    worker.send(&json!({"budget": null}));
    assert_eq!(worker.next("detections", |_| true)["frame"]["frame"], stopped);
}

#[test]
fn dead_and_starved_cameras_give_their_reasons_while_a_healthy_one_that_sees_nothing_streams() {
    let worker = Worker::start(&[
        json!({"name": "healthy", "source": live_source(4), "timeout_s": 90}),
        json!({"name": "dead", "source": format!("rtsp://127.0.0.1:{}/", wait::free_port())}),
        json!({"name": "unplugged", "source": "/dev/video-absent"}),
        json!({"name": "starved", "source": format!("{} ! valve drop=true", live_source(4)), "timeout_s": 0.2}),
    ]);
    let reasons = [None, Some(CameraFault::Refused), Some(CameraFault::NotFound), Some(CameraFault::TimedOut)];
    let cameras =
        worker.health(|cameras| cameras.iter().map(|camera| camera.reason).eq(reasons) && cameras[0].frames > 4);
    assert_eq!((cameras[0].state, cameras[0].reconnects), (CameraState::Streaming, 0));
    assert!(cameras[1..].iter().all(|camera| camera.state == CameraState::Reconnecting && camera.detail.is_some()));
}

#[test]
fn only_a_camera_whose_source_changed_starts_afresh() {
    let mut worker = Worker::start(&[camera("kept", 4, 0), camera("changed", 4, 0), camera("removed", 4, 0)]);
    let before = worker.health(|cameras| cameras.iter().all(|camera| camera.frames > 4));
    worker.set_cameras(&[camera("kept", 2, 3), json!({"name": "changed", "source": live_source(10), "rotate": 90})]);
    let after = worker.health(|cameras| cameras.len() == 2 && cameras[1].width == Some(64));
    assert!(after[0].frames >= before[0].frames && after[0].reconnects == 0, "{after:?}");
    worker.health(|cameras| cameras[0].target_fps == 2.0);
}

#[test]
fn a_picture_comes_with_its_own_frames_detections_and_a_paused_camera_can_still_be_seen() {
    let mut worker = Worker::start(&[json!({"name": "belt", "source": "builtin:conveyor", "fps": 0.01})]);
    let result = worker.next("detections", |_| true);
    let ask = |worker: &mut Worker, camera: &str| {
        worker.send(&json!({"picture": {"id": 7, "camera": camera, "max_side": 160}}));
        worker.next("picture", |reply| reply["id"] == 7)["picture"].clone()
    };
    let picture = ask(&mut worker, "belt");
    assert!(picture["frame"] == result["frame"] && picture["frame"]["detections"][0].is_object());
    assert!(picture["jpeg"].as_str().unwrap().starts_with("/9j/"), "a JPEG's first bytes, in Base64");
    assert!(ask(&mut worker, "no such camera").is_null());

    worker.send(&json!({"pause": {"camera": "belt", "paused": true}}));
    worker.health(|cameras| cameras[0].state == CameraState::Paused);
    wait::until("a newer picture", || (ask(&mut worker, "belt")["frame"]["frame"].as_u64() > Some(0)).then_some(()));
}

#[test]
fn the_worker_ends_when_its_parent_goes_or_its_model_is_bad() {
    let mut worker = Worker::start(&[camera("a", 4, 0)]);
    worker.next("detections", |_| true);
    worker.process.stdin = None;
    assert!(worker.wait().success());

    let mut worker = Worker::start_with(ModelConfig::new("/no/such/model.onnx"), &[]);
    let failure = worker.next("start_failed", |_| true);
    assert!(failure["bad_input"] == true && failure["message"].as_str().unwrap().contains("model.onnx"), "{failure}");
    assert!(!worker.wait().success());
}

#[test]
fn a_crash_in_a_cameras_pipeline_names_that_camera() {
    let mut worker = Worker::start(&[camera("good", 1, 0), camera("bad", 1, 0)]);
    worker.health(|cameras| cameras.iter().all(|camera| camera.frames > 0));
    let threads = std::fs::read_dir(format!("/proc/{}/task", worker.process.id())).unwrap().flatten();
    let of_camera = threads
        .filter(|thread| std::fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "cam:bad\n"));
    let ids: Vec<i32> = of_camera.map(|thread| thread.file_name().to_str().unwrap().parse().unwrap()).collect();
    assert!(ids.len() > 2, "GStreamer's threads are named too");
    // Linux hands a signal to the thread whose id it was sent to.
    kill_process(Pid::from_raw(*ids.last().unwrap()).unwrap(), Signal::SEGV).unwrap();
    assert_eq!(worker.next("crashed", |_| true)["thread"], "cam:bad");
    assert_eq!(worker.wait().signal(), Some(Signal::SEGV.as_raw()));
}
