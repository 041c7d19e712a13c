//! Which of the outbox's events are on their way over one connection, and which the broker has accepted. Pure.
//!
//! An MQTT 3.1.1 broker acknowledges even what its access list denies. There the node subscribes to its own events, and
//! takes one as accepted only when it has also come back.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use linewatch_core::delivery::QueuedEvent;

/// How long after its acknowledgement an event may take to come back.
const ECHO_TIMEOUT: Duration = Duration::from_secs(3);

/// The wait after a refusal doubles between these.
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(10);

/// The most events that are sent and not yet accepted.
const MAX_SENT: usize = 400;

/// An event that has been objected to this often may be at fault itself.
const MAX_OBJECTIONS: u32 = 5;

struct Sent {
    id: u16,
    event: QueuedEvent,
    acknowledged: Option<Instant>,
    echoed: bool,
}

pub struct Accepted {
    /// The number of the newest.
    pub through: u64,
    pub largest_bytes: usize,
}

pub struct Delivery {
    needs_echo: bool,
    sent: VecDeque<Sent>,
    /// After a refusal: when to try again, with one event, and how long that wait is.
    backoff: Option<(Instant, Duration)>,
    /// The objections since an event was last accepted.
    objections: u32,
    /// The event that is to go as a report of its loss.
    given_up: Option<u64>,
}

impl Delivery {
    pub fn new(needs_echo: bool) -> Self {
        Self { needs_echo, sent: VecDeque::new(), backoff: None, objections: 0, given_up: None }
    }

    /// If another event may be sent now, the number that it must be above.
    pub fn wanted_after(&self, now: Instant) -> Option<u64> {
        let is_open =
            self.backoff.map_or(self.sent.len() < MAX_SENT, |(until, _)| now >= until && self.sent.is_empty());
        is_open.then(|| self.sent.back().map_or(0, |sent| sent.event.seq))
    }

    pub fn is_idle(&self) -> bool {
        self.sent.is_empty()
    }

    /// The oldest event that is on its way.
    pub fn oldest(&self) -> Option<&QueuedEvent> {
        self.sent.front().map(|sent| &sent.event)
    }

    /// Whether events are held back after a refusal.
    pub fn is_backing_off(&self) -> bool {
        self.backoff.is_some()
    }

    pub fn handle_sent(&mut self, id: u16, event: QueuedEvent) {
        self.sent.push_back(Sent { id, event, acknowledged: None, echoed: !self.needs_echo });
    }

    /// Gives the event that the acknowledgement was for, if any.
    pub fn handle_acknowledged(&mut self, id: u16, now: Instant) -> Option<&QueuedEvent> {
        let sent = self.sent.iter_mut().find(|sent| sent.id == id && sent.acknowledged.is_none())?;
        sent.acknowledged = Some(now);
        Some(&sent.event)
    }

    pub fn handle_echo(&mut self, payload: &[u8]) {
        if let Some(sent) = self.sent.iter_mut().find(|sent| !sent.echoed && *sent.event.payload == *payload) {
            sent.echoed = true;
        }
    }

    /// Forgets all that is on its way, so that sending begins again with the oldest event, after a wait.
    pub fn handle_refused(&mut self, now: Instant) {
        let wait = self.backoff.map_or(FIRST_BACKOFF, |(_, wait)| (wait * 2).min(MAX_BACKOFF));
        self.backoff = Some((now + wait, wait));
        self.sent.clear();
        self.given_up = None;
    }

    /// A refusal that may concern only this event. If it persists, a report of the loss follows it at once. A broker
    /// that refuses everything refuses that too, and then the event itself is tried again.
    pub fn handle_objection(&mut self, seq: u64, now: Instant) {
        let was_report = self.is_given_up(seq);
        self.objections += 1;
        self.handle_refused(now);
        if self.objections >= MAX_OBJECTIONS && !was_report {
            self.given_up = Some(seq);
            self.backoff = self.backoff.map(|(_, wait)| (now, wait));
        }
    }

    pub fn is_given_up(&self, seq: u64) -> bool {
        self.given_up == Some(seq)
    }

    /// Sends nothing for the longest wait, and then one event.
    pub fn back_off_fully(&mut self, now: Instant) {
        self.backoff = Some((now + MAX_BACKOFF, MAX_BACKOFF));
    }

    pub fn is_echo_overdue(&self, now: Instant) -> bool {
        self.sent.front().and_then(|sent| sent.acknowledged).is_some_and(|since| now >= since + ECHO_TIMEOUT)
    }

    /// The events that have now been accepted with all before them.
    pub fn poll_accepted(&mut self) -> Option<Accepted> {
        let count = self.sent.iter().take_while(|sent| sent.acknowledged.is_some() && sent.echoed).count();
        let largest_bytes = self.sent.iter().take(count).map(|sent| sent.event.payload.len()).max()?;
        let newest = self.sent.drain(..count).next_back()?;
        self.backoff = None;
        self.objections = 0;
        Some(Accepted { through: newest.event.seq, largest_bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_given_up_only_right_after_the_broker_has_again_objected_to_it() {
        let now = Instant::now();
        let mut delivery = Delivery::new(false);
        let given_up = [(); 8].map(|()| {
            delivery.handle_objection(7, now);
            assert_eq!(delivery.wanted_after(now).is_some(), delivery.is_given_up(7));
            delivery.is_given_up(7)
        });
        assert_eq!(given_up, [false, false, false, false, true, false, true, false]);
    }

    #[test]
    fn an_event_is_accepted_only_with_all_before_it_whatever_the_order_of_answers() {
        let now = Instant::now();
        for seed in 0..100 {
            let mut delivery = Delivery::new(true);
            let mut answers: Vec<(u8, bool)> = (1..=9).flat_map(|seq| [(seq, true), (seq, false)]).collect();
            for seq in 1..=9 {
                assert_eq!(delivery.wanted_after(now), Some(u64::from(seq) - 1));
                delivery.handle_sent(seq.into(), QueuedEvent { seq: seq.into(), payload: [seq].into() });
            }
            fastrand::Rng::with_seed(seed).shuffle(&mut answers);
            let mut accepted = 0;
            while let Some((seq, is_echo)) = answers.pop() {
                if is_echo {
                    delivery.handle_echo(&[seq])
                } else {
                    assert!(delivery.handle_acknowledged(seq.into(), now).is_some())
                }
                accepted = delivery.poll_accepted().map_or(accepted, |events| events.through);
                assert_eq!(accepted + 1, answers.iter().map(|(seq, _)| u64::from(*seq)).min().unwrap_or(10));
            }
        }
    }
}
