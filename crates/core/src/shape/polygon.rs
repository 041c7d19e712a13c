//! The geometry of closed lines. Clockwise is as it looks in a picture, whose y runs down.

use super::Position;
use crate::geometry::BoundingBox;

pub fn edges(polygon: &[Position]) -> impl Iterator<Item = (Position, Position)> {
    polygon.iter().copied().zip(polygon.iter().copied().cycle().skip(1))
}

/// Twice the area of a triangle, positive if its corners are in clockwise order.
pub fn turn(a: Position, b: Position, c: Position) -> f32 {
    (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
}

pub fn distance(from: Position, to: Position) -> f32 {
    (to[0] - from[0]).hypot(to[1] - from[1])
}

/// Positive if the polygon runs clockwise.
pub fn signed_area(polygon: &[Position]) -> f32 {
    edges(polygon).map(|(from, to)| turn(polygon[0], from, to)).sum::<f32>() / 2.0
}

pub fn bounds(points: &[Position]) -> BoundingBox {
    let [x1, x2] = extent(points.iter().map(|point| point[0]));
    let [y1, y2] = extent(points.iter().map(|point| point[1]));
    BoundingBox { x1, y1, x2, y2 }
}

/// The point of a box that is nearest to `point`. An outline of closely spaced points is cropped by this.
pub fn nearest_in(bounds: BoundingBox, [x, y]: Position) -> Position {
    [x.max(bounds.x1).min(bounds.x2), y.max(bounds.y1).min(bounds.y2)]
}

fn extent(values: impl Iterator<Item = f32>) -> [f32; 2] {
    values.fold([f32::MAX, f32::MIN], |[low, high], value| [low.min(value), high.max(value)])
}

/// Douglas and Peucker's method, with a wider tolerance where that would leave more than `most` points.
pub fn simplify(polygon: &[Position], tolerance: f32, most: usize) -> Vec<Position> {
    let Some(&first) = polygon.first() else { return Vec::new() };
    let closed = [polygon, &[first]].concat();
    // Each point with the largest tolerance at which it is still kept.
    let mut ranked = vec![(0, f32::INFINITY)];
    let mut spans = vec![(0, polygon.len(), f32::INFINITY)];
    while let Some((from, to, ceiling)) = spans.pop() {
        let gaps = (from + 1..to).map(|index| (index, distance_to_segment(closed[index], closed[from], closed[to])));
        if let Some((index, gap)) = gaps.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, gap)| *gap > tolerance) {
            let rank = gap.min(ceiling);
            ranked.push((index, rank));
            spans.extend([(from, index, rank), (index, to, rank)]);
        }
    }
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.truncate(most);
    ranked.sort_by_key(|(index, _)| *index);
    ranked.into_iter().map(|(index, _)| polygon[index]).collect()
}

fn distance_to_segment(point: Position, from: Position, to: Position) -> f32 {
    let across = to[0] - from[0];
    let down = to[1] - from[1];
    let along = (point[0] - from[0]) * across + (point[1] - from[1]) * down;
    let share = (along / (across * across + down * down).max(f32::MIN_POSITIVE)).clamp(0.0, 1.0);
    distance(point, [from[0] + share * across, from[1] + share * down])
}

/// Andrew's monotone chain.
fn convex_hull(points: &[Position]) -> Vec<Position> {
    let mut sorted = points.to_vec();
    sorted.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
    let half = |points: &mut dyn Iterator<Item = &Position>| {
        let mut chain: Vec<Position> = Vec::new();
        for &point in points {
            while chain.last_chunk().is_some_and(|&[a, b]| turn(a, b, point) <= 0.0) {
                chain.pop();
            }
            chain.push(point);
        }
        chain.pop();
        chain
    };
    [half(&mut sorted.iter()), half(&mut sorted.iter().rev())].concat()
}

/// The narrowest rectangle around the points, clockwise, with a long side first.
///
/// The rectangle of least area is more usual, but a right triangle has two, and noise would choose between them.
pub fn narrowest_rectangle(points: &[Position]) -> Option<[Position; 4]> {
    let hull = convex_hull(points);
    let along_edge = |(from, to): (Position, Position)| {
        let length = distance(from, to);
        let cos = (to[0] - from[0]) / length;
        let sin = (to[1] - from[1]) / length;
        let offsets = hull.iter().map(|point| [point[0] - from[0], point[1] - from[1]]);
        let [start, end] = extent(offsets.clone().map(|[x, y]| x * cos + y * sin));
        let [near, far] = extent(offsets.map(|[x, y]| y * cos - x * sin));
        let corners = [[start, near], [end, near], [end, far], [start, far]];
        let place =
            |[along, across]: Position| [from[0] + along * cos - across * sin, from[1] + along * sin + across * cos];
        (far - near, corners.map(place))
    };
    let rectangles = edges(&hull).filter(|(from, to)| from != to).map(along_edge);
    rectangles.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, corners)| corners)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_simplified_outline_stays_within_its_tolerance_and_its_limit() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20 {
            let count = random.usize(3..300);
            let point = |index| {
                let (sin, cos) = (index as f32 / count as f32 * std::f32::consts::TAU).sin_cos();
                let radius = 50.0 + random.f32() * 2.0;
                [radius * cos, radius * sin]
            };
            let outline: Vec<_> = (0..count).map(point).collect();
            let simple = simplify(&outline, 1.0, count);
            for &point in &outline {
                assert!(edges(&simple).any(|(from, to)| distance_to_segment(point, from, to) <= 1.0));
            }
            let few = simplify(&outline, 0.0, 24);
            assert!(few.len() <= 24 && signed_area(&few) > 0.9 * signed_area(&outline), "{few:?}");
        }
    }

    #[test]
    fn points_that_enclose_nothing_are_no_trouble() {
        assert!(simplify(&[], 1.0, 8).is_empty());
        assert_eq!(simplify(&[[1.0, 1.0]; 5], 1.0, 8), [[1.0, 1.0]]);
        assert_eq!(signed_area(&[]), 0.0);
        assert_eq!(narrowest_rectangle(&[]), None);
        assert_eq!(narrowest_rectangle(&[[1.0, 1.0]; 5]), None);
    }
}
