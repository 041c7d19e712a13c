//! A zone. An object enters when its anchor is inside, and leaves only when it is clear of the outline.

use std::collections::BTreeMap;
use std::sync::Arc;

use linewatch_core::config::rules::ZoneConfig;
use linewatch_core::event::{EventKind, Object};

use crate::geometry::{self, Tolerance};
use crate::tracker::{Observation, TrackerUpdate};
use crate::{FrameTime, RuleEvent};

#[derive(Debug)]
pub struct Zone {
    config: ZoneConfig,
    visits: BTreeMap<u64, Visit>,
}

#[derive(Debug)]
struct Visit {
    track: u64,
    /// Fixed on entry, so that the exit is counted under the same label.
    label: Arc<str>,
    verdict: Option<Arc<str>>,
    since: FrameTime,
    last_seen: FrameTime,
    entered: bool,
    alarmed: bool,
}

impl Visit {
    fn object(&self) -> Object {
        let label = self.label.to_string();
        let verdict = self.verdict.as_deref().map(Into::into);
        Object { label, track: self.track, verdict, snapshot: None }
    }

    fn dwell_s(&self) -> f64 {
        self.last_seen.at.saturating_sub(self.since.at).as_millis() as f64 / 1000.0
    }

    fn exit(self, zone: &ZoneConfig) -> Option<RuleEvent> {
        let kind = EventKind::ZoneLeft { object: self.object(), dwell_s: self.dwell_s() };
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

    pub fn observe(&mut self, now: FrameTime, update: &TrackerUpdate, events: &mut Vec<RuleEvent>) {
        events.extend(update.ended.iter().filter_map(|track| self.visits.remove(track)?.exit(&self.config)));
        for seen in &update.seen {
            self.observe_track(now, seen, events);
        }
    }

    fn observe_track(&mut self, now: FrameTime, seen: &Observation, events: &mut Vec<RuleEvent>) {
        let zone = &self.config;
        let point = geometry::anchor(seen.bounds, zone.anchor);
        let is_inside = geometry::contains(&zone.points, point);
        let is_wanted = seen.matches(&zone.labels, &zone.verdicts);
        if is_inside && is_wanted {
            let track = seen.track;
            let label = seen.label.clone();
            let visit =
                Visit { track, label, verdict: None, since: now, last_seen: now, entered: false, alarmed: false };
            self.visits.entry(track).or_insert(visit);
        }
        let Some(visit) = self.visits.get_mut(&seen.track) else { return };
        visit.last_seen = now;
        visit.verdict = seen.verdict.clone();
        let stays = is_inside || Tolerance::of(seen.bounds).reaches(point, &zone.points);

        let mut emit = |when, kind| events.push(RuleEvent { rule: zone.name.clone(), when, kind });
        if !visit.entered && seen.confirmed && visit.dwell_s() >= zone.min_dwell_s && is_wanted {
            visit.entered = true;
            visit.label = seen.label.clone();
            emit(visit.since, EventKind::ZoneEntered { object: visit.object() });
        }
        if visit.entered && !visit.alarmed && zone.dwell_alarm_s.is_some_and(|limit| visit.dwell_s() > limit) {
            visit.alarmed = true;
            emit(now, EventKind::DwellExceeded { object: visit.object(), dwell_s: visit.dwell_s() });
        }
        if !stays {
            events.extend(self.visits.remove(&seen.track).and_then(|visit| visit.exit(zone)));
        }
    }

    /// Ends every visit at its last sighting.
    pub fn clear(&mut self) -> Vec<RuleEvent> {
        std::mem::take(&mut self.visits).into_values().filter_map(|visit| visit.exit(&self.config)).collect()
    }

    pub fn occupants(&self) -> impl Iterator<Item = (&str, &str)> {
        self.visits.values().filter(|visit| visit.entered).map(|visit| (self.config.name.as_str(), &*visit.label))
    }
}
