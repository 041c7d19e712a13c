//! Runs models over a labelled set.

use std::collections::BTreeMap;
use std::path::Path;

use linewatch_capture::{Capture, Picture};
use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_core::config::model::ModelConfig;
use linewatch_core::config::rules::is_same_label;
use linewatch_core::detection::{BoundingBox, Detection};
use linewatch_core::detector::Task;
use linewatch_core::tiling::Tiling;
use linewatch_engine::Engine;
use serde::Serialize;
use serde_json::{Value, json};

use super::labelled::{LabelledPicture, LabelledSet};
use super::precision::{Figures, Matches, Rectangle};
use super::{Args, report};
use crate::failure::Failure;
use crate::output;

/// Average precision takes a model's weak boxes too. This is the usual limit.
const LOWEST_SCORE: f32 = 0.001;
/// The most names that one message lists.
const LISTED: usize = 8;

pub fn run(args: &Args) -> Result<(), Failure> {
    let set = LabelledSet::read(&args.source, args.images.as_deref()).map_err(Failure::bad_input)?;
    let mut stdout = linewatch_worker::claim_stdout().map_err(Failure::failed)?;
    if set.is_model_labelled {
        tracing::warn!(
            "this set is marked as model-labelled: until its boxes are corrected, it measures only agreement"
        );
    }
    let open = |path: &Path| Candidate::open(args.settings.config(path.into()), &set);
    let mut candidates: Vec<_> = args.models.iter().map(|path| open(path)).collect::<Result<_, _>>()?;
    let capture = linewatch_worker::capture(None)?;
    let mut predictions = Vec::new();
    for labelled in &set.pictures {
        let picture = read_picture(&capture, &labelled.file)?;
        for (index, candidate) in candidates.iter_mut().enumerate() {
            let found = candidate.add(&set, labelled, &picture, args.tiling.tiling())?;
            if index == 0 && args.predictions.is_some() {
                predictions.extend(found.into_iter().map(|(class, score, bounds)| {
                    json!({"image_id": labelled.id, "category_id": set.classes[class].id, "bbox": bounds, "score": score})
                }));
            }
        }
    }
    if let Some(file) = &args.predictions {
        let refuse = |error: std::io::Error| Failure::bad_input(format!("cannot write {}: {error}", file.display()));
        std::fs::write(file, Value::from(predictions).to_string()).map_err(refuse)?;
    }
    let results: Vec<_> = candidates.iter().map(|candidate| candidate.result(&set)).collect();
    if args.json {
        report::print_json(&mut stdout, &results)
    } else {
        output::write(&mut stdout, text(&results)).map(drop)
    }
}

fn read_picture(capture: &Capture, file: &Path) -> Result<Picture, Failure> {
    let picture = capture.read(&CaptureSpec::new(Source::File(file.into())))?.next_picture()?;
    picture.ok_or_else(|| Failure::bad_input(format!("{} holds no picture", file.display())))
}

struct Candidate {
    config: ModelConfig,
    engine: Engine,
    /// For each class of the set.
    matches: Vec<Matches>,
}

/// A line of `--json`.
#[derive(Serialize)]
struct ModelResult {
    model: String,
    pictures: usize,
    score: f32,
    #[serde(flatten)]
    overall: Figures,
    classes: BTreeMap<String, Figures>,
}

impl Candidate {
    fn open(config: ModelConfig, set: &LabelledSet) -> Result<Self, Failure> {
        let lowered = ModelConfig { score: config.score.min(LOWEST_SCORE), ..config.clone() };
        let model = linewatch_engine::load_model(&lowered)?;
        let path = config.path.display();
        if model.family.task() != Task::Detection {
            return Err(Failure::bad_input(format!("model {path} finds no boxes, so a set of them cannot measure it")));
        }
        let known = &model.contract.labels;
        let used = set.used_classes();
        let lacked: Vec<_> =
            used.iter().copied().filter(|name| !known.iter().any(|it| is_same_label(it, name))).collect();
        if lacked.len() == used.len() {
            let known: Vec<&str> = known.iter().map(|name| &**name).collect();
            return Err(Failure::bad_input(format!(
                "model {path} has none of the set's classes ({}), only {}. Classes are matched by name: see --labels",
                list(&used),
                list(&known)
            )));
        }
        if !lacked.is_empty() {
            tracing::warn!("model {path} has no class named {}, so it misses all of those", list(&lacked));
        }
        let engine = linewatch_engine::open_loaded(&model, &lowered, &linewatch_engine::default_cache_dir())?;
        Ok(Self { config, engine, matches: vec![Matches::default(); set.classes.len()] })
    }

    /// Gives the class, score and place of each box that it finds of the set's classes.
    fn add(
        &mut self,
        set: &LabelledSet,
        labelled: &LabelledPicture,
        picture: &Picture,
        tiling: Tiling,
    ) -> Result<Vec<(usize, f32, Rectangle)>, Failure> {
        let truths = labelled.truths(picture.frame().upright_size()).map_err(Failure::bad_input)?;
        let analysis = linewatch_engine::analyse_with(&mut *self.engine.detector, &[picture.frame()], tiling)?.pop();
        let of_the_set = |object: Detection| {
            let class = set.classes.iter().position(|class| is_same_label(&class.name, &object.label))?;
            Some((class, object.score, rectangle(object.bounds)))
        };
        let found: Vec<_> = analysis.unwrap_or_default().detections.into_iter().filter_map(of_the_set).collect();
        for (class, matches) in self.matches.iter_mut().enumerate() {
            let truths: Vec<_> = truths.iter().filter(|(own, _)| *own == class).map(|(_, truth)| *truth).collect();
            matches.add(&truths, found.iter().filter(|it| it.0 == class).map(|it| (it.1, it.2)).collect());
        }
        Ok(found)
    }

    fn result(&self, set: &LabelledSet) -> ModelResult {
        let score = self.config.score;
        let classes = set.classes.iter().zip(&self.matches).map(|(class, it)| (class.name.clone(), it.figures(score)));
        ModelResult {
            model: self.config.path.display().to_string(),
            pictures: set.pictures.len(),
            score,
            overall: Matches::overall(&self.matches, score),
            classes: classes.collect(),
        }
    }
}

fn rectangle(BoundingBox { x1, y1, x2, y2 }: BoundingBox) -> Rectangle {
    [x1, y1, x2 - x1, y2 - y1].map(|pixels| (f64::from(pixels) * 10.0).round() / 10.0)
}

fn list(names: &[&str]) -> String {
    let listed = names.iter().take(LISTED).map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ");
    if names.len() > LISTED { format!("{listed} and {} more", names.len() - LISTED) } else { listed }
}

/// With two models, each cell has the first one's figure and then the second's.
fn text(results: &[ModelResult]) -> String {
    let Some(first) = results.first() else { return String::new() };
    let row = |name: &str, figures: Vec<Figures>| {
        let cell = |figure: fn(&Figures) -> Option<f64>| {
            let each = figures.iter().map(|it| figure(it).map_or("    -".into(), |value| format!("{value:.3}")));
            each.collect::<Vec<String>>().join(" / ")
        };
        let objects = figures[0].objects.to_string();
        vec![
            name.into(),
            objects,
            cell(|it| it.precision),
            cell(|it| it.recall),
            cell(|it| it.map50),
            cell(|it| it.map),
        ]
    };
    let mut rows = vec![["CLASS", "OBJECTS", "PRECISION", "RECALL", "MAP50", "MAP"].map(String::from).to_vec()];
    for name in first.classes.keys() {
        let figures: Vec<_> = results.iter().map(|result| result.classes[name]).collect();
        if figures.iter().any(|it| *it != Figures::default()) {
            rows.push(row(name, figures));
        }
    }
    rows.push(row("(all)", results.iter().map(|result| result.overall).collect()));
    let models = results.iter().map(|result| result.model.as_str()).collect::<Vec<_>>().join(" / ");
    let ModelResult { pictures, score, .. } = first;
    format!(
        "{models} on {pictures} pictures, with precision and recall from a score of {score}\n{}",
        report::table(&rows)
    )
}
