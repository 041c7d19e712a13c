//! What the node does over one connection.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use linewatch_core::delivery::{LinkProblemKind as Kind, QueuedEvent};
use linewatch_core::time::Timestamp;
use tokio::time::{MissedTickBehavior, interval};

use super::SessionTask;
use super::history::Loss;
use super::size_limit::LIKELY_BYTES;
use crate::client::{Cause, Client, Incoming, LinkError, Message, Qos};
use crate::commands::Queue;
use crate::delivery::Delivery;
use crate::pacing::{Lane, Pacer, Waiting};
use crate::stand_in;

const TICK: Duration = Duration::from_millis(250);

/// Every so many ticks, the password and certificate files are read and refused topics are tried again.
const TICKS_PER_CHECK: u64 = 8;

/// Well within the longest message that the node reads, so that an event's echo is whole.
const MAX_ECHOED_BYTES: usize = 256 * 1024;

pub struct Connection<'a> {
    node: &'a mut SessionTask,
    client: Client,
    began: Instant,
    needs_echo: bool,
    delivery: Delivery,
    pacer: Pacer,
    events_topic: String,
    has_delivered: bool,
    /// The messages other than events that await an acknowledgement, by id. A subscription is kept as a message at QoS 0.
    unacknowledged: VecDeque<(u16, Message)>,
    /// The topics whose last message was refused.
    refused: BTreeMap<String, LinkError>,
    stop_by: Option<Instant>,
}

impl<'a> Connection<'a> {
    pub fn new(node: &'a mut SessionTask, client: Client) -> Self {
        let needs_echo = !client.is_v5() && !node.config.trust_acks;
        Self {
            events_topic: node.topics.events(),
            pacer: node.history.pacer(Instant::now()),
            node,
            client,
            began: Instant::now(),
            needs_echo,
            delivery: Delivery::new(needs_echo),
            has_delivered: false,
            unacknowledged: VecDeque::new(),
            refused: BTreeMap::new(),
            stop_by: None,
        }
    }

    /// Ends without an error when the node stops or has new credentials.
    pub async fn serve(mut self, offline: &Message) -> Result<(), LinkError> {
        let protocol = if self.client.is_v5() { "5" } else { "3.1.1" };
        tracing::info!("connected to {} with MQTT {protocol}", self.node.dialer.broker());
        self.node.history.handle_connected(self.node.dialer.broker().to_string());
        self.node.queue.state().health.protocol = Some(protocol.into());
        self.node.queue.state().handle_connected();
        self.report_problem();
        self.node.queue.changed.notify_one();

        let outcome = self.run().await;
        let messages = self.unacknowledged.into_iter().map(|(_, message)| message);
        let replies = messages.filter(|message| message.qos == Qos::AtLeastOnce && !message.retain);
        self.node.queue.state().handle_disconnected(replies);
        self.node.queue.changed.notify_one();
        let Err(error) = outcome else {
            self.client.disconnect(Some(offline), true).await;
            return Ok(());
        };
        let suspects = self.pacer.suspects();
        let ended_on_events = !self.has_delivered && !self.delivery.is_idle();
        let largest_bytes = self.pacer.largest_unanswered_bytes();
        let loss = Loss { error, lasted: self.began.elapsed(), suspects, largest_bytes, ended_on_events };
        Err(self.node.history.handle_lost(loss, Instant::now()))
    }

    async fn run(&mut self) -> Result<(), LinkError> {
        let echo = self.needs_echo.then(|| (self.events_topic.clone(), Qos::AtMostOnce));
        for (filter, qos) in echo.into_iter().chain([(self.node.topics.command(), Qos::AtLeastOnce)]) {
            self.unacknowledged.push_back((self.client.subscribe(&filter, qos)?, Message::live(filter, "")));
        }
        self.send(Message::retained(self.node.topics.status(), "online"))?;
        if self.node.history.seems_to_deny_events() {
            self.delivery.back_off_fully(Instant::now());
            let message = "the connection ends whenever an event is sent, so the broker seems to have denied";
            self.set_refusal(&self.events_topic.clone(), Some(LinkError::new(Kind::TopicDenied, message)));
        }
        let mut ticker = interval(TICK);
        let mut ticks = 0;
        ticker.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            // One read can hold more commands than their queue, and their reader may share this thread.
            if self.node.commands.capacity() < self.node.commands.max_capacity() {
                tokio::task::yield_now().await;
            }
            let wanted_after = self.send_waiting()?;
            let is_done = self.client.is_idle() && self.delivery.is_idle();
            if self.stop_by.is_some_and(|deadline| is_done || Instant::now() >= deadline) {
                return Ok(());
            }
            let SessionTask { outbox, queue, stopping, .. } = &mut *self.node;
            let next_event =
                poll_fn(|context| wanted_after.map_or(Poll::Pending, |seq| outbox.poll_after(seq, context)));
            tokio::select! {
                incoming = self.client.next() => self.handle(incoming?),
                _ = next_event => {}
                () = queue.pushed.notified() => {}
                _ = stopping.changed(), if self.stop_by.is_none() => {
                    // A link that is dropped stops at once.
                    self.stop_by = Some(stopping.borrow().unwrap_or_else(Instant::now));
                }
                _ = ticker.tick() => {
                    self.check_deadlines()?;
                    if ticks % TICKS_PER_CHECK == 0 && self.check_periodically()? && self.stop_by.is_none() {
                        tracing::info!("the password or the certificates have changed, so the connection is made anew");
                        return Ok(());
                    }
                    ticks += 1;
                }
            }
        }
    }

    /// Queues all that the pacer allows. Returns the number after which the outbox has no event yet.
    fn send_waiting(&mut self) -> Result<Option<u64>, LinkError> {
        loop {
            let now = Instant::now();
            let holds_events = self.node.queue.state().holds_events;
            let wanted_after = self.delivery.wanted_after(now).filter(|_| !holds_events);
            let event = wanted_after.and_then(|seq| {
                match self.node.outbox.poll_after(seq, &mut Context::from_waker(Waker::noop())) {
                    Poll::Ready(event) => Some(event),
                    Poll::Pending => None,
                }
            });
            let has_event = event.is_some();
            let has_slot = self.client.has_window();
            let mut state = self.node.queue.state();
            let live = state.has_fresh_live(now) && self.client.has_room() && self.stop_by.is_none();
            // State that is about to be replaced by the last would only delay that.
            let is_finishing = holds_events && self.stop_by.is_none();
            let waiting =
                Waiting { event: has_event, state: state.has_reliable() && !is_finishing, live: live && !is_finishing };
            let mut lane = self.pacer.next_lane(waiting, has_slot, now);
            // Events can wait for the next start, but the last state cannot.
            if self.stop_by.is_some() && waiting.state && has_slot {
                lane = Some(Lane::State);
            }
            let message = match lane {
                Some(Lane::State) => state.next_reliable(),
                Some(Lane::Live) => state.next_live(),
                Some(Lane::Event) | None => has_slot.then(|| state.next_short_reply()).flatten(),
            };
            let is_refused = self.delivery.is_backing_off() && !holds_events;
            let has_backlog = has_event || is_refused || !self.delivery.is_idle();
            state.backlog_after = has_backlog.then_some(self.node.accepted);
            state.is_behind = self.pacer.is_behind();
            drop(state);
            if let Some(message) = message {
                self.send(message)?;
                continue;
            }
            if let Some(event) = event.filter(|_| lane == Some(Lane::Event))
                && self.send_event(event)?
            {
                continue;
            }
            if self.pacer.wants_ping(now) {
                self.pacer.handle_pinged(self.client.ping()?, now);
            }
            return Ok(wanted_after.filter(|_| !has_event));
        }
    }

    /// Gives false if the broker's limit is too small for it in any form.
    fn send_event(&mut self, event: QueuedEvent) -> Result<bool, LinkError> {
        let Some(event) = self.fit(event) else {
            if self.delivery.is_idle() {
                self.handle_event_refused(LinkError::new(Kind::Refused, "the broker's packet limit is too small for"));
            }
            return Ok(false);
        };
        let id =
            self.client.publish(&Message::reliable(&self.events_topic, Bytes::from_owner(event.payload.clone())))?;
        self.pacer.handle_sent(Lane::Event, id, event.payload.len(), Instant::now());
        self.delivery.handle_sent(id, event);
        Ok(true)
    }

    /// The event, or what takes its place if the broker will not take it whole.
    fn fit(&mut self, event: QueuedEvent) -> Option<QueuedEvent> {
        let announced = self.client.max_payload_bytes(&self.events_topic);
        let guessed = self.node.history.size_limit(Lane::Event).max_bytes(Instant::now());
        let limits = [announced, guessed, self.needs_echo.then_some(MAX_ECHOED_BYTES)];
        let max_bytes = limits.into_iter().flatten().min().unwrap_or(usize::MAX);
        let bytes = event.payload.len();
        let payload = if self.delivery.is_given_up(event.seq) {
            stand_in::loss_report(&event.payload, event.seq, "refused by the broker", max_bytes)?
        } else if bytes <= max_bytes {
            return Some(event);
        } else if let Some(shortened) = stand_in::shorten(&event.payload, max_bytes) {
            shortened
        } else if bytes <= LIKELY_BYTES && announced.is_none_or(|limit| bytes <= limit) {
            // A guess may be wrong, so it never costs an event of an ordinary size.
            return Some(event);
        } else {
            stand_in::loss_report(&event.payload, event.seq, "too large for the broker", max_bytes)?
        };
        if event.seq > self.node.last_replaced {
            self.node.last_replaced = event.seq;
            self.node.queue.state().health.replaced_events += 1;
            let text = String::from_utf8_lossy(&event.payload);
            tracing::warn!("MQTT: the broker will not take this event of {bytes} bytes whole: {text:.8192}");
        }
        Some(QueuedEvent { seq: event.seq, payload: payload.into() })
    }

    fn send(&mut self, message: Message) -> Result<(), LinkError> {
        let lane = if message.qos == Qos::AtLeastOnce { Lane::State } else { Lane::Live };
        if let Err(refusal) = self.check_size(lane, &message) {
            self.node.queue.state().health.dropped_live += 1;
            self.set_refusal(&message.topic, Some(refusal));
            return Ok(());
        }
        let id = self.client.publish(&message)?;
        self.pacer.handle_sent(lane, id, message.payload.len(), Instant::now());
        if lane == Lane::State {
            self.unacknowledged.push_back((id, message));
        } else {
            self.set_refusal(&message.topic, None);
        }
        Ok(())
    }

    fn check_size(&mut self, lane: Lane, message: &Message) -> Result<(), LinkError> {
        let guessed = self.node.history.size_limit(lane).max_bytes(Instant::now());
        if guessed.is_some_and(|limit| message.payload.len() > limit) {
            let refusal = "the connection ends on every large message, so the broker's limit seems too small for";
            return Err(LinkError::new(Kind::Refused, refusal));
        }
        self.client.check_size(message)
    }

    fn handle(&mut self, incoming: Incoming) {
        match incoming {
            Incoming::Ack { id, refusal } => self.handle_ack(id, refusal),
            Incoming::Pong(ping) => {
                let confirmed_bytes = self.pacer.handle_pong(ping, Instant::now());
                self.node.history.size_limit(Lane::Live).handle_accepted(confirmed_bytes);
            }
            Incoming::Message(message) if message.topic == self.events_topic => {
                self.delivery.handle_echo(&message.payload)
            }
            Incoming::Message(message) if message.topic != self.node.topics.command() => {}
            // An empty message is how a retained one is cleared.
            Incoming::Message(message) if message.payload.is_empty() => {}
            Incoming::Message(message) if message.retain && Queue::from_bytes(&message.payload).is_none() => {
                tracing::warn!("ignored a retained command");
                self.node.queue.state().health.dropped_commands += 1;
            }
            Incoming::Message(message) => {
                if self.node.commands.try_send(message.payload).is_err() {
                    self.node.queue.state().health.dropped_commands += 1;
                }
            }
            Incoming::ConnAck(_) | Incoming::Drained => {}
        }
        if let Some(accepted) = self.delivery.poll_accepted() {
            self.node.outbox.accept(accepted.through);
            self.node.accepted = accepted.through;
            self.node.history.handle_events_accepted(accepted.largest_bytes);
            self.has_delivered = true;
            self.set_refusal(&self.events_topic.clone(), None);
        }
    }

    fn handle_ack(&mut self, id: u16, refusal: Option<LinkError>) {
        let now = Instant::now();
        self.pacer.handle_acknowledged(id, now);
        let index = self.unacknowledged.iter().position(|(sent, _)| *sent == id);
        if let Some((_, message)) = index.and_then(|index| self.unacknowledged.remove(index)) {
            if message.qos == Qos::AtLeastOnce {
                self.node.history.handle_acknowledged();
                self.node.history.size_limit(Lane::State).handle_accepted(message.payload.len());
                // Retained state is sent again, but a reply is not.
                self.node.queue.state().health.dropped_live += u64::from(refusal.is_some() && !message.retain);
            }
            self.set_refusal(&message.topic, refusal);
        } else if let Some(event) = self.delivery.handle_acknowledged(id, now)
            && let Some(refusal) = refusal
        {
            if refusal.cause == Some(Cause::Objection) {
                let seq = event.seq;
                self.node.history.size_limit(Lane::Event).handle_lost(event.payload.len(), now);
                self.delivery.handle_objection(seq, now);
            } else {
                self.delivery.handle_refused(now);
            }
            self.set_refusal(&self.events_topic.clone(), Some(refusal));
        }
    }

    fn check_deadlines(&mut self) -> Result<(), LinkError> {
        let now = Instant::now();
        if self.pacer.is_ack_overdue(self.node.history.patience(), now) {
            let error = LinkError::new(Kind::Refused, "the broker has stopped acknowledging messages");
            return Err(error.caused_by(Cause::Unacknowledged));
        }
        if let Some(event) = self.delivery.oldest().filter(|_| self.delivery.is_echo_overdue(now)) {
            self.node.history.size_limit(Lane::Event).handle_lost(event.payload.len(), now);
            let message =
                "events are acknowledged but not passed on, so the broker seems to have denied reading or writing";
            self.handle_event_refused(LinkError::new(Kind::TopicDenied, message));
        }
        self.node.history.handle_lasted(now - self.began);
        self.report_problem();
        Ok(())
    }

    fn handle_event_refused(&mut self, refusal: LinkError) {
        self.delivery.handle_refused(Instant::now());
        self.set_refusal(&self.events_topic.clone(), Some(refusal));
    }

    fn set_refusal(&mut self, topic: &str, refusal: Option<LinkError>) {
        let topic = &self.node.topics.group_of(topic);
        let before = match refusal {
            Some(refusal) => self.refused.insert(topic.to_owned(), refusal.on_topic(topic)),
            None => self.refused.remove(topic),
        };
        if before.as_ref() != self.refused.get(topic) {
            self.report_problem();
        }
    }

    fn report_problem(&self) {
        let refusal = self.refused.get(&self.events_topic).or(self.refused.values().next());
        self.node.queue.set_problem(refusal.or(self.node.history.standing_problem()));
    }

    /// Tries refused state again, warns of an expiry, and says whether there are new credentials.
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
        Ok(self.node.dialer.has_new_credentials())
    }
}
