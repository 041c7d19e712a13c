//! The lowest frame rate at which a camera's rules stay right, from the speed and spacing of what moves past it.

use std::collections::VecDeque;
use std::time::Duration;

use linewatch_core::config::rules::Point;

use crate::geometry;
use crate::line::Line;
use crate::tracker::Observation;
use crate::vector::Vector;
use crate::zone::Zone;

const SAMPLE_EVERY: Duration = Duration::from_millis(250);
/// Samples are taken only while something moves, so a line that stands still keeps the rate that it will need again.
const MOST_SAMPLES: usize = 120;
const FEWEST_SAMPLES: usize = 3;
/// The share of the samples that the rate satisfies. The rest may be errors of tracking.
const SATISFIED: f32 = 0.9;
/// The most objects measured for one sample.
const MOST_OBJECTS: usize = 32;
/// How often an object must be seen on its way across the picture, to be followed with nothing learnt yet.
const SIGHTINGS: f32 = 3.0;

#[derive(Debug, Default)]
pub struct NeededRate {
    samples: VecDeque<f32>,
    next_sample_at: Duration,
    fps: Option<f64>,
}

impl NeededRate {
    pub fn observe(&mut self, now: Duration, seen: &[Observation], zones: &[Zone], lines: &[Line]) {
        if now < self.next_sample_at {
            return;
        }
        let is_counted =
            |object| zones.iter().any(|it| it.applies_to(object)) || lines.iter().any(|it| it.applies_to(object));
        let moving = seen.iter().filter(|object| object.velocity != Vector::ZERO && is_counted(object));
        let rates = moving.take(MOST_OBJECTS).map(|object| rate_for(object, seen, zones)).collect();
        let Some(rate) = quantile(rates, 0.75) else { return };
        if self.samples.len() == MOST_SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(rate);
        self.next_sample_at = now + SAMPLE_EVERY;
        let rate = quantile(self.samples.iter().copied().collect(), SATISFIED);
        let rounded_up = |rate: f32| (f64::from(rate) * 10.0).ceil() / 10.0;
        self.fps = rate.filter(|_| self.samples.len() >= FEWEST_SAMPLES).map(rounded_up);
    }

    pub fn fps(&self) -> Option<f64> {
        self.fps
    }
}

/// The rate at which an object's step is under half the way to the next in its lane, is no longer than any zone on
/// its way, and lets it be seen [`SIGHTINGS`] times.
fn rate_for(object: &Observation, all: &[Observation], zones: &[Zone]) -> f32 {
    let speed = object.velocity.length();
    let along = object.velocity * (1.0 / speed);
    let across = Vector { x: -along.y, y: along.x };
    let place = |object: &Observation| geometry::anchor(object.last.bounds, Default::default());
    let size = geometry::size(object.last.bounds);

    let in_step = all.iter().filter(|other| (other.velocity - object.velocity).length() < speed / 2.0);
    let offsets = in_step.map(|other| place(other) - place(object));
    let in_lane = offsets.filter(|offset| offset.dot(across).abs() < size.dot(across.abs()) / 2.0);
    // Boxes that lie on one another are not a row of parts.
    let spacings = in_lane.map(|offset| offset.dot(along).abs()).filter(|&gap| gap > size.dot(along.abs()) / 2.0);

    let zone_lengths = zones.iter().filter(|zone| zone.applies_to(object)).filter_map(|zone| {
        let (low, high) = extent(zone.outline(), across);
        (low..=high).contains(&place(object).dot(across)).then(|| geometry::area(zone.outline()) / (high - low))
    });
    let longest_step = spacings.map(|spacing| spacing / 2.0).chain(zone_lengths).fold(1.0 / SIGHTINGS, f32::min);
    speed / longest_step
}

/// How far an outline reaches in a direction, each way.
fn extent(outline: &[Point], direction: Vector) -> (f32, f32) {
    let reaches = outline.iter().map(|&corner| Vector::from(corner).dot(direction));
    reaches.fold((f32::MAX, f32::MIN), |(low, high), reach| (low.min(reach), high.max(reach)))
}

fn quantile(mut values: Vec<f32>, share: f32) -> Option<f32> {
    let place = (values.len().checked_sub(1)? as f32 * share).round() as usize;
    Some(*values.select_nth_unstable_by(place, f32::total_cmp).1)
}
