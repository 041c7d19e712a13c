//! A user's ONNX file, unmodified, to everything that an engine needs.

use std::path::{Path, PathBuf};

use linewatch_core::config::model::{MAX_INPUT_SIDE, ModelConfig};
use rten_onnx::onnx::{GraphProto, ModelProto};
use sha2::{Digest, Sha256};

use crate::contract::{self, Hints, Input, anomaly};
use crate::cpu::{CpuEngine, preprocess};
use crate::form::{PictureInput, batch};
use crate::graph::{Graph, Tensor};
use crate::lower::{self, LoweredNetwork};
use crate::onnx::{self, INPUT_NAME, Port, tensor};
use crate::probe::{self, ProbePicture};
use crate::runtime::{Precomputed, Runtime};
use crate::{LoadError, Model};

/// The side of an input that the export leaves free and nothing else settles.
const USUAL_SIDE: usize = 640;
const USUAL_CLASSIFIER_SIDE: usize = 224;
/// The oldest opset whose operators the lowering knows.
const OLDEST_OPSET: i64 = 9;
/// Twenty times the work of the largest real-time detectors at 1280 pixels.
const MAX_FLOPS: u64 = 20_000_000_000_000;

impl Model {
    /// Loads the file that `config` names, or the one ONNX file in the folder that it names.
    pub fn load(config: &ModelConfig) -> Result<Self, LoadError> {
        let path = Self::file_of(&config.path)?;
        Self::build(onnx::read(&path)?, Some(&path), config)
    }

    /// The file that [`Self::load`] reads for this path.
    pub fn file_of(path: &Path) -> Result<PathBuf, LoadError> {
        if path.is_dir() { file_in(path) } else { Ok(path.to_owned()) }
    }

    /// Loads a model that has no files beside it. The `path` in `config` is not used.
    pub fn from_bytes(bytes: &[u8], config: &ModelConfig) -> Result<Self, LoadError> {
        Self::build(bytes.to_vec(), None, config)
    }

    fn build(bytes: Vec<u8>, path: Option<&Path>, config: &ModelConfig) -> Result<Self, LoadError> {
        let mut header = onnx::parse(&bytes)?;
        let mut external =
            tensor::External { model: path, total: bytes.len() as u64, digest: Sha256::new_with_prefix(bytes) };
        let opset = onnx::opset(&header.opset_import);
        let Some(mut source) = header.graph.take().filter(|_| opset > 0) else {
            return Err(LoadError::NotOnnx("the ONNX file is truncated: it has no graph or no opset".into()));
        };
        if opset < OLDEST_OPSET {
            return Err(LoadError::NotDetector(format!(
                "its opset {opset} is too old. Export it with opset 11 or later"
            )));
        }
        let (picture, extras) = PictureInput::find(&source)?;
        let mut hints = Hints::gather(&header.metadata_props, path, &picture, config)?;
        hints.is_anomaly = anomaly::has_score_output(&source);
        let size = input_size(&picture, &hints, config)?;
        external.read_into(&mut source)?;
        let digest = format!("{:x}", external.digest.finalize());
        let mut loader = Loader { header, opset, picture, extras, size, hints, config, digest };
        if loader.hints.is_anomaly {
            loader.prepare_anomaly_model(&mut source)?;
        }
        match loader.picture.form.batch {
            1 => loader.assemble(source, 1),
            batch => loader.assemble_fixed_batch(source, batch),
        }
    }

    /// Whether both give the same outputs for the probe picture.
    fn agrees_with(&self, reference: &Self) -> bool {
        let picture = ProbePicture::new(&reference.contract.input);
        let outputs = |model| CpuEngine::new(model, Default::default()).ok()?.outputs(&picture.frame()).ok();
        self.contract == reference.contract
            && outputs(self)
                .zip(outputs(reference))
                .is_some_and(|(given, wanted)| probe::compare(&self.contract, &wanted, &given).is_ok())
    }
}

/// All that is known of a file but its nodes and weights.
struct Loader<'a> {
    header: ModelProto,
    opset: i64,
    picture: PictureInput,
    extras: Vec<Port>,
    /// The input's width and height.
    size: [usize; 2],
    hints: Hints,
    config: &'a ModelConfig,
    digest: String,
}

impl Loader<'_> {
    /// Feeds every input of the file from the engines' one, for a batch of `copies`, and lowers the result.
    fn lower(&self, source: &mut GraphProto, copies: usize) -> Result<LoweredNetwork, LoadError> {
        let [width, height] = self.size;
        for extra in &self.extras {
            let value = fixed_value(extra, copies, self.size)?;
            source.initializer.push(tensor::encode(&extra.name, &value, extra.element));
        }
        source.node.splice(..0, self.picture.adapter(copies));
        lower::lower(source, self.opset, INPUT_NAME, &[1, 3, height, width])
    }

    /// anomalib leaves the input's size free and scales the picture itself. At that size it is scaled only once.
    fn prepare_anomaly_model(&mut self, source: &mut GraphProto) -> Result<(), LoadError> {
        anomaly::choose_outputs(source);
        if self.picture.size == [None; 2] && self.config.input_size.is_none() {
            let graph = self.lower(&mut source.clone(), self.picture.form.batch)?.graph;
            let inner = anomaly::inner_size(&graph).filter(|size| size.iter().all(|&side| side <= MAX_INPUT_SIDE));
            self.size = inner.unwrap_or(self.size);
        }
        Ok(())
    }

    fn assemble(&self, mut source: GraphProto, copies: usize) -> Result<Model, LoadError> {
        let LoweredNetwork { graph, tail_removed, precomputed, .. } = self.lower(&mut source, copies)?;
        if graph.flops() > MAX_FLOPS {
            return Err(LoadError::TooLarge(format!(
                "it is over the limit of {} GFLOP a picture",
                MAX_FLOPS / 1_000_000_000
            )));
        }
        let onnx = onnx::runnable(&self.header, source, &graph)?;
        let run = |input: &Input| {
            run_on_probe_picture(&onnx, &precomputed, &graph, input)
                .map_err(|problem| LoadError::NotDetector(format!("the CPU engine cannot run it: {problem}")))
        };
        let (family, contract) = contract::infer(&graph, &self.hints, self.config, &run)?;
        let digest = self.digest.clone();
        let form = self.picture.form;
        Ok(Model { graph, contract, digest, family, opset: self.opset, tail_removed, form, copies, precomputed, onnx })
    }

    fn assemble_fixed_batch(&self, mut source: GraphProto, batch: usize) -> Result<Model, LoadError> {
        let LoweredNetwork { graph, tail_removed, values, .. } = self.lower(&mut source.clone(), batch)?;
        source.output = graph.outputs.iter().map(|&output| onnx::tensor_info(&graph[output].name, None)).collect();
        drop(graph);
        let mut filled = source.clone();
        batch::keep_first_picture(&mut filled, &values, batch)?;
        let filled = self.assemble(filled, batch)?;
        batch::shrink_to_one_picture(&mut source, &values, batch);
        let shrunk = self.assemble(source, 1).ok().filter(|shrunk| shrunk.agrees_with(&filled));
        Ok(Model { tail_removed, ..shrunk.unwrap_or(filled) })
    }
}

/// The outputs of a network whose contract is not settled yet. They have the graph's shapes.
fn run_on_probe_picture(
    onnx: &[u8],
    precomputed: &Precomputed,
    graph: &Graph,
    input: &Input,
) -> Result<Vec<Tensor>, Box<dyn std::error::Error>> {
    let picture = preprocess(&ProbePicture::new(input).frame(), input)?;
    let results = Runtime::load(onnx, precomputed, false)?.run(Some(&picture))?;
    let outputs: Vec<_> = results.into_iter().map(|(tensor, _)| tensor).collect();
    if !outputs.iter().map(|output| &output.shape).eq(graph.outputs.iter().map(|&output| &graph[output].shape)) {
        return Err("its outputs are of other shapes than the file implies".into());
    }
    Ok(outputs)
}

fn file_in(folder: &Path) -> Result<PathBuf, LoadError> {
    if let Some(usual) =
        ["model.onnx", "onnx/model.onnx"].iter().map(|name| folder.join(name)).find(|path| path.is_file())
    {
        return Ok(usual);
    }
    let paths = std::fs::read_dir(folder)?.filter_map(|entry| Some(entry.ok()?.path()));
    match &paths
        .filter(|path| path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("onnx")))
        .collect::<Vec<_>>()[..]
    {
        [only] => Ok(only.clone()),
        found => Err(LoadError::NotOnnx(format!("this folder holds {} ONNX files. Name one file", found.len()))),
    }
}

fn input_size(picture: &PictureInput, hints: &Hints, config: &ModelConfig) -> Result<[usize; 2], LoadError> {
    let usual = if hints.is_classifier { USUAL_CLASSIFIER_SIDE } else { USUAL_SIDE };
    let [width, height] = config.input_size.or(hints.size).unwrap_or([usual; 2]);
    let size @ [width, height] = [picture.size[0].unwrap_or(width), picture.size[1].unwrap_or(height)];
    if config.input_size.is_some_and(|wanted| wanted != size) {
        return Err(LoadError::Setting(format!(
            "its input is fixed at {width}x{height}, so `input_size` cannot change it"
        )));
    }
    if size.iter().any(|side| !(1..=MAX_INPUT_SIDE).contains(side)) {
        return Err(LoadError::TooLarge(format!(
            "an input of {width}x{height} is outside the limit of 1 to {MAX_INPUT_SIDE} pixels a side"
        )));
    }
    Ok(size)
}

/// What a further input is given, so that boxes come out in input pixels and no part of the picture is masked.
fn fixed_value(port: &Port, batch: usize, [width, height]: [usize; 2]) -> Result<Tensor, LoadError> {
    match (port.name.as_str(), &port.shape[..]) {
        ("orig_target_sizes", _) => Ok(Tensor::from_ints(&[batch, 2], [width as i64, height as i64].repeat(batch))),
        ("pixel_mask", &[_, lines, columns]) if lines.max(columns) <= Some(MAX_INPUT_SIDE) => {
            let lines = lines.unwrap_or(height);
            let columns = columns.unwrap_or(width);
            let shape = [batch, lines, columns];
            let count = onnx::checked_elements(&shape).map_err(|error| LoadError::TooLarge(error.to_string()))?;
            Ok(Tensor::from_ints(&shape, vec![1; count]))
        }
        _ => {
            Err(LoadError::NotDetector(format!("this is no detector of a known kind: it has the further input {port}")))
        }
    }
}
