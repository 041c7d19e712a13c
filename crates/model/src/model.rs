//! A loaded model.

use linewatch_core::config::model::Family;

use crate::contract::Contract;
use crate::form::InputForm;
use crate::graph::Graph;
use crate::runtime::Precomputed;

/// A model, checked and ready for an engine.
#[derive(Clone)]
pub struct Model {
    /// The network, for one picture.
    pub graph: Graph,
    /// What it expects and gives.
    pub contract: Contract,
    /// The SHA-256 of the file, followed by any external weights, in hexadecimal.
    pub digest: String,
    /// The kind of model.
    pub family: Family,
    /// The version of ONNX's operators that the file uses.
    pub opset: i64,
    /// The file's own suppression was cut off, and the engine's takes its place.
    pub tail_removed: bool,
    /// How the file itself takes its picture. The graph and [`Self::onnx`] start with whatever adapts to that.
    pub form: InputForm,
    /// How many times the graph computes each picture, to fill a fixed batch.
    pub(crate) copies: usize,
    pub(crate) precomputed: Precomputed,
    pub(crate) onnx: Vec<u8>,
}

impl Model {
    /// The file's own nodes as a self-contained ONNX model, with the graph's input and outputs as 32-bit floats.
    pub fn onnx(&self) -> &[u8] {
        &self.onnx
    }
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
