//! What the agent does when it hears from the vision worker, and how it starts and replaces one.

use std::collections::BTreeMap;
use std::time::Duration;

use linewatch_core::camera::{CameraFault, CameraHealth, CameraState};
use linewatch_core::config::DEFAULT_MODEL;
use linewatch_core::config::camera::Source;
use linewatch_core::config::model::Device;
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::health::ModelHealth;
use linewatch_engine::LoadedModels;
use linewatch_worker::protocol::{Heartbeat, Message, Request, monotonic_now};

use super::Agent;
use super::camera::Camera;
use super::child::{News, Worker};
use super::requests::Recipient;
use crate::failure::Failure;

/// No pass takes this long, not even a large model's on a busy CPU.
const LONGEST_BATCH: Duration = Duration::from_secs(60);
/// A new worker interrupts every camera, so a few pipelines that will not close are put up with.
const MAX_STUCK_PIPELINES: usize = 8;

impl Agent {
    pub(super) async fn hear(&mut self, news: News) {
        let message = match news {
            News::Message(message) => message,
            News::Ended { how, crashed: true } => return self.worker_crashed(None, &how),
            News::Ended { how, crashed: false } => return self.replace_worker(&how),
        };
        match message {
            Message::Ready(roster) => self.worker_ready(roster).await,
            Message::Staged { id, outcome } => self.vision.staged(id, outcome),
            Message::StartFailed { bad_input: true, message } => {
                self.fall_back(Failure::BadInput(message), !self.vision.has_served()).await;
            }
            Message::StartFailed { message, .. } => self.replace_worker(&format!("could not start: {message}")),
            Message::Detections { camera, at, frame, .. } => self.frame(&camera, at, frame),
            Message::Camera { at, health } => {
                self.update_camera(at, health);
                self.reporter.hasten();
                if let Some(failure) = self.only_unreadable_recordings() {
                    self.fall_back(failure, true).await;
                }
            }
            Message::Heartbeat(heartbeat) => self.heartbeat(heartbeat),
            Message::Picture { id, picture } => self.take_picture(id, picture),
            // Whichever camera was in the batch, it may be the GPU that is broken, so none is named.
            Message::EngineFailed { message } => self.worker_crashed(None, &format!("lost its engine: {message}")),
            Message::Crashed { thread } => self.worker_crashed(Some(&thread), &format!("crashed in thread {thread}")),
        }
    }

    async fn worker_ready(&mut self, roster: LoadedModels) {
        if let Err(failure) = self.setup.check_labels(&self.handle.0.options, &roster) {
            return self.fall_back(failure, !self.vision.has_served()).await;
        }
        self.note_models(roster);
        if !self.has_only_recordings() {
            self.remember_as_good();
        }
    }

    /// Reports the models that now serve.
    pub(super) fn note_models(&mut self, roster: LoadedModels) {
        let is_automatic = |name| self.setup.models.get(name).is_some_and(|model| model.device == Device::Auto);
        let slowed = roster.iter().filter(|(name, model)| is_automatic(*name) && model.is_on_the_cpu());
        let alarm = slowed.filter_map(|(_, model)| model.fallback.as_ref()).next();
        self.handle.set_alarm("cpu_fallback", alarm.map(|why| format!("inference runs on the CPU: {why}")));

        let mut models: BTreeMap<_, _> = roster.iter().map(|(name, model)| (name.clone(), model.health())).collect();
        if let Some(before) = self.vision.roster.replace(roster) {
            let changed =
                models.iter().filter(|(name, now)| before.get(*name).is_none_or(|old| old.digest != now.digest));
            let kinds =
                changed.map(|(name, now)| EventKind::ModelChanged { model: name.clone(), digest: now.digest.clone() });
            self.record(kinds.map(NewEvent::now));
        }
        let ModelHealth { digest, engine, fallback } = models.remove(DEFAULT_MODEL).unwrap_or_default();
        let vision = &mut self.handle.draft().vision;
        (vision.engine, vision.fallback, vision.digest, vision.models) = (Some(engine), fallback, Some(digest), models);
        self.reporter.hasten();
    }

    fn frame(&mut self, name: &str, at: Duration, frame: FrameDetections) {
        let Ok(camera) = self.camera(name) else { return };
        let (frame, events, snapshot) = camera.frame(at, frame);
        let _ = self.handle.0.frames.send(frame);
        self.reporter.frame(monotonic_now().saturating_sub(at));
        self.record(events);
        if let Some(file) = snapshot {
            self.ask_for_picture(name.into(), None, Recipient::File(file));
        }
        if self.reporter.frames == 1 && self.has_only_recordings() {
            self.remember_as_good();
        }
    }

    fn heartbeat(&mut self, heartbeat: Heartbeat) {
        if heartbeat.batch_age.is_some_and(|age| age > LONGEST_BATCH) {
            return self.replace_worker(&format!("spent over {} s on one batch", LONGEST_BATCH.as_secs()));
        }
        if heartbeat.stuck_pipelines > MAX_STUCK_PIPELINES {
            return self.replace_worker(&format!("had {} pipelines that would not close", heartbeat.stuck_pipelines));
        }
        for health in heartbeat.cameras {
            self.update_camera(heartbeat.at, health);
        }
        let vision = &mut self.handle.draft().vision;
        (vision.overload_fps, vision.non_finite) = (heartbeat.overload_fps, heartbeat.non_finite);
        vision.unclassified = heartbeat.unclassified;
    }

    fn update_camera(&mut self, at: Duration, health: CameraHealth) {
        if self.vision.runs(&health.name) {
            let events = self.camera(&health.name).map(|camera| camera.update(at, health)).unwrap_or_default();
            self.record_changes(events);
        }
    }

    fn has_only_recordings(&self) -> bool {
        let is_file = |camera: &Camera| matches!(camera.spec().capture.source, Source::File(_));
        !self.cameras.is_empty() && self.cameras.iter().all(is_file)
    }

    /// A camera may come back, but if all there is are files and none can be played, the input is wrong.
    fn only_unreadable_recordings(&self) -> Option<Failure> {
        if self.reporter.frames > 0 || self.setup.is_last_resort() || !self.has_only_recordings() {
            return None;
        }
        let complaint = |camera: &Camera| {
            let CameraHealth { name, reason, detail, .. } = camera.health();
            let fault = reason.filter(|it| {
                matches!(it, CameraFault::BadStream | CameraFault::NoDecoder | CameraFault::MissingPlugin)
            })?;
            Some(format!(
                "camera {name:?} cannot play {}: {}",
                camera.config.source,
                detail.unwrap_or(fault.to_string())
            ))
        };
        let complaints: Option<Vec<_>> = self.cameras.iter().map(complaint).collect();
        complaints.map(|all| Failure::BadInput(all.join("\n")))
    }

    pub(super) fn start_worker(&mut self) {
        match Worker::spawn(&self.setup.models, &self.setup.cache_dir()) {
            Ok(worker) => self.install_worker(worker),
            Err(error) => self.replace_worker(&format!("could not be started: {error}")),
        }
    }

    pub(super) fn install_worker(&mut self, worker: Worker) {
        self.vision.install(worker);
        self.vision.send(&Request::Budget(*self.handle.0.load_budget.borrow()));
        self.send_cameras();
    }

    /// Gives the worker the cameras that it may have, if they are not what it has.
    pub(super) fn send_cameras(&mut self) {
        let blame = &self.vision.blame;
        let aside = blame.set_aside();
        let mut events = Vec::new();
        for camera in self.cameras.iter_mut().filter(|camera| aside.contains(camera.config.name.as_str())) {
            let detail = "it kept crashing the vision worker, and will be tried again later";
            events.extend(camera.mark(CameraState::SetAside, CameraFault::CrashedWorker, detail));
        }
        let names = Vec::from_iter(aside).join(", ");
        self.handle.set_alarm(
            "camera_set_aside",
            (!names.is_empty()).then(|| format!("set aside for crashing the worker: {names}")),
        );
        let admitted = || self.cameras.iter().filter(|camera| blame.admits(&camera.config.name));
        let paused = admitted().filter(|camera| camera.paused).map(|camera| camera.config.name.clone()).collect();
        let specs = admitted().map(Camera::spec).collect();
        self.vision.set_cameras(specs, paused);
        self.record_changes(events);
    }

    fn worker_crashed(&mut self, thread: Option<&str>, how: &str) {
        self.vision.crashed(thread);
        self.replace_worker(how);
    }

    /// `how` goes on from "the vision worker".
    pub(super) fn replace_worker(&mut self, how: &str) {
        let reason = format!("the vision worker {how}");
        tracing::warn!("{reason}; starting another");
        self.vision.retire();
        self.handle.draft().vision.restarts += 1;
        if self.vision.is_struggling() {
            self.handle.set_alarm(Self::WORKER_ALARM, Some(format!("it keeps failing: {reason}")));
        }
        // One that cannot start at all is tried for ever, and the alarm speaks for all those tries.
        if !self.vision.is_hopeless() {
            self.record([NewEvent::now(EventKind::WorkerRestarted { reason: reason.clone() })]);
        }
        self.lose_sight(&reason);
    }

    /// Marks every camera that a worker had as down.
    pub(super) fn lose_sight(&mut self, why: &str) {
        let running = self.cameras.iter_mut().filter(|camera| camera.health().state != CameraState::SetAside);
        let events =
            running.flat_map(|camera| camera.mark(CameraState::Reconnecting, CameraFault::WorkerDown, why)).collect();
        self.record_changes(events);
        self.reporter.hasten();
    }

    fn record_changes(&mut self, events: Vec<NewEvent>) {
        if !events.is_empty() {
            self.reporter.hasten();
        }
        self.record(events);
    }
}
