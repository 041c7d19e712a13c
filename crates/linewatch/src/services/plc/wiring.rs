//! The outputs and inputs, and what is wrong with them.

use std::io;
use std::time::{Duration, Instant};

use linewatch_agent::Handle;
use linewatch_core::config::Config;
use linewatch_plc::io::Io;

use super::record;

/// How long a missed pulse keeps the alarm raised.
const MISSED_PULSE_ALARM: Duration = Duration::from_secs(30);

pub struct Wiring {
    pub io: Io,
    handle: Handle,
    last_missed_pulse: Option<Instant>,
    record_error: Option<io::Error>,
    /// As the agent was last told.
    unreadable_triggers: Vec<(String, String)>,
}

impl Wiring {
    pub fn new(handle: Handle) -> Self {
        let agent = handle.clone();
        Self {
            io: Io::new(move |trigger| agent.trigger(trigger)),
            handle,
            last_missed_pulse: None,
            record_error: None,
            unreadable_triggers: Vec::new(),
        }
    }

    pub fn configure(&mut self, config: &Config) {
        self.record_error = record::write(config).err();
        self.io.configure(config);
    }

    pub fn note_missed_pulses(&mut self) {
        self.last_missed_pulse = Some(Instant::now());
    }

    /// Tells the agent of a change. One that finds it busy is told at the next call.
    pub fn report_unreadable_triggers(&mut self) {
        let config = self.handle.config().borrow().clone();
        let names = config.inspections().map(|(camera, inspection)| (&camera.name, &inspection.name));
        let unreadable: Vec<_> = (names.filter(|(camera, inspection)| self.io.misses_triggers_of(camera, inspection)))
            .map(|(camera, inspection)| (camera.clone(), inspection.clone()))
            .collect();
        if unreadable != self.unreadable_triggers && self.handle.report_unreadable_triggers(unreadable.clone()) {
            self.unreadable_triggers = unreadable;
        }
    }

    /// Counts what has been dropped, and says what needs attention.
    pub fn poll_faults(&mut self) -> Vec<String> {
        let losses = self.io.take_losses();
        self.handle.count_dropped(|dropped| {
            dropped.pulses += losses.pulses;
            dropped.bounces += losses.bounces;
        });
        if losses.pulses > 0 {
            self.note_missed_pulses();
        }
        let mut faults = self.io.faults();
        if self.last_missed_pulse.is_some_and(|time| time.elapsed() < MISSED_PULSE_ALARM) {
            faults.push("an output has missed a pulse".into());
        }
        faults.extend(
            self.record_error.iter().map(|error| format!("a crash would leave the outputs as they are: {error}")),
        );
        faults
    }
}
