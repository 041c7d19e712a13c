//! What a camera's tables ask to be kept with their events.

use std::time::Duration;

use linewatch_core::alarm::split_process_key;
use linewatch_core::config::alarm::AlarmConfig;
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::evidence::Evidence;
use linewatch_core::inspection::InspectionResult;
use linewatch_core::time::Timestamp;
use linewatch_worker::protocol::Marks;

use super::Camera;

/// A clip also shows how its event came about, if that began no longer ago than this.
const MAX_LEAD: Duration = Duration::from_secs(60);

impl Camera {
    /// Whether the alarm or the rule of this event asks for a snapshot, or for a clip.
    pub(crate) fn wants(&self, kind: Evidence, event: &NewEvent) -> bool {
        if let Some(alarm) = self.alarm_raised_by(event) {
            return kind.choose(alarm.snapshot, alarm.clip);
        }
        let zones = self.config.zones.iter().map(|zone| (&zone.name, kind.choose(zone.snapshot, zone.clip)));
        let lines = self.config.lines.iter().map(|line| (&line.name, kind.choose(line.snapshot, line.clip)));
        event.kind.pictured_object().is_some()
            && zones.chain(lines).any(|(name, asks)| asks && event.rule.as_ref() == Some(name))
    }

    /// How far the clip of an event that was raised in the frame at `time` reaches back beyond `before_s`.
    pub(crate) fn lead_of(&self, event: &NewEvent, time: Timestamp) -> Duration {
        // An entry is known only once its object has stayed, and bears the time at which it came.
        let age = Duration::from_millis((time.unix_ms() - event.time.unix_ms()).max(0).unsigned_abs());
        let lead = self.alarm_raised_by(event).map_or(age, AlarmConfig::raise_after);
        if lead <= MAX_LEAD { lead } else { Duration::ZERO }
    }

    /// The longest that any of its clips reaches back beyond `before_s`.
    pub(crate) fn longest_lead(&self) -> Duration {
        let zones = self.config.zones.iter().filter(|zone| zone.clip);
        let of_zones = zones.filter_map(|zone| Duration::try_from_secs_f64(zone.min_dwell_s).ok());
        let of_alarms = self.config.alarms.iter().filter(|alarm| alarm.clip).map(AlarmConfig::raise_after);
        of_zones.chain(of_alarms).filter(|lead| *lead <= MAX_LEAD).max().unwrap_or_default()
    }

    fn alarm_raised_by(&self, event: &NewEvent) -> Option<&AlarmConfig> {
        let EventKind::AlarmRaised { alarm: key, .. } = &event.kind else { return None };
        let (_, name) = split_process_key(key)?;
        self.config.alarms.iter().find(|alarm| alarm.name == name)
    }

    /// The objects, rules and messages of events that were raised in the frame `found`.
    pub(crate) fn marks_of(&self, found: &FrameDetections, events: &[&mut NewEvent]) -> Marks {
        let is_named = |name: &String| events.iter().any(|event| event.rule.as_ref() == Some(name));
        let messages = events.iter().filter_map(|event| match &event.kind {
            EventKind::AlarmRaised { message, .. } => Some(message.clone()),
            _ => None,
        });
        Marks {
            detections: found.detections.clone(),
            shows_all: events.iter().any(|event| event.kind.pictured_object().is_none()),
            notes: messages.collect(),
            objects: events.iter().filter_map(|event| event.kind.pictured_object().cloned()).collect(),
            zones: self.config.zones.iter().filter(|zone| is_named(&zone.name)).cloned().collect(),
            lines: self.config.lines.iter().filter(|line| is_named(&line.name)).cloned().collect(),
        }
    }

    /// All that an inspection judged in the frame `found`, the zones that it looked in, and what it found wrong.
    pub(crate) fn marks_of_inspection(&self, found: &FrameDetections, result: &InspectionResult) -> Marks {
        let inspection = self.config.inspections.iter().find(|it| it.name == result.trigger.inspection);
        let is_checked =
            |name: &String| inspection.is_some_and(|it| it.checks().any(|check| check.zone.as_ref() == Some(name)));
        Marks {
            detections: found.detections.clone(),
            shows_all: true,
            notes: result.finding.iter().map(|finding| finding.reason.clone()).collect(),
            zones: self.config.zones.iter().filter(|zone| is_checked(&zone.name)).cloned().collect(),
            ..Marks::default()
        }
    }
}
