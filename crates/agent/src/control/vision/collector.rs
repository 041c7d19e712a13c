//! Chooses the frames that are worth labelling, and has their pictures taken.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::collection::{self, CollectionHealth, Reason, Sample, Thumbnail};
use linewatch_core::config::collect::CollectConfig;
use linewatch_core::track::SceneFrame;
use linewatch_worker::protocol::FrameId;

use super::Vision;
use super::doubts::doubt_about;
use super::pictures::Recipient;
use crate::command::{CommandError, Outcome};
use crate::control::context::Context;
use crate::control::effect::Effect;
use crate::control::input::Responder;
use crate::state::collected::Stored;

#[derive(Debug, Default)]
pub struct Collector {
    config: CollectConfig,
    /// Each camera's last two frames, the older first.
    earlier: BTreeMap<Arc<str>, [Option<Arc<SceneFrame>>; 2]>,
    taken_at: BTreeMap<(String, Reason), Duration>,
    health: CollectionHealth,
}

/// A frame whose picture has yet to come.
#[derive(Debug)]
pub struct Wanted {
    /// Without one, it is the newest.
    pub frame: Option<FrameId>,
    pub responder: Option<Responder>,
    /// It comes with the picture.
    pub thumbnail: Thumbnail,
    camera: String,
    reason: Reason,
    model: String,
    classes: Vec<Arc<str>>,
}

impl Wanted {
    pub fn save(self, cx: &mut Context, frame: &SceneFrame, jpeg: Vec<u8>) {
        let found = frame.detections.clone();
        let Self { responder, camera, reason, model, classes, thumbnail, .. } = self;
        let sample = Sample { version: collection::VERSION, camera, reason, model, classes, found, thumbnail };
        cx.emit(Effect::SaveSample { sample: Box::new(sample), jpeg });
        if let Some(responder) = responder {
            cx.reply(responder, Ok(Outcome::done("the frame is being saved for labelling")));
        }
    }
}

impl Collector {
    pub fn configure(&mut self, cx: &mut Context, config: &CollectConfig) {
        self.config = config.clone();
        self.earlier.clear();
        self.taken_at.clear();
        if !config.enabled {
            cx.set_alarm(Alarm::Collect, None);
        }
    }

    pub fn includes(&self, camera: &str) -> bool {
        self.config.includes(camera)
    }

    pub fn handle_saved(&mut self, cx: &mut Context, result: io::Result<Stored>) {
        match &result {
            Ok(stored) => {
                self.health.frames = stored.frames;
                self.health.bytes = stored.bytes;
                self.health.duplicates += u64::from(stored.is_duplicate);
            }
            Err(_) => self.health.dropped += 1,
        }
        let failure = result.err().filter(|_| self.config.enabled);
        cx.set_alarm(Alarm::Collect, failure.map(|error| format!("collected frames cannot be saved: {error}")));
    }

    fn is_due(&self, now: Duration, camera: &str, reason: Reason) -> bool {
        let has_waited = |at: &Duration| now.saturating_sub(*at).as_secs_f64() >= self.config.interval_s;
        self.includes(camera) && self.taken_at.get(&(camera.to_owned(), reason)).is_none_or(has_waited)
    }
}

impl Vision {
    pub(super) fn collection_health(&self) -> Option<CollectionHealth> {
        let Collector { config, health, .. } = &self.collector;
        config
            .enabled
            .then(|| CollectionHealth { dropped: health.dropped + self.pictures.dropped_samples(), ..*health })
    }

    /// Takes a frame that its camera has just tracked, before the worker is told to release it.
    pub(super) fn collect_if_doubtful(&mut self, cx: &mut Context, id: FrameId, frame: &Arc<SceneFrame>) {
        let name = &*frame.camera;
        let Some(camera) = self.cameras.get(name).ok().filter(|_| self.collector.includes(name)) else { return };
        let earlier = self.collector.earlier.entry(frame.camera.clone()).or_default();
        let last = earlier[1].replace(frame.clone());
        let before = std::mem::replace(&mut earlier[0], last.clone());
        let is_due = |reason| self.collector.is_due(cx.now.at, name, reason);
        let earlier = before.as_deref().zip(last.as_deref());
        if let Some(reason) = doubt_about(frame, earlier, &camera.config, self.collector.config.sure_score, is_due) {
            self.collect(cx, name, id, reason);
        }
    }

    /// Asks for this frame's picture, unless the camera has given one for that reason a moment ago.
    pub(super) fn collect(&mut self, cx: &mut Context, camera: &str, frame: FrameId, reason: Reason) {
        if self.collector.is_due(cx.now.at, camera, reason)
            && let Ok(wanted) = self.wanted(camera, reason)
        {
            self.collector.taken_at.insert((camera.into(), reason), cx.now.at);
            self.request_sample(cx, Wanted { frame: Some(frame), ..wanted });
        }
    }

    /// Collects the camera's newest frame, or else the `snapshot` with this name and these contents.
    pub fn mark_wrong(
        &mut self,
        cx: &mut Context,
        camera: &str,
        snapshot: Option<(String, Vec<u8>)>,
        responder: Responder,
    ) {
        let wanted = match self.wanted(camera, Reason::MarkedWrong) {
            Ok(wanted) => wanted,
            Err(refusal) => return cx.reply(responder, Err(refusal)),
        };
        let Some((name, jpeg)) = snapshot else {
            return self.request_sample(cx, Wanted { responder: Some(responder), ..wanted });
        };
        let Some(frame) = self.pictures.frame_of_snapshot(&name).filter(|frame| *frame.camera == *camera) else {
            return cx.reply(responder, Err(CommandError::UnknownSnapshot));
        };
        Wanted { responder: Some(responder), ..wanted }.save(cx, frame, jpeg);
    }

    fn request_sample(&mut self, cx: &mut Context, wanted: Wanted) {
        let camera = wanted.camera.clone();
        self.pictures.request(cx, camera, self.collector.config.max_side, Recipient::Collection(Box::new(wanted)));
    }

    fn wanted(&self, camera: &str, reason: Reason) -> Result<Wanted, CommandError> {
        let detector = self.cameras.get(camera)?.config.stages().detector;
        if !self.collector.includes(camera) {
            return Err(CommandError::NotCollecting(camera.into()));
        }
        let model =
            self.serving_models().and_then(|models| models.get(&detector)).ok_or(CommandError::WorkerStarting)?;
        let classes = model.labels.clone();
        Ok(Wanted {
            frame: None,
            responder: None,
            thumbnail: Thumbnail::default(),
            camera: camera.into(),
            reason,
            model: model.digest.clone(),
            classes,
        })
    }
}
