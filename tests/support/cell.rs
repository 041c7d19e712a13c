//! An appliance with a broker of its own, and a subscriber that is there before its first message.

use std::path::Path;
use std::time::Instant;

use linewatch_core::time::Timestamp;
use serde_json::Value;
use tempfile::TempDir;

use crate::appliance::{Appliance, Signal};
use crate::files;
use crate::mosquitto::{Mosquitto, Subscriber};

/// What a [`Cell`] needs besides its configuration.
pub struct CellOptions<'a> {
    /// What the subscriber hears.
    pub topics: &'a str,
    /// More lines for the `[mqtt]` table.
    pub mqtt: &'a str,
    /// The time between health messages.
    pub health_interval_s: f64,
    /// More environment variables for the agent.
    pub environment: &'a [(&'a str, &'a str)],
    /// Another release's program.
    pub program: Option<&'a Path>,
}

impl Default for CellOptions<'_> {
    fn default() -> Self {
        Self { topics: "linewatch/#", mqtt: "", health_interval_s: 0.25, environment: &[], program: None }
    }
}

/// Adds the `[mqtt]` and `[health]` tables to every configuration that it is given.
pub struct Cell {
    /// The agent and its worker.
    pub app: Appliance,
    /// What has been published.
    pub seen: Subscriber,
    /// Declared after its clients, so that it ends after them.
    pub broker: Mosquitto,
    /// When the agent was first started.
    pub started: Instant,
    tables: String,
}

impl Cell {
    /// Starts in an empty folder.
    pub fn start(config: &str) -> Self {
        Self::start_in(TempDir::new().unwrap(), config, &CellOptions::default())
    }

    /// Starts in a prepared folder.
    pub fn start_in(dir: TempDir, config: &str, options: &CellOptions) -> Self {
        let CellOptions { topics, mqtt, health_interval_s, environment, program } = options;
        let program = program.map_or_else(|| files::program("linewatch"), Path::to_owned);
        let broker = Mosquitto::start();
        let seen = broker.subscribe(topics);
        let tables =
            format!("\n[mqtt]\nurl = '{}'\n{mqtt}\n[health]\ninterval_s = {health_interval_s}\n", broker.url());
        let started = Instant::now();
        let app = Appliance::start_program_in(&program, dir, &format!("{config}{tables}"), environment);
        Self { app, seen, broker, started, tables }
    }

    /// Replaces the configuration file, without a reload.
    pub fn rewrite(&self, config: &str) {
        self.app.rewrite(&format!("{config}{}", self.tables));
    }

    /// Forgets the messages so far, and reloads with this configuration.
    pub fn reload(&self, config: &str) {
        self.rewrite(config);
        self.seen.clear();
        self.app.signal(Signal::HUP);
    }

    /// Waits for an event of this kind.
    #[track_caller]
    pub fn event(&self, kind: &str) -> Value {
        self.seen.wait_for_json("/events", |event| event["kind"] == kind)
    }

    /// The events of this kind so far.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.seen.messages("/events").iter().map(|it| it.json()).filter(|event| event["kind"] == kind).collect()
    }

    /// Waits for an event of this kind whose reason has these words.
    #[track_caller]
    pub fn event_because(&self, kind: &str, words: &str) -> Value {
        self.seen.wait_for_json("/events", |event| event["kind"] == kind && mentions(&event["reason"], words))
    }

    /// Waits for a health message that passes `test`.
    #[track_caller]
    pub fn health(&self, test: impl Fn(&Value) -> bool) -> Value {
        self.seen.wait_for_json("/health", test)
    }

    /// A frame that is taken after this call.
    #[track_caller]
    pub fn fresh_frame(&self, camera: &str) -> Value {
        let now = Timestamp::now();
        self.seen.wait_for_json(&format!("/{camera}/detections"), |frame| time(&frame["time"]) > now)
    }

    /// Waits until the total of the line `gate` is at least this, and gives it.
    #[track_caller]
    pub fn counted(&self, camera: &str, least: u64) -> u64 {
        let total = |counts: &Value| counts["lines"]["gate"]["forward"].as_u64();
        total(&self.seen.wait_for_json(&format!("/{camera}/counts"), |counts| total(counts) >= Some(least))).unwrap()
    }
}

/// Whether a payload's field is text with these words.
pub fn mentions(text: &Value, words: &str) -> bool {
    text.as_str().is_some_and(|text| text.contains(words))
}

/// A payload's time.
pub fn time(value: &Value) -> Timestamp {
    serde_json::from_value(value.clone()).unwrap()
}
