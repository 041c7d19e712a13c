//! End-to-end tests: vision.
