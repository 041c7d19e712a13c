//! When a live source's frames were taken.

use std::time::{Duration, Instant};

/// Places a source's timestamps on the monotonic clock, by the frames that arrived soonest after them.
///
/// This removes the delays that vary: the network, a key frame's size, a busy decoder. It cannot see the delay that
/// every frame has.
#[derive(Default)]
pub(crate) struct SourceClock {
    /// The last frame's timestamp, and when it was taken.
    last: Option<(Duration, Instant)>,
    /// When a frame last came as soon as any had.
    prompt_at: Option<Instant>,
}

impl SourceClock {
    /// The source's clock may run slow by one part in this many, which is ten times a cheap crystal's error.
    const DRIFT: u32 = 1000;
    /// The same once every frame has been late for `LATE_FOR`, as from a server that numbers frames and paces them by
    /// sleeping. It is no faster, because a real queue on the way looks alike and must not be forgotten at once.
    const DRIFT_WHILE_LATE: u32 = 40;
    const LATE_FOR: Duration = Duration::from_secs(1);
    /// A frame that is no later than this counts as on time, since timestamps are often rounded.
    const PROMPT: Duration = Duration::from_millis(2);
    /// A frame that seems older than this shows that the timestamps paused, or run at the wrong speed.
    const MAX_AGE: Duration = Duration::from_secs(2);

    /// How long before `now` the frame with this timestamp was taken. Without a usable one it was taken just now.
    pub fn age(&mut self, timestamp: Option<Duration>, now: Instant) -> Duration {
        let stays_late = self.prompt_at.is_some_and(|at| now > at + Self::LATE_FOR);
        let drift = if stays_late { Self::DRIFT_WHILE_LATE } else { Self::DRIFT };
        let age = timestamp.zip(self.last).and_then(|(timestamp, (earlier, was_taken))| {
            let step = timestamp.checked_sub(earlier).filter(|step| !step.is_zero())?;
            now.saturating_duration_since(was_taken).checked_sub(step.saturating_add(step / drift))
        });
        let age = age.filter(|age| *age <= Self::MAX_AGE).unwrap_or_default();
        if age <= Self::PROMPT {
            self.prompt_at = Some(now);
        }
        self.last = timestamp.map(|timestamp| (timestamp, now - age));
        age
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The age of each frame, from its timestamp and its arrival, all in milliseconds.
    fn ages(frames: impl IntoIterator<Item = (Option<u64>, u64)>) -> Vec<u64> {
        let mut clock = SourceClock::default();
        let start = Instant::now();
        let age = |(timestamp, arrival): (Option<u64>, u64)| {
            let age = clock.age(timestamp.map(Duration::from_millis), start + Duration::from_millis(arrival));
            (age.as_secs_f64() * 1000.0).round() as u64
        };
        frames.into_iter().map(age).collect()
    }

    #[test]
    fn frames_that_arrive_in_a_burst_keep_the_spacing_at_which_they_were_taken() {
        let frames = [(0, 30), (40, 50), (80, 200), (120, 201), (160, 202), (200, 210)];
        assert_eq!(ages(frames.map(|(timestamp, arrival)| (Some(timestamp), arrival))), [0, 0, 110, 71, 32, 0]);
    }

    #[test]
    fn a_timestamp_that_is_missing_repeats_jumps_or_has_paused_gives_the_time_of_arrival() {
        let timestamps = [Some(500), Some(500), Some(100), None, Some(140), Some(u64::MAX), Some(0)];
        assert_eq!(ages(timestamps.into_iter().zip((0..).step_by(100))), [0; 7]);
        assert_eq!(ages([(Some(0), 0), (Some(40), 9000), (Some(80), 9050)]), [0, 0, 10]);
    }

    #[test]
    fn slow_timestamps_add_up_to_no_age_but_a_sudden_delay_is_remembered_for_seconds() {
        let slow = ages((0..5000).map(|frame| (Some(frame * 100), frame * 102)));
        assert!(slow.iter().all(|age| *age < 25), "{slow:?}");
        let delayed = ages((0..200).map(|frame| (Some(frame * 100), frame * 100 + frame.min(1) * 300)));
        assert!(delayed[50] > 150 && delayed[150] == 0, "{delayed:?}");
    }

    #[test]
    fn a_drifting_jittery_source_stays_within_its_jitter_of_the_truth() {
        let mut random = fastrand::Rng::with_seed(5);
        for speed in [0.9998, 1.0, 1.0002] {
            let delays: Vec<_> = (0..50_000).map(|frame| if frame % 10 == 0 { 0 } else { random.u64(..35) }).collect();
            let frames = (0..)
                .step_by(40)
                .zip(&delays)
                .map(|(taken, delay)| (Some((taken as f64 * speed) as u64), taken + delay));
            assert!(ages(frames).iter().zip(&delays).all(|(age, delay)| age.abs_diff(*delay) <= 2), "{speed}");
        }
    }
}
