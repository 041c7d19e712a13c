//! Networks that are published only as weights, each built into an ordinary ONNX file. The loader knows none of them.

pub mod detr;
mod weights;

pub use weights::WeightsError;
