//! Every key of the configuration and every field of a payload, with its types, choices and default.

use std::fs;
use std::process::Command;

use linewatch_tests::files;
use linewatch_tests::process::succeed;
use serde_json::Value;

use crate::list::{self, Entries};

/// Adds an entry for each fact that `schema` states about the value at `path` and those inside it.
fn flatten(root: &Value, schema: &Value, path: &str, entries: &mut Entries) {
    let items = |value: &Value| match value {
        Value::Array(items) => items.clone(),
        Value::Null => Vec::new(),
        one => vec![one.clone()],
    };
    // Each kind of event and each command has fields of its own.
    let tag = ["kind", "command"].iter().find_map(|key| schema["properties"][key]["const"].as_str());
    let path = &tag.map_or(path.into(), |tag| format!("{path}({tag})"));

    let types = items(&schema["type"]).into_iter().filter(|name| name != "null" && name != "object");
    entries.extend(types.map(|name| format!("{path}: {}", name.as_str().unwrap())));
    let choices = items(&schema["enum"]).into_iter().chain(items(&schema["const"]));
    entries.extend(choices.map(|choice| format!("{path} = {choice}")));
    // The defaults under `node` come from the machine.
    let default = &schema["default"];
    if !default.is_null() && !default.is_object() && !path.contains(".node.") {
        entries.insert(format!("{path} defaults to {default}"));
    }

    let target = schema["$ref"].as_str().map(|name| root.pointer(&name[1..]).unwrap().clone());
    for form in ["anyOf", "oneOf", "allOf"].iter().flat_map(|keyword| items(&schema[keyword])).chain(target) {
        flatten(root, &form, path, entries);
    }
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        flatten(root, inner, &format!("{path}.{key}"), entries);
    }
    for (keyword, step) in [("items", "[]"), ("prefixItems", "[]"), ("additionalProperties", ".*")] {
        for inner in items(&schema[keyword]) {
            flatten(root, &inner, &format!("{path}{step}"), entries);
        }
    }
}

#[test]
fn every_key_of_the_configuration_is_kept() {
    let text = succeed(Command::new(files::program("linewatch")).args(["check", "--schema"]));
    let schema = serde_json::from_str(&text).unwrap();
    let mut entries = Entries::new();
    flatten(&schema, &schema, "config", &mut entries);
    list::assert_kept("keys", &entries);
}

/// The MQTT tests hold these schemas to the program's types and to real messages.
#[test]
fn every_field_of_a_payload_is_kept() {
    let mut entries = Entries::new();
    for name in ["command", "counts", "detections", "events", "health", "reply"] {
        let file = files::repository().join(format!("docs/schemas/{name}.schema.json"));
        let schema = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        flatten(&schema, &schema, name, &mut entries);
    }
    list::assert_kept("fields", &entries);
}
