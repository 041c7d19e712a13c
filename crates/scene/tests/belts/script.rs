//! Scripted detections, played to a scene in any direction.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use linewatch_core::config::rules::{LineConfig, Point, ZoneConfig};
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::event::{Direction, EventKind};
use linewatch_core::time::Timestamp;
use linewatch_scene::Scene;

const PIXELS: u32 = 1000;
pub const SQUARE_ON: [f32; 4] = [0.0, 90.0, 180.0, 270.0];
const ANY_WAY: [f32; 6] = [0.0, 90.0, 180.0, 270.0, 30.0, 225.0];

/// A square object.
#[derive(Debug, Clone, Copy)]
pub struct Part {
    pub x: f32,
    pub y: f32,
    pub size: f32,
    pub label: &'static str,
}

pub fn part(x: f32, size: f32) -> Part {
    Part { x, y: 0.5, size, label: "good" }
}

/// `count` parts, `pitch` apart, on a belt that has moved by `travel`. The first starts just out of the picture.
pub fn row(count: usize, pitch: f32, size: f32, travel: f32) -> Vec<Part> {
    (0..count).map(|place| part(travel - size - place as f32 * pitch, size)).collect()
}

/// The place at `t` on a path through `[time, place]` keys.
pub fn path(keys: &[[f32; 2]], t: f32) -> f32 {
    let Some(&[[t0, x0], [t1, x1]]) = keys.windows(2).find(|leg| t <= leg[1][0]) else {
        return keys[keys.len() - 1][1];
    };
    x0 + (x1 - x0) * ((t - t0) / (t1 - t0)).max(0.0)
}

/// The travel of a belt that moves by `pitch` in `move_s`, and then rests for a second.
pub fn indexed(pitch: f32, move_s: f32, t: f32) -> f32 {
    let share = (t % (move_s + 1.0) / move_s).min(1.0);
    pitch * ((t / (move_s + 1.0)).floor() + share * share * (3.0 - 2.0 * share))
}

#[derive(Debug, Clone)]
pub struct Script {
    pub fps: f32,
    pub seconds: f32,
    /// The most that a detected centre is off, along each axis.
    pub jitter: f32,
    /// The share of the detections that are missed.
    pub missed: f32,
    pub lost_after_s: Option<f32>,
    pub line: Option<[Point; 2]>,
    pub zone: Option<ZoneConfig>,
    /// The angles, in degrees, by which the whole script is turned.
    pub turns: &'static [f32],
}

pub fn line_at(x: f32, fps: f32, seconds: f32) -> Script {
    let line = Some([[x, 0.1], [x, 0.9]]);
    Script { fps, seconds, jitter: 0.002, missed: 0.0, lost_after_s: None, line, zone: None, turns: &ANY_WAY }
}

pub fn bay(zone: ZoneConfig, fps: f32, seconds: f32) -> Script {
    let points = vec![[0.35, 0.2], [0.65, 0.2], [0.65, 0.8], [0.35, 0.8]];
    Script { line: None, zone: Some(ZoneConfig { points, ..zone }), ..line_at(0.0, fps, seconds) }
}

pub struct Outcome {
    /// How many events there were of each kind and label, as in `forward good`.
    pub counts: BTreeMap<String, usize>,
    pub needed_fps: Option<f64>,
}

impl Script {
    /// Checks the events of the script in each direction, each with its own noise.
    #[track_caller]
    pub fn gives(&self, right: &[(&str, usize)], parts: impl Fn(f32, &mut Rng) -> Vec<Part>) {
        let right: BTreeMap<_, _> = right.iter().map(|&(event, count)| (event.to_owned(), count)).collect();
        for &turn in self.turns {
            assert_eq!(self.play(turn, &parts).counts, right, "turned by {turn} degrees: {self:?}");
        }
    }

    pub fn play(&self, turn: f32, parts: impl Fn(f32, &mut Rng) -> Vec<Part>) -> Outcome {
        let mut random = Rng::with_seed(turn as u64);
        let (sin, cos) = turn.to_radians().sin_cos();
        let turned = |[x, y]: Point| [0.5 + (x - 0.5) * cos - (y - 0.5) * sin, 0.5 + (x - 0.5) * sin + (y - 0.5) * cos];
        let line = self.line.map(|ends| LineConfig { points: ends.map(turned).into(), ..Default::default() });
        let zone =
            self.zone.clone().map(|zone| ZoneConfig { points: zone.points.into_iter().map(turned).collect(), ..zone });
        let mut scene = Scene::new("belt");
        scene.configure(0.25, zone.as_slice(), line.as_slice(), &[]);
        scene.set_lost_after(self.lost_after_s.map(Duration::from_secs_f32));

        let mut events = Vec::new();
        for frame in 0..(self.fps * self.seconds) as u64 {
            let t = frame as f32 / self.fps;
            let in_view = parts(t, &mut random).into_iter();
            let detections =
                in_view.filter_map(|part| self.detect(part, turned([part.x, part.y]), &mut random)).collect();
            let found = FrameDetections::new(Timestamp::default(), frame, (PIXELS, PIXELS), detections);
            events.extend(scene.observe(Duration::from_secs_f32(t), found).1);
        }
        let needed_fps = scene.needed_fps();
        events.extend(scene.clear());
        let mut counts = BTreeMap::new();
        events.iter().for_each(|event| *counts.entry(name_of(&event.kind)).or_default() += 1);
        Outcome { counts, needed_fps }
    }

    /// Like a model, it cuts a box off at the picture's edge, and misses a part of which under 30% is in view.
    fn detect(&self, part: Part, centre: Point, random: &mut Rng) -> Option<Detection> {
        let [x, y] = centre.map(|along| along + (random.f32() * 2.0 - 1.0) * self.jitter);
        let half = part.size / 2.0;
        let sides = [x - half, y - half, x + half, y + half].map(|side| side.clamp(0.0, 1.0));
        let is_found = (sides[2] - sides[0]).min(sides[3] - sides[1]) >= 0.3 * part.size && random.f32() >= self.missed;
        is_found.then(|| Detection::new(part.label, 0.9, sides.map(|side| side * PIXELS as f32).into()))
    }
}

fn name_of(kind: &EventKind) -> String {
    let (name, object) = match kind {
        EventKind::LineCrossed { object, direction: Direction::Forward } => ("forward", object),
        EventKind::LineCrossed { object, direction: Direction::Backward } => ("backward", object),
        EventKind::ZoneEntered { object } => ("entered", object),
        EventKind::ZoneLeft { object, .. } => ("left", object),
        EventKind::DwellExceeded { object, .. } => ("overstayed", object),
        other => panic!("{other:?} is no rule's event"),
    };
    format!("{name} {}", object.label)
}
