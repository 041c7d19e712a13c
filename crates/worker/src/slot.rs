//! One camera as the scheduler sees it: its newest frame, its rate and its health.

use std::sync::Arc;
use std::time::Duration;

use linewatch_capture::{Camera, CaptureError, Picture, RateGate, StreamInfo};
use linewatch_core::camera::{CameraHealth, CameraState, PictureFault};
use linewatch_core::config::camera::CameraSpec;
use linewatch_core::detection::FrameDetections;
use linewatch_engine::Plan;
use linewatch_governor::Demand;

use crate::demand::{demand, full_fps};
use crate::meter::{self, Meter};
use crate::outlet::Outlet;
use crate::protocol::{FrameId, Message, monotonic};

/// A measured rate is under the floor below this share of it, which allows for jitter.
const FLOOR_TOLERANCE: f64 = 0.8;

pub(crate) struct Slot {
    /// Tells this camera from an earlier one of the same name, whose thread may still be ending.
    pub id: u64,
    pub name: Arc<str>,
    pub spec: CameraSpec,
    /// Those of `spec`, in a form that each frame can take along.
    pub plan: Arc<Plan>,
    pub camera: Option<Camera>,
    pub paused: bool,
    /// The frame to analyse next, and since when the camera has been waiting for the engine.
    pub pending: Option<(Picture, Duration)>,
    /// The last frame analysed, kept for snapshots.
    pub last: Option<(Picture, FrameDetections, FrameId)>,
    pub health: CameraHealth,
    announced: Option<CameraHealth>,
    gate: RateGate,
    /// When an unpaced camera's last frame was due.
    last_turn: Duration,
    decoded: Meter,
    analysed: Meter,
    last_frame_at: Option<Duration>,
    /// Since when it has been streaming and allowed its floor. The measured rate takes a while to show that.
    floor_granted_at: Option<Duration>,
    is_streaming: bool,
}

impl Slot {
    pub fn new(id: u64, spec: CameraSpec, paused: bool) -> Self {
        Self {
            id,
            name: spec.name.as_str().into(),
            plan: Plan::new(&spec.stages).into(),
            camera: None,
            paused,
            pending: None,
            last: None,
            health: CameraHealth { name: spec.name.clone(), target_fps: spec.fps, ..CameraHealth::default() },
            announced: None,
            gate: RateGate::new(spec.fps),
            last_turn: Duration::ZERO,
            decoded: Meter::default(),
            analysed: Meter::default(),
            last_frame_at: None,
            floor_granted_at: None,
            is_streaming: false,
            spec,
        }
    }

    pub fn is_streaming(&self) -> bool {
        self.is_streaming
    }

    pub fn is_active(&self) -> bool {
        self.is_streaming && !self.paused
    }

    pub fn demand(&self, now: Duration) -> Demand {
        demand(&self.spec, self.is_active(), self.decoded.fps(now))
    }

    pub fn grant(&mut self, demand: &Demand, fps: f64) {
        self.health.target_fps = match (self.paused, fps >= demand.wanted_fps) {
            (true, _) => 0.0,
            (false, true) => full_fps(&self.spec),
            (false, false) => fps,
        };
        self.gate.set_fps(self.health.target_fps);
        if let Some(camera) = &self.camera {
            camera.set_wanted_fps(full_fps(&self.spec));
        }
    }

    pub fn stream_began(&mut self, info: StreamInfo) {
        tracing::info!("camera {}: streaming; {info}", self.name);
        self.is_streaming = true;
        let health = &mut self.health;
        (health.reason, health.detail, health.decoder, health.memory) =
            (None, info.fallback, info.decoder, Some(info.memory));
    }

    /// Gives back the frame kept for snapshots, and the moment at which the camera went blind.
    pub fn stream_failed(&mut self, error: CaptureError, now: Duration) -> (Option<Picture>, Duration) {
        if self.health.reason != Some(error.fault) {
            tracing::warn!("camera {} ({}): {error}", self.name, self.spec.capture.source);
        }
        let since = self.last_frame_at.filter(|_| self.is_streaming).unwrap_or(now);
        (self.is_streaming, self.decoded, self.analysed) = Default::default();
        (self.health.reason, self.health.detail) = (Some(error.fault), Some(error.detail));
        self.health.reconnects += 1;
        (self.last.take().map(|(picture, ..)| picture), since)
    }

    pub fn picture_changed(&mut self, alarm: Option<PictureFault>) {
        match alarm {
            Some(fault) => tracing::warn!("camera {}: picture alarm: {fault:?}", self.name),
            None => tracing::info!("camera {}: the picture is back", self.name),
        }
        self.health.picture = alarm;
    }

    /// How long an unpaced camera must hold its frame, or `None` if it may offer it now.
    pub fn wait_for_turn(&mut self, now: Duration) -> Option<Duration> {
        let period = Duration::try_from_secs_f64(1.0 / self.health.target_fps).ok();
        let Some(period) = period.filter(|_| self.pending.is_none()) else { return Some(Duration::MAX) };
        let due = self.last_turn.saturating_add(period);
        if now < due {
            return Some(due - now);
        }
        self.last_turn = due.max(now.saturating_sub(period / 2));
        None
    }

    /// Takes a frame, and gives back the one that is no longer needed. The newest frame always wins.
    pub fn offer(&mut self, id: FrameId, picture: Picture) -> Option<Picture> {
        let now = monotonic(picture.decoded_at());
        let (width, height) = picture.frame().upright_size();
        (self.health.width, self.health.height, self.last_frame_at) = (Some(width), Some(height), Some(now));
        self.decoded.count(now);
        let is_due = self.spec.capture.unpaced || self.gate.admit(now);
        self.health.skipped += u64::from(!is_due);
        match &mut self.pending {
            Some((older, _)) => {
                self.health.dropped += u64::from(is_due);
                Some(std::mem::replace(older, picture))
            }
            None if is_due => self.pending.replace((picture, now)).map(|(older, _)| older),
            // Nothing is being analysed, but someone may want to look.
            None if self.health.target_fps == 0.0 => self.keep(id, picture.with_detections(Vec::new()), picture),
            None => Some(picture),
        }
    }

    /// Notes a result, and gives back the frame that is no longer needed.
    pub fn analysed(&mut self, id: FrameId, result: FrameDetections, picture: Picture) -> Option<Picture> {
        self.health.frames += 1;
        if !self.is_streaming {
            return Some(picture);
        }
        self.analysed.count(monotonic(picture.decoded_at()));
        self.keep(id, result, picture)
    }

    fn keep(&mut self, id: FrameId, result: FrameDetections, picture: Picture) -> Option<Picture> {
        self.last.replace((picture, result, id)).map(|(older, ..)| older)
    }

    /// Brings `health` up to date, and tells the agent of any change that it acts on, as of `changed_at`.
    pub fn refresh(&mut self, now: Duration, changed_at: Duration, outlet: &Outlet) {
        let floor_fps = self.spec.floor_fps;
        let is_held_under_floor = self.is_active() && self.health.target_fps < floor_fps * 0.999;
        self.floor_granted_at =
            self.floor_granted_at.or(Some(now)).filter(|_| self.is_active() && !is_held_under_floor);
        let settling = meter::WINDOW.as_secs_f64() + 1.0 + 3.0 / floor_fps;
        let has_settled = self.floor_granted_at.is_some_and(|since| now.saturating_sub(since).as_secs_f64() > settling);
        let round = |value: f64| (value * 1000.0).round() / 1000.0;
        let health = &mut self.health;
        (health.fps, health.source_fps) = (round(self.analysed.fps(now)), round(self.decoded.fps(now)));
        health.frame_age_s = self.last_frame_at.map(|at| round(now.saturating_sub(at).as_secs_f64()));
        health.below_floor = is_held_under_floor || has_settled && health.fps < floor_fps * FLOOR_TOLERANCE;
        health.state = match (self.is_streaming, self.paused, health.reason) {
            (true, false, _) => CameraState::Streaming,
            (true, true, _) => CameraState::Paused,
            (false, _, Some(_)) => CameraState::Reconnecting,
            (false, _, None) => CameraState::Connecting,
        };
        let news = |of: &CameraHealth| (of.state, of.reason, of.picture, of.below_floor, of.width, of.height);
        if self.announced.as_ref().map(news) != Some(news(health)) {
            self.announced = Some(health.clone());
            outlet.send(&Message::Camera { at: changed_at, health: health.clone() });
        }
    }
}
