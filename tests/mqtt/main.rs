//! End-to-end tests: mqtt.
