//! A line. A crossing counts at once if the object came from clear of the line; if it has only hovered there,
//! it must get clear on the other side first. So jitter counts once, and a real return counts the other way.

use std::collections::BTreeMap;

use linewatch_core::config::rules::{Directions, LineConfig, Point};
use linewatch_core::event::{Direction, EventKind, Object};

use crate::geometry::{self, Tolerance};
use crate::tracker::{Observation, TrackerUpdate};
use crate::{FrameTime, RuleEvent};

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
    last_point: Point,
    last_side: Direction,
    /// Its latest change of side was between the line's ends, not around one.
    went_between: bool,
}

impl Line {
    /// A line that takes over from the one in `old` with its name and its place.
    pub fn reconfigure(config: &LineConfig, old: &mut [Self]) -> Self {
        let is_same =
            |old: &LineConfig| (&old.name, &old.points, old.anchor) == (&config.name, &config.points, config.anchor);
        let states = old.iter_mut().find(|line| is_same(&line.config)).map(|line| std::mem::take(&mut line.states));
        Self { config: config.clone(), states: states.unwrap_or_default() }
    }

    pub fn observe(&mut self, now: FrameTime, update: &TrackerUpdate, events: &mut Vec<RuleEvent>) {
        for track in &update.ended {
            self.states.remove(track);
        }
        for seen in &update.seen {
            let Some(direction) = self.crossing(seen) else { continue };
            let is_counted = match self.config.direction {
                Directions::Both => true,
                Directions::Forward => direction == Direction::Forward,
                Directions::Backward => direction == Direction::Backward,
            };
            if is_counted && seen.matches(&self.config.labels, &self.config.verdicts) {
                let label = seen.label.to_string();
                let verdict = seen.verdict.as_deref().map(Into::into);
                let object = Object { label, track: seen.track, verdict, snapshot: None };
                let kind = EventKind::LineCrossed { object, direction };
                events.push(RuleEvent { rule: self.config.name.clone(), when: now, kind });
            }
        }
    }

    fn crossing(&mut self, seen: &Observation) -> Option<Direction> {
        let ends = *self.config.points.first_chunk()?;
        let point = geometry::anchor(seen.bounds, self.config.anchor);
        let distance = Tolerance::of(seen.bounds).distance(point, ends);
        let side = if distance > 0.0 { Direction::Forward } else { Direction::Backward };
        let is_clear = distance.abs() > 1.0;

        let first = CrossingState { side, was_clear: false, last_point: point, last_side: side, went_between: false };
        let state = self.states.entry(seen.track).or_insert(first);
        if side != state.last_side {
            state.went_between = geometry::passes_between(state.last_point, point, ends);
        }
        state.last_point = point;
        state.last_side = side;
        if side == state.side || !(state.was_clear || is_clear) {
            state.was_clear |= is_clear;
            return None;
        }
        state.side = side;
        state.was_clear = is_clear;
        state.went_between.then_some(side)
    }

    pub fn clear(&mut self) {
        self.states.clear();
    }
}
