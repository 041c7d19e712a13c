//! Events and counters on disk: the outbox.
//!
//! One thread does all the disk's work, so no caller ever waits for flash. It numbers events in batches, commits each
//! batch with the counters that it changes, and only then offers it to the link.

mod chunk;
mod disk;
mod ledger;
mod overlay;
mod queue;
#[cfg(test)]
mod tests;
mod writer;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_core::counts::Totals;
use linewatch_core::delivery::{Outbox, OutboxHealth};
use linewatch_core::event::{Event, NewEvent};

use crate::queue::Queue;
use crate::writer::Writer;

/// Told the totals once the store is open, and each batch with the new totals once it is committed.
pub type OnCommit = Box<dyn Fn(Vec<Event>, Arc<Totals>) + Send>;

/// Why the store could not be opened. A full disk or a corrupt file is survived, so neither is among the causes.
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
    lock: File,
}

impl Store {
    /// Opens or creates the store in `folder`. `boot_id` goes into every event.
    pub fn open(folder: &Path, limits: OutboxConfig, boot_id: &str, on_commit: OnCommit) -> Result<Self, OpenError> {
        let unusable = |cause: String| OpenError::Unusable { folder: folder.to_owned(), cause };
        let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder)).map_err(|e| unusable(e.to_string()))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(OpenError::InUse(folder.to_owned()));
        }
        let queue = Arc::new(Queue::default());
        let writer = Writer::open(folder, limits, boot_id, queue.clone(), on_commit).map_err(unusable)?;
        let writer = thread::Builder::new().name("store".into()).spawn(move || writer.run());
        let writer = writer.map_err(|error| unusable(error.to_string()))?;
        Ok(Self { queue, writer: Mutex::new(Some(writer)), lock })
    }

    /// Changes the cap and the commit interval, without reading the outbox again. Never blocks.
    pub fn set_limits(&self, limits: OutboxConfig) {
        self.queue.set_limits(limits);
    }

    /// Adds an event to the next batch. Never blocks: if the disk has stalled, the event is counted and reported lost.
    pub fn record(&self, event: NewEvent, clock_synchronised: bool) {
        self.queue.record(event, clock_synchronised);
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
        let _ = self.lock.unlock();
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
