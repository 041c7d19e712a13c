//! MQTT, Sparkplug B and commands.

mod client;
mod delivery;
mod mailbox;
mod session;
mod throttle;
mod topics;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use linewatch_core::command::Reply;
use linewatch_core::config::mqtt::MqttConfig;
use linewatch_core::counts::Counts;
use linewatch_core::delivery::{LinkHealth, Outbox};
use linewatch_core::detection::FrameDetections;
use linewatch_core::health::Health;
use serde::Serialize;
use tokio::sync::{mpsc, watch};

use crate::client::{Dialer, Message};
pub use crate::client::{Fault, check_credentials};
use crate::mailbox::Mailbox;
use crate::throttle::Throttle;
use crate::topics::Topics;

/// The most commands that wait to be read.
const MAX_WAITING_COMMANDS: usize = 64;

/// The payloads of the `command` topic, apart from retained ones.
pub type Commands = mpsc::Receiver<Bytes>;

/// A node's presence on a broker. It connects in the background for ever, and no call but the `async` ones waits.
pub struct Link {
    config: MqttConfig,
    topics: Topics,
    mailbox: Arc<Mailbox>,
    throttles: Mutex<HashMap<String, Throttle>>,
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
            mailbox: Arc::default(),
            throttles: Mutex::default(),
            stopping: watch::Sender::new(false),
        };
        let client_id = config.client_id.clone().unwrap_or_else(|| format!("linewatch-{node}"));
        let (commands, receiver) = mpsc::channel(MAX_WAITING_COMMANDS);
        let session = session::Node {
            config: config.clone(),
            topics: link.topics.clone(),
            dialer: Dialer::new(config, client_id, clock_synchronised),
            outbox,
            mailbox: link.mailbox.clone(),
            commands,
            stopping: link.stopping.subscribe(),
        };
        tokio::spawn(session.run());
        (link, receiver)
    }

    /// Publishes the node's health and its cameras' counts, and clears the topics of cameras that are gone.
    pub fn publish_state(&self, health: &Health, counts: &BTreeMap<String, Counts>) {
        self.mailbox.post(Message::retained(self.topics.health(), json(health)));
        self.publish_counts(counts);
    }

    /// Publishes the counts that have changed.
    pub fn publish_counts(&self, counts: &BTreeMap<String, Counts>) {
        for (camera, counts) in counts {
            self.mailbox.post(Message::retained(self.topics.camera(camera, "counts"), json(counts)));
        }
        let is_gone = |camera: &str| !counts.contains_key(camera);
        self.mailbox.contents().clear_retained(|topic| self.topics.camera_of(topic).is_some_and(is_gone));
        self.mailbox.posted.notify_one();
    }

    /// Publishes a frame's detections, if the configuration wants this frame.
    pub fn publish_detections(&self, camera: &str, frame: &FrameDetections) {
        let mut throttles = self.throttles.lock().unwrap_or_else(PoisonError::into_inner);
        if throttles.entry(camera.to_owned()).or_default().admits(
            self.config.detections,
            &frame.detections,
            Instant::now(),
        ) {
            self.mailbox.post(Message::live(self.topics.camera(camera, "detections"), json(frame)));
        }
    }

    /// Counts frames that were dropped before they reached the link.
    pub fn count_missed_frames(&self, frames: u64) {
        self.mailbox.contents().health.dropped_live += frames;
    }

    /// Publishes a camera's picture.
    pub fn publish_snapshot(&self, camera: &str, jpeg: Vec<u8>) {
        self.mailbox.post(Message::reliable(self.topics.camera(camera, "snapshot"), jpeg));
    }

    /// Publishes a command's reply, now or on the next connection.
    pub fn publish_reply(&self, reply: &Reply) {
        self.mailbox.post(Message::reliable(self.topics.reply(), json(reply)));
    }

    /// The state of the connection.
    pub fn health(&self) -> LinkHealth {
        self.mailbox.contents().health.clone()
    }

    /// Waits until the connection comes, goes or has a new problem. For one caller.
    pub async fn changed(&self) {
        self.mailbox.changed.notified().await;
    }

    /// Sends what it can, publishes `offline` and disconnects, all within three seconds.
    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        self.stopping.closed().await;
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}
