//! Totals and occupancy.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::counter::{CounterKey, Tally};
use crate::event::{EventKind, NewEvent};
use crate::inspection::Grade;
use crate::period::PeriodTotals;
use crate::time::Timestamp;

/// Goes before the name of a deleted rule whose name another has taken.
const DELETED_PREFIX: &str = "deleted/";

impl CounterKey {
    /// Whether `event` sets this counter back to zero.
    pub fn is_reset_by(&self, event: &NewEvent) -> bool {
        event.kind == EventKind::CounterReset
            && event.camera.as_ref().is_none_or(|camera| *camera == self.camera)
            && event.rule.as_ref().is_none_or(|rule| rule == self.rule_name())
    }
}

/// Every counter that is not zero.
pub type Totals = BTreeMap<CounterKey, u64>;

/// Says that what has been counted under one name belongs under another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Renaming<'a> {
    /// The rule's camera.
    pub camera: &'a str,
    /// The name until now.
    pub from: &'a str,
    /// The name from now on.
    pub to: String,
}

impl<'a> Renaming<'a> {
    /// That of a `rule_renamed` or a `rule_added`.
    pub fn of(event: &'a NewEvent) -> Option<Self> {
        let (camera, name) = (event.camera.as_deref()?, event.rule.as_deref()?);
        match &event.kind {
            EventKind::RuleRenamed { earlier_name } => Some(Self { camera, from: earlier_name, to: name.into() }),
            EventKind::RuleAdded => Some(Self { camera, from: name, to: format!("{DELETED_PREFIX}{name}") }),
            _ => None,
        }
    }
}

/// Adds a renamed rule's totals to those of its new name, and gives the counters that have changed. Any other event
/// changes none.
pub fn follow_rename(totals: &mut Totals, event: &NewEvent) -> Vec<CounterKey> {
    let (EventKind::RuleRenamed { earlier_name }, Some(camera), Some(name)) = (&event.kind, &event.camera, &event.rule)
    else {
        return Vec::new();
    };
    let moved: Vec<_> =
        totals.extract_if(.., |key, _| key.camera == *camera && key.rule_name() == earlier_name.as_str()).collect();
    let mut changed = Vec::new();
    for (old, count) in moved {
        let new = old.renamed(name);
        *totals.entry(new.clone()).or_default() += count;
        changed.extend([old, new]);
    }
    changed
}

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
    /// The inspections, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inspections: BTreeMap<String, InspectionCount>,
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

/// An inspection's figures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct InspectionCount {
    /// Parts that passed.
    pub pass: u64,
    /// Parts that failed.
    pub fail: u64,
    /// Parts that could not be judged.
    pub no_result: u64,
}

impl InspectionCount {
    /// The figures of one inspection among the stored totals.
    pub fn of(camera: &str, inspection: &str, totals: &Totals) -> Self {
        let total = |grade| totals.get(&CounterKey::of_inspection(camera, inspection, grade)).copied().unwrap_or(0);
        Self { pass: total(Grade::Pass), fail: total(Grade::Fail), no_result: total(Grade::NoResult) }
    }
}

impl fmt::Display for InspectionCount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} passed, {} failed, {} without a result", self.pass, self.fail, self.no_result)
    }
}

/// A line's figures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct LineCount {
    /// Forward crossings so far.
    pub forward: u64,
    /// Backward crossings so far.
    pub backward: u64,
}
