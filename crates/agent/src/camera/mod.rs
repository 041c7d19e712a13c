//! One camera's way from frames to events. `run` and `replay` both use it.

mod burst;
mod counts;
mod coverage;
mod downtime;
mod freeze;
mod rate_check;

use std::collections::BTreeMap;
use std::time::Duration;

use linewatch_core::camera::{CameraFault, CameraHealth, CameraState};
use linewatch_core::config::camera::{CameraConfig, CameraSpec, Source};
use linewatch_core::counts::{Counts, Totals};
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::time::Timestamp;
use linewatch_core::track::SceneFrame;
use linewatch_scene::Scene;
use linewatch_worker::protocol::Doubt;
use serde::Serialize;

use self::burst::BurstDetector;
use self::coverage::Coverage;
pub use self::downtime::Downtime;
use self::freeze::FreezeDetector;
use self::rate_check::RateCheck;
use crate::clock::Now;
use crate::command::{CommandError, RATES};

/// An unexplained wait for a frame is a gap once it is this many times the wait at the camera's floor. Taking that rate
/// from a source's own can nearly double a wait.
const TIMEOUT_FRAMES: f64 = 2.0;
/// What a busy decoder or network may add to it.
const JITTER: Duration = Duration::from_millis(100);
/// The most removed rules whose absence is remembered.
const MAX_ABSENT_RULES: usize = 256;
/// After this long without a frame, nobody can say who is still in a zone.
const FORGET_AFTER: Duration = Duration::from_secs(30);

/// All that the agent knows of one camera. It outlives any worker, is handed the time and does no I/O.
pub struct Camera {
    pub(crate) config: CameraConfig,
    pub(crate) paused: bool,
    pub(crate) scene: Scene,
    spec: CameraSpec,
    health: CameraHealth,
    size: Option<(u32, u32)>,
    coverage: Coverage,
    burst_detector: BurstDetector,
    freeze_detector: FreezeDetector,
    rate_check: RateCheck,
    doubt: Option<Doubt>,
    /// Since when each removed rule has been gone.
    absent_rules: BTreeMap<String, Duration>,
    last_frame_at: Option<Duration>,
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
            spec: spec.clone(),
            health: CameraHealth { name: config.name.clone(), ..CameraHealth::default() },
            size: None,
            coverage: Coverage::new(now.at, downtime),
            burst_detector: BurstDetector::default(),
            freeze_detector: FreezeDetector::default(),
            rate_check: RateCheck::default(),
            doubt: None,
            absent_rules: BTreeMap::new(),
            last_frame_at: None,
        }
    }

    /// Takes the detections of a frame from the monotonic time `at`, and gives its tracks and events.
    pub fn handle_frame(&mut self, at: Duration, frame: FrameDetections) -> (SceneFrame, Vec<NewEvent>) {
        let is_in_a_burst = self.burst_detector.is_in_a_burst(at, frame.frame);
        let exits = if is_in_a_burst { self.scene.clear() } else { Vec::new() };
        let (frame, mut events) = self.scene.observe(at, frame);
        events.splice(..0, exits);
        if is_in_a_burst {
            self.coverage.open(at, "its frames came in a burst");
        } else if let Some(since) = self.frozen_since(at, &frame) {
            self.coverage.handle_repeat(since);
        } else if let Some(since) = self.too_slow_since(at) {
            self.coverage.handle_sparse_frame(since);
        } else {
            let gap = self.coverage.handle_frame(Now { at, time: frame.detections.time }, self.frame_timeout());
            events.splice(..0, self.on_this_camera(gap));
        }
        self.last_frame_at = Some(at);
        (frame, events)
    }

    /// Takes what the worker's check of the picture makes of the next frame.
    pub(crate) fn set_doubt(&mut self, doubt: Option<Doubt>) {
        self.doubt = doubt;
    }

    fn too_slow_since(&mut self, at: Duration) -> Option<Duration> {
        // `min_fps = 0` says that no rate is too low.
        let needed_fps = self.needed_fps().filter(|_| self.spec.floor_fps > 0.0);
        self.rate_check.handle_frame(at, needed_fps)
    }

    fn frozen_since(&mut self, at: Duration, frame: &SceneFrame) -> Option<Duration> {
        let capture = &self.spec.capture;
        // A generated recording does stop its parts dead.
        if capture.frozen_alarm.is_none() || matches!(capture.source, Source::File(_)) {
            return None;
        }
        let stopped_dead = self.freeze_detector.is_frozen(frame);
        let seen_in_pixels = self.doubt.filter(|doubt| doubt.is_frozen).map(|doubt| doubt.since);
        // The detections give the exact frame, so the coverage already ends in the right place.
        if stopped_dead { Some(at) } else { seen_in_pixels }
    }

    /// Gives the events that are due because no frame has come.
    pub fn tick(&mut self, now: Now) -> Vec<NewEvent> {
        let timeout = self.frame_timeout();
        let gap = self.coverage.tick(now, timeout);
        let mut events = self.on_this_camera(gap);
        let slowest_wait = timeout.max(wait_at(self.spec.fps));
        if self.last_frame_at.is_some_and(|at| now.at > at + FORGET_AFTER.max(slowest_wait)) {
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
        }
        if spec.capture.source != self.spec.capture.source || spec.capture.rotate != self.spec.capture.rotate {
            events = self.scene.clear();
        }
        events.extend(configure(&mut self.scene, config, score));
        events.extend(self.follow_rules(now, config));
        // A rate that was set by command lasts until the file says something new about it.
        let fps = if config.fps == self.config.fps { self.spec.fps } else { config.fps };
        self.config = config.clone();
        self.spec = CameraSpec { fps, ..spec.clone() };
        events
    }

    /// Gives a gap for each rule that comes back, as it does when a trial that left it out is undone.
    fn follow_rules(&mut self, now: Now, config: &CameraConfig) -> Vec<NewEvent> {
        for gone in rule_names(&self.config).filter(|old| rule_names(config).all(|name| name != *old)) {
            self.absent_rules.insert(gone.into(), now.at);
        }
        let returned = rule_names(config).filter_map(|name| self.absent_rules.remove_entry(name));
        let gap = |(rule, since)| {
            let reason = "the rule was not in the configuration".into();
            let kind = EventKind::CoverageGap { from: now.time_of(since), to: now.time, reason, ongoing: false };
            NewEvent { rule: Some(rule), ..now.event(kind) }.on_camera(&config.name)
        };
        let gaps = returned.map(gap).collect();
        if self.absent_rules.len() > MAX_ABSENT_RULES {
            self.absent_rules.retain(|_, since| *since == now.at);
        }
        gaps
    }

    pub(crate) fn set_rate(&mut self, fps: f64) -> Result<(), CommandError> {
        if !RATES.contains(&fps) {
            return Err(CommandError::BadRate { fps });
        }
        self.spec.fps = fps;
        Ok(())
    }

    /// The lowest rate at which its rules stay right, once it has seen something move.
    pub fn needed_fps(&self) -> Option<f64> {
        self.scene.needed_fps()
    }

    /// Its name in topics and events.
    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// What the worker is to do.
    pub(crate) fn spec(&self) -> CameraSpec {
        self.spec.clone()
    }

    pub(crate) fn health(&self, now: Now) -> CameraHealth {
        let is_reported = !matches!(self.health.reason, Some(CameraFault::WorkerDown | CameraFault::CrashedWorker));
        let own_age = self.last_frame_at.map(|at| now.at.saturating_sub(at).as_millis() as f64 / 1000.0);
        let frame_age_s = if is_reported { self.health.frame_age_s } else { own_age };
        // The worker's rates count repeated frames too.
        let is_frozen =
            self.health.state == CameraState::Streaming && self.coverage.is_frozen(now.at, self.frame_timeout());
        let below_floor = self.health.below_floor || is_frozen;
        CameraHealth { frame_age_s, below_floor, needed_fps: self.needed_fps(), ..self.health.clone() }
    }

    /// The stored totals of its rules, with the live occupancy of its zones. The result has no time.
    pub fn counts(&self, totals: &Totals) -> Counts {
        counts::of(&self.config, totals, self.scene.occupants())
    }

    pub(crate) fn has_rule(&self, name: &str) -> bool {
        rule_names(&self.config).any(|rule| rule == name)
    }

    pub(crate) fn takes_snapshots(&self) -> bool {
        self.config.zones.iter().any(|zone| zone.snapshot) || self.config.lines.iter().any(|line| line.snapshot)
    }

    pub(crate) fn wants_snapshot(&self, rule: &str) -> bool {
        self.config.zones.iter().any(|zone| zone.snapshot && zone.name == rule)
            || self.config.lines.iter().any(|line| line.snapshot && line.name == rule)
    }

    /// Takes the camera's state, which has held since the monotonic time `since`.
    pub(crate) fn handle_health(&mut self, now: Now, since: Duration, health: CameraHealth) -> Vec<NewEvent> {
        let gap_reason = match (health.state, health.reason, health.picture) {
            (_, Some(fault), _) => Some(fault.to_string()),
            (CameraState::Paused, ..) => Some("paused".into()),
            (_, _, Some(fault)) => Some(format!("the picture is {}", published_name(fault))),
            _ => health.below_floor.then(|| "under its lowest rate".into()),
        };
        match gap_reason {
            Some(reason) => self.coverage.lose(since, &reason),
            None if health.state == CameraState::Streaming => self.coverage.regain(),
            None => {}
        }

        let mut kinds = Vec::new();
        if health.state != self.health.state && health.state != CameraState::Connecting {
            kinds.push(EventKind::CameraChanged { state: health.state, reason: health.reason });
        }
        match health.picture {
            Some(fault) if self.health.picture != Some(fault) => kinds.push(EventKind::PictureFault { fault }),
            None if self.health.picture.is_some() && health.state == CameraState::Streaming => {
                kinds.push(EventKind::PictureRestored)
            }
            _ => {}
        }
        if let Some((width, height)) = health.width.zip(health.height)
            && self.size.replace((width, height)).is_some_and(|old| old != (width, height))
        {
            kinds.push(EventKind::ResolutionChanged { width, height });
        }
        self.health = health;
        self.on_this_camera(kinds.into_iter().map(|kind| now.event(kind)))
    }

    /// Notes that no worker runs this camera.
    pub(crate) fn mark_down(
        &mut self,
        now: Now,
        state: CameraState,
        fault: CameraFault,
        detail: &str,
    ) -> Vec<NewEvent> {
        let health = CameraHealth {
            name: self.config.name.clone(),
            state,
            reason: Some(fault),
            detail: Some(detail.to_owned()),
            ..CameraHealth::default()
        };
        self.handle_health(now, now.at, health)
    }

    /// Where a gap would begin if the service died now. The last `margin` counts as not covered.
    pub(crate) fn accounted_until(&self, now: Now, margin: Duration) -> Timestamp {
        let latest = now.at.saturating_sub(margin);
        let doubt = self.doubt.filter(|_| self.health.picture.is_none() && self.health.state == CameraState::Streaming);
        self.coverage.accounted_until(now, doubt.map_or(latest, |doubt| doubt.since.min(latest)))
    }

    fn frame_timeout(&self) -> Duration {
        let floor = if self.spec.floor_fps > 0.0 { self.spec.floor_fps } else { 1.0 };
        wait_at(floor.min(self.config.fps))
    }

    fn on_this_camera(&self, events: impl IntoIterator<Item = NewEvent>) -> Vec<NewEvent> {
        events.into_iter().map(|event| event.on_camera(&self.config.name)).collect()
    }
}

/// The longest that a camera of this rate can be expected to take for a frame.
fn wait_at(fps: f64) -> Duration {
    Duration::from_secs_f64(TIMEOUT_FRAMES / fps.max(*RATES.start())) + JITTER
}

fn rule_names(config: &CameraConfig) -> impl Iterator<Item = &str> {
    let zones = config.zones.iter().map(|zone| zone.name.as_str());
    zones.chain(config.lines.iter().map(|line| line.name.as_str()))
}

/// Returns the exits from zones that are gone.
fn configure(scene: &mut Scene, config: &CameraConfig, score: f32) -> Vec<NewEvent> {
    scene.set_class_scores(&config.scores);
    scene.set_lost_after(config.lost_after_s.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()));
    scene.configure(score, &config.zones, &config.lines, &config.masks)
}

/// A choice as it is spelt in payloads.
fn published_name(choice: impl Serialize) -> String {
    serde_json::json!(choice).as_str().unwrap_or_default().to_owned()
}
