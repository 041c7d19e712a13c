//! What a detector finds in a frame.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::anomaly::{Anomaly, HeatMap};
pub use crate::geometry::BoundingBox;
use crate::shape::{Shape, to_tenths};
use crate::time::Timestamp;
pub use crate::verdict::Verdict;

/// One object.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Detection {
    /// The class name.
    pub label: Arc<str>,
    /// The model's confidence, from 0 to 1.
    pub score: f32,
    /// Where it is.
    #[serde(rename = "box")]
    pub bounds: BoundingBox,
    /// What the camera's classifier made of its crop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// Its mask, key points or rotated box, if the model gives those.
    #[serde(flatten)]
    pub shape: Option<Shape>,
}

impl Detection {
    /// An object without a verdict or a shape.
    pub fn new(label: impl Into<Arc<str>>, score: f32, bounds: BoundingBox) -> Self {
        Self { label: label.into(), score, bounds, verdict: None, shape: None }
    }

    /// Takes its box and shape to another picture: multiplies each position by `factors`, adds `offset`, and rounds
    /// to the tenth of a pixel that is published.
    pub fn transform(&mut self, factors: [f32; 2], offset: [f32; 2]) {
        let edges = <[f32; 4]>::from(self.bounds);
        self.bounds = [0, 1, 2, 3].map(|edge| to_tenths(edges[edge] * factors[edge % 2] + offset[edge % 2])).into();
        self.shape.iter_mut().for_each(|shape| shape.transform(factors, offset));
    }
}

/// Everything found in one frame: a line of `linewatch detect`, and the payload of a `detections` topic.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FrameDetections {
    /// When the frame was taken.
    pub time: Timestamp,
    /// The frame's number in its source, counted from 0.
    pub frame: u64,
    /// The upright picture's width in pixels.
    pub width: u32,
    /// The upright picture's height in pixels.
    pub height: u32,
    /// The objects, best score first.
    pub detections: Vec<Detection>,
    /// The judgement of the whole picture, if the camera's model is an anomaly model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anomaly: Option<Anomaly>,
    /// One for each picture, region or crop that an anomaly model found defective.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub heat_maps: Vec<HeatMap>,
}

impl FrameDetections {
    /// A frame with these objects, that no anomaly model has judged.
    pub fn new(time: Timestamp, frame: u64, (width, height): (u32, u32), detections: Vec<Detection>) -> Self {
        Self { time, frame, width, height, detections, anomaly: None, heat_maps: Vec::new() }
    }
}
