//! The health message.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::board::Board;
use crate::camera::CameraHealth;
use crate::collection::CollectionHealth;
use crate::comparison::ShadowHealth;
use crate::context::Context;
use crate::delivery::{LinkHealth, OutboxHealth};
use crate::inspection::InspectionHealth;
use crate::power::PowerStatus;
use crate::revision::ConfigHealth;
use crate::time::Timestamp;

/// The state of the whole appliance: the payload of the `health` topic.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Health {
    /// When it was put together.
    pub time: Timestamp,
    /// The node's id.
    pub node: String,
    /// The program's version.
    pub version: String,
    /// Seconds since the service started.
    pub uptime_s: u64,
    /// The kernel's identifier of this boot.
    pub boot_id: String,
    /// Whether the system clock is synchronised.
    pub clock_synchronised: bool,
    /// What needs a person's attention, by the alarm's name. Empty when all is well.
    pub alarms: BTreeMap<String, String>,
    /// What events are being stamped with.
    #[serde(skip_serializing_if = "Context::is_empty")]
    pub context: Context,
    /// The revision of the configuration.
    pub config: Option<ConfigHealth>,
    /// Every configured camera, in the order of the file.
    pub cameras: Vec<CameraHealth>,
    /// Every configured inspection, in the order of the file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inspections: Vec<InspectionHealth>,
    /// The vision worker and its model.
    pub vision: VisionHealth,
    /// The board's readings.
    pub board: Board,
    /// What the governor is doing.
    pub power: PowerStatus,
    /// The connection to the broker, if one is configured.
    pub mqtt: Option<LinkHealth>,
    /// The events that the broker has yet to accept.
    pub outbox: OutboxHealth,
    /// What the agent has dropped since it started.
    pub dropped: Dropped,
}

/// The vision worker and its model.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct VisionHealth {
    /// Whether the model is loaded and serving.
    pub ready: bool,
    /// The model's file name.
    pub model: String,
    /// The model's SHA-256, once it has been loaded.
    pub digest: Option<String>,
    /// The engine that runs it, such as `cuda` or `cpu`.
    pub engine: Option<String>,
    /// Why a better engine was not taken.
    pub fallback: Option<String>,
    /// The further detectors and classifiers, by the names of their tables.
    pub models: BTreeMap<String, ModelHealth>,
    /// Frames analysed since the service started, over all cameras.
    pub frames: u64,
    /// The frames per second that the engine can sustain, while that is what limits the cameras. A frame in tiles
    /// counts once for each of its passes.
    pub overload_fps: Option<f64>,
    /// The 99th percentile of the time from a decoded frame to its detections being handed on, over recent frames.
    pub latency_p99_ms: Option<f32>,
    /// The model's candidates that were not finite numbers, since the worker started.
    pub non_finite: u64,
    /// Objects that were left unsure because their frame had too many, since the worker started.
    pub unclassified: u64,
    /// How often the worker has been replaced after a fault.
    pub restarts: u64,
    /// A model that runs beside the one that serves, without counting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow: Option<ShadowHealth>,
    /// The frames saved for labelling, while `collect.enabled` is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collected: Option<CollectionHealth>,
}

/// A model that is serving.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModelHealth {
    /// Its SHA-256.
    pub digest: String,
    /// The engine that runs it, such as `cuda` or `cpu`.
    pub engine: String,
    /// Why a better engine or precision was not taken.
    pub fallback: Option<String>,
}

/// What the agent has dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Dropped {
    /// Objects that were not followed, because their camera had the most tracks allowed.
    pub tracks: u64,
    /// Snapshots that an event names but that could not be taken or saved.
    pub snapshots: u64,
    /// Clips that an event names but that could not be cut or saved.
    pub clips: u64,
    /// Events, requests and messages from other parts of the service that found the agent's queue full.
    pub requests: u64,
    /// Lines from the vision worker that could not be read, such as one that a crash cut short.
    pub worker_lines: u64,
    /// Modbus requests that were answered with an exception.
    pub modbus_requests: u64,
    /// Modbus connections that were refused or closed.
    pub modbus_connections: u64,
    /// Results that a PLC never had, because it did not acknowledge the earlier ones.
    pub plc_results: u64,
    /// Pulses that an output could not give in time.
    pub pulses: u64,
    /// Edges of inputs that were taken for bounces.
    pub bounces: u64,
    /// Lines left out of the log, because it did not keep up.
    pub log_lines: u64,
    /// Events missing from the page's list, because it did not keep up. They are still stored and delivered.
    pub page_events: u64,
    /// Connections to the page that were closed to make room for newer ones.
    pub connections: u64,
}
