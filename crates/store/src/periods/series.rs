//! The open periods of one kind. Each begins where the one before it ends. Pure.

use std::collections::BTreeMap;
use std::ops::Range;

use linewatch_core::counts::{CounterKey, Renaming};
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::period::{Period, TotalsByRule};
use linewatch_core::schedule::Schedule;
use linewatch_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::uncovered::Uncovered;
use super::{OpenPeriod, Tick};

/// A longer time without a tick, such as the step from 1970 to today, closes as one period.
const MAX_SKIPPED_MS: i64 = 8 * 24 * 3_600_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    /// Oldest first. There are several while late events are awaited.
    open: Vec<Open>,
    /// No period may begin before this, or some time would be reported twice.
    closed_until: Timestamp,
    /// How far each camera's time is known to be covered or in a reported gap.
    accounted_until: BTreeMap<String, Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Open {
    from: Timestamp,
    to: Timestamp,
    totals: BTreeMap<String, TotalsByRule>,
    uncovered: BTreeMap<String, Uncovered>,
}

impl Open {
    fn add_gap(&mut self, camera: &str, gap: &Range<Timestamp>) {
        let inside = gap.start.max(self.from).unix_ms()..gap.end.min(self.to).unix_ms();
        if !inside.is_empty() {
            self.uncovered.entry(camera.to_owned()).or_default().add(inside);
        }
    }
}

impl Series {
    /// A series that is to begin at `time`, whatever has been closed before.
    pub fn starting_at(time: Timestamp) -> Self {
        Self { closed_until: time, ..Self::default() }
    }

    pub fn open_since(&self) -> Option<Timestamp> {
        self.open.first().map(|open| open.from)
    }

    pub fn first_end(&self) -> Option<Timestamp> {
        self.open.first().map(|open| open.to)
    }

    pub fn at(&self, time: Timestamp) -> Option<OpenPeriod> {
        let open = self.open.iter().find(|open| open.from <= time && time < open.to)?;
        Some(OpenPeriod { from: open.from, to: open.to, cameras: open.totals.clone() })
    }

    pub fn bounds(&self) -> Option<Range<Timestamp>> {
        self.open.last().map(|open| open.from..open.to)
    }

    /// Lets the running period end when the schedule says, which may be a new one. A last shift runs to its end.
    pub fn follow(&mut self, period: Period, schedule: &Schedule, latest: Timestamp) {
        if let Some(running) = self.open.last_mut().filter(|open| open.to > latest) {
            running.to = schedule.end_of(period, latest).unwrap_or(running.to);
        }
    }

    /// Opens the periods up to the one that holds `time`.
    pub fn extend_to(&mut self, period: Period, schedule: &Schedule, time: Timestamp) {
        while self.open.last().is_none_or(|last| last.to <= time) {
            let Some(start) = schedule.start_of(period, time) else { return };
            let from = self.open.last().map_or(start.max(self.closed_until), |last| last.to);
            let is_far_behind = start.unix_ms() - from.unix_ms() > MAX_SKIPPED_MS;
            let Some(to) = (if is_far_behind { Some(start) } else { schedule.end_of(period, from) }) else { return };
            self.open.push(Open { from, to, ..Open::default() });
        }
    }

    pub fn count(&mut self, time: Timestamp, key: &CounterKey, verdict: Option<&str>, count: u64) {
        if let Some(open) = self.open_at(time) {
            let rules = open.totals.entry(key.camera.clone()).or_default();
            rules.entry(key.rule_name().to_owned()).or_default().add(key, verdict, count);
        }
    }

    pub fn rename(&mut self, renaming: &Renaming<'_>) {
        for rules in self.open.iter_mut().filter_map(|open| open.totals.get_mut(renaming.camera)) {
            if let Some(moved) = rules.remove(renaming.from) {
                rules.entry(renaming.to.clone()).or_default().add_all(moved);
            }
        }
    }

    pub fn add_gap(&mut self, camera: &str, gap: &Range<Timestamp>) {
        self.open.iter_mut().for_each(|open| open.add_gap(camera, gap));
    }

    /// Adds the length of a gap to the period that holds `time`.
    pub fn add_unplaced_gap(&mut self, time: Timestamp, camera: &str, length_ms: i64) {
        if let Some(open) = self.open_at(time) {
            open.uncovered.entry(camera.to_owned()).or_default().add_unplaced(length_ms);
        }
    }

    /// What came before a camera is first seen here was not counted here.
    pub fn account_for(&mut self, camera: &str, until: Timestamp, now: Timestamp) {
        if !self.open.is_empty() && self.accounted_until.insert(camera.to_owned(), until).is_none() {
            self.add_gap(camera, &(Timestamp::default()..now));
        }
    }

    pub fn forget_cameras(&mut self) {
        self.accounted_until.clear();
    }

    /// Closes the periods that have ended by `time`. Each gives an event for each camera that has a rule or a count.
    pub fn close(&mut self, period: Period, time: Timestamp, tick: &Tick) -> Vec<(NewEvent, TotalsByRule)> {
        let ended = self.open.partition_point(|open| open.to <= time);
        let mut events = Vec::new();
        for mut open in self.open.drain(..ended) {
            for (camera, watch) in &tick.cameras {
                watch.rules.fill(open.totals.entry(camera.clone()).or_default());
            }
            // A gap that goes on has not been reported to its end.
            for (camera, until) in &self.accounted_until {
                open.add_gap(camera, &(*until..open.to));
            }
            let Open { from, to, totals, uncovered } = open;
            for (camera, totals) in totals.into_iter().filter(|(_, totals)| !totals.is_empty()) {
                let uncovered_ms = uncovered.get(&camera).map_or(0, Uncovered::total_ms);
                let uncovered_s = uncovered_ms.min(to.unix_ms() - from.unix_ms()) as f64 / 1000.0;
                let kind = EventKind::PeriodClosed { period, from, to, uncovered_s };
                events.push((NewEvent { time: tick.time, ..NewEvent::now(kind).on_camera(&camera) }, totals));
            }
            self.closed_until = to;
        }
        let open_since = self.open_since();
        self.accounted_until.retain(|camera, until| {
            open_since.is_some_and(|since| tick.cameras.contains_key(camera) || *until >= since)
        });
        events
    }

    fn open_at(&mut self, time: Timestamp) -> Option<&mut Open> {
        self.open.iter_mut().find(|open| open.from <= time && time < open.to)
    }
}
