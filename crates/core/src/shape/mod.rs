//! What a model tells of an object beyond its box: a mask, key points or a rotated box.

mod join;
mod mask;
mod measure;
pub(crate) mod polygon;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::mask::MaskGrid;
pub use self::measure::{Measurements, Unit};
use crate::geometry::BoundingBox;

/// The most points of a published outline.
pub const MAX_OUTLINE_POINTS: usize = 128;
/// The most key points of one object.
pub const MAX_KEYPOINTS: usize = 256;
/// The lowest score of a key point that counts as seen.
pub const KEYPOINT_SEEN: f32 = 0.5;

/// `[x, y]` in pixels, from the picture's top left corner.
pub type Position = [f32; 2];

/// An object's shape, in the upright source picture's pixels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Shape {
    /// From a segmentation model.
    Mask {
        /// The mask's largest outline, as `[x, y]` points in clockwise order.
        outline: Vec<Position>,
        /// The mask's area in square pixels, without its holes.
        area: f32,
    },
    /// From a pose model.
    Pose {
        /// `[x, y, score]` for each key point, in the model's order. One that scores under 0.5 is taken as hidden.
        keypoints: Vec<[f32; 3]>,
    },
    /// From an oriented-box model.
    Rotated {
        /// The rotated box's corners, as `[x, y]` points in clockwise order. They may lie outside the picture.
        corners: [Position; 4],
    },
}

/// The shape that a detector gives its objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShapeKind {
    /// Only a box.
    #[default]
    Plain,
    /// [`Shape::Mask`].
    Mask,
    /// [`Shape::Pose`], with this many key points.
    Pose(usize),
    /// [`Shape::Rotated`].
    Rotated,
}

impl std::fmt::Display for ShapeKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Plain => formatter.write_str("plain boxes"),
            Self::Mask => formatter.write_str("masks"),
            Self::Pose(count) => write!(formatter, "{count} key points"),
            Self::Rotated => formatter.write_str("rotated boxes"),
        }
    }
}

impl Shape {
    /// The part of a mask inside `crop`, with as few of its outline's points as stay within `tolerance` pixels of
    /// the others. There is none if that encloses nothing.
    pub fn from_outline(outline: &[Position], area: f32, crop: BoundingBox, tolerance: f32) -> Option<Self> {
        let cropped: Vec<_> = outline.iter().map(|&point| polygon::nearest_in(crop, point)).collect();
        let area = area * polygon::signed_area(&cropped) / polygon::signed_area(outline);
        let outline = polygon::simplify(&cropped, tolerance, MAX_OUTLINE_POINTS);
        (polygon::signed_area(&outline) > 0.0 && area.is_normal() && area > 0.0).then_some(Self::Mask { outline, area })
    }

    /// The closed line around the object. Key points have none.
    pub fn polygon(&self) -> Option<&[Position]> {
        match self {
            Self::Mask { outline, .. } => Some(outline),
            Self::Rotated { corners } => Some(corners),
            Self::Pose { .. } => None,
        }
    }

    /// The upright box around [`Self::polygon`].
    pub fn bounds(&self) -> Option<BoundingBox> {
        self.polygon().map(polygon::bounds)
    }

    /// Where a key point is, if the object has it and it was seen.
    pub fn keypoint(&self, index: usize) -> Option<Position> {
        let Self::Pose { keypoints } = self else { return None };
        let &[x, y, score] = keypoints.get(index)?;
        (score >= KEYPOINT_SEEN).then_some([x, y])
    }

    /// Multiplies every position by `factors`, adds `offset`, and rounds to the tenth of a pixel that is published.
    pub fn transform(&mut self, factors: [f32; 2], offset: [f32; 2]) {
        let apply = |point: &mut [f32]| {
            for ((at, factor), shift) in point.iter_mut().zip(factors).zip(offset) {
                *at = to_tenths(*at * factor + shift);
            }
        };
        match self {
            Self::Mask { outline, area } => {
                outline.iter_mut().for_each(|point| apply(point));
                *area = to_tenths(*area * (factors[0] * factors[1]).abs());
            }
            Self::Pose { keypoints } => keypoints.iter_mut().for_each(|point| apply(point)),
            Self::Rotated { corners } => corners.iter_mut().for_each(|point| apply(point)),
        }
    }
}

pub(crate) fn to_tenths(value: f32) -> f32 {
    // Adding zero turns -0.0 into 0.0.
    (value * 10.0).round() / 10.0 + 0.0
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::detection::Detection;

    #[test]
    fn each_shape_is_published_beside_the_box_and_read_back() {
        let triangle = vec![[0.0, 0.0], [4.0, 0.0], [0.0, 4.0]];
        let corners = [[1.0, 0.0], [2.0, 1.0], [1.0, 2.0], [0.0, 1.0]];
        for (shape, mut expected) in [
            (None, json!({})),
            (Some(Shape::Mask { outline: triangle.clone(), area: 8.0 }), json!({"outline": triangle, "area": 8.0})),
            (Some(Shape::Pose { keypoints: vec![[1.0, 2.0, 0.5]] }), json!({"keypoints": [[1.0, 2.0, 0.5]]})),
            (Some(Shape::Rotated { corners }), json!({"corners": corners})),
        ] {
            let detection = Detection { shape, ..Detection::new("nut", 0.5, [0.0, 0.0, 4.0, 4.0].into()) };
            expected["label"] = json!("nut");
            expected["score"] = json!(0.5);
            expected["box"] = json!([0.0, 0.0, 4.0, 4.0]);
            assert_eq!(json!(detection), expected);
            assert_eq!(serde_json::from_str::<Detection>(&expected.to_string()).unwrap(), detection);
        }
    }

    #[test]
    fn a_shape_moves_and_grows_with_its_box_but_a_key_points_score_stays() {
        let moved = |shape| {
            let mut found = Detection { shape: Some(shape), ..Detection::new("nut", 0.5, [0.0, 0.0, 4.0, 4.0].into()) };
            found.transform([2.0, 3.0], [10.0, 20.04]);
            assert_eq!(found.bounds, [10.0, 20.0, 18.0, 32.0].into());
            found.shape.unwrap()
        };
        assert_eq!(
            moved(Shape::Mask { outline: vec![[0.0, 0.0], [4.0, 0.0], [0.0, 4.0]], area: 8.0 }),
            Shape::Mask { outline: vec![[10.0, 20.0], [18.0, 20.0], [10.0, 32.0]], area: 48.0 }
        );
        let pose = moved(Shape::Pose { keypoints: vec![[1.0, 2.0, 0.75], [1.0, 1.0, 0.25]] });
        assert_eq!(pose, Shape::Pose { keypoints: vec![[12.0, 26.0, 0.75], [12.0, 23.0, 0.25]] });
        assert_eq!([0, 1, 2].map(|index| pose.keypoint(index)), [Some([12.0, 26.0]), None, None]);
    }
}
