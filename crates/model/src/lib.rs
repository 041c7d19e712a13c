//! ONNX files to a static graph and a detector contract, and the CPU engine.

pub mod contract;
pub mod graph;
