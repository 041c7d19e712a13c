//! The serving worker: what it has been told, whether it is hung, and when the next one is due.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use linewatch_core::camera::LearntView;
use linewatch_core::config::camera::CameraSpec;
use linewatch_worker::protocol::{FrameId, PipeCounts, Request, Staging};
use tracing::Level;

use super::backoff::{Backoff, STEADY_AFTER};
use super::hang_detector::HangDetector;
use crate::control::context::Context;
use crate::control::effect::Effect;
use crate::control::input::Activity;
use crate::error::WorkerFault;

#[derive(Debug)]
enum State {
    Running(WorkerRecord),
    /// The next worker starts at this time.
    Waiting(Duration),
    /// It is not yet known which configuration the next worker is to run.
    Held,
}

#[derive(Debug, Default)]
struct WorkerRecord {
    hang_detector: HangDetector,
    ready_at: Option<Duration>,
    cameras: Vec<CameraSpec>,
    paused: BTreeSet<String>,
    /// The cameras whose frames it keeps until they are released.
    holding_frames: BTreeSet<String>,
    /// The cameras whose coded video it keeps, and for how long.
    video_spans: BTreeMap<String, Duration>,
    views: BTreeMap<String, LearntView>,
    pipe: PipeCounts,
    /// The request for the models that it is loading, or holds, beside its own.
    staging: Option<u64>,
}

#[derive(Debug)]
pub struct Supervisor {
    state: State,
    backoff: Backoff,
    stagings: u64,
    /// Of all workers so far.
    dropped_messages: u64,
}

impl Supervisor {
    /// The first worker has been started.
    pub fn new() -> Self {
        Self {
            state: State::Running(WorkerRecord::default()),
            backoff: Backoff::default(),
            stagings: 0,
            dropped_messages: 0,
        }
    }

    /// Another worker has been started. It knows of no camera yet.
    pub fn handle_start(&mut self) {
        self.state = State::Running(WorkerRecord::default());
    }

    pub fn handle_ready(&mut self, now: Duration) {
        if let State::Running(worker) = &mut self.state {
            worker.ready_at = Some(now);
            worker.hang_detector.heartbeat();
        }
    }

    pub fn handle_heartbeat(&mut self, cx: &mut Context, pipe: PipeCounts) {
        let State::Running(worker) = &mut self.state else { return };
        worker.hang_detector.heartbeat();
        if worker.pipe.stalls == 0 && pipe.stalls > 0 {
            cx.log(Level::WARN, "the vision worker had to wait for the agent to take its results");
        }
        self.dropped_messages += pipe.dropped.saturating_sub(worker.pipe.dropped);
        worker.pipe = pipe;
    }

    /// The messages that workers had no room for, because the agent did not read in time.
    pub fn dropped_messages(&self) -> u64 {
        self.dropped_messages
    }

    /// Fails if the worker is hung.
    pub fn tick(&mut self, elapsed: Duration, activity: Activity) -> Result<(), WorkerFault> {
        let State::Running(worker) = &mut self.state else { return Ok(()) };
        worker.hang_detector.tick(elapsed, worker.ready_at.is_none().then_some(activity))
    }

    /// Ends the worker, and sets the time for the next.
    pub fn kill(&mut self, cx: &mut Context) {
        let delay = self.backoff.after(self.served(cx.now.at).unwrap_or_default());
        self.state = State::Waiting(cx.now.at + delay);
        cx.emit(Effect::KillWorker);
    }

    /// Ends the worker, and starts no other by itself.
    pub fn hold(&mut self, cx: &mut Context) {
        self.state = State::Held;
        cx.emit(Effect::KillWorker);
    }

    pub fn is_held(&self) -> bool {
        matches!(self.state, State::Held)
    }

    pub fn is_start_due(&self, now: Duration) -> bool {
        matches!(self.state, State::Waiting(due) if now >= due)
    }

    pub fn is_serving(&self) -> bool {
        self.worker().is_some_and(|worker| worker.ready_at.is_some())
    }

    /// How long the worker has been serving, if it is.
    pub fn served(&self, now: Duration) -> Option<Duration> {
        Some(now - self.worker()?.ready_at?)
    }

    pub fn keeps_failing(&self, now: Duration) -> bool {
        self.backoff.keeps_failing() && self.served(now).is_none_or(|served| served < STEADY_AFTER)
    }

    pub fn at_max_backoff(&self) -> bool {
        self.backoff.at_max_backoff()
    }

    /// The cameras that the worker has been given.
    pub fn cameras(&self) -> impl Iterator<Item = &str> {
        self.worker().into_iter().flat_map(|worker| &worker.cameras).map(|camera| camera.name.as_str())
    }

    /// A request with no worker to take it is dropped: the next worker is told everything anew.
    pub fn send(&self, cx: &mut Context, request: Request) {
        if self.worker().is_some() {
            cx.emit(Effect::SendToWorker(request));
        }
    }

    /// Has the worker load models beside its own, and gives the request's id. A worker that is still starting is not
    /// asked: its `Ready` would come after the swap, and name the old models.
    pub fn stage(&mut self, cx: &mut Context, staging: Staging) -> Option<u64> {
        let State::Running(worker @ WorkerRecord { ready_at: Some(_), .. }) = &mut self.state else { return None };
        self.stagings += 1;
        worker.staging = Some(self.stagings);
        cx.emit(Effect::SendToWorker(Request::Stage(Staging { id: self.stagings, ..staging })));
        worker.staging
    }

    /// Whether the worker that was given this request is still the one that serves.
    pub fn is_staging(&self, id: u64) -> bool {
        self.worker().is_some_and(|worker| worker.staging == Some(id))
    }

    /// Has the worker keep the frames of these cameras, so that their events can have snapshots.
    pub fn hold_frames(&mut self, cx: &mut Context, cameras: BTreeSet<String>) {
        if let State::Running(worker) = &mut self.state
            && worker.holding_frames != cameras
        {
            cx.emit(Effect::SendToWorker(Request::HoldFrames(cameras.clone())));
            worker.holding_frames = cameras;
        }
    }

    /// Has the worker keep this much of these cameras' video, so that their events can have clips.
    pub fn keep_video(&mut self, cx: &mut Context, spans: BTreeMap<String, Duration>) {
        if let State::Running(worker) = &mut self.state
            && worker.video_spans != spans
        {
            cx.emit(Effect::SendToWorker(Request::KeepVideo(spans.clone())));
            worker.video_spans = spans;
        }
    }

    /// Has the cameras that the worker opens from now on go on from these views.
    pub fn set_views(&mut self, cx: &mut Context, views: BTreeMap<String, LearntView>) {
        if let State::Running(worker) = &mut self.state
            && worker.views != views
        {
            cx.emit(Effect::SendToWorker(Request::Views(views.clone())));
            worker.views = views;
        }
    }

    /// Tells the worker that no further snapshot will be asked of this frame.
    pub fn release_frame(&self, cx: &mut Context, camera: &str, frame: FrameId) {
        if self.worker().is_some_and(|worker| worker.holding_frames.contains(camera)) {
            cx.emit(Effect::SendToWorker(Request::Release(frame)));
        }
    }

    /// Tells the worker whatever has changed about its cameras. With `swap`, the staged models take over too.
    pub fn set_cameras(&mut self, cx: &mut Context, cameras: Vec<CameraSpec>, paused: BTreeSet<String>, swap: bool) {
        let State::Running(worker) = &mut self.state else { return };
        let has_changed = cameras != worker.cameras;
        if swap {
            cx.emit(Effect::SendToWorker(Request::Swap(cameras.clone())));
        } else if has_changed {
            cx.emit(Effect::SendToWorker(Request::Cameras(cameras.clone())));
        }
        for CameraSpec { name, .. } in &cameras {
            let is_paused = paused.contains(name);
            // A camera that the worker has just opened anew is not paused.
            if is_paused != worker.paused.contains(name) || has_changed && is_paused {
                cx.emit(Effect::SendToWorker(Request::Pause { camera: name.clone(), paused: is_paused }));
            }
        }
        worker.cameras = cameras;
        worker.paused = paused;
    }

    fn worker(&self) -> Option<&WorkerRecord> {
        if let State::Running(worker) = &self.state { Some(worker) } else { None }
    }
}
