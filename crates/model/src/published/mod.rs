//! Networks that are published only as weights, each built into an ordinary ONNX file. The loader knows none of them.

pub mod backbone;
pub mod detr;
mod dinov2;
mod layers;
mod resnet;
mod weights;

pub use weights::WeightsError;
