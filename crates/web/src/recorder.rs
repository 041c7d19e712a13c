//! The recent past, in memory: events for the list and readings for the charts.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use linewatch_core::event::Event;
use linewatch_core::health::Health;
use linewatch_core::power::{PowerCause, PowerState};
use linewatch_core::time::Timestamp;
use serde::Serialize;
use tokio::sync::broadcast::error::RecvError;

use crate::Appliance;

const MAX_EVENTS: usize = 5000;
/// An hour at the default health interval.
const MAX_SAMPLES: usize = 720;

/// What the charts need of one health message.
#[derive(Debug, Clone, Serialize)]
pub struct Sample {
    time: Timestamp,
    /// The charts' axis, which a step of the clock does not disturb.
    uptime_s: u64,
    temperature_c: Option<f64>,
    max_temp_c: Option<f64>,
    power_w: Option<f64>,
    budget_w: Option<f64>,
    gpu_mhz: Option<f64>,
    cpu_mhz: Option<f64>,
    fps: f64,
    target_fps: f64,
    state: PowerState,
    cause: Option<PowerCause>,
    power_mode: Option<String>,
}

impl Sample {
    fn of(Health { time, uptime_s, board, power, cameras, .. }: &Health) -> Self {
        Self {
            time: *time,
            uptime_s: *uptime_s,
            temperature_c: board.temperature_c,
            max_temp_c: power.max_temp_c,
            power_w: board.power_w,
            budget_w: power.budget_w,
            gpu_mhz: board.gpu_clock.mhz,
            cpu_mhz: board.cpu_clock.mhz,
            fps: cameras.iter().map(|camera| camera.fps).sum(),
            target_fps: cameras.iter().map(|camera| camera.target_fps).sum(),
            state: power.state,
            cause: power.cause,
            power_mode: board.power_mode.clone(),
        }
    }
}

/// Oldest first.
#[derive(Default)]
pub struct History {
    pub events: VecDeque<Arc<Event>>,
    pub samples: VecDeque<Sample>,
}

#[derive(Default)]
pub struct Recorder(Mutex<History>);

impl Recorder {
    pub fn history(&self) -> MutexGuard<'_, History> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn follow(&self, appliance: &dyn Appliance) {
        let mut health = appliance.health();
        let mut events = appliance.events();
        loop {
            tokio::select! {
                Ok(()) = health.changed() => {
                    let latest = health.borrow_and_update().clone();
                    push(&mut self.history().samples, Sample::of(&latest), MAX_SAMPLES);
                }
                event = events.recv() => match event {
                    Ok(event) => push(&mut self.history().events, event, MAX_EVENTS),
                    Err(RecvError::Lagged(missed)) => {
                        tracing::warn!("the page's list has missed {missed} events");
                        appliance.count_missed_events(missed);
                    }
                    Err(RecvError::Closed) => return,
                },
            }
        }
    }
}

fn push<T>(ring: &mut VecDeque<T>, item: T, capacity: usize) {
    if ring.len() == capacity {
        ring.pop_front();
    }
    ring.push_back(item);
}
