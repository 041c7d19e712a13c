//! The commands that have run, so that a repeat runs once even across the restart that it asked for.

use std::collections::VecDeque;

use linewatch_core::command::{Command, Permission, Reply, Request};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const MAX_ENTRIES: usize = 500;
/// This many roll-outs stay however many other commands follow, since the broker may deliver a queued one for months.
const MAX_ROLLOUTS: usize = 250;

/// The ids of the latest commands, with their replies.
#[derive(Debug, Serialize, Deserialize)]
pub struct Journal {
    format: u32,
    entries: VecDeque<Entry>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Entry {
    id: String,
    reply: Option<Reply>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rollout: Option<String>,
    /// That of a roll-out's command, since a name may be given twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    /// What it changes. A later change of the same thing may have undone it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    subject: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    update: Option<AwaitedUpdate>,
}

/// A system update whose end is the reply to a roll-out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct AwaitedUpdate {
    /// The updater's last step before it.
    pub after_step: u64,
    /// Whether it is a return to the other slot.
    pub is_rollback: bool,
}

impl Entry {
    fn has_succeeded(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.ok)
    }
}

/// The checksum of a command with its fields.
pub fn digest_of(command: &Command) -> String {
    openssl::sha::sha256(&crate::json(command)).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn subject_of(command: &Command) -> String {
    let subject = match command.permission() {
        _ if command.edits_config() => Permission::ApplyConfig,
        Permission::UpdateRollback => Permission::Update,
        other => other,
    };
    serde_json::json!(subject).as_str().unwrap_or_default().to_owned()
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
        self.push(Entry { id: id.to_owned(), ..Entry::default() });
    }

    /// The same, with what it takes to know a roll-out again.
    pub fn begin_request(&mut self, request: &Request, update: Option<AwaitedUpdate>) {
        let Request { id, rollout, command, .. } = request;
        let digest = rollout.as_ref().map(|_| digest_of(command));
        let subject = Some(subject_of(command));
        self.push(Entry { id: id.clone(), reply: None, rollout: rollout.clone(), digest, subject, update });
    }

    /// Notes that a queued roll-out has been refused, so that its next delivery is passed over.
    pub fn note_refusal(&mut self, id: &str, rollout: &str, reply: &Reply) {
        self.push(Entry {
            id: id.into(),
            rollout: Some(rollout.into()),
            reply: Some(reply.clone()),
            ..Entry::default()
        });
    }

    fn push(&mut self, entry: Entry) {
        self.entries.push_back(entry);
        if self.entries.len() > MAX_ENTRIES {
            let spares_rollouts = self.entries.iter().filter(|entry| entry.rollout.is_some()).count() <= MAX_ROLLOUTS;
            let oldest = self.entries.iter().position(|entry| entry.rollout.is_none() == spares_rollouts);
            self.entries.remove(oldest.unwrap_or(0));
        }
    }

    /// Takes back the note of a command that has changed nothing, so that it can run again.
    pub fn forget(&mut self, id: &str) {
        self.entries.retain(|entry| entry.id != id);
    }

    /// Whether a command with this id has begun.
    pub fn knows(&self, id: &str) -> bool {
        self.find(id).is_some()
    }

    /// The update that the command with this id has started.
    pub fn awaited_update(&self, id: &str) -> Option<AwaitedUpdate> {
        self.entries.iter().find(|entry| entry.id == id)?.update
    }

    /// Why the last attempt at a roll-out failed, unless any has succeeded.
    pub fn failure_of(&self, rollout: &str) -> Option<&str> {
        let mut attempts = self.entries.iter().filter(|entry| entry.rollout.as_deref() == Some(rollout));
        if attempts.clone().any(Entry::has_succeeded) {
            return None;
        }
        attempts.rfind(|entry| entry.reply.is_some())?.reply.as_ref()?.error.as_deref()
    }

    /// For a roll-out that is running or still holds, its reply if it has one. One that failed may be tried again.
    pub(super) fn find_rollout(&self, request: &Request) -> Option<Option<&Reply>> {
        let digest = request.rollout.as_ref().map(|_| digest_of(&request.command))?;
        let subject = Some(subject_of(&request.command));
        let is_this = |entry: &Entry| entry.rollout == request.rollout && entry.digest.as_ref() == Some(&digest);
        let decides = |entry: &&Entry| {
            entry.subject == subject && (entry.has_succeeded() || (entry.reply.is_none() && is_this(entry)))
        };
        self.entries.iter().rfind(decides).filter(|entry| is_this(entry)).map(|entry| entry.reply.as_ref())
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
