//! The list of tags as Sparkplug metrics: the node's, and a device's for each camera that is up.

use std::collections::BTreeMap;
use std::sync::Arc;

use linewatch_core::camera::{CameraHealth, CameraState};
use linewatch_core::counts::{Counts, RuleCounts};
use linewatch_core::health::Health;
use linewatch_core::tags::{self, Level, Owner, Reading, RuleKind, Unit};

use super::payload::{Value, datatype};

/// The values of the `Quality` property.
pub const BAD: u32 = 0;
pub const GOOD: u32 = 192;
pub const STALE: u32 = 500;

/// A rule that could count more classes than this declares each only at its first count.
const MAX_DECLARED_LABELS: usize = 256;

/// For how long after the start the node's data waits for a camera's first birth.
const STARTING_S: u64 = 30;

/// The classes that each rule can count, by camera and rule.
pub type RuleLabels = BTreeMap<String, BTreeMap<String, Vec<Arc<str>>>>;

/// What the metrics are made from.
pub struct NodeState {
    pub health: Health,
    pub counts: BTreeMap<String, Counts>,
    pub labels: Option<Arc<RuleLabels>>,
}

/// The part of a metric whose change is reported.
#[derive(Debug, Clone, PartialEq)]
pub struct MetricValue {
    pub datatype: u32,
    pub value: Option<Value>,
    pub unit: Option<&'static str>,
    pub quality: u32,
}

/// By the metric's name.
pub type MetricValues = BTreeMap<String, MetricValue>;

#[derive(Debug, Clone, PartialEq, Default)]
pub struct NodeMetrics {
    pub node: MetricValues,
    pub devices: BTreeMap<String, MetricValues>,
    /// Whether the service has just started, and a camera is about to become a device.
    pub is_starting: bool,
}

impl MetricValue {
    fn new(datatype: u32, value: Option<Value>) -> Self {
        Self { datatype, quality: if value.is_some() { GOOD } else { BAD }, value, unit: None }
    }

    pub fn integer(value: u64) -> Self {
        Self::new(datatype::INT64, Some(Value::Long(value)))
    }

    pub fn flag(value: Option<bool>) -> Self {
        Self::new(datatype::BOOLEAN, value.map(Value::Boolean))
    }

    /// Rounded to a tenth, so that noise is not reported as change.
    pub fn number(value: Option<f64>) -> Self {
        Self::new(datatype::DOUBLE, value.map(|value| Value::Double((value * 10.0).round() / 10.0)))
    }
}

impl From<Reading<'_>> for MetricValue {
    fn from(reading: Reading) -> Self {
        let mut metric = match reading.value {
            tags::Value::Flag(value) => Self::flag(value),
            tags::Value::Integer(value) => Self::new(datatype::INT64, value.map(Value::Long)),
            tags::Value::Number(value) => Self::number(value),
            tags::Value::Text(text) => Self::new(datatype::STRING, text.map(|text| Value::Text(text.into_owned()))),
            tags::Value::Names(names) => Self::new(datatype::STRING, Some(Value::Text(names.join(", ")))),
        };
        metric.unit = reading.tag.unit.map(Unit::symbol);
        if reading.is_stale {
            metric.quality = STALE;
        }
        metric
    }
}

impl NodeMetrics {
    /// With `declares_labels`, a class that has not been counted yet has its metrics too.
    pub fn new(state: &NodeState, declares_labels: bool) -> Self {
        let NodeState { health, counts, labels } = state;
        let mut counts = counts.clone();
        for (camera, rules) in labels.iter().flat_map(|labels| labels.iter()).filter(|_| declares_labels) {
            if let Some(counts) = counts.get_mut(camera) {
                declare(&mut counts.zones, rules);
                declare(&mut counts.lines, rules);
            }
        }
        let has_labels = |camera: &str| labels.as_ref().is_none_or(|labels| labels.contains_key(camera));
        let is_coming = |camera: &CameraHealth| {
            camera.state == CameraState::Connecting || (camera.state.is_up() && !has_labels(&camera.name))
        };
        let is_starting = health.uptime_s < STARTING_S && health.cameras.iter().any(is_coming);
        let cameras = health.cameras.iter().filter(|camera| camera.state.is_up() && has_labels(&camera.name));
        let mut devices: BTreeMap<_, _> = cameras.map(|camera| (camera.name.clone(), MetricValues::new())).collect();
        let mut node = MetricValues::new();
        for reading in tags::read(Level::Operation, health, &counts) {
            let values = match reading.owner {
                Owner::Node | Owner::ThermalZone(_) => Some(&mut node),
                Owner::Camera { name: camera, .. } | Owner::Alarm { camera, .. } | Owner::Rule { camera, .. } => {
                    devices.get_mut(camera)
                }
            };
            if let Some(values) = values {
                values.insert(metric_name(&reading), reading.into());
            }
        }
        Self { node, devices, is_starting }
    }
}

fn declare<T: Default>(rules: &mut BTreeMap<String, RuleCounts<T>>, labels: &BTreeMap<String, Vec<Arc<str>>>) {
    for (name, counts) in rules {
        for label in labels.get(name).filter(|labels| labels.len() <= MAX_DECLARED_LABELS).into_iter().flatten() {
            counts.labels.entry(label.to_string()).or_default();
        }
    }
}

fn metric_name(Reading { tag, owner, .. }: &Reading) -> String {
    match *owner {
        Owner::Node | Owner::Camera { .. } => tag.name.to_owned(),
        Owner::ThermalZone(zone) => ["Board/Zones", zone, tag.name].join("/"),
        Owner::Alarm { name, .. } => ["Alarms", name, tag.name].join("/"),
        Owner::Rule { kind, name, label, .. } => {
            let folder = match kind {
                RuleKind::Zone => "Zones",
                RuleKind::Line => "Lines",
                RuleKind::Inspection => "Inspections",
            };
            match label {
                Some(label) => [folder, name, "Labels", &label.replace('/', "_"), tag.name].join("/"),
                None => [folder, name, tag.name].join("/"),
            }
        }
    }
}
