//! One camera's way from frames to events. `run` and `replay` both use it.

mod alarms;
mod burst;
mod counts;
mod coverage;
mod downtime;
mod evidence;
mod frame_check;
mod freeze;
mod health;
mod paths;
mod rate;
mod rate_check;
mod rules;
mod throughput;

use std::collections::BTreeMap;
use std::time::Duration;

use linewatch_core::camera::{CameraHealth, CameraState, PictureFault};
use linewatch_core::config::camera::{CameraConfig, CameraSpec, CaptureSpec};
use linewatch_core::counts::{Counts, Totals};
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::NewEvent;
use linewatch_core::time::Timestamp;
use linewatch_core::track::SceneFrame;
use linewatch_scene::Scene;
use linewatch_worker::protocol::Doubt;

use self::alarms::Alarms;
use self::coverage::Coverage;
pub use self::downtime::Downtime;
use self::frame_check::{Distrust, FrameCheck};
use self::health::OwnHealth;
use self::paths::RecentPaths;
use self::rate::{Need, wait_at};
use self::rules::configure;
use self::throughput::Throughput;
use crate::clock::Now;

/// After this long without a frame, nobody can say who is still in a zone.
const FORGET_AFTER: Duration = Duration::from_secs(30);

/// Why a frame does not show the moment at which it arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Staleness {
    /// It repeats an earlier one.
    Repeated,
    /// Its source kept it through a stall.
    Delayed,
}

/// All that the agent knows of one camera. It outlives any worker, is handed the time and does no I/O.
pub struct Camera {
    pub(crate) config: CameraConfig,
    pub(crate) paused: bool,
    pub(crate) scene: Scene,
    pub(crate) alarms: Alarms,
    /// That of its latest frame.
    pub(crate) staleness: Option<Staleness>,
    spec: CameraSpec,
    health: CameraHealth,
    size: Option<(u32, u32)>,
    coverage: Coverage,
    frame_check: FrameCheck,
    crowded_frames: u64,
    need: Need,
    last_polled: OwnHealth,
    throughput: Throughput,
    paths: RecentPaths,
    /// Since when each removed rule has been gone.
    absent_rules: BTreeMap<String, Duration>,
}

impl Camera {
    /// `score` begins a track, and `downtime` is absent for a camera that has never been watched.
    pub fn new(now: Now, config: &CameraConfig, spec: &CameraSpec, score: f32, downtime: Option<Downtime>) -> Self {
        let mut scene = Scene::new(&config.name);
        configure(&mut scene, config, score);
        Self {
            config: config.clone(),
            paused: false,
            scene,
            alarms: Alarms::new(config),
            staleness: None,
            spec: spec.clone(),
            health: CameraHealth { name: config.name.clone(), ..CameraHealth::default() },
            size: None,
            coverage: Coverage::new(now.at, downtime),
            frame_check: FrameCheck::default(),
            need: Need::default(),
            last_polled: OwnHealth::default(),
            crowded_frames: 0,
            throughput: Throughput::default(),
            paths: RecentPaths::default(),
            absent_rules: BTreeMap::new(),
        }
    }

    /// Takes the detections of a frame from the monotonic time `at`, and gives its tracks and events.
    pub fn handle_frame(&mut self, at: Duration, frame: FrameDetections) -> (SceneFrame, Vec<NewEvent>) {
        let is_in_a_burst = self.frame_check.handle_arrival(at, frame.frame);
        let is_crowded = frame.detections.len() >= self.config.max_objects((frame.width, frame.height));
        self.crowded_frames += u64::from(is_crowded);
        let exits = if is_in_a_burst { self.scene.clear() } else { Vec::new() };
        let (frame, mut events) = self.scene.observe_after(at, self.frame_check.recorded_interval, frame);
        events.splice(..0, exits);
        let needed_fps = self.update_need();
        let now = Now { at, time: frame.detections.time };
        let distrust = self.frame_check.distrust(at, &frame, &self.spec.capture, needed_fps);
        let distrust =
            if is_in_a_burst { Some(Distrust::Burst) } else { distrust.or(is_crowded.then_some(Distrust::Crowded)) };
        self.staleness = match distrust {
            Some(Distrust::Burst) => Some(Staleness::Delayed),
            Some(Distrust::Frozen(_)) => Some(Staleness::Repeated),
            _ => None,
        };
        match distrust {
            Some(Distrust::Burst) => self.coverage.open(at, "its frames came in a burst"),
            Some(Distrust::Crowded) => self.coverage.handle_crowded_frame(),
            Some(Distrust::Frozen(since)) => self.coverage.handle_repeat(since),
            Some(Distrust::TooSlow(since)) => self.coverage.handle_sparse_frame(since),
            None => {
                let gap = self.coverage.handle_frame(now, self.frame_timeout());
                events.splice(..0, self.on_this_camera(gap));
            }
        }
        events.extend(self.update_alarms(now, distrust, &events));
        self.throughput.handle_frame(at, &events);
        self.paths.handle_frame(at, &frame);
        (frame, events)
    }

    /// The objects that were not followed. A frame with more than the model reports counts as one.
    pub(crate) fn dropped_tracks(&self) -> u64 {
        self.scene.tracks_refused() + self.crowded_frames
    }

    fn update_alarms(&mut self, now: Now, distrust: Option<Distrust>, events: &[NewEvent]) -> Vec<NewEvent> {
        self.alarms.expire_sight(now.at, self.frame_timeout());
        let may_be_blind = self.coverage.is_blind() || self.frame_check.may_show_nothing();
        match distrust {
            None if !may_be_blind => return self.alarms.handle_frame(now, &self.scene, events),
            // A repeat counts as no frame, and some cameras fill up their rate with them.
            Some(Distrust::Frozen(_)) if !may_be_blind => {}
            _ => self.alarms.lose_sight(),
        }
        self.alarms.handle_doubtful_frame(events);
        Vec::new()
    }

    /// Takes what the worker's check of the picture makes of the next frame.
    pub fn set_doubt(&mut self, doubt: Option<Doubt>) {
        self.frame_check.doubt = doubt;
    }

    /// Takes the next frame's place in its recording, if that is not played at its own speed.
    pub fn set_position(&mut self, position: Option<Duration>) {
        self.frame_check.set_position(position);
    }

    /// Whether its latest frame seems to be out of focus, though perhaps not yet for long enough to raise the alarm.
    pub(crate) fn looks_blurred(&self) -> bool {
        self.frame_check.doubt.is_some_and(|doubt| doubt.fault == PictureFault::Blurred)
    }

    /// Gives the events that are due because no frame has come.
    pub fn tick(&mut self, now: Now) -> Vec<NewEvent> {
        self.throughput.tick(now.at);
        let timeout = self.frame_timeout();
        self.alarms.expire_sight(now.at, timeout);
        // Waiting for a part is all that such a camera has to do.
        let is_between_parts = self.config.frame_per_part && self.health.state == CameraState::Streaming;
        let ended_gap = if is_between_parts { self.coverage.handle_frame(now, timeout) } else { None };
        let gap = ended_gap.or_else(|| self.coverage.tick(now, timeout));
        let mut events = self.on_this_camera(gap);
        let slowest_wait = timeout.max(wait_at(self.spec.fps));
        if self.frame_check.last_frame_at().is_some_and(|at| now.at > at + FORGET_AFTER.max(slowest_wait)) {
            events.extend(self.scene.clear());
        }
        events
    }

    /// Closes its visits and its gap, because it is removed, its recording has ended or the service is stopping.
    pub fn finish(&mut self, now: Now) -> Vec<NewEvent> {
        let gap = self.coverage.finish(now, self.frame_timeout());
        [self.scene.clear(), self.on_this_camera(gap)].concat()
    }

    pub(crate) fn reconfigure(
        &mut self,
        now: Now,
        config: &CameraConfig,
        spec: &CameraSpec,
        score: f32,
    ) -> Vec<NewEvent> {
        let mut events = Vec::new();
        if spec.capture != self.spec.capture {
            self.coverage.lose(now.at, "its settings were changed");
            self.alarms.lose_sight();
        }
        if spec.capture.source != self.spec.capture.source || spec.capture.rotate != self.spec.capture.rotate {
            events = self.scene.clear();
            self.paths = RecentPaths::default();
        }
        events.extend(configure(&mut self.scene, config, score));
        events.extend(self.follow_rules(now, config));
        events.extend(self.alarms.reconfigure(now, config));
        if config.source != self.config.source || config.zones != self.config.zones || config.lines != self.config.lines
        {
            self.need = Need::default();
        }
        // A rate that was set by command lasts until the file says something new about it.
        let fps = if config.fps == self.config.fps { self.spec.fps } else { config.fps };
        self.config = config.clone();
        self.spec = CameraSpec { fps, ..spec.clone() };
        events
    }

    /// Its name in topics and events.
    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub(crate) fn capture(&self) -> &CaptureSpec {
        &self.spec.capture
    }

    /// The stored totals of its rules, with the live occupancy of its zones. The result has no time.
    pub fn counts(&self, totals: &Totals) -> Counts {
        let mut counts = counts::of(&self.config, totals, self.scene.occupants());
        counts.zones.iter_mut().for_each(|(name, zone)| zone.per_minute = self.throughput.per_minute(name));
        counts.lines.iter_mut().for_each(|(name, line)| line.per_minute = self.throughput.per_minute(name));
        counts
    }

    /// Where a gap would begin if the service died now. The last `margin` counts as not covered.
    pub(crate) fn accounted_until(&self, now: Now, margin: Duration) -> Timestamp {
        let latest = now.at.saturating_sub(margin);
        let seems_sound = self.health.picture.is_none() && self.health.state == CameraState::Streaming;
        let doubt = self.frame_check.doubt.filter(|_| seems_sound);
        self.coverage.accounted_until(now, doubt.map_or(latest, |doubt| doubt.since.min(latest)))
    }

    /// Up to when its time is covered or in a reported gap. The ordinary wait for its next frame is no gap.
    pub(crate) fn settled_until(&self, now: Now) -> Timestamp {
        let accounted_until = self.accounted_until(now, Duration::ZERO);
        let is_recent = accounted_until >= now.time_of(now.at.saturating_sub(self.frame_timeout()));
        if is_recent { now.time } else { accounted_until }
    }

    fn on_this_camera(&self, events: impl IntoIterator<Item = NewEvent>) -> Vec<NewEvent> {
        events.into_iter().map(|event| event.on_camera(&self.config.name)).collect()
    }
}
