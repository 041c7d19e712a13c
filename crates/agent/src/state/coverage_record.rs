//! How far each camera's time is accounted for, so that a restart can report the gap.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use linewatch_core::time::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{last_run, records};

const FILE: &str = "coverage.json";
/// The record before that one. It is older, so a gap that begins from it is only longer.
const PREVIOUS_FILE: &str = "coverage.previous.json";
/// How long before the end of a run its last frame may have been.
const STOPPING: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CoverageRecord {
    pub accounted_until: BTreeMap<String, Timestamp>,
    /// The same for any other camera, since a run that goes on can be given one and crash before its next record.
    #[serde(default)]
    pub others: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct Checked {
    #[serde(flatten)]
    record: CoverageRecord,
    /// Release 0.1.0 wrote none.
    checksum: Option<String>,
}

impl CoverageRecord {
    /// Must be called before this run is marked as begun.
    pub fn read(state_dir: &Path) -> Self {
        let read = |name| {
            let Checked { record, checksum } = records::read(&state_dir.join(name))?;
            checksum.is_none_or(|stored| stored == record.checksum()).then_some(record)
        };
        read(FILE).or_else(|| read(PREVIOUS_FILE)).unwrap_or_else(|| Self::from_file_times(state_dir))
    }

    /// With no record, nothing is known to be covered since the last run began, or ended in order.
    fn from_file_times(state_dir: &Path) -> Self {
        let modified = |name| fs::metadata(state_dir.join(name)).ok()?.modified().ok();
        let earliest = [FILE, last_run::FILE].into_iter().filter_map(modified).min();
        let since_epoch = earliest.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        let others = since_epoch.map(|time| Timestamp::from_unix_ms(time.saturating_sub(STOPPING).as_millis() as i64));
        Self { accounted_until: BTreeMap::new(), others }
    }

    pub fn write(&self, state_dir: &Path) -> io::Result<()> {
        let file = state_dir.join(FILE);
        // The first record has none before it. A disk that fails this fails the write too.
        let _ = fs::rename(&file, state_dir.join(PREVIOUS_FILE));
        records::write(&file, &Checked { record: self.clone(), checksum: Some(self.checksum()) })
    }

    fn checksum(&self) -> String {
        format!("{:.16x}", Sha256::digest(serde_json::json!(self).to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(unix_ms: i64) -> CoverageRecord {
        let time = Timestamp::from_unix_ms(unix_ms);
        CoverageRecord { accounted_until: [("belt".into(), time)].into(), others: Some(time) }
    }

    #[test]
    fn no_flipped_bit_makes_a_gap_begin_later() {
        let dir = tempfile::tempdir().unwrap();
        let [older, newer] = [1_800_000_000_000, 1_800_000_030_000].map(record);
        older.write(dir.path()).unwrap();
        newer.write(dir.path()).unwrap();
        assert_eq!(CoverageRecord::read(dir.path()), newer);
        let sound = fs::read(dir.path().join(FILE)).unwrap();
        for bit in 0..sound.len() * 8 {
            let mut damaged = sound.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            fs::write(dir.path().join(FILE), damaged).unwrap();
            let read = CoverageRecord::read(dir.path());
            assert!(read == older || read == newer, "bit {bit}: {read:?}");
        }
    }

    #[test]
    fn with_no_record_only_a_folder_that_has_been_used_has_a_gap() {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(CoverageRecord::read(dir.path()), CoverageRecord::default());
        let began = Timestamp::now();
        last_run::begin(dir.path());
        assert!(CoverageRecord::read(dir.path()).others.is_some_and(|since| since <= began));
    }
}
