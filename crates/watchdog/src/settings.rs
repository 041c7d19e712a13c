//! `watchdog.toml`: the ceilings and permissions that the agent cannot change.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use linewatch_core::config::power::PowerConfig;
use linewatch_core::config::{self, ConfigError, Problems, Table};
use linewatch_platform::Tree;
use schemars::JsonSchema;
use serde::Deserialize;

const DEFAULT_FILE: &str = "etc/linewatch/watchdog.toml";

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub power: PowerConfig,
    pub allow: Allow,
    pub recovery: RecoverySettings,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    /// The account, by name or number, that may use the socket besides root.
    pub user: String,
    /// Whether the agent may select a power mode.
    pub power_mode: bool,
    /// Whether a power mode that needs a reboot may have one.
    pub reboot_for_mode: bool,
    /// Whether the agent may pass on an operator's reboot command.
    pub reboot_command: bool,
    /// Whether a discrete GPU's own power limit is set to the budget.
    pub gpu_power_limit: bool,
}

impl Default for Allow {
    fn default() -> Self {
        Self {
            user: "linewatch".into(),
            power_mode: true,
            reboot_for_mode: false,
            reboot_command: false,
            gpu_power_limit: false,
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecoverySettings {
    /// How long a fault must last before each step.
    #[schemars(range(min = 0.5, max = 3600))]
    pub step_s: f64,
    /// How many reboots may be outstanding. One expires for every six hours of running.
    #[schemars(range(min = 0, max = 100))]
    pub max_reboots: u32,
}

impl Default for RecoverySettings {
    fn default() -> Self {
        Self { step_s: 60.0, max_reboots: 3 }
    }
}

impl Table for Settings {
    fn validate(&self, problems: &mut Problems) {
        if let Err((key, message)) = self.power.validate() {
            problems.add(&format!("power.{key}"), message);
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("{} must belong to root and be writable by no one else", .0.display())]
    WritableByOthers(PathBuf),
    #[error(transparent)]
    Invalid(#[from] ConfigError),
}

impl Settings {
    /// Reads `file`, or else the tree's own, which need not exist.
    pub fn load(file: Option<&Path>, tree: &Tree) -> Result<Self, SettingsError> {
        let default = tree.locate(DEFAULT_FILE).ok().filter(|file| file.exists());
        let Some(file) = file.or(default.as_deref()) else { return Ok(Self::default()) };
        let others_may_write =
            |file: std::fs::Metadata| file.is_file() && (file.uid() != 0 || file.mode() & 0o022 != 0);
        if tree.is_host() && file.metadata().is_ok_and(others_may_write) {
            return Err(SettingsError::WritableByOthers(file.to_owned()));
        }
        Ok(config::load(file)?)
    }

    /// The accounts that may use the socket.
    pub fn callers(&self, tree: &Tree) -> Vec<u32> {
        let by_name = || {
            let accounts = tree.read("etc/passwd").ok()?;
            let rest = accounts.lines().find_map(|line| line.strip_prefix(&self.allow.user)?.strip_prefix(':'))?;
            rest.split(':').nth(1)?.parse().ok()
        };
        let user = self.allow.user.parse().ok().or_else(by_name);
        [0, rustix::process::geteuid().as_raw()].into_iter().chain(user).collect()
    }
}
