//! A zone. An object enters when its anchor is inside, and leaves only when it is clear of the outline.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::config::rules::{Point, ZoneConfig};
use linewatch_core::event::{EventKind, Object};

use crate::geometry::{self, Tolerance};
use crate::tracker::{Observation, Sighting, TrackerUpdate};
use crate::{FrameTime, RuleEvent};

/// A visit ends when its object's label, verdict or size has been another than the zone's for this long.
const UNWANTED_FOR: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Zone {
    config: ZoneConfig,
    visits: BTreeMap<u64, Visit>,
}

#[derive(Debug)]
struct Visit {
    /// Fixed on entry, so that the exit is counted under the same label.
    label: Arc<str>,
    latest: Observation,
    since: FrameTime,
    last_seen: FrameTime,
    /// The last time that it was seen with a label, a verdict and a size that the zone asks for.
    last_wanted: FrameTime,
    entered: bool,
    alarmed: bool,
}

impl Visit {
    fn new(seen: &Observation, since: FrameTime) -> Self {
        let label = seen.label.clone();
        Self {
            label,
            latest: seen.clone(),
            since,
            last_seen: since,
            last_wanted: since,
            entered: false,
            alarmed: false,
        }
    }

    fn object(&self, zone: &ZoneConfig) -> Object {
        let measured = self.latest.figure.measurements(zone.limits());
        Object { label: self.label.to_string(), measured, ..self.latest.object() }
    }

    fn dwell_s(&self) -> f64 {
        self.last_seen.at.saturating_sub(self.since.at).as_millis() as f64 / 1000.0
    }

    fn exit(self, zone: &ZoneConfig) -> Option<RuleEvent> {
        let kind = EventKind::ZoneLeft { object: self.object(zone), dwell_s: self.dwell_s() };
        self.entered.then(|| RuleEvent { rule: zone.name.clone(), when: self.last_seen, kind })
    }
}

impl Zone {
    /// A zone that takes over the visits of the one in `old` with its name.
    pub fn reconfigure(config: &ZoneConfig, old: &mut [Self]) -> Self {
        let same_name = old.iter_mut().find(|zone| zone.config.name == config.name);
        Self {
            config: config.clone(),
            visits: same_name.map(|zone| std::mem::take(&mut zone.visits)).unwrap_or_default(),
        }
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        if self.config.name == from {
            self.config.name = to.into();
        }
    }

    pub fn applies_to(&self, seen: &Observation) -> bool {
        seen.matches(&self.config.labels, &self.config.verdicts)
    }

    /// An object that is still coming into the picture looks too small, so limits wait until it has been seen whole.
    fn passes_limits(&self, seen: &Observation) -> bool {
        let limits = self.config.limits();
        limits == [None; 2] || seen.figure.is_whole() && seen.figure.passes(limits)
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn outline(&self) -> &[Point] {
        &self.config.points
    }

    pub fn observe(&mut self, update: &TrackerUpdate, events: &mut Vec<RuleEvent>) {
        let ended = update.ended.iter().filter_map(|ending| self.visits.remove(&ending.last_seen.track));
        events.extend(ended.filter_map(|visit| visit.exit(&self.config)));
        for seen in &update.seen {
            seen.sightings().for_each(|sighting| self.observe_sighting(seen, sighting, events));
        }
    }

    fn observe_sighting(&mut self, seen: &Observation, sighting: &Sighting, events: &mut Vec<RuleEvent>) {
        let zone = &self.config;
        let now = sighting.when;
        let Some(point) = sighting.anchor(zone.anchor, zone.keypoint) else { return };
        let is_inside = geometry::contains(&zone.points, point);
        let is_near = is_inside || self.visits.contains_key(&seen.track);
        let is_wanted = is_near && self.applies_to(seen) && self.passes_limits(seen);
        if is_inside && is_wanted {
            self.visits.entry(seen.track).or_insert_with(|| Visit::new(seen, now));
        }
        let Some(visit) = self.visits.get_mut(&seen.track) else { return };
        visit.latest = seen.clone();
        visit.last_seen = now;
        if is_wanted {
            visit.last_wanted = now;
        }
        let is_there = is_inside || Tolerance::of(sighting.bounds).reaches(point, &zone.points);
        // A sighting outside says nothing of how long it stayed, so it earns neither an entry nor an alarm.
        if !is_there || now.at.saturating_sub(visit.last_wanted.at) > UNWANTED_FOR {
            return events.extend(self.visits.remove(&seen.track).and_then(|visit| visit.exit(zone)));
        }

        let mut emit = |when, kind| events.push(RuleEvent { rule: zone.name.clone(), when, kind });
        if !visit.entered && visit.dwell_s() >= zone.min_dwell_s && is_wanted {
            visit.entered = true;
            visit.label = seen.label.clone();
            emit(visit.since, EventKind::ZoneEntered { object: visit.object(zone) });
        }
        if visit.entered && !visit.alarmed && zone.dwell_alarm_s.is_some_and(|limit| visit.dwell_s() > limit) {
            visit.alarmed = true;
            emit(now, EventKind::DwellExceeded { object: visit.object(zone), dwell_s: visit.dwell_s() });
        }
    }

    /// Ends every visit at its last sighting.
    pub fn clear(&mut self) -> Vec<RuleEvent> {
        std::mem::take(&mut self.visits).into_values().filter_map(|visit| visit.exit(&self.config)).collect()
    }

    pub fn stays(&self) -> impl Iterator<Item = Range<Duration>> {
        self.visits.values().filter(|visit| visit.entered).map(|visit| visit.since.monotonic..visit.last_seen.monotonic)
    }

    pub fn occupants(&self) -> impl Iterator<Item = (&str, &str)> {
        self.visits.values().filter(|visit| visit.entered).map(|visit| (self.config.name.as_str(), &*visit.label))
    }
}
