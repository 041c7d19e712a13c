//! Reads and sets the board. Everything goes through a [`Tree`], so a folder can be used in place of `/`.

mod clock_nodes;
mod clocks;
mod gpu;
pub mod nvpmodel;
mod profile;
mod sampler;
mod sensors;
mod tree;

pub use clocks::{ClockCaps, SavedCap};
pub use gpu::set_gpu_power_limit;
pub use profile::{GpuClocks, Profile};
pub use sensors::{SIMULATED_MARKER, Sensors, csi_sensors, memory, reset_reason};
pub use tree::Tree;
