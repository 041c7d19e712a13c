//! The published schemas, and Home Assistant's discovery.

use std::path::PathBuf;
use std::{env, fs};

use linewatch_core::command::{Reply, Request};
use linewatch_core::counts::Counts;
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::Event;
use linewatch_core::health::Health;
use linewatch_tests::appliance::Appliance;
use linewatch_tests::mosquitto::Mosquitto;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, schema_for};
use serde_json::{Value, json};

use crate::commands::ask;
use crate::rig::*;

/// By the last level of their topic.
fn schemas() -> [(&'static str, Schema); 6] {
    fn published<T: JsonSchema>() -> Schema {
        SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>()
    }
    [
        ("health", published::<Health>()),
        ("events", published::<Event>()),
        ("counts", published::<Counts>()),
        ("detections", published::<FrameDetections>()),
        ("reply", published::<Reply>()),
        ("command", schema_for!(Request)),
    ]
}

fn schema_file(name: &str) -> PathBuf {
    repository().join(format!("docs/schemas/{name}.schema.json"))
}

#[test]
fn the_schemas_are_current() {
    for (name, schema) in schemas() {
        if env::var_os("LINEWATCH_UPDATE_SCHEMAS").is_some() {
            fs::write(schema_file(name), serde_json::to_string_pretty(&schema).unwrap() + "\n").unwrap();
        }
        let saved: Value = serde_json::from_slice(&fs::read(schema_file(name)).unwrap()).unwrap();
        assert!(
            saved == *schema.as_value(),
            "the schema of {name} is stale: run this test with LINEWATCH_UPDATE_SCHEMAS=1"
        );
    }
}

#[test]
fn real_messages_meet_their_schemas() {
    let Some(python) = python_with("jsonschema") else { return };
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/#");
    let _app = Appliance::start(&config(&broker.url(), "commands = ['pause']"));
    for kind in ["line_crossed", "zone_left"] {
        seen.wait_for_json("/events", |event| event["kind"] == kind);
    }
    ask(&seen, "1", r#""command": "pause""#);
    ask(&seen, "2", r#""command": "restart""#);
    // One wrong message shows that the check can fail.
    let mut pairs = vec![json!([schema_file("reply"), {"id": "1", "time": "2030-01-01T00:00:00Z"}])];
    for (name, _) in schemas() {
        let messages = seen.messages(name);
        assert!(!messages.is_empty(), "{name}");
        pairs.extend(messages.iter().map(|message| json!([schema_file(name), message.json()])));
    }
    assert_eq!(run_script(python, "check_schemas.py", &pairs.into()), json!(["'ok' is a required property"]));
}

#[test]
fn home_assistant_sensors_point_at_real_fields_and_go_with_their_rule() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("#");
    let config = quiet_config(&broker.url(), "home_assistant = {}").replace("\"exit\"", "'Tür 1'");
    let app = Appliance::start(&config);
    let forward = seen.wait_for("/linewatch_test-node/belt_2fT_c3_bcr_201_2fforward/config", |_| true);
    assert_eq!(forward.json()["name"], "belt Tür 1 forward");
    for sensor in seen.messages("/config").iter().map(|message| message.json()) {
        let path =
            sensor["value_template"].as_str().unwrap().trim_start_matches("{{ value_json").trim_end_matches(" }}");
        let pointer = path.replace(['.', '['], "/").replace([']', '"'], "");
        seen.wait_for_json(sensor["state_topic"].as_str().unwrap(), |state| state.pointer(&pointer).is_some());
    }
    app.rewrite(&config.replace("Tür 1", "exit"));
    app.signal(rustix::process::Signal::HUP);
    seen.wait_for(&forward.topic, |sensor| sensor.payload.is_empty());
}
