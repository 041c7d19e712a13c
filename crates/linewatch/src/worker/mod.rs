//! The vision worker: cameras to detections.

pub mod protocol;
