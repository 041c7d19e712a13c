//! Events as CSV, for a spreadsheet.

use std::io::Write;

use csv::{QuoteStyle, Terminator, Writer, WriterBuilder};
use linewatch_core::schedule::Schedule;
use linewatch_core::time::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

/// The fields with a column of their own. Any others go in the next, as JSON.
const COLUMNS: [&str; 11] =
    ["time", "kind", "camera", "rule", "label", "track", "direction", "dwell_s", "snapshot", "epoch", "seq"];
/// These come last, and stay in the JSON too, so that what reads the columns of release 0.1.0 keeps working.
const LATER_COLUMNS: [&str; 2] = ["verdict", "result"];

/// Without a byte-order mark, Excel misreads accents.
pub fn heading() -> Vec<u8> {
    format!("\u{feff}{},details,{},local_time\r\n", COLUMNS.join(","), LATER_COLUMNS.join(",")).into_bytes()
}

pub fn rows(events: impl IntoIterator<Item = Map<String, Value>>, schedule: &Schedule) -> csv::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = writer(&mut bytes);
    for mut fields in events {
        let time = fields.get("time").and_then(|time| Timestamp::deserialize(time).ok());
        let local_time = time.map(|time| schedule.local_text(time)).unwrap_or_default();
        let cells = COLUMNS.map(|column| cell_of(fields.remove(column)));
        let later_cells = LATER_COLUMNS.map(|column| cell_of(fields.get(column).cloned()));
        let details = Value::Object(fields).to_string();
        writer.write_record(cells.into_iter().chain([details]).chain(later_cells).chain([local_time]))?;
    }
    writer.flush()?;
    drop(writer);
    Ok(bytes)
}

fn cell_of(field: Option<Value>) -> String {
    match field {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => escape_formula(text),
        Some(number) => number.to_string(),
    }
}

/// Text is always quoted, so that a spreadsheet that also splits at `;` finds no formula inside it.
fn writer<W: Write>(output: W) -> Writer<W> {
    WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).terminator(Terminator::CRLF).from_writer(output)
}

/// Marks text with an apostrophe if a spreadsheet would run it as a formula.
fn escape_formula(text: String) -> String {
    let is_formula = text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use linewatch_core::event::{Direction, Event, EventKind, NewEvent, Object};

    use super::*;

    fn cell(text: &str) -> String {
        let mut writer = writer(Vec::new());
        writer.write_record([escape_formula(text.into())]).unwrap();
        String::from_utf8(writer.into_inner().unwrap()).unwrap().trim_end_matches("\r\n").into()
    }

    #[test]
    fn an_event_is_read_back_under_its_columns() {
        let object = Object { label: "3\" écrou, M8".into(), track: 7, ..Object::default() };
        let what = NewEvent::now(EventKind::LineCrossed { object, direction: Direction::Forward }).on_camera("=belt");
        let time = what.time.to_string();
        let event = Event::new("e", 2, "b", true, what);
        let fields: Map<String, Value> = serde_json::from_value(serde_json::json!(event)).unwrap();
        let bytes = [heading(), rows([fields], &Schedule::new(None)).unwrap()].concat();
        let local_time = time[..19].replace('T', " ");
        assert!(bytes.starts_with("\u{feff}time,kind,".as_bytes()) && bytes.ends_with(b"\r\n"));
        let rows: Vec<_> = csv::Reader::from_reader(&bytes[..]).into_records().map(Result::unwrap).collect();
        let details = r#"{"boot_id":"b","clock_synchronised":true}"#;
        assert_eq!(
            rows,
            [vec![
                &time,
                "line_crossed",
                "'=belt",
                "",
                "3\" écrou, M8",
                "7",
                "forward",
                "",
                "",
                "e",
                "2",
                details,
                "",
                "",
                &local_time
            ]]
        );
    }

    #[test]
    fn text_stays_text() {
        for formula in ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"] {
            assert_eq!(cell(formula), format!("\"'{formula}\""));
        }
        assert_eq!(cell("a \"b\",\nc"), "\"a \"\"b\"\",\nc\"");
    }
}
