//! The `output`, `input` and `io_block` tables.

use std::fmt;
use std::net::SocketAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authority::socket_address;
use super::{Problems, Table};

/// The most outputs on one node, and the most inputs.
pub const MAX_TERMINALS: usize = 32;
/// The most I/O blocks.
pub const MAX_IO_BLOCKS: usize = 8;
/// The length of a pulse that states none.
pub const DEFAULT_PULSE_MS: u32 = 100;
const MODBUS_PORT: u16 = 502;

/// A remote I/O module that speaks Modbus TCP.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IoBlockConfig {
    /// What outputs and inputs call it.
    pub name: String,
    /// Its IP address, with the port if that is not 502.
    pub address: String,
    /// Its unit identifier.
    #[serde(default = "default_unit")]
    pub unit: u8,
    /// How often its inputs are read. A trigger is late by up to this much, and a shorter signal can be missed.
    #[serde(default = "default_poll_ms")]
    #[schemars(range(min = 1, max = 10_000))]
    pub poll_ms: u32,
}

/// A digital output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutputConfig {
    /// Its name in messages.
    pub name: String,
    /// A GPIO line's name, such as `PAC.06`. A line that has none is written `CHIP:OFFSET`.
    pub gpio: Option<String>,
    /// The name of an `io_block`, in place of `gpio`.
    pub block: Option<String>,
    /// The coil's address in that block, counted from 0.
    pub coil: Option<u16>,
    /// Whether "on" is the low level.
    #[serde(default)]
    pub active_low: bool,
    /// Its level at the start, after a stop or a crash, and while the node cannot tell what it should be. It cannot be
    /// `on` for `pass` or `ready`.
    #[serde(default)]
    pub safe: SafeLevel,
    /// What switches it on.
    pub when: When,
    /// The inspection, rule or process alarm, as `CAMERA/NAME`, or an alarm of the node. An `alarm` output without
    /// it follows every alarm.
    pub of: Option<String>,
    /// From the trigger, or the crossing's frame, to the pulse. It must exceed the inspection's deadline by 10 ms. By
    /// default as soon as the result is known.
    #[schemars(range(min = 1, max = 600_000))]
    pub delay_ms: Option<u32>,
    /// The length of a pulse. By default 100.
    #[schemars(range(min = 1, max = 60_000))]
    pub pulse_ms: Option<u32>,
}

/// What switches an output on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// A pulse for each part that passes.
    Pass,
    /// A pulse for each part that does not pass: `fail` or `no_result`.
    Reject,
    /// A pulse for each `fail`.
    Fail,
    /// A pulse for each `no_result`.
    NoResult,
    /// A pulse for each object that a line counts or that enters a zone.
    Crossing,
    /// On while an alarm is raised.
    Alarm,
    /// On while an inspection is ready.
    Ready,
}

/// The level that an output falls back to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SafeLevel {
    /// As between pulses.
    #[default]
    Off,
    /// As during a pulse or an alarm.
    On,
}

/// A digital input.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InputConfig {
    /// An inspection with `trigger = { gpio = "NAME" }` is triggered by it.
    pub name: String,
    /// A GPIO line's name, such as `PAC.06`. A line that has none is written `CHIP:OFFSET`.
    pub gpio: Option<String>,
    /// The name of an `io_block`, in place of `gpio`.
    pub block: Option<String>,
    /// The discrete input's address in that block, counted from 0.
    pub contact: Option<u16>,
    /// Whether "on" is the low level.
    #[serde(default)]
    pub active_low: bool,
    /// While it is off, every camera is in a planned stop. An input that cannot be read stops nothing.
    #[serde(default)]
    pub line_running: bool,
}

/// Where a wire is connected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Terminal<'a> {
    /// The GPIO line of this name.
    Gpio(&'a str),
    /// A coil or discrete input of an I/O block.
    Block {
        /// The block's name.
        name: &'a str,
        /// Its address there.
        address: u16,
    },
}

impl<'a> Terminal<'a> {
    fn new(gpio: Option<&'a str>, block: Option<&'a str>, address: Option<u16>) -> Option<Self> {
        match (gpio, block, address) {
            (Some(line), None, None) if !line.trim().is_empty() => Some(Self::Gpio(line.trim())),
            (None, Some(name), Some(address)) => Some(Self::Block { name, address }),
            _ => None,
        }
    }
}

impl fmt::Display for Terminal<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpio(line) => write!(formatter, "GPIO line {line:?}"),
            Self::Block { name, address } => write!(formatter, "address {address} of I/O block {name:?}"),
        }
    }
}

fn default_unit() -> u8 {
    1
}

fn default_poll_ms() -> u32 {
    10
}

impl IoBlockConfig {
    /// Where to connect, unless `address` is not an address.
    pub fn socket_address(&self) -> Option<SocketAddr> {
        socket_address(&self.address).or_else(|| Some(SocketAddr::new(self.address.trim().parse().ok()?, MODBUS_PORT)))
    }
}

impl OutputConfig {
    /// Where it is connected, unless the table does not say.
    pub fn terminal(&self) -> Option<Terminal<'_>> {
        Terminal::new(self.gpio.as_deref(), self.block.as_deref(), self.coil)
    }
}

impl InputConfig {
    /// Where it is connected, unless the table does not say.
    pub fn terminal(&self) -> Option<Terminal<'_>> {
        Terminal::new(self.gpio.as_deref(), self.block.as_deref(), self.contact)
    }
}

impl Table for IoBlockConfig {
    fn validate(&self, problems: &mut Problems) {
        problems.name("name", &self.name);
        if self.socket_address().is_none() {
            let advice = "such as \"10.0.0.30\" or \"10.0.0.30:502\"";
            problems.add("address", format!("{:?} is not an IP address, {advice}", self.address));
        }
    }
}

impl Table for OutputConfig {
    fn validate(&self, problems: &mut Problems) {
        problems.name("name", &self.name);
        if self.terminal().is_none() {
            problems.add("", "an output needs either `gpio`, or `block` and `coil`");
        }
        if self.of.is_none() && self.when != When::Alarm {
            problems.add("when", "this output needs `of`, which names its inspection or rule as \"CAMERA/NAME\"");
        }
        if matches!(self.when, When::Alarm | When::Ready) && self.delay_ms.or(self.pulse_ms).is_some() {
            problems.add("when", "this output follows a state, so it has no `delay_ms` or `pulse_ms`");
        }
        if matches!(self.when, When::Pass | When::Ready) && self.safe == SafeLevel::On {
            problems.add("safe", "a dead node would say that all is well: use \"off\", with `active_low` if need be");
        }
    }
}

impl Table for InputConfig {
    fn validate(&self, problems: &mut Problems) {
        problems.name("name", &self.name);
        if self.terminal().is_none() {
            problems.add("", "an input needs either `gpio`, or `block` and `contact`");
        }
    }
}
