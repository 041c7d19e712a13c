//! Faults of the disk that holds an appliance's state folder.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::succeed;

/// What can be wrong with the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiskFault {
    /// Something else has taken all free space. Blocks that a file has can still be overwritten.
    Full,
    /// The disk holds only this many bytes.
    Small(u64),
    /// Nothing can be changed.
    ReadOnly,
    /// Every call waits.
    Stalled,
    /// Every read of the outbox fails.
    Unreadable,
    /// The next read of the outbox fails.
    OneReadError,
    /// The next commit is told that it failed, though its bytes are written.
    OneSyncError,
    /// The present outbox cannot be read at this offset.
    BadBlock(u64),
}

impl DiskFault {
    fn file(self) -> &'static str {
        match self {
            Self::Full | Self::Small(_) => "disk-capacity",
            Self::ReadOnly => "disk-read-only",
            Self::Stalled => "disk-stalled",
            Self::Unreadable => "disk-unreadable",
            Self::OneReadError => "disk-read-error",
            Self::OneSyncError => "disk-sync-error",
            Self::BadBlock(_) => "disk-bad-block",
        }
    }
}

/// The disk of `state` in an appliance's folder. Only programs with [`Self::environment`] meet its faults, which last
/// through their restarts.
pub struct FaultyDisk {
    dir: PathBuf,
    library: PathBuf,
}

impl FaultyDisk {
    /// Prepares the appliance's folder. The disk is sound at first.
    pub fn new(dir: &Path) -> Self {
        fs::write(dir.join("disk.c"), include_str!("disk.c")).unwrap();
        succeed(Command::new("cc").args(["-shared", "-fPIC", "-o", "disk.so", "disk.c"]).current_dir(dir));
        Self { dir: dir.to_owned(), library: dir.join("disk.so") }
    }

    /// The variables to start the appliance with.
    pub fn environment(&self) -> [(&str, &str); 2] {
        [("LD_PRELOAD", self.library.to_str().unwrap()), ("LINEWATCH_TEST_DISK", self.dir.to_str().unwrap())]
    }

    /// Begins a fault.
    pub fn begin(&self, fault: DiskFault) {
        let file = File::create(self.dir.join(fault.file())).unwrap();
        if let DiskFault::Small(bytes) | DiskFault::BadBlock(bytes) = fault {
            file.set_len(bytes).unwrap();
        }
        if let DiskFault::BadBlock(_) = fault {
            let link = self.dir.join("disk-bad-file");
            fs::remove_file(&link).ok();
            fs::hard_link(self.dir.join("state/outbox.redb"), link).unwrap();
        }
    }

    /// Whether a fault has begun and not ended. A single error ends by itself.
    pub fn has(&self, fault: DiskFault) -> bool {
        self.dir.join(fault.file()).exists()
    }

    /// Ends a fault.
    pub fn end(&self, fault: DiskFault) {
        fs::remove_file(self.dir.join(fault.file())).unwrap();
    }
}

/// Flips one bit in a used part of the outbox in `state`, whether or not an appliance has it open.
pub fn flip_a_bit(state: &Path, random: &mut fastrand::Rng) {
    let path = state.join("outbox.redb");
    let bytes = fs::read(&path).unwrap();
    let used: Vec<_> = (0..bytes.len()).filter(|&index| bytes[index] != 0).collect();
    let index = used[random.usize(..used.len())];
    let flipped = bytes[index] ^ (1 << random.u8(..8));
    File::options().write(true).open(path).unwrap().write_all_at(&[flipped], index as u64).unwrap();
}
