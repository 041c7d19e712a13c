//! One object's track.

use std::sync::Arc;
use std::time::Duration;

use linewatch_core::detection::BoundingBox;

use super::flow::Flow;
use super::motion::{Motion, Shape};
use super::votes::Votes;
use super::{Candidate, Observation, Sighting};
use crate::FrameTime;
use crate::figure::Figure;
use crate::geometry::EDGE;
use crate::vector::Vector;

/// A track that is not confirmed ends when it has been missed for this long, since it may be a false detection.
const UNCONFIRMED_FOR: Duration = Duration::from_millis(250);
/// A box at the picture's edge may show only part of its object, so its verdict has next to no weight.
const EDGE_TRUST: f32 = 0.01;
/// The weight of a frame in which the classifier was unsure. A few clear views outweigh many poor ones, but an object
/// does not keep a verdict that it got only at the picture's edge, or long ago.
const UNSURE_WEIGHT: f32 = 0.1;
/// A score under this share of what the object or its class usually gets is faint.
const FAINT: f32 = 0.6;
/// The weight of the newest strong detection in an object's usual score.
const SCORE_WEIGHT: f32 = 0.1;
/// A new object with a faint score is believed once it has moved by its own size, or lasted this long or this often.
const DOUBT_S: f32 = 0.5;
const MOST_SIGHTINGS: usize = 32;
/// An object that moves by this much of the picture in a frame may be seen only twice.
const FLEETING_STEP: f32 = 0.3;

/// How a detection came to be a track's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Link {
    /// It is where the track was expected.
    Expected,
    /// It is elsewhere, and so are many others, by as much.
    InPattern,
    /// It is elsewhere, and only the next frame can tell whether the object really moves so.
    Guessed,
}

#[derive(Debug)]
pub struct TrackState {
    pub id: u64,
    pub motion: Motion,
    /// The time that `motion` is at: the last sighting, or later if the object was carried along while hidden.
    motion_at: Duration,
    pub label: Arc<str>,
    labels: Votes,
    verdicts: Votes,
    pub last: Sighting,
    figure: Figure,
    /// The box in pixels, and the score, of the last sighting.
    pixels: BoundingBox,
    score: f32,
    pub mean_score: f32,
    pub misses: u32,
    /// Until it is confirmed: the sightings before the last, which the rules have yet to get.
    earlier: Vec<Sighting>,
    pub confirmed: bool,
    /// It moves as most others do, as on a belt, so it is taken to go with them while it is hidden.
    pub is_on_belt: bool,
}

impl TrackState {
    pub fn new(id: u64, first: Sighting, found: &Candidate) -> Self {
        let mut track = Self {
            id,
            motion: Motion::new(found.shape),
            motion_at: first.when.at,
            label: found.detection.label.clone(),
            labels: Votes::default(),
            verdicts: Votes::default(),
            figure: first.figure.clone(),
            last: first,
            pixels: found.detection.bounds,
            score: found.detection.score,
            mean_score: found.detection.score,
            misses: 0,
            earlier: Vec::new(),
            confirmed: false,
            is_on_belt: false,
        };
        track.vote(0.0, found);
        track
    }

    pub fn is_seen_once(&self) -> bool {
        !self.confirmed && self.earlier.is_empty()
    }

    /// Whether a detection scores so far under this object's usual that it is treated as a weak one.
    pub fn finds_faint(&self, found: &Candidate) -> bool {
        found.detection.score < FAINT * self.mean_score
    }

    pub fn unseen_s(&self, now: Duration) -> f32 {
        now.saturating_sub(self.last.when.at).as_secs_f32()
    }

    /// How far `motion` should have moved by `now`.
    pub fn travel(&self, now: Duration) -> Vector {
        self.motion.travel(now.saturating_sub(self.motion_at).as_secs_f32())
    }

    pub fn expected(&self, now: Duration) -> Shape {
        self.motion.shape().moved(self.travel(now))
    }

    /// Moves a hidden object by the `step` that the others made between the frames at `before` and `now`.
    pub fn carry(&mut self, before: Duration, now: Duration, step: Vector, velocity: Vector) {
        self.motion.shift(self.travel(before) + step);
        self.motion.assume(velocity);
        self.motion_at = now;
    }

    /// Takes its detection, and gives how far it has moved. `best_score` is the best usual one in its class.
    pub fn update(&mut self, now: FrameTime, found: &Candidate, link: Link, best_score: f32) -> Vector {
        if found.is_strong {
            self.mean_score += (found.detection.score - self.mean_score) * SCORE_WEIGHT;
        }
        if !self.confirmed {
            if link != Link::Expected {
                // Any earlier guess was wrong, or this one would not be needed.
                self.last.is_arrival &= self.earlier.is_empty();
                self.earlier.clear();
                self.motion = Motion::new(Shape::of(self.last.bounds));
                let offset = self.motion.shape().offset_to(found.shape);
                self.motion.assume(offset * (1.0 / self.unseen_s(now.at).max(1e-4)));
            }
            self.earlier.push(self.last.clone());
            self.confirmed = link != Link::Guessed && self.is_believable(now.at, found, best_score);
        }
        self.vote(self.unseen_s(now.at), found);
        let step = self.motion.correct(now.at.saturating_sub(self.motion_at).as_secs_f32(), found.shape);
        self.motion_at = now.at;
        self.last = found.sighting(now, false);
        if !self.figure.is_whole() || found.is_strong && self.last.figure.is_whole() {
            self.figure = self.last.figure.clone();
        }
        self.pixels = found.detection.bounds;
        self.score = found.detection.score;
        self.misses = 0;
        step
    }

    /// What scores far under the best of its class may be a flicker of the model, until it has moved or lasted.
    fn is_believable(&self, now: Duration, found: &Candidate, best_score: f32) -> bool {
        let first = self.earlier.first().unwrap_or(&self.last);
        let travel = Shape::of(first.bounds).offset_to(found.shape).in_units(found.shape.size());
        self.mean_score >= FAINT * best_score
            || travel.length() >= 1.0
            || now.saturating_sub(first.when.at).as_secs_f32() >= DOUBT_S
            || self.earlier.len() >= MOST_SIGHTINGS
    }

    fn vote(&mut self, elapsed_s: f32, Candidate { detection, shape, .. }: &Candidate) {
        self.labels.add(&detection.label, detection.score, 1.0, elapsed_s);
        self.label = self.labels.leader().unwrap_or(&detection.label).clone();
        if let Some(verdict) = &detection.verdict {
            let is_whole = <[f32; 4]>::from(shape.bounds()).iter().all(|side| (EDGE..1.0 - EDGE).contains(side));
            let weight = if verdict.is_unsure() { verdict.score.max(UNSURE_WEIGHT) } else { verdict.score };
            self.verdicts.add(&verdict.label, weight, if is_whole { 1.0 } else { EDGE_TRUST }, elapsed_s);
        }
    }

    /// Suggests to `flow` how a new object moves, if it has left before a third frame could confirm it. The next one
    /// that moves so is then confirmed in its second.
    pub fn suggest_if_fleeting(&self, flow: &mut Flow, frame_s: f32) {
        let velocity = self.motion.velocity();
        let step = velocity * frame_s;
        // Two false detections seldom look like a way across the whole picture.
        let came_from_outside = |first: &Sighting| Shape::of(first.bounds).moved(step * -1.0).in_view() < 0.5;
        if step.length() >= FLEETING_STEP && self.earlier.first().is_some_and(came_from_outside) {
            for sighting in self.earlier.iter().chain([&self.last]) {
                flow.suggest(Shape::of(sighting.bounds).centre(), velocity, step);
            }
        }
    }

    /// Gives the sightings from before it was confirmed, once, and teaches `flow` how it moves where it has been.
    pub fn take_earlier(&mut self, flow: &mut Flow) -> Vec<Sighting> {
        let earlier = std::mem::take(&mut self.earlier);
        for sighting in earlier.iter().chain([&self.last]) {
            flow.learn(Shape::of(sighting.bounds).centre(), self.motion.velocity());
        }
        earlier
    }

    /// Whether it was last seen on its way out of the picture, and should be gone by `now`.
    pub fn has_left(&self, now: Duration, frame_s: f32) -> bool {
        let after_two_frames = Shape::of(self.last.bounds).moved(self.motion.travel(2.0 * frame_s));
        after_two_frames.in_view() < 0.99 && self.expected(now).in_view() < 0.1
    }

    /// Whether it has been missed for longer than `time`, and in `frames` frames.
    pub fn is_lost(&self, now: Duration, time: Duration, frames: u32) -> bool {
        let unseen = now.saturating_sub(self.last.when.at);
        if self.confirmed {
            self.misses >= frames && unseen > time
        } else {
            self.misses > 0 && unseen > UNCONFIRMED_FOR
        }
    }

    pub fn observation(&self, earlier: Vec<Sighting>) -> Observation {
        Observation {
            track: self.id,
            label: self.label.clone(),
            verdict: self.verdicts.leader().cloned(),
            earlier,
            last: self.last.clone(),
            figure: self.figure.clone(),
            pixels: self.pixels,
            score: self.score,
            velocity: self.motion.mean_velocity(),
        }
    }
}
