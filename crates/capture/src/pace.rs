//! Thins a stream of frames to a rate.

use std::time::Duration;

/// The source's interval is an average over about this many frames.
const SMOOTHING_FRAMES: f64 = 16.0;
/// A source this close to the rate passes whole, so that clocks that differ slightly lose no frame.
const SAME_RATE: f64 = 0.99;

/// Admits frames evenly at a rate that may be fractional and may change. It is handed the time, so it is repeatable.
///
/// Credit accrues at the rate and a frame costs one. The frame nearest to the ideal moment is taken, and at most one
/// source interval of credit is saved up, which absorbs jitter without allowing a burst.
#[derive(Debug, Clone)]
pub struct RateGate {
    fps: f64,
    credit: f64,
    last: Option<Duration>,
    /// Seconds between the source's frames.
    interval: Option<f64>,
    intervals_seen: f64,
}

impl RateGate {
    /// A gate that admits its first frame, unless `fps` is zero.
    pub fn new(fps: f64) -> Self {
        Self { fps, credit: 1.0, last: None, interval: None, intervals_seen: 0.0 }
    }

    /// Changes the rate, keeping the phase.
    pub fn set_fps(&mut self, fps: f64) {
        self.fps = fps;
    }

    /// Whether to take the frame that arrives at `time`.
    pub fn admit(&mut self, time: Duration) -> bool {
        let elapsed = self.last.replace(time).map(|last| time.saturating_sub(last).as_secs_f64());
        if let Some(elapsed) = elapsed.filter(|elapsed| *elapsed > 0.0) {
            let usual = self.interval.unwrap_or(elapsed);
            // An outage says nothing about the source's rate.
            let sample = elapsed.min((4.0 * usual).max(0.1));
            self.intervals_seen = (self.intervals_seen + 1.0).min(SMOOTHING_FRAMES);
            self.interval = Some(usual + (sample - usual) / self.intervals_seen);
        }
        let per_frame = (self.interval.unwrap_or(0.0) * self.fps).min(1.0);
        if per_frame >= SAME_RATE {
            self.credit = 0.5;
            return true;
        }
        self.credit = (self.credit + elapsed.unwrap_or(0.0) * self.fps).min(1.0 + per_frame);
        let admitted = self.fps > 0.0 && self.credit >= 1.0 - per_frame / 2.0;
        if admitted {
            self.credit -= 1.0;
        }
        admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(fps: f64, source_fps: f64, frames: u32, jitter: f64) -> Vec<u32> {
        let mut random = fastrand::Rng::with_seed(3);
        let mut gate = RateGate::new(fps);
        let mut arrival = |frame| Duration::from_secs_f64((f64::from(frame) + jitter * random.f64()) / source_fps);
        (0..frames).filter(|frame| gate.admit(arrival(*frame))).collect()
    }

    #[test]
    fn a_whole_fraction_of_the_source_is_taken_at_even_steps() {
        assert_eq!(admitted(2.0, 10.0, 21, 0.0), [0, 5, 10, 15, 20]);
        assert_eq!(admitted(0.0, 10.0, 21, 0.0), [0; 0]);
    }

    #[test]
    fn a_jittery_source_at_or_under_the_rate_loses_nothing() {
        for source_fps in [30.0, 29.97, 12.0] {
            assert_eq!(admitted(30.0, source_fps, 3000, 0.45).len(), 3000);
        }
    }

    #[test]
    fn any_rate_is_kept_without_bursts() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..50 {
            let fps = 0.2 + random.f64() * 25.0;
            let taken = admitted(fps, 30.0, 3000, 0.3);
            assert!((taken.len() as f64 - fps * 100.0).abs() < 2.0 + fps, "{fps}: {}", taken.len());
            assert!(taken.windows(2).all(|pair| f64::from(pair[1] - pair[0]) > 30.0 / fps - 2.0), "{fps}");
        }
    }

    #[test]
    fn an_outage_saves_up_no_burst() {
        let mut gate = RateGate::new(5.0);
        let mut taken = |from_ms: u64| (0..30).filter(|n| gate.admit(Duration::from_millis(from_ms + n * 33))).count();
        assert_eq!(taken(0), 5);
        assert!((5..=6).contains(&taken(60_000)));
    }
}
