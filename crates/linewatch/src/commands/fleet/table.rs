//! Rows as a table or as JSON lines.

use serde_json::Value;

use crate::failure::Failure;
use crate::output;

pub fn print(columns: &[&str], rows: &[Value], as_json: bool) -> Result<(), Failure> {
    let lines: Vec<String> = if as_json {
        rows.iter().map(Value::to_string).collect()
    } else {
        let heading = columns.iter().map(|column| column.to_uppercase()).collect();
        let body = rows.iter().map(|row| columns.iter().map(|column| cell(&row[column])).collect());
        let table: Vec<Vec<String>> = [heading].into_iter().chain(body).collect();
        let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(64);
        let widths: Vec<usize> = (0..columns.len()).map(width).collect();
        let line = |row: &Vec<String>| {
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
        };
        table.iter().map(|row| line(row).trim_end().to_owned()).collect()
    };
    lines.into_iter().try_for_each(|line| output::print(line + "\n"))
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
