//! The name of a counter, which events, totals and periods share.

use serde::{Deserialize, Serialize};

use crate::inspection::Grade;

/// Goes before an inspection's name in the `rule` of its counters. No zone's or line's name can have a slash.
const INSPECTION_PREFIX: &str = "inspection/";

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
    /// The counter of one result of an inspection.
    ///
    /// Release 0.1.0 could not open totals with a new [`Tally`], so this looks like a zone that it does not have.
    pub fn of_inspection(camera: &str, inspection: &str, grade: Grade) -> Self {
        let rule = format!("{INSPECTION_PREFIX}{inspection}");
        Self { camera: camera.into(), rule, label: grade.name().into(), tally: Tally::Entered }
    }

    /// The inspection whose results it counts, if it is not a zone's or a line's. Its `label` is then the result.
    pub fn inspection(&self) -> Option<&str> {
        self.rule.strip_prefix(INSPECTION_PREFIX)
    }

    /// The name of its zone, line or inspection.
    pub fn rule_name(&self) -> &str {
        self.inspection().unwrap_or(&self.rule)
    }

    /// The same counter of a rule with another name.
    pub fn renamed(&self, name: &str) -> Self {
        let prefix = if self.inspection().is_some() { INSPECTION_PREFIX } else { "" };
        Self { rule: format!("{prefix}{name}"), ..self.clone() }
    }
}
