//! Alarms on a whole camera, from scripted detections.

use std::time::Duration;

use linewatch_core::alarm::AlarmState::{self, Clear, Raised, Suppressed, Unknown};
use linewatch_core::camera::{CameraHealth, CameraState, PictureFault};
use linewatch_core::config::Config;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::time::Timestamp;
use linewatch_worker::protocol::Doubt;

use crate::camera::Camera;
use crate::clock::Now;

const STEP: Duration = Duration::from_millis(100);
const IDLE: &str = "rule = 'gate'\nwhen = 'idle'\nfor_s = 10";
const SLOW: &str = "rule = 'gate'\nwhen = 'slow'\nlimit = 20\nfor_s = 1";
const ABOVE: &str = "rule = 'bin'\nwhen = 'above'\nlimit = 2\nfor_s = 3";
const BELOW: &str = "rule = 'bin'\nwhen = 'below'\nlimit = 1\nfor_s = 3";
const DWELL: &str = "rule = 'bin'\nwhen = 'dwell'\nfor_s = 20";

fn config(alarm: &str) -> CameraConfig {
    let text = format!(
        "[model]\npath = 'builtin:conveyor'\n[[camera]]\nname = 'belt'\nsource = 'a.mp4'\nlost_after_s = 0.5\n\
         [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 0.4]]\n\
         [[camera.zone]]\nname = 'bin'\npoints = [[0, 0.5], [1, 0.5], [1, 1], [0, 1]]\n\
         [[camera.alarm]]\nname = 'x'\n{alarm}"
    );
    Config::parse(&text, "/".as_ref()).unwrap().cameras.remove(0)
}

struct Line {
    camera: Camera,
    at: Duration,
    /// Whether each event raised or cleared the alarm, and when in seconds.
    changes: Vec<(bool, f64)>,
}

impl Line {
    fn new(alarm: &str) -> Self {
        let config = config(alarm);
        let camera = Camera::new(now(Duration::ZERO), &config, &config.spec().unwrap(), 0.25, None);
        Self { camera, at: Duration::ZERO, changes: Vec::new() }
    }

    /// A part crosses the gate every `interval_s`, and `standing` objects are in the bin.
    fn run(&mut self, seconds: f64, interval_s: Option<f64>, standing: usize) {
        for _ in 0..(seconds * 10.0).round() as u32 {
            self.at += STEP;
            let part = |x: f32, y: f32| Detection::new("gear", 0.9, [x, y, x + 10.0, y + 10.0].into());
            let mut detections: Vec<_> = (0..standing).map(|index| part(10.0 + 20.0 * index as f32, 70.0)).collect();
            let travel = interval_s.map(|interval_s| (self.at.as_secs_f64() % interval_s) as f32 * 40.0);
            detections.extend(travel.filter(|travel| *travel < 40.0).map(|travel| part(25.0 + travel, 15.0)));
            let frame = FrameDetections::new(now(self.at).time, 0, (100, 100), detections);
            let (_, events) = self.camera.handle_frame(self.at, frame);
            self.note(events);
        }
    }

    fn stall(&mut self, seconds: u64) {
        self.at += Duration::from_secs(seconds);
        let events = self.camera.tick(now(self.at));
        self.note(events);
    }

    fn set_picture(&mut self, picture: Option<PictureFault>) {
        let health = CameraHealth { state: CameraState::Streaming, picture, ..CameraHealth::default() };
        self.camera.handle_health(now(self.at), self.at, health);
    }

    fn set_planned_stop(&mut self, is_planned_stop: bool) {
        let events = self.camera.alarms.set_planned_stop(now(self.at), is_planned_stop);
        self.note(events);
    }

    fn reload(&mut self, alarm: &str) {
        let config = config(alarm);
        let events = self.camera.reconfigure(now(self.at), &config, &config.spec().unwrap(), 0.25);
        self.note(events);
    }

    fn restart(&mut self) {
        let config = self.camera.config.clone();
        let raised = self.camera.alarms.health()["x"].raised.clone();
        let events = self.camera.finish(now(self.at));
        self.note(events);
        self.camera = Camera::new(now(self.at), &config, &config.spec().unwrap(), 0.25, None);
        assert!(raised.is_none_or(|raised| self.camera.alarms.restore("x", &raised)));
    }

    fn note(&mut self, events: Vec<NewEvent>) {
        for event in events {
            if let EventKind::AlarmRaised { alarm, .. } | EventKind::AlarmCleared { alarm } = &event.kind {
                assert!(alarm == "belt/x" && event.camera.is_some() && event.rule.is_some(), "{event:?}");
                self.changes.push((matches!(event.kind, EventKind::AlarmRaised { .. }), self.at.as_secs_f64()));
            }
        }
    }

    fn state(&self) -> AlarmState {
        self.camera.health(now(self.at)).alarms["x"].state
    }

    /// It was raised and cleared in turn, each within a second after these times.
    #[track_caller]
    fn assert_changes(&self, times: &[f64]) {
        let is_right = |(index, (&(is_raised, at), time)): (usize, (&(bool, f64), &f64))| {
            is_raised == index.is_multiple_of(2) && (*time..=time + 1.0).contains(&at)
        };
        let are_right = self.changes.iter().zip(times).enumerate().all(is_right);
        assert!(are_right && self.changes.len() == times.len(), "{:?}", self.changes);
    }
}

fn now(at: Duration) -> Now {
    Now { at, time: Timestamp::from_unix_ms(at.as_millis() as i64) }
}

#[test]
fn a_stopped_line_is_idle_once_and_its_next_part_clears_that() {
    let mut line = Line::new(IDLE);
    assert_eq!(line.state(), Unknown);
    line.run(19.5, Some(2.0), 0);
    assert_eq!(line.state(), Clear);
    line.run(60.5, None, 0);
    assert_eq!(line.state(), Raised);
    let raised = line.camera.alarms.health()["x"].raised.clone().unwrap();
    assert_eq!(raised.message, "nothing has crossed \"gate\" for 10 s");
    line.run(20.0, Some(2.0), 0);
    line.assert_changes(&[28.5, 80.0]);
}

#[test]
fn a_line_is_slow_by_its_last_minute_and_does_not_flap_just_under_its_limit() {
    let mut line = Line::new(SLOW);
    line.run(120.0, Some(2.0), 0);
    assert_eq!((line.state(), line.changes.len()), (Clear, 0));
    // 19.4 parts a minute, so the window holds 19 and 20 in turn.
    line.run(600.0, Some(3.1), 0);
    assert_eq!(line.changes.len(), 1, "{:?}", line.changes);
    line.run(30.0, Some(2.0), 0);
    assert_eq!((line.state(), line.changes.len()), (Clear, 2));
}

#[test]
fn a_rate_is_unknown_at_first_and_a_gap_does_not_lower_it() {
    let mut line = Line::new(SLOW);
    line.run(10.0, Some(2.0), 0);
    assert_eq!(line.state(), Unknown);
    line.run(30.0, Some(2.0), 0);
    line.stall(50);
    line.run(30.0, Some(2.0), 0);
    assert_eq!((line.state(), line.changes.len()), (Clear, 0));
}

#[test]
fn occupancy_that_hovers_at_its_limit_changes_nothing() {
    for (alarm, good, bad) in [(ABOVE, 2, 3), (BELOW, 1, 0)] {
        let mut line = Line::new(alarm);
        let hover =
            |line: &mut Line, counts: [usize; 2]| counts.repeat(5).into_iter().for_each(|n| line.run(2.0, None, n));
        hover(&mut line, [bad, good]);
        line.run(10.0, None, bad);
        hover(&mut line, [good, bad]);
        line.run(10.0, None, good);
        line.assert_changes(&[23.0, 53.0]);
    }
}

#[test]
fn a_long_stay_is_one_alarm_through_a_restart() {
    let mut line = Line::new(DWELL);
    line.run(30.0, None, 1);
    line.restart();
    line.run(40.0, None, 1);
    line.run(10.0, None, 0);
    line.run(10.0, None, 1);
    line.assert_changes(&[20.0, 75.0]);
}

#[test]
fn what_stands_in_a_zone_is_no_new_part_after_a_restart() {
    let mut line = Line::new(&IDLE.replace("gate", "bin"));
    line.run(20.0, None, 2);
    line.restart();
    line.run(20.0, None, 2);
    line.run(2.0, None, 3);
    line.assert_changes(&[11.0, 40.0]);
}

#[test]
fn a_camera_that_cannot_see_neither_raises_nor_clears() {
    let blindings: [fn(&mut Line); 3] = [
        |line| line.stall(100),
        |line| {
            line.set_picture(Some(PictureFault::Covered));
            line.run(100.0, None, 0);
        },
        |line| {
            line.camera.set_doubt(Some(Doubt { since: line.at, fault: PictureFault::Black, is_frozen: false }));
            line.run(100.0, None, 0);
        },
    ];
    for blind in blindings {
        for (alarm, state) in [(IDLE, Clear), (SLOW, Clear), (BELOW, Clear), (ABOVE, Raised), (DWELL, Raised)] {
            let mut line = Line::new(alarm);
            line.run(40.0, Some(2.0), 3);
            assert_eq!(line.state(), state, "{alarm}");
            blind(&mut line);
            assert_eq!(line.state(), Unknown, "{alarm}");
            line.set_picture(None);
            line.camera.set_doubt(None);
            line.run(40.0, Some(2.0), 3);
            assert_eq!((line.state(), line.changes.len()), (state, usize::from(state == Raised)), "{alarm}");
        }
    }
}

#[test]
fn a_still_scene_that_repeats_exactly_is_idle() {
    let mut line = Line::new(IDLE);
    line.camera.set_doubt(Some(Doubt { since: line.at, fault: PictureFault::Frozen, is_frozen: false }));
    line.run(12.0, None, 0);
    line.assert_changes(&[10.0]);
}

#[test]
fn a_planned_stop_quietens_only_the_alarms_about_flow_and_their_time_begins_anew() {
    let mut line = Line::new(IDLE);
    line.run(20.0, None, 0);
    line.set_planned_stop(true);
    line.run(100.0, None, 0);
    assert_eq!(line.state(), Suppressed);
    line.set_planned_stop(false);
    line.run(5.0, None, 0);
    line.set_planned_stop(false);
    line.run(15.0, None, 0);
    line.assert_changes(&[10.0, 20.0, 130.0]);

    let mut line = Line::new(ABOVE);
    line.set_planned_stop(true);
    line.run(10.0, None, 3);
    assert_eq!(line.state(), Raised);
}

#[test]
fn a_reload_keeps_an_alarm_unless_it_watches_something_else() {
    let mut line = Line::new(ABOVE);
    line.run(10.0, None, 3);
    line.reload(&ABOVE.replace("limit = 2", "limit = 1"));
    assert_eq!(line.state(), Raised);
    line.run(10.0, None, 3);
    line.reload(BELOW);
    line.run(10.0, None, 3);
    line.assert_changes(&[4.0, 20.0]);
}

#[test]
fn whatever_happens_raising_and_clearing_alternate_and_agree_with_health() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let alarms = [IDLE, SLOW, ABOVE, BELOW, DWELL];
        let mut line = Line::new(alarms[seed as usize % alarms.len()]);
        for _ in 0..40 {
            match random.u8(..12) {
                0 => line.stall(random.u64(..40)),
                1 => line.set_picture(random.bool().then_some(PictureFault::Black)),
                2 => line.set_planned_stop(random.bool()),
                3 => line.restart(),
                4 => line.reload(alarms[random.usize(..alarms.len())]),
                _ => line.run(random.f64() * 15.0, random.bool().then_some(2.0), random.usize(..4)),
            }
            assert!(line.changes.iter().zip([true, false].iter().cycle()).all(|(change, due)| change.0 == *due));
            let is_raised = !line.changes.len().is_multiple_of(2);
            assert_eq!(line.camera.alarms.health()["x"].raised.is_some(), is_raised, "seed {seed}");
            assert!(line.state() == Unknown || (line.state() == Raised) == is_raised, "seed {seed}");
        }
    }
}
