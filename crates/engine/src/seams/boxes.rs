//! The geometry of boxes.

use linewatch_core::detection::{BoundingBox, Detection};
use linewatch_core::shape::Shape;

/// What two boxes share. It has no area if they are apart.
pub fn intersection(a: BoundingBox, b: BoundingBox) -> BoundingBox {
    BoundingBox { x1: a.x1.max(b.x1), y1: a.y1.max(b.y1), x2: a.x2.min(b.x2), y2: a.y2.min(b.y2) }
}

/// The smallest box around all of these.
pub fn hull(boxes: impl IntoIterator<Item = BoundingBox>) -> BoundingBox {
    let around = |a: BoundingBox, b: BoundingBox| BoundingBox {
        x1: a.x1.min(b.x1),
        y1: a.y1.min(b.y1),
        x2: a.x2.max(b.x2),
        y2: a.y2.max(b.y2),
    };
    boxes.into_iter().reduce(around).unwrap_or_default()
}

pub fn grown(BoundingBox { x1, y1, x2, y2 }: BoundingBox, by: f32) -> BoundingBox {
    [x1 - by, y1 - by, x2 + by, y2 + by].into()
}

/// The share of `inner` that is in `outer`.
pub fn share_inside(inner: BoundingBox, outer: BoundingBox) -> f32 {
    intersection(inner, outer).area() / inner.area().max(f32::MIN_POSITIVE)
}

/// The box around what a window shows of an object. An outline tells that better than a box does, by which slanted
/// parts that lie side by side look alike.
pub fn seen_through(found: &Detection, window: BoundingBox) -> BoundingBox {
    let outline = match &found.shape {
        Some(Shape::Mask { outline, .. }) if !outline.is_empty() => outline.clone(),
        Some(Shape::Rotated { corners }) => corners.to_vec(),
        _ => return intersection(found.bounds, window),
    };
    let edges = <[f32; 4]>::from(window).into_iter().enumerate();
    let inside = edges.fold(outline, |outline, (side, edge)| clip(&outline, side, edge));
    hull(inside.into_iter().map(|[x, y]| [x, y, x, y].into()))
}

/// The part of a polygon on the inner side of a box's left, top, right or bottom edge.
fn clip(polygon: &[[f32; 2]], side: usize, edge: f32) -> Vec<[f32; 2]> {
    let depth = |point: &[f32; 2]| if side < 2 { point[side] - edge } else { edge - point[side - 2] };
    let mut inside = Vec::new();
    for (from, to) in polygon.iter().zip(polygon.iter().cycle().skip(1)) {
        if depth(from) >= 0.0 {
            inside.push(*from);
        }
        if (depth(from) >= 0.0) != (depth(to) >= 0.0) {
            let share = depth(from) / (depth(from) - depth(to));
            inside.push([0, 1].map(|axis| from[axis] + share * (to[axis] - from[axis])));
        }
    }
    inside
}
