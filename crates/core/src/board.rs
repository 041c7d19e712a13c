//! What the board reports about itself. A reading that cannot be had is `None`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The board at one moment: what `linewatch status --json` prints and health carries.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Board {
    /// The Jetson module or, on another machine, the GPU.
    pub module: Option<String>,
    /// The module's part number, such as `p3767-0000`.
    pub part: Option<String>,
    /// The Jetson Linux release, such as `36.4.3`.
    pub jetson_linux: Option<String>,
    /// Whether these figures come from the thermal model and not from sensors.
    pub simulated: bool,
    /// The name of the nvpmodel mode in force.
    pub power_mode: Option<String>,
    /// The modes that this board offers.
    pub power_modes: Vec<String>,
    /// The draw of the whole module or card.
    pub power_w: Option<f64>,
    /// The limit that a discrete GPU's own firmware enforces.
    pub power_limit_w: Option<f64>,
    /// The hottest zone.
    pub temperature_c: Option<f64>,
    /// The temperature at which the kernel or the firmware starts to throttle.
    pub throttle_point_c: Option<f64>,
    /// Whether the kernel or the firmware is holding the clocks down. Linewatch's own caps do not count.
    pub throttled: Option<bool>,
    /// What is holding them down.
    pub throttle_causes: Vec<String>,
    /// Over-current events since boot.
    pub overcurrent_events: Option<u64>,
    /// Every thermal zone.
    pub zones: Vec<Zone>,
    /// Every power rail.
    pub rails: Vec<Rail>,
    /// The GPU's clock.
    pub gpu_clock: Clock,
    /// The clock of the fastest online CPU core.
    pub cpu_clock: Clock,
    /// The memory controller's clock.
    pub memory_clock: Clock,
    /// The share of time that the GPU is busy.
    pub gpu_load_percent: Option<f64>,
    /// The share of time that the CPU cores are busy.
    pub cpu_load_percent: Option<f64>,
    /// How hard the fan is driven.
    pub fan_percent: Option<f64>,
    /// How fast the fan turns.
    pub fan_rpm: Option<f64>,
    /// System memory, which a Jetson's GPU shares.
    pub memory: Option<Usage>,
    /// A discrete GPU's own memory.
    pub gpu_memory: Option<Usage>,
    /// The file system that holds the state folder.
    pub disk: Option<Usage>,
    /// Why the board last reset, in the kernel's own word.
    pub reset_reason: Option<String>,
    /// The whole board's energy for each frame inferred. Only a running appliance knows it.
    pub joules_per_frame: Option<f64>,
    /// What is wrong with the sensors or the power mode, one sentence each.
    pub problems: Vec<String>,
}

/// One temperature sensor.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ThermalZone")]
pub struct Zone {
    /// The kernel's name, less `-thermal`.
    pub name: String,
    /// Absent while the zone is power-gated.
    pub temperature_c: Option<f64>,
}

/// One measured supply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rail {
    /// The monitor's label.
    pub name: String,
    /// Its draw.
    pub power_w: Option<f64>,
}

/// A clock and its ceiling.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Clock {
    /// The present rate.
    pub mhz: Option<f64>,
    /// The cap in force, from the power mode or the governor.
    pub max_mhz: Option<f64>,
}

/// How full a memory or a disk is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// What is not available.
    pub used_bytes: u64,
    /// Its size.
    pub total_bytes: u64,
}
