//! The recent past, in memory: readings for the charts, and events for while the history fails.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use linewatch_core::event::Event;
use linewatch_core::history::{Filter, Reading, Series};
use serde_json::{Map, Value};
use tokio::sync::broadcast::error::RecvError;

use crate::Appliance;

const MAX_EVENTS: usize = 1000;
/// An hour at the default health interval.
const MAX_READINGS: usize = 720;

/// Oldest first.
#[derive(Default)]
pub struct Recent {
    events: VecDeque<Arc<Event>>,
    pub readings: VecDeque<Reading>,
}

#[derive(Default)]
pub struct Recorder(Mutex<Recent>);

impl Recorder {
    pub fn recent(&self) -> MutexGuard<'_, Recent> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Newest first.
    pub fn latest_events(&self, filter: &Filter, limit: usize) -> Vec<Map<String, Value>> {
        let events = self.recent().events.clone();
        let wanted = events.iter().rev().filter_map(|event| {
            let json = serde_json::to_value(event).ok()?;
            filter.admits(&Series::of(&json, event.what.counter())).then(|| serde_json::from_value(json).ok())?
        });
        wanted.take(limit).collect()
    }

    pub async fn follow(&self, appliance: &dyn Appliance) {
        let mut health = appliance.health();
        let mut events = appliance.events();
        loop {
            tokio::select! {
                Ok(()) = health.changed() => {
                    let latest = health.borrow_and_update().clone();
                    push(&mut self.recent().readings, Reading::of(&latest), MAX_READINGS);
                }
                event = events.recv() => match event {
                    Ok(event) => push(&mut self.recent().events, event, MAX_EVENTS),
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
