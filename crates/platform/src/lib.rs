//! Reads and sets the board. Everything goes through a [`Tree`], so a folder can stand in for `/`.

mod clocks;
mod gpu;
pub mod nvpmodel;
mod probe;
mod profile;
mod sensors;
mod tree;

pub use clocks::{ClockCaps, SavedCap};
pub use gpu::set_gpu_power_limit;
pub use profile::{GpuClocks, Profile};
pub use sensors::{SIMULATED_MARKER, Sensors, csi_sensors, reset_reason};
pub use tree::Tree;
