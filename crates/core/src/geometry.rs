//! A rectangle in a picture, and the limit of a picture's size.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The longest side of a frame, in pixels.
pub const MAX_FRAME_SIDE: u32 = 8192;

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
