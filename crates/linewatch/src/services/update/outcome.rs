//! Follows a system update to its end, across its reboot, so that a roll-out waits for the new release's trial.

use std::path::{Path, PathBuf};
use std::time::Duration;

use linewatch_core::update::{Journal, UpdateStage};
use linewatch_link::commands::AwaitedUpdate;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

const INTERVAL: Duration = Duration::from_secs(1);
/// The updater's first report comes at once.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// Longer than any download over a thin link.
const END_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub async fn read_journal(root: &Path) -> Journal {
    let root = root.to_owned();
    spawn_blocking(move || Journal::read(&root)).await.unwrap_or_default()
}

/// Says in words how it ended.
pub async fn await_outcome(root: PathBuf, update: AwaitedUpdate) -> Result<String, String> {
    let began = Instant::now();
    loop {
        let journal = read_journal(&root).await;
        let timeout = if journal.last_step() > update.after_step { END_TIMEOUT } else { START_TIMEOUT };
        if let Some(outcome) = outcome_in(journal, update) {
            return outcome;
        }
        if began.elapsed() > timeout {
            return Err("the updater has reported no end of it".into());
        }
        sleep(INTERVAL).await;
    }
}

fn outcome_in(journal: Journal, update: AwaitedUpdate) -> Option<Result<String, String>> {
    journal.after(update.after_step).find_map(|entry| {
        let reason = entry.report.reason.unwrap_or_default();
        let version = entry.report.version.unwrap_or_default();
        match entry.report.stage {
            UpdateStage::Committed => Some(Ok(format!("release {version} has passed its trial"))),
            UpdateStage::RolledBack if update.is_rollback => Some(Ok("the earlier release is running".into())),
            UpdateStage::RolledBack => Some(Err(format!("the update was rolled back: {reason}"))),
            UpdateStage::Refused => Some(Err(format!("the update was refused: {reason}"))),
            UpdateStage::Failed => Some(Err(format!("the update failed: {reason}"))),
            UpdateStage::Installing | UpdateStage::Installed | UpdateStage::Trial | UpdateStage::RollingBack => None,
        }
    })
}
