//! The adapters between the agent and the world outside it.

pub mod mqtt;
pub mod page;
pub mod power;
pub mod update;
