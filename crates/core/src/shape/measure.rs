//! An object's area, length, width and angle.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Position, Shape, polygon};
use crate::geometry::BoundingBox;

/// The unit of a length. An area is in its square.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// The source's pixels, on a camera without a `scale`.
    #[default]
    Px,
    /// Millimetres.
    Mm,
}

impl std::fmt::Display for Unit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Px => "px",
            Self::Mm => "mm",
        })
    }
}

/// What was measured of an object. What its shape does not tell is left out.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Measurements {
    /// The unit of `length` and `width`. `area` is in its square.
    pub unit: Unit,
    /// The area of its mask, or else of its box.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub area: Option<f32>,
    /// The long side of the narrowest rectangle around it, or the distance between two key points.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<f32>,
    /// The short side of that rectangle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<f32>,
    /// The direction of its length, in degrees clockwise from level: -90 to 90, or -180 to 180 between key points.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub angle: Option<f32>,
}

impl Measurements {
    /// Measures an object. With key points, its length and angle run `between` two of them.
    pub fn of(bounds: BoundingBox, shape: Option<&Shape>, between: [usize; 2], mm_per_pixel: Option<f32>) -> Self {
        let upright = Self { area: Some(bounds.area()), ..Self::default() };
        let in_pixels = match shape {
            None => upright.with_sides(bounds.x2 - bounds.x1, bounds.y2 - bounds.y1),
            Some(Shape::Rotated { corners }) => Self::of_rectangle(*corners),
            Some(Shape::Mask { outline, area }) => {
                let around = polygon::narrowest_rectangle(outline).map(Self::of_rectangle);
                Self { area: Some(*area), ..around.unwrap_or_default() }
            }
            Some(pose @ Shape::Pose { .. }) => {
                let ends = pose.keypoint(between[0]).zip(pose.keypoint(between[1]));
                let length = ends.map(|(from, to)| polygon::distance(from, to));
                Self { length, angle: ends.map(|(from, to)| direction(from, to)), ..upright }
            }
        };
        in_pixels.scaled(mm_per_pixel)
    }

    fn of_rectangle([a, b, c, _]: [Position; 4]) -> Self {
        let first = polygon::distance(a, b);
        let second = polygon::distance(b, c);
        let heading = if first >= second { direction(a, b) } else { direction(b, c) };
        let angle = 90.0 - (90.0 - heading).rem_euclid(180.0);
        Self { area: Some(first * second), angle: Some(angle), ..Self::default() }.with_sides(first, second)
    }

    fn with_sides(self, one: f32, other: f32) -> Self {
        Self { length: Some(one.max(other)), width: Some(one.min(other)), ..self }
    }

    fn scaled(self, mm_per_pixel: Option<f32>) -> Self {
        let factor = mm_per_pixel.unwrap_or(1.0);
        Self {
            unit: if mm_per_pixel.is_some() { Unit::Mm } else { Unit::Px },
            area: self.area.map(|area| to_five_digits(area * factor * factor)),
            length: self.length.map(|length| to_five_digits(length * factor)),
            width: self.width.map(|width| to_five_digits(width * factor)),
            angle: self.angle.map(super::to_tenths),
        }
    }
}

fn direction(from: Position, to: Position) -> f32 {
    (to[1] - from[1]).atan2(to[0] - from[0]).to_degrees()
}

/// Limits are judged by the rounded figure, so that a published one never contradicts its verdict.
fn to_five_digits(value: f32) -> f32 {
    format!("{value:.4e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOX: BoundingBox = BoundingBox { x1: 10.0, y1: 10.0, x2: 30.0, y2: 60.0 };

    fn figures(measured: Measurements) -> [Option<f32>; 4] {
        [measured.area, measured.length, measured.width, measured.angle]
    }

    #[test]
    fn a_bar_and_a_notched_bar_measure_the_same_at_any_angle() {
        for degrees in (-355..360).step_by(17) {
            let (sin, cos) = (degrees as f32).to_radians().sin_cos();
            let turned = |[x, y]: Position| [300.0 + x * cos - y * sin, 200.0 + x * sin + y * cos];
            let corners = [[80.0, 0.0], [80.0, 20.0], [0.0, 20.0], [0.0, 0.0]].map(turned);
            let outline = [&corners[..], &[turned([40.0, 10.0])]].concat();
            for shape in [Shape::Rotated { corners }, Shape::Mask { outline, area: 1600.0 }] {
                let measured = Measurements::of(BOX, Some(&shape), [0, 1], Some(0.5));
                let angle = 90 - (90_i32 - degrees).rem_euclid(180);
                assert_eq!(measured.unit, Unit::Mm);
                assert_eq!(figures(measured)[..3], [400.0, 40.0, 10.0].map(Some), "{degrees}");
                assert_eq!((measured.angle.unwrap() - angle as f32).rem_euclid(180.0), 0.0, "{degrees}");
                assert!(measured.angle.unwrap().abs() <= 90.0);
            }
        }
    }

    #[test]
    fn a_plain_box_has_no_angle_and_a_hidden_key_point_gives_no_length() {
        assert_eq!(figures(Measurements::of(BOX, None, [0, 1], None)), [Some(1000.0), Some(50.0), Some(20.0), None]);
        let pose = Shape::Pose { keypoints: vec![[20.0, 50.0, 0.9], [0.0, 0.0, 0.1], [20.0, 20.0, 0.9]] };
        let between = |ends| figures(Measurements::of(BOX, Some(&pose), ends, None));
        assert_eq!(between([0, 2]), [Some(1000.0), Some(30.0), None, Some(-90.0)]);
        assert_eq!(between([2, 0])[3], Some(90.0));
        assert_eq!(between([0, 1]), [Some(1000.0), None, None, None]);
    }
}
