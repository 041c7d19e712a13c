//! The agent: the process that holds all state and keeps reporting.
