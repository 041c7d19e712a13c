//! An object's shape, as rules use it: to place an anchor, and to measure.

use std::sync::Arc;

use linewatch_core::config::limits::{Limits, Scale};
use linewatch_core::detection::{BoundingBox, Detection, FrameDetections};
use linewatch_core::shape::{Measurements, Shape};

use crate::geometry::EDGE;
use crate::region::Region;
use crate::vector::Vector;

/// What turns a frame's pixels into fractions and into millimetres.
#[derive(Debug, Clone, Copy)]
pub struct FrameScale {
    /// The top left corner of the region that is analysed.
    pub origin: Vector,
    /// Its width and height.
    pub size: Vector,
    pub mm_per_pixel: Option<f32>,
}

impl FrameScale {
    pub fn of(frame: &FrameDetections, region: Region, scale: Option<Scale>) -> Self {
        let (origin, size) = region.in_pixels(frame.width, frame.height);
        Self { origin, size, mm_per_pixel: scale.and_then(|scale| scale.mm_per_pixel_at(frame.width, frame.height)) }
    }

    fn in_fractions(self, pixel: [f32; 2]) -> Vector {
        (Vector::from(pixel) - self.origin).in_units(self.size)
    }
}

/// An object's box and shape in one frame, in pixels.
#[derive(Debug, Clone)]
pub struct Figure {
    bounds: BoundingBox,
    shape: Option<Arc<Shape>>,
    scale: FrameScale,
}

impl Figure {
    pub fn new(found: &Detection, scale: FrameScale) -> Self {
        Self { bounds: found.bounds, shape: found.shape.clone().map(Arc::new), scale }
    }

    /// Whether it is clear of the picture's edge, which would cut its measurements short.
    pub fn is_whole(&self) -> bool {
        let BoundingBox { x1, y1, x2, y2 } = self.bounds;
        let corners = [[x1, y1], [x2, y2]].map(|corner| self.scale.in_fractions(corner));
        corners.iter().flat_map(|corner| [corner.x, corner.y]).all(|at| (EDGE..1.0 - EDGE).contains(&at))
    }

    /// Where a key point is, in fractions of the picture, unless it is hidden.
    pub fn keypoint(&self, index: usize) -> Option<Vector> {
        Some(self.scale.in_fractions(self.shape.as_ref()?.keypoint(index)?))
    }

    /// Whether it passes a rule's `within` and `outside`. What cannot be measured is outside its limits.
    pub fn passes(&self, [within, outside]: [Option<Limits>; 2]) -> bool {
        let keeps = |limits: Limits| limits.check(self.bounds, self.shape.as_deref(), self.scale.mm_per_pixel).is_ok();
        within.is_none_or(keeps) && !outside.is_some_and(keeps)
    }

    /// What the events of a rule with these limits tell: nothing, if it has none and the camera has no scale.
    pub fn measurements(&self, [within, outside]: [Option<Limits>; 2]) -> Option<Measurements> {
        let limits = outside.or(within).or(self.scale.mm_per_pixel.map(|_| Limits::default()))?;
        Some(limits.measure(self.bounds, self.shape.as_deref(), self.scale.mm_per_pixel))
    }
}
