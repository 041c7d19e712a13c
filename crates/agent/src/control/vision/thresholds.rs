//! Tries raised scores on what the serving models have found, so that a threshold cannot blind a camera.

use linewatch_core::comparison::{Comparison, Interest};
use linewatch_core::config::Config;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::detection::{FrameDetections, Verdict};
use linewatch_scene::Scene;
use linewatch_worker::protocol::LoadedModels;

use super::Vision;
use super::camera_models::digests_of;
use crate::error::ComparisonError;

/// With fewer objects, one that lies at the threshold would decide.
const LEAST_OBJECTS: u64 = 5;

impl Vision {
    /// Refuses scores under which far less would be found. `models` are those of `next`, if any is loaded for it.
    ///
    /// A camera that gets another model is left to the comparison of the two, since their scores need not be alike.
    pub fn check_scores(
        &self,
        running: &Config,
        next: &Config,
        models: Option<&LoadedModels>,
    ) -> Result<(), ComparisonError> {
        let Some(models) = models.or(self.models.as_ref()) else { return Ok(()) };
        for camera in &next.cameras {
            let is_the_same = |old: &&CameraConfig| old.name == camera.name && old.source == camera.source;
            let Some(before) = running.cameras.iter().find(is_the_same) else { continue };
            let interest = Interest::of(camera);
            let old_scores = filter_of(running, before);
            let new_scores = filter_of(next, camera);
            let digests = digests_of(camera, models);
            let mut comparison = Comparison::default();
            let sums = comparison.cameras.entry(camera.name.clone()).or_default();
            for frame in self.kept_frames.results(&camera.name, &digests) {
                let old = old_scores(frame.clone());
                sums.add(&interest, &old, &new_scores(old.clone()), false);
            }
            if comparison.objects().old >= LEAST_OBJECTS
                && let Some(fault) = comparison.fault(|_| interest.clone())
            {
                return Err(ComparisonError::Scores(fault));
            }
        }
        Ok(())
    }
}

/// What a camera's scores leave of a frame. Masks are left out: hiding what is there is their purpose.
fn filter_of(config: &Config, camera: &CameraConfig) -> impl Fn(FrameDetections) -> FrameDetections + use<> {
    let mut scene = Scene::new(&camera.name);
    scene.configure(config.detector_of(camera).score, &[], &[], &[]);
    scene.set_class_scores(&camera.scores);
    let classifier = camera.classifier.as_ref().and_then(|name| config.models.get(name));
    let least_verdict_score = classifier.map_or(0.0, |model| model.score);
    move |mut frame| {
        scene.filter_detections(&mut frame);
        let verdicts = frame.detections.iter_mut().filter_map(|object| object.verdict.as_mut());
        verdicts.filter(|verdict| verdict.score < least_verdict_score).for_each(|verdict| *verdict = Verdict::unsure());
        frame
    }
}
