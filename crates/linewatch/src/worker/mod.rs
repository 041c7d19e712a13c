//! The vision worker: cameras to detections.
