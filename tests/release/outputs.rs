//! What a running node shows to other programs: topics, routes, metrics, Sparkplug and Home Assistant.

use std::collections::BTreeSet;

use linewatch_tests::appliance::NODE;
use linewatch_tests::cell::{Cell, CellOptions};
use linewatch_tests::jetson::Jetson;
use linewatch_tests::mosquitto::Message;
use linewatch_tests::{http, wait};
use prost::Message as _;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::list::{self, Entries};

const MQTT: &str = "commands = ['snapshot', 'support_bundle']\nsparkplug = { group = 'plant' }\nhome_assistant = {}";
/// The rules count one class, so that the names which include a class are the same in every run.
const CONFIG: &str = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n\
    [power]\nbudget_w = 20\nmax_temp_c = 80\n\
    [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 6\n\
    [[camera.line]]\nname = 'Tür 1'\npoints = [[0.5, 0], [0.5, 1]]\nlabels = ['gear']\nsnapshot = true\n\
    [[camera.zone]]\nname = 'table'\npoints = [[0.3, 0], [0.7, 0], [0.7, 1], [0.3, 1]]\nlabels = ['gear']\n";

/// The parts of a Sparkplug payload that a host builds its tags from.
#[derive(prost::Message)]
struct Birth {
    #[prost(message, repeated, tag = "2")]
    metrics: Vec<Metric>,
}

#[derive(prost::Message)]
struct Metric {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint32, tag = "4")]
    datatype: u32,
    #[prost(message, optional, tag = "9")]
    properties: Option<Properties>,
}

#[derive(prost::Message)]
struct Properties {
    #[prost(string, repeated, tag = "1")]
    keys: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    values: Vec<Property>,
}

#[derive(prost::Message)]
struct Property {
    #[prost(string, tag = "8")]
    text: String,
}

fn topics(messages: &[Message]) -> Entries {
    let published = messages.iter().filter(|message| !message.topic.starts_with("homeassistant/"));
    published.map(|message| format!("{} at QoS {}", message.topic, message.qos)).collect()
}

fn sparkplug_metrics(messages: &[Message]) -> Entries {
    let mut entries = Entries::new();
    for message in messages.iter().filter(|message| message.topic.contains("BIRTH/")) {
        for metric in Birth::decode(&message.payload[..]).unwrap().metrics {
            let name = format!("{} {}", message.topic, metric.name);
            entries.insert(format!("{name}: type {}", metric.datatype));
            let Properties { keys, values } = metric.properties.unwrap_or_default();
            let units = keys.iter().zip(values).filter(|(key, _)| *key == "engUnit");
            entries.extend(units.map(|(_, unit)| format!("{name}: in {}", unit.text)));
        }
    }
    entries
}

fn home_assistant_sensors(messages: &[Message]) -> Entries {
    let mut entries = Entries::new();
    for message in messages.iter().filter(|message| message.topic.starts_with("homeassistant/")) {
        let mut sensor = message.json();
        sensor["device"] = sensor["device"]["identifiers"].take();
        entries
            .extend(sensor.as_object().unwrap().iter().map(|(key, value)| format!("{} {key}: {value}", message.topic)));
    }
    entries
}

/// Each metric's type, and the names of its labels.
fn prometheus_metrics(port: u16) -> Entries {
    let entry = |line: &str| {
        if line.starts_with('#') {
            return line.strip_prefix("# TYPE ").map(String::from);
        }
        let (name, labels) = line.split_once('{')?;
        let keys = labels.split("\",").filter_map(|label| Some(label.split_once('=')?.0));
        Some(format!("{name} by {:?}", keys.collect::<BTreeSet<_>>()))
    };
    http::get(port, "/metrics").text().lines().filter_map(entry).collect()
}

/// Adds the path of each field, except inside those that have a published schema.
fn add_fields(path: &str, value: &Value, entries: &mut Entries) {
    match value {
        _ if [".health", ".counts", ".detections"].iter().any(|end| path.ends_with(end)) => {
            entries.insert(path.into());
        }
        Value::Object(fields) => fields.iter().for_each(|(key, it)| add_fields(&format!("{path}.{key}"), it, entries)),
        Value::Array(items) => items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, entries)),
        _ => {
            entries.insert(path.into());
        }
    }
}

fn routes(port: u16) -> Entries {
    let mut entries = Entries::new();
    for path in [
        "/",
        "/healthz",
        "/metrics",
        "/api/state",
        "/api/history",
        "/api/events?camera=belt&snapshot=true&limit=5",
        "/api/events.csv",
        "/api/preview?camera=belt",
    ] {
        let reply = http::get(port, path);
        entries.insert(format!("GET {path} {}", reply.status));
        let text = reply.text();
        let first_line = text.lines().next().unwrap_or_default();
        if let Ok(json) = serde_json::from_str(first_line) {
            add_fields(&format!("GET {path} gives "), &json, &mut entries);
        } else if path.ends_with(".csv") {
            let columns = first_line.split(',').enumerate();
            entries.extend(columns.map(|(index, name)| format!("GET {path} has {name:?} in column {index}")));
        }
    }
    entries
}

#[test]
fn topics_routes_metrics_and_sensors_are_kept() {
    let dir = TempDir::new().unwrap();
    Jetson::orin_nx(&dir);
    let port = wait::free_port();
    let config = format!("{CONFIG}[http]\nlisten = '127.0.0.1:{port}'\n");
    let mut cell = Cell::start_in(dir, &config, &CellOptions { topics: "#", mqtt: MQTT, ..CellOptions::default() });
    cell.seen.wait_for_json("/counts", |counts| counts["lines"]["Tür 1"]["forward"].as_u64() > Some(2));
    cell.health(|health| health["board"]["joules_per_frame"].is_number());
    for command in [json!({"command": "snapshot", "camera": "belt"}), json!({"command": "support_bundle"})] {
        let reply = cell.seen.command(NODE, &command.to_string(), command);
        assert_eq!(reply["ok"], true, "{reply}");
    }

    list::wait_until_kept("metrics", || prometheus_metrics(port));
    list::wait_until_kept("routes", || routes(port));
    list::wait_until_kept("sparkplug", || sparkplug_metrics(&cell.seen.messages("")));
    list::wait_until_kept("home-assistant", || home_assistant_sensors(&cell.seen.messages("")));

    let snapshot = format!("/api/snapshots/{}", cell.event("line_crossed")["snapshot"].as_str().unwrap());
    wait::until("the snapshot", || http::get(port, &snapshot).body.starts_with(b"\xff\xd8").then_some(()));
    let rule = json!({"camera": "belt", "rule": {"line": {"name": "exit", "points": [[0.9, 0], [0.9, 1]]}}});
    let headers = ["Content-Type: application/json"];
    let reply = http::exchange(http::connect(port), "POST /api/rules", &headers, &rule.to_string());
    assert_eq!(reply.json()["saved_in"], "file");

    assert!(cell.app.stop().success());
    cell.seen.wait_for("/status", |status| status.text() == "offline");
    list::wait_until_kept("topics", || topics(&cell.seen.messages("")));
    let late = cell.broker.subscribe("linewatch/#");
    for topic in ["/status", "/health", "/camera/belt/counts"] {
        assert!(late.wait_for(topic, |_| true).retained, "{topic}");
    }
}
