//! The `power` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the governor holds. In the watchdog's own file these are ceilings, which the agent's can only lower.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PowerConfig {
    /// The most that the module or card may draw, in watts, as a mean over ten seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget_w: Option<f64>,
    /// The most that the hottest zone may reach, from 40 to 125 °C. By default the board's own limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_temp_c: Option<f64>,
    /// The nvpmodel mode to select, by name. Without it, the mode is left alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
}

impl PowerConfig {
    /// Refuses what no board could hold, with the key at fault and the cause.
    /// The range of the board at hand is checked by [`Envelope::check`](crate::power::Envelope::check).
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        if let Some(watts) = self.budget_w.filter(|watts| !(*watts > 0.0 && *watts <= 10_000.0)) {
            return Err(("budget_w", format!("budget_w is {watts}, and must be above 0 and at most 10000")));
        }
        if let Some(limit) = self.max_temp_c.filter(|limit| !(40.0..=125.0).contains(limit)) {
            return Err(("max_temp_c", format!("max_temp_c is {limit}, and must be from 40 to 125")));
        }
        if self.mode.as_ref().is_some_and(|name| name.is_empty() || name.len() > 64) {
            return Err(("mode", "mode must be a name of 1 to 64 characters, such as \"25W\"".into()));
        }
        Ok(())
    }
}
