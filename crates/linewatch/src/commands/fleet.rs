//! `linewatch fleet`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use linewatch_core::alarm::process_key;
use linewatch_core::command::{Command, Request};
use linewatch_core::config::mqtt::{Broker, MqttConfig, TlsConfig, check_prefix};
use linewatch_core::config::read_text;
use linewatch_core::secret::Password;
use linewatch_core::time::Timestamp;
use linewatch_link::fleet::{Fleet, NodeState};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::output;

/// The fields of commands that are numbers, or true or false. All others are text, even a camera named `1`.
const NUMBER_FIELDS: [&str; 3] = ["fps", "budget_w", "timeout_s"];
const FLAG_FIELD: &str = "running";
/// It must be given, though the schema takes whatever may be `null` for optional.
const NULLABLE_FIELD: &str = "budget_w";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The broker, as mqtt://HOST[:PORT] or mqtts://HOST[:PORT]
    #[arg(long, value_name = "URL", env = "LINEWATCH_MQTT", hide_env_values = true, global = true)]
    mqtt: Option<String>,
    /// The topic levels before the nodes' ids
    #[arg(long, default_value = "linewatch", global = true)]
    prefix: String,
    /// The name to log in with
    #[arg(long, global = true)]
    username: Option<String>,
    /// A file that holds the password
    #[arg(long, value_name = "FILE", global = true, requires = "username")]
    password_file: Option<PathBuf>,
    /// The only certificate authorities to trust
    #[arg(long, value_name = "FILE", global = true)]
    ca: Option<PathBuf>,
    /// A client certificate
    #[arg(long, value_name = "FILE", global = true, requires = "key")]
    certificate: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", global = true, requires = "certificate")]
    key: Option<PathBuf>,
    /// Only the nodes with this id, in which * stands for anything; may be repeated
    #[arg(long = "node", value_name = "PATTERN", global = true)]
    nodes: Vec<String>,
    /// Print one JSON line per node
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Send a command to the nodes chosen with --node, and print their replies
    #[command(after_help = list_commands())]
    Send {
        /// Its name, such as pause or set_camera_rate
        command: String,
        /// Its fields, as NAME=VALUE, or NAME=@FILE for a file's text
        fields: Vec<String>,
        /// Seconds until the command expires and replies are no longer awaited
        #[arg(long, default_value_t = 90, value_parser = clap::value_parser!(u32).range(1..=86_400))]
        timeout: u32,
    },
}

/// Every command with its fields, from the same schema that documents the payload.
fn list_commands() -> String {
    let schema = schemars::schema_for!(Command).to_value();
    let about = |item: &Value| item["description"].as_str().unwrap_or_default().replace('\n', " ");
    let mut text = String::from("Commands and their fields; one in brackets may be left out:");
    for command in schema["oneOf"].as_array().into_iter().flatten() {
        let name = command["properties"]["command"]["const"].as_str().unwrap_or_default();
        text += &format!("\n  {name:<20}{}", about(command));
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

pub fn run(args: Args) -> Result<(), Failure> {
    let config = args.broker()?;
    let to_send = match &args.action {
        Some(Action::Send { .. }) if args.nodes.is_empty() => {
            return Err(Failure::bad_input("choose the nodes with --node; --node '*' is all of them"));
        }
        Some(Action::Send { command, fields, timeout }) => Some((request(command, fields, *timeout)?, *timeout)),
        None => None,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::failed)?;
    runtime.block_on(async {
        let mut fleet = Fleet::connect(&config).await.map_err(Failure::failed)?;
        let mut nodes = fleet.nodes().await.map_err(Failure::failed)?;
        if let Some(unknown) = args.nodes.iter().find(|pattern| !nodes.keys().any(|id| matches(pattern, id))) {
            return Err(Failure::bad_input(format!("no node on the broker matches {unknown:?}")));
        }
        nodes.retain(|id, _| args.nodes.is_empty() || args.nodes.iter().any(|pattern| matches(pattern, id)));
        let outcome = match to_send {
            Some((request, timeout)) => send(&mut fleet, &nodes, &request, timeout, args.json).await,
            None => print(
                &LIST_COLUMNS,
                &nodes.iter().map(|(id, node)| summary(id, node, args.json)).collect::<Vec<_>>(),
                args.json,
            ),
        };
        fleet.disconnect().await;
        outcome
    })
}

impl Args {
    fn broker(&self) -> Result<MqttConfig, Failure> {
        let url = self.mqtt.as_ref().ok_or_else(|| Failure::bad_input("name the broker with --mqtt URL"))?;
        let ca = self.ca.clone();
        let certificate = self.certificate.clone();
        let key = self.key.clone();
        let config = MqttConfig {
            prefix: self.prefix.clone(),
            username: self.username.clone(),
            password: self.password_file.clone().map(Password::File),
            tls: TlsConfig { ca, certificate, key, ..TlsConfig::default() },
            ..MqttConfig::new(url.parse::<Broker>().map_err(Failure::bad_input)?)
        };
        check_prefix(&config.prefix).map_err(Failure::bad_input)?;
        if config.tls != TlsConfig::default() && !config.brokers[0].tls {
            return Err(Failure::bad_input("certificates need an encrypted connection: write mqtts://"));
        }
        linewatch_link::check_credentials(&config).map(|()| config).map_err(Failure::bad_input)
    }
}

fn request(command: &str, fields: &[String], timeout_s: u32) -> Result<Request, Failure> {
    let expires = Timestamp::from_unix_ms(Timestamp::now().unix_ms() + i64::from(timeout_s) * 1000);
    let id = format!("fleet-{:016x}", fastrand::u64(..) ^ expires.unix_ms().cast_unsigned());
    let mut request = json!({"id": id, "expires": expires, "command": command.replace('-', "_")});
    for field in fields {
        let (name, value) = field.split_once('=').ok_or_else(|| Failure::bad_input("a field is written NAME=VALUE"))?;
        if let Some(key) = name.strip_prefix("values.") {
            let values = request.as_object_mut().map(|fields| fields.entry("values").or_insert(json!({})));
            let values = values.and_then(|values| values.as_object_mut());
            values.ok_or_else(|| Failure::bad_input(VALUES_HINT))?.insert(key.into(), value.into());
            continue;
        }
        request[name] = match value.strip_prefix('@') {
            Some(file) => read_text(Path::new(file)).map_err(Failure::bad_input)?.into(),
            None if NUMBER_FIELDS.contains(&name) => {
                serde_json::from_str(value).map_err(|_| Failure::bad_input(format!("{name} must be a number")))?
            }
            None if name == FLAG_FIELD => {
                value.parse::<bool>().map_err(|_| Failure::bad_input(format!("{name} must be true or false")))?.into()
            }
            None if name == "values" => serde_json::from_str(value).map_err(|_| Failure::bad_input(VALUES_HINT))?,
            None => value.into(),
        };
    }
    linewatch_link::commands::parse(request.to_string().as_bytes()).map_err(Failure::bad_input)
}

async fn send(
    fleet: &mut Fleet,
    nodes: &BTreeMap<String, NodeState>,
    request: &Request,
    timeout_s: u32,
    as_json: bool,
) -> Result<(), Failure> {
    let online: Vec<&str> = nodes.iter().filter(|(_, node)| node.online).map(|(id, _)| id.as_str()).collect();
    let replies = fleet.send(&online, request, Duration::from_secs(timeout_s.into())).await.map_err(Failure::failed)?;
    let row = |(id, node): (&String, &NodeState)| match replies.get(id) {
        Some(reply) => json!({"node": id, "ok": reply.ok, "reply": reply.error.as_ref().or(reply.result.as_ref())}),
        None => {
            json!({"node": id, "ok": false, "reply": if node.online { "no reply in time" } else { "offline, so not sent" }})
        }
    };
    print(&["node", "ok", "reply"], &nodes.iter().map(row).collect::<Vec<_>>(), as_json)?;
    match nodes.len() - replies.values().filter(|reply| reply.ok).count() {
        0 => Ok(()),
        failed => Err(Failure::failed(format!("{failed} of {} nodes did not carry it out", nodes.len()))),
    }
}

const VALUES_HINT: &str = "write values.KEY=VALUE for each key, or values= and a JSON object";

const LIST_COLUMNS: [&str; 9] =
    ["node", "status", "version", "temperature_c", "power_w", "cameras_down", "backlog", "alarms", "health_time"];

fn summary(id: &str, NodeState { online, health }: &NodeState, as_json: bool) -> Value {
    let is_down = |camera: &&Value| camera["state"] != "streaming" && camera["state"] != "paused";
    let unknown = unknown_alarms(health);
    let mut alarms = health["alarms"].as_object().map(|alarms| alarms.keys().cloned().collect::<Vec<_>>());
    // The table has one column for both.
    if let Some(alarms) = alarms.as_mut().filter(|_| !as_json) {
        alarms.retain(|key| !unknown.contains(key));
        alarms.extend(unknown.iter().map(|key| format!("{key} (unknown)")));
    }
    json!({
        "node": id,
        "status": if *online { "online" } else { "offline" },
        "version": health["version"],
        "temperature_c": health["board"]["temperature_c"],
        "power_w": health["board"]["power_w"],
        "cameras": health["cameras"].as_array().map(Vec::len),
        "cameras_down": health["cameras"].as_array().map(|cameras| cameras.iter().filter(is_down).count()),
        "backlog": health["outbox"]["depth"],
        "alarms": alarms,
        "alarms_unknown": unknown,
        "health_time": health["time"],
    })
}

/// The keys of the process alarms whose camera cannot tell.
fn unknown_alarms(health: &Value) -> Vec<String> {
    let mut keys = Vec::new();
    for camera in health["cameras"].as_array().into_iter().flatten() {
        let unknown =
            camera["alarms"].as_object().into_iter().flatten().filter(|(_, alarm)| alarm["state"] == "unknown");
        keys.extend(unknown.map(|(name, _)| process_key(camera["name"].as_str().unwrap_or_default(), name)));
    }
    keys
}

fn print(columns: &[&str], rows: &[Value], as_json: bool) -> Result<(), Failure> {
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
fn cell(value: &Value) -> String {
    match value {
        Value::String(text) => text.replace(char::is_control, " "),
        Value::Number(number) if number.is_f64() => format!("{:.1}", number.as_f64().unwrap_or_default()),
        Value::Array(items) if !items.is_empty() => items.iter().map(cell).collect::<Vec<_>>().join(","),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => "-".into(),
    }
}

fn matches(pattern: &str, id: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == id };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = id.strip_prefix(first).and_then(|id| id.strip_suffix(last));
    between.and_then(|id| middle.split('*').try_fold(id, |id, part| Some(id.split_once(part)?.1))).is_some()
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
    fn an_alarm_that_is_unknown_is_not_shown_as_clear() {
        let alarms = json!({"jam": {"state": "raised"}, "idle": {"state": "unknown"}, "slow": {"state": "clear"}});
        let health = json!({"alarms": {"a/jam": ""}, "cameras": [{"name": "a", "alarms": alarms}]});
        let node = NodeState { online: true, health };
        assert_eq!(cell(&summary("n", &node, false)["alarms"]), "a/jam,a/idle (unknown)");
        let line = summary("n", &node, true);
        assert_eq!(json!([line["alarms"], line["alarms_unknown"]]), json!([["a/jam"], ["a/idle"]]));
    }

    #[test]
    fn a_star_stands_for_anything() {
        for pattern in ["*", "cell-7", "cell-*", "*-7", "c*l*7", "cell-7*"] {
            assert!(matches(pattern, "cell-7"), "{pattern}");
        }
        for pattern in ["", "cell", "cell-7*7", "*8", "c*x*7"] {
            assert!(!matches(pattern, "cell-7"), "{pattern}");
        }
    }
}
