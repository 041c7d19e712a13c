//! A Kalman filter for a box, in continuous time.
//!
//! The centre moves at a steady speed and the size drifts. Noise is in proportion to the box, and each axis is
//! independent. A box that the picture's edge cuts off is followed by its other side, so that an object has its true
//! speed while it comes into view.

use linewatch_core::detection::BoundingBox;

use crate::geometry::EDGE;
use crate::vector::Vector;

/// The error of a detected centre, in box sizes.
const MEASUREMENT_NOISE: f32 = 0.05;
/// How far the speed wanders in a second, in box sizes per second.
const ACCELERATION_NOISE: f32 = 1.0;
/// The uncertainty of a new object's speed, in box sizes per second.
const INITIAL_SPEED_NOISE: f32 = 5.0;
/// An error of more standard deviations than this is a change of speed, such as a belt that starts or stops.
const SURPRISE: f32 = 4.0;
/// It must also be this many times the box's usual change of size, since a box that changes shape jumps about.
const SURPRISE_IN_JITTERS: f32 = 30.0;
/// The weight of the newest frame in that usual change.
const JITTER_WEIGHT: f32 = 0.1;
/// The seconds over which the size follows the detections.
const SIZE_LAG_S: f32 = 0.1;
/// A prediction goes by the latest speed for this many seconds, and by the mean speed after that.
const SHORT_STEP_S: f32 = 0.3;
/// The seconds over which the mean speed is taken.
const MEAN_S: f32 = 1.0;
/// Below this many box sizes per second, movement is taken for noise.
const RESTING_SPEED: f32 = 0.15;

#[derive(Debug, Clone, Copy)]
pub struct Motion([Axis; 2]);

#[derive(Debug, Clone, Copy)]
struct Axis {
    centre: f32,
    size: f32,
    cut: Option<Side>,
    speed: f32,
    mean_speed: f32,
    /// How long the speed has been steady.
    steady_s: f32,
    /// The share by which the size usually differs from what was expected.
    size_jitter: f32,
    centre_variance: f32,
    speed_variance: f32,
    covariance: f32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Side {
    Low,
    High,
}

impl Side {
    fn sign(self) -> f32 {
        if self == Self::Low { -1.0 } else { 1.0 }
    }
}

/// A box along one axis, and the side on which the picture's edge hides the rest of its object.
#[derive(Debug, Clone, Copy)]
struct Span {
    low: f32,
    high: f32,
    cut: Option<Side>,
}

impl Span {
    fn size(self) -> f32 {
        (self.high - self.low).max(1e-4)
    }

    /// As `other` would show it: no shorter if it is cut itself, and cut where that is.
    fn like(mut self, other: Self) -> Self {
        match self.cut {
            Some(Side::Low) => self.low = self.low.min(self.high - other.size()),
            Some(Side::High) => self.high = self.high.max(self.low + other.size()),
            None => {}
        }
        match other.cut {
            Some(Side::Low) => self.low = self.low.max(other.low),
            Some(Side::High) => self.high = self.high.min(other.high),
            None => {}
        }
        self
    }
}

/// A box that may be cut off by the picture's edge.
#[derive(Debug, Clone, Copy)]
pub struct Shape([Span; 2]);

impl Shape {
    pub fn of(BoundingBox { x1, y1, x2, y2 }: BoundingBox) -> Self {
        Self([(x1, x2), (y1, y2)].map(|(low, high)| {
            let cut = match (low.abs() < EDGE, (high - 1.0).abs() < EDGE) {
                (true, false) => Some(Side::Low),
                (false, true) => Some(Side::High),
                _ => None,
            };
            Span { low, high, cut }
        }))
    }

    pub fn bounds(self) -> BoundingBox {
        let [x, y] = self.0;
        [x.low, y.low, x.high, y.high].into()
    }

    pub fn centre(self) -> Vector {
        self.0.map(|span| span.low.midpoint(span.high)).into()
    }

    pub fn size(self) -> Vector {
        self.0.map(Span::size).into()
    }

    pub fn moved(self, by: Vector) -> Self {
        let moved = |span: Span, by: f32| Span { low: span.low + by, high: span.high + by, ..span };
        Self([moved(self.0[0], by.x), moved(self.0[1], by.y)])
    }

    /// The share of it that is inside another.
    pub fn share_within(self, other: Self) -> f32 {
        let share =
            |(own, other): (Span, Span)| (own.high.min(other.high) - own.low.max(other.low)).max(0.0) / own.size();
        self.0.into_iter().zip(other.0).map(share).product()
    }

    /// The share of it that is inside the picture.
    pub fn in_view(self) -> f32 {
        self.share_within(Self([Span { low: 0.0, high: 1.0, cut: None }; 2]))
    }

    /// Intersection over union with a detection, as far as the picture shows both.
    pub fn overlap(self, found: Self) -> f32 {
        self.overlap_within(found, Vector::ZERO)
    }

    /// The same after both have grown by `margin` on every side.
    pub fn overlap_within(self, found: Self, margin: Vector) -> f32 {
        let mut shared = 1.0;
        let mut own_area = 1.0;
        let mut found_area = 1.0;
        for ((own, found), margin) in self.0.into_iter().zip(found.0).zip([margin.x, margin.y]) {
            let own = own.like(found);
            let common = own.high.min(found.high) - own.low.max(found.low) + 2.0 * margin;
            if common <= 0.0 {
                return 0.0;
            }
            shared *= common;
            own_area *= own.size() + 2.0 * margin;
            found_area *= found.size() + 2.0 * margin;
        }
        shared / (own_area + found_area - shared)
    }

    /// The move that lays it on a detection.
    pub fn offset_to(self, found: Self) -> Vector {
        let offset = |own: Span, found: Span| match found.cut.or(own.cut) {
            Some(Side::Low) => found.high - own.high,
            Some(Side::High) => found.low - own.low,
            None => found.low.midpoint(found.high) - own.low.midpoint(own.high),
        };
        [offset(self.0[0], found.0[0]), offset(self.0[1], found.0[1])].into()
    }

    /// The lesser of the two heights over the greater, as far as the picture shows both.
    pub fn height_likeness(self, found: Self) -> f32 {
        let ratio = self.0[1].like(found.0[1]).size() / found.0[1].size();
        ratio.min(ratio.recip())
    }

    /// How alike the two are in size and proportions, from 0 to 1.
    pub fn likeness(self, found: Self) -> f32 {
        self.moved(self.offset_to(found)).overlap(found)
    }
}

impl Motion {
    pub fn new(Shape(spans): Shape) -> Self {
        Self(spans.map(|span| Axis {
            centre: span.low.midpoint(span.high),
            size: span.size(),
            cut: span.cut,
            speed: 0.0,
            mean_speed: 0.0,
            steady_s: 0.0,
            size_jitter: 0.0,
            centre_variance: (MEASUREMENT_NOISE * span.size()).powi(2),
            speed_variance: (INITIAL_SPEED_NOISE * span.size()).powi(2),
            covariance: 0.0,
        }))
    }

    /// Where it is.
    pub fn shape(&self) -> Shape {
        let span = |axis: &Axis| {
            let half = axis.size / 2.0;
            Span { low: axis.centre - half, high: axis.centre + half, cut: axis.cut }
        };
        Shape(self.0.each_ref().map(span))
    }

    pub fn velocity(&self) -> Vector {
        self.0.each_ref().map(|axis| axis.speed).into()
    }

    /// The velocity of late, which is zero for an object that only jitters.
    pub fn mean_velocity(&self) -> Vector {
        let mean = Vector::from(self.0.each_ref().map(|axis| axis.mean_speed));
        if mean.in_units(self.shape().size()).length() < RESTING_SPEED { Vector::ZERO } else { mean }
    }

    /// How far it should have moved after `elapsed_s`.
    pub fn travel(&self, elapsed_s: f32) -> Vector {
        let short_s = elapsed_s.min(SHORT_STEP_S);
        self.velocity() * short_s + self.mean_velocity() * (elapsed_s - short_s)
    }

    /// Takes a velocity from what other objects do.
    pub fn assume(&mut self, velocity: Vector) {
        for (axis, speed) in self.0.iter_mut().zip([velocity.x, velocity.y]) {
            axis.speed = speed;
            axis.mean_speed = speed;
        }
    }

    /// Moves it without a detection.
    pub fn shift(&mut self, by: Vector) {
        self.0[0].centre += by.x;
        self.0[1].centre += by.y;
    }

    /// Takes in a detection made `elapsed_s` later, and gives how far the object has moved.
    pub fn correct(&mut self, elapsed_s: f32, Shape([x, y]): Shape) -> Vector {
        // After a minute nothing is known of the speed anyway, and the variances stay well inside an f32.
        let dt = elapsed_s.clamp(1e-4, 60.0);
        [self.0[0].correct(dt, x), self.0[1].correct(dt, y)].into()
    }
}

impl Axis {
    fn correct(&mut self, dt: f32, found: Span) -> f32 {
        if let Some(side) = found.cut.or(self.cut) {
            let size = if found.cut.is_some() { self.size.max(found.size()) } else { found.size() };
            self.centre += side.sign() * (size - self.size) / 2.0;
            self.size = size;
        }
        self.cut = found.cut;
        let size = if found.cut.is_some() { self.size } else { found.size() };
        let centre = found.low.midpoint(found.high) + found.cut.map_or(0.0, Side::sign) * (size - found.size()) / 2.0;

        let predicted = self.centre + self.speed * dt;
        let error = centre - predicted;
        // A box that changes size is partly hidden, and its centre says less.
        let noise = (MEASUREMENT_NOISE * size).powi(2) + ((size - self.size) / 2.0).powi(2);
        let wander = (ACCELERATION_NOISE * self.size).powi(2) * dt;
        let mut centre_variance =
            self.centre_variance + dt * (2.0 * self.covariance + dt * (self.speed_variance + wander / 3.0));
        let mut covariance = self.covariance + dt * (self.speed_variance + wander / 2.0);
        let mut speed_variance = self.speed_variance + wander;
        if error.powi(2) > SURPRISE.powi(2) * (centre_variance + noise)
            && error.abs() > SURPRISE_IN_JITTERS * self.size_jitter * size
        {
            centre_variance += error.powi(2);
            covariance += error.powi(2) / dt;
            speed_variance += (error / dt).powi(2);
            self.steady_s = 0.0;
        }
        let centre_gain = centre_variance / (centre_variance + noise);
        let speed_gain = covariance / (centre_variance + noise);
        let moved = self.speed * dt + centre_gain * error;
        self.centre += moved;
        self.speed += speed_gain * error;
        self.centre_variance = centre_gain * noise;
        self.speed_variance = (speed_variance - speed_gain * covariance).max(0.0);
        self.covariance = speed_gain * noise;

        self.size_jitter += ((size - self.size).abs() / size - self.size_jitter) * JITTER_WEIGHT;
        self.steady_s = (self.steady_s + dt).min(MEAN_S);
        self.mean_speed += (self.speed - self.mean_speed) * (dt / self.steady_s).min(1.0);
        self.size += (size - self.size) * (1.0 - (-dt / SIZE_LAG_S).exp());
        moved
    }
}
