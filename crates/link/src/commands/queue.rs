//! The roll-outs that wait for a node that is offline. The broker keeps them, retained on the node's `command` topic.

use linewatch_core::command::Request;
use linewatch_core::time::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::MAX_COMMAND_BYTES;

const FORMAT: u32 = 1;
const MAX_REQUESTS: usize = 16;

/// One node's queue.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    format: u32,
    /// When it was last added to. A node whose clock is behind this cannot tell what has expired.
    pub time: Timestamp,
    /// Oldest first.
    pub queued: Vec<Queued>,
}

/// A request, which may be of a later release.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    /// The request's id.
    pub id: String,
    /// The roll-out's name.
    pub rollout: String,
    /// When it is no longer to run.
    pub expires: Timestamp,
    #[serde(flatten)]
    command: Map<String, Value>,
}

impl Queued {
    /// The request as it would have been sent.
    pub fn to_bytes(&self) -> Vec<u8> {
        crate::json(self)
    }
}

impl Default for Queue {
    fn default() -> Self {
        Self { format: FORMAT, time: Timestamp::default(), queued: Vec::new() }
    }
}

impl Queue {
    /// `None` for any other payload, such as a single command.
    pub fn from_bytes(payload: &[u8]) -> Option<Self> {
        let queue: Self = serde_json::from_slice(payload.get(..MAX_COMMAND_BYTES).unwrap_or(payload)).ok()?;
        let has_names = queue.queued.iter().all(|queued| super::is_id(&queued.id) && super::is_id(&queued.rollout));
        (queue.format == FORMAT && queue.queued.len() <= MAX_REQUESTS && has_names).then_some(queue)
    }

    /// The payload.
    pub fn to_bytes(&self) -> Vec<u8> {
        crate::json(self)
    }

    /// Adds a roll-out's request, in place of any earlier one of that roll-out.
    ///
    /// An expired one goes only to make room, since it tells the node what it has missed.
    pub fn push(&mut self, request: &Request, now: Timestamp) -> Result<(), String> {
        let new: Queued = serde_json::from_value(serde_json::json!(request)).map_err(|_| "it is no roll-out")?;
        self.queued.retain(|queued| queued.rollout != new.rollout);
        self.queued.push(new);
        self.time = now;
        while self.queued.len() > MAX_REQUESTS || self.to_bytes().len() > MAX_COMMAND_BYTES {
            let expired = self.queued.iter().position(|queued| queued.expires < now);
            let full = || format!("its queue is full: it takes {MAX_REQUESTS} roll-outs and {MAX_COMMAND_BYTES} bytes");
            self.queued.remove(expired.ok_or_else(full)?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::parse;

    #[test]
    fn a_queue_gives_its_requests_back_and_drops_only_expired_ones_to_make_room() {
        let request = |name: usize, year: u32| {
            let text = format!(
                r#"{{"id": "i", "rollout": "r{name}", "expires": "{year}-01-01T00:00:00Z", "command": "pause"}}"#
            );
            parse(text.as_bytes()).unwrap()
        };
        let now = Timestamp::from_unix_ms(1_700_000_000_000);
        let mut queue = Queue::default();
        for (name, year) in [(0, 2030), (99, 2020), (0, 2030)].into_iter().chain((1..16).map(|name| (name, 2030))) {
            queue.push(&request(name, year), now).unwrap();
        }
        let read = Queue::from_bytes(&queue.to_bytes()).unwrap();
        assert!(
            read.queued.iter().map(|queued| parse(&queued.to_bytes()).unwrap()).eq((0..16).map(|it| request(it, 2030)))
        );
        assert!(queue.push(&request(16, 2030), now).unwrap_err().contains("full"));
        assert_eq!(Queue::from_bytes(&read.queued[0].to_bytes()), None);
    }
}
