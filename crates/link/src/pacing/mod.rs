//! Decides what goes next over one connection, so that events go first on any link. Pure.
//!
//! What has been written to the socket cannot be overtaken, and the socket, a modem and a proxy may each hold minutes
//! of it. So only the broker's answers show how full the link is: an acknowledgement for a message at QoS 1, and for
//! detections the answer to a ping that follows them.
//!
//! Events are *behind* while one is waiting to be sent, or an acknowledgement is late. Other messages then get only a
//! share of the bytes, which shrinks for as long as that lasts. Detections go only when no state is waiting.

#[cfg(test)]
mod tests;
mod window;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use self::window::{Answer, Window};

/// The bytes that others may send for each byte of events, when those have just fallen behind.
const FIRST_SHARE: f64 = 0.2;
/// The share is half of that after this time, a third after twice the time, and so on.
const SHARE_HALVED_AFTER: Duration = Duration::from_secs(2);
/// Health is never stopped altogether, since it is what reports the backlog.
const LEAST_SHARE: f64 = 0.01;
/// The most that the share can be saved up or overdrawn.
const MAX_CREDIT_BYTES: f64 = 8192.0;

/// State that has waited this long is being thinned, so detections pause altogether.
const MAX_STATE_WAIT: Duration = Duration::from_secs(1);
const LIVE_PAUSE: Duration = Duration::from_secs(5);

/// The round trip of a longer state message is mostly its own time on the wire.
const SHORT_MESSAGE_BYTES: usize = 1024;

/// Detections share a ping for this long, unless their window is full.
const PING_INTERVAL: Duration = Duration::from_millis(200);

/// After this wait for an acknowledgement, a ping asks whether the broker has read the message.
const PROBE_AFTER: Duration = Duration::from_secs(2);
/// The longest wait for an acknowledgement if that ping is not answered either.
const MAX_ACK_WAIT: Duration = Duration::from_secs(300);

/// Long enough for the retained state to be sent, which comes first on each connection.
const MAX_ONE_AT_A_TIME: Duration = Duration::from_secs(3);

/// The kinds of message, from the one that gives way last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Event,
    /// Everything else at QoS 1: health, counts, replies and files.
    State,
    /// Detections, at QoS 0.
    Live,
}

/// Which lanes have a message to send.
#[derive(Debug, Clone, Copy)]
pub struct Waiting {
    pub event: bool,
    pub state: bool,
    pub live: bool,
}

/// A message that has not been acknowledged.
struct Flight {
    id: u16,
    lane: Lane,
    bytes: usize,
    sent: Instant,
    was_alone: bool,
    was_busy: bool,
}

/// Detections that one ping confirms.
struct Batch {
    began: Instant,
    messages: usize,
    largest_bytes: usize,
    was_alone: bool,
    was_busy: bool,
    ping: Option<Ping>,
}

#[derive(Clone, Copy)]
struct Ping {
    number: u64,
    sent: Instant,
}

/// What is known of the oldest message in flight.
#[derive(Clone, Copy)]
enum Oldest {
    Since(Instant),
    Probed(Ping),
    /// The broker had read it by this time.
    Read(Instant),
}

#[derive(Default)]
pub struct Pacer {
    reliable: Window,
    flights: VecDeque<Flight>,
    oldest: Option<Oldest>,
    live: Window,
    batches: VecDeque<Batch>,
    last_ping: Option<Instant>,
    behind_since: Option<Instant>,
    state_waiting_since: Option<Instant>,
    live_paused_until: Option<Instant>,
    /// Others may send while events are behind, as long as this is not negative.
    credit_bytes: f64,
    one_at_a_time: Option<OneAtATime>,
}

/// Messages go singly until one of this size has been acknowledged, or until this time.
#[derive(Clone, Copy)]
struct OneAtATime {
    bytes: usize,
    until: Instant,
}

impl Pacer {
    /// For a connection after one that may have ended on a message of this size. A broker that hangs up can take the
    /// acknowledgements of earlier messages with it, so only a message that travels alone is sure to get the blame.
    pub fn one_at_a_time(bytes: usize, now: Instant) -> Self {
        Self { one_at_a_time: Some(OneAtATime { bytes, until: now + MAX_ONE_AT_A_TIME }), ..Self::default() }
    }

    /// The lane to send from now. `has_slot` says whether the broker's receive maximum allows a message at QoS 1.
    pub fn next_lane(&mut self, waiting: Waiting, has_slot: bool, now: Instant) -> Option<Lane> {
        self.one_at_a_time.take_if(|single| now >= single.until);
        let is_late = self.flights.front().is_some_and(|flight| self.reliable.is_late(now - flight.sent));
        let is_behind = waiting.event || is_late;
        self.behind_since = is_behind.then(|| self.behind_since.unwrap_or(now));
        self.state_waiting_since = waiting.state.then(|| self.state_waiting_since.unwrap_or(now));
        if self.state_waiting_since.is_some_and(|since| now > since + MAX_STATE_WAIT) {
            self.live_paused_until = Some(now + LIVE_PAUSE);
        }
        let state_needs_link = waiting.state || self.live_paused_until.is_some_and(|until| now < until);
        if self.one_at_a_time.is_some() && !(self.flights.is_empty() && self.batches.is_empty()) {
            return None;
        }
        let has_window = has_slot && self.reliable.has_room(self.flights.len());
        let has_credit = self.credit_bytes >= 0.0;
        let may_send_live = if is_behind { has_credit } else { self.has_live_window(now) };
        if waiting.state && has_window && (has_credit || !is_behind) {
            Some(Lane::State)
        } else if waiting.live && !state_needs_link && may_send_live {
            Some(Lane::Live)
        } else {
            (waiting.event && has_window).then_some(Lane::Event)
        }
    }

    pub fn is_behind(&self) -> bool {
        self.behind_since.is_some()
    }

    pub fn handle_sent(&mut self, lane: Lane, id: u16, bytes: usize, now: Instant) {
        let was_alone = self.flights.is_empty() && self.batches.is_empty();
        if lane != Lane::Event && self.is_behind() {
            self.add_credit(-(bytes as f64));
        }
        if lane == Lane::Live {
            let was_busy = !self.live.has_room(2 * (self.unconfirmed() + 1));
            match self.batches.back_mut().filter(|batch| batch.ping.is_none()) {
                Some(batch) => {
                    batch.messages += 1;
                    batch.largest_bytes = batch.largest_bytes.max(bytes);
                    batch.was_alone = false;
                    batch.was_busy = was_busy;
                }
                None => {
                    let batch =
                        Batch { began: now, messages: 1, largest_bytes: bytes, was_alone, was_busy, ping: None };
                    self.batches.push_back(batch);
                }
            }
        } else {
            let was_alone = was_alone && (lane == Lane::Event || bytes <= SHORT_MESSAGE_BYTES);
            let was_busy = !self.reliable.has_room(2 * (self.flights.len() + 1));
            self.flights.push_back(Flight { id, lane, bytes, sent: now, was_alone, was_busy });
            self.oldest.get_or_insert(Oldest::Since(now));
        }
    }

    pub fn handle_acknowledged(&mut self, id: u16, now: Instant) {
        let unanswered = self.flights.len();
        let Some(index) = self.flights.iter().position(|flight| flight.id == id) else { return };
        let Some(Flight { lane, bytes, sent, was_alone, was_busy, .. }) = self.flights.remove(index) else { return };
        self.reliable.handle_answer(Answer { round_trip: now - sent, messages: 1, unanswered, was_alone, was_busy });
        self.one_at_a_time.take_if(|single| bytes >= single.bytes);
        if index == 0 {
            self.oldest = self.flights.front().map(|_| Oldest::Since(now));
        }
        if let Some(since) = self.behind_since.filter(|_| lane == Lane::Event) {
            let share = FIRST_SHARE / (1.0 + (now - since).div_duration_f64(SHARE_HALVED_AFTER));
            self.add_credit(bytes as f64 * share.max(LEAST_SHARE));
        }
    }

    pub fn wants_ping(&self, now: Instant) -> bool {
        let is_due = self.last_ping.is_none_or(|last| now >= last + PING_INTERVAL);
        let has_open_batch = self.batches.back().is_some_and(|batch| batch.ping.is_none());
        let needs_probe = matches!(self.oldest, Some(Oldest::Since(since)) if now >= since + PROBE_AFTER);
        needs_probe || (has_open_batch && (is_due || !self.live.has_room(self.unconfirmed())))
    }

    pub fn handle_pinged(&mut self, number: u64, now: Instant) {
        let ping = Ping { number, sent: now };
        self.last_ping = Some(now);
        if let Some(batch) = self.batches.back_mut() {
            batch.ping.get_or_insert(ping);
        }
        if matches!(self.oldest, Some(Oldest::Since(since)) if now >= since + PROBE_AFTER) {
            self.oldest = Some(Oldest::Probed(ping));
        }
    }

    /// Gives the size of the largest detections that the answer confirms, or 0.
    pub fn handle_pong(&mut self, number: u64, now: Instant) -> usize {
        if matches!(self.oldest, Some(Oldest::Probed(ping)) if ping.number <= number) {
            self.oldest = Some(Oldest::Read(now));
        }
        let mut confirmed_bytes = 0;
        while let Some(&Batch { ping: Some(ping), messages, largest_bytes, was_alone, was_busy, .. }) =
            self.batches.front()
            && ping.number <= number
        {
            let unanswered = self.unconfirmed();
            self.live.handle_answer(Answer { round_trip: now - ping.sent, messages, unanswered, was_alone, was_busy });
            self.batches.pop_front();
            confirmed_bytes = confirmed_bytes.max(largest_bytes);
        }
        confirmed_bytes
    }

    /// Whether the broker has had a message for longer than `patience`. Time spent on a slow link does not count.
    pub fn is_ack_overdue(&self, patience: Duration, now: Instant) -> bool {
        match self.oldest {
            Some(Oldest::Read(since)) => now >= since + patience.max(4 * self.reliable.base()),
            Some(Oldest::Probed(ping)) => now >= ping.sent + MAX_ACK_WAIT,
            Some(Oldest::Since(_)) | None => false,
        }
    }

    /// If the connection has just ended, the messages that the broker may have ended it on, with their sizes.
    pub fn suspects(&self) -> Vec<(Lane, usize)> {
        let flight = self.flights.front();
        let batch = self.batches.front().filter(|batch| flight.is_none_or(|flight| batch.began <= flight.sent));
        let live = batch.map(|batch| (Lane::Live, batch.largest_bytes));
        flight.map(|flight| (flight.lane, flight.bytes)).into_iter().chain(live).collect()
    }

    pub fn largest_unanswered_bytes(&self) -> usize {
        let live = self.batches.iter().map(|batch| batch.largest_bytes);
        self.flights.iter().map(|flight| flight.bytes).chain(live).max().unwrap_or(0)
    }

    fn has_live_window(&self, now: Instant) -> bool {
        let oldest_ping = self.batches.front().and_then(|batch| batch.ping);
        self.live.has_room(self.unconfirmed()) && !oldest_ping.is_some_and(|ping| self.live.is_late(now - ping.sent))
    }

    fn unconfirmed(&self) -> usize {
        self.batches.iter().map(|batch| batch.messages).sum()
    }

    fn add_credit(&mut self, bytes: f64) {
        self.credit_bytes = (self.credit_bytes + bytes).clamp(-MAX_CREDIT_BYTES, MAX_CREDIT_BYTES);
    }
}
