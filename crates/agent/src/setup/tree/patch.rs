//! Applies a text that says only what changes.
//!
//! Tables are merged key by key, and the items of a list of tables are matched by `name`. Any other value is replaced.

use linewatch_core::config::nearest;
use linewatch_core::config::remote::open_tables;
use linewatch_core::redact;
use serde_json::Value;

use super::{Place, Tree, drop_empty_lists, fixed, name_of, parse_as_written, schema};
use crate::error::EditError;

/// A patch for every camera is applied up to 64 times over.
const MAX_BYTES: usize = 64 * 1024;
/// More than any list may hold. It bounds the search for names.
const MAX_ITEMS: usize = 256;
/// The name that stands for every item.
const EVERY: &str = "*";

pub fn parse(text: &str) -> Result<Tree, EditError> {
    if text.len() > MAX_BYTES {
        return Err(EditError::Patch(format!("it is larger than the limit of {} KiB", MAX_BYTES / 1024)));
    }
    let text = linewatch_core::text::decode(text.as_bytes()).map_err(|error| EditError::Patch(error.to_string()))?;
    let patch = parse_as_written(&text)
        .map_err(|(line, message)| EditError::Patch(format!("line {line} is not valid TOML: {message}")))?;
    if patch.is_empty() {
        return Err(EditError::Patch("it is empty".into()));
    }
    // Even an equal value is refused, or the reply would confirm a guess at a password.
    let is_only_detections = |key: &str, value: &Value| key == "mqtt" && value.as_object().is_some_and(Tree::is_empty);
    match fixed(&patch).iter().find(|(key, value)| *key != "unset" && !is_only_detections(key, value)) {
        Some((key, _)) => Err(closed_table(key)),
        None => Ok(patch),
    }
}

pub fn apply(tree: &Tree, patch: &Tree) -> Result<Tree, EditError> {
    let mut patched = tree.clone();
    apply_to_table(&mut patched, patch, &Place::default())?;
    drop_empty_lists(&mut patched, "");
    let before = fixed(tree);
    let after = fixed(&patched);
    match before.keys().chain(after.keys()).find(|key| before.get(*key) != after.get(*key)) {
        Some(key) => Err(closed_table(key)),
        None => Ok(patched),
    }
}

fn closed_table(key: &str) -> EditError {
    EditError::Patch(match key {
        "mqtt" => "in [mqtt], a command can change only `detections`".into(),
        _ => format!("[{}] cannot be changed by a command, only {}", redact::value(key), open_tables().join(", ")),
    })
}

fn apply_to_table(table: &mut Tree, patch: &Tree, place: &Place) -> Result<(), EditError> {
    // A class may be called "unset", and its score is then a number.
    let unset = patch.get("unset").filter(|keys| keys.is_string() || keys.is_array());
    if let Some(keys) = unset {
        for key in keys.as_array().map_or(std::slice::from_ref(keys), Vec::as_slice) {
            table.remove(key.as_str().ok_or_else(|| EditError::Patch("`unset` takes the names of keys".into()))?);
        }
    }
    for (key, value) in patch.iter().filter(|(key, _)| *key != "unset" || unset.is_none()) {
        let place = place.key(key);
        match value {
            Value::Array(patches) if place.is_list() && !patches.is_empty() => {
                let mut list = super::items(table.get(key)).to_vec();
                patches.iter().try_for_each(|patch| apply_to_list(&mut list, patch, key, &place))?;
                table.insert(key.clone(), list.into());
            }
            Value::Object(inner) if inner.get("remove") == Some(&Value::Bool(true)) => drop(table.remove(key)),
            Value::Object(inner) if !is_one_value(key) => {
                let mut merged = table.get(key).and_then(Value::as_object).cloned().unwrap_or_default();
                apply_to_table(&mut merged, inner, &place)?;
                table.insert(key.clone(), merged.into());
            }
            _ => drop(table.insert(key.clone(), value.clone())),
        }
    }
    Ok(())
}

/// These have several forms, whose keys must not be mixed.
pub(super) fn is_one_value(key: &str) -> bool {
    ["password", "trigger", "scale"].contains(&key)
}

fn apply_to_list(list: &mut Vec<Value>, patch: &Value, noun: &str, place: &Place) -> Result<(), EditError> {
    let refuse = |mistake: String| Err(EditError::Patch(mistake));
    let Some(mut keys) = patch.as_object().cloned() else {
        return refuse(format!("`{}` takes tables, as [[{}]]", place.shown, place.path));
    };
    let mut take_flag = |key: &str| match keys.remove(key) {
        None | Some(Value::Bool(false)) => Ok(false),
        Some(Value::Bool(true)) => Ok(true),
        Some(_) => Err(EditError::Patch(format!("`{key}` must be true or false"))),
    };
    let adds = take_flag("add")?;
    let removes = take_flag("remove")?;
    let required = schema::required_keys(&place.path);
    let name = name_of(patch);
    let is_named = |item: &Value| name.is_some() && name_of(item) == name;
    let means_every = name.as_deref() == Some(EVERY) && !list.iter().any(is_named);
    let is_meant = |item: &Value| means_every || is_named(item);
    let shown = redact::value(name.as_deref().unwrap_or_default()).into_owned();
    let owner = place.shown.rsplit_once('.').map(|(owner, _)| format!(" in {owner}")).unwrap_or_default();

    if means_every || list.iter().any(is_named) {
        if adds {
            return refuse(format!("the {noun} {shown:?} cannot be added{owner}: the name is taken"));
        }
        if removes {
            list.retain(|item| !is_meant(item));
            return Ok(());
        }
        keys.remove("name");
        if let Some(new_name) = keys.remove("rename") {
            keys.insert("name".into(), new_name);
        }
        for item in list.iter_mut().filter(|item| is_meant(item)) {
            let place = place.item(item);
            item.as_object_mut().map_or(Ok(()), |table| apply_to_table(table, &keys, &place))?;
        }
        return Ok(());
    }

    if name.is_none() && (removes || required.iter().any(|key| key == "name")) {
        return refuse(format!("each {noun} needs its `name`, or name = {EVERY:?} for all"));
    }
    // A mistyped name would otherwise open a second connection to a camera.
    let is_new = adds || (place.path != "camera" && required.iter().all(|key| keys.contains_key(key)));
    if removes || keys.contains_key("rename") || (name.is_some() && !is_new) {
        let names: Vec<_> = list.iter().filter_map(name_of).collect();
        let advice = match nearest(&shown, names.iter().map(String::as_str)) {
            Some(near) => format!(": did you mean {near:?}?"),
            None if removes => String::new(),
            None => ". To add one, write `add = true` and all that it needs".into(),
        };
        return refuse(format!("there is no {noun} named {shown:?}{owner}{advice}"));
    }
    if list.len() >= MAX_ITEMS {
        return refuse(format!("there are too many of `{}`", place.shown));
    }
    let mut table = Tree::new();
    apply_to_table(&mut table, &keys, &place.item(patch))?;
    let item = Value::Object(table);
    // One without a name is not added twice.
    if !list.contains(&item) {
        list.push(item);
    }
    Ok(())
}
