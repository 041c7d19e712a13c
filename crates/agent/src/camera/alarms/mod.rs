//! One camera's process alarms. Pure.

mod alarm;
mod condition;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use linewatch_core::alarm::{AlarmHealth, RaisedAlarm};
use linewatch_core::config::alarm::AlarmConfig;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::event::NewEvent;
use linewatch_scene::Scene;

use self::alarm::ProcessAlarm;
use crate::clock::Now;

/// A shorter wait for a frame may cost a count, but says nothing about an alarm.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Alarms {
    alarms: Vec<ProcessAlarm>,
    is_planned_stop: bool,
}

impl Alarms {
    pub fn new(camera: &CameraConfig) -> Self {
        Self {
            alarms: camera.alarms.iter().map(|config| ProcessAlarm::new(config, camera)).collect(),
            is_planned_stop: false,
        }
    }

    /// Follows the configuration. Gives the clearing of the alarms that are gone.
    pub fn reconfigure(&mut self, now: Now, camera: &CameraConfig) -> Vec<NewEvent> {
        let mut old = std::mem::take(&mut self.alarms);
        let take_over = |config: &AlarmConfig| match old.iter().position(|alarm| alarm.is_same(config)) {
            Some(index) => old.remove(index).reconfigure(config, camera),
            None => ProcessAlarm::new(config, camera),
        };
        self.alarms = camera.alarms.iter().map(take_over).collect();
        old.iter_mut().filter_map(|alarm| alarm.reset(now)).collect()
    }

    /// Clears them all, because the camera is removed.
    pub fn remove(&mut self, now: Now) -> Vec<NewEvent> {
        self.alarms.drain(..).filter_map(|mut alarm| alarm.reset(now)).collect()
    }

    /// Takes an alarm that an earlier run left raised. Gives false if there is none of this name.
    pub fn restore(&mut self, name: &str, raised: &RaisedAlarm) -> bool {
        let Some(alarm) = self.alarms.iter_mut().find(|alarm| alarm.config.name == name) else { return false };
        alarm.raised = Some(raised.clone());
        true
    }

    pub fn is_planned_stop(&self) -> bool {
        self.is_planned_stop
    }

    pub fn set_planned_stop(&mut self, now: Now, is_planned_stop: bool) -> Vec<NewEvent> {
        self.is_planned_stop = is_planned_stop;
        let suppressed = self.alarms.iter_mut().filter(|alarm| alarm.is_suppressed(is_planned_stop));
        suppressed.filter_map(|alarm| alarm.reset(now)).collect()
    }

    /// Takes a frame that can be trusted, after `scene` has made `events` of it.
    pub fn handle_frame(&mut self, now: Now, scene: &Scene, events: &[NewEvent]) -> Vec<NewEvent> {
        self.in_force().filter_map(|alarm| alarm.handle_frame(now, scene, events)).collect()
    }

    /// Takes the events of a frame that cannot be trusted.
    pub fn handle_doubtful_frame(&mut self, events: &[NewEvent]) {
        self.in_force().for_each(|alarm| alarm.handle_doubtful_frame(events));
    }

    /// Makes them unknown until frames can be trusted again.
    pub fn lose_sight(&mut self) {
        self.alarms.iter_mut().for_each(ProcessAlarm::lose_sight);
    }

    /// Does the same if no frame has been trusted for `timeout`.
    pub fn expire_sight(&mut self, at: Duration, timeout: Duration) {
        let deadline = at.saturating_sub(timeout.max(SHORTEST_TIMEOUT));
        self.alarms.iter_mut().for_each(|alarm| alarm.expire_sight(deadline));
    }

    pub fn health(&self) -> BTreeMap<String, AlarmHealth> {
        self.alarms.iter().map(|alarm| (alarm.config.name.clone(), alarm.health(self.is_planned_stop))).collect()
    }

    fn in_force(&mut self) -> impl Iterator<Item = &mut ProcessAlarm> {
        let is_planned_stop = self.is_planned_stop;
        self.alarms.iter_mut().filter(move |alarm| !alarm.is_suppressed(is_planned_stop))
    }
}
