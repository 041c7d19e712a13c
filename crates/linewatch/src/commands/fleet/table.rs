//! Rows as a table or as JSON lines.

use serde_json::Value;

use crate::commands::table::{Align, lay_out};
use crate::failure::Failure;
use crate::output;

pub fn print(columns: &[&str], rows: &[Value], as_json: bool) -> Result<(), Failure> {
    if as_json {
        return rows.iter().try_for_each(|row| output::print(format_args!("{row}\n")));
    }
    let heading = columns.iter().map(|column| column.to_uppercase()).collect();
    let body = rows.iter().map(|row| columns.iter().map(|column| cell(&row[column])).collect());
    let table: Vec<Vec<String>> = [heading].into_iter().chain(body).collect();
    output::print(lay_out(&table, Align::Left))
}

/// What nodes say is shown as text: no control character reaches the terminal.
pub fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => text.replace('\n', "; ").replace(char::is_control, " "),
        Value::Number(number) if number.is_f64() => format!("{:.1}", number.as_f64().unwrap_or_default()),
        Value::Array(items) if !items.is_empty() => items.iter().map(cell).collect::<Vec<_>>().join(","),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => "-".into(),
    }
}

/// Enough of it to name a model or a revision in a rollback.
pub fn short_checksum(value: &Value) -> Option<String> {
    value.as_str().map(|digits| digits.chars().take(12).collect())
}
