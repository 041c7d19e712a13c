//! What waits for the connection apart from events, and the connection's health. Every part is bounded.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use linewatch_core::delivery::{LinkHealth, LinkProblem};
use linewatch_core::time::Timestamp;
use tokio::sync::Notify;

use crate::client::{LinkError, Message};

const MAX_LIVE: usize = 1024;
const MAX_LIVE_BYTES: usize = 4 << 20;
const MAX_REPLIES: usize = 256;
const MAX_LOGGED: usize = 32;

/// A picture may be what broke the connection, and sending it again would break every one after.
const MAX_RESENT_BYTES: usize = 10 * 1024;

#[derive(Default)]
pub struct Mailbox {
    contents: Mutex<Contents>,
    /// Tells the connection that there is something to send.
    pub posted: Notify,
    /// Tells the agent that the connection has come, gone or has a new problem.
    pub changed: Notify,
}

#[derive(Default)]
pub struct Contents {
    pub health: LinkHealth,
    /// The newest payload of each retained topic. Every connection sends them all.
    retained: BTreeMap<String, Bytes>,
    /// The retained topics that the broker does not have yet, in turn.
    stale: VecDeque<String>,
    live: VecDeque<Message>,
    live_bytes: usize,
    replies: VecDeque<Message>,
    /// The problems logged since all was last well.
    logged: VecDeque<String>,
}

impl Mailbox {
    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Files a message by its kind: retained state, a reply that waits for a connection, or a live one that does not.
    pub fn post(&self, message: Message) {
        let mut contents = self.contents();
        if message.retain {
            if contents.retained.insert(message.topic.clone(), message.payload.clone()) != Some(message.payload) {
                contents.mark_stale(&message.topic);
            }
        } else if message.acknowledged {
            contents.replies.push_back(message);
            if contents.replies.len() > MAX_REPLIES {
                contents.replies.pop_front();
                contents.health.dropped_live += 1;
            }
        } else if contents.health.connected {
            contents.live_bytes += message.payload.len();
            contents.live.push_back(message);
            while contents.live.len() > MAX_LIVE || contents.live_bytes > MAX_LIVE_BYTES {
                contents.next_live();
                contents.health.dropped_live += 1;
            }
        } else {
            contents.health.dropped_live += 1;
        }
        self.posted.notify_one();
    }

    /// Records what is wrong now. A problem is logged when it begins, not at every attempt.
    pub fn set_problem(&self, fault: Option<&LinkError>) {
        let Contents { health, logged, .. } = &mut *self.contents();
        if health.problem.as_ref().map(|problem| &problem.message) == fault.map(|fault| &fault.message) {
            return;
        }
        health.problem = fault.map(|fault| LinkProblem {
            kind: fault.kind,
            message: fault.message.clone(),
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

impl Contents {
    pub fn mark_stale(&mut self, topic: &str) {
        if self.retained.contains_key(topic) && !self.stale.iter().any(|stale| stale == topic) {
            self.stale.push_back(topic.to_owned());
        }
    }

    /// Empties the retained topics that `is_obsolete` picks, so that the broker forgets them.
    pub fn clear_retained(&mut self, is_obsolete: impl Fn(&str) -> bool) {
        for (topic, payload) in
            self.retained.iter_mut().filter(|(topic, payload)| !payload.is_empty() && is_obsolete(topic))
        {
            payload.clear();
            self.stale.push_back(topic.clone());
        }
    }

    pub fn handle_connected(&mut self) {
        self.stale = self.retained.keys().cloned().collect();
        self.health.connected = true;
        self.health.connections += 1;
    }

    /// `unanswered` holds the replies that the broker may not have.
    pub fn handle_disconnected(&mut self, unanswered: impl DoubleEndedIterator<Item = Message>) {
        for reply in unanswered.rev() {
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
            let topic = self.stale.pop_front()?;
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
        let mailbox = Mailbox::default();
        mailbox.contents().handle_connected();
        mailbox.post(Message::retained("health", "old"));
        mailbox.post(Message::retained("health", "new"));
        assert_eq!(mailbox.contents().next_reliable(), Some(Message::retained("health", "new")));
        (0..2000).for_each(|_| mailbox.post(Message::live("detections", "frame")));

        let mut contents = mailbox.contents();
        assert_eq!(contents.health.dropped_live, 2000 - MAX_LIVE as u64);
        let unanswered = [Message::reliable("snapshot", vec![0; 100_000]), Message::reliable("reply", "ok")];
        contents.handle_disconnected(unanswered.into_iter());
        contents.handle_connected();
        let topics: Vec<_> = std::iter::from_fn(|| contents.next_reliable()).map(|message| message.topic).collect();
        assert_eq!(topics, ["reply", "health"]);
        assert_eq!((contents.next_live(), contents.health.dropped_live), (None, 2001));
    }
}
