//! What waits for the connection apart from events, and the connection's health. Every part is bounded.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use linewatch_core::delivery::{LinkHealth, LinkProblem};
use linewatch_core::time::Timestamp;
use tokio::sync::Notify;

use crate::client::{LinkError, Message, Qos};

const MAX_LIVE: usize = 1024;
const MAX_LIVE_BYTES: usize = 4 << 20;
/// Detections that have waited this long are no longer live.
const MAX_LIVE_AGE: Duration = Duration::from_secs(2);
const MAX_REPLIES: usize = 256;
const MAX_LOGGED: usize = 32;

/// A picture may be what broke the connection, and sending it again would break every one after.
const MAX_RESENT_BYTES: usize = 10 * 1024;

#[derive(Default)]
pub struct PublishQueue {
    state: Mutex<QueueState>,
    /// Tells the connection that there is something to send.
    pub pushed: Notify,
    /// Tells the agent that the connection has come, gone or has a new problem.
    pub changed: Notify,
}

#[derive(Default)]
pub struct QueueState {
    pub health: LinkHealth,
    /// Whether other messages are giving way to events.
    pub is_behind: bool,
    /// Set when the link is stopping, and the events that have not been sent are left for the next start.
    pub holds_events: bool,
    /// While connected and with events on their way: the newest that the broker has accepted.
    pub backlog_after: Option<u64>,
    /// The newest payload of each retained topic. Every connection sends them all.
    retained: BTreeMap<String, Bytes>,
    /// The retained topics that the broker does not have yet, in turn.
    unsent: VecDeque<String>,
    live: VecDeque<(Instant, Message)>,
    live_bytes: usize,
    replies: VecDeque<Message>,
    /// The problems logged since the connection last had none.
    logged: VecDeque<String>,
}

impl PublishQueue {
    pub fn state(&self) -> MutexGuard<'_, QueueState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues a message by its kind: retained state, a reply that waits for a connection, or a live one that does not.
    pub fn push(&self, message: Message) {
        let mut state = self.state();
        if message.retain {
            if state.retained.insert(message.topic.clone(), message.payload.clone()) != Some(message.payload) {
                state.health.skipped_states += u64::from(state.unsent.contains(&message.topic));
                state.mark_unsent(&message.topic);
            }
        } else if message.qos == Qos::AtLeastOnce {
            state.replies.push_back(message);
            if state.replies.len() > MAX_REPLIES {
                state.replies.pop_front();
                state.health.dropped_live += 1;
            }
        } else if state.health.connected {
            state.live_bytes += message.payload.len();
            state.live.push_back((Instant::now(), message));
            while state.live.len() > MAX_LIVE || state.live_bytes > MAX_LIVE_BYTES {
                state.next_live();
                state.health.dropped_live += 1;
            }
        } else {
            state.health.dropped_live += 1;
        }
        self.pushed.notify_one();
    }

    /// Records what is wrong now. A problem is logged when it begins, not at every attempt.
    pub fn set_problem(&self, error: Option<&LinkError>) {
        let QueueState { health, logged, .. } = &mut *self.state();
        if health.problem.as_ref().map(|problem| &problem.message) == error.map(|error| &error.message) {
            return;
        }
        health.problem = error.map(|error| LinkProblem {
            kind: error.kind,
            message: error.message.clone(),
            since: Timestamp::now(),
        });
        if let Some(problem) = &health.problem {
            if !logged.contains(&problem.message) {
                tracing::warn!("MQTT: {}", problem.message);
                logged.push_front(problem.message.clone());
                logged.truncate(MAX_LOGGED);
            }
            health.last_problem = Some(problem.clone());
        } else {
            logged.clear();
        }
        self.changed.notify_one();
    }
}

impl QueueState {
    pub fn mark_unsent(&mut self, topic: &str) {
        if self.retained.contains_key(topic) && !self.unsent.iter().any(|unsent| unsent == topic) {
            self.unsent.push_back(topic.to_owned());
        }
    }

    /// Empties the retained topics that `is_obsolete` picks, so that the broker forgets them.
    pub fn clear_retained(&mut self, is_obsolete: impl Fn(&str) -> bool) {
        for (topic, payload) in
            self.retained.iter_mut().filter(|(topic, payload)| !payload.is_empty() && is_obsolete(topic))
        {
            payload.clear();
            self.unsent.push_back(topic.clone());
        }
    }

    pub fn handle_connected(&mut self) {
        self.unsent = self.retained.keys().cloned().collect();
        self.health.connected = true;
        self.health.connections += 1;
    }

    /// `unacknowledged` holds the replies that the broker may not have.
    pub fn handle_disconnected(&mut self, unacknowledged: impl DoubleEndedIterator<Item = Message>) {
        for reply in unacknowledged.rev() {
            if reply.payload.len() <= MAX_RESENT_BYTES {
                self.replies.push_front(reply);
            } else {
                self.health.dropped_live += 1;
            }
        }
        self.health.dropped_live += self.live.drain(..).len() as u64;
        self.live_bytes = 0;
        self.is_behind = false;
        self.backlog_after = None;
        self.health.connected = false;
        self.health.protocol = None;
    }

    pub fn reply_bytes(&self) -> usize {
        self.replies.iter().map(|reply| reply.payload.len()).sum()
    }

    pub fn next_live(&mut self) -> Option<Message> {
        let (_, message) = self.live.pop_front()?;
        self.live_bytes -= message.payload.len();
        Some(message)
    }

    /// Drops the detections that have waited too long, and says whether any are left.
    pub fn has_fresh_live(&mut self, now: Instant) -> bool {
        while self.live.front().is_some_and(|(queued, _)| now > *queued + MAX_LIVE_AGE) {
            self.next_live();
            self.health.dropped_live += 1;
        }
        !self.live.is_empty()
    }

    pub fn has_reliable(&self) -> bool {
        !self.replies.is_empty() || !self.unsent.is_empty()
    }

    /// A reply that need not give way to events. A large file must, and the reply that names it stays behind it.
    pub fn next_short_reply(&mut self) -> Option<Message> {
        let is_short = |index: usize| self.replies[index].payload.len() <= MAX_RESENT_BYTES;
        let index = (0..self.replies.len()).find(|&index| is_short(index) && is_short(index.saturating_sub(1)))?;
        self.replies.remove(index)
    }

    /// Counts the replies that no connection will send any more.
    pub fn handle_stopped(&mut self) {
        self.health.dropped_live += self.replies.drain(..).len() as u64;
    }

    pub fn next_reliable(&mut self) -> Option<Message> {
        self.replies.pop_front().or_else(|| {
            let topic = self.unsent.pop_front()?;
            let payload = self.retained.get(&topic).cloned().unwrap_or_default();
            if payload.is_empty() {
                self.retained.remove(&topic);
            }
            Some(Message::retained(topic, payload))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_connection_gets_the_state_and_the_replies_but_no_picture_or_old_frame() {
        let queue = PublishQueue::default();
        queue.state().handle_connected();
        queue.push(Message::retained("health", "old"));
        queue.push(Message::retained("health", "new"));
        assert_eq!(queue.state().next_reliable(), Some(Message::retained("health", "new")));
        (0..2000).for_each(|_| queue.push(Message::live("detections", "frame")));

        let mut state = queue.state();
        assert_eq!(state.health.dropped_live, 2000 - MAX_LIVE as u64);
        let unacknowledged = [Message::reliable("snapshot", vec![0; 100_000]), Message::reliable("reply", "ok")];
        state.handle_disconnected(unacknowledged.into_iter());
        state.handle_connected();
        let topics: Vec<_> = std::iter::from_fn(|| state.next_reliable()).map(|message| message.topic).collect();
        assert_eq!(topics, ["reply", "health"]);
        assert_eq!((state.next_live(), state.health.dropped_live), (None, 2001));
        assert_eq!(state.health.skipped_states, 1);
    }

    #[test]
    fn stale_detections_are_dropped_and_counted() {
        let queue = PublishQueue::default();
        queue.state().handle_connected();
        let before = Instant::now();
        queue.push(Message::live("detections", "frame"));
        let mut state = queue.state();
        assert!(state.has_fresh_live(before));
        assert!(!state.has_fresh_live(Instant::now() + 2 * MAX_LIVE_AGE));
        assert_eq!(state.health.dropped_live, 1);
    }

    #[test]
    fn a_reply_overtakes_a_picture_unless_it_names_it() {
        let queue = PublishQueue::default();
        queue.push(Message::reliable("snapshot", vec![0; 100_000]));
        queue.push(Message::reliable("reply", "the picture is on snapshot"));
        queue.push(Message::reliable("reply", "paused"));
        assert_eq!(queue.state().next_short_reply(), Some(Message::reliable("reply", "paused")));
        assert_eq!(queue.state().next_short_reply(), None);
    }
}
