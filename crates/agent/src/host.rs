//! What the agent needs from the program around it.

use std::error::Error;
use std::path::Path;

use linewatch_core::config::{Config, Problems};
use linewatch_core::update::UpdateRequest;
use serde_json::Value;

/// A refusal or failure of the [`Host`], whose message is meant for the operator.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct HostError(Box<dyn Error + Send + Sync>);

impl HostError {
    /// Wraps the cause.
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}

/// The machine and the services. Every call may block, so none is made on the tracking thread.
pub trait Host: Send + Sync {
    /// Reports what the services or the board find wrong with a configuration, without opening a connection.
    fn check(&self, config: &Config, problems: &mut Problems);

    /// Refuses a power budget that the board cannot hold.
    fn check_budget(&self, budget_w: f64) -> Result<(), HostError>;

    /// Selects a power mode, and says what was done.
    fn set_power_mode(&self, name: String) -> Result<String, HostError>;

    /// Reboots the board, and says what was done.
    fn reboot(&self) -> Result<String, HostError>;

    /// Begins a system update or its rollback.
    fn update_system(&self, request: UpdateRequest) -> Result<(), HostError>;

    /// Whether the system has been updated, and has yet to pass its health check.
    fn is_update_on_trial(&self) -> bool;

    /// The bytes of memory that programs can still have, if that is known.
    fn available_memory(&self) -> Option<u64>;

    /// Checks a model's address, checksum and signature, and gives the checksum in its usual form.
    fn verify_model(
        &self,
        config: &Config,
        url: &str,
        sha256: &str,
        signature: Option<&str>,
    ) -> Result<String, HostError>;

    /// Downloads a model, and keeps it only if it has this checksum.
    fn download_model(&self, url: &str, sha256: &str, file: &Path) -> Result<(), HostError>;

    /// Packs an archive for support, which holds the JSON files given.
    fn support_archive(&self, config: &Config, files: &[(&str, Value)]) -> Result<Vec<u8>, HostError>;
}
