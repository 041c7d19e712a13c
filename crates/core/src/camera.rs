//! The state of a camera.
