//! Home Assistant's MQTT discovery: one retained message per sensor, which points into the node's ordinary topics.

use std::collections::BTreeMap;

use linewatch_core::counts::Counts;
use linewatch_core::health::Health;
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
    let mut sensors = BTreeMap::new();
    let mut add = |path: &[&str], topic: String, template: String, mut sensor: Value| {
        let id = identifier(&path.join("/"));
        sensor["name"] = path.join(" ").into();
        sensor["unique_id"] = format!("{node}__{id}").into();
        sensor["state_topic"] = topic.into();
        sensor["value_template"] = format!("{{{{ {template} }}}}").into();
        sensor["availability_topic"] = topics.status().into();
        sensor["device"] =
            json!({"identifiers": [node], "name": health.node, "model": "Linewatch", "sw_version": health.version});
        sensors.insert(format!("{root}{id}/config"), sensor);
    };
    let measure = |class: &str, unit: &str| json!({"device_class": class, "unit_of_measurement": unit, "state_class": "measurement"});
    for (name, field, sensor) in [
        ("temperature", "board.temperature_c", measure("temperature", "°C")),
        ("power", "board.power_w", measure("power", "W")),
        ("backlog", "outbox.depth", json!({"state_class": "measurement"})),
    ] {
        add(&[name], topics.health(), format!("value_json.{field}"), sensor);
    }
    for (index, camera) in health.cameras.iter().enumerate() {
        add(&[&camera.name, "state"], topics.health(), format!("value_json.cameras[{index}].state"), json!({}));
    }
    for (camera, counts) in counts {
        let zones =
            counts.zones.keys().flat_map(|rule| ["entered", "left", "occupancy"].map(|figure| ("zones", rule, figure)));
        let lines = counts.lines.keys().flat_map(|rule| ["forward", "backward"].map(|figure| ("lines", rule, figure)));
        for (kind, rule, figure) in zones.chain(lines) {
            let class = if figure == "occupancy" { "measurement" } else { "total_increasing" };
            // A JSON string is also a template's string, so no name can become code.
            let template = format!("value_json.{kind}[{}].{figure}", json!(rule));
            add(&[camera, rule, figure], topics.camera(camera, "counts"), template, json!({"state_class": class}));
        }
    }
    sensors
}

/// Spells a name in the characters that Home Assistant allows, so that different names stay different.
fn identifier(name: &str) -> String {
    let spell = |byte: u8| {
        if byte.is_ascii_alphanumeric() || byte == b'-' { char::from(byte).into() } else { format!("_{byte:02x}") }
    };
    name.bytes().map(spell).collect()
}
