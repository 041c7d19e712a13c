//! Pages of events.
//!
//! The index gives the next event of one series, and a page merges the series that match. So its cost depends on its
//! length, and not on how rare its events are.

use std::collections::BinaryHeap;
use std::ops::Range;

use linewatch_core::history::{Cursor, EventQuery, HistoryError, MAX_EVENTS, StoredEvent};
use rusqlite::OptionalExtension;

use super::{Database, Fault, HOUR_MS, round_down};

const NEXT_OLDER: &str = "SELECT id FROM events WHERE series = ? AND id >= ? AND id < ? AND time >= ? AND time < ?
    ORDER BY id DESC LIMIT 1";
const NEXT_NEWER: &str = "SELECT id FROM events WHERE series = ? AND id >= ? AND id < ? AND time >= ? AND time < ?
    ORDER BY id LIMIT 1";

impl Database {
    pub fn events(&self, query: &EventQuery) -> Result<Vec<StoredEvent>, Fault> {
        let period = query.period.start.unix_ms()..query.period.end.unix_ms();
        let ids = self.ids_of(&period)?;
        let (sql, is_rising, cursor) = match query.cursor {
            Cursor::After(id) if (1..self.meta.deleted_id).contains(&id) => {
                return Err(Fault::Refused(HistoryError::Deleted));
            }
            Cursor::After(id) => (NEXT_NEWER, true, id),
            Cursor::Before(id) => (NEXT_OLDER, false, id),
        };
        let mut next = self.connection.prepare_cached(sql)?;
        // The heap gives its largest first.
        let mut next_of = |series: i64, past: i64| -> Result<Option<(i64, i64, i64)>, Fault> {
            let left =
                if is_rising { ids.start.max(past.saturating_add(1))..ids.end } else { ids.start..ids.end.min(past) };
            let id =
                next.query_row((series, left.start, left.end, period.start, period.end), |row| row.get::<_, i64>(0));
            Ok(id.optional()?.map(|id| (if is_rising { -id } else { id }, id, series)))
        };
        let mut heads = BinaryHeap::new();
        for series in self.series.matching(&query.filter).into_keys() {
            heads.extend(next_of(series, cursor)?);
        }
        let mut read = self.connection.prepare_cached("SELECT json FROM events WHERE id = ?")?;
        let mut page = Vec::new();
        while page.len() < query.limit.min(MAX_EVENTS)
            && let Some((_, id, series)) = heads.pop()
        {
            let json: String = read.query_row([id], |row| row.get(0))?;
            page.push(StoredEvent { id, fields: serde_json::from_str(&json)? });
            heads.extend(next_of(series, id)?);
        }
        Ok(page)
    }

    /// Ids that take in every event of a period.
    pub(super) fn ids_of(&self, period: &Range<i64>) -> Result<Range<i64>, Fault> {
        let sql = "SELECT coalesce(min(first_id), 0), coalesce(max(last_id) + 1, 0) FROM hours
            WHERE start >= ? AND start < ?";
        let hours = (round_down(period.start, HOUR_MS), period.end);
        Ok(self.connection.prepare_cached(sql)?.query_row(hours, |row| Ok(row.get(0)?..row.get(1)?))?)
    }
}
