//! The demo's configuration file.

use linewatch_core::config::model::ModelConfig;
use linewatch_core::config::mqtt::Broker;

/// What differs from one demo to the next.
pub struct Setting {
    pub model: ModelConfig,
    /// As a configuration takes it, and absolute if it is a file.
    pub source: String,
    pub broker: Broker,
    pub is_own_broker: bool,
    pub is_board_simulated: bool,
    pub page_port: u16,
    /// Where the stand-in for an I/O block listens, if there is to be a reject gate.
    pub gate_port: Option<u16>,
}

/// Inspects each part of the middle lane as it comes in, and rejects it three seconds later, at the end of the belt.
const REJECT_GATE: &str = r#"
[[camera.zone]]
name = "station"
points = [[0.12, 0.37], [0.2, 0.37], [0.2, 0.63], [0.12, 0.63]]

[[camera.inspection]]
name = "flaws"
trigger = { rule = "station" }
zone = "station"
expect = { defective = 0 }
deadline_ms = 1000

[[output]]
name = "reject gate"
block = "stand-in"
coil = 0
when = "reject"
of = "conveyor/flaws"
delay_ms = 3000
pulse_ms = 400
"#;

impl Setting {
    pub fn to_toml(&self) -> Result<String, toml::ser::Error> {
        let Self { model, source, broker, page_port, gate_port, .. } = self;
        let (camera, zone, labels) = match (source == linewatch_conveyor::NAME, model.is_builtin()) {
            (true, true) => ("conveyor", "reject", r#"["defective"]"#),
            _ => ("camera", "area", "[]"),
        };
        let gate = match (camera, gate_port) {
            ("conveyor", Some(port)) => {
                format!("{REJECT_GATE}\n[[io_block]]\nname = \"stand-in\"\naddress = \"127.0.0.1:{port}\"\n")
            }
            _ => String::new(),
        };
        // Commands need no login, so they are allowed only where the broker is ours and on loopback.
        let budget = if self.is_board_simulated { r#", "set_budget""# } else { "" };
        let own_broker = format!(
            r#"protocol = "3.1.1"
commands = ["pause", "reset_counter", "set_camera_rate", "snapshot"{budget}]"#
        );
        let mqtt = if self.is_own_broker { own_broker.as_str() } else { "" };
        let model = toml::to_string(&std::collections::BTreeMap::from([("model", model)]))?;
        let source = toml::Value::from(source.as_str());
        Ok(format!(
            r#"[node]
id = "demo"
state_dir = "state"

{model}
[mqtt]
url = "{broker}"
{mqtt}

[http]
listen = "127.0.0.1:{page_port}"

[health]
interval_s = 2

[snapshots]
max_mb = 50
marked = true

[[camera]]
name = "{camera}"
source = {source}

[[camera.line]]
name = "count"
points = [[0.4, 0.0], [0.4, 1.0]]

[[camera.zone]]
name = "{zone}"
points = [[0.62, 0.09], [0.88, 0.09], [0.88, 0.91], [0.62, 0.91]]
labels = {labels}
snapshot = true
{gate}"#
        ))
    }
}
