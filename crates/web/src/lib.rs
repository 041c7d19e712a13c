//! The HTTP side of the agent.

pub mod metrics;
