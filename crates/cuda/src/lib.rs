//! A static graph to fused kernels, replayed as one CUDA graph.
//!
//! `lower` turns the graph into a `program` of launches, with `fuse` generating the code between the hand-written
//! kernels of `kernels/`. `plan` orders the launches and places their buffers, `tune` picks the tiles,
//! `compile` runs NVRTC, and `network` puts the result on the GPU. Everything up to `compile` needs no GPU.

mod attention;
mod background;
mod ceilings;
mod compile;
mod conv;
mod driver;
mod encoding;
mod engine;
mod error;
mod frames;
mod fuse;
mod gate;
mod head;
mod kernel;
mod lower;
mod network;
mod plan;
mod profile;
mod program;
#[cfg(test)]
mod tests;
mod thumbnail;
mod tiled;
mod tune;

pub use background::SelfTuning;
pub use ceilings::Ceilings;
pub use driver::{Device, Gpu};
pub use engine::{CudaEngine, Options};
pub use error::CudaError;
pub use profile::Layer;
pub use program::Stage;
pub use thumbnail::Thumbnailer;
