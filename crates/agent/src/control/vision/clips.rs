//! Names the clips of events, and has the worker cut each once its last moment has passed.
//!
//! Events that come close together share a clip. So however many there are, a moment is written only about twice.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::config::Config;
use linewatch_core::config::camera::CaptureSpec;
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::NewEvent;
use linewatch_core::evidence::Evidence;
use linewatch_worker::protocol::{ClipOrder, Request};

use crate::camera::Camera;
use crate::control::context::Context;
use crate::control::effect::Effect;

/// How late the agent and the disk together may be before a clip begins to lose its start.
const SLACK: Duration = Duration::from_secs(10);

/// A clip whose end has yet to come.
#[derive(Debug)]
struct OpenClip {
    order: ClipOrder,
    /// The pipeline that holds its video.
    capture: CaptureSpec,
    /// A file holds frames of one size and one connection, so later events join it only while those last.
    size: Option<(u32, u32)>,
}

#[derive(Debug, Default)]
pub struct Clips {
    before: Duration,
    after: Duration,
    max_bytes: u64,
    state_dir: PathBuf,
    open: Vec<OpenClip>,
    /// The camera of each order that the worker has not answered.
    awaited: Vec<String>,
    /// How much video each camera keeps.
    spans: BTreeMap<String, Duration>,
    dropped: u64,
    /// The cameras whose streams cannot be made into clips, with what they give.
    unusable_codecs: BTreeMap<String, String>,
    /// Why each camera's last clip was not saved.
    failures: BTreeMap<String, String>,
}

impl Clips {
    /// Clips that an event names and that were not saved.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn configure(&mut self, config: &Config) {
        let seconds = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default();
        self.before = seconds(config.clips.before_s);
        self.after = seconds(config.clips.after_s);
        self.max_bytes = (config.clips.max_mb * 1e6) as u64;
        self.state_dir.clone_from(&config.node.state_dir);
    }

    /// Takes the cameras that the worker is about to be given, and says how much video each is to keep. A clip whose
    /// video would go with that change is cut now.
    pub fn follow_cameras<'a>(
        &mut self,
        cx: &mut Context,
        cameras: impl Iterator<Item = &'a Camera> + Clone,
    ) -> BTreeMap<String, Duration> {
        let goes_on = |clip: &OpenClip| {
            cameras.clone().any(|camera| camera.name() == clip.order.camera && camera.spec().capture == clip.capture)
        };
        self.order(cx, |clip| !goes_on(clip));
        // A camera that no longer wants clips keeps its video until its last one is saved.
        let is_needed =
            |camera: &String| self.awaited.contains(camera) || self.open.iter().any(|it| it.order.camera == *camera);
        self.spans.retain(|camera, _| is_needed(camera));
        for camera in cameras.filter(|camera| camera.config.keeps_clips()) {
            self.spans.insert(camera.name().into(), camera.longest_lead() + 2 * (self.before + self.after) + SLACK);
        }
        self.failures.retain(|camera, _| self.spans.contains_key(camera));
        self.update_alarm(cx);
        self.spans.clone()
    }

    /// Names a clip in each of a frame's events whose rule or alarm asks for one. The frame was decoded at `at`.
    pub fn attach(&mut self, camera: &Camera, at: Duration, frame: &FrameDetections, events: &mut [NewEvent]) {
        if self.unusable_codecs.contains_key(camera.name()) {
            return;
        }
        for event in events.iter_mut().filter(|event| camera.wants(Evidence::Clip, event)) {
            let name = self.include(camera, at, camera.lead_of(event, frame.time), frame);
            event.kind.set_file(Evidence::Clip, name);
        }
    }

    /// Makes sure that a clip shows the moment `at`, and gives its name.
    fn include(&mut self, camera: &Camera, at: Duration, lead: Duration, frame: &FrameDetections) -> String {
        let from = at.saturating_sub(self.before + lead);
        let to = at + self.after;
        let size = Some((frame.width, frame.height));
        let sharing = self.before + self.after;
        let can_join = |clip: &&mut OpenClip| {
            clip.order.camera == camera.name() && clip.size == size && at <= clip.order.event_at + sharing
        };
        if let Some(OpenClip { order, .. }) = self.open.iter_mut().find(can_join) {
            order.from = order.from.min(from);
            order.to = order.to.max(to);
            return order.name.clone();
        }
        let name = Evidence::Clip.name(frame.time, fastrand::u32(..));
        let order = ClipOrder {
            camera: camera.name().into(),
            name: name.clone(),
            from,
            event_at: at,
            to,
            state_dir: self.state_dir.clone(),
            max_bytes: self.max_bytes,
        };
        self.open.push(OpenClip { order, capture: camera.spec().capture, size });
        name
    }

    /// The camera's stream has ended or begun, so its next event needs a new clip.
    pub fn handle_break(&mut self, camera: &str) {
        self.open.iter_mut().filter(|clip| clip.order.camera == camera).for_each(|clip| clip.size = None);
    }

    pub fn tick(&mut self, cx: &mut Context) {
        let now = cx.now.at;
        self.order(cx, |clip| now >= clip.order.to);
    }

    /// Has every clip cut as far as it has come, because the service is stopping.
    pub fn finish(&mut self, cx: &mut Context) {
        self.order(cx, |_| true);
    }

    pub fn handle_unusable_codecs(&mut self, cx: &mut Context, codecs: BTreeMap<String, String>) {
        self.unusable_codecs = codecs;
        self.update_alarm(cx);
    }

    pub fn handle_saved(&mut self, cx: &mut Context, camera: String, outcome: Result<(), String>) {
        if let Some(index) = self.awaited.iter().position(|awaited| *awaited == camera) {
            self.awaited.swap_remove(index);
        }
        self.dropped += u64::from(outcome.is_err());
        match outcome {
            Ok(()) => self.failures.remove(&camera),
            Err(cause) => self.failures.insert(camera, cause),
        };
        self.update_alarm(cx);
    }

    /// The video was in the worker's memory.
    pub fn handle_worker_end(&mut self) {
        self.dropped += (self.awaited.len() + self.open.len()) as u64;
        self.awaited.clear();
        self.open.clear();
    }

    fn order(&mut self, cx: &mut Context, is_due: impl Fn(&OpenClip) -> bool) {
        for clip in self.open.extract_if(.., |clip| is_due(clip)) {
            self.awaited.push(clip.order.camera.clone());
            cx.emit(Effect::SendToWorker(Request::Clip(clip.order)));
        }
    }

    fn update_alarm(&self, cx: &mut Context) {
        let unusable = self.unusable_codecs.iter().map(|(camera, codec)| {
            format!("camera {camera:?} gives {codec}, and clips need H.264, H.265 or MJPEG: use snapshots")
        });
        let failed = self.failures.iter().filter(|(camera, _)| !self.unusable_codecs.contains_key(*camera));
        let failed = failed.map(|(camera, cause)| format!("a clip of camera {camera:?} was not saved: {cause}"));
        let problems: Vec<_> = unusable.chain(failed).collect();
        cx.set_alarm(Alarm::Clips, (!problems.is_empty()).then(|| problems.join("; ")));
    }
}
