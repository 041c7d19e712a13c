//! Totals and occupancy.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::{EventKind, NewEvent};
use crate::period::PeriodTotals;
use crate::time::Timestamp;

/// What a counter counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tally {
    /// Entries to a zone.
    Entered,
    /// Exits from a zone.
    Left,
    /// Forward crossings of a line.
    Forward,
    /// Backward crossings of a line.
    Backward,
}

impl Tally {
    /// Its name in payloads.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

/// Names one counter.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CounterKey {
    /// The camera.
    pub camera: String,
    /// The zone or line.
    pub rule: String,
    /// The class.
    pub label: String,
    /// What is counted.
    pub tally: Tally,
}

impl CounterKey {
    /// Whether `event` sets this counter back to zero.
    pub fn is_reset_by(&self, event: &NewEvent) -> bool {
        event.kind == EventKind::CounterReset
            && event.camera.as_ref().is_none_or(|camera| *camera == self.camera)
            && event.rule.as_ref().is_none_or(|rule| *rule == self.rule)
    }
}

/// Every counter that is not zero.
pub type Totals = BTreeMap<CounterKey, u64>;

/// One camera's figures: the payload of its `counts` topic.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// When a figure last changed.
    pub time: Timestamp,
    /// The totals of this hour.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hour: Option<PeriodTotals>,
    /// The totals of this shift, if there are shifts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shift: Option<PeriodTotals>,
    /// The zones, by name.
    pub zones: BTreeMap<String, RuleCounts<ZoneCount>>,
    /// The lines, by name.
    pub lines: BTreeMap<String, RuleCounts<LineCount>>,
}

/// One rule's figures.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct RuleCounts<T> {
    /// For all classes together.
    #[serde(flatten)]
    pub total: T,
    /// By class.
    pub labels: BTreeMap<String, T>,
    /// Parts a minute, over the last minute: a line's crossings in both directions, or a zone's entries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per_minute: Option<f64>,
}

/// A zone's figures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct ZoneCount {
    /// Entries so far.
    pub entered: u64,
    /// Exits so far.
    pub left: u64,
    /// Objects inside now.
    pub occupancy: u64,
}

/// A line's figures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct LineCount {
    /// Forward crossings so far.
    pub forward: u64,
    /// Backward crossings so far.
    pub backward: u64,
}
