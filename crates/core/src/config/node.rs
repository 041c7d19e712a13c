//! The `node`, `health` and `snapshots` tables.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::de::DeTable;

use super::{Problems, Table};

/// Who this appliance is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NodeConfig {
    /// The node's name in topics. By default the host name.
    #[schemars(transform = depends_on_the_machine)]
    pub id: String,
    /// The folder for everything that the node stores. By default systemd's `STATE_DIRECTORY`, or else
    /// `~/.local/state/linewatch`.
    #[schemars(transform = depends_on_the_machine)]
    pub state_dir: PathBuf,
}

pub(super) fn depends_on_the_machine(schema: &mut schemars::Schema) {
    schema.remove("default");
}

impl Default for NodeConfig {
    fn default() -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_else(|_| "linewatch".into());
        let folder = |name| std::env::split_paths(&std::env::var_os(name)?).find(|path| path.is_absolute());
        let state_dir = folder("STATE_DIRECTORY")
            .or_else(|| Some(folder("XDG_STATE_HOME")?.join("linewatch")))
            .or_else(|| Some(folder("HOME")?.join(".local/state/linewatch")));
        Self { id: host.trim().to_owned(), state_dir: state_dir.unwrap_or_else(|| "/var/lib/linewatch".into()) }
    }
}

impl NodeConfig {
    /// The state folder of a configuration that may be broken in any other way.
    pub fn salvage_state_dir(text: &str, base: &Path) -> PathBuf {
        let (document, _) = DeTable::parse_recoverable(text);
        let written =
            document.get_ref().get("node").and_then(|node| node.get_ref().get("state_dir")?.get_ref().as_str());
        written.map_or_else(|| Self::default().state_dir, |folder| base.join(folder))
    }
}

impl Table for NodeConfig {
    fn validate(&self, problems: &mut Problems) {
        problems.name("id", &self.id);
    }

    fn resolve_paths(&mut self, base: &Path) {
        self.state_dir = base.join(&self.state_dir);
    }
}

/// How health is reported.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HealthConfig {
    /// Seconds between health messages. A change of state is sent at once.
    #[schemars(range(min = 0.1, max = 3600))]
    pub interval_s: f64,
}

impl Default for HealthConfig {
    fn default() -> Self {
        Self { interval_s: 5.0 }
    }
}

/// The pictures saved with events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SnapshotConfig {
    /// The size of `<state_dir>/snapshots`, marked copies included, past which the oldest pictures are deleted.
    #[schemars(range(min = 0.1, max = 10_000))]
    pub max_mb: f64,
    /// The longer side of a picture, in pixels at most.
    #[schemars(range(min = 64, max = 4096))]
    pub max_side: u32,
    /// Whether each picture also gets a copy with its objects and rules drawn on it.
    pub marked: bool,
}

impl Default for SnapshotConfig {
    fn default() -> Self {
        Self { max_mb: 200.0, max_side: 1280, marked: false }
    }
}
