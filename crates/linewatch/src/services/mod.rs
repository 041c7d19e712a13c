//! The adapters between the agent and the outside. Each knows the agent only by its `Handle`, follows its own table
//! of the configuration, and can be replaced without touching the store or a camera.

pub mod mqtt;
pub mod page;
pub mod plc;
pub mod power;
pub mod status;
pub mod update;
