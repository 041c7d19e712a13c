//! ONNX files to a static graph and a detector contract, and the CPU engine.

pub mod contract;
pub mod cpu;
pub mod decode;
pub mod detr;
mod error;
mod form;
pub mod graph;
mod load;
mod lower;
mod model;
mod onnx;
pub mod probe;
pub mod published;
pub mod quantise;
#[cfg(test)]
mod real_models;
mod runtime;
pub mod thumbnail;
mod warning;

pub use error::LoadError;
pub use form::InputForm;
pub use model::Model;
pub use onnx::writer::{Attribute, OnnxWriter};
pub use warning::Warning;
