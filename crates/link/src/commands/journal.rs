//! The commands that have run, so that a repeat runs once even across the restart that it asked for.

use std::collections::VecDeque;

use linewatch_core::command::Reply;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const MAX_ENTRIES: usize = 500;

/// The ids of the latest commands, with their replies.
#[derive(Debug, Serialize, Deserialize)]
pub struct Journal {
    format: u32,
    entries: VecDeque<Entry>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    id: String,
    reply: Option<Reply>,
}

impl Default for Journal {
    fn default() -> Self {
        Self { format: FORMAT, entries: VecDeque::new() }
    }
}

impl Journal {
    /// Reads what [`Journal::to_bytes`] gave. Anything else gives an empty journal.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).ok().filter(|journal: &Self| journal.format == FORMAT).unwrap_or_default()
    }

    /// The stored form.
    pub fn to_bytes(&self) -> Vec<u8> {
        crate::json(self)
    }

    /// Notes that a command is about to run.
    pub fn begin(&mut self, id: &str) {
        self.entries.push_back(Entry { id: id.to_owned(), reply: None });
        if self.entries.len() > MAX_ENTRIES {
            self.entries.pop_front();
        }
    }

    /// Notes how a command ended.
    pub fn finish(&mut self, reply: &Reply) {
        if let Some(entry) = self.entries.iter_mut().find(|entry| Some(&entry.id) == reply.id.as_ref()) {
            entry.reply = Some(reply.clone());
        }
    }

    /// The ids of the commands that have begun and not ended.
    pub fn unfinished(&self) -> Vec<String> {
        self.entries.iter().filter(|entry| entry.reply.is_none()).map(|entry| entry.id.clone()).collect()
    }

    /// For a known id, its reply if it has one.
    pub(super) fn find(&self, id: &str) -> Option<Option<&Reply>> {
        self.entries.iter().find(|entry| entry.id == id).map(|entry| entry.reply.as_ref())
    }
}
