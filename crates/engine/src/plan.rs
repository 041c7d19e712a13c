//! What is done with each of a camera's frames: regions, then a model, then a merge, then models on the crops.

use linewatch_core::config::camera::Stages;
use linewatch_core::config::rules::admits;
use linewatch_core::detection::{BoundingBox, Detection, Verdict};
use linewatch_core::detector::{DetectError, MAX_DETECTIONS, Output, Thresholds};
use linewatch_core::frame::Frame;

/// The most objects of one frame that a crop model is given, best score first.
const MAX_CROPS: usize = 64;
const WHOLE_PICTURE: BoundingBox = BoundingBox { x1: 0.0, y1: 0.0, x2: 1.0, y2: 1.0 };

/// The steps that a camera's frames go through. Models go by the names of their tables.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// The parts of the upright picture that `model` sees, in fractions of its width and height.
    regions: Vec<BoundingBox>,
    model: String,
    crop_models: Vec<CropModel>,
}

/// A classifier that gives objects their verdicts.
#[derive(Debug, Clone, PartialEq)]
struct CropModel {
    model: String,
    /// The labels whose objects it judges. All are if it is empty.
    labels: Vec<String>,
}

impl Plan {
    /// The plan for a camera's settings.
    pub fn new(stages: &Stages) -> Self {
        let crop_model = |model: &String| CropModel { model: model.clone(), labels: stages.classify.clone() };
        Self {
            regions: vec![WHOLE_PICTURE],
            model: stages.detector.clone(),
            crop_models: stages.classifier.iter().map(crop_model).collect(),
        }
    }
}

/// What a plan makes of one frame.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Analysis {
    /// The objects, best score first, in the upright picture's pixels.
    pub detections: Vec<Detection>,
    /// The highest score of any region, if the model scores whole pictures.
    pub score: Option<f32>,
    /// The objects that are unsure because the frame had too many.
    pub unclassified: usize,
}

/// One picture for one model.
pub(crate) struct Input<'a> {
    pub model: &'a str,
    pub frame: Frame<'a>,
}

/// What plans need of the models.
pub(crate) trait Runner {
    /// One output for each input, in order, with `None` where no model has that name.
    fn run(&mut self, inputs: &[Input<'_>]) -> Result<Vec<Option<Output>>, DetectError>;

    /// What the model's table asks for. A detector also reports weaker boxes, for the tracker.
    fn thresholds(&self, model: &str) -> Thresholds;
}

/// Takes each frame through its plan. Every step is taken for all frames at once, so that they share passes.
pub(crate) fn analyse(runner: &mut impl Runner, frames: &[(Frame<'_>, &Plan)]) -> Result<Vec<Analysis>, DetectError> {
    let mut analyses = run_regions(runner, frames)?;
    for (analysis, (_, plan)) in analyses.iter_mut().zip(frames) {
        if plan.regions.len() > 1 {
            merge(&mut analysis.detections, runner.thresholds(&plan.model).iou);
        }
    }
    run_crop_models(runner, frames, &mut analyses)?;
    Ok(analyses)
}

fn run_regions(runner: &mut impl Runner, frames: &[(Frame<'_>, &Plan)]) -> Result<Vec<Analysis>, DetectError> {
    let mut inputs = Vec::with_capacity(frames.len());
    // For each input: its frame, and where it lies in that frame.
    let mut origins = Vec::with_capacity(frames.len());
    for (index, (frame, plan)) in frames.iter().enumerate() {
        // A frame that cannot be cropped must be an error, not a frame with nothing in it.
        frame.validate()?;
        let BoundingBox { x2: width, y2: height, .. } = frame.bounds();
        for region in &plan.regions {
            let pixels = [region.x1 * width, region.y1 * height, region.x2 * width, region.y2 * height];
            if let Some(crop) = frame.crop_with_bounds(pixels.into()) {
                inputs.push(Input { model: &plan.model, frame: crop.frame });
                origins.push((index, crop.bounds));
            }
        }
    }
    let mut analyses = vec![Analysis::default(); frames.len()];
    for ((output, input), (index, region)) in runner.run(&inputs)?.into_iter().zip(&inputs).zip(origins) {
        let analysis = &mut analyses[index];
        match output {
            Some(Output::Objects(objects)) => analysis.add_objects(objects, region),
            Some(Output::Score(score)) => analysis.score = Some(analysis.score.map_or(score, |other| other.max(score))),
            Some(Output::Class(_)) => return Err(wrong_task(input.model, "a camera's model")),
            None => {}
        }
    }
    Ok(analyses)
}

impl Analysis {
    /// Takes objects whose boxes count from the corner of `region`.
    fn add_objects(&mut self, mut objects: Vec<Detection>, region: BoundingBox) {
        // Boxes are published to a tenth of a pixel, which a sum of floats does not keep.
        let round = |at: f32| (at * 10.0).round() / 10.0;
        for Detection { bounds, .. } in &mut objects {
            let moved = [bounds.x1 + region.x1, bounds.y1 + region.y1, bounds.x2 + region.x1, bounds.y2 + region.y1];
            *bounds = moved.map(round).into();
        }
        if self.detections.is_empty() {
            self.detections = objects;
        } else {
            self.detections.append(&mut objects);
        }
    }
}

/// Ranks the objects of several regions, and keeps the better of two that overlapping regions both found.
fn merge(objects: &mut Vec<Detection>, iou: f32) {
    objects.sort_by(|a, b| b.score.total_cmp(&a.score));
    for next in std::mem::take(objects) {
        let is_the_same = |kept: &Detection| kept.label == next.label && kept.bounds.iou(&next.bounds) > iou;
        if objects.len() < MAX_DETECTIONS && !objects.iter().any(is_the_same) {
            objects.push(next);
        }
    }
}

fn run_crop_models(
    runner: &mut impl Runner,
    frames: &[(Frame<'_>, &Plan)],
    analyses: &mut [Analysis],
) -> Result<(), DetectError> {
    let mut inputs = Vec::new();
    // For each input: its frame, and its object in that frame.
    let mut origins = Vec::new();
    for (index, ((frame, plan), analysis)) in frames.iter().zip(&mut *analyses).enumerate() {
        for CropModel { model, labels } in &plan.crop_models {
            let lowest_score = runner.thresholds(&plan.model).score;
            let is_judged = |object: &Detection| object.score >= lowest_score && admits(labels, &object.label);
            let judged = analysis.detections.iter_mut().enumerate().filter(|(_, object)| is_judged(object));
            for (rank, (place, object)) in judged.enumerate() {
                // It stays so unless the model answers, so that no object passes a rule's `verdicts` unseen.
                object.verdict = Some(Verdict::unsure());
                if rank >= MAX_CROPS {
                    analysis.unclassified += 1;
                } else if let Some(frame) = frame.crop(object.bounds) {
                    inputs.push(Input { model, frame });
                    origins.push((index, place));
                }
            }
        }
    }
    for ((output, input), (index, place)) in runner.run(&inputs)?.into_iter().zip(&inputs).zip(origins) {
        match output {
            Some(Output::Class(Some(verdict))) => analyses[index].detections[place].verdict = Some(verdict),
            Some(Output::Objects(_) | Output::Score(_)) => return Err(wrong_task(input.model, "a classifier")),
            Some(Output::Class(None)) | None => {}
        }
    }
    Ok(())
}

fn wrong_task(model: &str, role: &str) -> DetectError {
    DetectError::Engine(format!("the model {model:?} gives the wrong kind of output for {role}"))
}

#[cfg(test)]
mod tests {
    use linewatch_core::frame::{PixelFormat, Pixels};

    use super::*;
    use crate::scripted::{Scripted, model_set};

    const WIDTH: u32 = 100;

    /// Each pixel holds its own column, so that a model can tell which part it was given.
    fn pixels() -> Vec<u8> {
        (0..WIDTH * 20).map(|at| (at % WIDTH) as u8).collect()
    }

    fn frame(pixels: &[u8]) -> Frame<'_> {
        Frame::packed(PixelFormat::Gray, WIDTH, 20, pixels)
    }

    fn left_edge(frame: &Frame<'_>) -> f32 {
        let Pixels::Host([plane, ..]) = frame.pixels else { unreachable!() };
        plane.data[0].into()
    }

    fn plan(model: &str, classifier: Option<&str>, classify: &[&str]) -> Plan {
        let classify = classify.iter().map(|label| label.to_string()).collect();
        Plan::new(&Stages { detector: model.into(), classifier: classifier.map(Into::into), classify })
    }

    /// The left 60 columns, and those from 41, whose crop begins at 40.
    fn in_two_regions(plan: Plan) -> Plan {
        Plan { regions: vec![[0.0, 0.0, 0.6, 1.0].into(), [0.415, 0.0, 1.0, 1.0].into()], ..plan }
    }

    fn object(label: &str, score: f32, left: f32) -> Detection {
        Detection::new(label, score, [left, 2.0, left + 10.0, 12.0].into())
    }

    fn names_its_left_edge() -> Scripted {
        Scripted::new(|frame| Output::Class(Some(Verdict { label: left_edge(frame).to_string().into(), score: 0.9 })))
    }

    #[test]
    fn cameras_share_passes_and_only_the_objects_that_a_plan_names_get_verdicts() {
        let found = [object("cap", 0.9, 20.0), object("box", 0.8, 40.0), object("cap", 0.1, 60.0)];
        let detector = Scripted::new(move |_| Output::Objects(found.to_vec()));
        let classifier = names_its_left_edge();
        let passes = [detector.passes(), classifier.passes()];
        let mut models = model_set([("find", detector), ("judge", classifier)]);
        let plans = [plan("find", Some("judge"), &["cap"]), plan("find", None, &[]), plan("find", Some("judge"), &[])];
        let pixels = pixels();
        let analyses = models.analyse(&plans.each_ref().map(|plan| (frame(&pixels), plan))).unwrap();
        let verdicts = |analysis: &Analysis| -> Vec<_> {
            let label = |object: &Detection| object.verdict.as_ref().map_or("-".into(), |it| it.label.to_string());
            analysis.detections.iter().map(label).collect()
        };
        let verdicts: Vec<_> = analyses.iter().map(verdicts).collect();
        assert_eq!(verdicts, [["20", "-", "-"], ["-", "-", "-"], ["20", "40", "-"]]);
        assert_eq!(passes.map(|sizes| sizes.lock().unwrap().clone()), [[3], [3]]);
    }

    #[test]
    fn objects_past_the_limit_of_a_frame_are_counted() {
        let crowd = Scripted::new(|_| Output::Objects(vec![object("cap", 0.9, 20.0); MAX_CROPS + 3]));
        let mut models = model_set([("find", crowd), ("judge", names_its_left_edge())]);
        let analysis = models.analyse_one(frame(&pixels()), &plan("find", Some("judge"), &[])).unwrap();
        let (judged, rest) = analysis.detections.split_at(MAX_CROPS);
        assert!(judged.iter().all(|object| object.verdict.as_ref().is_some_and(|it| !it.is_unsure())));
        assert!(rest.iter().all(|object| object.verdict == Some(Verdict::unsure())));
        assert_eq!(models.unclassified(), 3);
    }

    #[test]
    fn an_object_that_the_classifier_cannot_judge_is_unsure() {
        let found = [object("cap", 0.9, 20.0), object("cap", 0.8, 200.0), object("box", 0.7, 40.0)];
        let detector = Scripted::new(move |_| Output::Objects(found.to_vec()));
        let mut models = model_set([("find", detector), ("judge", Scripted::new(|_| Output::Class(None)))]);
        let analysis = models.analyse_one(frame(&pixels()), &plan("find", Some("judge"), &["cap"])).unwrap();
        let verdicts: Vec<_> = analysis.detections.into_iter().map(|object| object.verdict).collect();
        assert_eq!(verdicts, [Some(Verdict::unsure()), Some(Verdict::unsure()), None]);
    }

    #[test]
    fn an_object_that_two_regions_see_is_reported_once_in_the_pictures_own_pixels() {
        let detector = Scripted::new(|frame| {
            Output::Objects(if left_edge(frame) == 0.0 {
                vec![object("cap", 0.7, 45.0), object("cap", 0.6, 5.0)]
            } else {
                vec![object("cap", 0.8, 5.3)]
            })
        });
        let plan = in_two_regions(plan("find", None, &[]));
        let analysis = model_set([("find", detector)]).analyse_one(frame(&pixels()), &plan).unwrap();
        assert_eq!(analysis.detections, [object("cap", 0.8, 45.3), object("cap", 0.6, 5.0)]);
    }

    #[test]
    fn a_pictures_score_is_that_of_its_highest_region() {
        let mut models = model_set([("score", Scripted::new(|frame| Output::Score(0.25 + left_edge(frame) / 80.0)))]);
        let whole = plan("score", None, &[]);
        for (plan, score) in [(whole.clone(), 0.25), (in_two_regions(whole), 0.75)] {
            let analysis = models.analyse_one(frame(&pixels()), &plan).unwrap();
            assert_eq!(analysis, Analysis { score: Some(score), ..Analysis::default() });
        }
    }

    #[test]
    fn a_model_in_the_wrong_role_and_a_short_frame_are_errors() {
        let detector = Scripted::new(|_| Output::Objects(vec![object("cap", 0.9, 20.0)]));
        let mut models = model_set([("find", detector), ("judge", names_its_left_edge())]);
        for plan in [plan("judge", None, &[]), plan("find", Some("find"), &[])] {
            let error = models.analyse_one(frame(&pixels()), &plan).unwrap_err();
            assert!(error.to_string().contains("wrong kind of output"), "{error}");
        }
        let short = models.analyse_one(frame(&[0; 10]), &plan("find", None, &[]));
        assert!(matches!(short, Err(DetectError::Frame(_))), "{short:?}");
    }
}
