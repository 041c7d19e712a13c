//! Points, segments and polygons, in fractions of the picture.

use linewatch_core::config::rules::{Anchor, Point};
use linewatch_core::detection::BoundingBox;

/// The point that represents a box. It is kept just inside the picture, so that a box cut off by the picture's
/// edge is inside a zone drawn along that edge.
pub fn anchor(bounds: BoundingBox, anchor: Anchor) -> Point {
    let y = match anchor {
        Anchor::Center => bounds.y1.midpoint(bounds.y2),
        Anchor::Bottom => bounds.y2,
    };
    [bounds.x1.midpoint(bounds.x2), y].map(|value| value.clamp(1e-4, 1.0 - 1e-4))
}

/// How far a box may jitter, along each axis, without being taken to have moved.
#[derive(Debug, Clone, Copy)]
pub struct Tolerance(Point);

impl Tolerance {
    /// A quarter of the box: more for a tiny one, whose noise is a few pixels whatever its size, and less for
    /// a large one, which would otherwise never get clear of an edge.
    pub fn of(bounds: BoundingBox) -> Self {
        Self([bounds.x2 - bounds.x1, bounds.y2 - bounds.y1].map(|side| (side / 4.0).clamp(0.015, 0.05)))
    }

    fn scale(self, point: Point) -> Point {
        [point[0] / self.0[0], point[1] / self.0[1]]
    }

    /// Whether `point` is within this tolerance of the polygon's outline.
    pub fn reaches(self, point: Point, polygon: &[Point]) -> bool {
        let point = self.scale(point);
        edges(polygon).any(|(from, to)| {
            let from = self.scale(from);
            let to = self.scale(to);
            let edge = minus(to, from);
            let offset = minus(point, from);
            let along = (dot(offset, edge) / dot(edge, edge).max(f32::MIN_POSITIVE)).clamp(0.0, 1.0);
            let gap = minus(offset, edge.map(|value| value * along));
            dot(gap, gap) <= 1.0
        })
    }

    /// The distance of `point` from the endless line through two points, in tolerances: positive on the forward side.
    pub fn distance(self, point: Point, [from, to]: [Point; 2]) -> f32 {
        let edge = self.scale(minus(to, from));
        cross(self.scale(minus(point, from)), edge) / dot(edge, edge).sqrt().max(f32::MIN_POSITIVE)
    }
}

/// Whether a step that changes sides passes between the segment's ends.
pub fn passes_between(before: Point, after: Point, [from, to]: [Point; 2]) -> bool {
    let step = minus(after, before);
    cross(step, minus(from, before)) * cross(step, minus(to, before)) <= 0.0
}

/// Whether `point` is inside, by the parity of the edges to its right.
pub fn contains(polygon: &[Point], [x, y]: Point) -> bool {
    let is_to_the_right =
        |&([x1, y1], [x2, y2]): &(Point, Point)| (y1 > y) != (y2 > y) && x < x1 + (y - y1) / (y2 - y1) * (x2 - x1);
    edges(polygon).filter(is_to_the_right).count() % 2 == 1
}

fn edges(polygon: &[Point]) -> impl Iterator<Item = (Point, Point)> {
    polygon.iter().copied().zip(polygon.iter().copied().cycle().skip(1))
}

fn minus(a: Point, b: Point) -> Point {
    [a[0] - b[0], a[1] - b[1]]
}

fn dot(a: Point, b: Point) -> f32 {
    a[0] * b[0] + a[1] * b[1]
}

fn cross(a: Point, b: Point) -> f32 {
    a[0] * b[1] - a[1] * b[0]
}
