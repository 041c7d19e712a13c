//! Events as a spreadsheet.

use std::sync::Arc;

use linewatch_core::event::Event;
use serde_json::Value;

/// The fields with a column of their own. Any others go in a last one, as JSON.
const COLUMNS: [&str; 11] =
    ["time", "kind", "camera", "rule", "label", "track", "direction", "dwell_s", "snapshot", "epoch", "seq"];

pub fn render(events: &[Arc<Event>]) -> String {
    // Without a byte-order mark, Excel misreads accents.
    let mut csv = format!("\u{feff}{},details\r\n", COLUMNS.join(","));
    for event in events {
        let Ok(Value::Object(mut fields)) = serde_json::to_value(event) else { continue };
        for column in COLUMNS {
            match fields.remove(column) {
                None | Some(Value::Null) => {}
                Some(Value::String(text)) => csv += &cell(&text),
                Some(number) => csv += &number.to_string(),
            }
            csv.push(',');
        }
        csv += &cell(&Value::Object(fields).to_string());
        csv += "\r\n";
    }
    csv
}

/// Quotes text, and marks it with an apostrophe if a spreadsheet would run it as a formula.
fn cell(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        for formula in ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"] {
            assert_eq!(cell(formula), format!("\"'{formula}\""));
        }
        assert_eq!(cell("a \"b\",\nc"), "\"a \"\"b\"\",\nc\"");
    }
}
