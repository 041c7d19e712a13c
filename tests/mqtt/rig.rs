//! What these tests share: configurations, a locked broker and Python.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_store::Store;
pub use linewatch_tests::backlog::{crossing, folder_with_backlog};
pub use linewatch_tests::files::repository;
use linewatch_tests::mosquitto::{Message, Mosquitto, Subscriber, free_port};
pub use linewatch_tests::process::python_with;
use serde_json::Value;
use tempfile::TempDir;

/// A model and a slow camera with a line and a zone.
pub const VISION: &str = r#"
[health]
interval_s = 0.5
[model]
path = "builtin:conveyor"
device = "cpu"
[[camera]]
name = "belt"
source = "builtin:conveyor"
fps = 6
[[camera.line]]
name = "exit"
points = [[0.5, 0.0], [0.5, 1.0]]
[[camera.zone]]
name = "table"
points = [[0.3, 0.0], [0.7, 0.0], [0.7, 1.0], [0.3, 1.0]]
"#;

/// [`VISION`] with a broker, and more lines for the `mqtt` table.
pub fn config(url: &str, mqtt: &str) -> String {
    format!("[mqtt]\nurl = {url:?}\n{mqtt}\n{VISION}")
}

/// Like [`config`], with a camera so slow that it costs nothing.
pub fn quiet_config(url: &str, mqtt: &str) -> String {
    config(url, mqtt).replace("fps = 6", "fps = 0.5")
}

/// Opens a store, and gives it with the sum of its counters.
pub fn open_store(folder: &Path) -> (Store, u64) {
    let (sender, totals) = mpsc::sync_channel(1);
    let on_commit = Box::new(move |_, totals| drop(sender.try_send(totals)));
    let store =
        Store::open(folder, OutboxConfig { commit_interval_ms: 50, ..Default::default() }, "boot", on_commit).unwrap();
    (store, totals.recv().unwrap().values().sum())
}

/// The first copy of each event, as a consumer keeps them.
pub fn first_copies(messages: &[Message]) -> Vec<Value> {
    let mut known = BTreeSet::new();
    let events = messages.iter().filter(|message| message.topic.ends_with("/events")).map(Message::json);
    events.filter(|event| known.insert((event["epoch"].to_string(), event["seq"].as_u64()))).collect()
}

/// Waits for event number `last`, and checks that all before it came, in order and in one epoch.
pub fn expect_events_through(seen: &Subscriber, last: u64) {
    let epoch = seen.wait_for_json("/events", |event| event["seq"] == last)["epoch"].clone();
    let events = first_copies(&seen.messages("/events"));
    assert!(events.iter().zip(1u64..).all(|(event, seq)| event["seq"] == seq && event["epoch"] == epoch), "{events:?}");
}

/// A broker with a second listener that demands a login, and has an access list.
pub struct LockedBroker {
    pub broker: Mosquitto,
    pub url: String,
    folder: TempDir,
}

impl LockedBroker {
    /// The user is `test-node`, and the password is `right horse`.
    pub fn start(access: &str, extra: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let port = free_port();
        let [passwords, list] = ["passwords", "access"].map(|name| folder.path().join(name));
        let mut make = Command::new("mosquitto_passwd");
        assert!(make.args(["-b", "-c"]).arg(&passwords).args(["test-node", "right horse"]).status().unwrap().success());
        fs::write(&list, access).unwrap();
        let listener = format!(
            "listener {port} 127.0.0.1\npassword_file {}\nacl_file {}\n{extra}",
            passwords.display(),
            list.display()
        );
        Self { broker: Mosquitto::start_with(&listener), url: format!("mqtt://127.0.0.1:{port}"), folder }
    }

    pub fn set_access(&self, access: &str) {
        fs::write(self.folder.path().join("access"), access).unwrap();
        self.broker.reload();
    }
}

/// Gives a script in this folder one JSON value, and reads the one that it prints.
pub fn run_script(mut python: Command, script: &str, input: &Value) -> Value {
    python.arg(repository().join("tests/mqtt").join(script)).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = python.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{script} failed");
    serde_json::from_slice(&output.stdout).unwrap()
}
