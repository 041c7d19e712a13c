//! What a file says of itself: its metadata, and the configuration beside a Hugging Face export.

use std::path::{Path, PathBuf};

use linewatch_core::config::model::{Family, Labels, ModelConfig};
use rten_onnx::onnx::StringStringEntryProto;
use serde_json::Value;

use super::{labels, literal};
use crate::LoadError;
use crate::form::{InputForm, PictureInput};

/// Class names, and where they come from.
#[derive(Debug, Clone)]
pub(super) struct ClassNames {
    pub list: Vec<String>,
    /// What else its text could mean, should the model have another number of classes.
    pub other_readings: Vec<Vec<String>>,
    pub origin: String,
}

impl ClassNames {
    fn new(list: Vec<String>, origin: &str) -> Self {
        Self { list, other_readings: Vec::new(), origin: origin.into() }
    }

    /// The likeliest reading that has this many names.
    pub fn with_count(&self, count: usize) -> Option<&Vec<String>> {
        std::iter::once(&self.list).chain(&self.other_readings).find(|names| names.len() == count)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Hints {
    /// The width and height at which the model was trained or exported.
    pub size: Option<[usize; 2]>,
    pub(super) names: Option<ClassNames>,
    /// Label files that lie beside the model. One counts only if nothing else names the classes and it has as many.
    pub(super) nearby_label_files: Vec<PathBuf>,
    /// Hugging Face's name for the architecture.
    pub(super) model_type: Option<String>,
    pub(super) is_ultralytics: bool,
    /// Ultralytics' name for what the model does.
    pub(super) task: Option<String>,
    /// The key points of an object, and the numbers of each.
    pub(super) keypoint_shape: Option<[usize; 2]>,
    /// It is to be read as one.
    pub(crate) is_classifier: bool,
    /// It has an anomaly model's outputs.
    pub(crate) is_anomaly: bool,
    pub(super) form: InputForm,
    pub(super) pixel_max: Option<f32>,
    pub(super) mean_and_std: Option<[[f32; 3]; 2]>,
}

impl Hints {
    /// Reads the files beside `path`, if there is one, only for a model whose input has Hugging Face's name.
    pub fn gather(
        metadata: &[StringStringEntryProto],
        path: Option<&Path>,
        picture: &PictureInput,
        config: &ModelConfig,
    ) -> Result<Self, LoadError> {
        let entry = |key| metadata.iter().find(|entry| entry.key.as_deref() == Some(key))?.value.as_deref();
        let is_classifier = config.family == Some(Family::Classifier);
        if !is_classifier {
            check_task(entry("task").unwrap_or("detect"))?;
        }
        let size = entry("imgsz").and_then(pair).map(|[height, width]| [width, height]);
        let is_ultralytics = entry("task").is_some();
        let mut hints = Self { size, is_ultralytics, is_classifier, form: picture.form, ..Self::default() };
        hints.task = entry("task").map(str::to_owned);
        hints.keypoint_shape = entry("kpt_shape").and_then(pair);
        if let Some(path) = path {
            hints.nearby_label_files = ["txt", "names"].map(|suffix| path.with_extension(suffix)).into();
            hints.nearby_label_files.extend(["labels.txt", "classes.txt"].map(|name| path.with_file_name(name)));
            if picture.name == "pixel_values" {
                hints.read_hugging_face(path)?;
            }
        }
        match (&config.labels, entry("names")) {
            (Some(Labels::Names(list)), _) => hints.names = Some(ClassNames::new(list.clone(), "the setting `labels`")),
            (Some(Labels::File(path)), _) => {
                let mut other_readings = labels::read_file(path)?;
                let list = other_readings.remove(0);
                hints.names = Some(ClassNames { list, other_readings, origin: path.to_string_lossy().into() });
            }
            (None, Some(text)) => {
                let unreadable =
                    || LoadError::Setting("the class names in its metadata cannot be read: set `labels`".into());
                let list = Some(text)
                    .filter(|text| text.len() as u64 <= labels::MAX_TEXT_BYTES)
                    .and_then(labels::parse)
                    .ok_or_else(unreadable)?;
                hints.names = Some(ClassNames::new(list, "its metadata"));
            }
            (None, None) => {}
        }
        Ok(hints)
    }

    fn read_hugging_face(&mut self, model: &Path) -> Result<(), LoadError> {
        if let Some(config) = read_json(model, "config.json")? {
            self.model_type = config["model_type"].as_str().map(str::to_owned);
            let pairs = config["id2label"].as_object().into_iter().flatten();
            let pairs = pairs.filter_map(|(id, name)| Some((id.parse().ok()?, name.as_str()?.to_owned())));
            self.names = labels::from_pairs(pairs.collect()).map(|list| ClassNames::new(list, "config.json"));
        }
        let Some(processor) = read_json(model, "preprocessor_config.json")? else { return Ok(()) };
        let size = &processor["size"];
        let side = |key: &str| {
            [&size[key], &size["shortest_edge"], size].iter().find_map(|side| side.as_u64()?.try_into().ok())
        };
        self.size = side("width").zip(side("height")).map(Into::into).or(self.size);
        let factor = processor["rescale_factor"].as_f64().map(|factor| (factor * 255.0) as f32);
        self.pixel_max = if processor["do_rescale"] == false { Some(255.0) } else { factor };
        let triple = |key: &str| match serde_json::from_value::<Vec<f32>>(processor[key].clone()).ok()?[..] {
            [grey] => Some([grey; 3]),
            ref colours => colours.try_into().ok(),
        };
        self.mean_and_std = match processor["do_normalize"].as_bool() {
            Some(true) => triple("image_mean").zip(triple("image_std")).map(Into::into),
            Some(false) => Some([[0.0; 3], [1.0; 3]]),
            None => None,
        };
        Ok(())
    }
}

/// A file beside the model, or one folder up when the model is in the hub's usual `onnx` folder.
fn read_json(model: &Path, name: &str) -> Result<Option<Value>, LoadError> {
    let above = model.parent().filter(|folder| folder.ends_with("onnx"));
    let Some(path) =
        [Some(model), above].into_iter().flatten().map(|at| at.with_file_name(name)).find(|path| path.exists())
    else {
        return Ok(None);
    };
    serde_json::from_str(&labels::read_text(&path)?).map_err(|error| LoadError::companion(&path, error))
}

/// Two numbers, or one that stands for both.
fn pair(text: &str) -> Option<[usize; 2]> {
    let side = |value: &Value| value.as_str()?.parse().ok();
    match literal::parse(text.get(..64).unwrap_or(text))? {
        Value::Array(sides) => Some([side(sides.first()?)?, side(sides.last()?)?]),
        square => Some([side(&square)?; 2]),
    }
}

fn check_task(task: &str) -> Result<(), LoadError> {
    match task {
        "semantic" => Err(LoadError::NotDetector(
            "this is a semantic segmentation model, which does not tell objects apart. Train and export one that does: \
             `yolo segment train ...`, then `yolo export model=best.pt format=onnx`"
                .into(),
        )),
        "classify" => Err(misplaced_classifier()),
        _ => Ok(()),
    }
}

pub(super) fn misplaced_classifier() -> LoadError {
    LoadError::NotDetector(
        "this is a classifier, not a detector. Name it as a camera's `classifier`, or try it with --family classifier"
            .into(),
    )
}
