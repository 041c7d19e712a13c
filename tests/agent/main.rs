//! End-to-end tests: agent.
