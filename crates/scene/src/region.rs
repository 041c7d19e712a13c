//! The part of the picture that is analysed.
//!
//! Objects come and go at its edge, and are cut off there. So tracks and rules work in fractions of the region, to
//! which it is the whole picture.

use linewatch_core::config::rules::Point;
use linewatch_core::detection::BoundingBox;
use linewatch_core::tiling::WHOLE_PICTURE;

use crate::vector::Vector;

/// Left, top, right and bottom in fractions of the picture, unless it is all of that.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Region(pub Option<[f32; 4]>);

impl Region {
    /// A rule's points, from fractions of the picture. They may lie beyond 0 and 1.
    pub fn points(self, points: &[Point]) -> Vec<Point> {
        points.iter().map(|&point| self.point(point)).collect()
    }

    /// A box, from fractions of the picture. The crop that it was found in may be a pixel larger than the region.
    pub fn bounds(self, bounds: BoundingBox) -> BoundingBox {
        if self.0.is_none() {
            return bounds;
        }
        let [x1, y1] = self.point([bounds.x1, bounds.y1]);
        let [x2, y2] = self.point([bounds.x2, bounds.y2]);
        [x1, y1, x2, y2].map(|edge| edge.clamp(0.0, 1.0)).into()
    }

    /// Its top left corner and its size, in the pixels of such a picture.
    pub fn in_pixels(self, width: u32, height: u32) -> (Vector, Vector) {
        let [left, top, right, bottom] = self.0.unwrap_or(WHOLE_PICTURE);
        let scaled = |x: f32, y: f32| Vector { x: x * width.max(1) as f32, y: y * height.max(1) as f32 };
        (scaled(left, top), scaled(right - left, bottom - top))
    }

    fn point(self, [x, y]: Point) -> Point {
        let [left, top, right, bottom] = self.0.unwrap_or(WHOLE_PICTURE);
        [(x - left) / (right - left), (y - top) / (bottom - top)]
    }
}
