//! What the updater keeps on the data partition, where both slots see it.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use linewatch_core::durable::write_durably;
use linewatch_core::time::Timestamp;
use linewatch_core::update::{self, Journal, JournalEntry, UpdateReport, UpdateStage};
use serde::{Deserialize, Serialize};

use crate::checks::Baseline;
use crate::error::{Result, StepError};
use crate::system::{System, WithPath, remove_durably};

/// The record of an update whose slot is being written. It is renamed when the trial begins.
const PENDING: &str = "var/lib/linewatch-update/pending.json";
const FORMAT: u32 = 1;
/// Room for several whole updates, should the agent be down throughout.
const JOURNAL_ENTRIES: usize = 100;
const REASON_CHARACTERS: usize = 500;

/// An update that has been neither kept nor undone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    /// RAUC's name of the slot to be tried.
    pub slot: String,
    /// The release in it.
    pub version: Option<String>,
    /// The boot in which the record was made.
    pub boot_id: String,
    /// How often the slot has booted. The firmware's own count starts afresh at each power cut.
    pub boots: u32,
    pub baseline: Baseline,
    /// Set once the slot is to be left.
    #[serde(rename = "leaving")]
    pub rollback: Option<Rollback>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rollback {
    pub reason: String,
    /// Whether the slot is unfit to be returned to.
    #[serde(rename = "condemned")]
    pub mark_bad: bool,
    /// Boots that came back to the slot nevertheless.
    pub attempts: u32,
}

/// Which phase of an update a record belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Install,
    Trial,
}

impl Phase {
    fn file(self) -> &'static str {
        match self {
            Self::Install => PENDING,
            Self::Trial => update::TRIAL,
        }
    }
}

impl Record {
    pub fn new(system: &System, slot: &str, version: Option<String>, baseline: Baseline) -> Result<Self> {
        let boot_id = system.boot_id()?;
        Ok(Self { format: FORMAT, slot: slot.to_owned(), version, boot_id, boots: 0, baseline, rollback: None })
    }

    pub fn load(system: &System) -> Result<Option<(Phase, Self)>> {
        for phase in [Phase::Trial, Phase::Install] {
            let path = system.path(phase.file());
            match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                read => return serde_json::from_slice(&read.at(&path)?).map(|record| Some((phase, record))).at(&path),
            }
        }
        Ok(None)
    }

    pub fn save(&self, system: &System, phase: Phase) -> Result<()> {
        write_json(&system.path(phase.file()), self)?;
        remove_durably(&system.path(if phase == Phase::Trial { PENDING } else { update::TRIAL }))
    }

    pub fn clear(system: &System) -> Result<()> {
        remove_durably(&system.path(PENDING))?;
        remove_durably(&system.path(update::TRIAL))
    }
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_durably(path, &serde_json::to_vec(value).at(path)?).at(path)
}

/// Adds to the journal. A report that cannot be stored must not stop an update or a rollback, so it is only logged.
pub fn report(system: &System, stage: UpdateStage, version: Option<&str>, reason: Option<&str>) {
    append(system, stage, None, version, reason);
}

pub fn report_progress(system: &System, version: Option<&str>, percent: u8) {
    append(system, UpdateStage::Installing, Some(percent), version, None);
}

fn append(system: &System, stage: UpdateStage, percent: Option<u8>, version: Option<&str>, reason: Option<&str>) {
    let said = [version, reason].into_iter().flatten().collect::<Vec<_>>().join(": ");
    tracing::info!(percent, "update: {stage:?} {said}");
    let stored = lock(system, "journal").and_then(|_lock| {
        let mut journal = Journal::read(system.root());
        let report = UpdateReport {
            step: journal.last_step() + 1,
            stage,
            percent,
            version: version.map(str::to_owned),
            reason: reason.map(|text| text.chars().take(REASON_CHARACTERS).collect()),
        };
        journal.format = FORMAT;
        journal.entries.push(JournalEntry { time: Timestamp::now(), report });
        journal.entries.drain(..journal.entries.len().saturating_sub(JOURNAL_ENTRIES));
        write_json(&system.path(update::JOURNAL), &journal)
    });
    if let Err(error) = stored {
        tracing::error!("the report is lost: {error}");
    }
}

/// Waits for the lock on the slots, which is held while the file is open.
pub fn lock_slots(system: &System) -> Result<File> {
    lock(system, "slots")
}

/// Takes that lock if nobody has it.
pub fn try_lock_slots(system: &System) -> Result<File> {
    let file = lock_file(system, "slots")?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(StepError::Busy),
        Err(TryLockError::Error(error)) => Err(StepError::Lock("slots", error)),
    }
}

fn lock(system: &System, what: &'static str) -> Result<File> {
    let file = lock_file(system, what)?;
    file.lock().map_err(|error| StepError::Lock(what, error))?;
    Ok(file)
}

/// Readable by root alone, since whoever can open a file can hold its lock.
fn lock_file(system: &System, what: &str) -> Result<File> {
    let path = system.path(format!("run/linewatch-update.{what}.lock"));
    OpenOptions::new().create(true).append(true).mode(0o600).open(&path).at(&path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree() -> (tempfile::TempDir, System) {
        let root = tempfile::tempdir().unwrap();
        for folder in ["run", "var/lib/linewatch-update"] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        let system = System::new(root.path().to_owned());
        (root, system)
    }

    #[test]
    fn the_journal_is_bounded_and_its_steps_keep_rising() {
        let (root, system) = tree();
        for _ in 0..JOURNAL_ENTRIES + 5 {
            report(&system, UpdateStage::Refused, None, Some(&"é".repeat(2000)));
        }
        let journal = Journal::read(root.path());
        assert_eq!((journal.entries.len(), journal.last_step()), (100, 105));
        assert_eq!(journal.entries[0].report.reason.as_ref().unwrap().chars().count(), 500);
    }

    #[test]
    fn a_record_of_format_1_is_read_whatever_a_later_release_added() {
        let (_root, system) = tree();
        let stored = r#"{"format":1,"slot":"rootfs.1","version":"1.1.0","boot_id":"b","boots":2,"later":[1],
            "baseline":{"model":{"digest":"d","engine":"cuda","scores":[0.5]},"service":{"cameras":["a"],"later":1}},
            "leaving":{"reason":"r","condemned":true,"attempts":0}}"#;
        fs::write(system.path(update::TRIAL), stored).unwrap();
        let (phase, record) = Record::load(&system).unwrap().unwrap();
        assert_eq!((phase, record.boots), (Phase::Trial, 2));
        assert_eq!(record.baseline.service.unwrap().cameras, ["a"]);
    }
}
