//! A camera's `scale`, and limits on what is measured of an object.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::{Point, validate_fractions};
use super::{Problems, Table};
use crate::detection::BoundingBox;
use crate::shape::{MAX_KEYPOINTS, Measurements, Shape, ShapeKind, Unit};

/// The key points between which length and angle are measured, unless others are named.
const FIRST_TWO: [usize; 2] = [0, 1];

/// How large things are in a camera's picture: either `points` and `mm`, or `mm_per_pixel`.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    /// Two marks at the height of the parts, each `[x, y]` from 0 to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub points: Option<[Point; 2]>,
    /// The distance between those marks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.001, max = 1_000_000))]
    pub mm: Option<f32>,
    /// The size of a pixel. Unlike `points`, it is wrong once the resolution changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.000_01, max = 10_000))]
    pub mm_per_pixel: Option<f32>,
}

impl Scale {
    /// The millimetres in a pixel of a picture of this size. Only a table that did not pass validation has none.
    pub fn mm_per_pixel_at(&self, width: u32, height: u32) -> Option<f32> {
        let pixels =
            |[from, to]: [Point; 2]| ((to[0] - from[0]) * width as f32).hypot((to[1] - from[1]) * height as f32);
        self.mm_per_pixel.or_else(|| Some(self.mm? / pixels(self.points?))).filter(|size| size.is_finite())
    }
}

impl Table for Scale {
    fn validate(&self, problems: &mut Problems) {
        match (self.points, self.mm, self.mm_per_pixel) {
            (Some([from, to]), Some(_), None) if from == to => {
                problems.add("points", "the scale's two points are the same");
            }
            (Some(points), Some(_), None) => validate_fractions("the scale", &points, problems),
            (None, None, Some(_)) => {}
            _ => problems.add("", "a scale needs either two `points` and the `mm` between them, or `mm_per_pixel`"),
        }
    }
}

/// Ranges, each `[lowest, highest]`: in millimetres on a camera with a `scale`, and otherwise in pixels.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// The area of the object's mask, or else of its box.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub area: Option<[f32; 2]>,
    /// The long side of the narrowest rectangle around it, or the distance between two key points.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<[f32; 2]>,
    /// The short side of that rectangle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<[f32; 2]>,
    /// The direction of its length, in degrees clockwise from level. `[85, 95]` is upright.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub angle: Option<[f32; 2]>,
    /// The two key points from which to which `length` and `angle` run, counted from 0. By default the first two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub between: Option<[usize; 2]>,
}

/// What a limit is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are the fields of `Limits`")]
pub enum Quantity {
    Area,
    Length,
    Width,
    Angle,
}

impl Quantity {
    /// Its key.
    pub fn name(self) -> &'static str {
        match self {
            Self::Area => "area",
            Self::Length => "length",
            Self::Width => "width",
            Self::Angle => "angle",
        }
    }

    fn of(self, measured: &Measurements) -> Option<f32> {
        match self {
            Self::Area => measured.area,
            Self::Length => measured.length,
            Self::Width => measured.width,
            Self::Angle => measured.angle,
        }
    }

    fn suffix(self, unit: Unit) -> String {
        match self {
            Self::Area => format!(" {unit}²"),
            Self::Length | Self::Width => format!(" {unit}"),
            Self::Angle => "°".into(),
        }
    }
}

/// The first limit that an object does not keep. The messages read well after its label and a colon.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum OutOfLimits {
    /// Its shape does not tell, as when a key point is hidden.
    #[error("its {} could not be measured", .0.name())]
    Unmeasured(Quantity),
    /// It is too small or too large.
    #[error("its {} is {value}{}, not {} to {}", .quantity.name(), .quantity.suffix(*.unit), .range[0], .range[1])]
    Outside {
        /// What was measured.
        quantity: Quantity,
        /// The result.
        value: f32,
        /// The unit of lengths.
        unit: Unit,
        /// The lowest and the highest that pass.
        range: [f32; 2],
    },
}

impl Limits {
    /// Measures an object, between the key points that these limits name.
    pub fn measure(&self, bounds: BoundingBox, shape: Option<&Shape>, mm_per_pixel: Option<f32>) -> Measurements {
        Measurements::of(bounds, shape, self.between.unwrap_or(FIRST_TWO), mm_per_pixel)
    }

    /// Whether an object keeps every limit. `mm_per_pixel` comes from [`Scale::mm_per_pixel_at`].
    pub fn check(
        &self,
        bounds: BoundingBox,
        shape: Option<&Shape>,
        mm_per_pixel: Option<f32>,
    ) -> Result<(), OutOfLimits> {
        let measured = self.measure(bounds, shape, mm_per_pixel);
        // Only key points tell one end of an object from the other.
        let full_turn = if matches!(shape, Some(Shape::Pose { .. })) { 360.0 } else { 180.0 };
        for (quantity, range @ [low, high]) in self.ranges() {
            let value = quantity.of(&measured).ok_or(OutOfLimits::Unmeasured(quantity))?;
            let is_within_when_turned =
                quantity == Quantity::Angle && (value - low).rem_euclid(full_turn) <= high - low;
            if !(low..=high).contains(&value) && !is_within_when_turned {
                return Err(OutOfLimits::Outside { quantity, value, unit: measured.unit, range });
            }
        }
        Ok(())
    }

    /// Reports what cannot be measured of a model's shapes. `key` is that of these limits.
    pub fn check_shapes(&self, key: &str, shapes: ShapeKind, problems: &mut Problems) {
        let has_keypoints = matches!(shapes, ShapeKind::Pose(_));
        if self.between.is_some() || has_keypoints && (self.length.is_some() || self.angle.is_some()) {
            let [from, to] = self.between.unwrap_or(FIRST_TWO);
            check_keypoint(key, from.max(to), shapes, problems);
        }
        if self.angle.is_some() && shapes == ShapeKind::Plain {
            let message =
                "the model gives plain boxes, which have no angle: that takes masks, key points or rotated boxes";
            problems.add(&format!("{key}.angle"), message);
        }
        if self.width.is_some() && has_keypoints {
            let message = "the model gives key points, which have no width: use `length` and `between`";
            problems.add(&format!("{key}.width"), message);
        }
    }

    fn ranges(&self) -> impl Iterator<Item = (Quantity, [f32; 2])> {
        let all = [
            (Quantity::Area, self.area),
            (Quantity::Length, self.length),
            (Quantity::Width, self.width),
            (Quantity::Angle, self.angle),
        ];
        all.into_iter().filter_map(|(quantity, range)| Some((quantity, range?)))
    }
}

impl Table for Limits {
    fn validate(&self, problems: &mut Problems) {
        if self.ranges().next().is_none() {
            problems.add("", "limits need an `area`, a `length`, a `width` or an `angle`, as in `length = [48, 52]`");
        }
        for (quantity, [low, high]) in self.ranges() {
            let key = quantity.name();
            if low > high {
                let example = if quantity == Quantity::Angle { ": write [170, 190] for [170, -170]" } else { "" };
                problems.add(key, format!("`{key}` is [lowest, highest], but {low} is above {high}{example}"));
            } else if quantity == Quantity::Angle && (low < -360.0 || high > 360.0) {
                problems.add(key, "`angle` is in degrees, from -360 to 360");
            } else if quantity != Quantity::Angle && low < 0.0 {
                problems.add(key, format!("`{key}` cannot be under 0"));
            }
        }
        if self.between.is_some_and(|[from, to]| from == to || from.max(to) >= MAX_KEYPOINTS) {
            problems
                .add("between", format!("`between` names two different key points, from 0 to {}", MAX_KEYPOINTS - 1));
        }
    }
}

/// Reports a key point that a model's shapes lack.
pub(super) fn check_keypoint(key: &str, index: usize, shapes: ShapeKind, problems: &mut Problems) {
    match shapes {
        ShapeKind::Pose(count) if index < count => {}
        ShapeKind::Pose(count) => {
            problems.add(key, format!("the model has no key point {index}: it has {count}, counted from 0"));
        }
        _ => problems.add(key, format!("the model gives {shapes}, not key points: this takes a pose model")),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::{Config, parse_and_check};

    fn limits(text: &str) -> Limits {
        toml::from_str(text).unwrap()
    }

    fn verdict(text: &str, shape: Option<&Shape>, mm_per_pixel: Option<f32>) -> Result<(), String> {
        limits(text).check([0.0, 0.0, 100.0, 20.0].into(), shape, mm_per_pixel).map_err(|error| error.to_string())
    }

    #[test]
    fn limits_include_their_ends_and_say_what_is_wrong() {
        assert_eq!(verdict("length = [100, 100]\nwidth = [0, 20]\narea = [2000, 3000]", None, None), Ok(()));
        assert_eq!(verdict("length = [48, 52]", None, Some(0.472)).unwrap_err(), "its length is 47.2 mm, not 48 to 52");
        assert_eq!(verdict("area = [0, 5]", None, None).unwrap_err(), "its area is 2000 px², not 0 to 5");
        assert_eq!(verdict("angle = [0, 5]", None, None).unwrap_err(), "its angle could not be measured");
    }

    #[test]
    fn an_angle_repeats_after_half_a_turn_unless_key_points_tell_the_ends_apart() {
        let bar = Shape::Rotated { corners: [[0.0, 100.0], [3.5, 0.0], [13.5, 0.35], [10.0, 100.35]] };
        assert_eq!(verdict("angle = [85, 95]", Some(&bar), None), Ok(()));
        assert_eq!(verdict("angle = [89, 91]", Some(&bar), None).unwrap_err(), "its angle is -88°, not 89 to 91");
        let arrow = Shape::Pose { keypoints: vec![[100.0, 1.0, 1.0], [0.0, 0.0, 1.0]] };
        assert_eq!(verdict("angle = [170, 190]", Some(&arrow), None), Ok(()));
        assert!(verdict("angle = [-10, 10]", Some(&arrow), None).is_err());
        assert_eq!(verdict("angle = [-10, 10]\nbetween = [1, 0]", Some(&arrow), None), Ok(()));
    }

    #[test]
    fn a_scale_from_two_marks_holds_at_any_resolution() {
        let scale = Scale { points: Some([[0.0, 0.0], [0.375, 1.0]]), mm: Some(250.0), mm_per_pixel: None };
        assert_eq!(scale.mm_per_pixel_at(800, 400), Some(0.5));
        assert_eq!(scale.mm_per_pixel_at(1600, 800), Some(0.25));
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        let check = |camera: &str, rule: &str, shapes| {
            let text = format!(
                "[model]\npath = 'a.onnx'\n[[camera]]\nname = 'a'\nsource = 'a.mp4'\n{camera}\n\
                 [[camera.line]]\nname = 'gate'\npoints = [[0, 0], [1, 1]]\n{rule}\n"
            );
            let fits = |config: &Config, problems: &mut Problems| config.check_shapes(|_| Some(shapes), problems);
            parse_and_check(&text, Path::new("/"), fits).map_err(|error| error.to_string())
        };
        let rule = "keypoint = 2\nwithin = { area = [1, 2] }\noutside = { angle = [-5, 5], between = [2, 0] }";
        check("scale = { points = [[0, 0], [1, 0]], mm = 400 }", rule, ShapeKind::Pose(3)).unwrap();
        for (camera, expected) in [
            ("scale = { mm = 400 }", "either two `points`"),
            ("scale = { mm_per_pixel = 0 }", "at least"),
            ("scale = { points = [[0, 0], [640, 0]], mm = 400 }", "divide pixels"),
            ("scale = { points = [[1, 0], [1, 0]], mm = 400 }", "are the same"),
        ] {
            let error = check(camera, "", ShapeKind::Plain).unwrap_err();
            assert!(error.contains(expected) && error.contains("line 6:"), "{error}");
        }
        for (rule, shapes, expected) in [
            ("within = {}", ShapeKind::Mask, "limits need"),
            ("within = { length = [52, 48] }", ShapeKind::Mask, "52 is above 48"),
            ("within = { lenght = [48, 52] }", ShapeKind::Mask, "did you mean `length`"),
            ("within = { length = [48,5, 52] }", ShapeKind::Mask, "needs 2 values"),
            ("outside = { area = [-1, 5] }", ShapeKind::Mask, "under 0"),
            ("outside = { angle = [0, 5] }", ShapeKind::Plain, "no angle"),
            ("outside = { width = [0, 5] }", ShapeKind::Pose(3), "no width"),
            ("outside = { length = [0, 5] }", ShapeKind::Pose(1), "no key point 1"),
            ("outside = { length = [0, 5], between = [0, 1] }", ShapeKind::Rotated, "gives rotated boxes"),
            ("keypoint = 3", ShapeKind::Pose(3), "no key point 3"),
            ("keypoint = 0", ShapeKind::Plain, "takes a pose model"),
            ("keypoint = 0\nanchor = 'bottom'", ShapeKind::Pose(3), "not both"),
        ] {
            let error = check("", rule, shapes).unwrap_err();
            assert!(error.contains(expected) && error.contains("line 10:"), "{error}");
        }
    }
}
