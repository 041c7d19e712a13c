//! What every part of the control shares: the time, the effects so far, and the alarms.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::event::{EventKind, NewEvent};
use tracing::Level;

use super::effect::{Effect, LogLine};
use super::input::Responder;
use crate::clock::Now;
use crate::command::{CommandError, Outcome};
use crate::error::Error;

/// A change of state brings the next health message forward, but several within this time share one.
const HEALTH_DELAY: Duration = Duration::from_millis(100);

/// Why the agent stopped, when nothing failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stop {
    /// Its caller said so.
    Asked,
    /// It wants to be started again, for this reason.
    Restart(String),
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Asked => "it was told to stop",
            Self::Restart(reason) => reason,
        })
    }
}

pub struct Context {
    pub now: Now,
    pub health_due: Duration,
    /// Why the service is to stop, and since when.
    pub stop: Option<(Duration, Result<Stop, Error>)>,
    alarms: BTreeMap<Alarm, String>,
    effects: VecDeque<Effect>,
}

impl Context {
    pub fn new(now: Now) -> Self {
        Self { now, health_due: now.at, stop: None, alarms: BTreeMap::new(), effects: VecDeque::new() }
    }

    pub fn emit(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub fn reply(&mut self, responder: Responder, result: Result<Outcome, CommandError>) {
        self.emit(Effect::Reply(responder, result));
    }

    pub fn log(&mut self, level: Level, text: impl Into<String>) {
        self.emit(Effect::Log(LogLine { level, alarm: None, text: text.into() }));
    }

    pub fn record(&mut self, event: NewEvent) {
        self.emit(Effect::Record(event));
    }

    /// Records an event of the whole node at the present time.
    pub fn record_kind(&mut self, kind: EventKind) {
        self.record(self.now.event(kind));
    }

    pub fn record_all(&mut self, events: Vec<NewEvent>) {
        self.effects.extend(events.into_iter().map(Effect::Record));
    }

    /// Records events that also show in health.
    pub fn record_changes(&mut self, events: Vec<NewEvent>) {
        if !events.is_empty() {
            self.hasten_health();
        }
        self.record_all(events);
    }

    pub fn hasten_health(&mut self) {
        self.health_due = self.health_due.min(self.now.at + HEALTH_DELAY);
    }

    pub fn alarms(&self) -> &BTreeMap<Alarm, String> {
        &self.alarms
    }

    /// Raises or clears an alarm. It is listed in health, and each change is an event.
    pub fn set_alarm(&mut self, alarm: Alarm, message: Option<String>) {
        if self.alarms.get(&alarm) == message.as_ref() {
            return;
        }
        match message {
            Some(message) => {
                let text = message.lines().next().unwrap_or_default().into();
                self.emit(Effect::Log(LogLine { level: Level::WARN, alarm: Some(alarm), text }));
                self.alarms.insert(alarm, message.clone());
                self.record_kind(EventKind::alarm_raised(alarm.to_string(), message));
            }
            None => {
                let text = "the alarm has cleared".into();
                self.emit(Effect::Log(LogLine { level: Level::INFO, alarm: Some(alarm), text }));
                self.alarms.remove(&alarm);
                self.record_kind(EventKind::AlarmCleared { alarm: alarm.to_string() });
            }
        }
        self.hasten_health();
    }

    /// A later reason replaces an earlier one, except that a stop which was asked for is never made a restart.
    pub fn stop(&mut self, reason: Result<Stop, Error>) {
        if !matches!(self.stop, Some((_, Ok(Stop::Asked)))) {
            self.stop = Some((self.now.at, reason));
        }
    }
}
