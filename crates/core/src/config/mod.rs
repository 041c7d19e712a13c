//! The configuration file.

pub mod alarm;
pub(crate) mod authority;
pub mod camera;
pub mod clips;
pub mod collect;
mod connections;
pub mod history;
pub mod http;
pub mod limits;
pub mod modbus;
pub mod model;
mod models_in_use;
pub mod mqtt;
pub mod node;
pub mod power;
mod problems;
mod reader;
pub mod redact;
pub mod remote;
pub mod rules;
pub mod shifts;
pub mod wiring;

use std::collections::BTreeSet;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use camera::CameraConfig;
pub use camera::inspection;
use clips::ClipConfig;
use collect::CollectConfig;
use history::HistoryConfig;
use http::HttpConfig;
use modbus::ModbusConfig;
use model::ModelConfig;
pub use models_in_use::{DEFAULT_MODEL, Models};
use mqtt::MqttConfig;
use node::{HealthConfig, NodeConfig, SnapshotConfig};
use power::PowerConfig;
pub use problems::{Problems, Table};
pub use reader::{
    ConfigError, Mistake, decode_text, folder_of, load, load_and_check, nearest, parse, parse_and_check, read_text,
    read_text_lossy,
};
use shifts::ShiftsConfig;
use wiring::{InputConfig, IoBlockConfig, OutputConfig};

/// The most cameras on one node.
pub const MAX_CAMERAS: usize = 64;

/// The configuration of a Linewatch appliance.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The node's name and its state folder.
    #[serde(default)]
    #[schemars(transform = node::depends_on_the_machine)]
    pub node: NodeConfig,
    /// The detector of every camera that names no other.
    pub model: ModelConfig,
    /// Further detectors and classifiers, by the names that cameras know them by. At most 16.
    #[serde(default)]
    pub models: Models,
    /// The broker. Without it, nothing is published.
    pub mqtt: Option<MqttConfig>,
    /// The web page and `/metrics`. Without it, no port is opened.
    pub http: Option<HttpConfig>,
    /// How health is reported.
    #[serde(default)]
    pub health: HealthConfig,
    /// Limits of power and heat.
    #[serde(default)]
    pub power: PowerConfig,
    /// The pictures saved with events.
    #[serde(default)]
    pub snapshots: SnapshotConfig,
    /// How much of the past is kept.
    #[serde(default)]
    pub history: HistoryConfig,
    /// The plant's time zone and its shifts. Without it, totals are kept by the hours of UTC.
    pub shifts: Option<ShiftsConfig>,
    /// The videos saved with events.
    #[serde(default)]
    pub clips: ClipConfig,
    /// The Modbus TCP server for a PLC. Without it, no port is opened.
    pub modbus: Option<ModbusConfig>,
    /// Remote I/O modules that speak Modbus TCP. At most 8.
    #[serde(default, rename = "io_block")]
    pub io_blocks: Vec<IoBlockConfig>,
    /// Digital outputs. At most 32.
    #[serde(default, rename = "output")]
    pub outputs: Vec<OutputConfig>,
    /// Digital inputs. At most 32.
    #[serde(default, rename = "input")]
    pub inputs: Vec<InputConfig>,
    /// The frames saved for labelling.
    #[serde(default)]
    pub collect: CollectConfig,
    /// The cameras. At most 64.
    #[serde(default, rename = "camera")]
    pub cameras: Vec<CameraConfig>,
}

impl Config {
    /// Reads and validates a file.
    pub fn load(file: &Path) -> Result<Self, ConfigError> {
        load(file)
    }

    /// Validates `text`, whose file names are relative to the folder `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self, ConfigError> {
        parse(text, base)
    }
}

impl Table for Config {
    fn validate(&self, problems: &mut Problems) {
        problems.nested("node", &self.node);
        if let Err((key, message)) = self.power.validate() {
            problems.add(&format!("power.{key}"), message);
        }
        self.mqtt.iter().for_each(|mqtt| problems.nested("mqtt", mqtt));
        self.http.iter().for_each(|http| problems.nested("http", http));
        self.shifts.iter().for_each(|shifts| problems.nested("shifts", shifts));
        if self.cameras.len() > MAX_CAMERAS {
            let message = format!("a node has at most {MAX_CAMERAS} cameras, not {}", self.cameras.len());
            return problems.add(&format!("camera.{MAX_CAMERAS}"), message);
        }
        problems.each("camera", &self.cameras);
        self.validate_models(problems);
        self.validate_collect(problems);
        self.validate_connections(problems);
        let mut names = BTreeSet::new();
        for (index, camera) in self.cameras.iter().enumerate().filter(|(_, camera)| !names.insert(&camera.name)) {
            problems.add(&format!("camera.{index}.name"), format!("two cameras are named {:?}", camera.name));
        }
    }

    fn resolve_paths(&mut self, base: &Path) {
        self.node.resolve_paths(base);
        self.model.resolve_paths(base);
        self.models.values_mut().for_each(|model| model.resolve_paths(base));
        self.mqtt.iter_mut().for_each(|mqtt| mqtt.resolve_paths(base));
        self.http.iter_mut().for_each(|http| http.resolve_paths(base));
        self.cameras.iter_mut().for_each(|camera| camera.resolve_paths(base));
    }
}
