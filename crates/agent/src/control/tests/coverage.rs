//! The gaps that come of a change of configuration, a command or a camera's floor.

use std::collections::BTreeSet;
use std::time::Duration;

use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::detector::MAX_DETECTIONS;
use linewatch_core::event::EventKind;
use linewatch_worker::protocol::{FrameId, Message, Request};

use super::rig::*;
use crate::control::{ControlRequest, Effect, ModelSwap};
use crate::setup::Origin;

fn frame_after(rig: &mut Rig, ms: u64) {
    rig.at += Duration::from_millis(ms);
    send_frame(rig, Vec::new());
}

/// Gears that are 20 pixels apart and move 50 a second, which needs 5 fps.
fn gears_at(time: Duration) -> Vec<Detection> {
    let first = (time.as_secs_f64() * 50.0 % 20.0) as f32 + 1.0;
    let gear = |x: f32| Detection::new("gear", 0.9, [x, 40.0, x + 10.0, 50.0].into());
    [0.0, 20.0, 40.0, 60.0].map(|x| gear(first + x)).into()
}

fn run_belt(rig: &mut Rig, fps: u32, seconds: u32) {
    for _ in 0..fps * seconds {
        rig.at += Duration::from_secs(1) / fps;
        send_frame(rig, gears_at(rig.at));
    }
}

fn send_frame(rig: &mut Rig, detections: Vec<Detection>) {
    send_frame_from(rig, None, detections);
}

fn send_frame_from(rig: &mut Rig, position: Option<Duration>, detections: Vec<Detection>) {
    let frame = FrameDetections::new(now(rig.at).time, 0, (100, 100), detections);
    let at = rig.at;
    rig.hear(Message::Detections {
        camera: rig.camera().into(),
        id: FrameId(0),
        at,
        captured_at: at,
        position,
        doubt: None,
        frame,
    });
}

fn reload(rig: &mut Rig, text: &str) {
    rig.ask(ControlRequest::Reload);
    rig.loaded(setup_of(text, Origin::Saved), ModelSwap::Unchanged);
    rig.wait(0.25);
}

/// The rule, length in milliseconds and reason of each gap of camera `a`.
fn gaps(rig: &Rig) -> Vec<(Option<&str>, i64, &str)> {
    let events = rig.events.iter().filter(|event| event.camera.as_deref() == Some("a"));
    let gaps = events.filter_map(|event| match &event.kind {
        EventKind::CoverageGap { from, to, reason, .. } => {
            Some((event.rule.as_deref(), to.unix_ms() - from.unix_ms(), reason.as_str()))
        }
        _ => None,
    });
    gaps.collect()
}

#[test]
fn a_stall_is_judged_by_the_cameras_own_floor() {
    for (min_fps, longest_ms) in [(0.5, 4100), (3.0, 766), (10.0, 300)] {
        let mut rig = Rig::serving();
        reload(&mut rig, &text("a").replace("name = 'a'", &format!("name = 'a'\nmin_fps = {min_fps}")));
        [0, longest_ms, longest_ms + 1].into_iter().for_each(|ms| frame_after(&mut rig, ms));
        assert_eq!(gaps(&rig), [(None, longest_ms as i64 + 1, "no frame was analysed")]);
    }
}

#[test]
fn frames_with_as_many_objects_as_the_model_reports_are_a_gap_and_are_counted() {
    let mut rig = Rig::serving();
    frame_after(&mut rig, 0);
    for _ in 0..4 {
        rig.at += Duration::from_secs(1);
        send_frame(&mut rig, vec![Detection::new("gear", 0.9, [10.0, 10.0, 20.0, 20.0].into()); MAX_DETECTIONS]);
    }
    frame_after(&mut rig, 1000);
    assert_eq!(gaps(&rig), [(None, 5000, "it sees more objects than the model reports")]);
    assert_eq!(rig.control.vision.cameras.iter().next().unwrap().dropped_tracks(), 4);
}

#[test]
fn time_under_the_needed_rate_is_one_gap_unless_there_is_no_floor() {
    for (setting, count) in [("", 1), ("min_fps = 0", 0)] {
        let mut rig = Rig::serving();
        reload(&mut rig, &text("a").replace("name = 'a'", &format!("name = 'a'\n{setting}")));
        run_belt(&mut rig, 15, 30);
        let needed = rig.control.vision.cameras.health(now(rig.at))[0].needed_fps.unwrap();
        assert!((4.9..6.0).contains(&needed) && gaps(&rig).is_empty(), "{needed} fps, {:?}", gaps(&rig));
        let is_below_floor = |rig: &Rig| rig.control.vision.cameras.health(now(rig.at))[0].below_floor;
        run_belt(&mut rig, 4, 10);
        assert_eq!(is_below_floor(&rig), count == 1);
        run_belt(&mut rig, 15, 10);
        assert!(!is_below_floor(&rig));
        let gaps = gaps(&rig);
        assert_eq!(gaps.len(), count, "{gaps:?}");
        for (_, ms, reason) in gaps {
            assert!(
                (10_000..17_000).contains(&ms) && reason == "its rate is too low for what it sees",
                "{ms} {reason}"
            );
        }
    }
}

#[test]
fn an_unpaced_recording_counts_the_same_however_its_frames_arrive() {
    for (seed, waits_ms) in [1..3, 1..400, 300..400].into_iter().enumerate() {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let mut rig = Rig::serving();
        for number in 0..15 * 20 {
            rig.at += Duration::from_millis(random.u64(waits_ms.clone()));
            let position = Duration::from_secs(number) / 15;
            send_frame_from(&mut rig, Some(position), gears_at(position));
        }
        let tracks = rig.events.iter().filter_map(|event| match &event.kind {
            EventKind::LineCrossed { object, .. } => Some(object.track),
            _ => None,
        });
        let tracks: Vec<_> = tracks.collect();
        assert_eq!((tracks.len(), BTreeSet::from_iter(&tracks).len()), (50, 50), "{waits_ms:?}");
        assert_eq!(gaps(&rig), [], "{waits_ms:?}");
        let needed = rig.control.vision.cameras.health(now(rig.at))[0].needed_fps.unwrap();
        assert!((4.9..6.0).contains(&needed), "{needed} fps at {waits_ms:?}");
    }
}

#[test]
fn the_needed_rate_is_the_floor_unless_one_is_set() {
    for (setting, floors, stall_gaps) in [("", 5.2..7.0, 1), ("min_fps = 2", 2.0..2.1, 0)] {
        let mut rig = Rig::serving();
        reload(&mut rig, &text("a").replace("name = 'a'", &format!("name = 'a'\n{setting}")));
        run_belt(&mut rig, 15, 10);
        rig.wait(0.25);
        let specs = rig.to_worker.iter().rev().find_map(|request| match request {
            Request::Cameras(specs) => Some(specs),
            _ => None,
        });
        let floor_fps = linewatch_worker::demand(&specs.unwrap()[0], true, 30.0).floor_fps;
        assert!(floors.contains(&floor_fps), "{setting}: {floor_fps}");
        frame_after(&mut rig, 550);
        assert_eq!(gaps(&rig).len(), stall_gaps, "{setting}");
    }
}

#[test]
fn a_commanded_rate_does_not_lower_the_floor() {
    let mut rig = Rig::serving();
    rig.ask(ControlRequest::SetRate { camera: "a".into(), fps: 0.2 });
    assert!(
        matches!(&rig.to_worker[..], [Request::Cameras(specs)] if specs[0].fps == 0.2 && specs[0].floor_fps == 1.0)
    );
}

#[test]
fn a_camera_that_was_left_out_has_a_gap_when_it_returns_and_stays_in_the_record_meanwhile() {
    let mut rig = Rig::serving();
    frame_after(&mut rig, 0);
    let last_frame = now(rig.at).time;
    reload(&mut rig, &text("b"));
    let has_it = |effect: &Effect| matches!(effect, Effect::SaveCoverage(it) if it.accounted_until["a"] == last_frame);
    assert!(rig.take(has_it));
    rig.wait(12.0);
    reload(&mut rig, &text("a"));
    frame_after(&mut rig, 500);
    assert_eq!(gaps(&rig), [(None, 13_000, "it was not in the configuration")]);
}

#[test]
fn the_record_is_saved_every_half_minute_and_sooner_after_an_event() {
    let is_record = |effect: &Effect| matches!(effect, Effect::SaveCoverage(_));
    let mut rig = Rig::serving();
    frame_after(&mut rig, 0);
    rig.wait(28.0);
    assert!(!rig.take(is_record));
    rig.wait(2.0);
    assert!(rig.take(is_record));
    frame_after(&mut rig, 0);
    assert_eq!(gaps(&rig).len(), 1);
    rig.wait(3.0);
    assert!(rig.take(is_record));
}

#[test]
fn the_time_of_a_trial_is_not_saved_as_covered_since_a_restart_undoes_it() {
    let mut rig = Rig::serving();
    rig.ask(apply_config());
    rig.loaded(setup_of(&text("a").replace("gate", "other"), Origin::Sent), ModelSwap::Unchanged);
    rig.wait(2.0);
    rig.control.save_final_coverage(now(rig.at));
    rig.wait(0.25);
    assert!(!rig.take(|effect| matches!(effect, Effect::SaveCoverage(_))));
}

#[test]
fn a_rule_that_was_left_out_has_a_gap_when_it_returns() {
    let mut rig = Rig::serving();
    reload(&mut rig, &text("a").replace("gate", "other"));
    rig.wait(5.0);
    reload(&mut rig, &text("a"));
    assert_eq!(gaps(&rig), [(Some("gate"), 5250, "the rule was not in the configuration")]);
}
