//! One shape from two views of an object, such as its pieces on both sides of a seam.

use super::{MaskGrid, Position, Shape, polygon};
use crate::geometry::BoundingBox;

/// The cells along the longer side of the grid on which two masks are joined.
const CELLS: f32 = 256.0;

impl Shape {
    /// The shape that covers both. Of each key point, it takes the one with the better score.
    pub fn join(&self, other: &Self) -> Self {
        let joined = match (self, other) {
            (Self::Mask { outline, area }, Self::Mask { outline: other_outline, area: other_area }) => {
                join_masks([outline, other_outline], area + other_area)
            }
            (Self::Rotated { corners }, Self::Rotated { corners: others }) => {
                polygon::narrowest_rectangle(&[*corners, *others].concat()).map(|corners| Self::Rotated { corners })
            }
            (Self::Pose { keypoints }, Self::Pose { keypoints: others }) => {
                let better = |(own, other): (&[f32; 3], &[f32; 3])| if other[2] > own[2] { *other } else { *own };
                Some(Self::Pose { keypoints: keypoints.iter().zip(others).map(better).collect() })
            }
            _ => None,
        };
        let mut joined = joined.unwrap_or_else(|| self.clone());
        joined.transform([1.0; 2], [0.0; 2]);
        joined
    }
}

/// `areas` is the sum of the masks' own.
fn join_masks(outlines: [&[Position]; 2], areas: f32) -> Option<Shape> {
    let crop @ BoundingBox { x1, y1, x2, y2 } = polygon::bounds(&outlines.concat());
    let cell = Some((x2 - x1).max(y2 - y1) / CELLS).filter(|cell| cell.is_normal() && *cell > 0.0)?;
    let [columns, lines] = [x2 - x1, y2 - y1].map(|side| (side / cell) as usize + 1);
    let mut values = vec![-1.0; columns * lines];
    for (line, values) in values.chunks_mut(columns).enumerate() {
        for outline in outlines {
            for &[from, to] in crossings(outline, y1 + (line as f32 + 0.5) * cell).as_chunks().0 {
                let [from, to] = [from, to].map(|x| (((x - x1) / cell).round() as usize).min(columns));
                values[from.min(to)..to].fill(1.0);
            }
        }
    }
    let (outline, area) = MaskGrid { values: &values, columns, origin: [x1, y1], cell: [cell; 2], crop }.trace();
    // Outlines do not show holes, so the whole is taken to have the same share of them as the pieces.
    let solid = areas / outlines.map(polygon::signed_area).iter().sum::<f32>();
    Shape::from_outline(&outline, area * if solid.is_finite() { solid } else { 1.0 }, crop, cell)
}

/// Where the outline crosses the height `y`, from left to right.
fn crossings(outline: &[Position], y: f32) -> Vec<f32> {
    let crossing = polygon::edges(outline).filter(|(from, to)| (from[1] > y) != (to[1] > y));
    let mut places: Vec<_> =
        crossing.map(|(from, to)| from[0] + (y - from[1]) / (to[1] - from[1]) * (to[0] - from[0])).collect();
    places.sort_by(f32::total_cmp);
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    fn corners([x1, y1, x2, y2]: [f32; 4]) -> [Position; 4] {
        [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]
    }

    #[test]
    fn two_arms_make_one_angle_whose_shared_corner_counts_once() {
        let arm = |bounds| Shape::Mask { outline: corners(bounds).into(), area: 2000.0 };
        let joined = arm([100.0, 50.0, 200.0, 70.0]).join(&arm([100.0, 50.0, 120.0, 150.0]));
        let Shape::Mask { outline, area } = &joined else { panic!("{joined:?}") };
        assert!((area - 3600.0).abs() < 36.0 && (polygon::signed_area(outline) - 3600.0).abs() < 72.0, "{joined:?}");
        assert!(joined.bounds().unwrap().iou(&[100.0, 50.0, 200.0, 150.0].into()) > 0.99);
    }

    #[test]
    fn rotated_boxes_and_key_points_are_joined_too() {
        let piece = |bounds| Shape::Rotated { corners: corners(bounds) };
        let whole = piece([0.0, 0.0, 60.0, 10.0]).join(&piece([40.0, 0.0, 90.0, 10.0]));
        assert_eq!(whole, piece([0.0, 0.0, 90.0, 10.0]));
        let pose = |keypoints: [[f32; 3]; 2]| Shape::Pose { keypoints: keypoints.into() };
        let whole = pose([[1.0, 1.0, 0.9], [5.0, 1.0, 0.1]]).join(&pose([[4.0, 1.0, 0.2], [9.0, 1.0, 0.8]]));
        assert_eq!(whole, pose([[1.0, 1.0, 0.9], [9.0, 1.0, 0.8]]));
    }
}
