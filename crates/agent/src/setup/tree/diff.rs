//! What differs between two configurations, in words that hold no secret.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::patch::is_one_value;
use super::{Place, Tree, identify, items, secrets};

/// They go into an event, which a broker with a small limit on packets should still take.
const MAX_CHANGES: usize = 20;
const MAX_VALUE_CHARS: usize = 60;

pub fn changes(old: &Tree, new: &Tree) -> Vec<String> {
    let mut changes = Vec::new();
    compare_tables(old, new, &Place::default(), &mut changes);
    if changes.len() > MAX_CHANGES {
        let left_out = changes.drain(MAX_CHANGES - 1..).len();
        changes.push(format!("and {left_out} more"));
    }
    changes
}

pub(super) fn describe(key: &str, value: Option<&Value>) -> String {
    let Some(value) = value else { return "not set".into() };
    let text = secrets::hide_value(key, value).to_string();
    match text.char_indices().nth(MAX_VALUE_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

fn compare_tables(old: &Tree, new: &Tree, place: &Place, changes: &mut Vec<String>) {
    for key in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let place = place.key(key);
        match (old.get(key), new.get(key)) {
            (old, new) if old == new => {}
            (old, new) if place.is_list() => compare_lists(items(old), items(new), &place, changes),
            (Some(Value::Object(old)), Some(Value::Object(new))) if !is_one_value(key) => {
                compare_tables(old, new, &place, changes);
            }
            (None, Some(Value::Object(new))) if !is_one_value(key) && !new.is_empty() => {
                compare_tables(&Tree::new(), new, &place, changes);
            }
            (Some(Value::Object(_)), None) => changes.push(format!("{} removed", place.shown)),
            (old, new) => changes.push(match [old, new].map(|side| describe(key, side)) {
                [old, new] if old == new => format!("{} changed", place.shown),
                [old, new] => format!("{}: {old} -> {new}", place.shown),
            }),
        }
    }
}

fn compare_lists(old: &[Value], new: &[Value], place: &Place, changes: &mut Vec<String>) {
    let found_before = changes.len();
    let mut old = BTreeMap::from_iter(identify(old));
    for (identity, item) in identify(new) {
        match (old.remove(&identity), item) {
            (Some(Value::Object(before)), Value::Object(after)) => {
                compare_tables(before, after, &place.item(item), changes);
            }
            _ => changes.push(format!("{} added", place.item(item).shown)),
        }
    }
    changes.extend(old.into_values().map(|item| format!("{} removed", place.item(item).shown)));
    if changes.len() == found_before {
        changes.push(format!("{} reordered", place.shown));
    }
}
