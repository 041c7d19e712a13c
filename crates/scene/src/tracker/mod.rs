//! Follows objects from frame to frame, on elapsed time in place of frame counts.
//!
//! A track is new until a detection is found where it was expected. Only then is it confirmed, and the rules get all
//! its sightings so far. So a false detection counts nothing, and a true one counts from its first frame.

mod assignment;
mod flow;
mod motion;
mod pairing;
mod shift;
mod track;
mod votes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::config::rules::{Anchor, admits};
use linewatch_core::detection::{BoundingBox, Detection};
use linewatch_core::event::Object;

use self::flow::Flow;
use self::motion::Shape;
use self::pairing::Pairing;
use self::track::TrackState;
use crate::FrameTime;
use crate::figure::{Figure, FrameScale};
use crate::geometry;
use crate::vector::Vector;

/// The most objects that one camera follows at a time.
pub const MAX_TRACKS: usize = 512;

/// Models suppress overlaps within a class only, so one object can come back under two. Past this, the better box is it.
const DUPLICATE_OVERLAP: f32 = 0.8;
/// A box is a piece of another object if this much of it is inside a box of its class, and it has under
/// [`PIECE_SCORE`] of that box's score.
const PIECE_INSIDE: f32 = 0.6;
const PIECE_SCORE: f32 = 0.7;
/// Unless the camera says otherwise, a track ends when it has been missed for this long, and in [`LOST_FRAMES`] frames.
const LOST_AFTER: Duration = Duration::from_secs(3);
const LOST_FRAMES: u32 = 3;
/// An object moves with the others if its velocity is theirs within this share, plus as many of its sizes a second.
const BELT_TOLERANCE: f32 = 0.15;

/// A detection, as the tracker takes it.
#[derive(Debug, Clone, Copy)]
pub struct Candidate<'a> {
    detection: &'a Detection,
    shape: Shape,
    scale: FrameScale,
    /// It may begin a track.
    is_strong: bool,
}

impl<'a> Candidate<'a> {
    /// `bounds` is the detection's box in fractions of the picture.
    pub fn new(detection: &'a Detection, bounds: BoundingBox, scale: FrameScale, is_strong: bool) -> Self {
        Self { detection, shape: Shape::of(bounds), scale, is_strong }
    }

    fn sighting(&self, when: FrameTime, is_arrival: bool) -> Sighting {
        Sighting { when, bounds: self.shape.bounds(), figure: Figure::new(self.detection, self.scale), is_arrival }
    }

    fn is_piece_of(&self, whole: &Self) -> bool {
        self.detection.score < whole.detection.score * PIECE_SCORE
            && self.shape.share_within(whole.shape) > PIECE_INSIDE
            && self.detection.label == whole.detection.label
    }
}

/// What one frame did to the confirmed tracks.
#[derive(Debug, Default)]
pub struct TrackerUpdate {
    pub seen: Vec<Observation>,
    pub ended: Vec<Ending>,
}

/// Where an object was in one frame, in fractions of the picture.
#[derive(Debug, Clone)]
pub struct Sighting {
    pub when: FrameTime,
    pub bounds: BoundingBox,
    pub figure: Figure,
    /// It is the object's first, and the camera was already watching.
    pub is_arrival: bool,
}

impl Sighting {
    /// The point that stands for the object in a rule. There is none while the rule's key point is hidden.
    pub fn anchor(&self, anchor: Anchor, keypoint: Option<usize>) -> Option<Vector> {
        match keypoint {
            Some(index) => self.figure.keypoint(index).map(geometry::just_inside),
            None => Some(geometry::anchor(self.bounds, anchor)),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Observation {
    pub track: u64,
    pub label: Arc<str>,
    pub verdict: Option<Arc<str>>,
    /// In the frame that confirms the track, its sightings before `last`.
    pub earlier: Vec<Sighting>,
    pub last: Sighting,
    /// The box and the score of `last`, as they were detected.
    pub pixels: BoundingBox,
    pub score: f32,
    pub velocity: Vector,
    /// What is measured: its latest whole figure from a strong detection, or failing that its latest.
    pub figure: Figure,
}

#[derive(Debug)]
pub struct Ending {
    pub last_seen: Observation,
    /// If it went out of the picture, how far it moved in a frame.
    pub outward_step: Option<Vector>,
}

impl Observation {
    /// Whether it passes a rule's lists.
    pub fn matches(&self, labels: &[String], verdicts: &[String]) -> bool {
        admits(labels, &self.label) && self.verdict.as_ref().map_or(verdicts.is_empty(), |own| admits(verdicts, own))
    }

    /// The sightings that are news to the rules, oldest first.
    pub fn sightings(&self) -> impl Iterator<Item = &Sighting> {
        self.earlier.iter().chain([&self.last])
    }

    pub fn object(&self) -> Object {
        Object {
            label: self.label.to_string(),
            track: self.track,
            verdict: self.verdict.as_deref().map(Into::into),
            snapshot: None,
            clip: None,
            bounds: Some(self.pixels),
            score: Some(self.score),
            measured: None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Tracker {
    /// How long a track may be missed, if not the default.
    pub lost_after: Option<Duration>,
    tracks: Vec<TrackState>,
    flow: Flow,
    last_frame_at: Option<Duration>,
    last_id: u64,
    refused: u64,
}

impl Tracker {
    /// Takes a frame's detections, best first.
    pub fn update(&mut self, now: FrameTime, candidates: &[Candidate]) -> TrackerUpdate {
        let before = self.last_frame_at.replace(now.at);
        let frame_s = before.map_or(0.0, |before| now.at.saturating_sub(before).as_secs_f32());
        let candidates = distinct(candidates);
        for track in self.tracks.iter_mut().filter(|track| track.is_seen_once()) {
            track.motion.assume(self.flow.at(track.motion.shape().centre()).unwrap_or(Vector::ZERO));
        }
        let Pairing { links, taken, .. } = Pairing::of(now.at, frame_s, &self.tracks, &candidates);

        let mut update = TrackerUpdate::default();
        let best_scores = self.best_scores();
        let mut belt_steps = Vec::new();
        for (track, link) in self.tracks.iter_mut().zip(links) {
            let Some((index, link)) = link else {
                track.misses = track.misses.saturating_add(1);
                continue;
            };
            let best_score = if track.confirmed { 0.0 } else { best_scores.get(&track.label).copied().unwrap_or(0.0) };
            let was_on_belt = track.is_on_belt && track.misses == 0;
            let step = track.update(now, &candidates[index], link, best_score);
            belt_steps.extend(was_on_belt.then_some(step));
            if track.confirmed {
                let earlier = track.take_earlier(&mut self.flow);
                update.seen.push(track.observation(earlier));
            }
        }
        self.carry_hidden(before.unwrap_or(now.at), now.at, &belt_steps);
        self.mark_on_belt();
        update.ended = self.end_tracks(now.at, frame_s);
        let unclaimed = candidates.iter().zip(taken).filter(|(found, taken)| found.is_strong && !taken);
        for (found, _) in unclaimed.filter(|(found, _)| !candidates.iter().any(|whole| found.is_piece_of(whole))) {
            self.begin_track(found.sighting(now, before.is_some()), found);
        }
        update
    }

    /// The best usual score among the visible objects of each class.
    fn best_scores(&self) -> BTreeMap<Arc<str>, f32> {
        let mut best = BTreeMap::new();
        for track in self.tracks.iter().filter(|track| track.confirmed && track.misses == 0) {
            let score = best.entry(track.label.clone()).or_insert(track.mean_score);
            *score = track.mean_score.max(*score);
        }
        best
    }

    fn begin_track(&mut self, first: Sighting, found: &Candidate) {
        if self.tracks.len() == MAX_TRACKS {
            self.refused += 1;
        } else {
            self.last_id += 1;
            self.tracks.push(TrackState::new(self.last_id, first, found));
        }
    }

    fn end_tracks(&mut self, now: Duration, frame_s: f32) -> Vec<Ending> {
        let time = self.lost_after.unwrap_or(LOST_AFTER);
        let frames = if self.lost_after.is_some() { 1 } else { LOST_FRAMES };
        let has_left = |track: &TrackState| track.misses > 0 && track.has_left(now, frame_s);
        let ended = self.tracks.extract_if(.., |track| has_left(track) || track.is_lost(now, time, frames));
        let ended: Vec<_> = ended.collect();
        ended
            .iter()
            .filter(|track| has_left(track))
            .for_each(|track| track.suggest_if_fleeting(&mut self.flow, frame_s));
        let ending = |track: TrackState| Ending {
            last_seen: track.observation(Vec::new()),
            outward_step: has_left(&track).then(|| track.motion.travel(frame_s)),
        };
        ended.into_iter().filter(|track| track.confirmed).map(ending).collect()
    }

    /// Moves the hidden objects on a belt as the visible ones moved, so that they stop and start with it.
    fn carry_hidden(&mut self, before: Duration, now: Duration, steps: &[Vector]) {
        let visible = self.tracks.iter().filter(|track| track.is_on_belt && track.misses == 0);
        let velocities: Vec<_> = visible.map(|track| track.motion.velocity()).collect();
        let Some((step, velocity)) = Vector::median(steps).zip(Vector::median(&velocities)) else { return };
        for track in self.tracks.iter_mut().filter(|track| track.is_on_belt && track.misses > 0) {
            track.carry(before, now, step, velocity);
        }
    }

    /// Marks the visible objects that move as most of them do.
    fn mark_on_belt(&mut self) {
        let mut visible: Vec<_> = self.tracks.iter_mut().filter(|track| track.confirmed && track.misses == 0).collect();
        let velocities: Vec<_> = visible.iter().map(|track| track.motion.velocity()).collect();
        let Some(usual) = Vector::median(&velocities).filter(|_| visible.len() >= 2) else { return };
        let agrees = |track: &TrackState| {
            let size = track.motion.shape().size();
            let difference = (track.motion.velocity() - usual).in_units(size).length();
            difference <= BELT_TOLERANCE * (usual.in_units(size).length() + 1.0)
        };
        let is_shared = 2 * visible.iter().filter(|track| agrees(track)).count() > visible.len();
        for track in &mut visible {
            track.is_on_belt = is_shared && agrees(track);
        }
    }

    /// Forgets the tracks, and what was learnt from them.
    pub fn clear(&mut self) {
        self.tracks.clear();
        self.flow = Flow::default();
        self.last_frame_at = None;
    }

    pub fn refused(&self) -> u64 {
        self.refused
    }
}

/// The candidates that have an area, and are not a better one's object under another class.
fn distinct<'a>(candidates: &[Candidate<'a>]) -> Vec<Candidate<'a>> {
    let mut kept: Vec<Candidate> = Vec::with_capacity(candidates.len());
    for found in candidates {
        let bounds = found.shape.bounds();
        // A box that is too weak for its class must not hide one that is strong enough for its own.
        let hides = |better: &Candidate| {
            better.shape.bounds().iou(&bounds) > DUPLICATE_OVERLAP && (better.is_strong || !found.is_strong)
        };
        if bounds.area().is_normal() && !kept.iter().any(hides) {
            kept.push(*found);
        }
    }
    kept
}
