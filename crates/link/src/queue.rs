//! What waits for the connection apart from events, and the connection's health. Every part is bounded.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use linewatch_core::delivery::{LinkHealth, LinkProblem};
use linewatch_core::time::Timestamp;
use tokio::sync::Notify;

use crate::client::{LinkError, Message, Qos};

const MAX_LIVE: usize = 1024;
const MAX_LIVE_BYTES: usize = 4 << 20;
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
    /// The newest payload of each retained topic. Every connection sends them all.
    retained: BTreeMap<String, Bytes>,
    /// The retained topics that the broker does not have yet, in turn.
    unsent: VecDeque<String>,
    live: VecDeque<Message>,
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
            state.live.push_back(message);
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

    /// `unanswered` holds the replies that the broker may not have.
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
        self.health.connected = false;
        self.health.protocol = None;
    }

    pub fn reply_bytes(&self) -> usize {
        self.replies.iter().map(|reply| reply.payload.len()).sum()
    }

    pub fn next_live(&mut self) -> Option<Message> {
        self.live.pop_front().inspect(|message| self.live_bytes -= message.payload.len())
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
    }
}
