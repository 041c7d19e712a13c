//! A line. A crossing counts at once if the object came from clear of the line; if it has only hovered there,
//! it must get clear on the other side first. So jitter counts once, and a real return counts the other way.
//!
//! A line near the picture's edge is passed before an object is first detected, or after it is last. So the way in
//! from the edge, and the way out to it, count as part of the object's path.

use std::collections::BTreeMap;

use linewatch_core::config::rules::{Directions, LineConfig};
use linewatch_core::detection::BoundingBox;
use linewatch_core::event::{Direction, EventKind, Object};

use crate::geometry::{self, Tolerance};
use crate::tracker::{Ending, Observation, Sighting, TrackerUpdate};
use crate::vector::Vector;
use crate::{FrameTime, RuleEvent};

/// The most of the picture that an object's anchor covers between the edge and its detection, besides two steps.
const UNSEEN_MARGIN: f32 = 0.12;

#[derive(Debug)]
pub struct Line {
    config: LineConfig,
    states: BTreeMap<u64, CrossingState>,
}

/// One track's relation to the line. A side is named by the direction that leads to it.
#[derive(Debug)]
struct CrossingState {
    /// The side on which it is counted as being.
    side: Direction,
    /// It has been clear of the line since it came to that side.
    was_clear: bool,
    last: Place,
    /// Its latest change of side was between the line's ends, not around one.
    went_between: bool,
    /// Where it was first seen, until it has moved far enough to tell where it came from.
    arrival: Option<Place>,
}

/// An anchor, and where it is from the line.
#[derive(Debug, Clone, Copy)]
struct Place {
    point: Vector,
    side: Direction,
    is_clear: bool,
}

impl Place {
    fn of(point: Vector, bounds: BoundingBox, ends: [Vector; 2]) -> Self {
        let distance = Tolerance::of(bounds).distance(point, ends);
        let side = if distance > 0.0 { Direction::Forward } else { Direction::Backward };
        Self { point, side, is_clear: distance.abs() > 1.0 }
    }

    /// The place outside the picture that `heading` leads to, if an object can get there unseen in steps of `step`.
    fn outside(self, heading: Vector, step: f32, bounds: BoundingBox, ends: [Vector; 2]) -> Option<Self> {
        let point = geometry::way_out(self.point, heading);
        let length = geometry::size(bounds).dot(heading.abs()) / heading.length();
        let is_near = (point - self.point).length() <= 2.0 * step + length.min(UNSEEN_MARGIN) + geometry::EDGE;
        is_near.then(|| Self { is_clear: true, ..Self::of(point, bounds, ends) })
    }
}

impl CrossingState {
    fn move_to(&mut self, place: Place, ends: [Vector; 2]) -> Option<Direction> {
        if place.side != self.last.side {
            self.went_between = geometry::passes_between(self.last.point, place.point, ends);
        }
        self.last = place;
        if place.side == self.side || !(self.was_clear || place.is_clear) {
            self.was_clear |= place.is_clear;
            return None;
        }
        self.side = place.side;
        self.was_clear = place.is_clear;
        self.went_between.then_some(place.side)
    }

    /// The crossing that it made before it was first seen, once `place` shows which way it is going.
    fn crossing_on_arrival(&mut self, place: Place, bounds: BoundingBox, ends: [Vector; 2]) -> Option<Direction> {
        let first = self.arrival.take_if(|first| !Tolerance::of(bounds).covers(place.point - first.point))?;
        let origin =
            first.outside(first.point - place.point, (place.point - self.last.point).length(), bounds, ends)?;
        let has_crossed = origin.side != first.side && geometry::passes_between(origin.point, first.point, ends);
        has_crossed.then_some(first.side)
    }
}

impl Line {
    /// A line that takes over from the one in `old` with its name and its place.
    pub fn reconfigure(config: &LineConfig, old: &mut [Self]) -> Self {
        let is_same = |old: &LineConfig| {
            (&old.name, &old.points, old.anchor, old.keypoint)
                == (&config.name, &config.points, config.anchor, config.keypoint)
        };
        let states = old.iter_mut().find(|line| is_same(&line.config)).map(|line| std::mem::take(&mut line.states));
        Self { config: config.clone(), states: states.unwrap_or_default() }
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        if self.config.name == from {
            self.config.name = to.into();
        }
    }

    pub fn applies_to(&self, seen: &Observation) -> bool {
        seen.matches(&self.config.labels, &self.config.verdicts)
    }

    pub fn observe(&mut self, now: FrameTime, update: &TrackerUpdate, events: &mut Vec<RuleEvent>) {
        let Some(ends) = self.config.points.first_chunk().map(|ends| ends.map(Vector::from)) else { return };
        for ending in &update.ended {
            let crossing = self.crossing_on_leaving(ending, ends);
            events.extend(crossing.and_then(|direction| self.event(now, &ending.last_seen, direction)));
        }
        for seen in &update.seen {
            for sighting in seen.sightings() {
                let crossings = self.crossings(seen.track, sighting, ends);
                events.extend(crossings.into_iter().filter_map(|direction| self.event(now, seen, direction?)));
            }
        }
    }

    fn crossings(&mut self, track: u64, sighting: &Sighting, ends: [Vector; 2]) -> [Option<Direction>; 2] {
        let Some(point) = sighting.anchor(self.config.anchor, self.config.keypoint) else { return [None; 2] };
        let place = Place::of(point, sighting.bounds, ends);
        let state = self.states.entry(track).or_insert(CrossingState {
            side: place.side,
            was_clear: false,
            last: place,
            went_between: false,
            arrival: sighting.is_arrival.then_some(place),
        });
        [state.crossing_on_arrival(place, sighting.bounds, ends), state.move_to(place, ends)]
    }

    fn crossing_on_leaving(&mut self, ending: &Ending, ends: [Vector; 2]) -> Option<Direction> {
        let mut state = self.states.remove(&ending.last_seen.track)?;
        let step = ending.outward_step?;
        state.move_to(state.last.outside(step, step.length(), ending.last_seen.last.bounds, ends)?, ends)
    }

    fn event(&self, when: FrameTime, seen: &Observation, direction: Direction) -> Option<RuleEvent> {
        let is_counted = match self.config.direction {
            Directions::Both => true,
            Directions::Forward => direction == Direction::Forward,
            Directions::Backward => direction == Direction::Backward,
        };
        let limits = self.config.limits();
        let object = || Object { measured: seen.figure.measurements(limits), ..seen.object() };
        (is_counted && self.applies_to(seen) && seen.figure.passes(limits)).then(|| RuleEvent {
            rule: self.config.name.clone(),
            when,
            kind: EventKind::LineCrossed { object: object(), direction },
        })
    }

    pub fn clear(&mut self) {
        self.states.clear();
    }
}
