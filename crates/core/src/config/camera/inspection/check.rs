//! What an inspection demands of a frame.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::camera::CameraConfig;
use crate::config::limits::Limits;
use crate::config::nearest;
use crate::config::rules::is_same_label;
use crate::detection::Verdict;

pub(super) const WHAT_TO_CHECK: &str = "give it `expect`, `verdicts` or `measure`";

/// What must hold in one place of the frame.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckConfig {
    /// How many objects of each class there must be, or the least and the most: `{ bottle = 6, cap = [5, 6] }`. Other
    /// classes are ignored.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub expect: BTreeMap<String, Amount>,
    /// The classifier's verdicts that pass. Every object that it judges must have one of them, and there must be one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verdicts: Vec<String>,
    /// The limits that every object of each class must keep, as `{ bolt = { length = [48, 52] } }`. There must be such
    /// an object.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub measure: BTreeMap<String, Limits>,
    /// The name of a zone of this camera. Only objects whose anchor is in it are checked, whatever its own `labels` and
    /// `verdicts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// A class, such as a crate. There must be such an object. Each is checked by itself, with the objects whose centre
    /// is in its box.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside: Option<String>,
}

impl CheckConfig {
    /// Whether it demands nothing of the objects in its place.
    pub fn is_empty(&self) -> bool {
        self.expect.is_empty() && self.verdicts.is_empty() && self.measure.is_empty()
    }

    /// The detector's classes that it names, by key.
    pub(in crate::config) fn labels(&self) -> [(&'static str, Vec<String>); 3] {
        [
            ("expect", self.expect.keys().cloned().collect()),
            ("measure", self.measure.keys().cloned().collect()),
            ("inside", self.inside.iter().cloned().collect()),
        ]
    }

    pub(super) fn validate(&self, camera: &CameraConfig, mut add: impl FnMut(&str, String)) {
        for (label, amount) in &self.expect {
            if amount.range().is_empty() {
                add("expect", format!("the range of {label:?} is backwards: write the least first"));
            }
            if self.expect.keys().any(|other| other < label && is_same_label(other, label)) {
                add("expect", format!("{label:?} is expected twice: letter case does not matter"));
            }
        }
        if !self.verdicts.is_empty() && camera.classifier.is_none() {
            add("verdicts", "this needs the camera to have a `classifier`".into());
        }
        if self.verdicts.iter().any(|verdict| is_same_label(verdict, Verdict::UNSURE)) {
            add("verdicts", format!("{:?} cannot pass: it always gives no_result", Verdict::UNSURE));
        }
        let zones = camera.zones.iter().map(|zone| zone.name.as_str());
        if let Some(Err(message)) = self.zone.as_ref().map(|zone| check_name("zone", zone, zones)) {
            add("zone", message);
        }
        for (key, place) in [("zone", &self.zone), ("inside", &self.inside)] {
            if place.is_some() && self.is_empty() {
                add(key, format!("`{key}` says where to look, but not for what: {WHAT_TO_CHECK}"));
            }
        }
    }
}

/// How many objects of one class pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "an amount is a whole number, or the least and the most, as [5, 6]")]
pub enum Amount {
    /// This many.
    Exactly(u32),
    /// From the first to the second.
    Between([u32; 2]),
}

impl Amount {
    /// The numbers that pass.
    pub fn range(self) -> RangeInclusive<usize> {
        let [least, most] = match self {
            Self::Exactly(number) => [number, number],
            Self::Between(ends) => ends,
        };
        least as usize..=most as usize
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(number) => write!(formatter, "{number}"),
            Self::Between([least, most]) => write!(formatter, "{least} to {most}"),
        }
    }
}

/// Fails if the camera has no such rule. `kind` says which rules are `known`.
pub(super) fn check_name<'a>(
    kind: &str,
    name: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Result<(), String> {
    if known.clone().any(|known| known == name) {
        return Ok(());
    }
    let advice = nearest(name, known).map(|near| format!(": did you mean {near:?}?")).unwrap_or_default();
    Err(format!("this camera has no {kind} named {name:?}{advice}"))
}
