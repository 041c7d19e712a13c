//! `linewatch doctor`, for the page. It is a process of its own, since it opens the GPU's driver.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use linewatch_agent::this_program;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::Mutex;

const TIMEOUT: Duration = Duration::from_secs(50);

/// It runs once at a time.
#[derive(Default)]
pub struct Doctor(Mutex<()>);

impl Doctor {
    pub async fn findings(&self, state_dir: &Path) -> Result<Value, String> {
        let _running = self.0.try_lock().map_err(|_| "the checks are running already")?;
        let mut command = Command::new(this_program());
        command.args(["doctor", "--json", "--machine-only"]).arg(state_dir).stdin(Stdio::null()).kill_on_drop(true);
        let ended = tokio::time::timeout(TIMEOUT, command.output()).await.map_err(|_| "the checks took too long")?;
        let output = ended.map_err(|error| format!("the checks cannot be started: {error}"))?;
        serde_json::from_slice(&output.stdout).map_err(|_| format!("the checks ended with {}", output.status))
    }
}
