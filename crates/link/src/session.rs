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

use crate::client::{Client, Dialer, Incoming, LinkError, Message};
use crate::delivery::Delivery;
use crate::mailbox::Mailbox;
use crate::topics::Topics;

/// How long a stopping node goes on sending what it has.
const LAST_CHANCE: Duration = Duration::from_millis(1500);

const TICK: Duration = Duration::from_millis(250);

/// Every so many ticks, the certificate files are read and refused topics are tried again.
const TICKS_PER_REVIEW: u64 = 8;

/// Some brokers deny a topic by hanging up. This many connections in a row that end on an event are taken for that.
const SUSPICIOUS_HANGUPS: u32 = 3;

pub struct Node {
    pub config: MqttConfig,
    pub topics: Topics,
    pub dialer: Dialer,
    pub outbox: Arc<dyn Outbox>,
    pub mailbox: Arc<Mailbox>,
    pub commands: mpsc::Sender<Bytes>,
    pub stopping: watch::Receiver<bool>,
    /// The connections that ended with events on their way, since an event was last accepted.
    pub hangups: u32,
}

impl Node {
    pub async fn run(mut self) {
        let offline = Message::retained(self.topics.status(), "offline");
        let mut stopping = self.stopping.clone();
        loop {
            let broker = self.dialer.broker().to_string();
            self.mailbox.contents().health.broker.clone_from(&broker);
            let dialled = tokio::select! {
                dialled = self.dialer.dial(|| Some(offline.clone())) => dialled,
                _ = stopping.wait_for(|stop| *stop) => return,
            };
            let outcome = match dialled {
                Ok(client) => self.serve(client, &offline).await,
                Err(fault) => Err(fault),
            };
            self.mailbox.set_problem(outcome.err().map(|fault| fault.at(broker)).as_ref());
            tokio::select! {
                () = sleep(self.dialer.back_off(true)) => {}
                _ = stopping.wait_for(|stop| *stop) => return,
            }
        }
    }

    async fn serve(&mut self, client: Client, offline: &Message) -> Result<(), LinkError> {
        let protocol = if client.is_v5() { "5" } else { "3.1.1" };
        tracing::info!("connected to {} with MQTT {protocol}", self.dialer.broker());
        self.mailbox.contents().health.protocol = Some(protocol.into());
        self.mailbox.contents().handle_connected();
        self.mailbox.set_problem(None);
        self.mailbox.changed.notify_one();
        let needs_echo = !client.is_v5() && !self.config.trust_acks;
        let (unanswered, refused) = Default::default();
        let events_topic = self.topics.events();
        let mut session =
            Session { node: self, client, delivery: Delivery::new(needs_echo), events_topic, unanswered, refused };
        let outcome = session.run(needs_echo).await;
        let Session { client, unanswered, delivery, .. } = session;
        self.hangups += u32::from(!delivery.is_idle());
        let replies = unanswered
            .into_iter()
            .map(|(_, message)| message)
            .filter(|message| message.acknowledged && !message.retain);
        self.mailbox.contents().handle_disconnected(replies);
        self.mailbox.changed.notify_one();
        if outcome.is_ok() {
            client.leave(Some(offline), true).await;
        }
        outcome
    }
}

struct Session<'a> {
    node: &'a mut Node,
    client: Client,
    delivery: Delivery,
    events_topic: String,
    /// The messages other than events that await an answer, by id. A subscription stands as a message at QoS 0.
    unanswered: VecDeque<(u16, Message)>,
    /// The topics whose last message was refused.
    refused: BTreeMap<String, LinkError>,
}

impl Session<'_> {
    /// Ends without a fault when the node stops or has new certificates.
    async fn run(&mut self, needs_echo: bool) -> Result<(), LinkError> {
        let echo = needs_echo.then(|| (self.events_topic.clone(), false));
        for (filter, acknowledged) in echo.into_iter().chain([(self.node.topics.command(), true)]) {
            self.unanswered.push_back((self.client.subscribe(&filter, acknowledged)?, Message::live(filter, "")));
        }
        self.send(Message::retained(self.node.topics.status(), "online"))?;
        if self.node.hangups >= SUSPICIOUS_HANGUPS {
            self.delivery.hold_back(Instant::now());
            let message = "the connection ends whenever an event is sent, so the broker seems to have denied";
            self.set_refusal(&self.events_topic.clone(), Some(LinkError::new(Kind::TopicDenied, message)));
        }
        let (mut ticker, mut ticks, mut stop_by) = (interval(TICK), 0, None);
        ticker.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let wanted_after = self.fill()?;
            let is_done = self.client.is_idle() && self.delivery.is_idle();
            if stop_by.is_some_and(|deadline| is_done || Instant::now() >= deadline) {
                return Ok(());
            }
            let Node { outbox, mailbox, stopping, .. } = &mut *self.node;
            let next_event =
                poll_fn(|context| wanted_after.map_or(Poll::Pending, |seq| outbox.poll_after(seq, context)));
            tokio::select! {
                incoming = self.client.next() => self.handle(incoming?),
                _ = next_event => {}
                () = mailbox.posted.notified() => {}
                _ = stopping.changed(), if stop_by.is_none() => stop_by = Some(Instant::now() + LAST_CHANCE),
                _ = ticker.tick() => {
                    self.check_echo();
                    if ticks % TICKS_PER_REVIEW == 0 && self.review()? {
                        tracing::info!("the certificates have changed, so the connection is made anew");
                        return Ok(());
                    }
                    ticks += 1;
                }
            }
        }
    }

    /// Queues all that fits, with events last so that a backlog starves nothing. Says which event it lacks.
    fn fill(&mut self) -> Result<Option<u64>, LinkError> {
        loop {
            let mut contents = self.node.mailbox.contents();
            let reliable = self.client.has_window().then(|| contents.next_reliable()).flatten();
            let Some(message) = reliable.or_else(|| self.client.has_room().then(|| contents.next_live())?) else {
                break;
            };
            drop(contents);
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
                Err(refusal) => self.hold_events(refusal),
            }
        }
        Ok(None)
    }

    fn send(&mut self, message: Message) -> Result<(), LinkError> {
        if let Err(refusal) = self.client.check_size(&message) {
            self.node.mailbox.contents().health.dropped_live += 1;
            self.set_refusal(&message.topic, Some(refusal));
        } else if message.acknowledged {
            self.unanswered.push_back((self.client.publish(&message)?, message));
        } else {
            self.client.publish(&message)?;
            self.set_refusal(&message.topic, None);
        }
        Ok(())
    }

    fn handle(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Answer { id, refusal } => {
                if let Some(index) = self.unanswered.iter().position(|(sent, _)| *sent == id) {
                    let topic = self.unanswered.remove(index).map(|(_, message)| message.topic);
                    self.set_refusal(&topic.unwrap_or_default(), refusal);
                } else if self.delivery.handle_acknowledged(id, Instant::now())
                    && let Some(refusal) = refusal
                {
                    self.hold_events(refusal);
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
                    self.node.mailbox.contents().health.dropped_commands += 1;
                }
            }
            Incoming::Admitted(_) | Incoming::Drained => {}
        }
        if let Some(seq) = self.delivery.poll_accepted() {
            self.node.outbox.accept(seq);
            self.node.hangups = 0;
            self.set_refusal(&self.events_topic.clone(), None);
        }
    }

    fn check_echo(&mut self) {
        if self.delivery.is_echo_overdue(Instant::now()) {
            let message =
                "events are acknowledged but not passed on, so the broker seems to have denied reading or writing";
            self.hold_events(LinkError::new(Kind::TopicDenied, message));
        }
    }

    fn hold_events(&mut self, refusal: LinkError) {
        self.delivery.handle_refused(Instant::now());
        self.set_refusal(&self.events_topic.clone(), Some(refusal));
    }

    fn set_refusal(&mut self, topic: &str, refusal: Option<LinkError>) {
        let before = match refusal {
            Some(refusal) => self.refused.insert(topic.to_owned(), refusal.on_topic(topic)),
            None => self.refused.remove(topic),
        };
        if before.as_ref() != self.refused.get(topic) {
            self.node.mailbox.set_problem(self.refused.get(&self.events_topic).or(self.refused.values().next()));
        }
    }

    /// Tries refused state again, warns of an expiry, and says whether there are new certificates.
    fn review(&mut self) -> Result<bool, LinkError> {
        let status = self.node.topics.status();
        if self.refused.contains_key(&status) && self.client.has_window() {
            self.send(Message::retained(status, "online"))?;
        }
        let mut contents = self.node.mailbox.contents();
        self.refused.keys().for_each(|topic| contents.mark_stale(topic));
        let warn_from = Timestamp::now().unix_ms() + i64::from(self.node.config.tls.warn_days) * 86_400_000;
        let expiring = self.client.expiry.filter(|expiry| expiry.time.unix_ms() < warn_from);
        let warning = expiring.map(|expiry| format!("{} expires at {}", expiry.whose, expiry.time));
        contents.health.certificate_expires = self.client.expiry.map(|expiry| expiry.time);
        if contents.health.certificate_warning != warning {
            warning.iter().for_each(|warning| tracing::warn!("MQTT: {warning}"));
            contents.health.certificate_warning = warning;
            self.node.mailbox.changed.notify_one();
        }
        drop(contents);
        Ok(self.node.dialer.has_new_certificates())
    }
}
