//! The geometry of a part. Its own coordinates put it inside the unit circle.

use std::f32::consts::{FRAC_PI_3, FRAC_PI_6, TAU};

use fastrand::Rng;

use crate::LABELS;
use crate::random::between;

const DEFECTIVE_SHARE: f32 = 0.125;

/// In the order of [`LABELS`].
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Gear,
    Nut,
    Washer,
    Bolt,
    Bracket,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    Chip,
    Crack,
    Rust,
}

#[derive(Clone, Copy)]
pub struct Defect {
    pub flaw: Flaw,
    /// A point on the part's outer edge.
    pub at: [f32; 2],
    /// The unit vector from there into the metal.
    pub inward: [f32; 2],
}

/// The part at one point.
pub struct Section {
    /// The distance to the nearest edge, positive in the metal.
    pub inside: f32,
    /// The height of the surface, before its edges are bevelled.
    pub height: f32,
}

pub struct Shape {
    pub kind: Kind,
    pub defect: Option<Defect>,
    /// Pixels to one of the part's own units.
    pub radius: f32,
    /// Half the width and height of its box, in pixels.
    pub half_size: [f32; 2],
    /// The seed of its metal and blemishes.
    pub finish: u64,
    teeth: f32,
    /// The sine and cosine of its angle on the belt.
    turn: (f32, f32),
    /// From its own origin to the centre of its box, in pixels.
    centre: [f32; 2],
}

impl Shape {
    pub fn random(rng: &mut Rng) -> Self {
        let kind = [Kind::Gear, Kind::Nut, Kind::Washer, Kind::Bolt, Kind::Bracket][rng.usize(..5)];
        let radius = match kind {
            Kind::Gear => between(rng, 32.0, 40.0),
            Kind::Nut | Kind::Washer => between(rng, 26.0, 33.0),
            Kind::Bolt | Kind::Bracket => between(rng, 37.0, 41.0),
        };
        let (sin, cos) = between(rng, 0.0, TAU).sin_cos();
        let (corners, rounding) = kind.hull();
        let span = |along: [f32; 2]| {
            let reaches = corners.iter().map(|[x, y]| (x * along[0] + y * along[1]) * radius);
            let (low, high) = reaches.fold((f32::MAX, f32::MIN), |(low, high), at| (low.min(at), high.max(at)));
            ((high + low) / 2.0, (high - low) / 2.0 + rounding * radius)
        };
        let across = span([cos, -sin]);
        let down = span([sin, cos]);
        Self {
            kind,
            defect: (rng.f32() < DEFECTIVE_SHARE).then(|| kind.random_defect(rng)),
            radius,
            half_size: [across.1, down.1],
            finish: rng.u64(..),
            teeth: f32::from(rng.u8(11..=16)),
            turn: (sin, cos),
            centre: [across.0, down.0],
        }
    }

    pub fn label(&self) -> &'static str {
        LABELS[if self.defect.is_some() { LABELS.len() - 1 } else { self.kind as usize }]
    }

    /// Takes an offset in pixels from the centre of the box to the part's own coordinates.
    pub fn local(&self, x: f32, y: f32) -> [f32; 2] {
        let x = (x + self.centre[0]) / self.radius;
        let y = (y + self.centre[1]) / self.radius;
        let (sin, cos) = self.turn;
        [x * cos + y * sin, y * cos - x * sin]
    }

    /// The flawless part at a point of its own coordinates.
    pub fn section(&self, [x, y]: [f32; 2]) -> Section {
        let r = length(x, y);
        let ramp = |at: f32, from: f32, to: f32| ((at - from) / (to - from)).clamp(0.0, 1.0);
        let (inside, height) = match self.kind {
            Kind::Gear => {
                let angle = y.atan2(x);
                let rim = 0.9 + 0.1 * (1.8 * (angle * self.teeth).cos()).clamp(-1.0, 1.0);
                let keyway = rectangle(x - 0.18, y, 0.1, 0.06);
                let web = ramp(r, 0.36, 0.42) - ramp(r, 0.62, 0.68);
                (((rim - r) * 0.7).min(r - 0.19).min(-keyway), -0.06 * web)
            }
            Kind::Nut => {
                let off_flat = y.atan2(x).rem_euclid(FRAC_PI_3) - FRAC_PI_6;
                let height = -0.6 * (r - 0.8).max(0.0) - 0.09 * ramp(r, 0.56, 0.44);
                ((FRAC_PI_6.cos() - r * off_flat.cos()).min(r - 0.42), height)
            }
            Kind::Washer => ((1.0 - r).min(r - 0.46), 0.0),
            Kind::Bolt => {
                let head = rectangle(x + 0.64, y, 0.2, 0.52);
                let thread = ramp(x, -0.2, -0.1) * 0.022 * (x * 44.0).sin();
                let shank = rectangle(x - 0.2, y, 0.74, 0.28 + thread);
                let round = (0.1 - y * y).max(0.0).sqrt() * 0.7 + thread;
                (head.max(shank), if head > 0.0 { 0.3 - 0.55 * (y.abs() - 0.24).max(0.0) } else { round })
            }
            Kind::Bracket => {
                let arm = |along: f32, across: f32| rectangle(along, across + 0.4, 0.62, 0.22) + 0.1;
                let hole = length(x - 0.42, y + 0.4).min(length(x + 0.4, y - 0.42)).min(length(x + 0.4, y + 0.4));
                (arm(x, y).max(arm(y, x)).min(hole - 0.13), -0.04 * ramp(hole, 0.21, 0.13))
            }
        };
        Section { inside, height }
    }
}

impl Kind {
    /// Corners, and a radius around them, that together just enclose the part.
    fn hull(self) -> (&'static [[f32; 2]], f32) {
        match self {
            Self::Gear | Self::Washer => (&[[0.0, 0.0]], 1.0),
            Self::Nut => (&[[1.0, 0.0], [0.5, 0.866], [-0.5, 0.866], [-1.0, 0.0], [-0.5, -0.866], [0.5, -0.866]], 0.0),
            Self::Bolt => {
                (&[[-0.84, -0.52], [-0.84, 0.52], [-0.44, -0.52], [-0.44, 0.52], [0.94, -0.28], [0.94, 0.28]], 0.0)
            }
            Self::Bracket => (&[[-0.62, -0.62], [0.62, -0.62], [0.62, -0.18], [-0.18, 0.62], [-0.62, 0.62]], 0.1),
        }
    }

    fn random_defect(self, rng: &mut Rng) -> Defect {
        let flaw = [Flaw::Chip, Flaw::Crack, Flaw::Rust][rng.usize(..3)];
        let (at, inward) = match self {
            Self::Gear | Self::Nut | Self::Washer => {
                let (sin, cos) = between(rng, 0.0, TAU).sin_cos();
                ([0.9 * cos, 0.9 * sin], [-cos, -sin])
            }
            Self::Bolt => {
                let side = if rng.bool() { 1.0 } else { -1.0 };
                ([between(rng, -0.1, 0.5), 0.3 * side], [0.0, -side])
            }
            Self::Bracket => {
                let along = between(rng, -0.1, 0.1);
                if rng.bool() { ([along, -0.7], [0.0, 1.0]) } else { ([-0.7, along], [1.0, 0.0]) }
            }
        };
        Defect { flaw, at, inward }
    }
}

/// `hypot` without its care for overflow, which costs several times as much.
pub fn length(x: f32, y: f32) -> f32 {
    (x * x + y * y).sqrt()
}

/// The distance to the edge of a rectangle about the origin, positive inside.
fn rectangle(x: f32, y: f32, half_width: f32, half_height: f32) -> f32 {
    let beyond_x = x.abs() - half_width;
    let beyond_y = y.abs() - half_height;
    -length(beyond_x.max(0.0), beyond_y.max(0.0)) - beyond_x.max(beyond_y).min(0.0)
}
