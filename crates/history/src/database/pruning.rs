//! Deletes what is too old, and what does not fit. SQLite uses the freed pages again, so the file stops growing.

use linewatch_core::config::history::HistoryConfig;
use linewatch_core::time::Timestamp;
use rusqlite::OptionalExtension;

use super::{Database, Fault, HOUR_MS, MINUTE_MS, round_down};

const EVENTS_PER_STEP: i64 = 500;
const HOURS_PER_STEP: i64 = 6;
/// Bounds one transaction, as after a cap has been lowered.
const MAX_STEPS: usize = 100;
/// On a disk with no room it may still take this much, so that there is a recent past.
const LEAST_BYTES: u64 = 1_000_000;

pub struct Caps {
    pub limits: HistoryConfig,
    /// By how many bytes the file may grow.
    pub room: u64,
    pub now: Timestamp,
    pub is_clock_synchronised: bool,
}

impl Database {
    /// Gives false if there is more to delete.
    pub fn prune(&mut self, caps: &Caps) -> Result<bool, Fault> {
        let page_bytes = self.pragma("page_size")?;
        let file_bytes = self.pragma("page_count")? * page_bytes;
        // Each transaction has grown the file before it is pruned, so without room the size must not follow the file's.
        self.allowed_bytes = if caps.room > 0 { file_bytes + caps.room } else { self.allowed_bytes.min(file_bytes) };
        let max_bytes = (u64::from(caps.limits.max_mb) * 1_000_000).min(self.allowed_bytes.max(LEAST_BYTES));
        let expired_ms = self.expired_before(caps)?;
        for _ in 0..MAX_STEPS {
            let used_bytes = (self.pragma("page_count")? - self.pragma("freelist_count")?) * page_bytes;
            let is_too_large = used_bytes > max_bytes;
            // Totals and readings say most for their size, so they may take about half.
            let are_events_too_many = is_too_large && self.meta.event_bytes.unsigned_abs() > max_bytes * 2 / 5;
            let has_deleted = self.delete_events(if are_events_too_many { i64::MAX } else { expired_ms }, caps.now)?
                || self.delete_hours(if is_too_large {
                    round_down(caps.now.unix_ms(), HOUR_MS)
                } else {
                    expired_ms
                })?
                || (is_too_large && self.delete_events(i64::MAX, caps.now)?);
            if !has_deleted {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn pragma(&self, name: &str) -> Result<u64, Fault> {
        Ok(self.connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0))?.unsigned_abs())
    }

    /// A clock that is not synchronised may be years ahead, so it ages only the hours in which something happened.
    fn expired_before(&self, caps: &Caps) -> Result<i64, Fault> {
        let hours = i64::from(caps.limits.max_days) * 24;
        let by_the_clock = round_down(caps.now.unix_ms() - hours * HOUR_MS, HOUR_MS);
        if caps.is_clock_synchronised {
            return Ok(by_the_clock);
        }
        let sql = "SELECT start FROM hours ORDER BY start DESC LIMIT 1 OFFSET ?";
        let oldest_kept: Option<i64> = self.connection.query_row(sql, [hours], |row| row.get(0)).optional()?;
        Ok(oldest_kept.unwrap_or(0).min(by_the_clock))
    }

    /// Deletes some of the oldest events, up to the first that is not from before `until_ms`. Says whether it did.
    fn delete_events(&mut self, until_ms: i64, now: Timestamp) -> Result<bool, Fault> {
        let deleted_before = self.meta.deleted_id;
        let sql = "SELECT id, time, octet_length(json) FROM events ORDER BY id LIMIT ?";
        let mut oldest = self.connection.prepare_cached(sql)?;
        let mut rows = oldest.query([EVENTS_PER_STEP])?;
        while let Some(row) = rows.next()?
            && let time_ms = row.get::<_, i64>(1)?
            && time_ms < until_ms
        {
            self.meta.deleted_id = row.get(0)?;
            self.meta.event_bytes -= row.get::<_, i64>(2)?;
            // One event from a clock that was far ahead must not make all later time look incomplete.
            if time_ms <= now.unix_ms() {
                let events_from = &mut self.meta.extent.events_from;
                *events_from = Timestamp::from_unix_ms(time_ms + 1).max(*events_from);
            }
        }
        drop(rows);
        let has_found_any = self.meta.deleted_id > deleted_before;
        if has_found_any {
            self.connection.execute("DELETE FROM events WHERE id <= ?", [self.meta.deleted_id])?;
        }
        Ok(has_found_any)
    }

    /// Deletes the totals, gaps and readings of the oldest few hours before `until_ms`. Says whether there were any.
    fn delete_hours(&mut self, until_ms: i64) -> Result<bool, Fault> {
        let sql = "SELECT min(start) FROM (SELECT min(start) AS start FROM totals WHERE length = ?
            UNION ALL SELECT min(start) FROM readings UNION ALL SELECT min(stop) - 1 FROM gaps)";
        let oldest_ms: Option<i64> = self.connection.query_row(sql, [HOUR_MS], |row| row.get(0))?;
        let Some(oldest_ms) = oldest_ms.filter(|oldest_ms| *oldest_ms < until_ms) else { return Ok(false) };
        let end_ms = until_ms.min(round_down(oldest_ms, HOUR_MS) + HOURS_PER_STEP * HOUR_MS);
        let sql = "DELETE FROM totals WHERE length IN (?, ?) AND start < ?";
        self.connection.execute(sql, (MINUTE_MS, HOUR_MS, end_ms))?;
        self.connection.execute("DELETE FROM readings WHERE start < ?", [end_ms])?;
        self.connection.execute("DELETE FROM gaps WHERE stop <= ?", [end_ms])?;
        self.connection
            .execute("DELETE FROM hours WHERE start < ? AND last_id <= ?", (end_ms, self.meta.deleted_id))?;
        let totals_from = &mut self.meta.extent.totals_from;
        *totals_from = Timestamp::from_unix_ms(end_ms).max(*totals_from);
        Ok(true)
    }
}
