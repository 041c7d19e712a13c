//! Synthetic board trees, laid out as Jetson Linux lays out its own. They are written without the board files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use crate::files;

/// The GPU's highest allowed clock.
pub const GPU_MAX: &str = "sys/class/devfreq/17000000.gpu/max_freq";
/// The GPU's lowest allowed clock.
pub const GPU_MIN: &str = "sys/class/devfreq/17000000.gpu/min_freq";
/// The first core's highest allowed clock.
pub const CPU_MAX: &str = "sys/devices/system/cpu/cpu0/cpufreq/scaling_max_freq";
/// The memory's highest allowed clock.
pub const MEMORY_MAX: &str = "sys/kernel/nvpmodel_clk_cap/emc";
/// Which parts of the GPU are switched off.
pub const MASK: &str = "sys/devices/platform/gpu.0/tpc_pg_mask";
/// The selected power mode.
pub const MODE_STATUS: &str = "var/lib/nvpmodel/status";
/// The id of this boot.
pub const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";
/// The GPU's fastest clock.
pub const TOP_HZ: u64 = 918_000_000;
const ORIN_ZONES: [&str; 6] = ["cpu", "gpu", "soc0", "soc1", "soc2", "tj"];

/// Synthetic. Mode 0 is the slow one, as on an Orin Nano, and 7W has another gating mask.
const NVPMODEL_CONF: &str = "\
< PARAM TYPE=FILE NAME=CPU_ONLINE >
CORE_0 /sys/devices/system/cpu/cpu0/online
CORE_7 /sys/devices/system/cpu/cpu7/online
< PARAM TYPE=FILE NAME=TPC_POWER_GATING >
TPC_PG_MASK /sys/devices/gpu.0/tpc_pg_mask
TPC_PG_MASK_KNEXT /sys/devices/platform/gpu.0/tpc_pg_mask
<PARAM TYPE=CLOCK NAME=GPU >
MAX_FREQ /sys/devices/17000000.ga10b/devfreq/17000000.ga10b/max_freq
MAX_FREQ_KNEXT /sys/devices/platform/17000000.gpu/devfreq_dev/max_freq
< POWER_MODEL ID=0 NAME=15W >
CPU_ONLINE CORE_0 1
TPC_POWER_GATING TPC_PG_MASK 240
GPU MAX_FREQ 612000000
< POWER_MODEL ID=2 NAME=MAXN_SUPER >
CPU_ONLINE CORE_0 1
TPC_POWER_GATING TPC_PG_MASK 240
GPU MAX_FREQ -1
< POWER_MODEL ID=3 NAME=7W >
TPC_POWER_GATING TPC_PG_MASK 252
GPU MAX_FREQ 408000000
< POWER_MODEL ID=4 NAME=40W >
CPU_ONLINE CORE_7 1
< PM_CONFIG DEFAULT=0 >
";

/// A tree in the `board` folder of a temporary one.
#[derive(Clone)]
pub struct Jetson {
    /// The folder that stands for `/`.
    pub root: PathBuf,
}

impl Jetson {
    /// A tree with nothing in it but the module's identity.
    pub fn bare(dir: &TempDir, part: &str) -> Self {
        let board = Self { root: dir.path().join("board") };
        let soc = if part.starts_with("p3834") { "tegra264" } else { "tegra234" };
        board.put(
            "sys/firmware/devicetree/base/compatible",
            format!("nvidia,p3768-0000+{part}-super\0nvidia,{part}\0nvidia,{soc}\0"),
        );
        // Jetson Linux 36.2 calls an Orin Nano this too.
        board.put("sys/firmware/devicetree/base/model", "NVIDIA Jetson Orin NX\0");
        board.link("proc/device-tree", "/sys/firmware/devicetree/base");
        board.put(BOOT_ID, "first");
        board
    }

    /// A cool, six-core Orin NX in its fastest mode.
    pub fn orin_nx(dir: &TempDir) -> Self {
        let board = Self::bare(dir, "p3767-0001");
        ORIN_ZONES.iter().for_each(|zone| board.zone(zone, 50_000));
        board.rails("1-0040", &[("VDD_IN", 12_480), ("VDD_CPU_GPU_CV", 4667), ("VDD_SOC", 2817)]);
        let gpu = "sys/devices/platform/17000000.gpu/devfreq/17000000.gpu";
        board.put(
            format!("{gpu}/available_frequencies"),
            "306000000 408000000 510000000 612000000 714000000 816000000 918000000",
        );
        board.link("sys/class/devfreq/17000000.gpu", "../../devices/platform/17000000.gpu/devfreq/17000000.gpu");
        board.link("sys/devices/platform/17000000.gpu/devfreq_dev", "devfreq/17000000.gpu");
        board.put(format!("{gpu}/cur_freq"), 612_000_000);
        board.put(format!("{gpu}/device/load"), 630);
        for (file, value) in
            [(GPU_MAX, TOP_HZ), (GPU_MIN, 306_000_000), (CPU_MAX, 1_984_000), (MEMORY_MAX, 3_199_000_000), (MASK, 240)]
        {
            board.put(file, value);
        }
        (0..6).for_each(|core| board.put(format!("sys/devices/system/cpu/cpu{core}/online"), 1));
        board.put("sys/class/hwmon/hwmon9/name", "soctherm_oc");
        board.overcurrent(0);
        board.put("etc/nvpmodel/synthetic.conf", NVPMODEL_CONF);
        board.link("etc/nvpmodel.conf", "/etc/nvpmodel/synthetic.conf");
        board.put(MODE_STATUS, "pmode:0002");
        board.program("systemctl", "");
        board
    }

    /// Replaces a file whole, so that no reader finds it empty.
    pub fn put(&self, path: impl AsRef<Path>, value: impl ToString) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(self.root.join("draft"), value.to_string() + "\n").unwrap();
        fs::rename(self.root.join("draft"), path).unwrap();
    }

    /// Makes a symbolic link.
    pub fn link(&self, path: &str, target: &str) {
        fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        symlink(target, self.root.join(path)).unwrap();
    }

    /// The number in a file, once it has one.
    pub fn number(&self, path: &str) -> u64 {
        crate::wait::until(path, || fs::read_to_string(self.root.join(path)).ok()?.trim().parse().ok())
    }

    /// The folder of this thermal zone, or the next unused one.
    pub fn zone_folder(&self, name: &str) -> PathBuf {
        let folders = (0..).map(|index| self.root.join(format!("sys/class/thermal/thermal_zone{index}")));
        let is_ours = |kind: String| kind.trim() == format!("{name}-thermal");
        folders.into_iter().find(|folder| fs::read_to_string(folder.join("type")).map_or(true, is_ours)).unwrap()
    }

    /// Sets a thermal zone's temperature.
    pub fn zone(&self, name: &str, millidegrees: impl ToString) {
        let folder = self.zone_folder(name);
        self.put(folder.join("temp"), millidegrees);
        self.put(folder.join("type"), format!("{name}-thermal"));
    }

    /// An INA3221 whose rails are at 1 V, so that milliamps are milliwatts.
    pub fn rails(&self, address: &str, milliwatts: &[(&str, u32)]) {
        let folder = format!("sys/bus/i2c/drivers/ina3221/{address}/hwmon/hwmon3");
        self.put(format!("{folder}/name"), "ina3221");
        self.put(format!("{folder}/in7_label"), "sum of shunt voltages");
        for (channel, (label, milliwatts)) in (1..).zip(milliwatts) {
            self.put(format!("{folder}/in{channel}_label"), label);
            self.put(format!("{folder}/in{channel}_input"), 1000);
            self.put(format!("{folder}/curr{channel}_input"), milliwatts);
        }
    }

    /// Sets the count of over-current events.
    pub fn overcurrent(&self, events: u32) {
        self.put("sys/class/hwmon/hwmon9/oc3_event_cnt", events);
    }

    /// A stand-in that logs its arguments and then runs `script` in the tree's root.
    pub fn program(&self, name: &str, script: &str) {
        let path = format!("usr/bin/{name}");
        self.put(&path, format!("#!/bin/sh\necho \"{name} $*\" >> calls\n{script}"));
        fs::set_permissions(self.root.join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// What the stand-in programs have been called with.
    pub fn calls(&self) -> Vec<String> {
        fs::read_to_string(self.root.join("calls")).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// What `linewatch status` reads in the tree.
    pub fn status(&self) -> Value {
        let output = linewatch(&["status", "--json", "--root", self.root.to_str().unwrap()]);
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

/// Runs the program to its end.
pub fn linewatch(arguments: &[&str]) -> Output {
    Command::new(files::program("linewatch")).args(arguments).output().unwrap()
}
