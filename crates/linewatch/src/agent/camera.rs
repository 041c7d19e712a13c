//! All that the agent knows of one camera. It outlives any worker.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::camera::{CameraFault, CameraHealth, CameraState};
use linewatch_core::config::camera::{CameraConfig, CameraSpec};
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::time::Timestamp;
use linewatch_core::track::SceneFrame;
use linewatch_scene::Scene;
use linewatch_worker::protocol::monotonic_now;
use serde::Serialize;

use super::coverage::{Coverage, Now};
use super::snapshots;

/// An unexplained wait for a frame is a gap once it is this many times the wait at the camera's floor, or at 1 fps.
const PATIENCE_FRAMES: f64 = 3.0;
/// After this long without a frame, nobody can say who is still in a zone.
const FORGET_AFTER: Duration = Duration::from_secs(30);
/// A picture arrives a few frames after the one that it shows.
const RECENT_FRAMES: usize = 16;
const RATES: std::ops::RangeInclusive<f64> = 0.01..=1000.0;

pub struct Camera {
    pub config: CameraConfig,
    pub paused: bool,
    pub scene: Scene,
    spec: CameraSpec,
    health: CameraHealth,
    size: Option<(u32, u32)>,
    coverage: Coverage,
    last_frame_at: Option<Duration>,
    recent: VecDeque<Arc<SceneFrame>>,
}

impl Camera {
    /// `earlier` is how far an earlier run of the service had accounted for it.
    pub fn new(config: &CameraConfig, spec: &CameraSpec, earlier: Option<Timestamp>) -> Self {
        Self {
            config: config.clone(),
            paused: false,
            scene: Scene::new(&config.name),
            spec: spec.clone(),
            health: CameraHealth { name: config.name.clone(), ..CameraHealth::default() },
            size: None,
            coverage: Coverage::new(monotonic_now(), earlier),
            last_frame_at: None,
            recent: VecDeque::new(),
        }
    }

    pub fn configure(&mut self, config: &CameraConfig, spec: &CameraSpec, score: f32) -> Vec<NewEvent> {
        let mut events = Vec::new();
        if spec.capture != self.spec.capture {
            self.coverage.lose(monotonic_now(), "its settings were changed");
        }
        if (&spec.capture.source, spec.capture.rotate) != (&self.spec.capture.source, self.spec.capture.rotate) {
            events = self.scene.clear();
        }
        events.extend(self.scene.configure(score, &config.zones, &config.lines, &config.masks));
        // A rate that was set by command lasts until the file says something new about it.
        let fps = if config.fps == self.config.fps { self.spec.fps } else { config.fps };
        (self.config, self.spec) = (config.clone(), CameraSpec { fps, ..spec.clone() });
        events
    }

    pub fn set_rate(&mut self, fps: f64) -> Result<(), String> {
        if !RATES.contains(&fps) {
            return Err(format!("fps must be from {} to {}, not {fps}", RATES.start(), RATES.end()));
        }
        self.spec.fps = fps;
        Ok(())
    }

    /// What the worker is to do.
    pub fn spec(&self) -> CameraSpec {
        CameraSpec { floor_fps: self.spec.floor_fps.min(self.spec.fps), ..self.spec.clone() }
    }

    pub fn health(&self) -> CameraHealth {
        let is_reported = !matches!(self.health.reason, Some(CameraFault::WorkerDown | CameraFault::CrashedWorker));
        let own_age = self.last_frame_at.map(|at| monotonic_now().saturating_sub(at).as_millis() as f64 / 1000.0);
        CameraHealth { frame_age_s: if is_reported { self.health.frame_age_s } else { own_age }, ..self.health.clone() }
    }

    pub fn has_rule(&self, name: &str) -> bool {
        self.config.zones.iter().any(|zone| zone.name == name) || self.config.lines.iter().any(|line| line.name == name)
    }

    /// Takes a frame's detections. Its events name the snapshot, if one is to be saved.
    pub fn frame(&mut self, at: Duration, frame: FrameDetections) -> (Arc<SceneFrame>, Vec<NewEvent>, Option<String>) {
        let time = frame.time;
        let gap = self.coverage.frame(Now { at, time }, self.patience());
        let (frame, mut events) = self.scene.observe(at, frame);
        let mut snapshot = None;
        for event in &mut events {
            let is_its = |name: &String| event.rule.as_ref() == Some(name);
            let is_wanted = self.config.zones.iter().any(|zone| zone.snapshot && is_its(&zone.name))
                || self.config.lines.iter().any(|line| line.snapshot && is_its(&line.name));
            if let EventKind::ZoneEntered { object }
            | EventKind::DwellExceeded { object, .. }
            | EventKind::LineCrossed { object, .. } = &mut event.kind
                && is_wanted
            {
                object.snapshot = Some(snapshot.get_or_insert_with(|| snapshots::name(time)).clone());
            }
        }
        events.splice(..0, self.own(gap));

        let frame = Arc::new(frame);
        self.recent.truncate(RECENT_FRAMES - 1);
        self.recent.push_front(frame.clone());
        self.last_frame_at = Some(at);
        (frame, events, snapshot)
    }

    /// The scene in the frame that these detections are of.
    pub fn recall(&self, mut detections: FrameDetections) -> Arc<SceneFrame> {
        let is_it = |frame: &&Arc<SceneFrame>| {
            (frame.detections.frame, frame.detections.time) == (detections.frame, detections.time)
        };
        self.recent.iter().find(is_it).cloned().unwrap_or_else(|| {
            self.scene.sift(&mut detections);
            let (tracks, occupancy) = Default::default();
            Arc::new(SceneFrame { camera: self.config.name.as_str().into(), detections, tracks, occupancy })
        })
    }

    /// Takes the camera's state, which has held since `since`.
    pub fn update(&mut self, since: Duration, health: CameraHealth) -> Vec<NewEvent> {
        let blindness = match (health.state, health.reason, health.picture) {
            (_, Some(fault), _) => Some(fault.to_string()),
            (CameraState::Paused, ..) => Some("paused".into()),
            (_, _, Some(fault)) => Some(format!("the picture is {}", word(fault))),
            _ => health.below_floor.then(|| "under its lowest rate".into()),
        };
        match blindness {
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
        self.own(kinds.into_iter().map(NewEvent::now))
    }

    /// Says what no worker can: that it is not running this camera.
    pub fn mark(&mut self, state: CameraState, fault: CameraFault, detail: &str) -> Vec<NewEvent> {
        let (name, reason, detail) = (self.config.name.clone(), Some(fault), Some(detail.to_owned()));
        self.update(monotonic_now(), CameraHealth { name, state, reason, detail, ..CameraHealth::default() })
    }

    pub fn tick(&mut self) -> Vec<NewEvent> {
        let (now, patience) = (now(), self.patience());
        let part = self.coverage.tick(now, patience);
        let mut events = self.own(part);
        if self.last_frame_at.is_some_and(|at| now.at > at + FORGET_AFTER.max(patience)) {
            events.extend(self.scene.clear());
        }
        events
    }

    /// Closes its visits and its gap, because it is removed or the service is stopping.
    pub fn finish(&mut self) -> Vec<NewEvent> {
        let gap = self.coverage.finish(now());
        [self.scene.clear(), self.own(gap)].concat()
    }

    pub fn accounted_until(&self) -> Timestamp {
        self.coverage.accounted_until(now())
    }

    fn patience(&self) -> Duration {
        let floor = if self.spec.floor_fps > 0.0 { self.spec.floor_fps } else { 1.0 };
        Duration::from_secs_f64(PATIENCE_FRAMES / floor.min(self.spec.fps).clamp(*RATES.start(), 1.0))
    }

    fn own(&self, events: impl IntoIterator<Item = NewEvent>) -> Vec<NewEvent> {
        events.into_iter().map(|event| event.on_camera(&self.config.name)).collect()
    }
}

fn now() -> Now {
    Now { at: monotonic_now(), time: Timestamp::now() }
}

/// A choice as it is spelt in payloads.
fn word(choice: impl Serialize) -> String {
    serde_json::json!(choice).as_str().unwrap_or_default().to_owned()
}
