//! What a configuration's text says, apart from how it is laid out. Patches, merges and comparisons work on this. Pure.

pub mod comments;
pub mod diff;
pub mod merge;
pub mod patch;
mod rewrite;
mod schema;
pub mod secrets;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use linewatch_core::config::remote::open_tables;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use toml_edit::{Document, Item, TableLike};

pub use self::rewrite::{render, rewrite, to_toml};

/// A table's keys and values. A list of tables is always a list, and is left out if it is empty.
pub type Tree = Map<String, Value>;

/// `None` if the text is not TOML.
pub fn parse(text: &str) -> Option<Tree> {
    let mut tree = parse_as_written(text).ok()?;
    drop_empty_lists(&mut tree, "");
    Some(tree)
}

/// Keeps empty lists. The error has the line of the first mistake, and none of its text, which may be a password.
pub fn parse_as_written(text: &str) -> Result<Tree, (usize, String)> {
    match Document::parse(text) {
        Ok(document) => Ok(read_table(document.as_table(), "")),
        Err(error) => {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            Err((before.matches('\n').count() + 1, error.message().to_owned()))
        }
    }
}

fn is_open(key: &str) -> bool {
    open_tables().contains(&key)
}

/// The part that a command may change.
pub fn changeable(tree: &Tree) -> Tree {
    let mut part = tree.clone();
    part.retain(|key, _| is_open(key));
    if let Some(detections) = tree.get("mqtt").and_then(|mqtt| mqtt.get("detections")) {
        part.insert("mqtt".into(), serde_json::json!({ "detections": detections }));
    }
    part
}

/// The part that belongs to the file alone.
pub fn fixed(tree: &Tree) -> Tree {
    let mut part = tree.clone();
    part.retain(|key, _| !is_open(key));
    if let Some(Value::Object(mqtt)) = part.get_mut("mqtt") {
        mqtt.remove("detections");
    }
    part
}

/// The [`changeable`] part of `wanted`, with the [`fixed`] part of `present`.
pub fn with_fixed_part(wanted: &Tree, present: &Tree) -> Tree {
    let mut whole = fixed(present);
    for (key, value) in changeable(wanted) {
        match (whole.get_mut(&key), value) {
            (Some(Value::Object(mqtt)), Value::Object(detections)) => mqtt.extend(detections),
            (_, value) if is_open(&key) => drop(whole.insert(key, value)),
            _ => {}
        }
    }
    whole
}

/// It leaves out the secrets, since whoever has read the rest could otherwise try passwords against it.
pub fn checksum(tree: &Tree) -> String {
    format!("{:x}", Sha256::digest(Value::Object(secrets::hide(&changeable(tree))).to_string()))
}

/// The item of a list that has this name.
pub fn find<'a>(table: &'a Tree, list: &str, name: &str) -> Option<&'a Tree> {
    items(table.get(list)).iter().find(|item| name_of(item).as_deref() == Some(name))?.as_object()
}

fn items(list: Option<&Value>) -> &[Value] {
    list.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The reader takes `name = 7` for "7".
fn name_of(item: &Value) -> Option<String> {
    match &item["name"] {
        Value::String(name) => Some(name.clone()),
        Value::Number(name) => Some(name.to_string()),
        _ => None,
    }
}

/// What tells an item from the others of its list: its name, or else all that it says, and how many like it come first.
type Identity = (String, usize);

fn identify(list: &[Value]) -> Vec<(Identity, &Value)> {
    let mut seen = BTreeMap::<String, usize>::new();
    let mut identified = Vec::new();
    for item in list {
        let name = name_of(item).unwrap_or_else(|| item.to_string());
        let earlier = seen.entry(name.clone()).or_default();
        identified.push(((name, *earlier), item));
        *earlier += 1;
    }
    identified
}

/// Where a value is.
#[derive(Clone, Default)]
struct Place {
    /// As the schema has it: `camera.line`.
    path: String,
    /// As a message has it: `camera[belt].line`.
    shown: String,
}

impl Place {
    fn key(&self, key: &str) -> Self {
        Self { path: join(&self.path, key), shown: join(&self.shown, key) }
    }

    fn item(&self, item: &Value) -> Self {
        Self { path: self.path.clone(), shown: format!("{}[{}]", self.shown, name_of(item).unwrap_or_default()) }
    }

    fn is_list(&self) -> bool {
        schema::is_list(&self.path)
    }
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

fn read_table(table: &dyn TableLike, path: &str) -> Tree {
    table.iter().map(|(key, item)| (key.to_owned(), read_item(item, &join(path, key)))).collect()
}

fn read_item(item: &Item, path: &str) -> Value {
    let value = match item {
        Item::Value(value) => read_value(value, path),
        Item::Table(table) => read_table(table, path).into(),
        Item::ArrayOfTables(tables) => tables.iter().map(|table| Value::Object(read_table(table, path))).collect(),
        Item::None => Value::Null,
    };
    // The reader takes `[camera]` for `[[camera]]`.
    if value.is_object() && schema::is_list(path) { Value::Array(vec![value]) } else { value }
}

fn read_value(value: &toml_edit::Value, path: &str) -> Value {
    use toml_edit::Value as Toml;
    match value {
        Toml::String(text) => text.value().as_str().into(),
        Toml::Integer(whole) => (*whole.value()).into(),
        // The reader takes 15 and 15.0 alike.
        Toml::Float(real) if real.value().fract() == 0.0 && real.value().abs() < 1e15 => (*real.value() as i64).into(),
        Toml::Float(real) => (*real.value()).into(),
        Toml::Boolean(flag) => (*flag.value()).into(),
        Toml::Datetime(time) => time.value().to_string().into(),
        Toml::Array(values) => values.iter().map(|value| read_value(value, path)).collect(),
        Toml::InlineTable(table) => read_table(table, path).into(),
    }
}

fn drop_empty_lists(table: &mut Tree, path: &str) {
    table.retain(|key, value| !(value.as_array().is_some_and(Vec::is_empty) && schema::is_list(&join(path, key))));
    for (key, value) in table {
        let inner = match value {
            Value::Array(items) => items.as_mut_slice(),
            other => std::slice::from_mut(other),
        };
        inner.iter_mut().filter_map(Value::as_object_mut).for_each(|table| drop_empty_lists(table, &join(path, key)));
    }
}
