//! The UEFI variables that steer a Jetson's boot, through efivarfs.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};

use crate::error::{Result, StepError};
use crate::slot::Slot;
use crate::system::{System, WithPath};

const NVIDIA: &str = "781e084c-a330-417c-b678-38e696380cb9";
const GLOBAL: &str = "8be4df61-93ca-11d2-aa0d-00e098032b8c";
/// Non-volatile, and visible both to the firmware and to the running system.
const ATTRIBUTES: u32 = 7;
const NORMAL: u64 = 0;
const UNBOOTABLE: u32 = 0xff;
/// The bit of `OsIndications` that has UEFI look for a capsule on the EFI partition.
const CAPSULE_ON_DISK: u64 = 4;

pub struct Variables {
    folder: PathBuf,
}

impl Variables {
    pub fn new(system: &System) -> Self {
        Self { folder: system.path("sys/firmware/efi/efivars") }
    }

    pub fn is_bootable(&self, slot: Slot) -> Result<bool> {
        Ok(read(&self.status(slot))?.is_none_or(|status| status == NORMAL))
    }

    /// Writes only a change, since the variables are in flash and this is called at every boot.
    pub fn set_bootable(&self, slot: Slot, bootable: bool) -> Result<()> {
        if self.is_bootable(slot)? == bootable {
            return Ok(());
        }
        write(&self.status(slot), &if bootable { 0 } else { UNBOOTABLE }.to_le_bytes())
    }

    /// Removes a pending switch, and whatever would make UEFI drop the next switch or capsule.
    pub fn cancel_switch(&self) -> Result<()> {
        let leftovers = [("BootChainFwNext", NVIDIA), ("BootChainFwStatus", NVIDIA), ("BootNext", GLOBAL)];
        leftovers.into_iter().map(|(name, vendor)| self.path(name, vendor)).filter(|path| path.exists()).try_for_each(
            |path| {
                unprotect(&path);
                fs::remove_file(&path).at(&path)
            },
        )
    }

    pub fn capsule_is_requested(&self) -> Result<bool> {
        Ok(read(&self.indications())?.is_some_and(|bits| bits & CAPSULE_ON_DISK != 0))
    }

    pub fn request_capsule(&self) -> Result<()> {
        let path = self.indications();
        write(&path, &(read(&path)?.unwrap_or_default() | CAPSULE_ON_DISK).to_le_bytes())
    }

    /// The version of a chain's firmware, if UEFI could read it.
    pub fn firmware_version(&self, chain: Slot) -> Option<u32> {
        let both = read(&self.path("SystemFwVersions", NVIDIA)).ok()??;
        let version = if chain == Slot::A { both & u64::from(u32::MAX) } else { both >> 32 };
        u32::try_from(version).ok().filter(|&version| version != u32::MAX)
    }

    fn status(&self, slot: Slot) -> PathBuf {
        self.path(&format!("RootfsStatusSlot{slot}"), NVIDIA)
    }

    fn indications(&self) -> PathBuf {
        self.path("OsIndications", GLOBAL)
    }

    fn path(&self, name: &str, vendor: &str) -> PathBuf {
        self.folder.join(format!("{name}-{vendor}"))
    }
}

/// A variable's file is four bytes of attributes and then the value, little-endian.
fn read(path: &Path) -> Result<Option<u64>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.at(path)?,
    };
    match bytes.len() {
        // efivarfs keeps an empty file for a variable that was deleted or never written.
        0 => Ok(None),
        8 | 12 => Ok(Some(bytes[4..].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))),
        length => Err(StepError::VariableLength(path.to_owned(), length)),
    }
}

/// efivarfs takes attributes and value in a single write.
fn write(path: &Path, value: &[u8]) -> Result<()> {
    unprotect(path);
    let mut file = OpenOptions::new().write(true).create(true).truncate(false).open(path).at(path)?;
    file.write_all(&[&ATTRIBUTES.to_le_bytes(), value].concat()).at(path)
}

/// efivarfs makes most variables immutable. If this fails and it matters, the write that follows says so.
fn unprotect(path: &Path) {
    let cleared =
        File::open(path).and_then(|file| Ok(ioctl_setflags(&file, ioctl_getflags(&file)? - IFlags::IMMUTABLE)?));
    if let Err(error) = cleared {
        tracing::debug!("{}: immutable flag not cleared: {error}", path.display());
    }
}
