//! An operator's view of the nodes on a broker. It is read from the retained topics, so it needs no server.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use linewatch_core::command::{Reply, Request};
use linewatch_core::config::mqtt::MqttConfig;
use linewatch_core::delivery::LinkProblemKind as Kind;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::client::{Client, Dialer, Incoming, LinkError, Message, Qos};
use crate::commands::Queue;
use crate::topics::Topics;

/// MQTT does not mark the last retained message, so a silence of this length, or of four round trips, ends the list.
const QUIET_PERIOD: Duration = Duration::from_millis(400);

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(10);

/// A roll-out is sent again to a node that has not replied, as the request or its reply may have met a reconnection.
const RESEND_INTERVAL: Duration = Duration::from_secs(15);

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
    /// By node, as [`Self::nodes`] last found them. A login that may not read them can still list and send.
    queues: Result<BTreeMap<String, Queue>, LinkError>,
}

impl Fleet {
    /// Tries each broker once.
    pub async fn connect(config: &MqttConfig) -> Result<Self, LinkError> {
        let mut dialer = Dialer::new(config, format!("linewatch-fleet-{:07x}", fastrand::u32(..1 << 28)), || true);
        let mut left = config.brokers.len();
        loop {
            left -= 1;
            match dialer.dial(|| None).await {
                Ok(client) => return Ok(Self { client, prefix: config.prefix.clone(), queues: Ok(BTreeMap::new()) }),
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
        for filter in [all.status(), all.health(), all.command()] {
            subscriptions.insert(self.client.subscribe(&filter, Qos::AtMostOnce)?, filter);
        }
        let mut nodes = BTreeMap::<String, NodeState>::new();
        self.queues = Ok(BTreeMap::new());
        let mut quiet = SUBSCRIBE_TIMEOUT;
        let mut last = began;
        while let Ok(incoming) = timeout_at(last + quiet, self.client.next()).await {
            match incoming? {
                Incoming::Ack { id, refusal } => {
                    if let (Some(filter), Some(refusal)) = (subscriptions.remove(&id), refusal) {
                        if filter != all.command() {
                            return Err(refusal.on_topic(&filter));
                        }
                        self.queues = Err(refusal.on_topic(&filter));
                    }
                    quiet = QUIET_PERIOD.max(began.elapsed() * 4).min(SUBSCRIBE_TIMEOUT);
                    last = Instant::now();
                }
                Incoming::Message(message) if !message.payload.is_empty() => {
                    let mut levels = message.topic.rsplit('/');
                    let leaf = levels.next();
                    let id = levels.next().unwrap_or_default();
                    match (leaf, &mut self.queues) {
                        (Some("status"), _) => nodes.entry(id.into()).or_default().online = message.payload == "online",
                        (Some("health"), _) => {
                            nodes.entry(id.into()).or_default().health =
                                serde_json::from_slice(&message.payload).unwrap_or_default();
                        }
                        (Some("command"), Ok(queues)) if message.retain => {
                            queues.extend(Queue::from_bytes(&message.payload).map(|queue| (id.to_owned(), queue)));
                        }
                        _ => continue,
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

    /// What is queued for a node.
    pub fn queue(&self, node: &str) -> Queue {
        self.queues.iter().find_map(|queues| queues.get(node)).cloned().unwrap_or_default()
    }

    /// Has the broker keep a node's queue. A node that is online gets it at once.
    pub async fn set_queue(&mut self, node: &str, queue: Queue) -> Result<(), LinkError> {
        // What cannot be read would be overwritten.
        self.queues.as_ref().map_err(Clone::clone)?;
        let topic = Topics::new(&self.prefix, node).command();
        self.retain(Message::retained(&topic, queue.to_bytes())).await?;
        if queue.queued.is_empty() {
            self.retain(Message::retained(&topic, "")).await?;
        }
        if let Ok(queues) = &mut self.queues {
            queues.insert(node.to_owned(), queue);
        }
        Ok(())
    }

    async fn retain(&mut self, message: Message) -> Result<(), LinkError> {
        self.client.check_size(&message).map_err(|refusal| refusal.on_topic(&message.topic))?;
        let sent = self.client.publish(&message)?;
        let deadline = Instant::now() + SUBSCRIBE_TIMEOUT;
        while let Ok(incoming) = timeout_at(deadline, self.client.next()).await {
            if let Incoming::Ack { id, refusal } = incoming?
                && id == sent
            {
                return refusal.map_or(Ok(()), |refusal| Err(refusal.on_topic(&message.topic)));
            }
        }
        Err(LinkError::new(Kind::Refused, "the broker has not acknowledged").on_topic(&message.topic))
    }

    /// Waits, and keeps the connection alive.
    pub async fn idle(&mut self, time: Duration) -> Result<(), LinkError> {
        let deadline = Instant::now() + time;
        while let Ok(incoming) = timeout_at(deadline, self.client.next()).await {
            incoming?;
        }
        Ok(())
    }

    /// Sends a request to each node, and gives the replies that come in time.
    pub async fn send(
        &mut self,
        nodes: &[&str],
        request: &Request,
        timeout: Duration,
    ) -> Result<BTreeMap<String, Reply>, LinkError> {
        self.send_watching(nodes, request, timeout, |_, _| ()).await
    }

    /// The same, and tells `on_reply` of each node's first reply as it comes.
    pub async fn send_watching(
        &mut self,
        nodes: &[&str],
        request: &Request,
        timeout: Duration,
        mut on_reply: impl FnMut(&str, &Reply),
    ) -> Result<BTreeMap<String, Reply>, LinkError> {
        self.client.subscribe(&Topics::new(&self.prefix, "+").reply(), Qos::AtLeastOnce)?;
        let payload = bytes::Bytes::from(crate::json(request));
        let deadline = Instant::now() + timeout;
        let next_resend =
            || if request.rollout.is_some() { deadline.min(Instant::now() + RESEND_INTERVAL) } else { deadline };
        let mut resend_at = next_resend();
        let mut unsent = VecDeque::from_iter(nodes.iter().copied());
        let mut sent = BTreeMap::new();
        let mut replies = BTreeMap::<String, Reply>::new();
        while replies.len() < nodes.len() {
            while self.client.has_window()
                && let Some(node) = unsent.pop_front()
            {
                let message = Message::reliable(Topics::new(&self.prefix, node).command(), payload.clone());
                self.client.check_size(&message).map_err(|refusal| refusal.on_topic(&message.topic))?;
                sent.insert(self.client.publish(&message)?, (node, message.topic));
            }
            let Ok(incoming) = timeout_at(resend_at, self.client.next()).await else {
                if resend_at == deadline {
                    break;
                }
                unsent = nodes.iter().copied().filter(|node| !replies.contains_key(*node)).collect();
                resend_at = next_resend();
                continue;
            };
            let answer = match incoming? {
                Incoming::Ack { id, refusal } => sent.remove(&id).zip(refusal).map(|((node, topic), refusal)| {
                    (node, Reply::new(Some(request.id.clone()), Err(refusal.on_topic(&topic).message)))
                }),
                Incoming::Message(message) if message.topic.ends_with("/reply") => {
                    let node = nodes.iter().copied().find(|node| message.topic.rsplit('/').nth(2) == Some(*node));
                    let reply = serde_json::from_slice::<Reply>(&message.payload).ok();
                    node.zip(reply.filter(|reply| reply.id.as_ref() == Some(&request.id)))
                }
                _ => None,
            };
            if let Some((node, reply)) = answer.filter(|(node, _)| !replies.contains_key(*node)) {
                on_reply(node, &reply);
                replies.insert(node.to_owned(), reply);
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
