//! ByteTrack (Zhang and others, arXiv 2110.06864), driven by elapsed time in place of frame counts.
//!
//! Tracks are paired with detections in four rounds, each on what the earlier ones left:
//!
//! 1. confirmed tracks with strong detections, by overlap with the predicted box;
//! 2. confirmed tracks with weak detections, which is what carries them through an occlusion;
//! 3. new tracks, seen once so far, with strong detections;
//! 4. any track with strong detections of its class nearby. This round is not in the paper: at a low frame rate an
//!    object that starts, stops or turns no longer overlaps its prediction.

use std::sync::Arc;
use std::time::Duration;

use linewatch_core::config::rules::admits;
use linewatch_core::detection::{BoundingBox, Detection};

use crate::assignment::best_pairs;
use crate::motion::Motion;
use crate::votes::Votes;

/// The most objects that one camera follows at a time.
pub const MAX_TRACKS: usize = 512;

const STRONG_OVERLAP: f32 = 0.2;
const WEAK_OVERLAP: f32 = 0.5;
/// A detection of another class is the same object only if it lies this well on the track.
const OTHER_CLASS_OVERLAP: f32 = 0.5;
/// Models suppress overlaps within a class only, so one object can come back under two. Past this, the better box is it.
const DUPLICATE_OVERLAP: f32 = 0.8;
/// In the last round both boxes grow on every side by this many of their sizes per second unseen, up to one.
const GROWTH_PER_S: f32 = 2.0;
/// A track ends when it has been missed for this long, and in [`LOST_FRAMES`] frames.
const LOST_FOR: Duration = Duration::from_millis(1500);
const LOST_FRAMES: u32 = 3;
/// The same for a track that has been seen only once, which may be a false detection.
const UNCONFIRMED_FOR: Duration = Duration::from_millis(250);
/// A box this near the picture's edge may show only part of its object, so its verdict has next to no weight.
const EDGE: f32 = 0.005;
const EDGE_WEIGHT: f32 = 0.01;

/// What one frame did to the tracks.
#[derive(Debug, Default)]
pub struct TrackerUpdate {
    pub seen: Vec<Observation>,
    pub ended: Vec<u64>,
}

#[derive(Debug)]
pub struct Observation {
    pub track: u64,
    pub label: Arc<str>,
    pub verdict: Option<Arc<str>>,
    /// The index of its detection, and that detection's box.
    pub detection: usize,
    pub bounds: BoundingBox,
    /// Whether the track has been seen before.
    pub confirmed: bool,
}

impl Observation {
    /// Whether it passes a rule's lists.
    pub fn matches(&self, labels: &[String], verdicts: &[String]) -> bool {
        admits(labels, &self.label) && self.verdict.as_ref().map_or(verdicts.is_empty(), |own| admits(verdicts, own))
    }
}

#[derive(Debug)]
struct TrackState {
    id: u64,
    motion: Motion,
    label: Arc<str>,
    labels: Votes,
    verdicts: Votes,
    last_seen: Duration,
    misses: u32,
    confirmed: bool,
}

impl TrackState {
    fn new(id: u64, now: Duration, found: &Detection) -> Self {
        let mut track = Self {
            id,
            motion: Motion::new(found.bounds),
            label: found.label.clone(),
            labels: Votes::default(),
            verdicts: Votes::default(),
            last_seen: now,
            misses: 0,
            confirmed: false,
        };
        track.vote(found);
        track
    }

    fn vote(&mut self, found: &Detection) {
        self.labels.add(&found.label, found.score);
        self.label = self.labels.leader().unwrap_or(&found.label).clone();
        if let Some(verdict) = &found.verdict {
            let is_whole = <[f32; 4]>::from(found.bounds).iter().all(|side| (EDGE..1.0 - EDGE).contains(side));
            self.verdicts.add(&verdict.label, verdict.score * if is_whole { 1.0 } else { EDGE_WEIGHT });
        }
    }

    fn unseen_s(&self, now: Duration) -> f32 {
        now.saturating_sub(self.last_seen).as_secs_f32()
    }

    fn update(&mut self, now: Duration, found: &Detection) {
        self.motion.correct(self.unseen_s(now), found.bounds);
        self.last_seen = now;
        self.misses = 0;
        self.confirmed = true;
        self.vote(found);
    }

    fn is_lost(&self, now: Duration) -> bool {
        let (time, frames) = if self.confirmed { (LOST_FOR, LOST_FRAMES) } else { (UNCONFIRMED_FOR, 1) };
        self.misses >= frames && now.saturating_sub(self.last_seen) > time
    }

    fn observation(&self, detection: usize, bounds: BoundingBox) -> Observation {
        let label = self.label.clone();
        let verdict = self.verdicts.leader().cloned();
        Observation { track: self.id, label, verdict, detection, bounds, confirmed: self.confirmed }
    }
}

#[derive(Debug, Default)]
pub struct Tracker {
    tracks: Vec<TrackState>,
    last_id: u64,
    refused: u64,
}

impl Tracker {
    /// Takes a frame's detections, best first. Those from `strong_score` up may begin a track.
    pub fn update(&mut self, now: Duration, detections: &[Detection], strong_score: f32) -> TrackerUpdate {
        let is_duplicate = |index: usize| {
            detections[..index].iter().any(|better| better.bounds.iou(&detections[index].bounds) > DUPLICATE_OVERLAP)
        };
        let (strong, weak): (Vec<_>, Vec<_>) = (0..detections.len())
            .filter(|&index| detections[index].bounds.area().is_normal() && !is_duplicate(index))
            .partition(|&index| detections[index].score >= strong_score);
        let (paired, unpaired) = self.pair(now, detections, strong, weak);

        let mut update = TrackerUpdate::default();
        for (track, detection) in self.tracks.iter_mut().zip(paired) {
            if let Some(index) = detection {
                track.update(now, &detections[index]);
                update.seen.push(track.observation(index, detections[index].bounds));
            } else {
                track.misses += 1;
            }
        }
        update.ended = self.tracks.extract_if(.., |track| track.is_lost(now)).map(|track| track.id).collect();
        for index in unpaired {
            if self.tracks.len() == MAX_TRACKS {
                self.refused += 1;
                continue;
            }
            self.last_id += 1;
            let track = TrackState::new(self.last_id, now, &detections[index]);
            update.seen.push(track.observation(index, detections[index].bounds));
            self.tracks.push(track);
        }
        update
    }

    /// Gives each track's detection, and the strong detections that no track took.
    fn pair(
        &self,
        now: Duration,
        detections: &[Detection],
        mut strong: Vec<usize>,
        mut weak: Vec<usize>,
    ) -> (Vec<Option<usize>>, Vec<usize>) {
        let predicted: Vec<_> = self.tracks.iter().map(|track| track.motion.predict(track.unseen_s(now))).collect();
        let overlap = |least: f32| {
            let predicted = &predicted;
            move |track: usize, found: &Detection| {
                let iou = predicted[track].iou(&found.bounds);
                let is_other_class = || self.tracks[track].label != found.label;
                if iou > 0.0 && is_other_class() { iou - least.max(OTHER_CLASS_OVERLAP) } else { iou - least }
            }
        };
        let nearness = |track: usize, found: &Detection| {
            let growth = (self.tracks[track].unseen_s(now) * GROWTH_PER_S).min(1.0);
            let iou = grown(predicted[track], growth).iou(&grown(found.bounds, growth));
            if self.tracks[track].label == found.label { iou - STRONG_OVERLAP } else { 0.0 }
        };

        let mut paired = vec![None; self.tracks.len()];
        let mut round = |confirmed: &[bool], free: &mut Vec<usize>, gain: &dyn Fn(usize, &Detection) -> f32| {
            let waiting: Vec<_> = (0..self.tracks.len())
                .filter(|&track| paired[track].is_none() && confirmed.contains(&self.tracks[track].confirmed))
                .collect();
            let gain = |row: usize, column: usize| gain(waiting[row], &detections[free[column]]);
            for (row, column) in best_pairs(waiting.len(), free.len(), gain) {
                paired[waiting[row]] = Some(free[column]);
            }
            free.retain(|&detection| !paired.contains(&Some(detection)));
        };
        round(&[true], &mut strong, &overlap(STRONG_OVERLAP));
        round(&[true], &mut weak, &overlap(WEAK_OVERLAP));
        round(&[false], &mut strong, &overlap(STRONG_OVERLAP));
        round(&[true, false], &mut strong, &nearness);
        (paired, strong)
    }

    pub fn clear(&mut self) {
        self.tracks.clear();
    }

    pub fn refused(&self) -> u64 {
        self.refused
    }
}

fn grown(BoundingBox { x1, y1, x2, y2 }: BoundingBox, growth: f32) -> BoundingBox {
    let dx = (x2 - x1) * growth;
    let dy = (y2 - y1) * growth;
    [x1 - dx, y1 - dy, x2 + dx, y2 + dy].into()
}
