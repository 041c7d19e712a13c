//! A camera's `zone`, `line` and `mask` tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::{Limits, check_keypoint};
use super::{Problems, Table};
use crate::shape::{ShapeKind, polygon};

/// The most zones, lines and masks on one camera, together.
pub const MAX_RULES: usize = 64;
/// The most corners of a zone or mask.
pub const MAX_CORNERS: usize = 128;

/// `[x, y]` as fractions of the picture's width and height, from its top left corner.
pub type Point = [f32; 2];

/// The point of a box that stands for the object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Anchor {
    /// The middle of the box: for cameras that look down.
    #[default]
    #[serde(alias = "centre")]
    Center,
    /// The middle of the box's lower edge: for people and vehicles seen from the side.
    Bottom,
}

/// The crossings that a line counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Directions {
    /// Each direction, under its own total.
    #[default]
    Both,
    /// Left to right, over a line drawn from top to bottom.
    Forward,
    /// Right to left, over a line drawn from top to bottom.
    Backward,
}

/// An area whose entries, exits and occupancy are counted.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ZoneConfig {
    /// The `rule` of its events, unique on its camera.
    pub name: String,
    /// From 3 to 128 corners, in order, each `[x, y]` from 0 to 1.
    pub points: Vec<Point>,
    /// The classes that count. By default all.
    #[serde(default)]
    pub labels: Vec<String>,
    /// The classifier's verdicts that count. By default any, or none.
    #[serde(default)]
    pub verdicts: Vec<String>,
    /// The point of a box that stands for the object. `bottom` suits people seen from the side.
    #[serde(default)]
    pub anchor: Anchor,
    /// The key point that stands for the object in place of `anchor`, counted from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keypoint: Option<usize>,
    /// Only objects that keep all of these limits count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<Box<Limits>>,
    /// Only objects that break one of these limits count, and those that cannot be measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outside: Option<Box<Limits>>,
    /// Seconds that an object must stay before it counts as having entered.
    #[serde(default)]
    #[schemars(range(min = 0, max = 3600))]
    pub min_dwell_s: f64,
    /// Seconds after which an object that is still inside raises `dwell_exceeded`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.1, max = 604_800))]
    pub dwell_alarm_s: Option<f64>,
    /// Whether a picture is saved with each entry and dwell alarm.
    #[serde(default)]
    pub snapshot: bool,
    /// Whether a video is saved with each entry and dwell alarm.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub clip: bool,
}

/// A segment whose crossings are counted.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LineConfig {
    /// The `rule` of its events, unique on its camera.
    pub name: String,
    /// Its two ends, each `[x, y]` from 0 to 1.
    pub points: Vec<Point>,
    /// The classes that count. By default all.
    #[serde(default)]
    pub labels: Vec<String>,
    /// The classifier's verdicts that count. By default any, or none.
    #[serde(default)]
    pub verdicts: Vec<String>,
    /// The point of a box that stands for the object. `bottom` suits people seen from the side.
    #[serde(default)]
    pub anchor: Anchor,
    /// The key point that stands for the object in place of `anchor`, counted from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keypoint: Option<usize>,
    /// Only objects that keep all of these limits count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<Box<Limits>>,
    /// Only objects that break one of these limits count, and those that cannot be measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outside: Option<Box<Limits>>,
    /// The crossings that count.
    #[serde(default)]
    pub direction: Directions,
    /// Whether a picture is saved with each crossing.
    #[serde(default)]
    pub snapshot: bool,
    /// Whether a video is saved with each crossing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub clip: bool,
}

/// An area in which detections are ignored.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MaskConfig {
    /// What it hides, for whoever reads the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// From 3 to 128 corners, in order, each `[x, y]` from 0 to 1.
    pub points: Vec<Point>,
    /// The classes that are ignored. By default all.
    #[serde(default)]
    pub labels: Vec<String>,
}

/// Validates one camera's rules.
pub fn validate(zones: &[ZoneConfig], lines: &[LineConfig], masks: &[MaskConfig], problems: &mut Problems) {
    let count = zones.len() + lines.len() + masks.len();
    if count > MAX_RULES {
        return problems.add("", format!("a camera has at most {MAX_RULES} zones, lines and masks, not {count}"));
    }
    problems.each("zone", zones);
    problems.each("line", lines);
    problems.each("mask", masks);
    let zone_names = zones.iter().enumerate().map(|(index, zone)| ("zone", index, &zone.name));
    let line_names = lines.iter().enumerate().map(|(index, line)| ("line", index, &line.name));
    let mut seen = BTreeSet::new();
    for (list, index, name) in zone_names.chain(line_names) {
        if !seen.insert(name) {
            problems.add(&format!("{list}.{index}.name"), format!("this camera has two rules named {name:?}"));
        }
    }
}

impl ZoneConfig {
    /// Its `within` and its `outside`.
    pub fn limits(&self) -> [Option<Limits>; 2] {
        [self.within.as_deref().copied(), self.outside.as_deref().copied()]
    }
}

impl LineConfig {
    /// Its `within` and its `outside`.
    pub fn limits(&self) -> [Option<Limits>; 2] {
        [self.within.as_deref().copied(), self.outside.as_deref().copied()]
    }
}

impl Table for ZoneConfig {
    fn validate(&self, problems: &mut Problems) {
        problems.name("name", &self.name);
        validate_polygon(&format!("zone {:?}", self.name), &self.points, problems);
        validate_shape_use(self.anchor, self.keypoint, self.limits(), problems);
    }
}

impl Table for MaskConfig {
    fn validate(&self, problems: &mut Problems) {
        let subject = self.name.as_ref().map_or("the mask".into(), |name| format!("mask {name:?}"));
        validate_polygon(&subject, &self.points, problems);
    }
}

impl Table for LineConfig {
    fn validate(&self, problems: &mut Problems) {
        problems.name("name", &self.name);
        validate_shape_use(self.anchor, self.keypoint, self.limits(), problems);
        let subject = format!("line {:?}", self.name);
        match self.points[..] {
            [from, to] if from == to => problems.add("points", format!("{subject} begins and ends at the same point")),
            [_, _] => validate_fractions(&subject, &self.points, problems),
            _ => problems.add("points", format!("{subject} needs exactly 2 points, not {}", self.points.len())),
        }
    }
}

fn keyed(limits: [Option<Limits>; 2]) -> impl Iterator<Item = (&'static str, Limits)> {
    ["within", "outside"].into_iter().zip(limits).filter_map(|(key, limits)| Some((key, limits?)))
}

fn validate_shape_use(anchor: Anchor, keypoint: Option<usize>, limits: [Option<Limits>; 2], problems: &mut Problems) {
    if keypoint.is_some() && anchor != Anchor::default() {
        problems.add("keypoint", "a rule has an `anchor` or a `keypoint`, not both");
    }
    keyed(limits).for_each(|(key, limits)| problems.nested(key, &limits));
}

/// Reports what the rules of the camera under the key `camera` ask of shapes that its model does not give.
pub(super) fn check_shapes(
    camera: &str,
    zones: &[ZoneConfig],
    lines: &[LineConfig],
    shapes: ShapeKind,
    problems: &mut Problems,
) {
    let zones = zones.iter().map(|zone| ("zone", zone.keypoint, zone.limits())).enumerate();
    let lines = lines.iter().map(|line| ("line", line.keypoint, line.limits())).enumerate();
    for (index, (list, keypoint, limits)) in zones.chain(lines) {
        let rule = format!("{camera}.{list}.{index}");
        if let Some(keypoint) = keypoint {
            check_keypoint(&format!("{rule}.keypoint"), keypoint, shapes, problems);
        }
        keyed(limits).for_each(|(key, limits)| limits.check_shapes(&format!("{rule}.{key}"), shapes, problems));
    }
}

fn validate_polygon(subject: &str, points: &[Point], problems: &mut Problems) {
    if !(3..=MAX_CORNERS).contains(&points.len()) {
        return problems.add("points", format!("{subject} needs 3 to {MAX_CORNERS} points, not {}", points.len()));
    }
    validate_fractions(subject, points, problems);
    let edges: Vec<_> = polygon::edges(points).collect();
    let straddles =
        |(a, b): (Point, Point), (c, d): (Point, Point)| polygon::turn(a, b, c) * polygon::turn(a, b, d) < 0.0;
    if edges.iter().any(|&one| edges.iter().any(|&other| straddles(one, other) && straddles(other, one))) {
        problems.add("points", format!("the edges of {subject} cross: list its corners in order around it"));
    } else if polygon::signed_area(points).abs() < 5e-7 {
        problems.add("points", format!("{subject} has no area: its points lie on one line"));
    }
}

pub(super) fn validate_fractions(subject: &str, points: &[Point], problems: &mut Problems) {
    if let Some(index) = points.iter().position(|point| point.iter().any(|value| !(0.0..=1.0).contains(value))) {
        let [x, y] = points[index];
        problems.add(
            &format!("points.{index}"),
            format!(
                "{subject} has the point [{x}, {y}], but points run from 0 to 1: \
                 divide pixels by the picture's width and height"
            ),
        );
    }
}

/// Whether a label in a rule names a class of the model. Letter case does not matter.
pub fn is_same_label(written: &str, class: &str) -> bool {
    written.trim().chars().flat_map(char::to_lowercase).eq(class.trim().chars().flat_map(char::to_lowercase))
}

/// Whether a list of labels, which stands for all if it is empty, has this class.
pub fn admits(labels: &[String], class: &str) -> bool {
    labels.is_empty() || labels.iter().any(|wanted| is_same_label(wanted, class))
}

pub(super) fn check_labels(key: &str, labels: &[String], classes: Option<&[Arc<str>]>, problems: &mut Problems) {
    const LISTED: usize = 12;
    let Some(classes) = classes else { return };
    for label in labels.iter().filter(|label| !classes.iter().any(|class| is_same_label(label, class))) {
        let advice = match super::nearest(label, classes.iter().map(AsRef::as_ref)) {
            Some(class) => format!("did you mean {class:?}?"),
            None if classes.len() > LISTED => {
                format!("it has {}, … ({} in all)", classes[..LISTED].join(", "), classes.len())
            }
            None => format!("it has {}", classes.join(", ")),
        };
        problems.add(key, format!("the model has no label {label:?}: {advice}"));
    }
}
