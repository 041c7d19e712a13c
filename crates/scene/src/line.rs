//! A line. A crossing counts at once if the object came from clear of the line; if it has only hovered there,
//! it must get clear on the other side first. So jitter counts once, and a real return counts the other way.

use std::collections::BTreeMap;

use linewatch_core::config::rules::{Directions, LineConfig, Point};
use linewatch_core::event::{Direction, EventKind, Object};

use crate::geometry::{self, Slack};
use crate::tracker::{Sighting, Step};
use crate::{Moment, Report};

#[derive(Debug)]
pub struct Line {
    config: LineConfig,
    passages: BTreeMap<u64, Passage>,
}

/// One track's relation to the line. A side is named by the direction that leads to it.
#[derive(Debug)]
struct Passage {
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
    pub fn succeed(config: &LineConfig, old: &mut [Self]) -> Self {
        let is_same =
            |old: &LineConfig| (&old.name, &old.points, old.anchor) == (&config.name, &config.points, config.anchor);
        let passages = old.iter_mut().find(|line| is_same(&line.config)).map(|line| std::mem::take(&mut line.passages));
        Self { config: config.clone(), passages: passages.unwrap_or_default() }
    }

    pub fn observe(&mut self, now: Moment, step: &Step, reports: &mut Vec<Report>) {
        for track in &step.ended {
            self.passages.remove(track);
        }
        for seen in &step.seen {
            let Some(direction) = self.crossing(seen) else { continue };
            let is_counted = match self.config.direction {
                Directions::Both => true,
                Directions::Forward => direction == Direction::Forward,
                Directions::Backward => direction == Direction::Backward,
            };
            if is_counted && seen.is_among(&self.config.labels, &self.config.verdicts) {
                let (label, verdict) = (seen.label.to_string(), seen.verdict.as_deref().map(Into::into));
                let object = Object { label, track: seen.track, verdict, snapshot: None };
                let kind = EventKind::LineCrossed { object, direction };
                reports.push(Report { rule: self.config.name.clone(), when: now, kind });
            }
        }
    }

    fn crossing(&mut self, seen: &Sighting) -> Option<Direction> {
        let ends = *self.config.points.first_chunk()?;
        let point = geometry::anchor(seen.bounds, self.config.anchor);
        let distance = Slack::of(seen.bounds).distance(point, ends);
        let side = if distance > 0.0 { Direction::Forward } else { Direction::Backward };
        let is_clear = distance.abs() > 1.0;

        let first = Passage { side, was_clear: false, last_point: point, last_side: side, went_between: false };
        let passage = self.passages.entry(seen.track).or_insert(first);
        if side != passage.last_side {
            passage.went_between = geometry::passes_between(passage.last_point, point, ends);
        }
        (passage.last_point, passage.last_side) = (point, side);
        if side == passage.side || !(passage.was_clear || is_clear) {
            passage.was_clear |= is_clear;
            return None;
        }
        (passage.side, passage.was_clear) = (side, is_clear);
        passage.went_between.then_some(side)
    }

    pub fn clear(&mut self) {
        self.passages.clear();
    }
}
