//! The file, and the one connection to it.

mod adding;
mod events;
mod pruning;
mod readings;
mod series;
mod totals;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use linewatch_core::history::{Extent, Filter, HistoryError};
use linewatch_core::time::Timestamp;
use rusqlite::{Connection, ErrorCode};
use serde::{Deserialize, Serialize};

pub use self::pruning::Caps;
use self::series::SeriesTable;

pub const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;

const FORMAT: i64 = 1;
/// With an exclusive lock the log needs no mapped file, whose read errors would kill the process.
const SETTINGS: &str = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    PRAGMA cache_size = -4000; PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 2000000;
    PRAGMA temp_store = MEMORY; PRAGMA cell_size_check = ON";
/// A larger file would take too long to check at each start. Its damage is found when it is met.
const MAX_CHECKED_BYTES: u64 = 64_000_000;
/// SQLite looks at the time after this many of its instructions.
const INSTRUCTIONS_PER_CHECK: i32 = 10_000;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The file cannot be trusted.
    #[error("{0}")]
    Damaged(String),
    /// The disk is full, read-only or failing, and may recover.
    #[error("{0}")]
    Failing(String),
    /// Only this question is affected.
    #[error(transparent)]
    Refused(HistoryError),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::OperationInterrupted) => Self::Refused(HistoryError::TooSlow),
            // A missing table is `Unknown`, and a value of the wrong type has no code.
            None
            | Some(
                ErrorCode::DatabaseCorrupt
                | ErrorCode::NotADatabase
                | ErrorCode::ConstraintViolation
                | ErrorCode::Unknown,
            ) => Self::Damaged(error.to_string()),
            Some(_) => Self::Failing(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("a row cannot be read: {error}"))
    }
}

/// The row of the table `meta`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Meta {
    /// The last event of each recent epoch, oldest first.
    epochs: Vec<(String, u64)>,
    /// The time of the last event.
    last_time: Timestamp,
    last_id: i64,
    /// The events up to this one have been deleted.
    deleted_id: i64,
    /// The length of the JSON of those that are left.
    event_bytes: i64,
    /// Those that have had an event.
    cameras: BTreeSet<String>,
    /// For each camera whose gap goes on, how far that has been reported.
    open_gaps: BTreeMap<String, Timestamp>,
    extent: Extent,
}

pub struct Database {
    connection: Connection,
    meta: Meta,
    /// The row as the file has it.
    saved_meta: String,
    series: SeriesTable,
    /// The size that the disk has room for.
    allowed_bytes: u64,
}

impl Database {
    /// Opens or creates the file, and begins a transaction.
    pub fn open(file: &Path) -> Result<Self, Fault> {
        let connection = Connection::open(file)?;
        connection.execute_batch(SETTINGS)?;
        connection.execute_batch("BEGIN")?;
        match connection.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? {
            0 => connection.execute_batch(include_str!("schema.sql"))?,
            FORMAT => {}
            other => return Err(Fault::Failing(format!("it has format {other}, and this release reads {FORMAT}"))),
        }
        if file.metadata().is_ok_and(|file| file.len() <= MAX_CHECKED_BYTES) {
            let finding: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if finding != "ok" {
                return Err(Fault::Damaged(finding.replace('\n', " ")));
            }
        }
        let saved_meta: String =
            connection.query_row("SELECT coalesce(max(json), '{}') FROM meta", [], |row| row.get(0))?;
        let series = SeriesTable::load(&connection)?;
        Ok(Self { connection, meta: serde_json::from_str(&saved_meta)?, saved_meta, series, allowed_bytes: u64::MAX })
    }

    /// Commits the transaction, and begins the next.
    pub fn commit(&mut self) -> Result<(), Fault> {
        let meta = serde_json::to_string(&self.meta)?;
        if meta != self.saved_meta {
            self.connection.execute("REPLACE INTO meta VALUES (1, ?)", [&meta])?;
            self.saved_meta = meta;
        }
        Ok(self.connection.execute_batch("COMMIT; BEGIN")?)
    }

    pub fn extent(&self) -> &Extent {
        &self.meta.extent
    }

    pub fn has_seen(&self, filter: &Filter) -> bool {
        !self.series.matching(filter).is_empty()
    }

    /// Its `epoch` and `seq`.
    pub fn last_event(&self) -> (&str, u64) {
        self.meta.epochs.last().map_or(("", 0), |(epoch, seq)| (epoch.as_str(), *seq))
    }

    pub fn within<T>(&mut self, limit: Duration, question: impl FnOnce(&Self) -> Result<T, Fault>) -> Result<T, Fault> {
        let deadline = Instant::now() + limit;
        self.connection.progress_handler(INSTRUCTIONS_PER_CHECK, Some(move || Instant::now() >= deadline))?;
        let answer = question(self);
        self.connection.progress_handler(0, None::<fn() -> bool>)?;
        answer
    }
}

/// The start of the minute or hour that holds `time_ms`.
fn round_down(time_ms: i64, length_ms: i64) -> i64 {
    time_ms - time_ms.rem_euclid(length_ms)
}

fn round_up(time_ms: i64, length_ms: i64) -> i64 {
    round_down(time_ms + length_ms - 1, length_ms)
}
