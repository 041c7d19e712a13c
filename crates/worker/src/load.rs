//! Learns from the engine's own work whether it is overloaded, and how much it can take.
//!
//! A frame in tiles counts here as one frame for each of its passes.

use std::time::Duration;

/// What is left of the past at each observation. With two a second, the estimate follows the last few seconds.
const DECAY: f64 = 0.75;
/// An engine that is idle for more of the time than this leaves is not what limits the cameras. Its speed then says
/// little about its capacity, since its batches are small.
const BUSY_SHARE: f64 = 0.75;
/// Cameras are held to this share of the capacity, so that a frame seldom has to wait for the engine.
const HEADROOM: f64 = 0.92;

/// Sums of recent work, which decay.
#[derive(Debug, Default)]
pub(crate) struct Load {
    totals: Option<(Duration, u64, Duration)>,
    elapsed_s: f64,
    frames: f64,
    busy_s: f64,
}

impl Load {
    /// Takes the frames analysed and the time spent on them, both since the start and without the batch in progress.
    pub fn observe(&mut self, now: Duration, frames: u64, busy: Duration, is_in_batch: bool) {
        // Until it ends, a batch that outlasts the interval would look like idleness.
        if is_in_batch && self.totals.is_some_and(|(_, _, busy_then)| busy_then == busy) {
            return;
        }
        if let Some((then, frames_then, busy_then)) = self.totals.replace((now, frames, busy)) {
            self.elapsed_s = self.elapsed_s * DECAY + (now - then).as_secs_f64();
            self.frames = self.frames * DECAY + (frames - frames_then) as f64;
            self.busy_s = self.busy_s * DECAY + (busy - busy_then).as_secs_f64();
        }
    }

    /// The frames per second to share among the cameras, if the engine is near its limit.
    pub fn limit_fps(&self) -> Option<f64> {
        (self.busy_s > self.elapsed_s * BUSY_SHARE).then(|| HEADROOM * self.frames / self.busy_s)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit after each half second in which cameras want `wanted_fps` of an engine with this capacity.
    fn limits(wanted_fps: f64, capacities: impl Iterator<Item = f64>) -> Vec<Option<f64>> {
        let mut load = Load::default();
        let mut frames = 0.0;
        let mut busy_s = 0.0;
        let steps = (0..).zip(capacities).map(|(step, capacity)| {
            let done = wanted_fps.min(load.limit_fps().unwrap_or(capacity)).min(capacity) / 2.0;
            frames += done;
            busy_s += done / capacity;
            load.observe(Duration::from_millis(500 * step), frames as u64, Duration::from_secs_f64(busy_s), false);
            load.limit_fps()
        });
        steps.collect()
    }

    #[test]
    fn an_overloaded_engine_holds_a_steady_limit_and_lifts_it_when_it_speeds_up() {
        let limits = limits(240.0, [100.0; 40].into_iter().chain([1000.0; 20]));
        assert!(limits[2..40].iter().all(|limit| limit.is_some_and(|fps| (90.0..94.0).contains(&fps))), "{limits:?}");
        assert!(limits[44..].iter().all(Option::is_none), "{limits:?}");
    }

    #[test]
    fn an_engine_that_takes_seconds_over_a_frame_stays_limited() {
        let mut load = Load::default();
        for beat in 0..100 {
            let frames = beat / 12;
            load.observe(Duration::from_millis(500 * beat), frames, Duration::from_secs(6 * frames), true);
            assert_eq!(load.limit_fps().map(|fps| (fps * 1000.0).round()), (frames > 0).then_some(153.0), "{beat}");
        }
    }

    #[test]
    fn one_slow_moment_does_not_limit_an_engine_with_room_to_spare() {
        let capacities = [2000.0; 10].into_iter().chain([50.0]).chain([2000.0; 10]);
        assert!(limits(480.0, capacities).iter().all(Option::is_none));
    }
}
