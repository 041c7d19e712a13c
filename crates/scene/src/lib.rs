//! Tracks, zones and lines: from one camera's detections to its events.
//!
//! A [`Scene`] is handed the time and does no I/O, so the same frames always give the same events. It works in
//! fractions of the picture and in seconds, so neither a new frame size nor a new frame rate disturbs it.

mod checks;
mod figure;
mod geometry;
mod line;
mod needed_rate;
mod region;
mod scores;
mod tracker;
mod vector;
mod zone;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::config::limits::Scale;
use linewatch_core::config::rules::{LineConfig, MaskConfig, ZoneConfig, admits};
use linewatch_core::detection::{BoundingBox, Detection, FrameDetections};
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::time::Timestamp;
use linewatch_core::track::{SceneFrame, Track};

pub use checks::judge;
use figure::FrameScale;
use line::Line;
use needed_rate::NeededRate;
use region::Region;
use scores::Scores;
pub use tracker::MAX_TRACKS;
use tracker::{Candidate, Observation, Tracker};
use zone::Zone;

/// The score down to which a model should report, when `score` is the lowest that the user wants to see.
/// The weaker boxes keep a track alive through a partial occlusion, but never begin one and are never published.
pub fn candidate_score(score: f32) -> f32 {
    score * 0.4
}

/// When a frame was taken.
#[derive(Debug, Clone, Copy)]
struct FrameTime {
    /// Every interval comes from this. It runs with the monotonic clock, unless a recording is played at another speed.
    at: Duration,
    monotonic: Duration,
    time: Timestamp,
}

/// A rule's event, before it is given the camera's name.
struct RuleEvent {
    rule: String,
    when: FrameTime,
    kind: EventKind,
}

/// One camera's tracks and rules.
#[derive(Debug)]
pub struct Scene {
    camera: Arc<str>,
    region: Region,
    scores: Scores,
    scale: Option<Scale>,
    tracker: Tracker,
    needed_rate: NeededRate,
    zones: Vec<Zone>,
    lines: Vec<Line>,
    masks: Vec<MaskConfig>,
    last_frame: Option<FrameTime>,
}

impl Scene {
    /// A scene without rules.
    pub fn new(camera: &str) -> Self {
        Self {
            camera: camera.into(),
            region: Region::default(),
            scores: Scores::default(),
            scale: None,
            needed_rate: NeededRate::default(),
            tracker: Tracker::default(),
            zones: Vec::new(),
            lines: Vec::new(),
            masks: Vec::new(),
            last_frame: None,
        }
    }

    /// Sets the rules, and the score that begins a track. Tracks go on, and so do the visits to a zone that keeps
    /// its name. Returns the exits from zones that are gone.
    pub fn configure(
        &mut self,
        score: f32,
        zones: &[ZoneConfig],
        lines: &[LineConfig],
        masks: &[MaskConfig],
    ) -> Vec<NewEvent> {
        self.scores.usual = score;
        self.masks = masks.to_vec();
        let mut old_lines = std::mem::take(&mut self.lines);
        let lines = lines.iter().map(|line| LineConfig { points: self.region.points(&line.points), ..line.clone() });
        self.lines = lines.map(|config| Line::reconfigure(&config, &mut old_lines)).collect();
        let mut old_zones = std::mem::take(&mut self.zones);
        let zones = zones.iter().map(|zone| ZoneConfig { points: self.region.points(&zone.points), ..zone.clone() });
        self.zones = zones.map(|config| Zone::reconfigure(&config, &mut old_zones)).collect();
        self.with_camera(old_zones.iter_mut().flat_map(Zone::clear).collect())
    }

    /// Gives a zone or line another name, so that the next [`Self::configure`] keeps what it has seen.
    pub fn rename_rule(&mut self, from: &str, to: &str) {
        self.zones.iter_mut().for_each(|zone| zone.rename(from, to));
        self.lines.iter_mut().for_each(|line| line.rename(from, to));
    }

    /// Sets the part of the picture that is analysed, for the rules of the next [`Self::configure`]. A change forgets
    /// every track, and returns the exits of those that were in a zone.
    pub fn set_region(&mut self, region: Option<[f32; 4]>) -> Vec<NewEvent> {
        let earlier = std::mem::replace(&mut self.region, Region(region));
        if earlier == self.region { Vec::new() } else { self.clear() }
    }

    /// Sets the scores that begin a track of the classes named, in place of the one given to [`Self::configure`].
    pub fn set_class_scores(&mut self, scores: &BTreeMap<String, f32>) {
        self.scores.by_class = scores.clone();
    }

    /// Sets how long a hidden object stays the same object. By default that is 3 s, and at least three frames.
    pub fn set_lost_after(&mut self, time: Option<Duration>) {
        self.tracker.lost_after = time;
    }

    /// Sets how large things are in the picture. Without that, limits and measurements are in pixels.
    pub fn set_scale(&mut self, scale: Option<Scale>) {
        self.scale = scale;
    }

    /// Takes the next frame, which was taken at the monotonic time `at`.
    pub fn observe(&mut self, at: Duration, frame: FrameDetections) -> (SceneFrame, Vec<NewEvent>) {
        self.observe_after(at, None, frame)
    }

    /// Takes a frame that came at the monotonic time `at`. For a recording that is not played at its own speed,
    /// `interval` is how long after the last frame it was taken.
    pub fn observe_after(
        &mut self,
        at: Duration,
        interval: Option<Duration>,
        mut frame: FrameDetections,
    ) -> (SceneFrame, Vec<NewEvent>) {
        let follow = |last: FrameTime| last.at.saturating_add(interval.unwrap_or(at.saturating_sub(last.monotonic)));
        let now = FrameTime { at: self.last_frame.map_or(at, follow), monotonic: at, time: frame.time };
        self.last_frame = Some(now);
        self.mask(&mut frame);
        let in_picture = fractions_of(&frame);
        let in_fractions = |bounds| self.region.bounds(in_picture(bounds));
        let scale = FrameScale::of(&frame, self.region, self.scale);
        let candidates: Vec<_> = (frame.detections.iter().filter(|found| self.scores.is_candidate(found)))
            .map(|found| Candidate::new(found, in_fractions(found.bounds), scale, self.scores.is_strong(found)))
            .collect();
        let update = self.tracker.update(now, &candidates);

        let mut events = Vec::new();
        self.zones.iter_mut().for_each(|zone| zone.observe(&update, &mut events));
        self.lines.iter_mut().for_each(|line| line.observe(now, &update, &mut events));
        self.needed_rate.observe(now.at, &update.seen, &self.zones, &self.lines);

        let track = |Observation { track, label, score, pixels, verdict, .. }| Track {
            id: track,
            label,
            score,
            bounds: pixels,
            verdict,
        };
        let tracks = update.seen.into_iter().map(track).collect();
        frame.detections.retain(|found| self.scores.is_strong(found));
        let mut occupancy = BTreeMap::new();
        self.occupants().for_each(|(zone, _)| *occupancy.entry(zone.to_owned()).or_default() += 1);
        (SceneFrame { camera: self.camera.clone(), detections: frame, tracks, occupancy }, self.with_camera(events))
    }

    /// Takes out the detections that [`Self::observe`] would not have passed on.
    pub fn filter_detections(&self, frame: &mut FrameDetections) {
        self.mask(frame);
        frame.detections.retain(|found| self.scores.is_strong(found));
    }

    /// The detections that a lower score would pass on too.
    pub fn weak_detections(&self, mut frame: FrameDetections) -> Vec<Detection> {
        self.mask(&mut frame);
        frame.detections.retain(|found| !self.scores.is_strong(found));
        frame.detections
    }

    /// The former name of [`Self::filter_detections`].
    #[deprecated(note = "renamed to `filter_detections`")]
    pub fn sift(&self, frame: &mut FrameDetections) {
        self.filter_detections(frame);
    }

    /// Forgets every track, because the camera has stopped. Returns the exits of those that were in a zone.
    pub fn clear(&mut self) -> Vec<NewEvent> {
        self.tracker.clear();
        self.needed_rate = NeededRate::default();
        self.lines.iter_mut().for_each(Line::clear);
        let events = self.zones.iter_mut().flat_map(Zone::clear).collect();
        self.with_camera(events)
    }

    /// The zone and the label of each object that is inside one.
    pub fn occupants(&self) -> impl Iterator<Item = (&str, &str)> {
        self.zones.iter().flat_map(Zone::occupants)
    }

    /// For each object inside this zone, the monotonic times of its entry and of its last sighting.
    pub fn stays(&self, zone: &str) -> Vec<Range<Duration>> {
        self.zones.iter().filter(|it| it.name() == zone).flat_map(Zone::stays).collect()
    }

    /// How many objects were not tracked because there were [`MAX_TRACKS`] already.
    pub fn tracks_refused(&self) -> u64 {
        self.tracker.refused()
    }

    /// The lowest frame rate at which the rules stay right, from the speed and spacing of the objects that they apply
    /// to. There is none until such an object has moved.
    pub fn needed_fps(&self) -> Option<f64> {
        self.needed_rate.fps().filter(|_| !self.zones.is_empty() || !self.lines.is_empty())
    }

    fn mask(&self, frame: &mut FrameDetections) {
        let in_fractions = fractions_of(frame);
        frame
            .detections
            .retain(|found| !self.masks.iter().any(|mask| is_masked(mask, found, in_fractions(found.bounds))));
    }

    fn with_camera(&self, events: Vec<RuleEvent>) -> Vec<NewEvent> {
        let camera = || Some(self.camera.to_string());
        let event =
            |RuleEvent { rule, when, kind }| NewEvent { time: when.time, camera: camera(), rule: Some(rule), kind };
        events.into_iter().map(event).collect()
    }
}

fn fractions_of(frame: &FrameDetections) -> impl Fn(BoundingBox) -> BoundingBox + use<> {
    let width = frame.width.max(1) as f32;
    let height = frame.height.max(1) as f32;
    move |BoundingBox { x1, y1, x2, y2 }| [x1 / width, y1 / height, x2 / width, y2 / height].into()
}

fn is_masked(mask: &MaskConfig, found: &Detection, bounds: BoundingBox) -> bool {
    admits(&mask.labels, &found.label) && geometry::contains(&mask.points, geometry::anchor(bounds, Default::default()))
}
