//! A Kalman filter for a box, in continuous time.
//!
//! The centre moves at a steady speed and the size drifts. Noise is in proportion to the box, and each axis is
//! independent, so the filter is four small ones.

use linewatch_core::detection::BoundingBox;

/// The error of a detected centre, in box sizes.
const MEASUREMENT_NOISE: f32 = 0.05;
/// How far the speed wanders in a second, in box sizes per second.
const ACCELERATION_NOISE: f32 = 1.0;
/// The uncertainty of a new object's speed, in box sizes per second.
const INITIAL_SPEED_NOISE: f32 = 5.0;
/// The seconds over which the size follows the detections.
const SIZE_LAG_S: f32 = 0.1;
/// Below this many box sizes per second, movement is taken for noise when predicting far ahead.
const RESTING_SPEED: f32 = 0.5;
/// A step longer than this, in seconds, is far ahead, and goes by the speed averaged over about as long.
const LONG_STEP_S: f32 = 1.5;

#[derive(Debug, Clone, Copy)]
pub struct Motion {
    axes: [Axis; 2],
    age_s: f32,
}

#[derive(Debug, Clone, Copy)]
struct Axis {
    centre: f32,
    speed: f32,
    mean_speed: f32,
    size: f32,
    centre_variance: f32,
    speed_variance: f32,
    covariance: f32,
}

impl Motion {
    pub fn new(bounds: BoundingBox) -> Self {
        let axis = |(centre, size): (f32, f32)| Axis {
            centre,
            speed: 0.0,
            mean_speed: 0.0,
            size,
            centre_variance: (MEASUREMENT_NOISE * size).powi(2),
            speed_variance: (INITIAL_SPEED_NOISE * size).powi(2),
            covariance: 0.0,
        };
        Self { axes: centres_and_sizes(bounds).map(axis), age_s: 0.0 }
    }

    /// Where the box should be `elapsed_s` after it was last seen.
    pub fn predict(&self, elapsed_s: f32) -> BoundingBox {
        let [x, y] = self.axes.map(|axis| {
            let lasting_speed = if axis.mean_speed.abs() < RESTING_SPEED * axis.size { 0.0 } else { axis.mean_speed };
            let centre = axis.centre + elapsed_s * if elapsed_s > LONG_STEP_S { lasting_speed } else { axis.speed };
            [centre - axis.size / 2.0, centre + axis.size / 2.0]
        });
        [x[0], y[0], x[1], y[1]].into()
    }

    /// Takes in a detection made `elapsed_s` after the last one.
    pub fn correct(&mut self, elapsed_s: f32, bounds: BoundingBox) {
        // After a minute nothing is known of the speed anyway, and the variances stay well inside an f32.
        let dt = elapsed_s.min(60.0);
        self.age_s = (self.age_s + dt).min(LONG_STEP_S);
        let weight = (dt / self.age_s).min(1.0);
        for (axis, (centre, size)) in self.axes.iter_mut().zip(centres_and_sizes(bounds)) {
            let wander = (ACCELERATION_NOISE * axis.size).powi(2) * dt;
            let centre_variance =
                axis.centre_variance + dt * (2.0 * axis.covariance + dt * (axis.speed_variance + wander / 3.0));
            let covariance = axis.covariance + dt * (axis.speed_variance + wander / 2.0);
            let noise = (MEASUREMENT_NOISE * size).powi(2);
            let centre_gain = centre_variance / (centre_variance + noise);
            let speed_gain = covariance / (centre_variance + noise);
            let predicted = axis.centre + axis.speed * dt;
            let speed = axis.speed + speed_gain * (centre - predicted);
            *axis = Axis {
                centre: predicted + centre_gain * (centre - predicted),
                speed,
                mean_speed: axis.mean_speed + (speed - axis.mean_speed) * weight,
                size: axis.size + (size - axis.size) * (1.0 - (-dt / SIZE_LAG_S).exp()),
                centre_variance: centre_gain * noise,
                speed_variance: (axis.speed_variance + wander - speed_gain * covariance).max(0.0),
                covariance: speed_gain * noise,
            };
        }
    }
}

fn centres_and_sizes(BoundingBox { x1, y1, x2, y2 }: BoundingBox) -> [(f32, f32); 2] {
    [(x1, x2), (y1, y2)].map(|(low, high)| (low.midpoint(high), (high - low).max(1e-4)))
}
