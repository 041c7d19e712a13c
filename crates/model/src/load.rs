//! A user's ONNX file, unmodified, to everything that an engine needs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use linewatch_core::config::model::{Family, MAX_INPUT_SIDE, ModelConfig};
use rten_onnx::onnx::GraphProto;
use sha2::{Digest, Sha256};

use crate::contract::{self, Contract, Hints};
use crate::graph::{Graph, Tensor};
use crate::onnx::{self, Port, tensor};
use crate::{LoadError, lower};

/// The side of an input that the export leaves free and nothing else settles.
const USUAL_SIDE: usize = 640;
const USUAL_CLASSIFIER_SIDE: usize = 224;
/// The oldest opset whose operators the lowering knows.
const OLDEST_OPSET: i64 = 9;
/// Twenty times the work of the largest real-time detectors at 1280 pixels.
const MAX_FLOPS: u64 = 20_000_000_000_000;

/// A detector, checked and ready for an engine.
#[derive(Clone)]
pub struct Model {
    /// The network, for one picture.
    pub graph: Graph,
    /// What it expects and gives.
    pub contract: Contract,
    /// The SHA-256 of the file, followed by any external weights, in hexadecimal.
    pub digest: String,
    /// The kind of detector.
    pub family: Family,
    /// The version of ONNX's operators that the file uses.
    pub opset: i64,
    /// The file's own suppression was cut off, and the engine's takes its place.
    pub tail_removed: bool,
    onnx: Vec<u8>,
}

impl std::fmt::Debug for Model {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Model")
            .field("family", &self.family)
            .field("digest", &self.digest)
            .finish_non_exhaustive()
    }
}

impl Model {
    /// Loads the file that `config` names, or the one ONNX file in the folder that it names.
    pub fn load(config: &ModelConfig) -> Result<Self, LoadError> {
        let path = if config.path.is_dir() { file_in(&config.path)? } else { config.path.clone() };
        Self::build(onnx::read(&path)?, Some(&path), config)
    }

    /// Loads a model that has no files beside it. The `path` in `config` is not used.
    pub fn from_bytes(bytes: &[u8], config: &ModelConfig) -> Result<Self, LoadError> {
        Self::build(bytes.to_vec(), None, config)
    }

    /// The file's own nodes as a self-contained ONNX model, with the graph's input and outputs as 32-bit floats.
    pub fn onnx(&self) -> &[u8] {
        &self.onnx
    }

    fn build(bytes: Vec<u8>, path: Option<&Path>, config: &ModelConfig) -> Result<Self, LoadError> {
        let mut header = onnx::parse(&bytes)?;
        let mut external =
            tensor::External { model: path, total: bytes.len() as u64, digest: Sha256::new_with_prefix(bytes) };
        let opset = lower::opset(&header.opset_import);
        let Some(mut source) = header.graph.take().filter(|_| opset > 0) else {
            return Err(LoadError::NotOnnx("the ONNX file is truncated: it has no graph or no opset".into()));
        };
        if opset < OLDEST_OPSET {
            return Err(LoadError::NotDetector(format!(
                "its opset {opset} is too old. Export it with opset 11 or later"
            )));
        }
        let (picture, extras) = inputs(&source)?;
        let hints = Hints::gather(&header.metadata_props, path, &picture.name, config)?;
        let [width, height] = input_size(&picture, &hints, config)?;
        for extra in extras {
            source.initializer.push(tensor::encode(&extra.name, &fixed_value(&extra, width, height)?, extra.element));
        }
        external.read_into(&mut source)?;
        let lower::LoweredNetwork { graph, tail_removed } =
            lower::lower(&source, opset, &picture.name, &[1, 3, height, width])?;
        if graph.flops() > MAX_FLOPS {
            return Err(LoadError::TooLarge(format!(
                "it is over the limit of {} GFLOP a picture",
                MAX_FLOPS / 1_000_000_000
            )));
        }
        let (family, contract) = contract::infer(&graph, &hints, config)?;
        let onnx = onnx::runnable(header, source, &picture, &graph)?;
        Ok(Self {
            graph,
            contract,
            digest: format!("{:x}", external.digest.finalize()),
            family,
            opset,
            tail_removed,
            onnx,
        })
    }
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

/// The input that takes the picture, and the others.
fn inputs(source: &GraphProto) -> Result<(Port, Vec<Port>), LoadError> {
    let weights: HashSet<_> = source.initializer.iter().filter_map(|tensor| tensor.name.as_deref()).collect();
    let mut ports: Vec<Port> =
        source.input.iter().map(Port::new).filter(|port| !weights.contains(port.name.as_str())).collect();
    let is_picture =
        |port: &Port| matches!(port.shape[..], [_, Some(3) | None, _, _]) && tensor::is_float(port.element);
    let Some(picture) = ports.iter().position(is_picture).map(|index| ports.remove(index)) else {
        let list: Vec<_> = ports.iter().take(6).map(Port::to_string).collect();
        return Err(LoadError::NotDetector(format!(
            "this is no detector of a known kind: none of its inputs ({}) is a picture of floats, [batch, 3, height, width]",
            list.join(", ")
        )));
    };
    match picture.shape[0] {
        Some(batch @ 2..) => Err(LoadError::NotDetector(format!(
            "it was exported for a fixed batch of {batch}. Export it with a batch of 1, or a free one: either runs at any batch size"
        ))),
        _ => Ok((picture, ports)),
    }
}

fn input_size(picture: &Port, hints: &Hints, config: &ModelConfig) -> Result<[usize; 2], LoadError> {
    let usual = if hints.is_classifier { USUAL_CLASSIFIER_SIDE } else { USUAL_SIDE };
    let [width, height] = config.input_size.or(hints.size).unwrap_or([usual; 2]);
    let size @ [width, height] = [picture.shape[3].unwrap_or(width), picture.shape[2].unwrap_or(height)];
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
fn fixed_value(port: &Port, width: usize, height: usize) -> Result<Tensor, LoadError> {
    match (port.name.as_str(), &port.shape[..]) {
        ("orig_target_sizes", _) => Ok(Tensor::from_ints(&[1, 2], [width as i64, height as i64])),
        ("pixel_mask", &[_, lines, columns]) if lines.max(columns) <= Some(MAX_INPUT_SIDE) => {
            let lines = lines.unwrap_or(height);
            let columns = columns.unwrap_or(width);
            Ok(Tensor::from_ints(&[1, lines, columns], vec![1; lines * columns]))
        }
        _ => {
            Err(LoadError::NotDetector(format!("this is no detector of a known kind: it has the further input {port}")))
        }
    }
}
