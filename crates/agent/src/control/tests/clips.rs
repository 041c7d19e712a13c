//! From events to the clips that the worker is asked for.

use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::camera::{CameraHealth, CameraState};
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::event::EventKind;
use linewatch_core::evidence::Evidence;
use linewatch_worker::protocol::{ClipOrder, FrameId, Heartbeat, Message, Request};

use super::rig::*;
use crate::control::{ControlRequest, Input, ModelSwap};
use crate::error::WorkerFault;
use crate::setup::Origin;

const SECOND: Duration = Duration::from_secs(1);

fn with_clips() -> String {
    text("a").replace("source = 'builtin:conveyor'", "source = 'rtsp://cam'").replace("snapshot", "clip")
}

fn serving(text: &str) -> Rig {
    let mut rig = Rig::starting(setup_of(text, Origin::Saved), None);
    rig.hear(Message::Ready(models("old")));
    rig.wait(100.0);
    rig
}

/// Hands over the next frame, a twentieth of a second after the last.
fn show(rig: &mut Rig, detections: Vec<Detection>) {
    rig.at += SECOND / 20;
    let number = rig.at.as_millis() as u64 / 50;
    let frame = FrameDetections::new(now(rig.at).time, number, (100, 100), detections);
    rig.hear_frame(FrameId(number), rig.at, frame);
}

/// Moves a gear over the line, which takes a second. Gives the clip that its event names, and its frame's time.
fn cross(rig: &mut Rig) -> (Option<String>, Duration) {
    let mut crossing = None;
    for x in (0..80).step_by(4) {
        show(rig, vec![Detection::new("gear", 0.9, [x as f32, 40.0, x as f32 + 20.0, 60.0].into())]);
        let events = std::mem::take(&mut rig.events);
        if let Some(object) = events.iter().find_map(|event| event.kind.pictured_object()) {
            crossing = Some((object.clip.clone(), rig.at));
        }
    }
    crossing.expect("the gear was not counted")
}

fn orders(rig: &Rig) -> Vec<&ClipOrder> {
    rig.to_worker
        .iter()
        .filter_map(|request| if let Request::Clip(order) = request { Some(order) } else { None })
        .collect()
}

fn keeps_video(rig: &Rig) -> bool {
    let spans = |request: &Request| if let Request::KeepVideo(spans) = request { Some(spans.len()) } else { None };
    rig.to_worker.iter().rev().find_map(spans) == Some(1)
}

#[test]
fn every_event_lies_in_its_clip_with_its_seconds_before_and_after_and_near_ones_share() {
    let mut rig = serving(&with_clips());
    assert!(keeps_video(&rig));
    let mut crossings = Vec::new();
    for pause_s in [3.0, 3.0, 3.0, 3.0, 20.0, 6.0] {
        crossings.push(cross(&mut rig));
        rig.wait(pause_s);
    }
    let orders = orders(&rig);
    assert_eq!(orders.len(), 3, "{orders:?}");
    for (name, at) in crossings {
        let order = orders.iter().find(|order| Some(&order.name) == name.as_ref()).unwrap();
        assert!(order.from + 5 * SECOND <= at && at + 5 * SECOND <= order.to, "{order:?}");
        assert!(order.to - order.from <= 20 * SECOND, "{order:?}");
    }
}

#[test]
fn an_alarm_keeps_a_snapshot_and_a_clip_that_shows_how_it_came_about() {
    let alarm = "alarm = [{ name = 'stop', rule = 'gate', when = 'idle', for_s = 8, snapshot = true, clip = true }]";
    let text = with_clips().replace("clip = true", "").replace("//cam'", &format!("//cam'\n{alarm}"));
    let text = text + "[snapshots]\nmarked = true\n";
    let mut rig = serving(&text);
    assert!(keeps_video(&rig));
    let health = CameraHealth { name: "a".into(), state: CameraState::Streaming, ..CameraHealth::default() };
    rig.hear(Message::Camera { at: rig.at, health });
    let (of_the_crossing, last_part_at) = cross(&mut rig);
    let nut = |score, x: f32| Detection::new("nut", score, [x, 0.0, x + 9.0, 9.0].into());
    (0..200).for_each(|_| show(&mut rig, vec![nut(0.9, 10.0), nut(0.15, 30.0)]));
    rig.wait(6.0);

    let raised = rig.events.iter().find(|event| matches!(event.kind, EventKind::AlarmRaised { .. })).unwrap();
    let [order] = orders(&rig)[..] else { panic!("{:?}", rig.to_worker) };
    assert_eq!((of_the_crossing, raised.kind.file(Evidence::Clip)), (None, Some(order.name.as_str())));
    assert!(order.from + 4 * SECOND < last_part_at && last_part_at + 13 * SECOND <= order.to, "{order:?}");
    assert!(raised.kind.file(Evidence::Snapshot).is_some());
    let marks_of = |request: &Request| if let Request::Picture { marks, .. } = request { marks.clone() } else { None };
    let marks = rig.to_worker.iter().find_map(marks_of).unwrap();
    assert!(marks.shows_all && marks.lines.len() == 1 && marks.notes[0].contains("nothing has crossed"), "{marks:?}");
    assert_eq!(marks.detections, [nut(0.9, 10.0)], "only what the rules saw");
}

#[test]
fn an_event_after_a_reconnection_gets_a_clip_of_its_own() {
    let mut rig = serving(&with_clips());
    let (first, _) = cross(&mut rig);
    let health = CameraHealth { name: "a".into(), state: CameraState::Reconnecting, ..CameraHealth::default() };
    rig.hear(Message::Camera { at: rig.at, health });
    rig.wait(3.0);
    let (second, _) = cross(&mut rig);
    assert!(first.is_some() && second.is_some() && first != second);
}

#[test]
fn a_clip_that_is_lost_is_counted_and_one_that_fails_is_an_alarm_until_the_next_is_saved() {
    let mut rig = serving(&with_clips());
    for (outcome, alarm) in [(Err("full".into()), Some("a clip of camera \"a\" was not saved: full")), (Ok(()), None)] {
        cross(&mut rig);
        rig.wait(6.0);
        rig.hear(Message::Clip { camera: "a".into(), outcome });
        assert_eq!((rig.alarm(Alarm::Clips), rig.control.vision.clips.dropped()), (alarm, 1));
    }
    cross(&mut rig);
    rig.wait(6.0);
    cross(&mut rig);
    rig.input(Input::WorkerEnded(WorkerFault::Killed));
    assert_eq!(rig.control.vision.clips.dropped(), 3);
}

#[test]
fn a_camera_that_turns_out_to_be_raw_raises_the_alarm_and_its_events_name_no_clip() {
    let mut rig = serving(&with_clips());
    let unusable_codecs = [("a".into(), "video/x-raw".into())].into();
    rig.hear(Message::Heartbeat(Heartbeat { at: rig.at, unusable_codecs, ..Heartbeat::default() }));
    assert!(rig.alarm(Alarm::Clips).unwrap().starts_with("camera \"a\" gives video/x-raw, and clips need"));
    assert_eq!(cross(&mut rig).0, None);
}

#[test]
fn an_open_clip_is_cut_before_its_video_goes_with_a_stop_or_a_change() {
    let mut rig = serving(&with_clips());
    cross(&mut rig);
    rig.input(Input::Stop);
    assert_eq!(orders(&rig).len(), 1);

    let reloaded_with = |text: String| {
        let mut rig = serving(&with_clips());
        cross(&mut rig);
        rig.ask(ControlRequest::Reload);
        rig.loaded(setup_of(&text, Origin::Saved), ModelSwap::Unchanged);
        rig
    };
    let rig = reloaded_with(with_clips().replace("//cam", "//other"));
    let last = |is_it: fn(&Request) -> bool| rig.to_worker.iter().rposition(is_it).unwrap();
    assert!(last(|it| matches!(it, Request::Clip(_))) < last(|it| matches!(it, Request::Cameras(_))));

    let mut rig = reloaded_with(with_clips().replace("clip = true", ""));
    rig.wait(6.0);
    assert!(orders(&rig).len() == 1 && keeps_video(&rig));
    rig.hear(Message::Clip { camera: "a".into(), outcome: Ok(()) });
    rig.wait(1.0);
    assert!(!keeps_video(&rig));
}
