//! A command as it is typed. Its fields and their types come from the schema that documents the payload.

use std::path::Path;
use std::time::Duration;

use linewatch_core::command::{Command, Request};
use linewatch_core::config::read_text;
use linewatch_core::time::Timestamp;
use serde_json::{Value, json};

use crate::failure::Failure;

/// It must be given, though the schema takes whatever may be `null` for optional.
const NULLABLE_FIELD: &str = "budget_w";
const VALUES_HINT: &str = "write values.KEY=VALUE for each key, or values= and a JSON object";

fn commands() -> Vec<Value> {
    schemars::schema_for!(Command).to_value()["oneOf"].as_array().cloned().unwrap_or_default()
}

fn name_of(command: &Value) -> &str {
    command["properties"]["command"]["const"].as_str().unwrap_or_default()
}

/// Every command with its fields.
pub fn list_commands() -> String {
    let about = |item: &Value| item["description"].as_str().unwrap_or_default().replace('\n', " ");
    let mut text = String::from("Commands and their fields; one in brackets may be left out:");
    for command in &commands() {
        text += &format!("\n  {:<20}{}", name_of(command), about(command));
        let fields = command["properties"].as_object().into_iter().flatten();
        for (field, details) in fields.filter(|(field, _)| *field != "command") {
            let is_required = command["required"].as_array().is_some_and(|all| all.iter().any(|it| it == field));
            let usage =
                if is_required || field == NULLABLE_FIELD { format!("{field}=") } else { format!("[{field}=]") };
            text += &format!("\n    {usage:<20}{}", about(details));
        }
    }
    text
}

pub fn from_now(time: Duration) -> Timestamp {
    Timestamp::from_unix_ms(Timestamp::now().unix_ms().saturating_add(time.as_millis().try_into().unwrap_or(i64::MAX)))
}

pub fn build(command: &str, fields: &[String], timeout: Duration) -> Result<Request, Failure> {
    let command = command.replace('-', "_");
    let schema = commands().into_iter().find(|schema| name_of(schema) == command).unwrap_or_default();
    let expires = from_now(timeout);
    let id = format!("fleet-{:016x}", fastrand::u64(..) ^ expires.unix_ms().cast_unsigned());
    let mut request = json!({"id": id, "expires": expires, "command": command});
    for field in fields {
        let (name, value) = field.split_once('=').ok_or_else(|| Failure::bad_input("a field is written NAME=VALUE"))?;
        if let Some(key) = name.strip_prefix("values.") {
            let values = request.as_object_mut().map(|fields| fields.entry("values").or_insert(json!({})));
            let values = values.and_then(|values| values.as_object_mut());
            values.ok_or_else(|| Failure::bad_input(VALUES_HINT))?.insert(key.into(), value.into());
            continue;
        }
        let types = &schema["properties"][name]["type"];
        let takes = |kind: &str| types == kind || types.as_array().is_some_and(|all| all.iter().any(|it| it == kind));
        let as_json = |hint: String| serde_json::from_str::<Value>(value).map_err(|_| Failure::bad_input(hint));
        request[name] = match value.strip_prefix('@') {
            Some(file) => read_text(Path::new(file)).map_err(Failure::bad_input)?.into(),
            None if takes("number") || takes("integer") => as_json(format!("{name} must be a number"))?,
            None if takes("boolean") => as_json(format!("{name} must be true or false"))?,
            None if name == "values" => as_json(VALUES_HINT.into())?,
            // All others are text, even a camera named `1`.
            None => value.into(),
        };
    }
    linewatch_link::commands::parse(request.to_string().as_bytes()).map_err(Failure::bad_input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_help_lists_each_command_with_its_fields() {
        let words = list_commands().split_whitespace().collect::<Vec<_>>().join(" ");
        for expected in
            ["set_camera_rate Sets", "fps= Frames a second.", "[rule=] The zone's", "budget_w= Watts", "restart Re"]
        {
            assert!(words.contains(expected), "{expected} in {words}");
        }
    }

    #[test]
    fn a_field_has_the_type_that_its_command_gives_it() {
        let sent = |command, field: &str| {
            let request = build(command, &[field.into()], Duration::ZERO).map_err(|error| error.to_string())?;
            Ok::<_, String>(json!(request)[field.split('=').next().unwrap()].clone())
        };
        assert_eq!(sent("rollback-config", "revision=12"), Ok(json!(12)));
        assert_eq!(sent("rollback_config", "sha256=12345678"), Ok(json!("12345678")));
        assert_eq!(sent("set_line_running", "running=false"), Ok(json!(false)));
        assert_eq!(sent("set_budget", "budget_w=null"), Ok(Value::Null));
        assert_eq!(sent("get_config", "revision=last").unwrap_err(), "revision must be a number");
    }
}
