//! Has the worker run staged models beside those that serve, and sums up what the two find.

use std::collections::BTreeMap;

use linewatch_core::collection::Reason;
use linewatch_core::comparison::{Comparison, Interest};
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::event::EventKind;
use linewatch_worker::protocol::{Compared, LoadedModels, Request, ResultPair, ShadowOrder};

use super::Vision;
use super::camera_models::names_of;
use crate::camera::Camera;
use crate::control::context::Context;
use crate::setup::Setup;

pub struct Comparer {
    pub comparison: Comparison,
    pub has_done_kept_frames: bool,
    /// Why the new models can give no further result.
    pub failure: Option<String>,
    /// The request that staged them.
    staging: u64,
    /// The cameras whose settings change with their model. Their new scores and masks apply to its results.
    changed_cameras: BTreeMap<String, Camera>,
}

impl Comparer {
    /// There is nothing to compare unless a camera is to look for the same things with another file.
    pub fn new(cx: &Context, vision: &Vision, running: &Setup, next: &Setup, models: &LoadedModels) -> Option<Self> {
        let serving = vision.models.as_ref()?;
        let mut comparison = Comparison::default();
        let mut changed_cameras = BTreeMap::new();
        for (camera, spec) in next.config.cameras.iter().zip(&next.specs) {
            let Some(before) = running.config.cameras.iter().find(|old| has_the_same_job(old, camera)) else {
                continue;
            };
            let roles = names_of(before).zip(names_of(camera)).filter_map(|(old, new)| {
                let digest = &models.get(new)?.digest;
                (serving.get(old)?.digest != *digest).then(|| (new.to_owned(), digest.clone()))
            });
            let replaced: Vec<_> = roles.collect();
            if replaced.is_empty() {
                continue;
            }
            comparison.models.extend(replaced);
            comparison.cameras.insert(camera.name.clone(), Default::default());
            let score = next.config.detector_of(camera).score;
            if before != camera || running.config.detector_of(before).score != score {
                changed_cameras.insert(camera.name.clone(), Camera::new(cx.now, camera, spec, score, None));
            }
        }
        let comparer = Self { comparison, has_done_kept_frames: false, failure: None, staging: 0, changed_cameras };
        Some(comparer).filter(|it| !it.comparison.cameras.is_empty())
    }

    /// Begins with the models of this request, on this share of the live frames.
    pub fn start(&mut self, cx: &mut Context, vision: &Vision, staging: u64, share: f64) {
        self.staging = staging;
        let cameras = self.comparison.cameras.keys().cloned().collect();
        let stages = self.changed_cameras.iter().map(|(name, camera)| (name.clone(), camera.config.stages())).collect();
        vision.supervisor.send(cx, Request::Shadow(ShadowOrder { id: staging, cameras, stages, share }));
    }

    pub fn staging(&self) -> u64 {
        self.staging
    }

    pub fn handle(&mut self, cx: &mut Context, vision: &mut Vision, what: Compared) {
        match what {
            Compared::Frame(pair) => self.add(cx, vision, *pair),
            Compared::KeptFramesDone => self.has_done_kept_frames = true,
            Compared::Failed(cause) => self.failure = Some(cause),
        }
    }

    /// Why the new models should not take over, in words that go on from "it".
    pub fn fault(&self, vision: &Vision) -> Option<String> {
        let interest = |name: &str| vision.cameras.get(name).map(|it| Interest::of(&it.config)).unwrap_or_default();
        self.failure.as_ref().map(|cause| format!("failed: {cause}")).or_else(|| self.comparison.fault(interest))
    }

    /// Records the result, with why the comparison has `ended`.
    pub fn finish(self, cx: &mut Context, fault: Option<String>, ended: &str) {
        cx.record_kind(EventKind::ModelCompared { comparison: self.comparison, fault, reason: ended.into() });
    }

    fn add(&mut self, cx: &mut Context, vision: &mut Vision, pair: ResultPair) {
        let ResultPair { camera: name, live, mut old, mut new } = pair;
        let (Ok(camera), Some(sums)) = (vision.cameras.get(&name), self.comparison.cameras.get_mut(&name)) else {
            return;
        };
        camera.scene.filter_detections(&mut old);
        self.changed_cameras.get(&name).unwrap_or(camera).scene.filter_detections(&mut new);
        vision.passes += u64::from(camera.frame_cost()) * if live.is_some() { 1 } else { 2 };
        let agrees = sums.add(&Interest::of(&camera.config), &old, &new, live.is_some());
        if let Some(frame) = live.filter(|_| !agrees) {
            vision.collect(cx, &name, frame, Reason::Disagreement);
        }
    }
}

fn has_the_same_job(old: &CameraConfig, new: &CameraConfig) -> bool {
    let job = |camera: &CameraConfig| (camera.stages().tiling, camera.classifier.is_some(), Interest::of(camera));
    old.name == new.name && old.source == new.source && old.classify == new.classify && job(old) == job(new)
}
