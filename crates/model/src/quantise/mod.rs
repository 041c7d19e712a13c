//! Rewrites a model in the QDQ form, so that its convolutions multiply in INT8.
//!
//! `groups` finds the maps that must share their 256 levels, and `rewrite` adds the nodes that round to them. Each
//! map's range comes from the user's pictures, and the groups that move the results most are left as they are.

mod difference;
mod groups;
mod opset;
mod rewrite;

use std::path::Path;

pub use difference::Pairing;
use linewatch_core::detector::{Task, Thresholds};
use rten_onnx::onnx::{GraphProto, ModelProto, StringStringEntryProto};
use sha2::Digest;

use self::groups::Group;
use self::rewrite::Levels;
use crate::Attribute::Int;
use crate::decode::decode;
use crate::graph::Tensor;
use crate::onnx::{self, Splice, tensor};
use crate::runtime::Runtime;
use crate::{LoadError, Model};

/// How far the best rows may move, as the root of the mean square of their scores' changes and of 1 - IoU.
const TOLERANCE: f32 = 0.025;
/// The pictures on which each group's own error is measured.
const TRIAL_PICTURES: usize = 6;

/// Why a model cannot be quantised.
#[derive(Debug, thiserror::Error)]
pub enum QuantiseError {
    /// Its file cannot be read.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// It is of a kind that cannot be.
    #[error("{0}")]
    Unsuited(String),
    /// The CPU runtime failed on it.
    #[error("the CPU engine cannot run it: {0}")]
    Runtime(String),
}

/// A quantised model.
#[derive(Debug)]
pub struct Quantised {
    /// The ONNX file.
    pub onnx: Vec<u8>,
    /// The convolutions that multiply in INT8.
    pub layers: usize,
    /// Their share of the network's operations.
    pub share: f32,
    /// The convolutions that are left as they were, since rounding their inputs moves the results too far.
    pub sensitive: Vec<String>,
}

/// A model that can be quantised, once pictures are at hand.
pub struct Quantiser<'a> {
    model: &'a Model,
    /// The user's file, whose inputs, outputs and metadata the result keeps.
    file: ModelProto,
    groups: Vec<Group>,
}

impl<'a> Quantiser<'a> {
    /// `model` was loaded from `path`.
    pub fn open(model: &'a Model, path: &Path) -> Result<Self, QuantiseError> {
        let path = Model::file_of(path)?;
        Self::new(model, &onnx::read(&path)?, Some(&path))
    }

    /// `model` was loaded from these bytes.
    pub fn from_bytes(model: &'a Model, bytes: &[u8]) -> Result<Self, QuantiseError> {
        Self::new(model, bytes, None)
    }

    fn new(model: &'a Model, bytes: &[u8], path: Option<&Path>) -> Result<Self, QuantiseError> {
        if model.graph.is_quantised() {
            return Err(QuantiseError::Unsuited("it is quantised already. Start from the original".into()));
        }
        if model.contract.head.task() == Task::Anomaly {
            let why =
                "its limit was set for its present numbers, and good parts would not show that it still finds defects";
            return Err(QuantiseError::Unsuited(format!("an anomaly model is not quantised: {why}")));
        }
        let mut file = onnx::parse(bytes)?;
        let mut external = tensor::External { model: path, total: bytes.len() as u64, digest: Digest::new() };
        external.read_into(file.graph.get_or_insert_default())?;
        opset::raise(&mut file, &model.graph)?;
        let mut runnable = onnx::parse(model.onnx())?;
        let groups = groups::find(runnable.graph.get_or_insert_default(), &model.graph);
        if groups.is_empty() {
            let least = groups::MIN_INPUT_CHANNELS;
            return Err(QuantiseError::Unsuited(format!(
                "INT8 would gain nothing: none of its convolutions has FP32 weights and {least} or more input channels. \
                 If it is an FP16 export, quantise the FP32 one"
            )));
        }
        Ok(Self { model, file, groups })
    }

    /// Calibrates on `inputs`, which are pictures as [`preprocess`](crate::cpu::preprocess) gives them. With
    /// `is_symmetric` every zero point is 0, which TensorRT needs and which wastes about a bit.
    pub fn quantise(mut self, inputs: &[Tensor], is_symmetric: bool) -> Result<Quantised, QuantiseError> {
        tracing::info!("measuring the ranges on {} pictures", inputs.len());
        let Measured { ranges, trials } = self.measure(inputs)?;
        let levelled = self.groups.iter().zip(ranges);
        let mut chosen: Vec<_> =
            levelled.filter_map(|(group, range)| Some((group, Levels::covering(range, is_symmetric)?))).collect();
        let sensitive = self.take_out_sensitive(&mut chosen, &trials)?;
        if chosen.is_empty() {
            return Err(QuantiseError::Unsuited("none of its layers keeps its results in INT8".into()));
        }

        rewrite::round(self.file.graph.get_or_insert_default(), &chosen)?;
        // Labels from a file or a folder beside the original would be lost.
        if !self.file.metadata_props.iter().any(|entry| entry.key.as_deref() == Some("names")) {
            let labels: Vec<&str> = self.model.contract.labels.iter().map(|label| &**label).collect();
            let value = serde_json::to_string(&labels).ok();
            self.file.metadata_props.push(StringStringEntryProto { key: Some("names".into()), value });
        }
        Ok(Quantised {
            onnx: self.file.write_buf().map_err(LoadError::damaged)?,
            layers: chosen.iter().map(|(group, _)| group.layers.len()).sum(),
            share: chosen.iter().map(|(group, _)| group.flops).sum::<u64>() as f32 / self.model.graph.flops() as f32,
            sensitive,
        })
    }

    fn measure<'i>(&self, inputs: &'i [Tensor]) -> Result<Measured<'i>, QuantiseError> {
        let runtime = self.runtime_with(|graph| {
            let mut splice = Splice::new("range");
            for value in self.groups.iter().flat_map(|group| &group.sources) {
                for reduction in ["ReduceMin", "ReduceMax"] {
                    let extreme = splice.node(reduction, &[value], &[("keepdims", Int(0))]);
                    graph.output.push(onnx::tensor_info(&extreme, None));
                }
            }
            graph.node.extend(splice.nodes);
            Ok(())
        })?;
        let mut ranges = vec![[0.0_f32; 2]; self.groups.len()];
        let mut trials = Vec::new();
        for input in inputs {
            let mut outputs = run(&runtime, input)?;
            let extremes = outputs.split_off(self.model.graph.outputs.len());
            let mut extremes = extremes.iter().map(|extreme| extreme.to_floats()[0]);
            for (group, [low, high]) in self.groups.iter().zip(&mut ranges) {
                for extreme in extremes.by_ref().take(2 * group.sources.len()) {
                    *low = low.min(extreme);
                    *high = high.max(extreme);
                }
            }
            let found = decode(&self.model.contract, &outputs, Thresholds::default()).candidates;
            trials.push(Trial { input, outputs, interest: found.iter().map(|object| object.score).sum() });
            trials.sort_by(|a, b| b.interest.total_cmp(&a.interest));
            trials.truncate(TRIAL_PICTURES);
        }
        Ok(Measured { ranges, trials })
    }

    /// Takes out the groups that cost the most accuracy for their work, and gives the names of their layers.
    fn take_out_sensitive(
        &self,
        chosen: &mut Vec<(&Group, Levels)>,
        trials: &[Trial<'_>],
    ) -> Result<Vec<String>, QuantiseError> {
        let together = self.squared_error(chosen, trials)?;
        tracing::debug!("with every layer in INT8, the error is {}", together.sqrt());
        if together <= TOLERANCE.powi(2) {
            return Ok(Vec::new());
        }
        tracing::info!("finding the sensitive layers, in {} trials", chosen.len());
        let mut errors = Vec::new();
        for entry in chosen.drain(..) {
            let error = self.squared_error(&[entry], trials)?;
            tracing::debug!("{}: {} in {} MFLOP", entry.0.layers[0].name, error.sqrt(), entry.0.flops / 1_000_000);
            errors.push((entry, error));
        }
        let cost = |((group, _), error): &((&Group, Levels), f32)| error / group.flops as f32;
        errors.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        // Rounding errors are nearly independent, so their squares add up.
        let mut left = TOLERANCE.powi(2);
        let mut sensitive = Vec::new();
        for (entry, error) in errors {
            if error <= left {
                left -= error;
                chosen.push(entry);
            } else {
                sensitive.extend(entry.0.layers.iter().map(|layer| layer.name.clone()));
            }
        }
        sensitive.sort();
        Ok(sensitive)
    }

    fn squared_error(&self, rounded: &[(&Group, Levels)], trials: &[Trial<'_>]) -> Result<f32, QuantiseError> {
        let runtime = self.runtime_with(|graph| rewrite::round(graph, rounded))?;
        let mut total = 0.0;
        for trial in trials {
            total += difference::squared_error(&self.model.contract, &trial.outputs, &run(&runtime, trial.input)?);
        }
        Ok(total / trials.len().max(1) as f32)
    }

    fn runtime_with(
        &self,
        change: impl FnOnce(&mut GraphProto) -> Result<(), LoadError>,
    ) -> Result<Runtime, QuantiseError> {
        let mut changed = onnx::parse(self.model.onnx())?;
        change(changed.graph.get_or_insert_default())?;
        let onnx = changed.write_buf().map_err(LoadError::damaged)?;
        Runtime::load(&onnx, &self.model.precomputed, true).map_err(|error| QuantiseError::Runtime(error.to_string()))
    }
}

struct Measured<'i> {
    /// The least and the largest number of each group.
    ranges: Vec<[f32; 2]>,
    trials: Vec<Trial<'i>>,
}

/// A picture, with the original's outputs for it.
struct Trial<'i> {
    input: &'i Tensor,
    outputs: Vec<Tensor>,
    /// The sum of its objects' scores.
    interest: f32,
}

fn run(runtime: &Runtime, input: &Tensor) -> Result<Vec<Tensor>, QuantiseError> {
    let outputs = runtime.run(Some(input)).map_err(|error| QuantiseError::Runtime(error.to_string()))?;
    Ok(outputs.into_iter().map(|(tensor, _)| tensor).collect())
}

/// Runs both models on `inputs`, and pairs what they find.
pub fn compare(
    original: &Model,
    quantised: &Model,
    thresholds: Thresholds,
    inputs: &[Tensor],
) -> Result<Pairing, QuantiseError> {
    let [before, after] = [original, quantised].map(|model| {
        let runtime = Runtime::load(model.onnx(), &model.precomputed, true);
        let runtime = runtime.map_err(|error| QuantiseError::Runtime(error.to_string()))?;
        let found = |input| Ok(decode(&model.contract, &run(&runtime, input)?, thresholds).candidates);
        inputs.iter().map(found).collect::<Result<Vec<_>, QuantiseError>>()
    });
    let mut pairing = Pairing::default();
    before?.iter().zip(&after?).for_each(|(before, after)| pairing.add(before, after));
    Ok(pairing)
}
