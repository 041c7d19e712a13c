//! What the unprivileged program and the root updater exchange.
//!
//! The files here pass from one release to the next and back, so their fields may be added to but never changed.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

/// The updater's socket, from the root. It takes one JSON line, an [`UpdateRequest`], and answers an [`UpdateReply`].
pub const SOCKET: &str = "run/linewatch-update.socket";
/// The [`Journal`], from the root.
pub const JOURNAL: &str = "var/lib/linewatch-update/journal.json";
/// The file that exists from the end of an install until the new slot is kept or left, from the root.
pub const TRIAL: &str = "var/lib/linewatch-update/trial.json";
/// Where the agent leaves its [`Service`], from the root.
pub const SERVICE: &str = "run/linewatch/service.json";
/// The longest URL or path of a bundle, in bytes.
pub const MAX_SOURCE_BYTES: usize = 4096;

/// Whether an update is on trial, so that nothing may be stored that the previous release could not read.
pub fn on_trial() -> bool {
    on_trial_in(Path::new("/"))
}

/// [`on_trial`] for the system in another tree.
pub fn on_trial_in(root: &Path) -> bool {
    root.join(TRIAL).exists()
}

/// What the updater can be asked to do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum UpdateRequest {
    /// Write a bundle to the other slot and try it.
    Install {
        /// An HTTP or HTTPS URL or, for root alone, an absolute path.
        source: String,
    },
    /// Go back to the other slot.
    Rollback,
}

/// The journal's last step before the request's own, or why the request is refused.
pub type UpdateReply = Result<u64, String>;

/// Whether a bundle's source is a URL that may be handed to RAUC.
pub fn is_bundle_url(source: &str) -> bool {
    let rest = source.strip_prefix("https://").or_else(|| source.strip_prefix("http://"));
    source.len() <= MAX_SOURCE_BYTES
        && source.bytes().all(|byte| byte.is_ascii_graphic())
        && rest.is_some_and(|rest| !rest.is_empty() && !rest.starts_with('/'))
}

/// How far an update has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UpdateStage {
    /// The bundle is being checked or written.
    Installing,
    /// The bundle was not accepted, and neither slot was touched.
    Refused,
    /// The update could not be finished. The running slot stays.
    Failed,
    /// The other slot is written, and the next boot tries it.
    Installed,
    /// The new slot is running, and the health gate is judging it.
    Trial,
    /// The new slot is kept.
    Committed,
    /// The device is about to boot the previous slot.
    RollingBack,
    /// The previous slot is running again.
    RolledBack,
}

/// One step of an update.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UpdateReport {
    /// Rises by one per report on this device.
    pub step: u64,
    /// How far the update has come.
    pub stage: UpdateStage,
    /// The share of the install that is done.
    pub percent: Option<u8>,
    /// The version being installed, tried or left, once it is known.
    pub version: Option<String>,
    /// Why it was refused, failed or was rolled back.
    pub reason: Option<String>,
}

/// A report with its time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalEntry {
    /// When it was made.
    pub time: Timestamp,
    /// The report.
    #[serde(flatten)]
    pub report: UpdateReport,
}

/// The latest reports. Root writes them, and the agent makes events of them, even after a reboot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Journal {
    /// The version of this format.
    pub format: u32,
    /// Oldest first.
    pub entries: Vec<JournalEntry>,
}

impl Journal {
    /// Reads the journal. One that is missing or damaged is empty.
    pub fn read(root: &Path) -> Self {
        let mut bytes = Vec::new();
        let read = File::open(root.join(JOURNAL)).and_then(|file| file.take(1 << 20).read_to_end(&mut bytes));
        read.ok().and_then(|_| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    /// The newest step, or 0.
    pub fn last_step(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.report.step)
    }

    /// The entries that came after a step.
    pub fn after(self, step: u64) -> impl Iterator<Item = JournalEntry> {
        self.entries.into_iter().filter(move |entry| entry.report.step > step)
    }
}

/// What works in the running service.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    /// When this was written, in seconds since the boot.
    pub written_s: u64,
    /// Differs once the agent or its vision worker has restarted.
    pub run: String,
    /// The kind of engine that is serving.
    pub engine: Option<String>,
    /// The cameras whose frames reach the model.
    pub cameras: Vec<String>,
    /// Whether the broker is connected.
    pub broker: bool,
}

/// What the site's model makes of the probe picture.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Identifies the model's file.
    pub digest: String,
    /// Whether it is the built-in model, which belongs to the release.
    #[serde(default)]
    pub built_in: bool,
    /// The kind of engine that ran it.
    pub engine: String,
    /// Its highest scores, in falling order.
    pub scores: Vec<f32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_web_address_is_a_bundle_url() {
        assert!(is_bundle_url("https://updates.example/a.raucb?token=x%20y"));
        assert!(is_bundle_url("http://10.0.0.2:8000/a.raucb"));
        let long = format!("https://a/{}", "x".repeat(MAX_SOURCE_BYTES));
        for bad in ["", "https://", "http:///a", "file:///a", "/data/a.raucb", "--help", "https://a/b\nc", &long] {
            assert!(!is_bundle_url(bad), "{bad}");
        }
    }
}
