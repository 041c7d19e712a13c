//! Why the agent's last run ended, for the event that follows every restart.

use std::fs;
use std::path::Path;

use linewatch_core::power::PowerEvent;
use serde::{Deserialize, Serialize};

use super::records;
use crate::clock;

pub(super) const FILE: &str = "last-run.json";
/// The unit's `ExecStopPost` leaves systemd's result here.
const SERVICE_RESULT: &str = "service-result";

#[derive(Debug, Serialize, Deserialize)]
struct LastRun {
    boot_id: String,
    /// Absent until the run ends in order.
    ending: Option<String>,
}

/// Marks this run as begun, and explains the one before, if there was one.
pub fn begin(state_dir: &Path) -> Option<PowerEvent> {
    let last: Option<LastRun> = records::read(&state_dir.join(FILE));
    let result = fs::read_to_string(state_dir.join(SERVICE_RESULT)).unwrap_or_default();
    fs::remove_file(state_dir.join(SERVICE_RESULT)).ok();
    record(state_dir, None);
    let LastRun { boot_id, ending } = last?;
    let reason = ending.unwrap_or_else(|| match result.trim() {
        "watchdog" => "the agent froze, so systemd's watchdog ended it".into(),
        "" if boot_id != clock::boot_id() => "the board went down without warning".into(),
        "" => "the agent crashed or was killed".into(),
        result => format!("the agent crashed or was killed (systemd's verdict: {result:.32})"),
    });
    Some(PowerEvent::Restarted { what: "agent".into(), reason })
}

/// Marks this run as having ended in order.
pub fn end(state_dir: &Path, reason: &str) {
    record(state_dir, Some(reason.into()));
}

fn record(state_dir: &Path, ending: Option<String>) {
    if let Err(error) = records::write(&state_dir.join(FILE), &LastRun { boot_id: clock::boot_id().into(), ending }) {
        tracing::warn!("cannot write {FILE}: {error}");
    }
}
