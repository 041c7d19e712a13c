//! Makes a text say what a tree says, and touches only what differs, so that its comments and layout stay.

use std::collections::BTreeSet;

use serde_json::Value as Json;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, TableLike, Value};

use super::{Tree, comments, identify, join, parse, read_item, read_table, schema};

/// A text with no comments.
pub fn render(tree: &Tree) -> String {
    let mut document = DocumentMut::new();
    write_table(document.as_table_mut(), true, tree, "", &mut Vec::new());
    document.to_string()
}

/// `None` if `text` is laid out in a way that cannot be edited.
pub fn rewrite(text: &str, tree: &Tree) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let mut removed = Vec::new();
    write_table(document.as_table_mut(), true, tree, "", &mut removed);
    removed.iter().for_each(|table| comments::keep_above_removed_table(table, &mut document));
    Some(comments::keep_above_added_table(text, document.to_string())).filter(|text| parse(text).as_ref() == Some(tree))
}

/// A value as it is written on one line.
pub fn to_toml(value: &Json) -> Value {
    match value {
        Json::Array(items) => items.iter().map(to_toml).collect(),
        Json::Object(fields) => fields.iter().map(|(key, value)| (key.as_str(), to_toml(value))).collect(),
        Json::Number(whole) if whole.is_i64() => whole.as_i64().unwrap_or_default().into(),
        Json::Bool(flag) => (*flag).into(),
        Json::String(text) => text.into(),
        // What is not finite is refused by the configuration's reader, in its own words.
        number => number.as_f64().unwrap_or(f64::NAN).into(),
    }
}

/// Only a table that `has_header` can hold others that have one.
fn write_table(table: &mut dyn TableLike, has_header: bool, wanted: &Tree, path: &str, removed: &mut Vec<Table>) {
    let gone: Vec<_> = table.iter().map(|(key, _)| key.to_owned()).filter(|key| !wanted.contains_key(key)).collect();
    for key in gone {
        match table.remove(&key) {
            Some(Item::Table(table)) => removed.push(table),
            Some(Item::ArrayOfTables(tables)) => removed.extend(tables),
            _ => {}
        }
    }
    let mut wanted: Vec<_> = wanted.iter().collect();
    wanted.sort_by_key(|(key, _)| {
        let leading = ["name", "source", "points", "node", "model", "models"];
        leading.iter().position(|leading| leading == key).unwrap_or(leading.len())
    });
    for (key, value) in wanted {
        let path = join(path, key);
        if !table.contains_key(key) {
            table.insert(key, blank_item(value, has_header, &path));
        }
        if let Some(item) = table.get_mut(key) {
            write_item(item, value, &path, removed);
        }
    }
}

/// An item of the form that a person would choose for `value`.
fn blank_item(value: &Json, has_header: bool, path: &str) -> Item {
    match value {
        Json::Array(items) if has_header && schema::is_list(path) && are_tables(items) => ArrayOfTables::new().into(),
        Json::Object(_) if has_header && (!path.contains('.') || path.starts_with("models.")) => {
            let mut table = Table::new();
            table.set_implicit(path == "models");
            table.into()
        }
        _ => to_toml(value).into(),
    }
}

fn are_tables(items: &[Json]) -> bool {
    !items.is_empty() && items.iter().all(Json::is_object)
}

fn write_item(item: &mut Item, wanted: &Json, path: &str, removed: &mut Vec<Table>) {
    if let Item::Table(table) = item {
        // A table with no header of its own would vanish with its last key.
        if wanted.as_object().is_some_and(Tree::is_empty) {
            table.set_implicit(false);
            table.set_dotted(false);
        }
    }
    if read_item(item, path) == *wanted {
        return;
    }
    match (item, wanted) {
        (Item::Table(table), Json::Object(wanted)) => {
            let has_header = !table.is_dotted();
            write_table(table, has_header, wanted, path, removed);
        }
        (Item::Value(Value::InlineTable(table)), Json::Object(wanted)) => {
            write_table(table, false, wanted, path, removed);
            table.fmt();
        }
        (Item::ArrayOfTables(tables), Json::Array(wanted)) if are_tables(wanted) => {
            write_list(tables, wanted, path, removed);
        }
        (item @ Item::Table(_), Json::Array(wanted)) if are_tables(wanted) => {
            let mut tables = ArrayOfTables::from_iter(item.as_table().cloned());
            tables.iter_mut().for_each(|table| table.set_dotted(false));
            write_list(&mut tables, wanted, path, removed);
            *item = tables.into();
        }
        (Item::Value(written), wanted) => comments::assign(written, to_toml(wanted)),
        (item, wanted) => *item = to_toml(wanted).into(),
    }
}

fn write_list(tables: &mut ArrayOfTables, wanted: &[Json], path: &str, removed: &mut Vec<Table>) {
    let written: Vec<Json> = tables.iter().map(|table| read_table(table, path).into()).collect();
    let staying: BTreeSet<_> = identify(wanted).into_iter().map(|(identity, _)| identity).collect();
    // One that is only renamed is left where it is, and written over.
    for (index, (identity, _)) in identify(&written).iter().enumerate().rev() {
        if tables.len() > wanted.len() && !staying.contains(identity) {
            removed.push(tables.remove(index));
        }
    }
    // A header that came before a table of the last item would take that table for its own.
    let end = tables.iter().filter_map(last_position).max();
    while tables.len() < wanted.len() {
        let mut table = Table::new();
        table.set_position(end);
        tables.push(table);
    }
    for (table, wanted) in tables.iter_mut().zip(wanted.iter().filter_map(Json::as_object)) {
        write_table(table, true, wanted, path, removed);
    }
}

fn last_position(table: &Table) -> Option<isize> {
    let inner = table.iter().flat_map(|(_, item)| {
        item.as_table().into_iter().chain(item.as_array_of_tables().into_iter().flat_map(ArrayOfTables::iter))
    });
    inner.map(last_position).fold(table.position(), Ord::max)
}
