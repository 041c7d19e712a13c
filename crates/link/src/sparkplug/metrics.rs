//! The list of tags as Sparkplug metrics: the node's, and a device's for each camera that is up.

use std::collections::BTreeMap;

use linewatch_core::counts::Counts;
use linewatch_core::health::Health;
use linewatch_core::tags::{self, Level, Owner, Reading, RuleKind, Unit};

use super::payload::{Value, datatype};

/// The values of the `Quality` property.
pub const BAD: u32 = 0;
pub const GOOD: u32 = 192;
pub const STALE: u32 = 500;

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
    pub fn new(health: &Health, counts: &BTreeMap<String, Counts>) -> Self {
        let cameras = health.cameras.iter().filter(|camera| camera.state.is_up());
        let mut devices: BTreeMap<_, _> = cameras.map(|camera| (camera.name.clone(), MetricValues::new())).collect();
        let mut node = MetricValues::new();
        for reading in tags::read(Level::Operation, health, counts) {
            let values = match reading.owner {
                Owner::Node | Owner::ThermalZone(_) => Some(&mut node),
                Owner::Camera { name: camera, .. } | Owner::Rule { camera, .. } => devices.get_mut(camera),
            };
            if let Some(values) = values {
                values.insert(metric_name(&reading), reading.into());
            }
        }
        Self { node, devices }
    }
}

fn metric_name(Reading { tag, owner, .. }: &Reading) -> String {
    match *owner {
        Owner::Node | Owner::Camera { .. } => tag.name.to_owned(),
        Owner::ThermalZone(zone) => ["Board/Zones", zone, tag.name].join("/"),
        Owner::Rule { kind, name, label, .. } => {
            let folder = match kind {
                RuleKind::Zone => "Zones",
                RuleKind::Line => "Lines",
            };
            match label {
                Some(label) => [folder, name, "Labels", &label.replace('/', "_"), tag.name].join("/"),
                None => [folder, name, tag.name].join("/"),
            }
        }
    }
}
