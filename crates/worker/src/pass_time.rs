//! How long the engine has lately taken over the batches that held one camera's frames.

use std::time::Duration;

/// The weight of the newest batch.
const WEIGHT: f64 = 0.25;
/// An older figure says nothing of the present, and could keep a line from sending the part that would correct it.
const FORGET_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct PassTime {
    batch: Duration,
    frame: Duration,
    observed_at: Option<Duration>,
}

impl PassTime {
    pub fn observe(&mut self, began: Duration, ended: Duration, frames: usize) {
        let batch = ended.saturating_sub(began);
        self.observe_turns(batch, batch / frames.max(1) as u32, ended);
    }

    /// Takes the longest of the batches that a frame needed, and that frame's time in all of them.
    pub fn observe_turns(&mut self, batch: Duration, frame: Duration, ended: Duration) {
        let weight = if self.is_known(ended.saturating_sub(batch.max(frame))) { WEIGHT } else { 1.0 };
        let blend = |mean: Duration, newest: Duration| mean.mul_f64(1.0 - weight) + newest.mul_f64(weight);
        self.batch = blend(self.batch, batch);
        self.frame = blend(self.frame, frame);
        self.observed_at = Some(ended);
    }

    /// Zero if it is not known.
    pub fn of_a_batch(&self, now: Duration) -> Duration {
        if self.is_known(now) { self.batch } else { Duration::ZERO }
    }

    /// One frame's share of that.
    pub fn of_a_frame(&self, now: Duration) -> Duration {
        if self.is_known(now) { self.frame } else { Duration::ZERO }
    }

    fn is_known(&self, now: Duration) -> bool {
        self.observed_at.is_some_and(|at| now <= at + FORGET_AFTER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_engine_and_is_forgotten_when_no_frame_comes() {
        let ms = Duration::from_millis;
        let mut time = PassTime::default();
        time.observe(ms(0), ms(80), 4);
        assert_eq!([time.of_a_batch(ms(80)), time.of_a_frame(ms(80))], [ms(80), ms(20)]);
        time.observe(ms(100), ms(260), 4);
        assert_eq!([time.of_a_batch(ms(260)), time.of_a_frame(ms(260))], [ms(100), ms(25)]);
        assert_eq!(time.of_a_batch(ms(6000)), Duration::ZERO);
        time.observe(ms(6000), ms(6008), 1);
        assert_eq!(time.of_a_frame(ms(6008)), ms(8));
    }
}
