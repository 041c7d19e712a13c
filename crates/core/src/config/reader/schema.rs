//! The questions that the reader asks of a JSON Schema.

use std::collections::BTreeSet;

use serde_json::Value;

/// The alternatives that a schema allows, with references into `root` followed.
pub fn forms<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    if let Some(target) = schema["$ref"].as_str().and_then(|name| root.pointer(name.strip_prefix('#')?)) {
        return forms(root, target);
    }
    match ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema[keyword].as_array()) {
        Some(alternatives) => alternatives.iter().flat_map(|alternative| forms(root, alternative)).collect(),
        None => vec![schema],
    }
}

/// Whether one alternative takes a value of this JSON type.
pub fn allows(form: &Value, kind: &str) -> bool {
    match &form["type"] {
        Value::Array(kinds) => kinds.iter().any(|one| one == kind),
        Value::Null => true,
        one => one == kind,
    }
}

/// The keys of every table in a schema.
pub fn keys(schema: &Value) -> BTreeSet<&str> {
    let own = schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    let inner = schema.as_object().into_iter().flat_map(|entries| entries.values());
    own.chain(inner.chain(schema.as_array().into_iter().flatten()).flat_map(keys)).collect()
}
