//! What the hall and the camera do to the picture: drifting light, a passing shadow, vignetting and sensor noise.

use std::f64::consts::TAU;
use std::time::Duration;

use fastrand::Rng;

use crate::random::mix;
use crate::{FRAME_BYTES, HEIGHT, ROW_BYTES, WIDTH};

/// Each row takes its noise from a random place in a table this long.
const NOISE_SAMPLES: usize = 1 << 15;
/// A gain of one in the fixed-point arithmetic, which leaves room for 255 times a gain below two.
const UNIT_GAIN: u16 = 128;

pub struct Exposure {
    seed: u64,
    noise: Vec<i16>,
}

impl Exposure {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self { seed, noise: (0..NOISE_SAMPLES).map(|_| rng.i16(-4..=4) + rng.i16(-3..=3)).collect() }
    }

    pub fn apply(&self, time: Duration, rgb: &mut [u8; FRAME_BYTES]) {
        let gains = self.column_gains(time);
        let mut rng = Rng::with_seed(mix(self.seed, time.as_micros() as u64));
        for (row, samples) in rgb.chunks_mut(ROW_BYTES).enumerate() {
            let row_gain = (255.0 * vignette(row as f32 / HEIGHT as f32)) as u16;
            let noise = &self.noise[rng.usize(..NOISE_SAMPLES - ROW_BYTES)..];
            // Nothing here overflows. Wrapping operations let the loop vectorise in builds that check.
            for ((sample, gain), noise) in samples.iter_mut().zip(&gains).zip(noise) {
                let lit = u16::from(*sample).wrapping_mul(gain.wrapping_mul(row_gain) >> 8) / UNIT_GAIN;
                *sample = (lit as i16).wrapping_add(*noise).clamp(0, 255) as u8;
            }
        }
    }

    /// The gain of each sample of a row.
    fn column_gains(&self, time: Duration) -> Vec<u16> {
        let wave = |period_s: u64| {
            let phase = (mix(self.seed, period_s) % 1000) as f64 / 1000.0;
            ((time.as_secs_f64() / period_s as f64 + phase) * TAU).sin() as f32
        };
        let brightness = 1.0 + 0.2 * wave(23) + 0.06 * wave(7);
        let warmth = 0.09 * wave(37);
        let shadow_at = 0.5 + 0.9 * wave(29);
        (0..WIDTH)
            .flat_map(|column| {
                let across = column as f32 / WIDTH as f32;
                let shadow = 1.0 - 0.3 / (1.0 + ((across - shadow_at) * 7.0).powi(4));
                let gain = f32::from(UNIT_GAIN) * brightness * shadow * vignette(across);
                [1.0 + warmth, 1.0, 1.0 - warmth].map(|tint| (gain * tint) as u16)
            })
            .collect()
    }
}

/// The light that reaches a point this share of the way across the sensor.
fn vignette(across: f32) -> f32 {
    1.0 - 0.6 * (across - 0.5).powi(2)
}
