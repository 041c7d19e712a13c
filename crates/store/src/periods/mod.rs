//! The totals of the running hour and shift. Pure: it is handed the time.
//!
//! They are part of the ledger, so one commit holds an event, its lifetime total, its periods' totals and any
//! `period_closed` event. Each count goes to exactly one hour and one shift, whatever the clock does.

mod series;
#[cfg(test)]
mod tests;
mod uncovered;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use linewatch_core::config::shifts::ShiftsConfig;
use linewatch_core::counts::{CounterKey, Renaming};
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::period::{Period, RuleTallies, TotalsByRule};
use linewatch_core::schedule::Schedule;
use linewatch_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use self::series::Series;

/// How long a period stays open after its end. A crossing that was made while hidden is known only seconds later.
const GRACE_MS: i64 = 5000;
/// An event further ahead of the last tick than this comes from another setting of the clock.
const MAX_AHEAD_MS: i64 = 60_000;
/// A smaller step is a correction of drift.
const LEAST_STEP_MS: i64 = 2000;
/// A clock that has gone back by less is waited for. That covers one that was set to the wrong zone or day.
const MAX_BEHIND_MS: i64 = 25 * 3_600_000;
/// How long a clock that is further behind is given to be set, as on a board that starts in 1970.
const CLOCK_TIMEOUT: Duration = Duration::from_secs(3600);

/// The time, and what the store must know to close a period.
#[derive(Debug, Clone, Default)]
pub struct Tick {
    /// The monotonic clock.
    pub at: Duration,
    /// The wall clock.
    pub time: Timestamp,
    /// Whether `time` can be trusted.
    pub clock_synchronised: bool,
    /// The table of that name.
    pub shifts: Option<ShiftsConfig>,
    /// Every configured camera, by its name.
    pub cameras: BTreeMap<String, CameraTick>,
}

/// One camera at a [`Tick`].
#[derive(Debug, Clone, Default)]
pub struct CameraTick {
    /// Up to here, its time is covered or in a gap that has been recorded.
    pub accounted_until: Timestamp,
    /// What it counts.
    pub rules: RuleTallies,
}

/// The running hour and shift. There is none before the first [`Tick`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct OpenPeriods {
    /// This hour.
    pub hour: Option<OpenPeriod>,
    /// This shift, if there are shifts.
    pub shift: Option<OpenPeriod>,
}

/// A period that has not ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OpenPeriod {
    /// When it began.
    pub from: Timestamp,
    /// When it will end.
    pub to: Timestamp,
    /// What each camera has counted in it.
    pub cameras: BTreeMap<String, TotalsByRule>,
}

/// What is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PeriodState {
    /// The newest event that these totals know of. Release 0.1.0 adds events and leaves this as it is.
    pub last_seq: u64,
    /// The latest time that has been seen. It lies in the newest open period.
    latest: Timestamp,
    hours: Series,
    shifts: Series,
}

impl PeriodState {
    pub fn current(&self) -> OpenPeriods {
        OpenPeriods { hour: self.hours.at(self.latest), shift: self.shifts.at(self.latest) }
    }

    /// Whether both have the same newest periods, whatever has been counted in them.
    pub fn has_the_bounds_of(&self, other: &Self) -> bool {
        self.hours.bounds() == other.hours.bounds() && self.shifts.bounds() == other.shifts.bounds()
    }

    fn series(&mut self) -> [(Period, &mut Series); 2] {
        [(Period::Hour, &mut self.hours), (Period::Shift, &mut self.shifts)]
    }
}

#[derive(Debug, Clone, Default)]
pub struct Periods {
    pub state: PeriodState,
    /// The latest tick, with its schedule.
    tick: Option<(Tick, Schedule)>,
    /// Since when the clock has been too far behind to wait for.
    behind_since: Option<Duration>,
}

impl Periods {
    /// Goes on from a stored state. `last_seq` is that of the ledger.
    pub fn resume(mut state: PeriodState, last_seq: u64) -> Self {
        if state.last_seq != last_seq {
            // Events were counted without them, so no time up to now may pass for covered.
            state.series().into_iter().for_each(|(_, series)| series.forget_cameras());
        }
        Self { state, tick: None, behind_since: None }
    }

    pub fn handle_tick(&mut self, tick: Tick) {
        let skipped = self.skipped_by(&tick);
        let schedule = match self.tick.take() {
            Some((last, schedule)) if last.shifts == tick.shifts => schedule,
            _ => Schedule::new(tick.shifts.as_ref()),
        };
        let before = self.state.latest;
        let latest = before.max(tick.time);
        for (period, series) in self.state.series() {
            series.follow(period, &schedule, before);
            series.extend_to(period, &schedule, latest);
            for (camera, watch) in &tick.cameras {
                series.account_for(camera, watch.accounted_until, latest);
                skipped.iter().for_each(|skipped| series.add_gap(camera, skipped));
            }
        }
        self.state.latest = latest;
        let is_far_behind = latest.unix_ms() - tick.time.unix_ms() > MAX_BEHIND_MS;
        self.behind_since = is_far_behind.then(|| self.behind_since.unwrap_or(tick.at));
        self.tick = Some((tick, schedule));
    }

    /// The time that the clock has jumped over since the last tick. Nothing was counted in it.
    fn skipped_by(&self, tick: &Tick) -> Option<Range<Timestamp>> {
        let (last, _) = self.tick.as_ref()?;
        let expected_ms = last.time.unix_ms() + tick.at.saturating_sub(last.at).as_millis() as i64;
        let from = Timestamp::from_unix_ms(expected_ms).max(self.state.latest);
        (tick.time.unix_ms() - from.unix_ms() >= LEAST_STEP_MS).then_some(from..tick.time)
    }

    /// Takes account of an event. If it is counted at another time than its own, gives that time.
    pub fn handle_event(&mut self, event: &NewEvent) -> Option<Timestamp> {
        if let (EventKind::CoverageGap { from, to, .. }, Some(camera)) = (&event.kind, &event.camera) {
            self.add_gap(camera, *from..*to, event.time);
        }
        if let Some(renaming) = Renaming::of(event) {
            self.state.series().into_iter().for_each(|(_, series)| series.rename(&renaming));
        }
        let key = event.counter()?;
        let time = self.place(event.time)?;
        self.state.series().into_iter().for_each(|(_, series)| series.count(time, &key, event.verdict(), 1));
        (time != event.time).then_some(time)
    }

    /// Adds counts whose events were lost.
    pub fn count(&mut self, key: &CounterKey, count: u64) {
        let latest = self.state.latest;
        self.state.series().into_iter().for_each(|(_, series)| series.count(latest, key, None, count));
    }

    fn add_gap(&mut self, camera: &str, gap: Range<Timestamp>, reported: Timestamp) {
        let Some(time) = self.place(reported) else { return };
        for (_, series) in self.state.series() {
            // While the clock is behind, the counts go to the running period, and so must the gaps.
            if time != reported && series.open_since().is_some_and(|since| gap.end <= since) {
                series.add_unplaced_gap(time, camera, gap.end.unix_ms() - gap.start.unix_ms());
            } else {
                series.add_gap(camera, &gap);
            }
        }
    }

    /// When an event of this time is counted: then, if its periods are still open, and otherwise now.
    fn place(&mut self, time: Timestamp) -> Option<Timestamp> {
        let (_, schedule) = self.tick.as_ref()?;
        let state = &mut self.state;
        let open_since = state.hours.open_since().max(state.shifts.open_since())?;
        if time < open_since || time.unix_ms() - state.latest.unix_ms() > MAX_AHEAD_MS {
            return Some(state.latest);
        }
        state.latest = state.latest.max(time);
        state.series().into_iter().for_each(|(period, series)| series.extend_to(period, schedule, time));
        Some(time)
    }

    /// Whether [`Self::close`] would close anything.
    pub fn is_closing_due(&self) -> bool {
        let ends = [&self.state.hours, &self.state.shifts].map(Series::first_end);
        self.closing_time().is_some_and(|time| ends.into_iter().flatten().any(|end| end <= time))
    }

    /// Closes the periods that have ended. Every event from before the latest tick must have been handled.
    pub fn close(&mut self) -> Vec<(NewEvent, TotalsByRule)> {
        let (Some(time), Some((tick, _))) = (self.closing_time(), &self.tick) else { return Vec::new() };
        let series = self.state.series().into_iter();
        let events = series.flat_map(|(period, series)| series.close(period, time, tick)).collect();
        if self.must_start_afresh() {
            let tick = tick.clone();
            self.state.latest = tick.time;
            self.state.hours = Series::starting_at(tick.time);
            self.state.shifts = Series::starting_at(tick.time);
            self.handle_tick(tick);
        }
        events
    }

    /// The periods that end by this time are to be closed.
    fn closing_time(&self) -> Option<Timestamp> {
        let (tick, _) = self.tick.as_ref()?;
        let time_ms = if self.must_start_afresh() { i64::MAX } else { tick.time.unix_ms() - GRACE_MS };
        Some(Timestamp::from_unix_ms(time_ms))
    }

    /// Whether the open periods come from a clock that was far ahead, so that they would never end.
    fn must_start_afresh(&self) -> bool {
        let (Some(since), Some((tick, _))) = (self.behind_since, &self.tick) else { return false };
        tick.clock_synchronised || tick.at >= since + CLOCK_TIMEOUT
    }
}
