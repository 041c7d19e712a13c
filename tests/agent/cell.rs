//! An appliance on the built-in scene, with its broker and a subscriber.

use std::process::{Command, Output};
use std::time::Duration;

use linewatch_core::time::Timestamp;
use linewatch_tests::appliance::{self, Appliance, Signal};
use linewatch_tests::files;
use linewatch_tests::mosquitto::{Mosquitto, Subscriber};
use linewatch_tests::process::sole_error;
use serde_json::Value;
use tempfile::TempDir;

pub const MODEL: &str = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n";
pub const GATE: &str = "[[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\n";

/// A camera on the built-in scene. It has no floor, which a loaded machine might miss.
pub fn belt(name: &str) -> String {
    format!("[[camera]]\nname = '{name}'\nsource = 'builtin:conveyor'\nfps = 10\nmin_fps = 0\n")
}

pub struct Cell {
    pub app: Appliance,
    pub seen: Subscriber,
    broker: Mosquitto,
}

impl Cell {
    pub fn start(config: &str) -> Self {
        Self::start_in(TempDir::new().unwrap(), config, &[])
    }

    pub fn start_in(dir: TempDir, config: &str, environment: &[(&str, &str)]) -> Self {
        let broker = Mosquitto::start();
        let seen = broker.subscribe("linewatch/#");
        Self { app: Appliance::start_in(dir, &with_broker(config, &broker), environment), seen, broker }
    }

    pub fn rewrite(&self, config: &str) {
        self.app.rewrite(&with_broker(config, &self.broker));
    }

    /// Forgets the messages so far, and reloads with this configuration.
    pub fn reload(&self, config: &str) {
        self.rewrite(config);
        self.seen.clear();
        self.app.signal(Signal::HUP);
    }

    pub fn event(&self, kind: &str) -> Value {
        self.seen.wait_for_json("/events", |event| event["kind"] == kind)
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.seen.messages("/events").iter().map(|it| it.json()).filter(|event| event["kind"] == kind).collect()
    }

    pub fn gap(&self, reason: &str) -> Value {
        self.seen
            .wait_for_json("/events", |event| event["kind"] == "coverage_gap" && mentions(&event["reason"], reason))
    }

    pub fn health(&self, test: impl Fn(&Value) -> bool) -> Value {
        self.seen.wait_for_json("/health", test)
    }

    /// A frame that is taken after this call.
    pub fn fresh_frame(&self, camera: &str) -> Value {
        let now = Timestamp::now();
        self.seen.wait_for_json(&format!("/{camera}/detections"), |frame| time(&frame["time"]) > now)
    }

    /// Waits until the gate's total is at least this, and gives it.
    pub fn counted(&self, camera: &str, least: u64) -> u64 {
        let total = |counts: &Value| counts["lines"]["gate"]["forward"].as_u64();
        total(&self.seen.wait_for_json(&format!("/{camera}/counts"), |counts| total(counts) >= Some(least))).unwrap()
    }
}

fn with_broker(config: &str, broker: &Mosquitto) -> String {
    format!("{config}\n[mqtt]\nurl = '{}'\n[health]\ninterval_s = 0.25\n", broker.url())
}

pub fn mentions(text: &Value, words: &str) -> bool {
    text.as_str().is_some_and(|text| text.contains(words))
}

pub fn time(value: &Value) -> Timestamp {
    serde_json::from_value(value.clone()).unwrap()
}

pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::from_millis((later.unix_ms() - earlier.unix_ms()).try_into().unwrap())
}

/// Runs a subcommand on a configuration to its end.
pub fn linewatch(arguments: &[&str], config: &str) -> Output {
    let dir = TempDir::new().unwrap();
    let mut command = Command::new(files::program("linewatch"));
    command.args(arguments).arg("--config").arg(appliance::write_config(dir.path(), config));
    command.env("XDG_CACHE_HOME", dir.path()).output().unwrap()
}

/// The one message with which bad input was refused.
#[track_caller]
pub fn refusal(output: &Output) -> String {
    sole_error(output, 2)
}
