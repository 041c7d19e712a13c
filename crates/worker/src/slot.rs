//! One camera as the scheduler sees it: its frames, its rate and its health.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use linewatch_capture::{Camera, CaptureError, CodedRing, Picture, RateGate, StreamInfo};
use linewatch_core::camera::{CameraFault, CameraHealth, CameraState, PictureFault};
use linewatch_core::config::camera::CameraSpec;
use linewatch_core::detection::FrameDetections;
use linewatch_core::tiling::TilingError;
use linewatch_engine::{Plan, Stillness};
use linewatch_governor::Demand;

use crate::demand::{demand, full_fps};
use crate::job::{Job, Turns};
use crate::meter::{self, Meter};
use crate::pass_time::PassTime;
use crate::pipe::AgentPipe;
use crate::protocol::{FrameId, Message, Window, monotonic};
use crate::recent::RecentFrames;
use crate::triggered::TriggeredFrames;

/// A measured rate is under the floor below this share of it, which allows for jitter.
const FLOOR_TOLERANCE: f64 = 0.8;
/// The frames that a camera with snapshots can hold: a quarter of a second at 30 frames a second, where the agent
/// usually answers within milliseconds.
const RECENT_FRAMES: usize = 8;
/// A Jetson's converter has eight buffers, of which capture, the slot and the engine can have four.
const RECENT_FRAMES_OF_FIXED_POOL: usize = 4;

/// A frame in a camera's [`RecentFrames`], with what was found in it.
pub(crate) struct RecentFrame {
    pub id: FrameId,
    pub picture: Picture,
    pub result: FrameDetections,
}

/// What is found under the scheduler's lock but must wait until that is released: a log can block, and so can a driver
/// that is given its buffer back.
#[derive(Default)]
#[must_use]
pub(crate) struct Deferred {
    infos: Vec<String>,
    warnings: Vec<String>,
    unused: Option<Picture>,
    overtaken: Option<Picture>,
    abandoned: Vec<Picture>,
    spare: Vec<Arc<RecentFrame>>,
}

impl Deferred {
    pub fn run(self) {
        self.infos.iter().for_each(|line| tracing::info!("{line}"));
        self.warnings.iter().for_each(|line| tracing::warn!("{line}"));
        drop(self.unused);
        drop(self.overtaken);
        drop(self.abandoned);
        drop(self.spare);
    }
}

pub(crate) struct Slot {
    /// Tells this camera from an earlier one of the same name, whose thread may still be ending.
    pub id: u64,
    pub name: Arc<str>,
    pub spec: CameraSpec,
    /// Made from `spec`. Each frame takes it along to the engine.
    pub plan: Arc<Plan>,
    /// Made anew with `plan`, if `spec` has `skip_still`.
    pub stillness: Option<Arc<Mutex<Stillness>>>,
    /// Why its frames cannot be cut as planned. It then gives no results.
    tiling_error: Option<TilingError>,
    pub camera: Option<Camera>,
    /// Its coded video, for clips.
    pub ring: CodedRing,
    pub paused: bool,
    /// The frame to analyse next, and since when the camera has been waiting for the engine.
    pub pending: Option<(Picture, Duration)>,
    /// A frame in tiles that waits for its next turn, and since when. It is older than all the others.
    pub unfinished: Option<(Job, Duration)>,
    /// The frames that triggers have asked for. All are older than `pending`.
    triggered: TriggeredFrames<Picture>,
    /// An inspected camera's newest frame, if that was left out. A trigger that is on its way may yet want it.
    left_out: Option<Picture>,
    /// When its newest frame was captured, if that can serve a trigger.
    last_captured_at: Option<Duration>,
    /// The triggered frames that its rate would have left out.
    extra: Meter,
    pub pass_time: PassTime,
    /// Whether its events take snapshots, so that analysed frames are held until the agent releases them.
    holds_frames: bool,
    recent: RecentFrames<RecentFrame>,
    pub last_analysed: Option<FrameId>,
    pub health: CameraHealth,
    /// What the agent was told last.
    reported: Option<CameraHealth>,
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
            stillness: spec.skip_still.then(Arc::default),
            tiling_error: None,
            camera: None,
            ring: CodedRing::default(),
            paused,
            pending: None,
            unfinished: None,
            triggered: TriggeredFrames::default(),
            left_out: None,
            last_captured_at: None,
            extra: Meter::default(),
            pass_time: PassTime::default(),
            holds_frames: false,
            recent: RecentFrames::new(RECENT_FRAMES),
            last_analysed: None,
            health: CameraHealth { name: spec.name.clone(), target_fps: spec.fps, ..CameraHealth::default() },
            reported: None,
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

    pub fn is_active(&self) -> bool {
        self.is_streaming && !self.paused && self.tiling_error.is_none()
    }

    /// In passes a second.
    pub fn demand(&self, now: Duration) -> Demand {
        demand(&self.spec, self.is_active(), self.decoded.fps(now)).at_cost(self.health.frame_cost())
    }

    pub fn grant(&mut self, demand: &Demand, fps: f64) {
        self.health.target_fps = match (self.paused || self.tiling_error.is_some(), fps >= demand.wanted_fps) {
            (true, _) => 0.0,
            (false, true) => full_fps(&self.spec),
            (false, false) => fps / f64::from(self.health.frame_cost()),
        };
        self.gate.set_fps(self.health.target_fps);
        if let Some(camera) = &self.camera {
            camera.set_wanted_fps(full_fps(&self.spec));
            camera.set_checks_every_frame(self.spec.inspected.is_some());
        }
    }

    pub fn stream_began(&mut self, info: StreamInfo, deferred: &mut Deferred) {
        // Its decoder is not known before its first frame.
        let is_waiting = self.spec.capture.frame_per_part && !self.is_streaming;
        let state = if is_waiting { "connected, and waiting for parts".into() } else { format!("streaming; {info}") };
        deferred.infos.push(format!("camera {}: {state}", self.name));
        self.is_streaming = true;
        self.health.reason = None;
        deferred.warnings.extend(info.advice.iter().map(|advice| format!("camera {}: {advice}", self.name)));
        self.health.detail = info.advice.or(info.fallback);
        self.health.decoder = info.decoder;
        self.health.memory = Some(info.memory);
    }

    /// Gives the moment at which the camera went blind.
    pub fn stream_failed(&mut self, error: CaptureError, now: Duration, deferred: &mut Deferred) -> Duration {
        if self.health.reason != Some(error.fault) {
            deferred.warnings.push(format!("camera {} ({}): {error}", self.name, self.spec.capture.source));
        }
        let since = self.last_frame_at.filter(|_| self.is_streaming).unwrap_or(now);
        self.is_streaming = false;
        self.decoded = Meter::default();
        self.analysed = Meter::default();
        self.health.reason = Some(error.fault);
        self.health.detail = Some(error.detail);
        self.health.reconnects += 1;
        deferred.overtaken = self.left_out.take();
        self.set_frame_due(false);
        self.trim(deferred);
        since
    }

    /// A pause accepts a turn that has been reported. One made during the pause, as in maintenance, is still noticed.
    pub fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
        if let Some(camera) =
            self.camera.as_ref().filter(|_| paused && self.health.picture == Some(PictureFault::Moved))
        {
            camera.forget_view();
        }
    }

    pub fn picture_changed(&mut self, alarm: Option<PictureFault>, deferred: &mut Deferred) {
        match alarm {
            Some(fault) => deferred.warnings.push(format!("camera {}: picture alarm: {fault:?}", self.name)),
            None => deferred.infos.push(format!("camera {}: the picture is back", self.name)),
        }
        self.health.picture = alarm;
    }

    /// How long an unpaced camera must hold its frame, or `None` if it may offer it now.
    pub fn wait_for_turn(&mut self, now: Duration) -> Option<Duration> {
        let period = Duration::try_from_secs_f64(1.0 / self.health.target_fps).ok();
        let is_waiting = self.pending.is_some() || !self.triggered.is_empty();
        let has_room = !is_waiting && (!self.holds_frames || self.recent.has_room());
        let Some(period) = period.filter(|_| has_room) else { return Some(Duration::MAX) };
        let due = self.last_turn.saturating_add(period);
        if now < due {
            return Some(due - now);
        }
        self.last_turn = due.max(now.saturating_sub(period / 2));
        None
    }

    /// Takes a decoded frame. The newest always wins. `id` is used only if the frame is kept without being analysed.
    pub fn offer(&mut self, id: FrameId, picture: Picture, deferred: &mut Deferred) {
        let now = monotonic(picture.decoded_at());
        let (width, height) = picture.frame().upright_size();
        if (self.health.width, self.health.height) != (Some(width), Some(height)) {
            self.health.width = Some(width);
            self.health.height = Some(height);
            self.fit_tiles();
        }
        self.last_frame_at = Some(now);
        self.decoded.count(now);
        let is_due = self.tiling_error.is_none() && (self.spec.capture.unpaced || self.gate.admit(now));
        let captured_at = monotonic(picture.captured_at());
        self.last_captured_at = Some(captured_at).filter(|_| self.tiling_error.is_none() && !picture.is_stale());
        self.set_frame_due(false);
        deferred.overtaken = self.left_out.take();
        if self.last_captured_at.is_some() && self.triggered.wants(captured_at, now) {
            if !is_due {
                self.extra.count(now);
            }
            // The tracker takes frames in order, so an older one cannot follow.
            deferred.unused = self.pending.take().map(|(older, _)| older);
            self.health.dropped += u64::from(deferred.unused.is_some());
            return self.triggered.push(captured_at, picture);
        }
        self.health.skipped += u64::from(!is_due);
        match &mut self.pending {
            Some((older, _)) => {
                self.health.dropped += u64::from(is_due);
                deferred.unused = Some(std::mem::replace(older, picture));
            }
            None if is_due => self.pending = Some((picture, now)),
            // No other frame of this part will come.
            None if self.spec.capture.frame_per_part && !self.paused => self.left_out = Some(picture),
            // Nothing is being analysed, but someone may want to look.
            None if self.health.target_fps == 0.0 => {
                let result = picture.with_detections(Vec::new());
                self.keep(RecentFrame { id, picture, result }, false, deferred);
            }
            None if self.spec.inspected.is_some() => self.left_out = Some(picture),
            None => deferred.unused = Some(picture),
        }
    }

    /// Works out what a frame costs, after a change of its size or of the tiles.
    pub fn fit_tiles(&mut self) {
        let Some(size) = self.health.width.zip(self.health.height) else { return };
        let passes = self.spec.stages.tiling.passes(size);
        self.health.passes = passes.ok().map(|passes| passes as u32);
        if std::mem::replace(&mut self.tiling_error, passes.err()).is_some() && self.is_streaming {
            self.health.reason = None;
            self.health.detail = None;
        }
    }

    /// Takes a trigger, whose frame may be here already.
    pub fn trigger(&mut self, window: Window, now: Duration) {
        self.triggered.add(window, now);
        let Some(captured_at) = self.last_captured_at.filter(|at| *at >= window.from) else {
            return self.set_frame_due(self.is_streaming);
        };
        if !self.triggered.wants(captured_at, now) {
            return;
        }
        if let Some((picture, _)) = self.pending.take() {
            self.triggered.push(captured_at, picture);
        } else if let Some(picture) = self.left_out.take() {
            self.health.skipped = self.health.skipped.saturating_sub(1);
            self.extra.count(now);
            self.triggered.push(captured_at, picture);
        }
    }

    fn set_frame_due(&self, is_due: bool) {
        if let Some(camera) = &self.camera {
            camera.set_frame_due(is_due);
        }
    }

    /// When the oldest of its frames that an inspection may judge was captured.
    pub fn urgent_since(&self) -> Option<Duration> {
        let is_by_rule = self.spec.inspected.is_some_and(|it| it.is_by_rule) && !self.spec.capture.unpaced;
        let pending = self.pending.as_ref().filter(|_| is_by_rule);
        self.triggered.oldest_at().or(pending.map(|(_, since)| *since))
    }

    /// Since when an ordinary frame of it has waited for the engine.
    pub fn waiting_since(&self) -> Option<Duration> {
        self.unfinished.as_ref().map(|(_, since)| *since).or(self.pending.as_ref().map(|(_, since)| *since))
    }

    /// Whether its ordinary frames are analysed in turns. A part's only frame is not, since a trigger may yet want it.
    pub fn takes_turns(&self) -> bool {
        self.unfinished.is_some() || self.health.frame_cost() > 1 && !self.spec.capture.frame_per_part
    }

    /// Its oldest frame that has not been begun, to be analysed all at once.
    pub fn take_job(&mut self) -> Option<Job> {
        let picture = self.triggered.pop().or_else(|| self.pending.take().map(|(picture, _)| picture))?;
        Some(Job {
            slot: self.id,
            camera: Arc::clone(&self.name),
            plan: Arc::clone(&self.plan),
            stillness: self.stillness.clone(),
            picture,
            turns: None,
        })
    }

    /// Its oldest frame, for as many passes as fit in a batch and in `time`.
    pub fn take_turn(&mut self, max_batch: usize, time: Duration, now: Duration) -> Option<Job> {
        let mut job = self.unfinished.take().map(|(job, _)| job).or_else(|| self.take_job())?;
        let in_time = time.div_duration_f64(self.pass_time.of_a_frame(now) / self.health.frame_cost());
        job.turns.get_or_insert_default().passes = (in_time as usize).min(max_batch);
        Some(job)
    }

    /// Gives up the frame that has been begun, since the tracker cannot take it after a newer one.
    pub fn abandon_frame(&mut self, deferred: &mut Deferred) {
        if let Some((job, _)) = self.unfinished.take() {
            self.health.dropped += 1;
            deferred.abandoned.push(job.picture);
        }
    }

    /// Begins that frame again, so that no result is made by two models.
    pub fn restart_frame(&mut self) {
        if let Some((job, _)) = &mut self.unfinished {
            job.plan = Arc::clone(&self.plan);
            job.stillness.clone_from(&self.stillness);
            job.turns = Some(Turns::default());
        }
    }

    /// Takes a frame whose result goes to the agent.
    pub fn analysed(&mut self, frame: RecentFrame, deferred: &mut Deferred) {
        self.health.frames += 1;
        self.last_analysed = Some(frame.id);
        if self.is_streaming {
            self.analysed.count(monotonic(frame.picture.decoded_at()));
        }
        self.keep(frame, self.holds_frames, deferred);
    }

    fn keep(&mut self, frame: RecentFrame, is_held: bool, deferred: &mut Deferred) {
        self.recent.capacity = if frame.picture.has_fixed_pool() { RECENT_FRAMES_OF_FIXED_POOL } else { RECENT_FRAMES };
        self.recent.push(frame.id, frame, is_held);
        self.trim(deferred);
    }

    pub fn set_holds_frames(&mut self, holds_frames: bool, deferred: &mut Deferred) {
        self.holds_frames = holds_frames;
        if !holds_frames {
            self.release(FrameId(u64::MAX), deferred);
        }
    }

    pub fn release(&mut self, last: FrameId, deferred: &mut Deferred) {
        self.recent.release(last);
        self.trim(deferred);
    }

    /// Lets go of the frames that nobody needs. A camera that has failed shows no preview, so it keeps no newest.
    pub fn trim(&mut self, deferred: &mut Deferred) {
        self.recent.trim(self.is_streaming, &mut deferred.spare);
    }

    /// Lends this very frame, or with `None` the newest.
    pub fn lend_frame(&self, id: Option<FrameId>) -> Option<Arc<RecentFrame>> {
        match id {
            Some(id) => self.recent.lend(id),
            None if self.is_streaming => self.recent.lend_newest(),
            None => None,
        }
    }

    /// Brings `health` up to date, and tells the agent of any change that it acts on, as of `changed_at`.
    pub fn refresh(&mut self, now: Duration, mut changed_at: Duration, pipe: &AgentPipe) {
        let floor_fps = self.spec.floor_fps;
        let is_held_under_floor = self.is_active() && self.health.target_fps < floor_fps * 0.999;
        self.floor_granted_at =
            self.floor_granted_at.or(Some(now)).filter(|_| self.is_active() && !is_held_under_floor);
        let settling = meter::WINDOW.as_secs_f64() + 1.0 + 3.0 / floor_fps;
        let has_settled = self.floor_granted_at.is_some_and(|since| now.saturating_sub(since).as_secs_f64() > settling);
        let round = |value: f64| (value * 1000.0).round() / 1000.0;
        let health = &mut self.health;
        health.fps = round(self.analysed.fps(now));
        health.triggered_fps = round(self.extra.fps(now));
        health.source_fps = round(self.decoded.fps(now));
        health.frame_age_s = self.last_frame_at.map(|at| round(now.saturating_sub(at).as_secs_f64()));
        let is_too_slow = has_settled && health.fps < floor_fps * FLOOR_TOLERANCE;
        // The rate is an average, so it has been low for a while, and perhaps from the start.
        let was_below_floor = self.reported.as_ref().is_some_and(|reported| reported.below_floor);
        if is_too_slow && !was_below_floor {
            let granted_at = self.floor_granted_at.unwrap_or(now);
            let has_just_settled = now.saturating_sub(granted_at).as_secs_f64() < settling + 1.0;
            changed_at = changed_at.min(if has_just_settled { granted_at } else { now.saturating_sub(meter::WINDOW) });
        }
        health.below_floor = is_held_under_floor || is_too_slow;
        if let Some(error) = self.tiling_error.filter(|_| self.is_streaming) {
            health.reason = Some(CameraFault::BadStream);
            health.detail = Some(error.to_string());
        }
        health.state = match (self.is_streaming && self.tiling_error.is_none(), self.paused, health.reason) {
            (true, false, _) => CameraState::Streaming,
            (true, true, _) => CameraState::Paused,
            (false, _, Some(_)) => CameraState::Reconnecting,
            (false, _, None) => CameraState::Connecting,
        };
        let summary = |of: &CameraHealth| (of.state, of.reason, of.picture, of.below_floor, of.width, of.height);
        let has_changed = self.reported.as_ref().map(summary) != Some(summary(health));
        // A change for which there is no room is found again by the next call.
        if has_changed && pipe.try_push(Message::Camera { at: changed_at, health: health.clone() }) {
            self.reported = Some(health.clone());
        }
    }
}
