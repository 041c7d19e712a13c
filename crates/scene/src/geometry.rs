//! Points, segments and polygons, in fractions of the picture.

use linewatch_core::config::rules::{Anchor, Point};
use linewatch_core::detection::BoundingBox;

use crate::vector::Vector;

/// A box this near the picture's edge may show only part of its object.
pub const EDGE: f32 = 0.005;

/// The point that represents a box. It is kept just inside the picture, so that a box cut off by the picture's
/// edge is inside a zone drawn along that edge.
pub fn anchor(bounds: BoundingBox, anchor: Anchor) -> Vector {
    let y = match anchor {
        Anchor::Center => bounds.y1.midpoint(bounds.y2),
        Anchor::Bottom => bounds.y2,
    };
    just_inside(Vector { x: bounds.x1.midpoint(bounds.x2), y })
}

pub fn just_inside(Vector { x, y }: Vector) -> Vector {
    [x, y].map(|value| value.clamp(1e-4, 1.0 - 1e-4)).into()
}

pub fn size(bounds: BoundingBox) -> Vector {
    Vector { x: bounds.x2 - bounds.x1, y: bounds.y2 - bounds.y1 }
}

/// Where the way from `point` in the direction of `heading` is just outside the picture.
pub fn way_out(point: Vector, heading: Vector) -> Vector {
    let steps = |from: f32, step: f32| (if step > 0.0 { 1.0 - from } else { from } + EDGE) / step.abs();
    point + heading * steps(point.x, heading.x).min(steps(point.y, heading.y))
}

/// How far a box may jitter, along each axis, without being taken to have moved.
#[derive(Debug, Clone, Copy)]
pub struct Tolerance(Vector);

impl Tolerance {
    /// A quarter of the box: more for a tiny one, whose noise is a few pixels whatever its size, and less for
    /// a large one, which would otherwise never get clear of an edge.
    pub fn of(bounds: BoundingBox) -> Self {
        let Vector { x, y } = size(bounds);
        Self([x, y].map(|side| (side / 4.0).clamp(0.015, 0.05)).into())
    }

    /// Whether a move is within this tolerance.
    pub fn covers(self, offset: Vector) -> bool {
        offset.in_units(self.0).length() <= 1.0
    }

    /// Whether `point` is within this tolerance of the polygon's outline.
    pub fn reaches(self, point: Vector, polygon: &[Point]) -> bool {
        edges(polygon).any(|(from, to)| {
            let edge = (to - from).in_units(self.0);
            let offset = (point - from).in_units(self.0);
            let along = (offset.dot(edge) / edge.dot(edge).max(f32::MIN_POSITIVE)).clamp(0.0, 1.0);
            (offset - edge * along).length() <= 1.0
        })
    }

    /// The distance of `point` from the endless line through two points, in tolerances: positive on the forward side.
    pub fn distance(self, point: Vector, [from, to]: [Vector; 2]) -> f32 {
        let edge = (to - from).in_units(self.0);
        (point - from).in_units(self.0).cross(edge) / edge.length().max(f32::MIN_POSITIVE)
    }
}

/// Whether a step that changes sides passes between the segment's ends.
pub fn passes_between(before: Vector, after: Vector, [from, to]: [Vector; 2]) -> bool {
    let step = after - before;
    step.cross(from - before) * step.cross(to - before) <= 0.0
}

/// Whether `point` is inside, by the parity of the edges to its right.
pub fn contains(polygon: &[Point], Vector { x, y }: Vector) -> bool {
    let is_to_the_right = |&(from, to): &(Vector, Vector)| {
        (from.y > y) != (to.y > y) && x < from.x + (y - from.y) / (to.y - from.y) * (to.x - from.x)
    };
    edges(polygon).filter(is_to_the_right).count() % 2 == 1
}

pub fn area(polygon: &[Point]) -> f32 {
    edges(polygon).map(|(from, to)| from.cross(to)).sum::<f32>().abs() / 2.0
}

fn edges(polygon: &[Point]) -> impl Iterator<Item = (Vector, Vector)> {
    let corners = polygon.iter().copied().map(Vector::from);
    corners.clone().zip(corners.cycle().skip(1))
}
