//! MQTT, Sparkplug B and commands.

mod client;
pub mod commands;
mod delivery;
mod discovery;
pub mod fleet;
mod queue;
mod session;
mod sparkplug;
mod throttle;
mod topics;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use linewatch_core::command::Reply;
use linewatch_core::config::mqtt::{Broker, MqttConfig};
use linewatch_core::counts::Counts;
use linewatch_core::delivery::{LinkHealth, Outbox};
use linewatch_core::detection::FrameDetections;
use linewatch_core::health::Health;
use serde::Serialize;
use tokio::sync::{mpsc, watch};

use crate::client::{Dialer, Message};
pub use crate::client::{LinkError, check_credentials};
use crate::queue::PublishQueue;
use crate::throttle::Throttle;
use crate::topics::Topics;

/// The most commands that wait to be read.
const MAX_WAITING_COMMANDS: usize = 64;

const MAX_WAITING_PICTURE_BYTES: usize = 4 << 20;

/// The former name of [`LinkError`].
#[deprecated(note = "renamed to `LinkError`")]
pub type Fault = LinkError;

/// The payloads of the `command` topic, apart from retained ones.
pub type Commands = mpsc::Receiver<Bytes>;

/// A node's connection to a broker. It connects in the background for ever, and no call but the `async` ones waits.
pub struct Link {
    config: MqttConfig,
    topics: Topics,
    queue: Arc<PublishQueue>,
    throttles: Mutex<HashMap<String, Throttle>>,
    sparkplug: watch::Sender<Option<sparkplug::NodeMetrics>>,
    /// Its receivers are the link's tasks, so it closes when they have ended.
    stopping: watch::Sender<bool>,
}

impl Link {
    /// Starts sending the outbox. Must be called inside a tokio runtime.
    pub fn start(
        node: &str,
        config: &MqttConfig,
        outbox: Arc<dyn Outbox>,
        clock_synchronised: fn() -> bool,
    ) -> (Self, Commands) {
        let link = Self {
            config: config.clone(),
            topics: Topics::new(&config.prefix, node),
            queue: Arc::default(),
            throttles: Mutex::default(),
            sparkplug: watch::Sender::new(None),
            stopping: watch::Sender::new(false),
        };
        let client_id = config.client_id.clone().unwrap_or_else(|| format!("linewatch-{node}"));
        if let Some(settings) = &config.sparkplug {
            let session = sparkplug::SparkplugTask {
                edge: sparkplug::Edge::new(settings, node),
                dialer: Dialer::new(config, format!("{client_id}-sparkplug"), clock_synchronised),
                has_other_brokers: config.brokers.len() > 1,
                metrics: link.sparkplug.subscribe(),
                queue: link.queue.clone(),
                stopping: link.stopping.subscribe(),
            };
            tokio::spawn(session.run());
        }
        let (commands, receiver) = mpsc::channel(MAX_WAITING_COMMANDS);
        let session = session::SessionTask {
            config: config.clone(),
            topics: link.topics.clone(),
            dialer: Dialer::new(config, client_id, clock_synchronised),
            outbox,
            queue: link.queue.clone(),
            commands,
            disconnects_on_events: 0,
            stopping: link.stopping.subscribe(),
        };
        tokio::spawn(session.run());
        (link, receiver)
    }

    /// Publishes the node's health and its cameras' counts, in every form that is configured.
    pub fn publish_health(&self, health: &Health, counts: &BTreeMap<String, Counts>) {
        self.queue.push(Message::retained(self.topics.health(), json(health)));
        if let Some(home_assistant) = &self.config.home_assistant {
            let root = discovery::root(&home_assistant.prefix, &health.node);
            let sensors = discovery::sensors(&root, &self.topics, health, counts);
            self.queue.state().clear_retained(|topic| topic.starts_with(&root) && !sensors.contains_key(topic));
            sensors.into_iter().for_each(|(topic, sensor)| self.queue.push(Message::retained(topic, json(&sensor))));
        }
        self.publish_counts(health, counts);
    }

    /// Publishes the counts that have changed, and clears the topics of cameras that are gone.
    pub fn publish_counts(&self, health: &Health, counts: &BTreeMap<String, Counts>) {
        if self.config.sparkplug.is_some() {
            self.sparkplug.send_replace(Some(sparkplug::NodeMetrics::new(health, counts)));
        }
        for (camera, counts) in counts {
            self.queue.push(Message::retained(self.topics.camera(camera, "counts"), json(counts)));
        }
        let is_gone = |camera: &str| !counts.contains_key(camera);
        self.queue.state().clear_retained(|topic| self.topics.camera_of(topic).is_some_and(is_gone));
        self.queue.pushed.notify_one();
    }

    /// Publishes a frame's detections, if the configuration wants this frame.
    pub fn publish_detections(&self, camera: &str, frame: &FrameDetections) {
        let mut throttles = self.throttles.lock().unwrap_or_else(PoisonError::into_inner);
        if throttles.entry(camera.to_owned()).or_default().allows(
            self.config.detections,
            &frame.detections,
            Instant::now(),
        ) {
            self.queue.push(Message::live(self.topics.camera(camera, "detections"), json(frame)));
        }
    }

    /// Counts frames that were dropped before they reached the link.
    pub fn count_missed_frames(&self, frames: u64) {
        self.queue.state().health.dropped_live += frames;
    }

    /// Publishes a camera's picture, and says where.
    pub fn publish_snapshot(&self, camera: &str, jpeg: Vec<u8>) -> Result<String, String> {
        self.publish_file("picture", &self.topics.camera(camera, "snapshot"), jpeg)
    }

    /// Publishes a support archive, and says where.
    pub fn publish_support_bundle(&self, tar: Vec<u8>) -> Result<String, String> {
        self.publish_file("archive", &self.topics.support_bundle(), tar)
    }

    /// Files are large, so only a few may wait for a slow link.
    fn publish_file(&self, noun: &str, topic: &str, bytes: Vec<u8>) -> Result<String, String> {
        if self.queue.state().reply_bytes() > MAX_WAITING_PICTURE_BYTES {
            return Err("earlier pictures are still being sent".into());
        }
        self.queue.push(Message::reliable(topic, bytes));
        Ok(format!("the {noun} is on {topic}"))
    }

    /// Publishes a command's reply, now or on the next connection.
    pub fn publish_reply(&self, reply: &Reply) {
        self.queue.push(Message::reliable(self.topics.reply(), json(reply)));
    }

    /// The state of the connection.
    pub fn health(&self) -> LinkHealth {
        self.queue.state().health.clone()
    }

    /// Waits until the connection comes, goes or has a new problem. For one caller.
    pub async fn changed(&self) {
        self.queue.changed.notified().await;
    }

    /// Sends what it can, publishes `offline` and disconnects, all within three seconds.
    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        self.stopping.closed().await;
    }
}

/// Logs in to one broker under a temporary client id and disconnects, having published nothing.
pub async fn probe(config: &MqttConfig, broker: &Broker) -> Result<(), LinkError> {
    fleet::Fleet::connect(&MqttConfig { brokers: vec![broker.clone()], ..config.clone() }).await?.disconnect().await;
    Ok(())
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}
