//! A stand-in for a Jetson's UEFI and launcher, after NVIDIA's BootChainDxe and L4TLauncher.

use std::fs;
use std::path::{Path, PathBuf};

const NVIDIA: &str = "781e084c-a330-417c-b678-38e696380cb9";
const GLOBAL: &str = "8be4df61-93ca-11d2-aa0d-00e098032b8c";
const STATUS: [&str; 2] = ["RootfsStatusSlotA", "RootfsStatusSlotB"];
const TRIES: u8 = 3;
pub const FLASHED: u32 = 0x0027_0200;
pub const ARMED_CAPSULE: &str = "boot/efi/EFI/UpdateCapsule/TEGRA_BL.Cap";

/// A firmware management capsule with an empty signature. Its last word is the version.
pub fn capsule(version: u32) -> Vec<u8> {
    let mut words = [0; 35];
    words[4] = 32;
    words[8] = 1;
    words[9] = 1 << 16;
    words[10] = 16;
    words[12] = 3;
    words[26] = 24;
    words[32] = u32::from_le_bytes(*b"MSS1");
    words[33] = 16;
    words[34] = version;
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub struct Firmware(PathBuf);

impl Firmware {
    pub fn flash(root: &Path) -> Self {
        let firmware = Self(root.to_owned());
        for name in ["BootChainOsCurrent", STATUS[0], STATUS[1]] {
            firmware.set(name, &[0]);
        }
        firmware.set("SystemFwVersions", &[FLASHED, FLASHED]);
        firmware.refill();
        firmware
    }

    pub fn slot(&self) -> usize {
        self.get("BootChainOsCurrent").unwrap()[0] as usize
    }

    pub fn versions(&self) -> Vec<u32> {
        self.get("SystemFwVersions").unwrap()
    }

    pub fn is_bootable(&self, slot: usize) -> bool {
        self.get(STATUS[slot]).unwrap() == [0]
    }

    /// Takes the board from a reset to the start of a kernel.
    pub fn boot(&self, cold: bool) {
        let other = 1 - self.slot();
        let next = self.take("BootChainFwNext");
        let leftover = self.get("BootChainFwStatus");
        let capsule_requested = self.take("OsIndications").is_some_and(|bits| bits[0] & 4 != 0);
        if let Some(capsule) = fs::read(self.0.join(ARMED_CAPSULE)).ok().filter(|_| capsule_requested) {
            fs::remove_file(self.0.join(ARMED_CAPSULE)).unwrap();
            if next.is_none() && leftover.is_none() {
                let mut versions = self.versions();
                versions[other] = u32::from_le_bytes(*capsule.last_chunk().unwrap());
                self.set("SystemFwVersions", &versions);
                self.switch(other);
            }
        } else if let Some(next) = next.filter(|_| leftover.is_none() && self.get("BootNext").is_none()) {
            self.set("BootChainFwStatus", &[0]);
            self.switch(next[0] as usize);
        }
        if cold {
            self.refill();
        }
        if self.tries(self.slot()) == 0 {
            self.set(STATUS[self.slot()], &[0xff]);
            self.switch(1 - self.slot());
        }
        let tries =
            self.tries(self.slot()).checked_sub(1).expect("both slots are unbootable: the device needs a visit");
        fs::write(self.register(self.slot()), tries.to_string()).unwrap();
    }

    fn switch(&self, slot: usize) {
        self.set("BootChainOsCurrent", &[slot as u32]);
        self.refill();
    }

    fn refill(&self) {
        for slot in 0..2 {
            fs::write(self.register(slot), if self.is_bootable(slot) { TRIES } else { 0 }.to_string()).unwrap();
        }
    }

    fn tries(&self, slot: usize) -> u8 {
        fs::read_to_string(self.register(slot)).unwrap().trim().parse().unwrap()
    }

    fn register(&self, slot: usize) -> PathBuf {
        self.0.join(format!("scratch-register-{slot}"))
    }

    fn variable(&self, name: &str) -> PathBuf {
        let vendor = if matches!(name, "OsIndications" | "BootNext") { GLOBAL } else { NVIDIA };
        self.0.join(format!("sys/firmware/efi/efivars/{name}-{vendor}"))
    }

    pub fn set(&self, name: &str, words: &[u32]) {
        let bytes: Vec<u8> = [&[7], words].concat().iter().flat_map(|word| word.to_le_bytes()).collect();
        fs::write(self.variable(name), bytes).unwrap();
    }

    fn get(&self, name: &str) -> Option<Vec<u32>> {
        let bytes = fs::read(self.variable(name)).ok()?;
        let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        assert_eq!(words[0], 7, "the attributes of {name}");
        assert_eq!(words.len(), if matches!(name, "OsIndications" | "SystemFwVersions") { 3 } else { 2 }, "{name}");
        Some(words[1..].to_vec())
    }

    fn take(&self, name: &str) -> Option<Vec<u32>> {
        self.get(name).inspect(|_| fs::remove_file(self.variable(name)).unwrap())
    }
}
