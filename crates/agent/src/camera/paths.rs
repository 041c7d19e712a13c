//! The paths of the last objects that moved past a camera, on which changed rules, masks and regions are tried. Pure.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use linewatch_core::config::camera::CameraConfig;
use linewatch_core::config::rules::{LineConfig, ZoneConfig};
use linewatch_core::detection::{BoundingBox, Detection, FrameDetections, Verdict};
use linewatch_core::tiling::WHOLE_PICTURE;
use linewatch_core::time::Timestamp;
use linewatch_core::track::{SceneFrame, Track};
use linewatch_scene::Scene;

/// The paths are replayed on the tracking thread, so they are few and short.
const MAX_ENDED: usize = 12;
const MAX_POINTS: usize = 80;
const MAX_OPEN: usize = 64;
/// An object with fewer points has hardly moved, and may be a false detection.
const LEAST_POINTS: usize = 3;
/// A path ends once its object has not been seen for this long.
const ENDS_AFTER: Duration = Duration::from_secs(3);
/// Points are kept in a square picture of this side, and at least a step apart.
const SIDE: u32 = 1000;
const LEAST_STEP: f32 = 20.0;
/// They are replayed at an even pace, so a belt that stopped on the way costs no frames.
const FRAME_INTERVAL: Duration = Duration::from_millis(100);
/// A line near the picture's edge counts an object only once it has been missed.
const EMPTY_FRAMES: usize = 3;

#[derive(Debug, Default)]
pub struct RecentPaths {
    /// By track.
    open: BTreeMap<u64, OpenPath>,
    /// The oldest first.
    ended: VecDeque<Vec<Detection>>,
}

#[derive(Debug, Default)]
struct OpenPath {
    points: Vec<Detection>,
    seen_at: Duration,
}

impl RecentPaths {
    pub fn handle_frame(&mut self, at: Duration, frame: &SceneFrame) {
        for track in &frame.tracks {
            if self.open.len() < MAX_OPEN || self.open.contains_key(&track.id) {
                self.open.entry(track.id).or_default().add(at, point_of(track, &frame.detections));
            }
        }
        let ended = self.open.extract_if(.., |_, path| at > path.seen_at + ENDS_AFTER);
        self.ended.extend(ended.map(|(_, path)| path.points).filter(|points| points.len() >= LEAST_POINTS));
        self.ended.drain(..self.ended.len().saturating_sub(MAX_ENDED));
    }

    /// How many of the objects each of this camera's zones and lines would count. One that counts none is left out.
    pub fn counts_under(&self, camera: &CameraConfig) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for path in &self.ended {
            for rule in rules_that_count(path, camera) {
                *counts.entry(rule).or_default() += 1;
            }
        }
        counts
    }
}

impl OpenPath {
    fn add(&mut self, at: Duration, point: Detection) {
        self.seen_at = at;
        let [x, y] = point.bounds.centre();
        let is_a_step_from = |[last_x, last_y]: [f32; 2]| (x - last_x).hypot(y - last_y) >= LEAST_STEP;
        if self.points.len() < MAX_POINTS && self.points.last().is_none_or(|it| is_a_step_from(it.bounds.centre())) {
            self.points.push(point);
        }
    }
}

fn point_of(track: &Track, frame: &FrameDetections) -> Detection {
    let verdict = track.verdict.clone().map(|label| Verdict { label, score: 1.0 });
    let mut point = Detection { verdict, ..Detection::new(track.label.clone(), 1.0, track.bounds) };
    point.transform([frame.width, frame.height].map(|side| SIDE as f32 / side.max(1) as f32), [0.0; 2]);
    point
}

fn rules_that_count(path: &[Detection], camera: &CameraConfig) -> BTreeSet<String> {
    let BoundingBox { x1, y1, x2, y2 } = camera.region.unwrap_or(WHOLE_PICTURE).map(|edge| edge * SIDE as f32).into();
    let is_analysed = |point: &&Detection| {
        let [x, y] = point.bounds.centre();
        (x1..=x2).contains(&x) && (y1..=y2).contains(&y)
    };
    let sightings = path.iter().map(|point| Some(point).filter(is_analysed));
    let frames = [None].into_iter().chain(sightings).chain([None; EMPTY_FRAMES]);
    let mut scene = scene_of(camera);
    let mut rules = BTreeSet::new();
    for (number, point) in (0_u32..).zip(frames) {
        let objects = point.into_iter().cloned().collect();
        let frame = FrameDetections::new(Timestamp::default(), number.into(), (SIDE, SIDE), objects);
        let (_, events) = scene.observe(FRAME_INTERVAL * number, frame);
        rules.extend(events.into_iter().filter_map(|event| event.rule));
    }
    rules
}

/// A path has neither shapes nor times, so what the rules ask of those is left out.
fn scene_of(camera: &CameraConfig) -> Scene {
    let zone = |zone: &ZoneConfig| ZoneConfig {
        keypoint: None,
        within: None,
        outside: None,
        min_dwell_s: 0.0,
        ..zone.clone()
    };
    let line = |line: &LineConfig| LineConfig { keypoint: None, within: None, outside: None, ..line.clone() };
    let zones: Vec<_> = camera.zones.iter().map(zone).collect();
    let lines: Vec<_> = camera.lines.iter().map(line).collect();
    let mut scene = Scene::new(&camera.name);
    scene.set_region(camera.region);
    scene.configure(0.0, &zones, &lines, &camera.masks);
    scene
}
