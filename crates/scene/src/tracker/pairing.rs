//! Which detection belongs to which track. Each round works on what the earlier ones left, the surest first.
//!
//! The rounds by overlap are ByteTrack's (Zhang and others, arXiv 2110.06864). The others are for objects that start,
//! stop or move more than their own length between frames.

use std::time::Duration;

use super::Candidate;
use super::assignment::best_pairs;
use super::motion::Shape;
use super::shift::{self, Item, Shift};
use super::track::{Link, TrackState};
use crate::vector::Vector;

/// The overlaps with its expected box from which a detection may be a track's.
const STRONG_OVERLAP: f32 = 0.2;
const WEAK_OVERLAP: f32 = 0.5;
const WEAK_OVERLAP_AFTER_MISS: f32 = 0.6;
const NEW_OVERLAP: f32 = 0.2;
/// A detection of another class is the same object only if it lies this well on the track.
const OTHER_CLASS_OVERLAP: f32 = 0.5;
/// A detection that is not where its track was expected must be this alike in size.
const LIKENESS: f32 = 0.6;
/// The diagonal under which a box is tiny, as a share of the picture.
const TINY: f32 = 0.04;
/// When looking nearby, boxes grow on every side by this many of their sizes per second unseen, up to one.
const GROWTH_PER_S: f32 = 2.0;
/// They also grow by this share of a frame's travel, and by this much of the picture, which matters to tiny boxes.
const GROWTH_PER_TRAVEL: f32 = 0.25;
const LEAST_GROWTH: f32 = 0.003;
/// The farthest that a new object is looked for, as a share of the picture, and how alike in size it must be.
const GUESS_LIKENESS: f32 = 0.5;
const FARTHEST_GUESS: f32 = 0.45;
/// The farthest that an object may be from its expected place when it starts, in its own sizes.
const FARTHEST_START: f32 = 3.0;
/// When the others have shifted, a track stays behind only if it overlaps this much better there.
const UNSHIFTED_PENALTY: f32 = 0.2;
/// The overlap with its way that an object needs to have stopped on it.
const STOP_OVERLAP: f32 = 0.5;
/// How alike in size it must be to have started.
const START_LIKENESS: f32 = 0.8;
/// So many new objects that keep their pattern need no third frame to be confirmed.
const CONVINCING_PATTERN: usize = 4;

/// One frame's pairs.
pub struct Pairing<'a> {
    now: Duration,
    frame_s: f32,
    tracks: &'a [TrackState],
    candidates: &'a [Candidate<'a>],
    expected: Vec<Shape>,
    /// For each track, the index of its candidate.
    pub links: Vec<Option<(usize, Link)>>,
    /// For each candidate, whether a track has it.
    pub taken: Vec<bool>,
}

impl<'a> Pairing<'a> {
    pub fn of(now: Duration, frame_s: f32, tracks: &'a [TrackState], candidates: &'a [Candidate<'a>]) -> Self {
        let mut pairing = Self {
            now,
            frame_s,
            tracks,
            candidates,
            expected: tracks.iter().map(|track| track.expected(now)).collect(),
            links: vec![None; tracks.len()],
            taken: vec![false; candidates.len()],
        };
        pairing.pair_confirmed();
        pairing.pair_new();
        pairing.pair_strays();
        pairing
    }

    fn pair_confirmed(&mut self) {
        let shifted = self.shifted_places();
        for is_strong in [true, false] {
            let gain = |index: usize, track: &TrackState, expected: Shape, found: &Candidate| {
                let mut overlap = expected.overlap(found.shape);
                if let Some(shifted) = &shifted {
                    overlap = shifted[index].overlap(found.shape).max(overlap - UNSHIFTED_PENALTY);
                }
                if overlap <= 0.0 {
                    return 0.0;
                }
                let least = match (is_strong && !track.finds_faint(found), track.misses) {
                    (true, _) => STRONG_OVERLAP,
                    (false, 0) => WEAK_OVERLAP,
                    (false, _) => WEAK_OVERLAP_AFTER_MISS,
                };
                // Of two objects in line with the camera, the nearer is the taller.
                let overlap = overlap * expected.height_likeness(found.shape);
                surplus(track, found, overlap, least) * (found.detection.score * track.mean_score).max(f32::EPSILON)
            };
            self.round_by_index(|track| track.confirmed, is_strong, Link::Expected, gain);
        }
    }

    /// Where each track is if those of the last frame have all moved by more or less than was expected.
    fn shifted_places(&self) -> Option<Vec<Shape>> {
        let tracks = self.waiting(|track| track.confirmed && track.misses == 0);
        let found = self.free_items();
        let expected = self.items(&tracks, |track| self.expected[track]);
        if let Some(Shift { by, .. }) = shift::common(&expected, &found, |_, _| false) {
            return Some(self.expected.iter().map(|shape| shape.moved(by)).collect());
        }
        // After a sudden change the filters disagree, but the last sightings still have the pattern.
        let travels: Vec<_> = tracks.iter().map(|&track| self.tracks[track].travel(self.now)).collect();
        let usual_travel = Vector::median(&travels)?;
        let in_pattern = |track: usize| match &self.tracks[track] {
            TrackState { misses: 0, last, .. } => Shape::of(last.bounds).moved(usual_travel),
            _ => self.expected[track],
        };
        let is_possible = |index: usize, by| could_stray(expected[index].shape, usual_travel, by);
        let Shift { by, .. } = shift::common(&self.items(&tracks, in_pattern), &found, is_possible)?;
        Some((0..self.tracks.len()).map(|track| in_pattern(track).moved(by)).collect())
    }

    fn pair_new(&mut self) {
        let by_overlap = |track: &TrackState, expected: Shape, found: &Candidate| {
            surplus(track, found, expected.overlap(found.shape), NEW_OVERLAP)
        };
        self.round(|track| !track.confirmed && !track.is_seen_once(), true, Link::Expected, by_overlap);
        let first_seen = self.waiting(|track| track.is_seen_once() && track.misses == 0);
        let pattern = self.items(&first_seen, |track| self.expected[track]);
        let shift = shift::common(&pattern, &self.free_items(), |_, by| by.length() <= FARTHEST_GUESS);
        if let Some(Shift { by, found }) = shift {
            let gain = |track: &TrackState, expected: Shape, found: &Candidate| {
                // A short shift is no guess, and is left to the next round.
                let is_far = expected.overlap(found.shape) <= NEW_OVERLAP;
                let overlap = if is_far { expected.moved(by).overlap(found.shape) } else { 0.0 };
                surplus(track, found, overlap, WEAK_OVERLAP)
            };
            let link = if found >= CONVINCING_PATTERN { Link::InPattern } else { Link::Guessed };
            self.round(TrackState::is_seen_once, true, link, gain);
        }
        self.round(TrackState::is_seen_once, true, Link::Expected, by_overlap);
    }

    /// Pairs the tracks that are not where they were expected with detections that look like them.
    fn pair_strays(&mut self) {
        let now = self.now;
        let frame_s = self.frame_s;
        let nearby = |track: &TrackState, expected: Shape, found: &Candidate| {
            let growth = (track.unseen_s(now) * GROWTH_PER_S).min(1.0);
            let margin = expected.size() * growth
                + track.motion.travel(frame_s).abs() * GROWTH_PER_TRAVEL
                + [LEAST_GROWTH; 2].into();
            let overlap = expected.overlap_within(found.shape, margin);
            if overlap > 0.0 && is_alike(track, found) { overlap - 0.2 } else { 0.0 }
        };
        self.round(|_| true, true, Link::Expected, nearby);

        let stopped_on_the_way = |track: &TrackState, expected: Shape, found: &Candidate| {
            let last = Shape::of(track.last.bounds);
            let way = last.offset_to(expected);
            let share = last.offset_to(found.shape).dot(way) / way.dot(way).max(f32::MIN_POSITIVE);
            let share = share.clamp(0.0, 1.0);
            let overlap = last.moved(way * share).overlap(found.shape);
            // Of several hidden parts in a row, each has most likely gone as far as the others.
            if overlap > STOP_OVERLAP && is_alike(track, found) { overlap - (share - 0.5).powi(2) / 4.0 } else { 0.0 }
        };
        self.round(|track| track.confirmed, true, Link::Expected, stopped_on_the_way);

        let started = |track: &TrackState, expected: Shape, found: &Candidate| {
            let offset = expected.offset_to(found.shape);
            let is_same = is_alike(track, found) && expected.likeness(found.shape) >= START_LIKENESS;
            if is_same && could_stray(expected, track.travel(now), offset) { 1.0 - offset.length() } else { 0.0 }
        };
        let was_in_view = |track: &TrackState| track.misses == 0 && track.expected(now).in_view() > 0.99;
        // A part does not leap ahead of a belt that goes on as expected.
        let belt_is_found = self.tracks.iter().zip(&self.links).any(|(track, link)| track.is_on_belt && link.is_some());
        let is_held =
            |track: &TrackState| belt_is_found && track.is_on_belt && track.motion.mean_velocity() != Vector::ZERO;
        self.round(|track| track.confirmed && was_in_view(track) && !is_held(track), true, Link::Expected, started);

        let guess = |track: &TrackState, expected: Shape, found: &Candidate| {
            let last = Shape::of(track.last.bounds);
            let distance = last.offset_to(found.shape).length();
            if distance > FARTHEST_GUESS || last.likeness(found.shape) < GUESS_LIKENESS {
                return 0.0;
            }
            let from = if track.is_seen_once() { expected } else { last };
            let gain = 1.0 - from.offset_to(found.shape).length().powi(2);
            if track.label == found.detection.label { gain } else { gain / 2.0 }
        };
        // After a miss, the velocity that it has is better than a guess.
        self.round(
            |track| !track.confirmed && track.misses <= u32::from(track.motion.velocity() == Vector::ZERO),
            true,
            Link::Guessed,
            guess,
        );
    }

    fn items(&self, tracks: &[usize], shape_of: impl Fn(usize) -> Shape) -> Vec<Item<'a>> {
        tracks.iter().map(|&track| Item { shape: shape_of(track), label: &self.tracks[track].label }).collect()
    }

    fn free_items(&self) -> Vec<Item<'a>> {
        let free = self.free(true).map(|index| self.candidates[index]);
        free.map(|Candidate { shape, detection, .. }| Item { shape, label: &detection.label }).collect()
    }

    fn waiting(&self, is_chosen: impl Fn(&TrackState) -> bool) -> Vec<usize> {
        (0..self.tracks.len()).filter(|&track| self.links[track].is_none() && is_chosen(&self.tracks[track])).collect()
    }

    fn free(&self, is_strong: bool) -> impl Iterator<Item = usize> {
        (0..self.candidates.len()).filter(move |&it| !self.taken[it] && self.candidates[it].is_strong == is_strong)
    }

    /// Pairs the chosen tracks with the strong or the weak detections, for the greatest total gain.
    fn round(
        &mut self,
        is_chosen: impl Fn(&TrackState) -> bool,
        is_strong: bool,
        link: Link,
        gain: impl Fn(&TrackState, Shape, &Candidate) -> f32,
    ) {
        self.round_by_index(is_chosen, is_strong, link, |_, track, expected, found| gain(track, expected, found));
    }

    fn round_by_index(
        &mut self,
        is_chosen: impl Fn(&TrackState) -> bool,
        is_strong: bool,
        link: Link,
        gain: impl Fn(usize, &TrackState, Shape, &Candidate) -> f32,
    ) {
        let free: Vec<_> = self.free(is_strong).collect();
        if free.is_empty() {
            return;
        }
        let waiting = self.waiting(is_chosen);
        let gain = |row: usize, column: usize| {
            gain(waiting[row], &self.tracks[waiting[row]], self.expected[waiting[row]], &self.candidates[free[column]])
        };
        for (row, column) in best_pairs(waiting.len(), free.len(), gain) {
            self.links[waiting[row]] = Some((free[column], link));
            self.taken[free[column]] = true;
        }
    }
}

/// How far an overlap is above the `least` that makes a pair.
fn surplus(track: &TrackState, found: &Candidate, overlap: f32, least: f32) -> f32 {
    let is_other_class = overlap > 0.0 && track.label != found.detection.label;
    overlap - if is_other_class { least.max(OTHER_CLASS_OVERLAP) } else { least }
}

fn is_alike(track: &TrackState, found: &Candidate) -> bool {
    // The size of a tiny box is uncertain by a larger share.
    let least = if found.shape.size().length() < TINY { GUESS_LIKENESS } else { LIKENESS };
    !track.finds_faint(found)
        && track.label == found.detection.label
        && track.motion.shape().likeness(found.shape) >= least
}

/// Whether an object can be this far from its expected place. It may start, speed up or stop from one frame to the
/// next, but what seems to leap backward is the next part arriving.
fn could_stray(object: Shape, expected_travel: Vector, offset: Vector) -> bool {
    let travel = expected_travel.in_units(object.size());
    let offset = offset.in_units(object.size());
    let reach = if travel.length() < 0.1 {
        FARTHEST_START
    } else if offset.dot(travel) > 0.0 {
        1.25 + travel.length() / 4.0
    } else {
        (travel.length() + 0.25).max(1.0)
    };
    offset.length() <= reach
}
