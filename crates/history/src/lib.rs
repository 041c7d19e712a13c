//! What happened and when, in SQLite: events, totals by minute, gaps and health readings.
//!
//! One thread has the database. It takes events from the store into a transaction that stays open for a minute, which
//! spares the flash, and answers questions inside that transaction, so that they see the newest events too. The store
//! keeps an event until the transaction has been committed, so a power cut loses none.

mod database;
mod inbox;
#[cfg(test)]
mod tests;
mod writer;

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use linewatch_core::config::history::HistoryConfig;
use linewatch_core::health::Health;
use linewatch_core::history::{
    Archive, EventQuery, Extent, Filter, HistoryError, HistoryReader, PeriodReport, Reading, StoredEvent,
};
use linewatch_core::time::Timestamp;

use crate::database::{Database, Fault};
use crate::inbox::Inbox;
use crate::writer::{Job, Writer};

/// The database's name in the state folder.
pub const FILE: &str = "history.sqlite";

/// The most questions that wait.
const MAX_JOBS: usize = 32;
/// How long a question waits for its turn and its answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a stop waits for the last commit. What that lacks comes from the store at the next start.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// The history. Dropping it without [`Self::close`] leaves the file as a crash would.
pub struct History {
    inbox: Arc<Inbox>,
    jobs: SyncSender<Job>,
}

impl History {
    /// Starts its thread. The file is opened once a store has come to [`Self::archive`], and so has locked `folder`.
    pub fn start(folder: &Path, limits: HistoryConfig) -> io::Result<Self> {
        let inbox = Arc::new(Inbox::new(limits));
        let (jobs, waiting) = mpsc::sync_channel(MAX_JOBS);
        let writer = Writer::new(folder, inbox.clone());
        thread::Builder::new().name("history".into()).spawn(move || writer.run(waiting))?;
        Ok(Self { inbox, jobs })
    }

    /// Where the store is to hand its events.
    pub fn archive(&self) -> Arc<dyn Archive> {
        self.inbox.clone()
    }

    /// Changes the caps. Never blocks.
    pub fn set_limits(&self, limits: HistoryConfig) {
        self.inbox.state().limits = limits;
    }

    /// Keeps the hottest reading of each minute. Never blocks.
    pub fn record_health(&self, health: &Health) {
        self.inbox.add_reading(Reading::of(health), health.clock_synchronised);
    }

    /// What needs a person's attention. Never blocks.
    pub fn problem(&self) -> Option<String> {
        let state = self.inbox.state();
        state.hindrance().or_else(|| state.recent_damage())
    }

    /// Commits what it has, and lets go of the file. It waits only briefly for a disk that does not answer.
    pub fn close(&self) {
        self.stop(true);
    }

    fn stop(&self, commits: bool) {
        let (done, stopped) = mpsc::channel();
        if self.jobs.try_send(Job::Stop { commits, done }).is_ok() {
            let _ = stopped.recv_timeout(STOP_TIMEOUT);
        }
    }

    fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Database) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, HistoryError> {
        if let Some(stall) = self.inbox.state().stall() {
            return Err(HistoryError::Unavailable(stall));
        }
        let (reply, answer) = mpsc::channel();
        let given_up_at = Instant::now() + ANSWER_TIMEOUT;
        let job = move |writer: &mut Writer| {
            if Instant::now() < given_up_at {
                let _ = reply.send(writer.answer(question));
            }
        };
        self.jobs.try_send(Job::Ask(Box::new(job))).map_err(|_| HistoryError::Busy)?;
        answer.recv_timeout(ANSWER_TIMEOUT).unwrap_or(Err(HistoryError::Busy))
    }
}

impl HistoryReader for History {
    fn extent(&self) -> Result<Extent, HistoryError> {
        let problem = self.inbox.state().lack();
        Ok(Extent { problem, ..self.ask(|database| Ok(database.extent().clone()))? })
    }

    fn has_seen(&self, filter: Filter) -> Result<bool, HistoryError> {
        self.ask(move |database| Ok(database.has_seen(&filter)))
    }

    fn events(&self, query: EventQuery) -> Result<Vec<StoredEvent>, HistoryError> {
        self.ask(move |database| database.events(&query))
    }

    fn totals(&self, filter: Filter, bounds: Vec<Timestamp>) -> Result<Vec<PeriodReport>, HistoryError> {
        let is_lacking = self.inbox.state().lack().is_some();
        let (mut reports, seen) =
            self.ask(move |database| Ok((database.totals(&filter, &bounds)?, database.extent().seen)))?;
        if is_lacking {
            let latest = seen.map(|[_, latest]| latest);
            reports.iter_mut().filter(|report| Some(report.to) > latest).for_each(|report| report.complete = false);
        }
        Ok(reports)
    }

    fn readings(&self, period: Range<Timestamp>) -> Result<Vec<Reading>, HistoryError> {
        self.ask(move |database| database.readings(&period))
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.stop(false);
    }
}
