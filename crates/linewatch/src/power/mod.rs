//! The agent's side of power management.
