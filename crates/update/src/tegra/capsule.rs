//! The firmware capsule on the EFI partition: staged where UEFI does not look, then armed by a rename.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::error::{Result, StepError};
use crate::system::{System, WithPath, remove_durably};

/// Room for the capsule's headers and its signature's certificates.
const HEADER_BYTES: u64 = 1 << 16;

pub struct Capsule {
    efi: PathBuf,
}

impl Capsule {
    pub fn new(system: &System) -> Self {
        Self { efi: system.path("boot/efi/EFI") }
    }

    pub fn stage(&self, source: &Path) -> Result<()> {
        if !self.efi.is_dir() {
            return Err(StepError::EfiNotMounted(self.efi.clone()));
        }
        // The partition has room for one capsule.
        self.discard()?;
        let partial = self.partial();
        if let Err(error) = fs::copy(source, &partial).at(&partial).and_then(|_| self.sync()) {
            return self.discard().and(Err(error));
        }
        fs::rename(&partial, self.staged()).at(&partial)?;
        self.sync()
    }

    /// Puts the staged capsule where UEFI finds it. Says whether there was one.
    pub fn arm(&self) -> Result<bool> {
        if !self.staged().exists() {
            return Ok(false);
        }
        let folder = self.efi.join("UpdateCapsule");
        fs::create_dir_all(&folder).and_then(|()| fs::rename(self.staged(), self.armed())).at(&folder)?;
        self.sync().map(|()| true)
    }

    pub fn is_armed(&self) -> bool {
        self.armed().exists()
    }

    pub fn discard(&self) -> Result<()> {
        [self.armed(), self.staged(), self.partial()].iter().try_for_each(|path| remove_durably(path))
    }

    /// The whole filesystem: on FAT, syncing a file leaves its folders behind.
    fn sync(&self) -> Result<()> {
        rustix::fs::syncfs(File::open(&self.efi).at(&self.efi)?).at(&self.efi)
    }

    fn partial(&self) -> PathBuf {
        self.efi.join("linewatch-capsule.partial")
    }

    fn staged(&self) -> PathBuf {
        self.efi.join("linewatch-capsule.staged")
    }

    fn armed(&self) -> PathBuf {
        self.efi.join("UpdateCapsule/TEGRA_BL.Cap")
    }
}

/// The version of the firmware in a capsule, or `None` if its headers are not understood.
pub fn firmware_version(capsule: &Path) -> Result<Option<u32>> {
    let mut headers = Vec::new();
    File::open(capsule).and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut headers)).at(capsule)?;
    Ok(parse_version(&headers))
}

/// Walks the headers of the UEFI specification's firmware management capsule to EDK II's payload header.
fn parse_version(bytes: &[u8]) -> Option<u32> {
    let word = |at: usize| bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes);
    let past = |start: usize, length: u32| start.checked_add(length.try_into().ok()?).filter(|&at| at < bytes.len());

    let management = past(0, word(16)?)?;
    let drivers = usize::try_from(word(management + 4)? & 0xffff).ok()?;
    let image = past(management, word(management + 8 + 8 * drivers)?)?;
    let authentication = match word(image)? {
        1 => image + 32,
        2 => image + 40,
        3 => image + 48,
        _ => return None,
    };
    let signature = authentication + 8;
    let payload = past(signature, word(signature)?)?;
    (word(payload)?.to_le_bytes() == *b"MSS1").then(|| word(payload + 8))?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capsule(version: u32) -> Vec<u8> {
        let words: [&[u32]; 5] = [
            &[0, 0, 0, 0, 32, 0, 0, 0],
            &[1, 1 << 16, 16, 0],
            &[3, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0],
            &[1, 0, 28, 0, 0, 0, 0, 0, 0],
            &[u32::from_le_bytes(*b"MSS1"), 16, version, 0],
        ];
        words.concat().iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn the_version_is_found_behind_the_signature_and_never_in_half_a_header() {
        let bytes = capsule(0x0027_0200);
        assert_eq!(parse_version(&bytes), Some(0x0027_0200));
        for length in 0..bytes.len() - 4 {
            assert_eq!(parse_version(&bytes[..length]), None, "{length} bytes");
        }
    }

    #[test]
    fn damaged_headers_give_the_right_version_or_none() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut bytes = capsule(7);
            let before_version = bytes.len() - 8;
            for _ in 0..3 {
                bytes[random.usize(..before_version)] = random.u8(..);
            }
            assert!(matches!(parse_version(&bytes), None | Some(7)));
        }
    }
}
