//! What the history's thread shares with the others. Its lock is never held over the disk.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use linewatch_core::config::history::HistoryConfig;
use linewatch_core::delivery::QueuedEvent;
use linewatch_core::history::{Archive, Reading};

use crate::database::MINUTE_MS;

/// The most events that are held in memory until they are committed. The rest wait in the outbox.
const MAX_BYTES: usize = 4 << 20;
/// An hour of them.
const MAX_READINGS: usize = 60;
/// More than the store commits at once.
const MAX_BEHIND: u64 = 25_000;
/// A turn of the thread takes a few seconds at most. One that takes this long is waiting for the disk.
const STALL: Duration = Duration::from_secs(10);
/// How long damage stays a problem, so that whoever polls health sees it.
const DAMAGE_SHOWN_FOR: Duration = Duration::from_secs(600);

pub struct Inbox(Mutex<State>);

#[derive(Default)]
pub struct State {
    pub limits: HistoryConfig,
    /// The store's epoch and its newest event.
    pub store: Option<(String, u64)>,
    /// The newest event that has been taken from the store. It is unknown until the database is open.
    taken_seq: Option<u64>,
    saved_seq: u64,
    /// Whether it has had what an earlier run left in the store.
    has_caught_up: bool,
    /// Those that are not committed, oldest first.
    pub events: VecDeque<QueuedEvent>,
    bytes: usize,
    pub readings: VecDeque<Reading>,
    pub is_clock_synchronised: bool,
    pub busy_since: Option<Instant>,
    pub fault: Option<String>,
    pub damage: Option<(String, Instant)>,
}

impl Inbox {
    pub fn new(limits: HistoryConfig) -> Self {
        Self(Mutex::new(State { limits, ..State::default() }))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_reading(&self, reading: Reading, is_clock_synchronised: bool) {
        let minute = |reading: &Reading| reading.time.unix_ms() / MINUTE_MS;
        let mut state = self.state();
        state.is_clock_synchronised = is_clock_synchronised;
        if let Some(last) = state.readings.back_mut().filter(|last| minute(last) == minute(&reading)) {
            if reading.temperature_c >= last.temperature_c {
                *last = reading;
            }
        } else if state.readings.len() < MAX_READINGS {
            state.readings.push_back(reading);
        }
    }
}

impl State {
    /// Goes on after the last event of a database that has been opened, unless that is known already.
    pub fn resume(&mut self, epoch: &str, seq: u64) {
        if self.taken_seq.is_none() {
            // Numbers may have begun anew with another epoch. The database skips the events that it has.
            let is_same_store = self.store.as_ref().is_some_and(|store| store.0 == epoch && store.1 >= seq);
            self.saved_seq = if is_same_store { seq } else { 0 };
            self.taken_seq = Some(self.saved_seq);
        }
    }

    /// Lets the next database have all that the store still has.
    pub fn start_over(&mut self) {
        self.note_saved(self.events.len());
        self.taken_seq = None;
        self.has_caught_up = false;
        self.saved_seq = 0;
    }

    /// Forgets the first `count` events.
    pub fn note_saved(&mut self, count: usize) {
        for event in self.events.drain(..count) {
            self.bytes -= event.payload.len();
            self.saved_seq = event.seq;
        }
    }

    pub fn is_filling_up(&self) -> bool {
        self.bytes >= MAX_BYTES / 4
    }

    pub fn stall(&self) -> Option<String> {
        self.busy_since.filter(|since| since.elapsed() >= STALL).map(|_| "the history's disk does not answer".into())
    }

    /// Why it may lack the newest events, also if that is only for the first moments after a start.
    pub fn lack(&self) -> Option<String> {
        self.hindrance().or_else(|| (!self.has_caught_up).then(|| "the history is starting".into()))
    }

    pub fn hindrance(&self) -> Option<String> {
        let behind = || Some(self.store.as_ref()?.1.saturating_sub(self.taken_seq?));
        let lag = behind().filter(|behind| *behind > MAX_BEHIND).map(|_| "the history is catching up".into());
        self.fault.clone().or_else(|| self.stall()).or(lag)
    }

    pub fn recent_damage(&self) -> Option<String> {
        let (message, _) = self.damage.as_ref().filter(|(_, found_at)| found_at.elapsed() < DAMAGE_SHOWN_FOR)?;
        Some(message.clone())
    }
}

impl Archive for Inbox {
    fn next_wanted(&self, epoch: &str, last_seq: u64) -> Option<u64> {
        let mut state = self.state();
        state.store = Some((epoch.to_owned(), last_seq));
        state.has_caught_up |= state.taken_seq >= Some(last_seq);
        state.taken_seq.filter(|_| state.bytes < MAX_BYTES).map(|seq| seq + 1)
    }

    fn offer(&self, wanted: u64, events: Vec<QueuedEvent>) {
        let mut state = self.state();
        if state.taken_seq.map(|seq| seq + 1) != Some(wanted) {
            return;
        }
        for event in events {
            state.taken_seq = Some(event.seq);
            state.bytes += event.payload.len();
            state.events.push_back(event);
        }
    }

    fn saved_seq(&self) -> u64 {
        self.state().saved_seq
    }
}
