//! Which keys are lists of tables. The configuration's schema says, so a list that is added later is patched like the rest.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use linewatch_core::config::Config;
use serde_json::Value;

use super::join;

/// The keys that each item must have, by the list's path.
static LISTS: LazyLock<BTreeMap<String, Vec<String>>> = LazyLock::new(|| {
    let root = schemars::schema_for!(Config).to_value();
    let mut lists = BTreeMap::new();
    collect(&root, &root, "", false, &mut lists);
    lists
});

pub fn is_list(path: &str) -> bool {
    LISTS.contains_key(path)
}

pub fn required_keys(list: &str) -> &'static [String] {
    LISTS.get(list).map_or(&[], Vec::as_slice)
}

fn collect(root: &Value, schema: &Value, path: &str, is_item: bool, lists: &mut BTreeMap<String, Vec<String>>) {
    let target = schema["$ref"].as_str().and_then(|name| root.pointer(name.strip_prefix('#')?));
    let alternatives = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| schema[keyword].as_array());
    for form in alternatives.flatten().chain(target) {
        collect(root, form, path, is_item, lists);
    }
    if let Some(item) = schema.get("items") {
        collect(root, item, path, true, lists);
    }
    let Some(properties) = schema["properties"].as_object() else { return };
    if is_item {
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        lists.insert(path.to_owned(), required.map(str::to_owned).collect());
    }
    for (key, inner) in properties {
        collect(root, inner, &join(path, key), false, lists);
    }
}
