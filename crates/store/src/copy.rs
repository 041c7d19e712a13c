//! A second copy of the totals and the ledger, for when the outbox is damaged or cannot grow.
//!
//! Two files take turns, so a power cut spoils at most the one being written. Each is overwritten in place and is longer
//! than it need be, so a full disk still takes it. It is a checksum, a line of JSON, and whatever was there before.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use linewatch_core::counts::{CounterKey, Totals};
use sha2::{Digest, Sha256};

use crate::ledger::{FORMAT, Ledger};

pub const FILES: [&str; 2] = ["outbox.totals-a", "outbox.totals-b"];

/// Room for the counters and gaps that may appear while the disk is full.
const SPARE_BYTES: usize = 32 << 10;

/// The store's state after one commit, without its events.
#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    pub ledger: Ledger,
    pub totals: Totals,
}

pub struct Copies {
    folder: PathBuf,
    /// The file that does not hold the newest copy.
    next: usize,
}

impl Copies {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), next: 0 }
    }

    /// The newest sound copy.
    pub fn read(&mut self) -> Option<Snapshot> {
        let read = |index: usize| {
            let path = self.folder.join(FILES[index]);
            // An error may pass.
            let bytes = fs::read(&path).or_else(|_| fs::read(&path)).ok()?;
            Some((index, decode(&bytes)?))
        };
        let (index, newest) = (0..FILES.len()).filter_map(read).max_by_key(|(_, copy)| copy.ledger.generation)?;
        self.next = 1 - index;
        Some(newest)
    }

    /// Waits for the disk.
    pub fn write(&mut self, ledger: &Ledger, totals: &Totals) -> io::Result<()> {
        let json = serde_json::to_vec(&(ledger, Vec::from_iter(totals)))?;
        let bytes = [&Sha256::digest(&json)[..8], &json, b"\n"].concat();
        // Both must have their room before the disk fills. If it is too late, what they have may still do.
        for name in FILES {
            let _ = self.reserve(name, bytes.len());
        }
        let file = File::options().write(true).open(self.folder.join(FILES[self.next]))?;
        file.write_all_at(&bytes, 0)?;
        file.sync_data()?;
        self.next = 1 - self.next;
        Ok(())
    }

    fn reserve(&self, name: &str, needed: usize) -> io::Result<()> {
        let path = self.folder.join(name);
        let length = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => 0,
            found => found?.len() as usize,
        };
        if length >= needed + SPARE_BYTES {
            return Ok(());
        }
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        // Only written blocks are sure to be allocated.
        file.write_all_at(&vec![b'\n'; needed + 2 * SPARE_BYTES - length], length as u64)?;
        file.sync_all()?;
        File::open(&self.folder)?.sync_all()
    }
}

fn decode(bytes: &[u8]) -> Option<Snapshot> {
    let (checksum, rest) = bytes.split_first_chunk::<8>()?;
    let json = rest.split(|&byte| byte == b'\n').next().filter(|json| Sha256::digest(json)[..8] == *checksum)?;
    let (ledger, counters): (Ledger, Vec<(CounterKey, u64)>) = serde_json::from_slice(json).ok()?;
    (ledger.format == FORMAT).then(|| Snapshot { ledger, totals: counters.into_iter().collect() })
}
