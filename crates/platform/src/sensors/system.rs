//! Clocks, load, memory, disk, the power mode and the reason for the last reset.

use std::path::Path;

use linewatch_core::board::{Clock, Usage};
use sysinfo::System;

use super::{Node, PartialBoard, rounded};
use crate::clock_nodes::{cpu_nodes, gpu_node};
use crate::nvpmodel::Modes;
use crate::profile::Profile;
use crate::tree::Tree;

/// The bit of a watchdog device's `bootstatus` that says that it reset the machine.
const RESET_BY_WATCHDOG: u32 = 0x20;

/// The nodes that are read at every sample, and the facts that are read only when they are found.
pub(super) struct Activity {
    gpu: Option<[Node; 3]>,
    cpus: Vec<[Node; 2]>,
    memory: Option<[Node; 2]>,
    slow: PartialBoard,
}

impl Activity {
    pub fn discover(tree: &Tree, profile: Option<&Profile>, disk: &Path) -> Self {
        let mut slow = PartialBoard { memory: memory(tree), disk: disk_usage(disk), ..PartialBoard::default() };
        match Modes::load(tree) {
            Ok(Some(modes)) => {
                slow.power_mode = modes.current_name();
                slow.power_modes = modes.names();
                slow.problems.extend(modes.discrepancy());
            }
            Ok(None) => {}
            Err(problem) => slow.problems.push(problem),
        }
        let cpus = cpu_nodes(tree).into_iter();
        Self {
            gpu: gpu_node(tree, profile)
                .map(|gpu| ["cur_freq", "max_freq", "device/load"].map(|file| Node::at(tree, gpu.join(file)))),
            cpus: cpus
                .map(|cpu| ["scaling_cur_freq", "scaling_max_freq"].map(|file| Node::at(tree, cpu.join(file))))
                .collect(),
            memory: profile
                .map(|profile| [&profile.memory_rate_node, &profile.memory_cap_node].map(|node| Node::at(tree, node))),
            slow,
        }
    }

    pub fn read(&self) -> PartialBoard {
        let mhz = |node: &Node, per_mhz: f64| {
            node.number().map(|rate| rounded(rate / per_mhz)).filter(|mhz| (0.0..1e5).contains(mhz))
        };
        let clock = |now: &Node, max: &Node| Clock { mhz: mhz(now, 1e6), max_mhz: mhz(max, 1e6) };
        let fastest_cpu = |file: usize| self.cpus.iter().filter_map(|cpu| mhz(&cpu[file], 1e3)).reduce(f64::max);
        let permille =
            self.gpu.as_ref().and_then(|[.., load]| load.number()).filter(|load| (0.0..=1000.0).contains(load));
        PartialBoard {
            gpu_clock: self.gpu.as_ref().map(|[now, max, _]| clock(now, max)).unwrap_or_default(),
            gpu_load_percent: permille.map(|load| load / 10.0),
            cpu_clock: Clock { mhz: fastest_cpu(0), max_mhz: fastest_cpu(1) },
            memory_clock: self.memory.as_ref().map(|[now, max]| clock(now, max)).unwrap_or_default(),
            ..self.slow.clone()
        }
    }
}

/// The host's CPU load since the last call. The first call has to watch for a moment.
pub(super) fn cpu_load_percent(host: &mut System) -> Option<f64> {
    if host.cpus().is_empty() {
        host.refresh_cpu_usage();
        std::thread::sleep(sysinfo::MINIMUM_CPU_UPDATE_INTERVAL);
    }
    host.refresh_cpu_usage();
    Some(f64::from(host.global_cpu_usage()).round()).filter(|percent| percent.is_finite())
}

/// The system's memory, which a Jetson's GPU shares.
pub fn memory(tree: &Tree) -> Option<Usage> {
    let (total_bytes, available) = if tree.is_host() {
        let mut host = System::new();
        host.refresh_memory();
        (host.total_memory(), host.available_memory())
    } else {
        let text = tree.read("proc/meminfo").ok()?;
        let bytes = |key: &str| {
            let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
            rest.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
        };
        (bytes("MemTotal:")?, bytes("MemAvailable:")?)
    };
    (total_bytes > 0).then(|| Usage { used_bytes: total_bytes.saturating_sub(available), total_bytes })
}

/// The file system that holds `folder`, or would hold it.
fn disk_usage(folder: &Path) -> Option<Usage> {
    let disk = folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
    Some(Usage { used_bytes: bytes(disk.f_blocks.saturating_sub(disk.f_bavail)), total_bytes: bytes(disk.f_blocks) })
}

/// Why the board last reset: the power management controller's own code, or else the watchdog device's.
pub fn reset_reason(tree: &Tree) -> Option<String> {
    let devices = ["sys/devices/platform/bus@0", "sys/devices/platform"].into_iter().flat_map(|bus| tree.list(bus, ""));
    let mut controllers = devices.filter(|device| device.extension().is_some_and(|end| end == "pmc"));
    let word = controllers
        .find_map(|pmc| tree.read(pmc.join("reset_reason")).ok())
        .filter(|word| (1..64).contains(&word.len()));
    word.or_else(|| {
        let status: u32 = tree.value("sys/class/watchdog/watchdog0/bootstatus")?;
        (status & RESET_BY_WATCHDOG != 0).then(|| "hardware watchdog".into())
    })
}

/// The CSI sensors that the kernel has bound, as a mask of Argus sensor ids, which count them from 0.
pub fn csi_sensors(tree: &Tree) -> u32 {
    let names =
        tree.list("sys/class/video4linux", "video").into_iter().filter_map(|node| tree.read(node.join("name")).ok());
    names.filter(|name| name.starts_with("vi-output")).fold(0, |mask, _| mask << 1 | 1)
}

/// The Jetson Linux release, from a line such as `# R36 (release), REVISION: 4.3, GCID: …`.
pub(super) fn jetson_linux(tree: &Tree) -> Option<String> {
    let text = tree.read("etc/nv_tegra_release").ok()?;
    let major: u32 = text.strip_prefix("# R")?.split_whitespace().next()?.parse().ok()?;
    let revision = text.split_once("REVISION:")?.1.split([',', '\n']).next()?.trim();
    Some(format!("{major}.{revision}"))
}
