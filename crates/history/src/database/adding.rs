//! Adds events, with their totals and gaps.

use std::collections::BTreeMap;

use linewatch_core::counts::Renaming;
use linewatch_core::delivery::QueuedEvent;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::history::Series;
use linewatch_core::time::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{Database, Fault, HOUR_MS, MINUTE_MS, round_down};

/// More than an outbox holds at once.
const KEPT_EPOCHS: usize = 32;

/// What a batch adds to the tables that sum events up.
#[derive(Default)]
struct Sums {
    /// The first and last id, by the hour's start.
    hours: BTreeMap<i64, (i64, i64)>,
    /// By length, start and series.
    totals: BTreeMap<(i64, i64, i64), i64>,
}

impl Database {
    /// Skips those that it has had.
    pub fn add_events(&mut self, events: &[QueuedEvent]) -> Result<(), Fault> {
        let mut sums = Sums::default();
        events.iter().try_for_each(|event| self.add_event(event, &mut sums))?;
        for (start, (first_id, last_id)) in sums.hours {
            let sql = "INSERT INTO hours VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET last_id = ?3";
            self.connection.prepare_cached(sql)?.execute((start, first_id, last_id))?;
        }
        for ((length, start, series), count) in sums.totals {
            let sql = "INSERT INTO totals VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET count = count + ?4";
            self.connection.prepare_cached(sql)?.execute((length, start, series, count))?;
        }
        Ok(())
    }

    fn add_event(&mut self, queued: &QueuedEvent, sums: &mut Sums) -> Result<(), Fault> {
        let json = String::from_utf8_lossy(&queued.payload);
        let event: Value = serde_json::from_str(&json).unwrap_or_default();
        let time = Timestamp::deserialize(event.get("counted_at").unwrap_or(&event["time"]));
        // One that cannot be read leaves a hole in the numbers, which the next one reports.
        let (Some(epoch), Ok(time)) = (event["epoch"].as_str(), time) else { return Ok(()) };
        if self.meta.epochs.iter().any(|(known, last_seq)| known == epoch && *last_seq >= queued.seq) {
            return Ok(());
        }
        self.follow_numbers(epoch, queued.seq, time)?;

        // A kind that a later release added is kept, and counts nothing.
        let known = NewEvent::deserialize(&event).ok();
        if let Some(renaming) = known.as_ref().and_then(Renaming::of) {
            self.series.rename(&self.connection, &renaming)?;
        }
        let counter = known.as_ref().and_then(NewEvent::counter);
        let is_counted = counter.is_some();
        let series = self.series.id_of(&self.connection, Series::of(&event, counter))?;
        let id = self.meta.last_id + 1;
        let row = (id, series, time.unix_ms(), &*json);
        self.connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?)")?.execute(row)?;
        self.meta.last_id = id;
        self.meta.event_bytes += json.len() as i64;
        let [earliest, latest] = self.meta.extent.seen.unwrap_or([time; 2]);
        self.meta.extent.seen = Some([earliest.min(time), latest.max(time)]);

        sums.hours.entry(round_down(time.unix_ms(), HOUR_MS)).or_insert((id, id)).1 = id;
        if is_counted {
            for length in [MINUTE_MS, HOUR_MS] {
                *sums.totals.entry((length, round_down(time.unix_ms(), length), series)).or_default() += 1;
            }
        }
        known.iter().try_for_each(|event| self.follow_gaps(event))?;
        self.meta.last_time = time;
        Ok(())
    }

    /// Notes an event's place, and any events before it that never came.
    fn follow_numbers(&mut self, epoch: &str, seq: u64, time: Timestamp) -> Result<(), Fault> {
        let (_, last_seq) = self.last_event();
        if last_seq == 0 && seq > 1 {
            self.meta.extent.events_from = time;
            self.meta.extent.totals_from = time;
        } else if seq > last_seq + 1 {
            self.note_missing(seq - last_seq - 1, time)?;
        }
        let epochs = &mut self.meta.epochs;
        match epochs.last_mut().filter(|last| last.0 == epoch) {
            Some(last) => last.1 = seq,
            None => epochs.push((epoch.to_owned(), seq)),
        }
        if epochs.len() > KEPT_EPOCHS {
            epochs.remove(0);
        }
        Ok(())
    }

    /// The time before a camera's first event is a gap too.
    fn follow_gaps(&mut self, event: &NewEvent) -> Result<(), Fault> {
        if let Some(camera) = event.camera.as_ref().filter(|camera| !self.meta.cameras.contains(*camera)) {
            self.meta.cameras.insert(camera.clone());
            self.add_gap(camera, Timestamp::EARLIEST, event.time)?;
        }
        match (&event.kind, &event.camera) {
            (EventKind::CoverageGap { from, to, ongoing, .. }, Some(camera)) => {
                if event.rule.is_none() {
                    self.meta.open_gaps.remove(camera);
                    self.meta.open_gaps.extend(ongoing.then(|| (camera.clone(), *to)));
                }
                self.add_gap(camera, *from, *to)
            }
            // These never had a number, though the lifetime totals have their counts.
            (EventKind::EventsLost { first_seq: None, count: count @ 1.., .. }, _) => {
                self.note_missing(*count, event.time)
            }
            _ => Ok(()),
        }
    }

    fn add_gap(&self, camera: &str, from: Timestamp, to: Timestamp) -> Result<(), Fault> {
        let row = (from.unix_ms(), to.unix_ms(), camera);
        self.connection.prepare_cached("INSERT INTO gaps VALUES (?, ?, ?, 0)")?.execute(row)?;
        Ok(())
    }

    /// They lie between the last event and `until`.
    fn note_missing(&self, count: u64, until: Timestamp) -> Result<(), Fault> {
        tracing::warn!("{count} events never reached the history");
        let [start, stop] = [self.meta.last_time.min(until), self.meta.last_time.max(until)].map(Timestamp::unix_ms);
        self.connection.execute("INSERT INTO gaps VALUES (?, ?, NULL, ?)", (start, stop + 1, count.cast_signed()))?;
        Ok(())
    }
}
