//! The `history` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much of the past is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HistoryConfig {
    /// Past this size the oldest events are deleted. Totals, gaps and readings go only once they take about half of it.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_mb: u32,
    /// After this many days, events, totals and readings are deleted. While the clock is not synchronised, only hours
    /// that have events count.
    #[schemars(range(min = 1, max = 36_500))]
    pub max_days: u32,
}

impl Default for HistoryConfig {
    fn default() -> Self {
        Self { max_mb: 1000, max_days: 400 }
    }
}
