//! End-to-end tests: power.
