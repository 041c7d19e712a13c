//! One model alone on regions and tiles, with no configuration.

use linewatch_core::config::DEFAULT_MODEL;
use linewatch_core::config::camera::Stages;
use linewatch_core::detector::{DetectError, Detector, Output, Thresholds};
use linewatch_core::frame::Frame;
use linewatch_core::tiling::Tiling;

use crate::plan::{self, Analysis, Input, Plan, Runner};

/// Takes frames through a plan that has only this model. A classifier's answer is one object that fills the region.
pub fn analyse_with(
    detector: &mut dyn Detector,
    frames: &[Frame<'_>],
    tiling: Tiling,
) -> Result<Vec<Analysis>, DetectError> {
    let plan = Plan::new(&Stages { tiling, detector: DEFAULT_MODEL.into(), classifier: None, classify: Vec::new() });
    let frames: Vec<_> = frames.iter().map(|frame| (*frame, &plan)).collect();
    plan::analyse(&mut Single(detector), &frames)
}

struct Single<'a>(&'a mut dyn Detector);

impl Runner for Single<'_> {
    fn run(&mut self, inputs: &[Input<'_>]) -> Result<Vec<Option<Output>>, DetectError> {
        let frames: Vec<_> = inputs.iter().map(|input| input.frame).collect();
        let in_a_detectors_form = |(output, frame): (Output, &Frame<'_>)| match output {
            Output::Class(_) => Some(Output::Objects(output.into_detections(frame))),
            other => Some(other),
        };
        Ok(self.0.infer(&frames)?.into_iter().zip(&frames).map(in_a_detectors_form).collect())
    }

    fn thresholds(&self, _: &str) -> Thresholds {
        Thresholds::default()
    }
}
