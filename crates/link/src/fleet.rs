//! An operator's view of the nodes on a broker. It is read from the retained topics, so it needs no server.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use linewatch_core::command::{Reply, Request};
use linewatch_core::config::mqtt::MqttConfig;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::client::{Client, Dialer, Incoming, LinkError, Message, Qos};
use crate::topics::Topics;

/// MQTT does not mark the last retained message, so a silence of this length, or of four round trips, ends the list.
const QUIET_PERIOD: Duration = Duration::from_millis(400);

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(10);

/// What a broker holds about a node.
#[derive(Debug, Default)]
pub struct NodeState {
    /// Whether it is connected.
    pub online: bool,
    /// Its last health, left untyped as it may be of another release.
    pub health: Value,
}

/// A connection to the fleet's broker.
pub struct Fleet {
    client: Client,
    prefix: String,
}

impl Fleet {
    /// Tries each broker once.
    pub async fn connect(config: &MqttConfig) -> Result<Self, LinkError> {
        let mut dialer = Dialer::new(config, format!("linewatch-fleet-{:07x}", fastrand::u32(..1 << 28)), || true);
        let mut left = config.brokers.len();
        loop {
            left -= 1;
            match dialer.dial(|| None).await {
                Ok(client) => return Ok(Self { client, prefix: config.prefix.clone() }),
                Err(error) if left == 0 => return Err(error.at(dialer.broker())),
                Err(_) => _ = dialer.back_off(false),
            }
        }
    }

    /// Every node that the broker knows, by id.
    pub async fn nodes(&mut self) -> Result<BTreeMap<String, NodeState>, LinkError> {
        let all = Topics::new(&self.prefix, "+");
        let began = Instant::now();
        let mut subscriptions = BTreeMap::new();
        let mut topics = BTreeSet::new();
        for filter in [all.status(), all.health()] {
            subscriptions.insert(self.client.subscribe(&filter, Qos::AtMostOnce)?, filter);
        }
        let mut nodes = BTreeMap::<String, NodeState>::new();
        let mut quiet = SUBSCRIBE_TIMEOUT;
        let mut last = began;
        while let Ok(incoming) = timeout_at(last + quiet, self.client.next()).await {
            match incoming? {
                Incoming::Ack { id, refusal } => {
                    if let (Some(filter), Some(refusal)) = (subscriptions.remove(&id), refusal) {
                        return Err(refusal.on_topic(&filter));
                    }
                    quiet = QUIET_PERIOD.max(began.elapsed() * 4).min(SUBSCRIBE_TIMEOUT);
                    last = Instant::now();
                }
                Incoming::Message(message) if !message.payload.is_empty() => {
                    let mut levels = message.topic.rsplit('/');
                    let leaf = levels.next();
                    let id = levels.next().unwrap_or_default();
                    let node = nodes.entry(id.to_owned()).or_default();
                    if leaf == Some("status") {
                        node.online = message.payload == "online";
                    } else {
                        node.health = serde_json::from_slice(&message.payload).unwrap_or_default();
                    }
                    // Only a new topic breaks the silence, as a large fleet is never silent.
                    if topics.insert(message.topic) {
                        last = Instant::now();
                    }
                }
                _ => {}
            }
        }
        Ok(nodes)
    }

    /// Sends a request to each node, and gives the replies that come in time.
    pub async fn send(
        &mut self,
        nodes: &[&str],
        request: &Request,
        timeout: Duration,
    ) -> Result<BTreeMap<String, Reply>, LinkError> {
        self.client.subscribe(&Topics::new(&self.prefix, "+").reply(), Qos::AtLeastOnce)?;
        let payload = bytes::Bytes::from(crate::json(request));
        let deadline = Instant::now() + timeout;
        let mut unsent = nodes.iter();
        let mut sent = BTreeMap::new();
        let mut replies = BTreeMap::new();
        while replies.len() < nodes.len() {
            while self.client.has_window()
                && let Some(&node) = unsent.next()
            {
                let message = Message::reliable(Topics::new(&self.prefix, node).command(), payload.clone());
                self.client.check_size(&message).map_err(|refusal| refusal.on_topic(&message.topic))?;
                sent.insert(self.client.publish(&message)?, (node, message.topic));
            }
            let Ok(incoming) = timeout_at(deadline, self.client.next()).await else { break };
            match incoming? {
                Incoming::Ack { id, refusal } => {
                    if let (Some((node, topic)), Some(refusal)) = (sent.remove(&id), refusal) {
                        replies.insert(
                            node.to_owned(),
                            Reply::new(Some(request.id.clone()), Err(refusal.on_topic(&topic).message)),
                        );
                    }
                }
                Incoming::Message(message) => {
                    let node = message.topic.rsplit('/').nth(2).filter(|node| nodes.contains(node));
                    let reply = serde_json::from_slice::<Reply>(&message.payload).ok();
                    replies
                        .extend(node.map(Into::into).zip(reply.filter(|reply| reply.id.as_ref() == Some(&request.id))));
                }
                _ => {}
            }
        }
        Ok(replies)
    }

    /// Disconnects.
    pub async fn disconnect(self) {
        self.client.disconnect(None, true).await;
    }

    /// The former name of [`Self::disconnect`].
    #[deprecated(note = "renamed to `disconnect`")]
    pub async fn leave(self) {
        self.disconnect().await;
    }
}
