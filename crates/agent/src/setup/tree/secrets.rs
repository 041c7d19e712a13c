//! Takes the secrets out of a configuration that is read back, and puts them in again when it returns.

use std::collections::BTreeSet;

use linewatch_core::config::camera::Source;
use linewatch_core::redact;
use serde_json::Value;

use super::{Tree, items, name_of};
use crate::error::EditError;

/// Stands for a password, or for the rest of a source after its host.
pub const HIDDEN: &str = "(hidden)";

pub fn hide(table: &Tree) -> Tree {
    table.iter().map(|(key, value)| (key.clone(), hide_value(key, value))).collect()
}

pub(super) fn hide_value(key: &str, value: &Value) -> Value {
    match value {
        Value::Object(table) => hide(table).into(),
        Value::Array(values) => values.iter().map(|value| hide_value(key, value)).collect(),
        _ if key == "password" => HIDDEN.into(),
        Value::String(source) if key == "source" && redact::may_hold_a_secret(source) => {
            format!("{} {HIDDEN}", host_of(source)).into()
        }
        // Any key may be mistyped in a file that is being merged, and its value is not checked yet.
        Value::String(text) if key != "name" && redact::is_like_a_url(text) => redact::value(text).into(),
        _ => value.clone(),
    }
}

/// Gives each camera of `new` what was hidden of it, from the camera of `old` that has the same name and host.
pub fn restore(new: &mut Tree, old: &Tree) -> Result<(), EditError> {
    let names: BTreeSet<_> = items(new.get("camera")).iter().map(name_of).collect();
    for camera in new.get_mut("camera").and_then(Value::as_array_mut).into_iter().flatten() {
        let is_hidden = |key: &&str| camera[*key].as_str().is_some_and(|text| text.ends_with(HIDDEN));
        let hidden: Vec<_> = ["source", "password"].into_iter().filter(is_hidden).collect();
        let own_host = host(camera);
        let same_host: Vec<_> = items(old.get("camera")).iter().filter(|old| host(old) == own_host).collect();
        // One that has been renamed is known by its host, if no other has gone from there.
        let gone: Vec<_> = same_host.iter().filter(|old| !names.contains(&name_of(old))).collect();
        let renamed = if let [only] = gone[..] { Some(only) } else { None };
        let before = same_host.iter().find(|old| name_of(old) == name_of(camera)).or(renamed);
        for key in hidden {
            let secret = before.and_then(|before| before.get(key)).ok_or_else(|| misplaced(camera))?;
            camera[key] = secret.clone();
        }
    }
    Ok(())
}

/// Refuses to send a password to a host that never had it.
///
/// `shown` is `new` as its sender knows it: a password that they did not write themselves is hidden.
pub fn check_hosts(new: &Tree, shown: &Tree, earlier: &[&Tree]) -> Result<(), EditError> {
    let cameras = items(new.get("camera")).iter().zip(items(shown.get("camera")));
    for (camera, _) in cameras.filter(|(_, shown)| shown["password"] == HIDDEN) {
        let mut known = earlier.iter().flat_map(|tree| items(tree.get("camera")));
        if !known.any(|old| old["password"] == camera["password"] && host(old) == host(camera)) {
            return Err(misplaced(camera));
        }
    }
    Ok(())
}

fn misplaced(camera: &Value) -> EditError {
    EditError::Secret(redact::value(&name_of(camera).unwrap_or_default()).into_owned())
}

fn host(camera: &Value) -> String {
    let source = camera["source"].as_str().unwrap_or_default();
    source.strip_suffix(HIDDEN).map_or_else(|| host_of(source), |shown| shown.trim_end().to_owned())
}

/// A source is displayed as its scheme, host and port.
fn host_of(source: &str) -> String {
    source.parse::<Source>().map(|source| source.to_string()).unwrap_or_default()
}
