//! Every trigger gets exactly one result by its deadline, and a part passes only by its own frame.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::camera::{CameraFault, CameraHealth, CameraState, PictureFault};
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::event::EventKind;
use linewatch_core::inspection::{self, Cause, Grade, InspectionResult, Trigger};
use linewatch_core::power::PowerStatus;
use linewatch_worker::protocol::{Doubt, Flaw, FrameId, Heartbeat, Message, Request};

use super::rig::*;
use crate::control::{ControlRequest, Effect, Input, ModelSwap, Readings};
use crate::error::WorkerFault;
use crate::setup::{Origin, Setup};

const DEADLINE: Duration = Duration::from_millis(200);
const PER_PART: &str = "frame_per_part = true";

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Camera `a` with these further settings, and an inspection `pair` that expects two gears.
fn inspected(camera: &str, inspection: &str) -> Setup {
    let source = format!("source = 'rtsp://camera.example/a'\n{camera}");
    let trigger = if inspection.contains("trigger") { "" } else { "trigger = 'modbus'" };
    let table = format!("[[camera.inspection]]\nname = 'pair'\n{trigger}\nexpect = {{ gear = 2 }}\n{inspection}");
    setup_of(&(text("a").replace("source = 'builtin:conveyor'", &source) + &table + "\n[modbus]"), Origin::Saved)
}

struct Station {
    rig: Rig,
    tokens: u64,
    frames: u64,
    doubt: Option<Doubt>,
}

impl Station {
    fn new(camera: &str, inspection: &str) -> Self {
        let mut rig = Rig::starting(inspected(camera, inspection), None);
        rig.hear(Message::Ready(models("old")));
        rig.wait(1.0);
        Self { rig, tokens: 0, frames: 0, doubt: None }
    }

    fn trigger(&mut self) -> u64 {
        self.trigger_at(self.rig.at)
    }

    fn trigger_at(&mut self, at: Duration) -> u64 {
        self.tokens += 1;
        let token = self.tokens;
        let origin = inspection::Origin::Modbus;
        let trigger = Trigger {
            camera: "a".into(),
            inspection: "pair".into(),
            part: format!("P{token}"),
            origin,
            token,
            at,
            context: None,
        };
        self.rig.input(Input::Trigger(trigger));
        token
    }

    /// A frame that was captured just now, with a gear at each of these places.
    fn show(&mut self, gears: &[f32]) {
        self.deliver(self.rig.at, gears);
    }

    fn deliver(&mut self, captured_at: Duration, gears: &[f32]) {
        self.frames += 1;
        let gear = |x: &f32| Detection::new("gear", 0.9, [*x, 40.0, x + 10.0, 60.0].into());
        let detections = gears.iter().map(gear).collect();
        let frame = FrameDetections::new(now(captured_at).time, self.frames, (100, 100), detections);
        let id = FrameId(self.frames);
        self.rig.hear(Message::Detections {
            camera: "a".into(),
            id,
            at: captured_at,
            captured_at,
            position: None,
            doubt: self.doubt,
            frame,
        });
    }

    /// Moves the clock, and fires each timeout when it is due.
    fn pass_time(&mut self, time: Duration) {
        let end = self.rig.at + time;
        while self.rig.control.poll_timeout() <= end {
            self.rig.at = self.rig.at.max(self.rig.control.poll_timeout());
            self.rig.control.handle_timeout(now(self.rig.at), Readings::default());
            self.rig.collect();
        }
        self.rig.at = end;
    }

    fn beat(&mut self, health: CameraHealth, latency: Duration) {
        let cameras = vec![CameraHealth { name: "a".into(), ..health }];
        let trigger_latency = [("a".into(), latency)].into();
        self.rig.hear(Message::Heartbeat(Heartbeat {
            at: self.rig.at,
            cameras,
            trigger_latency,
            ..Heartbeat::default()
        }));
    }

    fn results(&mut self) -> Vec<Arc<InspectionResult>> {
        let result = |effect| if let Effect::PublishInspection(result) = effect { Some(result) } else { None };
        self.rig.effects.drain(..).filter_map(result).collect()
    }

    /// The token and the cause of each new result.
    fn causes(&mut self) -> Vec<(u64, Option<Cause>)> {
        self.results().iter().map(|it| (it.trigger.token, it.finding.as_ref().map(|finding| finding.cause))).collect()
    }

    fn obstacle(&self) -> String {
        self.rig.control.vision.inspections.health().remove(0).reason.unwrap_or("ready".into())
    }
}

const GOOD: &[f32] = &[10.0, 30.0];
const SHORT: &[f32] = &[10.0];

fn streaming() -> CameraHealth {
    CameraHealth { state: CameraState::Streaming, source_fps: 25.0, frame_age_s: Some(0.02), ..CameraHealth::default() }
}

fn down() -> CameraHealth {
    CameraHealth { state: CameraState::Reconnecting, reason: Some(CameraFault::Refused), ..CameraHealth::default() }
}

#[test]
fn the_first_frame_captured_after_the_trigger_is_judged_and_saved_before_its_release() {
    let mut station = Station::new("", "snapshot = true\ndelay_ms = 20");
    let triggered_at = station.rig.at;
    let token = station.trigger();
    let Some(Request::Trigger { window, .. }) = station.rig.to_worker.last() else { panic!("no frame was asked for") };
    assert_eq!(window.from, triggered_at + ms(20));
    station.pass_time(ms(50));
    station.deliver(triggered_at + ms(19), GOOD);
    station.deliver(triggered_at + ms(30), SHORT);
    let [.., Request::Picture { frame, .. }, Request::Release(released)] = station.rig.to_worker[..] else {
        panic!("{:?}", station.rig.to_worker)
    };
    assert_eq!([frame, Some(released)], [Some(FrameId(2)); 2]);
    station.show(GOOD);
    assert_eq!(station.causes(), [(token, Some(Cause::Count))]);

    let mut event = serde_json::json!(station.rig.events.last());
    assert!(event["snapshot"].take().is_string());
    let expected = serde_json::json!({"time": now(triggered_at).time, "camera": "a", "rule": "pair", "kind": "inspection",
        "part": "P1", "result": "fail", "reason": "expected 2 gear, found 1", "cause": "count", "latency_ms": 50.0,
        "frame_after_ms": 30.0, "snapshot": null});
    assert_eq!(event, expected);
}

#[test]
fn a_trigger_that_comes_after_its_frames_result_still_has_that_frame_but_no_second_one_does() {
    let mut station = Station::new("", "");
    let edge_at = station.rig.at;
    station.pass_time(ms(5));
    station.show(GOOD);
    let first = station.trigger_at(edge_at);
    let second = station.trigger_at(edge_at + ms(1));
    assert_eq!(station.causes(), [(first, None)]);
    station.pass_time(ms(40));
    station.show(SHORT);
    assert_eq!(station.causes(), [(second, Some(Cause::Count))]);
}

#[test]
fn a_part_waits_through_stale_frames_for_a_fresh_one() {
    let mut station = Station::new("", "");
    let show_stale = |station: &mut Station| {
        station.rig.hear(Message::Stale(FrameId(station.frames + 1)));
        station.show(GOOD);
    };
    show_stale(&mut station);
    let first = station.trigger();
    show_stale(&mut station);
    station.show(SHORT);
    station.pass_time(ms(10));
    let second = station.trigger();
    show_stale(&mut station);
    station.pass_time(DEADLINE);
    assert_eq!(station.causes(), [(first, Some(Cause::Count)), (second, Some(Cause::Blind))]);
}

#[test]
fn a_frame_passes_at_most_one_part_when_triggers_come_faster_than_frames() {
    for (camera, last) in [("", None), (PER_PART, Some(Cause::Overrun))] {
        let mut station = Station::new(camera, "");
        for _ in 0..300 {
            station.trigger();
        }
        station.pass_time(ms(10));
        station.show(GOOD);
        let causes = BTreeMap::from_iter(station.causes());
        assert_eq!((causes.len(), causes[&256]), (300, last));
        assert!(causes.iter().all(|(token, cause)| *token == 256 || *cause == Some(Cause::Overrun)));
    }
}

#[test]
fn a_good_part_gets_no_result_from_a_late_blind_or_unsound_frame() {
    type Fault = fn(&mut Station);
    let faults: [(Fault, Cause); 9] = [
        (|it| it.rig.at += DEADLINE, Cause::Deadline),
        (|it| it.rig.hear(Message::Flawed { id: FrameId(1), flaw: Flaw::Blind(PictureFault::Black) }), Cause::Blind),
        (|it| it.rig.hear(Message::Flawed { id: FrameId(1), flaw: Flaw::NotFinite }), Cause::Unsure),
        (|it| it.beat(CameraHealth { picture: Some(PictureFault::Frozen), ..streaming() }, ms(0)), Cause::Blind),
        (
            |it| it.doubt = Some(Doubt { since: it.rig.at, fault: PictureFault::Blurred, is_frozen: false }),
            Cause::Blind,
        ),
        (|it| it.beat(down(), ms(0)), Cause::CameraDown),
        (|it| it.rig.input(Input::WorkerEnded(WorkerFault::Killed)), Cause::WorkerDown),
        (|it| drop(it.rig.ask(ControlRequest::SetPaused { camera: None, paused: true })), Cause::Stopped),
        (|it| it.rig.control.finish_inspections(now(it.rig.at)), Cause::WorkerDown),
    ];
    for (fault, cause) in faults {
        let mut station = Station::new("", "");
        let token = station.trigger();
        fault(&mut station);
        station.show(GOOD);
        assert_eq!(station.causes(), [(token, Some(cause))]);
    }
}

#[test]
fn the_event_of_a_pass_says_what_the_machine_was_told() {
    let grades = |station: &Station| -> Vec<_> {
        let grade = |kind: &EventKind| if let EventKind::Inspection(it) = kind { Some(it.result) } else { None };
        station.rig.events.iter().filter_map(|event| grade(&event.kind)).collect()
    };
    type Sequel = fn(&mut Station, &InspectionResult);
    let sequels: [(Sequel, Grade); 4] = [
        (|_, pass| pass.is_in_time.set(true).unwrap(), Grade::Pass),
        (|_, pass| pass.is_in_time.set(false).unwrap(), Grade::NoResult),
        (|station, _| station.pass_time(DEADLINE), Grade::NoResult),
        (|station, _| station.rig.control.finish_inspections(now(station.rig.at)), Grade::NoResult),
    ];
    for (sequel, grade) in sequels {
        let mut station = Station::new("", "");
        station.rig.is_plc_stalled = true;
        station.trigger();
        station.show(GOOD);
        let pass = station.results().remove(0);
        assert_eq!((pass.grade(), grades(&station)), (Grade::Pass, Vec::new()));
        sequel(&mut station, &pass);
        station.show(GOOD);
        assert_eq!(grades(&station), [grade]);
        assert_eq!(pass.is_in_time.get(), Some(&(grade == Grade::Pass)));
    }
}

#[test]
fn an_object_that_crosses_the_line_is_judged_in_that_frame_under_its_tracks_number() {
    let mut station = Station::new("", "trigger = { rule = 'gate' }");
    for step in 0..15_u8 {
        station.pass_time(ms(50));
        station.show(&[15.0 + 3.0 * f32::from(step), 85.0]);
    }
    let track_of =
        |kind: &EventKind| if let EventKind::LineCrossed { object, .. } = kind { Some(object.track) } else { None };
    let track = station.rig.events.iter().find_map(|event| track_of(&event.kind)).unwrap();
    let [result] = &station.results()[..] else { panic!("there was not exactly one result") };
    assert_eq!((&result.trigger.part, result.grade()), (&track.to_string(), Grade::Pass));
    assert_eq!(result.frame_arrived_at, Some(result.trigger.at));
    let token = station.trigger();
    assert_eq!(station.causes(), [(token, Some(Cause::Configuration))]);
}

#[test]
fn it_is_not_ready_while_it_could_not_keep_its_deadline() {
    let mut station = Station::new("", "");
    for (health, latency_ms, expected) in [
        (streaming(), 100, "ready"),
        (streaming(), 195, "inference is too slow for 200 ms"),
        (streaming(), 160, "the camera and inference together are too slow for 200 ms"),
        (CameraHealth { frame_age_s: Some(0.3), ..streaming() }, 10, "the camera's frames have stopped"),
        (CameraHealth { picture: Some(PictureFault::Covered), ..streaming() }, 10, "the picture is covered"),
        (down(), 10, "the camera is down: refused"),
        (streaming(), 10, "ready"),
    ] {
        station.beat(health, ms(latency_ms));
        assert_eq!(station.obstacle(), expected);
    }
    for expected in ["ready", "ready", "it keeps missing its deadline"] {
        station.trigger();
        station.pass_time(DEADLINE);
        assert_eq!(station.obstacle(), expected);
    }
    station.pass_time(ms(1500));
    assert_eq!(station.obstacle(), "the vision worker does not answer");

    let stopped = PowerStatus { load_budget_fps: Some(0.0), ..PowerStatus::default() };
    station.rig.input(Input::Power(Box::default(), Box::new(stopped)));
    assert_eq!(station.rig.alarm(Alarm::InspectionNotReady), None);
    station.rig.wait(5.0);
    assert_eq!(station.rig.alarm(Alarm::InspectionNotReady), Some("a/pair: the governor has stopped inference"));
    station.rig.input(Input::Power(Box::default(), Box::default()));
    assert_eq!((station.obstacle().as_str(), station.rig.alarm(Alarm::InspectionNotReady)), ("ready", None));
}

#[test]
fn it_is_not_ready_while_every_frame_arrives_late() {
    let mut station = Station::new("", "");
    for (age_ms, expected) in [(170, "the camera's frames arrive too long after their timestamps"), (20, "ready")] {
        station.frames += 1;
        let at = station.rig.at;
        let frame = FrameDetections::new(now(at).time, station.frames, (100, 100), Vec::new());
        let (id, captured_at) = (FrameId(station.frames), at - ms(age_ms));
        station.rig.hear_frame(id, captured_at, frame);
        station.beat(streaming(), ms(10));
        assert_eq!(station.obstacle(), expected);
    }
}

#[test]
fn a_camera_with_a_frame_for_each_part_has_no_gap_between_parts_and_may_be_ahead_of_its_trigger() {
    let mut station = Station::new(PER_PART, "delay_ms = -30");
    for _ in 0..3 {
        station.rig.wait(200.0);
        assert_eq!(station.obstacle(), "ready");
        station.show(GOOD);
        station.pass_time(ms(20));
        let token = station.trigger();
        assert_eq!(station.causes(), [(token, None)]);
    }
    assert!(!station.rig.events.iter().any(|event| matches!(event.kind, EventKind::CoverageGap { .. })));
}

#[test]
fn a_late_frame_of_a_camera_with_a_frame_for_each_part_is_not_taken_for_a_later_parts() {
    let mut judged = 0;
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut station = Station::new(PER_PART, "");
        let mut is_good = BTreeMap::new();
        let mut on_the_way = VecDeque::new();
        for _ in 0..1500 {
            station.pass_time(ms(10));
            if random.u8(..30) == 0 {
                let token = station.trigger();
                is_good.insert(token, random.bool());
                let latency = if random.bool() { ms(20) } else { ms(random.u64(10..340)) };
                let frame = (station.rig.at + latency, if is_good[&token] { GOOD } else { SHORT });
                on_the_way.extend(Some(frame).filter(|_| random.u8(..20) > 0));
            } else if let Some((_, gears)) = on_the_way.pop_front_if(|(due, _)| *due <= station.rig.at) {
                station.show(gears);
            }
        }
        for result in station.results().iter().filter(|result| result.grade() != Grade::NoResult) {
            assert_eq!(result.grade() == Grade::Pass, is_good[&result.trigger.token], "seed {seed}: {result:?}");
            judged += 1;
        }
    }
    assert!(judged > 100, "{judged}");
}

#[test]
fn it_is_not_ready_while_a_lost_frame_could_still_come() {
    let mut station = Station::new(PER_PART, "");
    station.trigger();
    station.pass_time(DEADLINE);
    assert_eq!(station.obstacle(), "an earlier part's frame has not come");
    station.rig.wait(1.0);
    let token = station.trigger();
    station.show(GOOD);
    assert_eq!((station.obstacle().as_str(), station.causes().pop()), ("ready", Some((token, None))));
}

/// Parts replace one another in a fixture, while frames are lost or late and everything else fails now and then.
#[test]
fn every_trigger_gets_exactly_one_result_in_time_and_no_defective_part_passes() {
    let mut grades: BTreeMap<Grade, u32> = BTreeMap::new();
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let camera = if seed % 2 == 0 { "" } else { PER_PART };
        let mut station = Station::new(camera, "");
        let mut is_good = BTreeMap::new();
        let mut in_the_engine = VecDeque::new();
        let mut is_down = false;
        let mut results = Vec::new();
        for _ in 0..600 {
            station.pass_time(ms(random.u64(1..25)));
            let is_serving = station.rig.control.is_serving();
            match random.u8(..100) {
                0..15 => is_good.extend([(station.trigger(), random.bool())]),
                15..45 if is_serving && !is_down => {
                    let gears = if is_good.get(&station.tokens) == Some(&true) { GOOD } else { SHORT };
                    in_the_engine.push_back((station.rig.at, gears));
                }
                45..85 => in_the_engine.pop_front().into_iter().for_each(|(at, gears)| station.deliver(at, gears)),
                85..95 if is_serving => {
                    is_down = random.u8(..8) == 0;
                    station.beat(if is_down { down() } else { streaming() }, ms(10));
                }
                85..95 => station.rig.hear(Message::Ready(models("old"))),
                95 if random.u8(..4) == 0 => station.rig.input(Input::WorkerEnded(WorkerFault::Killed)),
                96 => drop(station.rig.ask(ControlRequest::Reload)),
                97.. if station.rig.load.is_some() => {
                    let next = match random.u8(..6) {
                        0 => setup("a", Origin::Saved),
                        1 => inspected(camera, "snapshot = true"),
                        _ => inspected(camera, ""),
                    };
                    let swap = if random.bool() { ModelSwap::Unchanged } else { ModelSwap::NewWorker(models("old")) };
                    station.rig.loaded(next, swap);
                }
                _ => {}
            }
            if !station.rig.control.is_serving() {
                in_the_engine.clear();
            }
            results.extend(station.results());
        }
        station.pass_time(DEADLINE);
        results.extend(station.results());

        let mut tokens: Vec<_> = results.iter().map(|result| result.trigger.token).collect();
        tokens.sort_unstable();
        assert!(tokens.iter().eq(is_good.keys()), "seed {seed}");
        let mut stored = BTreeMap::new();
        for event in &station.rig.events {
            if let EventKind::Inspection(report) = &event.kind {
                assert_eq!(stored.insert(&report.part, report.result), None, "seed {seed}");
            }
        }
        for result in results {
            let Trigger { token, part, at, .. } = &result.trigger;
            let is_unknown = result.finding.as_ref().is_some_and(|finding| finding.cause == Cause::Configuration);
            assert!(result.decided_at < *at + DEADLINE, "seed {seed}: {result:?}");
            assert!(stored.get(part).map_or(is_unknown, |grade| *grade == result.grade()), "seed {seed}: {result:?}");
            let wrong = if is_good[token] { Grade::Fail } else { Grade::Pass };
            assert_ne!(result.grade(), wrong, "seed {seed}: {result:?}");
            *grades.entry(result.grade()).or_default() += 1;
        }
    }
    assert!(grades.len() == 3 && grades.values().all(|count| *count > 60), "{grades:?}");
}
