//! Measures a frame rate, high or low, in constant memory.

use std::collections::VecDeque;
use std::time::Duration;

/// The rate is an average over this long, or over the last interval if that is longer.
pub(crate) const WINDOW: Duration = Duration::from_secs(4);
const MARK_INTERVAL: Duration = Duration::from_millis(250);

/// Counts from frame to frame, so that the window's edges add no error.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    /// The times and numbers of some recent frames.
    marks: VecDeque<(Duration, u64)>,
    count: u64,
    last: Duration,
}

impl Meter {
    pub fn count(&mut self, now: Duration) {
        self.count += 1;
        self.last = now;
        while self.marks.get(1).is_some_and(|(time, _)| *time + WINDOW <= now) {
            self.marks.pop_front();
        }
        if self.marks.back().is_none_or(|(time, _)| *time + MARK_INTERVAL <= now) {
            self.marks.push_back((now, self.count));
        }
    }

    /// Frames per second. Once the next frame is overdue, the silence counts too.
    pub fn fps(&self, now: Duration) -> f64 {
        let Some(&(first, count_then)) = self.marks.front().filter(|(time, _)| *time < self.last) else { return 0.0 };
        let frames = (self.count - count_then) as f64;
        let span_s = (self.last - first).as_secs_f64();
        let overdue_s = now.saturating_sub(self.last).as_secs_f64() - 2.0 * span_s / frames;
        if overdue_s > WINDOW.as_secs_f64() { 0.0 } else { frames / (span_s + overdue_s.max(0.0)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fast_and_slow_rates_are_exact_and_fall_to_zero_in_silence() {
        for fps in [0.1, 1.0, 29.97, 5000.0] {
            let mut meter = Meter::default();
            let time = |frame: f64| Duration::from_secs_f64(frame / fps);
            let frames = (fps * 60.0) as u32;
            (0..=frames).for_each(|frame| meter.count(time(frame.into())));
            let end = f64::from(frames);
            assert!((meter.fps(time(end + 0.9)) / fps - 1.0).abs() < 1e-6, "{fps}");
            assert!(meter.fps(time(end + 2.0) + WINDOW / 2) < fps * 0.9, "{fps}");
            assert_eq!(meter.fps(time(end + 3.0) + WINDOW), 0.0);
            assert!(meter.marks.len() < 20);
        }
    }
}
