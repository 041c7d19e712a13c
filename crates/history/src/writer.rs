//! The history's thread: adds what is in the inbox, commits now and then, and outlasts the disk's faults.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use linewatch_core::history::HistoryError;
use linewatch_core::time::Timestamp;

use crate::FILE;
use crate::database::{Caps, Database, Fault};
use crate::inbox::Inbox;

const TICK: Duration = Duration::from_millis(500);
const COMMIT_INTERVAL: Duration = Duration::from_secs(60);
/// While there are only readings.
const IDLE_COMMIT_INTERVAL: Duration = Duration::from_secs(600);
const QUERY_TIME_LIMIT: Duration = Duration::from_secs(3);
const RETRY_DELAY: Duration = Duration::from_secs(5);
const SUSPECTED_FOR: Duration = Duration::from_secs(24 * 3600);
/// The history stops growing when the disk has less than this free, which it leaves to the outbox.
const RESERVE_BYTES: u64 = 256_000_000;
/// Only the latest damaged file is kept, so that a failing disk does not fill up with them.
const SET_ASIDE: &str = "history.damaged.sqlite";

pub enum Job {
    Ask(Box<dyn FnOnce(&mut Writer) + Send>),
    Stop { commits: bool, done: Sender<()> },
}

pub struct Writer {
    folder: PathBuf,
    inbox: Arc<Inbox>,
    database: Option<Database>,
    /// How many of the inbox's events are in the open transaction.
    added: usize,
    /// The first commit comes at once, so that a disk that takes none is known.
    last_commit: Option<Instant>,
    retry_at: Option<Instant>,
    suspected_at: Option<Instant>,
}

impl Writer {
    pub fn new(folder: &Path, inbox: Arc<Inbox>) -> Self {
        Self {
            folder: folder.to_owned(),
            inbox,
            database: None,
            added: 0,
            last_commit: None,
            retry_at: None,
            suspected_at: None,
        }
    }

    pub fn run(mut self, jobs: Receiver<Job>) {
        loop {
            let job = jobs.recv_timeout(TICK);
            self.inbox.state().busy_since = Some(Instant::now());
            match job {
                Ok(Job::Ask(question)) => {
                    self.work(false);
                    question(&mut self);
                }
                Ok(Job::Stop { commits, done }) => {
                    if commits {
                        self.work(true);
                    }
                    self.database = None;
                    self.inbox.state().busy_since = None;
                    let _ = done.send(());
                    return;
                }
                Err(RecvTimeoutError::Timeout) => self.work(false),
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.inbox.state().busy_since = None;
        }
    }

    pub fn answer<T>(&mut self, question: impl FnOnce(&Database) -> Result<T, Fault>) -> Result<T, HistoryError> {
        let Some(database) = &mut self.database else {
            let fault = self.inbox.state().fault.clone();
            return Err(fault.map_or(HistoryError::Busy, HistoryError::Unavailable));
        };
        database.within(QUERY_TIME_LIMIT, question).map_err(|fault| match fault {
            Fault::Refused(error) => error,
            fault => {
                let error = HistoryError::Unavailable(format!("the history cannot be read: {fault}"));
                self.handle_fault(fault);
                error
            }
        })
    }

    fn work(&mut self, is_stopping: bool) {
        let is_too_soon = !is_stopping && self.retry_at.is_some_and(|at| Instant::now() < at);
        if is_too_soon || self.inbox.state().store.is_none() {
            return;
        }
        if let Err(fault) = self.write(is_stopping) {
            self.handle_fault(fault);
        }
    }

    fn write(&mut self, is_stopping: bool) -> Result<(), Fault> {
        let database = match &mut self.database {
            Some(database) => database,
            closed => closed.insert(Database::open(&self.folder.join(FILE))?),
        };
        let mut state = self.inbox.state();
        let (epoch, seq) = database.last_event();
        state.resume(epoch, seq);
        let events: Vec<_> = state.events.range(self.added..).cloned().collect();
        // The newest may yet give way to a hotter one of its minute.
        let settled = state.readings.len().saturating_sub(usize::from(!is_stopping));
        let readings: Vec<_> = state.readings.drain(..settled).collect();
        let is_urgent = is_stopping || state.is_filling_up();
        let limits = state.limits;
        let is_clock_synchronised = state.is_clock_synchronised;
        drop(state);

        database.add_events(&events)?;
        self.added += events.len();
        readings.iter().try_for_each(|reading| database.add_reading(reading))?;
        let interval = if self.added > 0 { COMMIT_INTERVAL } else { IDLE_COMMIT_INTERVAL };
        if !is_urgent && self.last_commit.is_some_and(|at| at.elapsed() < interval) {
            return Ok(());
        }
        let disk = rustix::fs::statvfs(&self.folder).map_err(|error| Fault::Failing(error.to_string()))?;
        let reserve = RESERVE_BYTES.min(disk.f_blocks * disk.f_frsize / 4);
        let room = (disk.f_bavail * disk.f_frsize).saturating_sub(reserve);
        let is_pruned = database.prune(&Caps { limits, room, now: Timestamp::now(), is_clock_synchronised })?;
        database.commit()?;
        self.last_commit = is_pruned.then(Instant::now);
        self.retry_at = None;
        let mut state = self.inbox.state();
        state.note_saved(std::mem::take(&mut self.added));
        state.fault = None;
        Ok(())
    }

    /// Closing the database undoes its open transaction, whose events are still in the inbox.
    fn handle_fault(&mut self, fault: Fault) {
        self.database = None;
        self.added = 0;
        self.last_commit = None;
        self.retry_at = Some(Instant::now() + RETRY_DELAY);
        if let Fault::Damaged(reason) = &fault
            && self.is_damage_confirmed()
            && self.set_aside().is_ok()
        {
            let message = format!(
                "the history was damaged ({reason}), so it is set aside as {SET_ASIDE} and a new one begins; \
                 the totals and the outbox are not affected"
            );
            self.retry_at = None;
            let mut state = self.inbox.state();
            state.start_over();
            state.fault = None;
            state.damage = Some((message, Instant::now()));
            return;
        }
        self.inbox.state().fault = Some(format!("the history cannot be kept: {fault}"));
        // A full disk can still be read.
        self.database = Database::open(&self.folder.join(FILE)).ok();
    }

    /// SQLite takes one failed read for damage, so it must be found again once the file has been opened anew.
    fn is_damage_confirmed(&mut self) -> bool {
        let is_confirmed = self.suspected_at.is_some_and(|at| at.elapsed() < SUSPECTED_FOR);
        self.suspected_at = (!is_confirmed).then(Instant::now);
        self.retry_at = Some(Instant::now() + TICK);
        is_confirmed
    }

    fn set_aside(&self) -> std::io::Result<()> {
        let [log, old_log] = [FILE, SET_ASIDE].map(|name| self.folder.join(format!("{name}-wal")));
        // The log is there only after a crash, and must never meet another file than its own.
        let _ = fs::remove_file(&old_log);
        let _ = fs::rename(log, old_log);
        fs::rename(self.folder.join(FILE), self.folder.join(SET_ASIDE))
    }
}
