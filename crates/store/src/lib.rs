//! Events and counters on disk: the outbox.
//!
//! One thread does all the disk's work, so no caller ever waits for flash. It numbers events in batches, commits each
//! batch with the counters that it changes, and only then offers it to the link.

mod chunk;
mod copy;
mod disk;
mod ledger;
mod outage;
mod overlay;
mod periods;
mod queue;
mod recovery;
mod salvage;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use linewatch_core::alarm::RaisedAlarm;
use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_core::context::{Context, ContextChanges, ContextError};
use linewatch_core::counts::Totals;
use linewatch_core::delivery::{Outbox, OutboxHealth};
use linewatch_core::event::{Event, NewEvent};
use linewatch_core::history::Archive;

pub use crate::periods::{CameraTick, OpenPeriod, OpenPeriods, Tick};
use crate::queue::Queue;
use crate::writer::Writer;

/// Told the totals once the store is open, and each batch once it is committed or held in memory. The totals are always
/// ones that a restart would find.
pub type OnCommit = Box<dyn Fn(Vec<Event>, Arc<Totals>) + Send>;

/// What [`OnCommit`] is told, with the totals of the running periods.
pub struct Commit {
    /// The events that are new.
    pub events: Vec<Event>,
    /// The lifetime totals.
    pub totals: Arc<Totals>,
    /// Those of this hour and this shift, from the same commit.
    pub periods: Arc<OpenPeriods>,
}

/// Who is told of the store's work, on its thread.
pub struct Listeners {
    /// Is called as an [`OnCommit`] is.
    pub on_commit: Box<dyn Fn(Commit) + Send>,
    /// Is given every event, also those that an earlier run had not got to it.
    pub archive: Option<Arc<dyn Archive>>,
}

/// Told how [`Store::record_durably`] ended.
pub type OnDurable = Box<dyn FnOnce(Result<(), NotDurable>) + Send>;

/// Why an event was refused. It has had no effect.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NotDurable {
    /// The disk is full, read-only or failing.
    #[error("the outbox cannot be written: {0}")]
    Failing(String),
    /// The disk has stalled, or has yet to take an earlier such event.
    #[error("the disk has not finished an earlier write")]
    Busy,
    /// The store has been closed.
    #[error("the service is stopping")]
    Closed,
}

/// Whether an error comes of a full or read-only disk, which the store outlasts, and not of a wrong path or owner.
pub fn is_disk_unwritable(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ReadOnlyFilesystem | ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Why the store could not be opened. A full or read-only disk and a corrupt file are survived, so they are no cause.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Another process has the folder.
    #[error("another Linewatch is using the state folder {}", .0.display())]
    InUse(PathBuf),
    /// The folder or the outbox in it cannot be read.
    #[error("cannot use the state folder {}: {cause}", folder.display())]
    Unusable {
        /// The folder.
        folder: PathBuf,
        /// What went wrong.
        cause: String,
    },
}

/// The store. Dropping it [closes](Self::close) it.
pub struct Store {
    queue: Arc<Queue>,
    writer: Mutex<Option<JoinHandle<()>>>,
    /// Absent if the disk would not take the folder.
    lock: Option<File>,
    alarms_at_opening: BTreeMap<String, RaisedAlarm>,
}

impl Store {
    /// Opens or creates the store in `folder`. `boot_id` goes into every event.
    pub fn open(folder: &Path, limits: OutboxConfig, boot_id: &str, on_commit: OnCommit) -> Result<Self, OpenError> {
        let on_commit = Box::new(move |commit: Commit| on_commit(commit.events, commit.totals));
        Self::open_with(folder, limits, boot_id, Listeners { on_commit, archive: None })
    }

    /// Like [`Self::open`], for a caller that wants more than the events and lifetime totals.
    pub fn open_with(
        folder: &Path,
        limits: OutboxConfig,
        boot_id: &str,
        listeners: Listeners,
    ) -> Result<Self, OpenError> {
        let unusable = |cause: io::Error| OpenError::Unusable { folder: folder.to_owned(), cause: cause.to_string() };
        let lock = match File::open(folder).or_else(|_| fs::create_dir_all(folder).and_then(|()| File::open(folder))) {
            Err(error) if is_disk_unwritable(&error) => None,
            opened => Some(opened.map_err(unusable)?),
        };
        if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock) {
            return Err(OpenError::InUse(folder.to_owned()));
        }
        let queue = Arc::new(Queue::default());
        let writer = Writer::open(folder, limits, boot_id, queue.clone(), listeners).map_err(unusable)?;
        let alarms_at_opening = writer.raised_alarms();
        let writer = thread::Builder::new().name("store".into()).spawn(move || writer.run());
        let writer = writer.map_err(unusable)?;
        Ok(Self { queue, writer: Mutex::new(Some(writer)), lock, alarms_at_opening })
    }

    /// The process alarms that earlier runs raised and did not clear, by key.
    pub fn alarms_at_opening(&self) -> &BTreeMap<String, RaisedAlarm> {
        &self.alarms_at_opening
    }

    /// Changes the cap and the commit interval, without reading the outbox again. Never blocks.
    pub fn set_limits(&self, limits: OutboxConfig) {
        self.queue.set_limits(limits);
    }

    /// Adds an event to the next batch. Never blocks: if the disk has stalled, the event is counted and reported lost.
    pub fn record(&self, event: NewEvent, clock_synchronised: bool) {
        self.queue.record(event, clock_synchronised);
    }

    /// Commits an event at once, in its place among the others, or else refuses it. Never blocks: `done` is called
    /// when the disk has answered, which is mostly on the store's thread.
    pub fn record_durably(&self, event: NewEvent, clock_synchronised: bool, done: OnDurable) {
        self.queue.request(event, clock_synchronised, done);
    }

    /// Gives the time, about once a second, so that hours and shifts open and close. Never blocks.
    pub fn tick(&self, tick: Tick) {
        self.queue.tick(tick);
    }

    /// What events are being stamped with.
    pub fn context(&self) -> Context {
        self.queue.context()
    }

    /// Changes some keys for the events that are recorded from now on. Never blocks.
    ///
    /// The next commit saves it. If there is none, it is saved by itself, at most twice a minute.
    pub fn change_context(&self, changes: &ContextChanges) -> Result<(), ContextError> {
        self.queue.change_context(changes)
    }

    /// When the oldest event that a crash would lose was recorded: one that waits for a commit, is being written, or is
    /// held in memory because the disk fails. `None` if the disk has them all. Never blocks.
    pub fn oldest_uncommitted(&self) -> Option<Instant> {
        self.queue.oldest_uncommitted()
    }

    /// Commits what has been recorded now, and blocks until that is done.
    pub fn flush(&self) {
        self.queue.flush();
    }

    /// The committed events, for the link.
    pub fn outbox(&self) -> Arc<dyn Outbox> {
        self.queue.clone()
    }

    /// The state of the outbox.
    pub fn health(&self) -> OutboxHealth {
        self.queue.health()
    }

    /// Commits what is waiting, blocks until that is done, and frees the folder. Later events are not stored.
    pub fn close(&self) {
        self.queue.close();
        let writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner).take();
        if writer.is_some_and(|writer| writer.join().is_err()) {
            tracing::error!("the store's thread failed");
        }
        // A child between fork and exec shares the descriptor, so closing it would not be enough.
        let _ = self.lock.as_ref().map(File::unlock);
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
