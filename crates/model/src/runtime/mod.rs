//! rten, with its values turned into ours and its panics into errors.
//!
//! Its threads are Rayon's, which sleep when they have no work.

mod workarounds;

use std::panic::{AssertUnwindSafe, catch_unwind};

use rten::{LoadErrorKind, ModelOptions, Value, ValueView};
use rten_onnx::onnx::{DataType, ModelProto};
use rten_tensor::prelude::*;

pub(crate) use self::workarounds::Precomputed;
use crate::graph::{Tensor, TensorData};

#[derive(Debug, thiserror::Error)]
pub(crate) enum RuntimeError {
    /// The runtime lacks an operator, or a variant of it.
    #[error("{0}")]
    Operator(String),
    #[error("{0}")]
    Other(String),
}

pub(crate) struct Runtime(rten::Model);

impl Runtime {
    /// Loads a model with one input or none. Optimising pays only if it runs more than once.
    pub fn load(onnx: &[u8], precomputed: &Precomputed, optimise: bool) -> Result<Self, RuntimeError> {
        let onnx = with_workarounds(onnx, precomputed)?;
        let mut options = ModelOptions::with_all_ops();
        options.enable_optimization(optimise).prepack_weights(optimise);
        guarded(|| {
            options.load(onnx).map(Self).map_err(|error| match error.kind() {
                LoadErrorKind::OperatorInvalid => RuntimeError::Operator(error.to_string()),
                _ => other(error),
            })
        })
    }

    /// Gives each output with the type that it had.
    pub fn run(&self, input: Option<&Tensor>) -> Result<Vec<(Tensor, DataType)>, RuntimeError> {
        let input = input.map(|tensor| (&tensor.shape, tensor.to_floats()));
        let view = input.as_ref().map(|(shape, data)| ValueView::from_shape(shape, data)).transpose().map_err(other)?;
        let inputs = self.0.input_ids().iter().copied().zip(view.map(Into::into)).collect();
        guarded(|| self.0.run(inputs, self.0.output_ids(), None).map_err(other))?.into_iter().map(convert).collect()
    }
}

fn with_workarounds(onnx: &[u8], precomputed: &Precomputed) -> Result<Vec<u8>, RuntimeError> {
    let mut model = ModelProto::parse_buf(onnx).map_err(other)?;
    let graph = model.graph.get_or_insert_default();
    if workarounds::apply(graph, precomputed).map_err(|error| RuntimeError::Operator(error.to_string()))? {
        return model.write_buf().map_err(other);
    }
    drop(model);
    Ok(onnx.to_vec())
}

fn other(error: impl std::fmt::Display) -> RuntimeError {
    RuntimeError::Other(error.to_string())
}

fn guarded<T>(work: impl FnOnce() -> Result<T, RuntimeError>) -> Result<T, RuntimeError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(other("the CPU runtime failed on it")))
}

fn convert(value: Value) -> Result<(Tensor, DataType), RuntimeError> {
    fn ints<T: Copy + Into<i64>>(tensor: &rten_tensor::Tensor<T>) -> Tensor {
        Tensor::from_ints(tensor.shape(), tensor.iter().map(|&int| int.into()).collect::<Vec<_>>())
    }
    Ok(match value {
        Value::FloatTensor(tensor) => (
            Tensor { shape: tensor.shape().to_vec(), data: TensorData::Float(tensor.into_data().into()) },
            DataType::FLOAT,
        ),
        Value::Int32Tensor(tensor) => (ints(&tensor), DataType::INT32),
        Value::Int8Tensor(tensor) => (ints(&tensor), DataType::INT8),
        Value::UInt8Tensor(tensor) => (ints(&tensor), DataType::UINT8),
        _ => return Err(RuntimeError::Operator("its result is not a tensor".into())),
    })
}
