//! Keys and bundles, made afresh by each test.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::firmware;

pub const BOARD: &str = "linewatch-test-board";

/// Runs a shell command in a folder.
pub fn shell(folder: &Path, command: &str) {
    let output = Command::new("sh").args(["-ec", command]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
}

pub fn write_program(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Leaves `NAME.key` and `NAME.pem`.
pub fn make_key(folder: &Path, name: &str) {
    let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc";
    shell(folder, &format!("{request} -subj /CN={name} -keyout {name}.key -out {name}.pem"));
}

#[derive(Clone, Copy)]
pub struct Bundle {
    pub version: &'static str,
    pub board: &'static str,
    pub signer: &'static str,
    pub firmware: Option<u32>,
    pub demands_capsule: bool,
}

impl Bundle {
    pub const GOOD: Self = Self {
        version: "1.1.0",
        board: BOARD,
        signer: "trusted",
        firmware: Some(firmware::FLASHED),
        demands_capsule: false,
    };

    /// In the `plain` format, since the `verity` of the product needs a device mapper. The virtual device has one.
    pub fn make(self, keys: &Path) -> PathBuf {
        let folder = tempfile::tempdir_in(keys).unwrap().keep();
        shell(&folder, "mkdir -p content root/opt/nvidia/UpdateCapsule");
        if let Some(version) = self.firmware {
            fs::write(folder.join("root/opt/nvidia/UpdateCapsule/tegra-bl.cap"), firmware::capsule(version)).unwrap();
        }
        if self.demands_capsule {
            shell(&folder, "touch root/opt/nvidia/UpdateCapsule/always-install");
        }
        let Self { version, board, signer, .. } = self;
        let manifest = format!(
            "[update]\ncompatible={board}\nversion={version}\n[bundle]\nformat=plain\n[hooks]\nfilename=hook\n\
             [image.rootfs]\nfilename=root.ext4\nhooks=post-install\n"
        );
        fs::write(folder.join("content/manifest.raucm"), manifest).unwrap();
        let hook = include_str!("../../yocto/meta-linewatch/recipes-linewatch/bundles/files/hook");
        write_program(&folder.join("content/hook"), hook);
        shell(&folder, "/usr/sbin/mke2fs -q -t ext4 -O ^has_journal -d root content/root.ext4 1M");
        shell(&folder, &format!("rauc bundle --cert=../{signer}.pem --key=../{signer}.key content update.raucb"));
        folder.join("update.raucb")
    }
}
