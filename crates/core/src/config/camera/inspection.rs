//! A camera's `inspection` tables.

mod check;
#[cfg(test)]
mod tests;
mod trigger;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::check::{Amount, CheckConfig};
pub use self::trigger::{Edge, GpioTrigger, RuleTrigger, TriggerConfig};
use super::CameraConfig;
use crate::config::{Config, Problems};
use crate::inspection::Origin;
use crate::shape::ShapeKind;

/// The most inspections on one camera.
pub const MAX_INSPECTIONS: usize = 16;
/// The most `check` tables of one inspection.
pub const MAX_CHECKS: usize = 32;

/// A question that is asked of one frame for each part.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InspectionConfig {
    /// The `rule` of its events. No zone or line of the camera may have it too.
    pub name: String,
    /// What says that a part is there: `"command"`, `"modbus"`, `{ gpio = "LINE" }` or `{ rule = "NAME" }`.
    pub trigger: TriggerConfig,
    /// The longest time from a trigger to its result.
    #[serde(default = "default_deadline_ms")]
    #[schemars(range(min = 10, max = 60_000))]
    pub deadline_ms: u32,
    /// The judged frame is the first from this long after the trigger. With `frame_per_part`, it may be negative.
    #[serde(default)]
    #[schemars(range(min = -1000, max = 60_000))]
    pub delay_ms: i32,
    /// An object or verdict with a lower score than this is one that the model is unsure of.
    #[serde(default)]
    #[schemars(range(min = 0, max = 1))]
    pub sure_score: f32,
    /// Whether the judged frame is saved when a part does not pass.
    #[serde(default)]
    pub snapshot: bool,
    /// A part fails from this score of the camera's anomaly model. The model's own limit is 0.5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.01, max = 1))]
    pub anomaly_limit: Option<f32>,
    /// What must hold.
    #[serde(flatten)]
    pub check: CheckConfig,
    /// What else must hold in the same frame, each in a place of its own. At most 32.
    #[serde(default, rename = "check", skip_serializing_if = "Vec::is_empty")]
    pub further_checks: Vec<CheckConfig>,
}

fn default_deadline_ms() -> u32 {
    200
}

impl InspectionConfig {
    /// The longest time from a trigger to its result.
    pub fn deadline(&self) -> Duration {
        Duration::from_millis(self.deadline_ms.into())
    }

    /// The earliest capture time of the frame for a trigger at this time.
    pub fn earliest_frame(&self, triggered_at: Duration) -> Duration {
        let delay = Duration::from_millis(self.delay_ms.unsigned_abs().into());
        if self.delay_ms < 0 { triggered_at.saturating_sub(delay) } else { triggered_at + delay }
    }

    /// Its own check, and then the further ones.
    pub fn checks(&self) -> impl Iterator<Item = &CheckConfig> {
        [&self.check].into_iter().chain(&self.further_checks)
    }

    /// Each check with what goes before its keys.
    fn keyed_checks(&self) -> impl Iterator<Item = (String, &CheckConfig)> {
        let further = self.further_checks.iter().enumerate().map(|(index, check)| (format!("check.{index}."), check));
        [(String::new(), &self.check)].into_iter().chain(further)
    }

    fn validate(&self, table: &str, camera: &CameraConfig, problems: &mut Problems) {
        problems.name(&format!("{table}.name"), &self.name);
        let mut add = |key: &str, message: String| problems.add(&format!("{table}.{key}"), message);
        if let Err(message) = self.trigger.validate(camera) {
            add("trigger", message);
        }
        if i64::from(self.delay_ms) >= i64::from(self.deadline_ms) {
            add("delay_ms", format!("delay_ms must be less than deadline_ms, which is {}", self.deadline_ms));
        }
        if self.delay_ms < 0 && !camera.frame_per_part {
            add("delay_ms", "delay_ms can be negative only on a camera with `frame_per_part`".into());
        }
        if self.further_checks.len() > MAX_CHECKS {
            return add("check", format!("an inspection has at most {MAX_CHECKS} checks"));
        }
        for (index, _) in self.further_checks.iter().enumerate().filter(|(_, check)| check.is_empty()) {
            add(&format!("check.{index}"), format!("this check would pass anything: {}", check::WHAT_TO_CHECK));
        }
        if self.check.is_empty() && self.further_checks.is_empty() && self.anomaly_limit.is_none() {
            let advice = format!("{}, or for an anomaly model `anomaly_limit = 0.5`", check::WHAT_TO_CHECK);
            add("name", format!("inspection {:?} would pass anything: {advice}", self.name));
        }
        for (prefix, check) in self.keyed_checks() {
            check.validate(camera, |key, message| problems.add(&format!("{table}.{prefix}{key}"), message));
            for (label, limits) in &check.measure {
                problems.nested(&format!("{table}.{prefix}measure.{label}"), limits);
            }
        }
    }
}

/// Validates one camera's inspections.
pub(super) fn validate(camera: &CameraConfig, problems: &mut Problems) {
    let count = camera.inspections.len();
    if count > MAX_INSPECTIONS {
        return problems.add("", format!("a camera has at most {MAX_INSPECTIONS} inspections, not {count}"));
    }
    let zones = camera.zones.iter().map(|zone| &zone.name);
    let mut names: BTreeSet<_> = zones.chain(camera.lines.iter().map(|line| &line.name)).collect();
    for (index, inspection) in camera.inspections.iter().enumerate() {
        let table = format!("inspection.{index}");
        inspection.validate(&table, camera, problems);
        if !names.insert(&inspection.name) {
            problems.add(&format!("{table}.name"), format!("this camera has two rules named {:?}", inspection.name));
        }
    }
}

/// Every check of a camera, with what goes before its keys in the camera's table.
pub(in crate::config) fn keyed_checks(camera: &CameraConfig) -> impl Iterator<Item = (String, &CheckConfig)> {
    camera.inspections.iter().enumerate().flat_map(|(index, inspection)| {
        inspection.keyed_checks().map(move |(prefix, check)| (format!("inspection.{index}.{prefix}"), check))
    })
}

/// Reports the inspections of the camera under `key` that ask for what its kind of model does not give.
pub(in crate::config) fn check_task(key: &str, camera: &CameraConfig, is_anomaly_model: bool, problems: &mut Problems) {
    for (index, inspection) in camera.inspections.iter().enumerate() {
        if is_anomaly_model && inspection.checks().any(|check| !check.is_empty()) {
            let message =
                "this camera's model is an anomaly model, which finds no objects: check `anomaly_limit` alone";
            problems.add(&format!("{key}.inspection.{index}"), message);
        } else if !is_anomaly_model && inspection.anomaly_limit.is_some() {
            let message = "this camera's model gives no anomaly score. To judge each object, make the anomaly model the \
                           camera's `classifier`, and check `verdicts = [\"good\"]`";
            problems.add(&format!("{key}.inspection.{index}.anomaly_limit"), message);
        }
    }
}

/// Reports what the inspections of the camera under `key` would measure and its model's shapes do not tell.
pub(in crate::config) fn check_shapes(key: &str, camera: &CameraConfig, shapes: ShapeKind, problems: &mut Problems) {
    for (prefix, check) in keyed_checks(camera) {
        for (label, limits) in &check.measure {
            limits.check_shapes(&format!("{key}.{prefix}measure.{label}"), shapes, problems);
        }
    }
}

impl Config {
    /// The inspection of this name on the camera of that name.
    pub fn inspection(&self, camera: &str, name: &str) -> Option<&InspectionConfig> {
        let camera = self.cameras.iter().find(|known| known.name == camera)?;
        camera.inspections.iter().find(|inspection| inspection.name == name)
    }

    /// The triggers that come from a machine, by camera and inspection.
    pub(in crate::config) fn wired_triggers(&self) -> BTreeMap<(&str, &str), &TriggerConfig> {
        let mut wired = BTreeMap::new();
        for camera in &self.cameras {
            for InspectionConfig { name, trigger, .. } in &camera.inspections {
                if matches!(trigger.origin(), Origin::Modbus | Origin::Gpio) {
                    wired.insert((camera.name.as_str(), name.as_str()), trigger);
                }
            }
        }
        wired
    }
}
