//! What the watchdog must remember through a crash or a reboot, in a folder that only root can enter.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use linewatch_core::durable::write_durably;
use linewatch_core::power::{Notice, PowerEvent};
use linewatch_core::time::Timestamp;
use linewatch_platform::{SavedCap, Tree};
use serde::{Deserialize, Serialize};

const FOLDER: &str = "var/lib/linewatch-watchdog";
const FILE: &str = "ledger.json";
const VERSION: u32 = 1;
/// Events kept while no agent collects them. The oldest are dropped.
const MAX_NOTICES: usize = 64;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entries {
    version: u32,
    /// The boot in which the entries were written.
    pub boot_id: Option<String>,
    /// Set while a watchdog runs, so that the next one knows of a crash.
    pub running: bool,
    /// The limits to return to, kept from before the first cap is set until the last is taken off.
    pub saved_caps: Vec<SavedCap>,
    /// The power mode under which they were saved.
    pub saved_mode_id: Option<u32>,
    pub saved_gpu_limit_w: Option<f64>,
    /// Reboots that have not expired yet.
    pub reboots: u32,
    /// Why the watchdog asked for the coming reboot.
    pub reboot_reason: Option<String>,
    /// The power mode for which it did so. It stays if the mode was not applied, and prevents a second try.
    pub rebooted_for_mode: Option<String>,
    pub notices: VecDeque<Notice>,
    last_notice: u64,
    pub notices_dropped: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("cannot use /{FOLDER}: {0}")]
    Open(io::Error),
    #[error("another linewatch-watchdog is running on this board")]
    Locked,
    #[error("cannot write /{FOLDER}/{FILE}: {0}")]
    Write(io::Error),
}

#[derive(Debug)]
pub struct Ledger {
    pub entries: Entries,
    /// Whether the last entries were written in this boot.
    pub same_boot: bool,
    folder: PathBuf,
    /// One watchdog to a board.
    _lock: File,
}

impl Ledger {
    pub fn open(tree: &Tree) -> Result<Self, LedgerError> {
        let folder = tree.locate(FOLDER).map_err(LedgerError::Open)?;
        folder.parent().map_or(Ok(()), fs::create_dir_all).map_err(LedgerError::Open)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(LedgerError::Open)?;
        let lock = File::open(&folder).map_err(LedgerError::Open)?;
        lock.try_lock().map_err(|_| LedgerError::Locked)?;

        let text = tree.read(format!("{FOLDER}/{FILE}"));
        let is_new = text.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        let stored = text.ok().and_then(|text| serde_json::from_str::<Entries>(&text).ok());
        let stored = stored.filter(|entries| entries.version == VERSION);
        let is_damaged = stored.is_none() && !is_new;
        let entries = stored.unwrap_or_default();
        let same_boot = entries.boot_id == Some(tree.boot_id());
        let mut ledger = Self { entries, same_boot, folder, _lock: lock };
        if is_damaged {
            fs::rename(ledger.folder.join(FILE), ledger.folder.join("ledger.damaged")).ok();
            // The count is lost, so it must not look like a fresh allowance of reboots.
            ledger.entries.reboots = u32::MAX;
            let reason = "the watchdog's ledger could not be read and was set aside as ledger.damaged".into();
            ledger.record_event(PowerEvent::BoardFault { reason });
        }
        Ok(ledger)
    }

    /// Logs an event, and keeps it for the agent.
    pub fn record_event(&mut self, event: PowerEvent) {
        tracing::info!(kind = event.kind(), "{}", event.reason());
        let entries = &mut self.entries;
        if entries.notices.len() >= MAX_NOTICES {
            entries.notices.pop_front();
            entries.notices_dropped += 1;
        }
        entries.last_notice += 1;
        entries.notices.push_back(Notice { number: entries.last_notice, time: Timestamp::now(), event });
        self.save_or_warn();
    }

    pub fn record_fault(&mut self, error: &dyn std::error::Error) {
        self.record_event(PowerEvent::BoardFault { reason: error.to_string() });
    }

    /// Forgets the events that the agent has.
    pub fn confirm(&mut self, received: u64) {
        if self.entries.notices.front().is_some_and(|notice| notice.number <= received) {
            self.entries.notices.retain(|notice| notice.number > received);
            self.save_or_warn();
        }
    }

    /// A full disk must not stop the governor.
    pub fn save_or_warn(&mut self) {
        if let Err(error) = self.save() {
            tracing::warn!("{error}");
        }
    }

    pub fn save(&mut self) -> Result<(), LedgerError> {
        self.entries.version = VERSION;
        let json = serde_json::to_vec(&self.entries).map_err(|error| LedgerError::Write(error.into()))?;
        write_durably(&self.folder.join(FILE), &json).map_err(LedgerError::Write)
    }
}
