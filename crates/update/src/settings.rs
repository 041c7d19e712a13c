//! `/etc/linewatch/update.toml`.

use linewatch_core::config::{self, Problems, Table};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::system::System;

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Seconds allowed for each of the trial's three checks.
    #[schemars(range(min = 1, max = 86_400))]
    pub deadline_s: u64,
    /// Seconds for which the service must work without a break.
    #[schemars(range(min = 0, max = 86_400))]
    pub settle_s: u64,
    /// How often a new slot may boot without a verdict.
    #[schemars(range(min = 1, max = 10))]
    pub max_boots: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { deadline_s: 600, settle_s: 60, max_boots: 3 }
    }
}

impl Table for Settings {
    fn validate(&self, problems: &mut Problems) {
        if self.settle_s >= self.deadline_s {
            problems.add("", "settle_s must be less than deadline_s");
        }
    }
}

impl Settings {
    /// A mistake in the file gives the defaults, because the gate must run whatever happens.
    pub fn load(system: &System) -> Self {
        let path = system.path("etc/linewatch/update.toml");
        if !path.exists() {
            return Self::default();
        }
        config::load(&path).inspect_err(|error| tracing::warn!("using the defaults: {error}")).unwrap_or_default()
    }
}
