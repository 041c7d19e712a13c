//! From the worker's frames to events and pictures, and the worker's supervision.

use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::EventKind;
use linewatch_worker::protocol::Request::{Budget, Cameras, HoldFrames, Pause, Picture, Release};
use linewatch_worker::protocol::{FrameId, Heartbeat, Message, PipeCounts, Snapshot};

use super::rig::*;
use crate::control::{ControlRequest, Effect, Input};
use crate::error::WorkerFault;
use crate::setup::Origin;

const DECODING: Duration = Duration::from_millis(20);

fn gear_at(rig: &Rig, x: u64) -> FrameDetections {
    let gear = serde_json::json!({"label": "gear", "class": 0, "score": 0.9, "box": [x, 40, x + 20, 60]});
    let detections = vec![serde_json::from_value(gear).unwrap()];
    FrameDetections::new(now(rig.at).time, x, (100, 100), detections)
}

/// Moves a gear over the line. Gives the snapshot that the event names, and the id of the event's frame.
fn cross_the_line(rig: &mut Rig) -> (String, FrameId) {
    for x in (0..80).step_by(4) {
        rig.at += Duration::from_millis(50);
        let frame = gear_at(rig, x);
        rig.hear_frame(FrameId(x), rig.at - DECODING, frame);
        if let Some(EventKind::LineCrossed { object, .. }) = rig.events.last().map(|event| &event.kind) {
            return (object.snapshot.clone().unwrap(), FrameId(x));
        }
    }
    panic!("the gear was not counted");
}

#[test]
fn the_snapshot_that_an_event_names_is_asked_for_by_its_frames_id() {
    let mut rig = Rig::serving();
    let (file, frame_id) = cross_the_line(&mut rig);
    let [.., Release(earlier), Picture { id, frame, .. }, Release(own)] = rig.to_worker[..] else {
        panic!("{:?}", rig.to_worker)
    };
    assert_eq!(frame, Some(frame_id));
    assert!(earlier < frame_id && own == frame_id);

    let picture = Snapshot {
        jpeg: vec![7],
        marked_jpeg: Vec::new(),
        thumbnail: Default::default(),
        id: frame_id,
        frame: gear_at(&rig, frame_id.0),
    };
    rig.hear(Message::Picture { id, picture: Some(picture) });
    assert!(rig.take(|effect| matches!(effect, Effect::SaveSnapshot { name, jpeg } if *name == file && *jpeg == [7])));
}

#[test]
fn the_frames_of_a_camera_without_snapshots_are_neither_held_nor_released() {
    let mut rig = Rig::starting(setup_of(&text("a").replace("snapshot = true", ""), Origin::Saved), None);
    rig.hear(Message::Ready(models("old")));
    let frame = gear_at(&rig, 0);
    rig.hear_frame(FrameId(0), rig.at, frame);
    assert!(matches!(rig.to_worker[..], [Cameras(_)]), "{:?}", rig.to_worker);
}

#[test]
fn the_messages_that_successive_workers_dropped_add_up() {
    let mut rig = Rig::serving();
    let heartbeat =
        |dropped| Message::Heartbeat(Heartbeat { pipe: PipeCounts { stalls: 0, dropped }, ..Heartbeat::default() });
    rig.hear(heartbeat(2));
    rig.hear(heartbeat(3));
    rig.input(Input::WorkerEnded(WorkerFault::Killed));
    rig.wait(0.25);
    rig.hear(Message::Ready(models("old")));
    rig.hear(heartbeat(1));
    assert_eq!(rig.control.vision.supervisor.dropped_messages(), 4);
}

#[test]
fn a_snapshot_that_finds_the_disk_busy_is_counted_without_an_alarm() {
    let mut rig = Rig::serving();
    rig.input(Input::SnapshotDropped);
    assert_eq!(rig.control.vision.pictures.dropped_snapshots(), 1);
    assert_eq!(rig.alarm(Alarm::Snapshots), None);
}

#[test]
fn a_frame_is_published_with_its_id_its_capture_time_and_its_events() {
    let mut rig = Rig::serving();
    let (_, id) = cross_the_line(&mut rig);
    let frame = rig.last_frame.unwrap();
    assert_eq!((frame.id, frame.captured_at), (id, rig.at - DECODING));
    assert!(matches!(&frame.events[..], [event] if Some(event) == rig.events.last()));
}

#[test]
fn a_picture_that_never_comes_is_counted_or_refused() {
    let mut rig = Rig::serving();
    cross_the_line(&mut rig);
    let mut preview = rig.ask(ControlRequest::Preview { camera: "a".into(), max_side: None });
    rig.wait(10.5);
    assert_eq!(preview.get().unwrap(), "the vision worker did not answer");
    assert_eq!(rig.control.vision.pictures.dropped_snapshots(), 1);
}

#[test]
fn a_new_worker_is_told_the_rate_and_the_pause_that_commands_have_set() {
    let mut rig = Rig::serving();
    rig.ask(ControlRequest::SetRate { camera: "a".into(), fps: 2.0 });
    rig.ask(ControlRequest::SetPaused { camera: Some("a".into()), paused: true });
    rig.input(Input::WorkerEnded(WorkerFault::Killed));
    rig.to_worker.clear();
    rig.wait(0.25);
    assert!(
        matches!(&rig.to_worker[..], [Budget(None), HoldFrames(held), Cameras(cameras), Pause { paused: true, .. }]
            if cameras[0].fps == 2.0 && held.contains("a"))
    );
}

#[test]
fn workers_that_keep_dying_are_an_alarm_until_one_has_served_for_a_minute() {
    let mut rig = Rig::serving();
    for _ in 0..3 {
        assert_eq!(rig.alarm(Alarm::VisionWorker), None);
        rig.input(Input::WorkerEnded(WorkerFault::Killed));
        rig.wait(0.25);
        rig.hear(Message::Ready(models("old")));
    }
    rig.wait(59.0);
    assert_eq!(rig.alarm(Alarm::VisionWorker), Some("it keeps failing: the vision worker was killed"));
    rig.wait(1.0);
    assert_eq!(rig.alarm(Alarm::VisionWorker), None);
}
