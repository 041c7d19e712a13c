//! What the appliance needs of the machine.

use std::fs;
use std::path::Path;

use linewatch_agent::clock;
use linewatch_core::config::model::{BUILTIN_CONVEYOR, Device, ModelConfig};
use rustix::fs::{Access, access, statvfs};

use super::finding::Finding;

/// Room for the outbox, the snapshots and a copy of a large model.
const WARN_BELOW_MB: u64 = 1000;
const FAIL_BELOW_MB: u64 = 50;

/// Runs the built-in model on the GPU, which needs the driver, CUDA and NVRTC all to work.
pub fn gpu() -> Finding {
    let first_line = |file| Some(fs::read_to_string(file).ok()?.lines().next()?.trim_start_matches("# ").to_owned());
    let driver = first_line("/proc/driver/nvidia/version").or_else(|| first_line("/etc/nv_tegra_release"));
    let is_denied = |node: &str| access(node, Access::READ_OK | Access::WRITE_OK) == Err(rustix::io::Errno::ACCESS);
    let model = ModelConfig { device: Device::Cuda, ..ModelConfig::new(BUILTIN_CONVEYOR) };
    match (linewatch_engine::open(&model, &linewatch_engine::default_cache_dir()), driver) {
        (Ok(engine), driver) => {
            Finding::ok("GPU", [Some(engine.description), driver].into_iter().flatten().collect::<Vec<_>>().join("\n"))
        }
        (Err(failure), _) if ["/dev/nvidiactl", "/dev/nvmap"].into_iter().any(is_denied) => {
            Finding::fail("GPU", failure, "add this user to the groups video and render, and log in again")
        }
        (Err(failure), Some(driver)) => Finding::fail(
            "GPU",
            format!("{failure}\n{driver}"),
            "install the CUDA runtime compiler (NVRTC) that goes with this driver",
        ),
        (Err(failure), None) => {
            Finding::warn("GPU", failure, "install NVIDIA's driver; until then models run slowly on the CPU")
        }
    }
}

pub fn clock() -> Finding {
    if clock::is_synchronised() {
        return Finding::ok("clock", "synchronised");
    }
    let fix = "run `timedatectl set-ntp true`, with a time server that this network can reach";
    Finding::warn("clock", "not synchronised, so the times of events may be wrong", fix)
}

pub fn state_dir(folder: &Path) -> Finding {
    const CHECK: &str = "state folder";
    let existing = folder.ancestors().find(|it| it.exists()).unwrap_or(folder);
    let name = folder.display();
    if let Err(error) = tempfile::tempfile_in(existing) {
        let fix =
            "run as the service's user (sudo -u linewatch), or set node.state_dir to a folder that this user owns";
        return Finding::fail(CHECK, format!("{name} cannot be written: {error}"), fix);
    }
    let fix = "free some space, or move node.state_dir";
    match statvfs(existing).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) / 1_000_000) {
        Ok(free) if free < FAIL_BELOW_MB => Finding::fail(CHECK, format!("{name} has only {free} MB free"), fix),
        Ok(free) if free < WARN_BELOW_MB => Finding::warn(CHECK, format!("{name} has only {free} MB free"), fix),
        Ok(free) => Finding::ok(CHECK, format!("{name} has {free} MB free")),
        Err(error) => Finding::warn(CHECK, format!("the free space of {name} is unknown: {error}"), "check its disk"),
    }
}
