//! Finds and follows the objects that are to be taught, as the camera will.

use linewatch_capture::Picture;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::config::model::ModelConfig;
use linewatch_core::config::rules::is_same_label;
use linewatch_core::detection::{BoundingBox, Detection};
use linewatch_core::detector::Detector;
use linewatch_core::tiling::Tiling;
use linewatch_core::track::Track;
use linewatch_scene::Scene;

use crate::failure::Failure;

/// The rate at which a video is analysed when no camera names one.
const USUAL_FPS: f64 = 15.0;
/// The most classes that a message lists.
const LISTED_CLASSES: usize = 20;

pub struct Finder {
    detector: Box<dyn Detector>,
    tiling: Tiling,
    scene: Scene,
    pub fps: f64,
}

impl Finder {
    /// Starts the detector, and checks that it has these labels.
    pub fn open(
        model: &ModelConfig,
        camera: Option<CameraConfig>,
        tiling: Tiling,
        labels: &[String],
    ) -> Result<Self, Failure> {
        let lowest = camera.iter().flat_map(|it| it.scores.values().copied()).fold(model.score, f32::min);
        let for_tracking = ModelConfig { score: linewatch_scene::candidate_score(lowest), ..model.clone() };
        let engine = linewatch_engine::open(&for_tracking, &linewatch_engine::default_cache_dir())?;
        let refuse = |why: String| Failure::bad_input(format!("model {}: {why}", model.path.display()));
        if engine.labels.is_empty() {
            return Err(refuse("this is an anomaly model, which finds no objects. Name a detector".into()));
        }
        if let Some(label) = labels.iter().find(|label| !engine.labels.iter().any(|it| is_same_label(label, it))) {
            let classes = engine.labels[..engine.labels.len().min(LISTED_CLASSES)].join(", ");
            let rest = if engine.labels.len() > LISTED_CLASSES { " and more" } else { "" };
            return Err(refuse(format!("it has no class {label:?}. Give --label one of {classes}{rest}")));
        }
        let mut scene = Scene::new("teach");
        scene.set_region(tiling.region);
        scene.set_class_scores(&camera.as_ref().map(|it| it.scores.clone()).unwrap_or_default());
        scene.configure(model.score, &[], &[], camera.as_ref().map_or(&[][..], |it| &it.masks[..]));
        Ok(Self { detector: engine.detector, tiling, scene, fps: camera.map_or(USUAL_FPS, |it| it.fps) })
    }

    /// Forgets the objects of the last source.
    pub fn restart(&mut self) {
        self.scene.clear();
    }

    /// The part of the picture that is analysed, and the objects in it. A still picture's need no confirming.
    pub fn find(&mut self, picture: &Picture, is_still: bool) -> Result<(BoundingBox, Vec<Track>), Failure> {
        let frame = picture.frame();
        let analysis = linewatch_engine::analyse_with(&mut *self.detector, &[frame], self.tiling)?.pop();
        let mut found = picture.with_detections(analysis.unwrap_or_default().detections);
        let analysed = self.tiling.parts(frame.upright_size()).map_err(Failure::bad_input)?[0];
        if !is_still {
            return Ok((analysed, self.scene.observe(picture.position(), found).0.tracks));
        }
        self.scene.filter_detections(&mut found);
        let track = |(id, Detection { label, score, bounds, .. })| Track { id, label, score, bounds, verdict: None };
        Ok((analysed, (1..).zip(found.detections).map(track).collect()))
    }
}
