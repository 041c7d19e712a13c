//! The task that keeps the node on a broker for ever, and what it does over one connection.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use linewatch_core::config::mqtt::MqttConfig;
use linewatch_core::delivery::{LinkProblemKind as Kind, Outbox};
use linewatch_core::time::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::client::{Client, Dialer, Incoming, LinkError, Message, Qos};
use crate::delivery::Delivery;
use crate::queue::PublishQueue;
use crate::topics::Topics;

/// How long a stopping node goes on sending what it has.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(1500);

const TICK: Duration = Duration::from_millis(250);

/// Every so many ticks, the certificate files are read and refused topics are tried again.
const TICKS_PER_CHECK: u64 = 8;

/// Some brokers deny a topic by disconnecting. This many connections in a row that end on an event count as that.
const MAX_DISCONNECTS_ON_EVENTS: u32 = 3;

pub struct SessionTask {
    pub config: MqttConfig,
    pub topics: Topics,
    pub dialer: Dialer,
    pub outbox: Arc<dyn Outbox>,
    pub queue: Arc<PublishQueue>,
    pub commands: mpsc::Sender<Bytes>,
    pub stopping: watch::Receiver<bool>,
    /// The connections that ended with events on their way, since an event was last accepted.
    pub disconnects_on_events: u32,
}

impl SessionTask {
    pub async fn run(mut self) {
        let offline = Message::retained(self.topics.status(), "offline");
        let mut stopping = self.stopping.clone();
        loop {
            let broker = self.dialer.broker().to_string();
            self.queue.state().health.broker.clone_from(&broker);
            let dialled = tokio::select! {
                dialled = self.dialer.dial(|| Some(offline.clone())) => dialled,
                _ = stopping.wait_for(|stop| *stop) => return,
            };
            let outcome = match dialled {
                Ok(client) => self.serve(client, &offline).await,
                Err(error) => Err(error),
            };
            self.queue.set_problem(outcome.err().map(|error| error.at(broker)).as_ref());
            tokio::select! {
                () = sleep(self.dialer.back_off(true)) => {}
                _ = stopping.wait_for(|stop| *stop) => return,
            }
        }
    }

    async fn serve(&mut self, client: Client, offline: &Message) -> Result<(), LinkError> {
        let protocol = if client.is_v5() { "5" } else { "3.1.1" };
        tracing::info!("connected to {} with MQTT {protocol}", self.dialer.broker());
        self.queue.state().health.protocol = Some(protocol.into());
        self.queue.state().handle_connected();
        self.queue.set_problem(None);
        self.queue.changed.notify_one();
        let needs_echo = !client.is_v5() && !self.config.trust_acks;

        let events_topic = self.topics.events();
        let mut session = Session {
            node: self,
            client,
            delivery: Delivery::new(needs_echo),
            events_topic,
            unacknowledged: VecDeque::new(),
            refused: BTreeMap::new(),
        };
        let outcome = session.run(needs_echo).await;
        let Session { client, unacknowledged, delivery, .. } = session;
        self.disconnects_on_events += u32::from(!delivery.is_idle());
        let replies = unacknowledged
            .into_iter()
            .map(|(_, message)| message)
            .filter(|message| message.qos == Qos::AtLeastOnce && !message.retain);
        self.queue.state().handle_disconnected(replies);
        self.queue.changed.notify_one();
        if outcome.is_ok() {
            client.disconnect(Some(offline), true).await;
        }
        outcome
    }
}

struct Session<'a> {
    node: &'a mut SessionTask,
    client: Client,
    delivery: Delivery,
    events_topic: String,
    /// The messages other than events that await an acknowledgement, by id. A subscription is kept as a message at QoS 0.
    unacknowledged: VecDeque<(u16, Message)>,
    /// The topics whose last message was refused.
    refused: BTreeMap<String, LinkError>,
}

impl Session<'_> {
    /// Ends without an error when the node stops or has new certificates.
    async fn run(&mut self, needs_echo: bool) -> Result<(), LinkError> {
        let echo = needs_echo.then(|| (self.events_topic.clone(), Qos::AtMostOnce));
        for (filter, qos) in echo.into_iter().chain([(self.node.topics.command(), Qos::AtLeastOnce)]) {
            self.unacknowledged.push_back((self.client.subscribe(&filter, qos)?, Message::live(filter, "")));
        }
        self.send(Message::retained(self.node.topics.status(), "online"))?;
        if self.node.disconnects_on_events >= MAX_DISCONNECTS_ON_EVENTS {
            self.delivery.back_off_fully(Instant::now());
            let message = "the connection ends whenever an event is sent, so the broker seems to have denied";
            self.set_refusal(&self.events_topic.clone(), Some(LinkError::new(Kind::TopicDenied, message)));
        }
        let mut ticker = interval(TICK);
        let mut ticks = 0;
        let mut stop_by = None;
        ticker.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let wanted_after = self.send_waiting()?;
            let is_done = self.client.is_idle() && self.delivery.is_idle();
            if stop_by.is_some_and(|deadline| is_done || Instant::now() >= deadline) {
                return Ok(());
            }
            let SessionTask { outbox, queue, stopping, .. } = &mut *self.node;
            let next_event =
                poll_fn(|context| wanted_after.map_or(Poll::Pending, |seq| outbox.poll_after(seq, context)));
            tokio::select! {
                incoming = self.client.next() => self.handle(incoming?),
                _ = next_event => {}
                () = queue.pushed.notified() => {}
                _ = stopping.changed(), if stop_by.is_none() => stop_by = Some(Instant::now() + DRAIN_TIMEOUT),
                _ = ticker.tick() => {
                    self.check_echo();
                    if ticks % TICKS_PER_CHECK == 0 && self.check_periodically()? {
                        tracing::info!("the certificates have changed, so the connection is made anew");
                        return Ok(());
                    }
                    ticks += 1;
                }
            }
        }
    }

    /// Queues all that fits, with events last so that a backlog starves nothing. Returns the number after which
    /// the outbox has no event yet.
    fn send_waiting(&mut self) -> Result<Option<u64>, LinkError> {
        loop {
            let mut state = self.node.queue.state();
            let reliable = self.client.has_window().then(|| state.next_reliable()).flatten();
            let Some(message) = reliable.or_else(|| self.client.has_room().then(|| state.next_live())?) else {
                break;
            };
            drop(state);
            self.send(message)?;
        }
        while let Some(seq) = self.delivery.wanted_after(Instant::now()).filter(|_| self.client.has_window()) {
            let Poll::Ready(event) = self.node.outbox.poll_after(seq, &mut Context::from_waker(Waker::noop())) else {
                return Ok(Some(seq));
            };
            let message = Message::reliable(&self.events_topic, Bytes::from_owner(event.payload.clone()));
            match self.client.check_size(&message) {
                Ok(()) => self.delivery.handle_sent(self.client.publish(&message)?, event),
                Err(_) if !self.delivery.is_idle() => break,
                Err(refusal) => self.handle_event_refused(refusal),
            }
        }
        Ok(None)
    }

    fn send(&mut self, message: Message) -> Result<(), LinkError> {
        if let Err(refusal) = self.client.check_size(&message) {
            self.node.queue.state().health.dropped_live += 1;
            self.set_refusal(&message.topic, Some(refusal));
        } else if message.qos == Qos::AtLeastOnce {
            self.unacknowledged.push_back((self.client.publish(&message)?, message));
        } else {
            self.client.publish(&message)?;
            self.set_refusal(&message.topic, None);
        }
        Ok(())
    }

    fn handle(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Ack { id, refusal } => {
                if let Some(index) = self.unacknowledged.iter().position(|(sent, _)| *sent == id) {
                    let topic = self.unacknowledged.remove(index).map(|(_, message)| message.topic);
                    self.set_refusal(&topic.unwrap_or_default(), refusal);
                } else if self.delivery.handle_acknowledged(id, Instant::now())
                    && let Some(refusal) = refusal
                {
                    self.handle_event_refused(refusal);
                }
            }
            Incoming::Message(message) if message.topic == self.events_topic => {
                self.delivery.handle_echo(&message.payload)
            }
            Incoming::Message(message) if message.topic != self.node.topics.command() => {}
            // An empty message is how a retained one is cleared.
            Incoming::Message(message) if message.payload.is_empty() => {}
            Incoming::Message(message) if message.retain => tracing::warn!("ignored a retained command"),
            Incoming::Message(message) => {
                if self.node.commands.try_send(message.payload).is_err() {
                    self.node.queue.state().health.dropped_commands += 1;
                }
            }
            Incoming::ConnAck(_) | Incoming::Drained => {}
        }
        if let Some(seq) = self.delivery.poll_accepted() {
            self.node.outbox.accept(seq);
            self.node.disconnects_on_events = 0;
            self.set_refusal(&self.events_topic.clone(), None);
        }
    }

    fn check_echo(&mut self) {
        if self.delivery.is_echo_overdue(Instant::now()) {
            let message =
                "events are acknowledged but not passed on, so the broker seems to have denied reading or writing";
            self.handle_event_refused(LinkError::new(Kind::TopicDenied, message));
        }
    }

    fn handle_event_refused(&mut self, refusal: LinkError) {
        self.delivery.handle_refused(Instant::now());
        self.set_refusal(&self.events_topic.clone(), Some(refusal));
    }

    fn set_refusal(&mut self, topic: &str, refusal: Option<LinkError>) {
        let before = match refusal {
            Some(refusal) => self.refused.insert(topic.to_owned(), refusal.on_topic(topic)),
            None => self.refused.remove(topic),
        };
        if before.as_ref() != self.refused.get(topic) {
            self.node.queue.set_problem(self.refused.get(&self.events_topic).or(self.refused.values().next()));
        }
    }

    /// Tries refused state again, warns of an expiry, and says whether there are new certificates.
    fn check_periodically(&mut self) -> Result<bool, LinkError> {
        let status = self.node.topics.status();
        if self.refused.contains_key(&status) && self.client.has_window() {
            self.send(Message::retained(status, "online"))?;
        }
        let mut state = self.node.queue.state();
        self.refused.keys().for_each(|topic| state.mark_unsent(topic));
        let warn_from = Timestamp::now().unix_ms() + i64::from(self.node.config.tls.warn_days) * 86_400_000;
        let expiring = self.client.expiry.filter(|expiry| expiry.time.unix_ms() < warn_from);
        let warning = expiring.map(|expiry| format!("{} expires at {}", expiry.subject, expiry.time));
        state.health.certificate_expires = self.client.expiry.map(|expiry| expiry.time);
        if state.health.certificate_warning != warning {
            warning.iter().for_each(|warning| tracing::warn!("MQTT: {warning}"));
            state.health.certificate_warning = warning;
            self.node.queue.changed.notify_one();
        }
        drop(state);
        Ok(self.node.dialer.has_new_certificates())
    }
}
