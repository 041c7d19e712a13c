//! The time from a decoded frame to its tracks, over recent frames.

use std::collections::VecDeque;
use std::time::Duration;

const SAMPLES: usize = 2000;

#[derive(Debug, Default)]
pub struct Latency(VecDeque<Duration>);

impl Latency {
    pub fn add(&mut self, sample: Duration) {
        self.0.truncate(SAMPLES - 1);
        self.0.push_front(sample);
    }

    pub fn p99_ms(&self) -> Option<f32> {
        let mut samples = Vec::from(self.0.clone());
        let rank = (samples.len() * 99).div_ceil(100).checked_sub(1)?;
        Some(samples.select_nth_unstable(rank).1.as_micros() as f32 / 1000.0)
    }
}
