//! The `collect` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, Problems};

/// The frames that are saved for labelling.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CollectConfig {
    /// Whether frames are collected. The pictures may show people.
    pub enabled: bool,
    /// The cameras that they are taken from. By default all.
    pub cameras: Vec<String>,
    /// The size of `<state_dir>/collected`, past which the oldest frames are deleted. One that was marked as wrong goes
    /// only for another such.
    #[schemars(range(min = 0.1, max = 10_000))]
    pub max_mb: f64,
    /// The longer side of a picture, in pixels at most.
    #[schemars(range(min = 64, max = 8192))]
    pub max_side: u32,
    /// The least time between two frames of one camera that are taken for the same reason.
    #[schemars(range(min = 0.1, max = 86_400))]
    pub interval_s: f64,
    /// An object or a verdict with a lower score than this is one that the model is unsure of.
    #[schemars(range(min = 0, max = 1))]
    pub sure_score: f32,
}

impl Default for CollectConfig {
    fn default() -> Self {
        Self { enabled: false, cameras: Vec::new(), max_mb: 500.0, max_side: 1920, interval_s: 60.0, sure_score: 0.5 }
    }
}

impl CollectConfig {
    /// Whether this camera's frames are collected.
    pub fn includes(&self, camera: &str) -> bool {
        self.enabled && (self.cameras.is_empty() || self.cameras.iter().any(|name| name == camera))
    }
}

impl Config {
    pub(super) fn validate_collect(&self, problems: &mut Problems) {
        let is_unknown = |name: &&String| !self.cameras.iter().any(|camera| camera.name == **name);
        for name in self.collect.cameras.iter().filter(is_unknown) {
            problems.add("collect.cameras", format!("there is no camera named {name:?}"));
        }
    }
}
