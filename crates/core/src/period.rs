//! The totals of an hour or a shift, and the part of it that a camera did not cover.

use std::collections::BTreeMap;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::camera::CameraConfig;
use crate::counter::{CounterKey, Tally};
use crate::inspection::Grade;
use crate::time::Timestamp;

/// A stretch of time that has totals of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    /// From one full hour of the plant's clock to the next.
    Hour,
    /// From one of `shifts.starts` to the next.
    Shift,
}

/// Counts by what is counted, such as `forward`, `entered` or `pass`.
pub type Tallies = BTreeMap<String, u64>;

/// One camera's totals, by the name of the rule.
pub type TotalsByRule = BTreeMap<String, RuleTotals>;

/// What one rule has counted.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RuleTotals {
    /// For all objects together, by what is counted, such as `forward` or `entered`.
    pub all: Tallies,
    /// By class. What is zero is left out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Tallies>,
    /// By verdict, for the objects that had one. What is zero is left out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub verdicts: BTreeMap<String, Tallies>,
}

impl RuleTotals {
    /// Adds to the counter `key`, which is one of this rule's. An inspection counts by result.
    pub fn add(&mut self, key: &CounterKey, verdict: Option<&str>, count: u64) {
        if key.inspection().is_some() {
            *self.all.entry(key.label.clone()).or_default() += count;
            return;
        }
        let tally = key.tally.name();
        let add_to = |tallies: &mut Tallies| *tallies.entry(tally.clone()).or_default() += count;
        add_to(&mut self.all);
        if !key.label.is_empty() {
            add_to(self.labels.entry(key.label.clone()).or_default());
        }
        if let Some(verdict) = verdict {
            add_to(self.verdicts.entry(verdict.to_owned()).or_default());
        }
    }

    /// Adds all that `other` has counted.
    pub fn add_all(&mut self, other: Self) {
        let add = |own: &mut Tallies, more: Tallies| {
            more.into_iter().for_each(|(tally, count)| *own.entry(tally).or_default() += count);
        };
        add(&mut self.all, other.all);
        for (own, more) in [(&mut self.labels, other.labels), (&mut self.verdicts, other.verdicts)] {
            more.into_iter().for_each(|(name, tallies)| add(own.entry(name).or_default(), tallies));
        }
    }
}

/// What each of a camera's rules counts.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct RuleTallies(pub Vec<(String, String)>);

impl RuleTallies {
    /// Those of the rules that a camera has now.
    pub fn of(camera: &CameraConfig) -> Self {
        let zones =
            camera.zones.iter().flat_map(|zone| [Tally::Entered, Tally::Left].map(|it| (zone.name.clone(), it.name())));
        let lines = camera
            .lines
            .iter()
            .flat_map(|line| [Tally::Forward, Tally::Backward].map(|it| (line.name.clone(), it.name())));
        let inspections = camera.inspections.iter().flat_map(|inspection| {
            [Grade::Pass, Grade::Fail, Grade::NoResult].map(|grade| (inspection.name.clone(), grade.name().to_owned()))
        });
        Self(zones.chain(lines).chain(inspections).collect())
    }

    /// Adds a zero for each that `totals` lacks, so that a consumer finds its field in a quiet hour too.
    pub fn fill(&self, totals: &mut TotalsByRule) {
        for (rule, tally) in &self.0 {
            totals.entry(rule.clone()).or_default().all.entry(tally.clone()).or_default();
        }
    }
}

/// One camera's totals in an hour or a shift that has not ended.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct PeriodTotals {
    /// When it began.
    pub from: Timestamp,
    /// When it will end.
    pub to: Timestamp,
    /// By rule.
    pub totals: TotalsByRule,
}

/// Sorts stretches of time and joins those that touch or overlap. Empty ones go.
pub fn merge(stretches: &mut Vec<Range<i64>>) {
    stretches.retain(|stretch| !stretch.is_empty());
    stretches.sort_by_key(|stretch| stretch.start);
    stretches.dedup_by(|next, stretch| {
        let joins = next.start <= stretch.end;
        if joins {
            stretch.end = stretch.end.max(next.end);
        }
        joins
    });
}
