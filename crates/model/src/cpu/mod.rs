//! The CPU engine, which is also the reference that every other engine must agree with.

mod preprocess;

use linewatch_core::detection::Detection;
use linewatch_core::detector::{DetectError, Detector, Output, Thresholds};
use linewatch_core::frame::Frame;
pub use preprocess::preprocess;

use crate::Model;
use crate::contract::{Contract, Scores};
use crate::decode::decode;
use crate::graph::Tensor;
use crate::runtime::Runtime;

type Network = Box<dyn FnMut(&Tensor) -> Result<Vec<Tensor>, String> + Send>;

/// Prepares frames and decodes outputs on the CPU, around a network that a general runtime computes.
pub struct CpuEngine {
    network: Network,
    contract: Contract,
    output_shapes: Vec<Vec<usize>>,
    thresholds: Thresholds,
    non_finite: u64,
}

impl CpuEngine {
    /// Runs the network on the CPU too.
    pub fn new(model: &Model, thresholds: Thresholds) -> Result<Self, String> {
        let runtime = Runtime::load(model.onnx(), &model.precomputed, true).map_err(|error| error.to_string())?;
        let network = move |input: &Tensor| match runtime.run(Some(input)) {
            Ok(outputs) => Ok(outputs.into_iter().map(|(tensor, _)| tensor).collect()),
            Err(error) => Err(error.to_string()),
        };
        Ok(Self::around(model, thresholds, Box::new(network)))
    }

    /// Leaves the network to another runtime, which has loaded [`Model::onnx`].
    pub fn around(model: &Model, thresholds: Thresholds, network: Network) -> Self {
        let output_shapes = model.graph.outputs.iter().map(|&output| model.graph[output].shape.clone()).collect();
        Self { network, contract: model.contract.clone(), output_shapes, thresholds, non_finite: 0 }
    }

    /// The graph's outputs for one frame, all as floats.
    pub fn outputs(&mut self, frame: &Frame<'_>) -> Result<Vec<Tensor>, DetectError> {
        let outputs = (self.network)(&preprocess(frame, &self.contract.input)?).map_err(DetectError::Engine)?;
        if !outputs.iter().map(|output| &output.shape).eq(&self.output_shapes) {
            return Err(DetectError::Engine(format!("the outputs are not of the shapes {:?}", self.output_shapes)));
        }
        Ok(outputs)
    }

    fn infer_one(&mut self, frame: &Frame<'_>) -> Result<Output, DetectError> {
        let outputs = self.outputs(frame)?;
        if let Scores::Anomaly(head) = self.contract.head.scores {
            let read = |output: usize| Ok::<_, DetectError>(outputs[output].to_floats());
            let (output, is_finite) = head.judge(&self.contract.input, frame, read)?;
            self.non_finite += u64::from(!is_finite);
            return Ok(output);
        }
        let decoded = decode(&self.contract, &outputs, self.thresholds);
        self.non_finite += decoded.non_finite;
        Ok(decoded.to_output(&self.contract, &outputs, frame))
    }
}

impl Detector for CpuEngine {
    fn detect(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Vec<Detection>>, DetectError> {
        let outputs = self.infer(frames)?;
        Ok(outputs.into_iter().zip(frames).map(|(output, frame)| output.into_detections(frame)).collect())
    }

    fn infer(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Output>, DetectError> {
        frames.iter().map(|frame| self.infer_one(frame)).collect()
    }

    fn max_batch(&self) -> usize {
        1
    }

    fn non_finite_candidates(&self) -> u64 {
        self.non_finite
    }
}
