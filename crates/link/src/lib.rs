//! MQTT, Sparkplug B and commands.

mod backlog;
mod client;
pub mod commands;
mod delivery;
mod discovery;
pub mod fleet;
mod pacing;
mod queue;
mod session;
mod sparkplug;
mod stand_in;
mod throttle;
mod topics;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use linewatch_core::command::Reply;
use linewatch_core::config::mqtt::{Broker, MqttConfig};
use linewatch_core::counts::Counts;
use linewatch_core::delivery::{LinkHealth, Outbox, OutboxHealth};
use linewatch_core::detection::FrameDetections;
use linewatch_core::health::Health;
use serde::Serialize;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use crate::backlog::BacklogWatch;
use crate::client::{Dialer, Message};
pub use crate::client::{LinkError, check_credentials};
use crate::queue::PublishQueue;
pub use crate::sparkplug::RuleLabels;
use crate::throttle::Throttle;
use crate::topics::Topics;

/// The most commands that wait to be read.
const MAX_WAITING_COMMANDS: usize = 64;

const MAX_WAITING_PICTURE_BYTES: usize = 4 << 20;

/// How long a stopping link goes on sending events. The rest stay in the outbox.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(1500);
const DRAIN_CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// How long the last health and counts may take on a slow link. The service's stop timeout allows for it.
const LAST_STATE_TIMEOUT: Duration = Duration::from_secs(10);

/// The former name of [`LinkError`].
#[deprecated(note = "renamed to `LinkError`")]
pub type Fault = LinkError;

/// The payloads of the `command` topic, apart from retained ones that are no [`commands::Queue`].
pub type Commands = mpsc::Receiver<Bytes>;

/// What a link takes over from those before it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LinkOptions {
    /// The folder in which Sparkplug's `bdSeq` is kept. Without one, it starts from 0.
    pub state_dir: Option<PathBuf>,
    /// The last health of the link that this one replaces. Its counts of what was dropped go on.
    pub earlier: LinkHealth,
}

/// A node's connection to a broker. It connects in the background for ever, and no call but the `async` ones waits.
pub struct Link {
    config: MqttConfig,
    topics: Topics,
    queue: Arc<PublishQueue>,
    throttles: Mutex<HashMap<String, Throttle>>,
    backlog: Mutex<BacklogWatch>,
    labels: Mutex<Option<Arc<RuleLabels>>>,
    sparkplug: watch::Sender<Option<sparkplug::NodeState>>,
    /// When the link's tasks give up on what is not acknowledged, once they are to stop.
    /// Its receivers are the link's tasks, so it closes when they have ended.
    stopping: watch::Sender<Option<Instant>>,
}

impl Link {
    /// Starts sending the outbox. Must be called inside a tokio runtime.
    pub fn start(
        node: &str,
        config: &MqttConfig,
        outbox: Arc<dyn Outbox>,
        clock_synchronised: fn() -> bool,
    ) -> (Self, Commands) {
        Self::start_with(node, config, outbox, clock_synchronised, LinkOptions::default())
    }

    /// Like [`Self::start`], for a link that follows others.
    pub fn start_with(
        node: &str,
        config: &MqttConfig,
        outbox: Arc<dyn Outbox>,
        clock_synchronised: fn() -> bool,
        options: LinkOptions,
    ) -> (Self, Commands) {
        let link = Self {
            config: config.clone(),
            topics: Topics::new(&config.prefix, node),
            queue: Arc::default(),
            throttles: Mutex::default(),
            backlog: Mutex::default(),
            labels: Mutex::default(),
            sparkplug: watch::Sender::new(None),
            stopping: watch::Sender::new(None),
        };
        link.queue.state().health = LinkHealth {
            dropped_live: options.earlier.dropped_live,
            dropped_commands: options.earlier.dropped_commands,
            skipped_states: options.earlier.skipped_states,
            replaced_events: options.earlier.replaced_events,
            ..LinkHealth::default()
        };
        let client_id = config.client_id.clone().unwrap_or_else(|| format!("linewatch-{node}"));
        if let Some(settings) = &config.sparkplug {
            let session = sparkplug::SparkplugTask {
                edge: sparkplug::Edge::new(settings, node),
                dialer: Dialer::new(config, format!("{client_id}-sparkplug"), clock_synchronised),
                has_other_brokers: config.brokers.len() > 1,
                state: link.sparkplug.subscribe(),
                bd_seq_file: options.state_dir.as_deref().map(sparkplug::BdSeqFile::new),
                lost_births: 0,
                birth_lost_at: tokio::time::Instant::now(),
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
            history: session::History::default(),
            accepted: 0,
            last_replaced: 0,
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
            let labels = self.labels.lock().unwrap_or_else(PoisonError::into_inner).clone();
            let state = sparkplug::NodeState { health: health.clone(), counts: counts.clone(), labels };
            self.sparkplug.send_replace(Some(state));
        }
        for (camera, counts) in counts {
            self.queue.push(Message::retained(self.topics.camera(camera, "counts"), json(counts)));
        }
        let is_gone = |camera: &str| !counts.contains_key(camera);
        self.queue.state().clear_retained(|topic| self.topics.camera_of(topic).is_some_and(is_gone));
        self.queue.pushed.notify_one();
    }

    /// Gives the classes that Sparkplug is to declare with the next counts. A camera that is not listed gets no birth.
    pub fn set_labels(&self, labels: RuleLabels) {
        *self.labels.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(labels));
    }

    /// Publishes a frame's detections, if the configuration wants this frame.
    pub fn publish_detections(&self, camera: &str, frame: &FrameDetections) {
        let mut throttles = self.throttles.lock().unwrap_or_else(PoisonError::into_inner);
        let throttle = throttles.entry(camera.to_owned()).or_default();
        let is_ok = frame.anomaly.map(|anomaly| anomaly.ok);
        if throttle.allows(self.config.detections, &frame.detections, is_ok, Instant::now()) {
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

    /// Publishes a stored picture under its file's name, and says where.
    pub fn publish_stored_snapshot(&self, name: &str, jpeg: Vec<u8>) -> Result<String, String> {
        self.publish_file("picture", &self.topics.stored_snapshot(name), jpeg)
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

    /// Says why, if events are falling behind although a broker is connected. To be called a few times a second.
    pub fn check_backlog(&self, outbox: &OutboxHealth) -> Option<&'static str> {
        let state = self.queue.state();
        let mut watch = self.backlog.lock().unwrap_or_else(PoisonError::into_inner);
        if state.health.connected {
            watch.observe(Instant::now(), state.backlog_after, outbox);
        }
        watch.alarm()
    }

    /// Waits until the connection comes, goes or has a new problem. For one caller.
    pub async fn changed(&self) {
        self.queue.changed.notified().await;
    }

    /// Sends what it can, publishes `offline` and disconnects, all within three seconds.
    pub async fn stop(&self) {
        self.stop_by(Instant::now() + DRAIN_TIMEOUT).await;
    }

    /// Like [`Self::stop`], but leaves the broker with the last state, which may take ten seconds more on a slow link.
    ///
    /// `publish_last_state` is called once events have had their time, so that it can say how many are left.
    pub async fn finish(&self, publish_last_state: impl FnOnce()) {
        let _ = timeout(DRAIN_TIMEOUT, self.events_settled()).await;
        let deadline = Instant::now() + LAST_STATE_TIMEOUT;
        self.queue.state().holds_events = true;
        self.queue.pushed.notify_one();
        // Those on their way change the depth that the last health reports.
        let _ = timeout(LAST_STATE_TIMEOUT / 3, self.events_settled()).await;
        publish_last_state();
        self.stop_by(deadline).await;
    }

    /// Waits until no event is on its way or about to be sent.
    async fn events_settled(&self) {
        sleep(DRAIN_CHECK_INTERVAL).await;
        while self.queue.state().backlog_after.is_some() {
            sleep(DRAIN_CHECK_INTERVAL).await;
        }
    }

    async fn stop_by(&self, deadline: Instant) {
        self.stopping.send_replace(Some(deadline));
        self.stopping.closed().await;
        self.queue.state().handle_stopped();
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
