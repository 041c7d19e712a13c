//! What is done with each of a camera's frames: a model on its region or tiles, then models on the crops.

use linewatch_core::anomaly::{Anomaly, HeatMap};
use linewatch_core::config::camera::Stages;
use linewatch_core::config::rules::admits;
use linewatch_core::detection::{Detection, FrameDetections, Verdict};
use linewatch_core::detector::{DetectError, Output, Thresholds};
use linewatch_core::frame::{Crop, Frame, FrameError};
use linewatch_core::tiling::Tiling;

use crate::seams::{self, View};

/// The most objects of one frame that a crop model is given, best score first.
const MAX_CROPS: usize = 64;
/// The most tiles that keep their heat maps, worst first. Those of every tile would make a message of a megabyte.
const MAX_TILE_HEAT_MAPS: usize = 16;

/// The steps that a camera's frames go through. Models go by the names of their tables.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// What `model` sees of each frame.
    tiling: Tiling,
    pub(crate) model: String,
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
            tiling: stages.tiling,
            model: stages.detector.clone(),
            crop_models: stages.classifier.iter().map(crop_model).collect(),
        }
    }

    /// How often its model must run for this frame. That is never, if the frame cannot be cut as planned.
    pub fn passes(&self, frame: &Frame<'_>) -> usize {
        self.tiling.passes(frame.upright_size()).unwrap_or(0)
    }

    /// Views of the frame's region, and then of its tiles. No pixel is copied.
    pub(crate) fn parts<'a>(&self, frame: &Frame<'a>) -> Result<Vec<Crop<'a>>, FrameError> {
        // A frame that cannot be cropped must be an error, not a frame with nothing in it.
        frame.validate()?;
        let parts = self.tiling.parts(frame.upright_size())?;
        Ok(parts.into_iter().filter_map(|part| frame.crop_with_bounds(part)).collect())
    }
}

/// What a plan makes of one frame.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Analysis {
    /// The objects, best score first, in the upright picture's pixels.
    pub detections: Vec<Detection>,
    /// The region's score, or the highest of its tiles', if the model scores whole pictures.
    pub score: Option<f32>,
    /// One for each region, tile or crop that an anomaly model found defective, in the upright picture's pixels.
    pub heat_maps: Vec<HeatMap>,
    /// The objects that are unsure because the frame had too many.
    pub unclassified: usize,
    /// It is an earlier frame's, since nothing has moved.
    pub is_repeated: bool,
}

/// What a camera's model has made of the first parts of a frame that is analysed in turns.
#[derive(Debug, Default)]
pub struct PartOutputs(Vec<Option<Output>>);

impl PartOutputs {
    /// Whether no frame is under way.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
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
    let mut analyses = run_parts(runner, frames)?;
    run_crop_models(runner, frames, &mut analyses)?;
    Ok(analyses)
}

/// Runs the next `passes` parts of a frame, and after the last the rest of its plan. That or an error empties `done`.
pub(crate) fn advance(
    runner: &mut impl Runner,
    (frame, plan): (Frame<'_>, &Plan),
    done: &mut PartOutputs,
    passes: usize,
) -> Result<Option<Analysis>, DetectError> {
    let mut outputs = std::mem::take(&mut done.0);
    let parts = plan.parts(&frame)?;
    let next = parts.iter().skip(outputs.len()).take(passes.max(1));
    outputs.extend(runner.run(&next.map(|part| Input { model: &plan.model, frame: part.frame }).collect::<Vec<_>>())?);
    if outputs.len() < parts.len() {
        done.0 = outputs;
        return Ok(None);
    }
    let mut analysis = Analysis::of(&plan.model, &parts, outputs.into_iter())?;
    run_crop_models(runner, &[(frame, plan)], std::slice::from_mut(&mut analysis))?;
    Ok(Some(analysis))
}

fn run_parts(runner: &mut impl Runner, frames: &[(Frame<'_>, &Plan)]) -> Result<Vec<Analysis>, DetectError> {
    let parts = frames.iter().map(|(frame, plan)| plan.parts(frame)).collect::<Result<Vec<_>, _>>()?;
    let mut inputs = Vec::with_capacity(frames.len());
    for ((_, plan), parts) in frames.iter().zip(&parts) {
        inputs.extend(parts.iter().map(|part| Input { model: &plan.model, frame: part.frame }));
    }
    let mut outputs = runner.run(&inputs)?.into_iter();
    let analyses = frames.iter().zip(&parts).map(|((_, plan), parts)| Analysis::of(&plan.model, parts, &mut outputs));
    analyses.collect()
}

impl Analysis {
    /// What is published, given the frame with nothing in it.
    pub fn into_result(self, empty: FrameDetections) -> FrameDetections {
        let anomaly = self.score.map(Anomaly::new);
        FrameDetections { detections: self.detections, anomaly, heat_maps: self.heat_maps, ..empty }
    }

    /// Takes one of the `outputs` for each of a frame's parts.
    fn of(model: &str, parts: &[Crop<'_>], outputs: impl Iterator<Item = Option<Output>>) -> Result<Self, DetectError> {
        let mut analysis = Self::default();
        let mut views = Vec::new();
        for (index, (&Crop { bounds, .. }, output)) in parts.iter().zip(outputs).enumerate() {
            match output {
                Some(Output::Objects(mut objects)) => {
                    objects.iter_mut().for_each(|object| object.transform([1.0; 2], [bounds.x1, bounds.y1]));
                    views.push(View { bounds, objects });
                }
                // A model that knows what good tiles look like would find the whole odd.
                Some(Output::Anomaly(..)) if index == 0 && parts.len() > 1 => {}
                Some(Output::Anomaly(Anomaly { score, .. }, heat_map)) => {
                    analysis.score = Some(analysis.score.map_or(score, |it| it.max(score)));
                    analysis.heat_maps.extend(heat_map.map(|map| map.within(bounds)));
                }
                Some(Output::Class(_)) => return Err(wrong_task(model, "a camera's model")),
                // A frame that no model has seen must not pass for one with nothing in it.
                None => return Err(DetectError::Engine(format!("the model {model:?} is not loaded"))),
            }
        }
        analysis.heat_maps.sort_by(|a, b| b.peak().total_cmp(&a.peak()));
        analysis.heat_maps.truncate(MAX_TILE_HEAT_MAPS);
        let mut views = views.into_iter();
        analysis.detections = match views.next() {
            Some(whole) if parts.len() > 1 => seams::merge(whole, views.collect()),
            Some(whole) => whole.objects,
            None => Vec::new(),
        };
        Ok(analysis)
    }
}

fn run_crop_models(
    runner: &mut impl Runner,
    frames: &[(Frame<'_>, &Plan)],
    analyses: &mut [Analysis],
) -> Result<(), DetectError> {
    let mut inputs = Vec::new();
    // For each input: its frame, its object in that frame, and where its crop lies.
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
                } else if let Some(crop) = frame.crop_with_bounds(object.bounds) {
                    inputs.push(Input { model, frame: crop.frame });
                    origins.push((index, place, crop.bounds));
                }
            }
        }
    }
    for ((output, input), (index, place, crop)) in runner.run(&inputs)?.into_iter().zip(&inputs).zip(origins) {
        match output {
            Some(Output::Class(Some(verdict))) => analyses[index].detections[place].verdict = Some(verdict),
            Some(Output::Anomaly(anomaly, heat_map)) => {
                let verdict = anomaly.verdict();
                if verdict.score >= runner.thresholds(input.model).score {
                    analyses[index].detections[place].verdict = Some(verdict);
                }
                analyses[index].heat_maps.extend(heat_map.map(|map| map.within(crop)));
            }
            Some(Output::Objects(_)) => return Err(wrong_task(input.model, "a classifier")),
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
    use linewatch_core::frame::{PixelFormat, Pixels, Plane};
    use linewatch_core::shape::Shape;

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
        let classifier = classifier.map(Into::into);
        Plan::new(&Stages { tiling: Tiling::default(), detector: model.into(), classifier, classify })
    }

    /// The left 60 columns, and those from 40.
    fn in_two_tiles(plan: Plan) -> Plan {
        Plan { tiling: Tiling { region: None, tile: Some(60) }, ..plan }
    }

    /// The columns from 40.
    fn on_the_right(plan: Plan) -> Plan {
        Plan { tiling: Tiling { region: Some([0.41, 0.0, 1.0, 1.0]), tile: None }, ..plan }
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
    fn a_new_classifier_judges_what_the_serving_detector_finds() {
        let detector = Scripted::new(|_| Output::Objects(vec![object("cap", 0.9, 20.0)]));
        let serving = model_set([("find", detector), ("judge", Scripted::new(|_| Output::Class(None)))]).into();
        let mut fresh = model_set([("judge", names_its_left_edge())]);
        let analysis = fresh.analyse_beside(&serving, frame(&pixels()), &plan("find", Some("judge"), &[])).unwrap();
        assert_eq!(analysis.detections[0].verdict, Some(Verdict { label: "20".into(), score: 0.9 }));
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
    fn an_object_that_two_tiles_see_is_reported_and_judged_once_in_the_pictures_own_pixels() {
        let detector = Scripted::new(|frame| {
            Output::Objects(match (frame.width, left_edge(frame) == 0.0) {
                (WIDTH, _) => Vec::new(),
                (_, true) => vec![object("cap", 0.7, 45.0), object("cap", 0.6, 5.0)],
                (_, false) => vec![object("cap", 0.8, 5.3)],
            })
        });
        let classifier = names_its_left_edge();
        let passes = [detector.passes(), classifier.passes()];
        let mut models = model_set([("find", detector), ("judge", classifier)]);
        let analysis = models.analyse_one(frame(&pixels()), &in_two_tiles(plan("find", Some("judge"), &[]))).unwrap();
        let judged =
            |object, label: &str| Detection { verdict: Some(Verdict { label: label.into(), score: 0.9 }), ..object };
        assert_eq!(analysis.detections, [judged(object("cap", 0.8, 45.3), "44"), judged(object("cap", 0.6, 5.0), "4")]);
        assert_eq!(passes.map(|sizes| sizes.lock().unwrap().clone()), [[3], [2]]);
    }

    #[test]
    fn a_frame_that_is_analysed_in_turns_gives_the_same_and_costs_the_same() {
        let detector = Scripted::new(|frame| Output::Objects(vec![object("cap", 0.9, 20.0 + left_edge(frame) / 4.0)]));
        let batches = detector.passes();
        let mut models = model_set([("find", detector), ("judge", names_its_left_edge())]);
        let plan = in_two_tiles(plan("find", Some("judge"), &[]));
        let pixels = pixels();
        let at_once = models.analyse_one(frame(&pixels), &plan).unwrap();
        assert_eq!(at_once.detections.iter().flat_map(|object| &object.verdict).count(), 2);
        let mut done = PartOutputs::default();
        let turns = [2, 2].map(|passes| models.advance(frame(&pixels), &plan, &mut done, passes).unwrap());
        assert_eq!(turns, [None, Some(at_once)]);
        assert_eq!(*batches.lock().unwrap(), [3, 2, 1]);
        assert!(done.is_empty() && models.passes() == 6);
    }

    #[test]
    fn a_shape_that_is_found_in_a_region_moves_with_its_box() {
        let posed = |left| Detection {
            shape: Some(Shape::Pose { keypoints: vec![[left, 3.0, 0.9]] }),
            ..object("arm", 0.9, left)
        };
        let mut models = model_set([("find", Scripted::new(move |_| Output::Objects(vec![posed(5.0)])))]);
        let analysis = models.analyse_one(frame(&pixels()), &on_the_right(plan("find", None, &[]))).unwrap();
        assert_eq!(analysis.detections, [posed(45.0)]);
    }

    #[test]
    fn tiles_of_a_frame_on_the_gpu_are_addresses_in_it() {
        let planes = [Plane { data: 4096, stride: 128 }, Plane::default(), Plane::default()];
        let on_gpu = Frame { pixels: Pixels::Device(planes), ..frame(&[]) };
        let address = |part: &Crop<'_>| match part.frame.pixels {
            Pixels::Device([plane, ..]) => Some(plane.data),
            Pixels::Host(_) => None,
        };
        let parts = in_two_tiles(plan("find", None, &[])).parts(&on_gpu).unwrap();
        assert_eq!(parts.iter().map(address).collect::<Vec<_>>(), [Some(4096), Some(4096), Some(4136)]);
    }

    fn scores_its_left_edge() -> Scripted {
        Scripted::new(|frame| {
            let anomaly = Anomaly::new(0.25 + left_edge(frame) / 80.0);
            Output::Anomaly(anomaly, (!anomaly.ok).then(|| HeatMap::new(frame.bounds(), &[anomaly.score], 1)))
        })
    }

    #[test]
    fn an_anomaly_model_gives_objects_verdicts_and_a_defective_one_a_heat_map_on_its_box() {
        let detector = Scripted::new(|_| Output::Objects(vec![object("cap", 0.9, 4.0), object("cap", 0.8, 40.0)]));
        let mut models = model_set([("find", detector), ("judge", scores_its_left_edge())]);
        let analysis = models.analyse_one(frame(&pixels()), &plan("find", Some("judge"), &[])).unwrap();
        let verdicts: Vec<_> = analysis.detections.iter().flat_map(|it| &it.verdict).map(|it| &*it.label).collect();
        assert_eq!(verdicts, ["good", "defective"]);
        assert_eq!(analysis.heat_maps, [HeatMap { bounds: analysis.detections[1].bounds, cells: vec![vec![75]] }]);
        assert_eq!(analysis.score, None);
    }

    #[test]
    fn only_the_worst_tiles_keep_their_heat_maps() {
        let wide: Vec<_> = (0..40 * 2000).map(|at| (at % 2000 / 10) as u8).collect();
        let frame = Frame::packed(PixelFormat::Gray, 2000, 40, &wide);
        let plan = Plan { tiling: Tiling { region: None, tile: Some(40) }, ..plan("score", None, &[]) };
        let model = Scripted::new(|frame| {
            let score = 0.5 + left_edge(frame) / 400.0;
            Output::Anomaly(Anomaly::new(score), Some(HeatMap::new(frame.bounds(), &[score], 1)))
        });
        let maps = model_set([("score", model)]).analyse_one(frame, &plan).unwrap().heat_maps;
        assert_eq!(maps.len(), MAX_TILE_HEAT_MAPS);
        assert!(maps.iter().all(|map| map.bounds.x1 > 1400.0), "{maps:?}");
    }

    #[test]
    fn a_pictures_score_is_that_of_its_region_or_its_worst_tile() {
        let mut models = model_set([("score", scores_its_left_edge())]);
        let whole = plan("score", None, &[]);
        for (plan, score) in [(whole.clone(), 0.25), (on_the_right(whole.clone()), 0.75), (in_two_tiles(whole), 0.75)] {
            let analysis = models.analyse_one(frame(&pixels()), &plan).unwrap();
            assert_eq!(analysis.score, Some(score));
            let left_edges: Vec<_> = analysis.heat_maps.iter().map(|map| map.bounds.x1).collect();
            assert_eq!(left_edges, Vec::from_iter((score > 0.5).then_some(40.0)));
        }
    }

    #[test]
    fn a_frame_whose_model_is_not_loaded_is_an_error_and_not_an_empty_result() {
        let error = model_set([]).analyse_one(frame(&pixels()), &plan("find", None, &[])).unwrap_err();
        assert!(error.to_string().contains("\"find\" is not loaded"), "{error}");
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
