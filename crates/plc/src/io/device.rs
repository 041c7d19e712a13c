//! The wiring, sorted by the GPIO line or I/O block that each wire is on.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use linewatch_core::config::Config;
use linewatch_core::config::inspection::{Edge, TriggerConfig};
use linewatch_core::config::wiring::{IoBlockConfig, OutputConfig, Terminal};

/// A relay's contact is steady well within this time.
const LINE_RUNNING_DEBOUNCE: Duration = Duration::from_millis(50);

/// What one thread serves.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Device {
    pub place: Place,
    pub outputs: Vec<OutputConfig>,
    /// By the address in a block. A GPIO line's is 0.
    pub inputs: BTreeMap<u16, Vec<Listener>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    Gpio(String),
    Block(IoBlockConfig),
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpio(line) => Terminal::Gpio(line).fmt(formatter),
            Self::Block(block) => write!(formatter, "I/O block {:?} at {}", block.name, block.address),
        }
    }
}

/// One use of an input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listener {
    pub role: Role,
    /// Whether it is the high level that triggers, or that says that the line runs.
    pub acts_on_high: bool,
    pub debounce: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    Trigger { camera: String, inspection: String },
    LineRunning,
}

/// The devices that have something connected.
pub fn devices_of(config: &Config) -> Vec<Device> {
    let mut devices = output_devices(&config.io_blocks, &config.outputs);
    let mut listen = |terminal: Option<Terminal<'_>>, listener| {
        let Some(terminal) = terminal else { return };
        let address = if let Terminal::Block { address, .. } = terminal { address } else { 0 };
        if let Some(device) = device_at(&mut devices, &config.io_blocks, terminal) {
            device.inputs.entry(address).or_default().push(listener);
        }
    };
    for input in config.inputs.iter().filter(|input| input.line_running) {
        let role = Role::LineRunning;
        listen(input.terminal(), Listener { role, acts_on_high: !input.active_low, debounce: LINE_RUNNING_DEBOUNCE });
    }
    for (camera, inspection) in config.inspections() {
        let TriggerConfig::Gpio(trigger) = &inspection.trigger else { continue };
        let input = config.input_named(&trigger.gpio);
        let listener = Listener {
            role: Role::Trigger { camera: camera.name.clone(), inspection: inspection.name.clone() },
            acts_on_high: (trigger.edge == Edge::Rising) != input.is_some_and(|input| input.active_low),
            debounce: Duration::from_millis(trigger.debounce_ms.into()),
        };
        listen(input.map_or(Some(Terminal::Gpio(trigger.gpio.trim())), |input| input.terminal()), listener);
    }
    devices
}

/// The devices that these outputs are on.
pub fn output_devices(blocks: &[IoBlockConfig], outputs: &[OutputConfig]) -> Vec<Device> {
    let mut devices = Vec::new();
    for output in outputs {
        if let Some(device) = output.terminal().and_then(|terminal| device_at(&mut devices, blocks, terminal)) {
            device.outputs.push(output.clone());
        }
    }
    devices
}

fn device_at<'a>(devices: &'a mut Vec<Device>, blocks: &[IoBlockConfig], at: Terminal<'_>) -> Option<&'a mut Device> {
    let place = match at {
        Terminal::Gpio(line) => Place::Gpio(line.into()),
        Terminal::Block { name, .. } => Place::Block(blocks.iter().find(|block| block.name == name)?.clone()),
    };
    let index = devices.iter().position(|device| device.place == place).unwrap_or(devices.len());
    if index == devices.len() {
        devices.push(Device { place, outputs: Vec::new(), inputs: BTreeMap::new() });
    }
    devices.get_mut(index)
}
