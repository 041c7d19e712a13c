//! What a camera's tables ask to be kept with their events.

use std::time::Duration;

use linewatch_core::event::NewEvent;
use linewatch_worker::protocol::Marks;

use super::Camera;

/// A clip also shows how its event came about, if that began no longer ago than this.
pub(crate) const MAX_LEAD: Duration = Duration::from_secs(60);

impl Camera {
    pub(crate) fn wants_clip(&self, rule: &str) -> bool {
        self.config.zones.iter().any(|zone| zone.clip && zone.name == rule)
            || self.config.lines.iter().any(|line| line.clip && line.name == rule)
    }

    /// The longest that any of its clips reaches back beyond `before_s`.
    pub(crate) fn longest_lead(&self) -> Duration {
        let zones = self.config.zones.iter().filter(|zone| zone.clip);
        let leads = zones.filter_map(|zone| Duration::try_from_secs_f64(zone.min_dwell_s).ok());
        leads.filter(|lead| *lead <= MAX_LEAD).max().unwrap_or_default()
    }

    /// The objects and rules of these events.
    pub(crate) fn marks_of(&self, events: &[&mut NewEvent]) -> Marks {
        let is_named = |name: &String| events.iter().any(|event| event.rule.as_ref() == Some(name));
        Marks {
            objects: events.iter().filter_map(|event| event.kind.pictured_object().cloned()).collect(),
            zones: self.config.zones.iter().filter(|zone| is_named(&zone.name)).cloned().collect(),
            lines: self.config.lines.iter().filter(|line| is_named(&line.name)).cloned().collect(),
        }
    }
}
