//! An inspection's `trigger`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::check_name;
use crate::config::camera::CameraConfig;
use crate::inspection::Origin;

/// What says that a part is there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[serde(expecting = "a trigger is \"command\", \"modbus\", { gpio = \"LINE\" } or { rule = \"NAME\" }")]
pub enum TriggerConfig {
    /// The `inspect` command.
    Command,
    /// A PLC, through the Modbus handshake.
    Modbus,
    /// An edge on an input line.
    #[serde(untagged)]
    Gpio(GpioTrigger),
    /// An object that enters a zone or crosses a line.
    #[serde(untagged)]
    Rule(RuleTrigger),
}

impl TriggerConfig {
    /// The origin of the triggers that it takes.
    pub fn origin(&self) -> Origin {
        match self {
            Self::Command => Origin::Command,
            Self::Modbus => Origin::Modbus,
            Self::Gpio(_) => Origin::Gpio,
            Self::Rule(_) => Origin::Rule,
        }
    }

    pub(super) fn validate(&self, camera: &CameraConfig) -> Result<(), String> {
        let zones = camera.zones.iter().map(|zone| zone.name.as_str());
        let rules = zones.chain(camera.lines.iter().map(|line| line.name.as_str()));
        match self {
            Self::Gpio(GpioTrigger { gpio, .. }) if gpio.trim().is_empty() => Err("the line's name is empty".into()),
            Self::Rule(_) if camera.frame_per_part => {
                Err("a camera with `frame_per_part` cannot follow an object, so a rule cannot be its trigger".into())
            }
            Self::Rule(RuleTrigger { rule }) => check_name("zone or line", rule, rules),
            _ => Ok(()),
        }
    }
}

/// An input line whose edges are triggers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GpioTrigger {
    /// The line's name, as `gpioinfo` lists it, or the name of an `input`.
    pub gpio: String,
    /// The edge that counts.
    #[serde(default)]
    pub edge: Edge,
    /// Further edges within this time of a trigger are the contact bouncing.
    #[serde(default = "default_debounce_ms")]
    #[schemars(range(min = 0, max = 10_000))]
    pub debounce_ms: u32,
}

/// A change of an input's level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Edge {
    /// From low to high.
    #[default]
    Rising,
    /// From high to low.
    Falling,
}

/// A zone or line whose objects are triggers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleTrigger {
    /// The name of a zone or line of the same camera.
    pub rule: String,
}

fn default_debounce_ms() -> u32 {
    5
}
