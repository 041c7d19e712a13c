//! Joins two sets of changes to one configuration.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::patch::is_one_value;
use super::{Place, Tree, diff, identify, items};

/// A setting that both sides have changed, each in its own way. The values are in words, without secrets.
#[derive(Debug, PartialEq, Eq)]
pub struct Conflict {
    pub place: String,
    pub ours: String,
    pub theirs: String,
}

/// `ours` and `theirs` both began as `base`.
pub fn merge(base: &Tree, ours: &Tree, theirs: &Tree) -> Result<Tree, Vec<Conflict>> {
    let mut conflicts = Vec::new();
    let merged = merge_tables(base, ours, theirs, &Place::default(), &mut conflicts);
    if conflicts.is_empty() { Ok(merged) } else { Err(conflicts) }
}

fn merge_tables(base: &Tree, ours: &Tree, theirs: &Tree, place: &Place, conflicts: &mut Vec<Conflict>) -> Tree {
    let mut merged = Tree::new();
    for key in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
        let sides = [base, ours, theirs].map(|side| side.get(key));
        let place = place.key(key);
        let is_list = place.is_list() && sides.iter().flatten().all(|side| side.is_array());
        let value = match is_list {
            true => merge_lists(sides.map(items), &place, conflicts),
            false => merge_values(key, sides, &place, conflicts),
        };
        merged.extend(value.map(|value| (key.clone(), value)));
    }
    merged
}

fn merge_values(key: &str, sides: [Option<&Value>; 3], place: &Place, conflicts: &mut Vec<Conflict>) -> Option<Value> {
    match sides {
        [base, ours, theirs] if ours == base || ours == theirs => theirs.cloned(),
        [base, ours, theirs] if theirs == base => ours.cloned(),
        [base, Some(Value::Object(ours)), Some(Value::Object(theirs))] if !is_one_value(key) => {
            let base = base.and_then(Value::as_object).cloned().unwrap_or_default();
            Some(merge_tables(&base, ours, theirs, place, conflicts).into())
        }
        [_, ours, theirs] => {
            let [ours, theirs] = [ours, theirs].map(|side| diff::describe(key, side));
            conflicts.push(Conflict { place: place.shown.clone(), ours, theirs });
            None
        }
    }
}

fn merge_lists(sides: [&[Value]; 3], place: &Place, conflicts: &mut Vec<Conflict>) -> Option<Value> {
    let [base, ours, theirs] = sides.map(identify);
    // The order is that of the side that has changed it, and theirs if both have.
    let is_their_order_old = base.iter().map(|(identity, _)| identity).eq(theirs.iter().map(|(identity, _)| identity));
    let (first, second) = if is_their_order_old { (&ours, &theirs) } else { (&theirs, &ours) };
    let by_identity = [&base, &ours, &theirs].map(|side| BTreeMap::from_iter(side.iter().cloned()));
    let mut done = BTreeSet::new();
    let mut merged = Vec::new();
    for (identity, item) in first.iter().chain(second) {
        if done.insert(identity) {
            let sides = by_identity.each_ref().map(|side| side.get(identity).copied());
            merged.extend(merge_values("", sides, &place.item(item), conflicts));
        }
    }
    (!merged.is_empty()).then(|| merged.into())
}
