//! What a detector finds in a frame.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::anomaly::{Anomaly, HeatMap};
use crate::shape::{Shape, to_tenths};
use crate::time::Timestamp;

/// A rectangle in the upright source picture's pixels, written as `[x1, y1, x2, y2]`.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(from = "[f32; 4]", into = "[f32; 4]")]
pub struct BoundingBox {
    /// Left edge.
    pub x1: f32,
    /// Top edge.
    pub y1: f32,
    /// Right edge.
    pub x2: f32,
    /// Bottom edge.
    pub y2: f32,
}

impl BoundingBox {
    /// The area, which is zero for an inverted box.
    pub fn area(&self) -> f32 {
        (self.x2 - self.x1).max(0.0) * (self.y2 - self.y1).max(0.0)
    }

    /// Its middle, as `[x, y]`.
    pub fn centre(&self) -> [f32; 2] {
        [self.x1.midpoint(self.x2), self.y1.midpoint(self.y2)]
    }

    /// Intersection over union, from 0 to 1.
    pub fn iou(&self, other: &Self) -> f32 {
        let shared = Self {
            x1: self.x1.max(other.x1),
            y1: self.y1.max(other.y1),
            x2: self.x2.min(other.x2),
            y2: self.y2.min(other.y2),
        }
        .area();
        let union = self.area() + other.area() - shared;
        if union > 0.0 { shared / union } else { 0.0 }
    }
}

impl From<[f32; 4]> for BoundingBox {
    fn from([x1, y1, x2, y2]: [f32; 4]) -> Self {
        Self { x1, y1, x2, y2 }
    }
}

impl From<BoundingBox> for [f32; 4] {
    fn from(bounds: BoundingBox) -> Self {
        [bounds.x1, bounds.y1, bounds.x2, bounds.y2]
    }
}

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

/// A classifier's answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// The class name.
    pub label: Arc<str>,
    /// The classifier's confidence, from 0 to 1.
    pub score: f32,
}

impl Verdict {
    /// The label of an object that the classifier should have judged and could not.
    pub const UNSURE: &str = "unsure";

    /// The verdict on such an object. No class got a score, so its own is 0.
    pub fn unsure() -> Self {
        Self { label: Self::UNSURE.into(), score: 0.0 }
    }

    /// Whether it is [`Self::UNSURE`].
    pub fn is_unsure(&self) -> bool {
        &*self.label == Self::UNSURE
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iou_of_overlapping_disjoint_and_empty_boxes() {
        let square = BoundingBox::from([0.0, 0.0, 2.0, 2.0]);
        assert_eq!(square.iou(&[1.0, 0.0, 3.0, 2.0].into()), 1.0 / 3.0);
        assert_eq!(square.iou(&[3.0, 3.0, 4.0, 4.0].into()), 0.0);
        assert_eq!(BoundingBox::default().iou(&BoundingBox::default()), 0.0);
    }
}
