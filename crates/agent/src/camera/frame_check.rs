//! Whether a frame can be trusted to show all that has happened since the one before.

use std::time::Duration;

use linewatch_core::camera::PictureFault;
use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_core::track::SceneFrame;
use linewatch_worker::protocol::Doubt;

use super::burst::{BurstDetector, Step};
use super::freeze::FreezeDetector;
use super::rate_check::RateCheck;

/// Why a frame does not count as cover. A time is that at which the trouble began.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Distrust {
    Burst,
    /// It has as many objects as the model reports, so there may be more.
    Crowded,
    Frozen(Duration),
    TooSlow(Duration),
}

#[derive(Debug, Default)]
pub struct FrameCheck {
    /// What the worker's check of the picture makes of the latest frame.
    pub doubt: Option<Doubt>,
    /// How long after the one before it the latest frame was taken, if its recording is not played at its own speed.
    pub recorded_interval: Option<Duration>,
    last_position: Option<Duration>,
    /// The time of the last analysed frame, and its number in the source.
    last: Option<(Duration, u64)>,
    burst_detector: BurstDetector,
    freeze_detector: FreezeDetector,
    rate_check: RateCheck,
}

impl FrameCheck {
    pub fn last_frame_at(&self) -> Option<Duration> {
        self.last.map(|(at, _)| at)
    }

    /// Takes the next frame's place in its recording. That starts again when the recording is opened again.
    pub fn set_position(&mut self, position: Option<Duration>) {
        let last = std::mem::replace(&mut self.last_position, position);
        self.recorded_interval = position.zip(last).and_then(|(position, last)| position.checked_sub(last));
    }

    /// Takes a frame before it is tracked, and says whether it is part of a burst.
    pub fn handle_arrival(&mut self, at: Duration, number: u64) -> bool {
        let Some((last_at, last_number)) = self.last.replace((at, number)) else { return false };
        let step = Step { wait: at.saturating_sub(last_at), frames: number.saturating_sub(last_number) };
        self.rate_check.add_wait(self.recorded_interval.unwrap_or(step.wait));
        self.burst_detector.is_in_a_burst(at, step)
    }

    /// Takes the same frame once it is tracked.
    pub fn distrust(
        &mut self,
        at: Duration,
        frame: &SceneFrame,
        capture: &CaptureSpec,
        needed_fps: Option<f64>,
    ) -> Option<Distrust> {
        let too_slow = self.rate_check.too_slow_since(at, needed_fps).map(Distrust::TooSlow);
        self.frozen_since(at, frame, capture).map(Distrust::Frozen).or(too_slow)
    }

    /// Whether the latest frames have been too far apart for what moves past the camera.
    pub fn is_too_slow(&self) -> bool {
        self.rate_check.is_too_slow()
    }

    /// Whether the picture looks faulty, though perhaps not yet for long enough. A still scene looks frozen.
    pub fn may_show_nothing(&self) -> bool {
        self.doubt.is_some_and(|doubt| doubt.fault != PictureFault::Frozen)
    }

    fn frozen_since(&mut self, at: Duration, frame: &SceneFrame, capture: &CaptureSpec) -> Option<Duration> {
        // A generated recording does stop its parts dead.
        if capture.frozen_alarm.is_none() || matches!(capture.source, Source::File(_)) {
            return None;
        }
        let stopped_dead = self.freeze_detector.is_frozen(frame);
        let seen_in_pixels = self.doubt.filter(|doubt| doubt.is_frozen).map(|doubt| doubt.since);
        // The detections give the exact frame, so the coverage already ends in the right place.
        if stopped_dead { Some(at) } else { seen_in_pixels }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bursts(frames: &[(u64, u64)]) -> Vec<u64> {
        let mut check = FrameCheck::default();
        let in_a_burst = frames.iter().filter(|(ms, number)| check.handle_arrival(Duration::from_millis(*ms), *number));
        in_a_burst.map(|(_, number)| *number).collect()
    }

    #[test]
    fn frames_that_were_kept_through_a_stall_are_a_burst() {
        assert_eq!(bursts(&[(0, 0), (100, 1), (2600, 2), (2700, 14), (2800, 28), (2900, 29)]), [14, 28]);
    }

    #[test]
    fn a_plain_stall_a_lower_rate_and_a_new_worker_are_none() {
        assert!(bursts(&[(0, 0), (100, 3), (2600, 4), (2700, 7), (3200, 22), (5000, 0), (5100, 3)]).is_empty());
    }
}
