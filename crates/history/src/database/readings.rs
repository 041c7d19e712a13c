//! Readings of health, one for each minute.

use std::ops::Range;

use linewatch_core::history::{MAX_PERIODS, Reading};
use linewatch_core::time::Timestamp;
use rusqlite::OptionalExtension;

use super::{Database, Fault, MINUTE_MS, round_down, round_up};

impl Database {
    pub fn add_reading(&self, reading: &Reading) -> Result<(), Fault> {
        let row = (round_down(reading.time.unix_ms(), MINUTE_MS), serde_json::to_string(reading)?);
        self.connection.prepare_cached("REPLACE INTO readings VALUES (?, ?)")?.execute(row)?;
        Ok(())
    }

    pub fn readings(&self, period: &Range<Timestamp>) -> Result<Vec<Reading>, Fault> {
        let sql = "SELECT start, json FROM readings WHERE start >= ? AND start < ? ORDER BY start LIMIT 1";
        let mut first_in = self.connection.prepare_cached(sql)?;
        let mut left = round_down(period.start.unix_ms(), MINUTE_MS)..period.end.unix_ms();
        let mut step_ms = None;
        let mut readings = Vec::new();
        while let Some((start, json)) = first_in
            .query_row((left.start, left.end), |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?)))
            .optional()?
        {
            // A later release may know a state that this one does not.
            readings.extend(serde_json::from_str::<Reading>(&json).ok());
            left.start =
                start + *step_ms.get_or_insert(round_up((left.end - start) / MAX_PERIODS as i64 + 1, MINUTE_MS));
        }
        Ok(readings)
    }
}
