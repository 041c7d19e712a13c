//! Joins the cameras to the vision worker: gives it their specifications, takes their frames, and replaces it.

mod backoff;
mod camera_models;
mod clips;
mod collector;
mod comparer;
mod crash_tracker;
mod doubts;
mod hang_detector;
mod inspections;
mod kept_frames;
mod latency;
mod pending_passes;
mod pictures;
mod rule_check;
mod shadow;
mod supervisor;
mod thresholds;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use linewatch_capture::thread_name;
use linewatch_core::alarm::Alarm;
use linewatch_core::camera::{CameraFault, CameraHealth, CameraState, LearntView};
use linewatch_core::config::DEFAULT_MODEL;
use linewatch_core::config::model::Device;
use linewatch_core::counts::Totals;
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::EventKind;
use linewatch_core::health::{ModelHealth, VisionHealth};
use linewatch_worker::protocol::{FrameId, Heartbeat, LoadedModels, Request};
use tracing::Level;

use self::clips::Clips;
use self::collector::Collector;
pub use self::comparer::Comparer;
use self::crash_tracker::CrashTracker;
pub use self::hang_detector::HangDetector;
use self::inspections::Inspections;
use self::kept_frames::KeptFrames;
use self::latency::Latency;
use self::pictures::{Pictures, Recipient};
use self::shadow::Shadow;
use self::supervisor::Supervisor;
use super::cameras::Cameras;
use super::context::Context;
use super::effect::{Effect, TrackedFrame};
use super::input::{Activity, Responder};
use crate::camera::Camera;
use crate::command::CommandError;
use crate::error::WorkerFault;
use crate::setup::Setup;
use crate::state::coverage_record::CoverageRecord;
use crate::state::views::Views;

/// No pass takes this long, not even a large model's on a busy CPU.
const LONGEST_BATCH: Duration = Duration::from_secs(60);
/// A new worker interrupts every camera, so a few pipelines that will not close are put up with.
const MAX_STUCK_PIPELINES: usize = 8;
/// After a power cut, a gap is reported as beginning up to this much earlier than it did. Less would wear the flash.
const COVERAGE_INTERVAL: Duration = Duration::from_secs(30);
/// The same while events come. The outbox is then written far more often anyway.
const BUSY_COVERAGE_INTERVAL: Duration = Duration::from_secs(3);
/// A crossing this recent may not have made its event yet, so its time does not count as covered on disk.
const UNSETTLED: Duration = Duration::from_secs(3);

pub struct Vision {
    pub cameras: Cameras,
    pub inspections: Inspections,
    pub pictures: Pictures,
    pub clips: Clips,
    pub collector: Collector,
    pub supervisor: Supervisor,
    /// What has ever been counted, which tells a line that stands still from one that has never run.
    pub totals: Arc<Totals>,
    views: Views,
    kept_frames: KeptFrames,
    shadow: Option<Shadow>,
    shadow_fps: f64,
    crash_tracker: CrashTracker,
    /// The models that served last.
    models: Option<LoadedModels>,
    /// The fields that are counted or reported, and not derived.
    health: VisionHealth,
    passes: u64,
    latency: Latency,
    load_budget_fps: Option<f64>,
    snapshot_max_side: u32,
    coverage_due: Duration,
    coverage_saved: Duration,
}

impl Vision {
    pub fn new(earlier_coverage: CoverageRecord, views: Views) -> Self {
        Self {
            cameras: Cameras::new(earlier_coverage),
            inspections: Inspections::default(),
            pictures: Pictures::default(),
            clips: Clips::default(),
            collector: Collector::default(),
            supervisor: Supervisor::new(),
            totals: Arc::default(),
            views,
            kept_frames: KeptFrames::default(),
            shadow: None,
            shadow_fps: 0.0,
            crash_tracker: CrashTracker::default(),
            models: None,
            health: VisionHealth::default(),
            latency: Latency::default(),
            passes: 0,
            load_budget_fps: None,
            snapshot_max_side: 0,
            coverage_due: Duration::ZERO,
            coverage_saved: Duration::ZERO,
        }
    }

    pub fn is_serving(&self) -> bool {
        self.supervisor.is_serving()
    }

    /// Whether any worker has served since the service started.
    pub fn has_served(&self) -> bool {
        self.models.is_some()
    }

    pub fn serving_models(&self) -> Option<&LoadedModels> {
        self.models.as_ref().filter(|_| self.is_serving())
    }

    pub fn frames(&self) -> u64 {
        self.health.frames
    }

    pub fn passes(&self) -> u64 {
        self.passes
    }

    pub fn shadow_fps(&self) -> f64 {
        self.shadow_fps
    }

    /// Whether a worker is about to serve, as far as can be told.
    pub fn is_starting(&self, now: Duration) -> bool {
        !self.is_serving() && !self.supervisor.is_held() && !self.supervisor.keeps_failing(now)
    }

    pub fn restarts(&self) -> u64 {
        self.health.restarts
    }

    pub fn health(&self) -> VisionHealth {
        VisionHealth {
            ready: self.is_serving(),
            latency_p99_ms: self.latency.p99_ms(),
            shadow: self.shadow_health(),
            collected: self.collection_health(),
            ..self.health.clone()
        }
    }

    pub fn tick(&mut self, cx: &mut Context, setup: &Setup, elapsed: Duration, activity: Activity) {
        self.crash_tracker.tick(cx.now.at, self.is_serving());
        if let Err(hang) = self.supervisor.tick(elapsed, activity) {
            self.replace_worker(cx, hang);
        }
        if self.supervisor.is_start_due(cx.now.at) {
            self.start_worker(cx, setup);
        }
        if !self.supervisor.keeps_failing(cx.now.at) {
            cx.set_alarm(Alarm::VisionWorker, None);
        }
        self.send_cameras(cx);
        self.cameras.tick(cx);
        self.pictures.tick(cx);
        self.clips.tick(cx);
        self.tick_shadow(cx);
    }

    pub fn save_coverage_if_due(&mut self, cx: &mut Context) {
        if self.has_served() && cx.now.at >= self.coverage_due {
            self.coverage_saved = cx.now.at;
            self.coverage_due = cx.now.at + COVERAGE_INTERVAL;
            self.cameras.save_coverage(cx, Some(UNSETTLED));
        }
    }

    /// Follows the configuration. The worker is not told until [`Self::send_cameras`].
    pub fn arrange_cameras(&mut self, cx: &mut Context, setup: &Setup) {
        for name in self.cameras.arrange(cx, setup) {
            self.crash_tracker.reset(&name);
            self.pictures.forget_camera(&name);
            self.kept_frames.forget_camera(&name);
            self.supervisor.send(cx, Request::ForgetFrames(name));
        }
        if self.views.retain(&self.cameras.iter().map(|camera| (camera.name(), camera.capture())).collect()) {
            cx.emit(Effect::SaveViews(self.views.clone()));
        }
        self.arrange_inspections(cx, &setup.config);
        self.snapshot_max_side = setup.config.snapshots.max_side;
        self.pictures.marks_snapshots = setup.config.snapshots.marked;
        self.clips.configure(&setup.config);
        self.collector.configure(cx, &setup.config.collect);
        self.pictures.remembers_snapshots = setup.config.collect.enabled;
        self.coverage_due = cx.now.at;
    }

    /// Gives the worker the cameras that it may have, if they are not what it has.
    pub fn send_cameras(&mut self, cx: &mut Context) {
        self.set_cameras(cx, false);
    }

    /// Makes the staged models take over, together with the cameras as they are now.
    pub fn swap_models(&mut self, cx: &mut Context, setup: &Setup, models: LoadedModels) {
        self.set_cameras(cx, true);
        self.set_models(cx, setup, models);
    }

    pub fn set_load_budget(&mut self, cx: &mut Context, frames_per_s: Option<f64>) {
        if frames_per_s != self.load_budget_fps {
            self.load_budget_fps = frames_per_s;
            self.supervisor.send(cx, Request::Budget(frames_per_s));
        }
    }

    pub fn preview(&mut self, cx: &mut Context, camera: String, max_side: Option<u32>, responder: Responder) {
        if let Err(unknown) = self.cameras.get(&camera) {
            cx.reply(responder, Err(unknown));
        } else if !self.is_serving() {
            cx.reply(responder, Err(CommandError::WorkerStarting));
        } else {
            self.pictures.request(cx, camera, max_side.unwrap_or(self.snapshot_max_side), Recipient::Caller(responder));
        }
    }

    pub fn handle_ready(&mut self, cx: &mut Context, setup: &Setup, models: LoadedModels) {
        self.supervisor.handle_ready(cx.now.at);
        self.set_models(cx, setup, models);
    }

    pub fn handle_frame(
        &mut self,
        cx: &mut Context,
        name: &str,
        id: FrameId,
        at: Duration,
        captured_at: Duration,
        frame: FrameDetections,
    ) {
        let Ok(camera) = self.cameras.get_mut(name) else { return };
        self.passes += u64::from(camera.frame_cost());
        let (frame, mut events) = camera.handle_frame(at, frame);
        self.pictures.attach(cx, camera, id, &frame.detections, self.snapshot_max_side, &mut events);
        self.clips.attach(camera, at, &frame.detections, &mut events);
        if let Some(models) = &self.models
            && self.kept_frames.wants(cx.now.at, &camera.config, models, &frame)
        {
            self.supervisor.send(cx, Request::KeepFrame(name.into()));
        }
        let frame = Arc::new(frame);
        self.collect_if_doubtful(cx, id, &frame);
        self.inspect_frame(cx, id, at, captured_at, &frame, &events);
        self.supervisor.release_frame(cx, name, id);
        self.pictures.remember(id, frame.clone());
        cx.emit(Effect::PublishFrame(Arc::new(TrackedFrame { id, captured_at, scene: frame, events: events.clone() })));
        if !events.is_empty() {
            self.coverage_due = self.coverage_due.min(self.coverage_saved + BUSY_COVERAGE_INTERVAL);
        }
        cx.record_all(events);
        self.health.frames += 1;
        self.latency.add(cx.now.at.saturating_sub(at));
    }

    pub fn handle_heartbeat(&mut self, cx: &mut Context, heartbeat: Heartbeat) {
        if heartbeat.batch_age.is_some_and(|age| age > LONGEST_BATCH) {
            return self.replace_worker(cx, WorkerFault::SlowBatch(LONGEST_BATCH));
        }
        if heartbeat.stuck_pipelines > MAX_STUCK_PIPELINES {
            return self.replace_worker(cx, WorkerFault::StuckPipelines(heartbeat.stuck_pipelines));
        }
        self.supervisor.handle_heartbeat(cx, heartbeat.pipe);
        self.inspections.handle_heartbeat(cx.now.at, &heartbeat);
        self.clips.handle_unusable_codecs(cx, heartbeat.unusable_codecs);
        for health in heartbeat.cameras {
            self.handle_camera_health(cx, heartbeat.at, health);
        }
        self.health.overload_fps = heartbeat.overload_fps;
        self.shadow_fps = heartbeat.shadow_fps;
        self.health.non_finite = heartbeat.non_finite;
        self.health.unclassified = heartbeat.unclassified;
    }

    pub fn handle_view(&mut self, cx: &mut Context, name: String, view: LearntView) {
        if let Ok(camera) = self.cameras.get(&name)
            && self.views.keep(name, camera.capture(), view)
        {
            cx.emit(Effect::SaveViews(self.views.clone()));
        }
    }

    pub fn handle_camera_health(&mut self, cx: &mut Context, since: Duration, health: CameraHealth) {
        if self.supervisor.cameras().any(|name| name == health.name)
            && let Ok(camera) = self.cameras.get_mut(&health.name)
        {
            if [health.state, camera.health(cx.now).state].contains(&CameraState::Reconnecting) {
                self.clips.handle_break(&health.name);
            }
            cx.record_changes(camera.handle_health(cx.now, since, health));
        }
    }

    pub fn start_worker(&mut self, cx: &mut Context, setup: &Setup) {
        cx.emit(Effect::StartWorker { models: setup.models.clone(), cache_dir: setup.cache_dir() });
        self.brief_new_worker(cx);
    }

    /// Replaces the worker with the subprocess that has validated `models`. The cameras reconnect.
    pub fn promote_worker(&mut self, cx: &mut Context, setup: &Setup, models: LoadedModels) {
        self.handle_worker_end(cx, "the model was being changed");
        cx.emit(Effect::PromoteWorker);
        self.brief_new_worker(cx);
        self.handle_ready(cx, setup, models);
    }

    /// Ends a worker whose configuration does not work, until it is known which one the next is to run.
    pub fn hold_worker(&mut self, cx: &mut Context) {
        self.supervisor.hold(cx);
        self.handle_worker_end(cx, "the model could not be loaded");
    }

    /// Ends a worker that has failed. The next one starts after a delay.
    pub fn replace_worker(&mut self, cx: &mut Context, fault: WorkerFault) {
        if let Some(served) = self.supervisor.served(cx.now.at).filter(|_| fault.is_crash()) {
            let running: Vec<_> = self.supervisor.cameras().map(String::from).collect();
            // A failed engine names no camera: whichever was in the batch, it may be the GPU that is broken.
            let thread = if let WorkerFault::Crashed(thread) = &fault { Some(thread.as_str()) } else { None };
            let named = running.iter().map(String::as_str).find(|camera| thread == Some(thread_name(camera).as_str()));
            self.crash_tracker.handle_crash(cx.now.at, served, &running, named);
        }
        let reason = format!("the vision worker {fault}");
        cx.log(Level::WARN, format!("{reason}; starting another"));
        self.supervisor.kill(cx);
        self.health.restarts += 1;
        if self.supervisor.keeps_failing(cx.now.at) {
            cx.set_alarm(Alarm::VisionWorker, Some(format!("it keeps failing: {reason}")));
        }
        // One that cannot start at all is tried for ever, and the alarm covers all those tries.
        if !self.supervisor.at_max_backoff() {
            cx.record_kind(EventKind::WorkerRestarted { reason: reason.clone() });
        }
        self.handle_worker_end(cx, &reason);
    }

    fn brief_new_worker(&mut self, cx: &mut Context) {
        self.supervisor.handle_start();
        self.supervisor.send(cx, Request::Budget(self.load_budget_fps));
        self.send_cameras(cx);
    }

    fn handle_worker_end(&mut self, cx: &mut Context, why: &str) {
        let now = cx.now;
        self.cancel_inspections(cx, why);
        for camera in self.cameras.iter_mut().filter(|camera| camera.health(now).state != CameraState::SetAside) {
            cx.record_all(camera.mark_down(now, CameraState::Reconnecting, CameraFault::WorkerDown, why));
        }
        self.pictures.handle_worker_end(cx);
        self.clips.handle_worker_end();
        self.kept_frames = KeptFrames::default();
        self.shadow_fps = 0.0;
        self.end_shadow(cx, why);
        cx.hasten_health();
    }

    fn set_cameras(&mut self, cx: &mut Context, swap: bool) {
        let aside = self.crash_tracker.set_aside();
        for camera in self.cameras.iter_mut().filter(|camera| aside.contains(camera.name())) {
            let detail = "it kept crashing the vision worker, and will be tried again later";
            cx.record_changes(camera.mark_down(cx.now, CameraState::SetAside, CameraFault::CrashedWorker, detail));
        }
        let names = Vec::from_iter(aside).join(", ");
        let alarm = (!names.is_empty()).then(|| format!("set aside for crashing the worker: {names}"));
        cx.set_alarm(Alarm::CameraSetAside, alarm);

        let admitted = self.cameras.iter().filter(|camera| self.crash_tracker.admits(camera.name()));
        let paused = admitted.clone().filter(|camera| camera.paused).map(|camera| camera.name().to_owned()).collect();
        let with_snapshots =
            admitted.clone().filter(|camera| camera.takes_snapshots() || self.collector.includes(camera.name()));
        self.supervisor.hold_frames(cx, with_snapshots.map(|camera| camera.name().to_owned()).collect());
        let video_spans = self.clips.follow_cameras(cx, admitted.clone());
        self.supervisor.keep_video(cx, video_spans);
        self.supervisor.set_views(cx, self.views.by_camera());
        self.supervisor.set_cameras(cx, admitted.map(Camera::spec).collect(), paused, swap);
    }

    /// Reports the models that now serve.
    fn set_models(&mut self, cx: &mut Context, setup: &Setup, models: LoadedModels) {
        let is_automatic = |name| setup.models.get(name).is_some_and(|model| model.device == Device::Auto);
        let mut slowed = models.iter().filter(|(name, model)| is_automatic(*name) && model.is_on_the_cpu());
        let fallback = slowed.find_map(|(_, model)| model.fallback.as_ref());
        cx.set_alarm(Alarm::CpuFallback, fallback.map(|why| format!("inference runs on the CPU: {why}")));

        for (name, model) in &models {
            if self.models.as_ref().is_some_and(|before| before.get(name).is_none_or(|old| old.digest != model.digest))
            {
                cx.record_kind(EventKind::ModelChanged { model: name.clone(), digest: model.digest.clone() });
            }
        }
        let mut by_name: BTreeMap<_, _> = models.iter().map(|(name, model)| (name.clone(), model.health())).collect();
        let ModelHealth { digest, engine, fallback } = by_name.remove(DEFAULT_MODEL).unwrap_or_default();
        self.health.engine = Some(engine);
        self.health.fallback = fallback;
        self.health.digest = Some(digest);
        self.health.models = by_name;
        let labels = models.iter().map(|(name, model)| (name.clone(), model.labels.clone()));
        cx.emit(Effect::PublishLabels(Arc::new(labels.collect())));
        self.models = Some(models);
        cx.hasten_health();
    }
}
