//! Home Assistant's MQTT discovery: one retained message per sensor, which points into the node's ordinary topics.

use std::collections::BTreeMap;

use linewatch_core::counts::Counts;
use linewatch_core::health::Health;
use linewatch_core::tags::{self, Kind, Level, Owner, Reading, RuleKind, Sensor, Unit};
use serde_json::{Value, json};

use crate::topics::Topics;

/// The start of all of a node's discovery topics.
pub fn root(prefix: &str, node: &str) -> String {
    format!("{prefix}/sensor/linewatch_{}/", identifier(node))
}

/// The sensors' descriptions, by topic.
pub fn sensors(
    root: &str,
    topics: &Topics,
    health: &Health,
    counts: &BTreeMap<String, Counts>,
) -> BTreeMap<String, Value> {
    let node = format!("linewatch_{}", identifier(&health.node));
    let device =
        json!({"identifiers": [node], "name": health.node, "model": "Linewatch", "sw_version": health.version});
    let mut sensors = BTreeMap::new();
    for Reading { tag, owner, .. } in tags::read(Level::Summary, health, counts) {
        let Some(Sensor { name, field }) = tag.sensor else { continue };
        let Some(Location { mut words, topic, object }) = locate(owner, topics) else { continue };
        words.push(name);
        let id = identifier(&words.join("/"));
        let mut sensor = json!({
            "name": words.join(" "),
            "unique_id": format!("{node}__{id}"),
            "state_topic": topic,
            "value_template": format!("{{{{ {object}.{field} }}}}"),
            "availability_topic": topics.status(),
            "device": device,
        });
        if let Some(class) = state_class(tag.kind) {
            sensor["state_class"] = class.into();
        }
        if let Some(unit) = tag.unit {
            sensor["unit_of_measurement"] = unit.symbol().into();
        }
        if let Some(class) = tag.unit.and_then(device_class) {
            sensor["device_class"] = class.into();
        }
        sensors.insert(format!("{root}{id}/config"), sensor);
    }
    sensors
}

/// Where an owner's figures are published.
struct Location<'a> {
    /// The first words of its sensors' names.
    words: Vec<&'a str>,
    topic: String,
    /// The template's expression for its part of the payload.
    object: String,
}

/// Classes get no sensors, because a model with 80 of them would make hundreds of entities for each rule.
fn locate<'a>(owner: Owner<'a>, topics: &Topics) -> Option<Location<'a>> {
    match owner {
        Owner::Node => Some(Location { words: Vec::new(), topic: topics.health(), object: "value_json".into() }),
        Owner::Camera { name, index } => {
            Some(Location { words: vec![name], topic: topics.health(), object: format!("value_json.cameras[{index}]") })
        }
        Owner::Alarm { camera, index, name } => {
            let object = format!("value_json.cameras[{index}].alarms[{}]", json!(name));
            Some(Location { words: vec![camera, name], topic: topics.health(), object })
        }
        Owner::Rule { camera, kind, name, label: None } => {
            let table = match kind {
                RuleKind::Zone => "zones",
                RuleKind::Line => "lines",
                RuleKind::Inspection => "inspections",
            };
            // A JSON string is also a template's string, so no name can become code.
            let object = format!("value_json.{table}[{}]", json!(name));
            Some(Location { words: vec![camera, name], topic: topics.camera(camera, "counts"), object })
        }
        Owner::Rule { label: Some(_), .. } | Owner::ThermalZone(_) => None,
    }
}

fn state_class(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Gauge => Some("measurement"),
        Kind::Counter => Some("total_increasing"),
        Kind::State | Kind::Property => None,
    }
}

fn device_class(unit: Unit) -> Option<&'static str> {
    match unit {
        Unit::Celsius => Some("temperature"),
        Unit::Watts => Some("power"),
        Unit::Hertz => Some("frequency"),
        Unit::Seconds => Some("duration"),
        Unit::Joules | Unit::Percent | Unit::FramesPerSecond => None,
    }
}

/// Spells a name in the characters that Home Assistant allows, so that different names stay different.
fn identifier(name: &str) -> String {
    let spell = |byte: u8| {
        if byte.is_ascii_alphanumeric() || byte == b'-' { char::from(byte).into() } else { format!("_{byte:02x}") }
    };
    name.bytes().map(spell).collect()
}
