//! Whether a frame shows the moment that its time says. A part must not be judged by a picture of an earlier one.

use std::time::Instant;

/// A camera that has sent this many different frames in a row has noise, so it cannot repeat one while it works.
const NEW_IN_A_ROW: u32 = 30;
/// A camera that has kept its interval this many times in a row streams. Any other may be silent between parts.
const STEADY_IN_A_ROW: u32 = 20;
/// A wait of more than this many of the usual intervals is a stall.
const STALL_INTERVALS: f64 = 3.0;
/// The usual interval is an average over about this many frames.
const SMOOTHING_FRAMES: f64 = 16.0;

/// Notices the first repeated frame of a camera whose frames never repeat.
#[derive(Debug, Default)]
pub(crate) struct RepeatCheck {
    new_in_a_row: u32,
}

impl RepeatCheck {
    pub fn is_frozen(&mut self, is_new: bool) -> bool {
        let has_noise = self.new_in_a_row == NEW_IN_A_ROW;
        if !has_noise {
            self.new_in_a_row = if is_new { self.new_in_a_row + 1 } else { 0 };
        }
        has_noise && !is_new
    }
}

/// Notices the frames that waited in a buffer. A source without timestamps of its own dates them by their arrival.
#[derive(Debug, Default)]
pub(crate) struct StallCheck {
    last_at: Option<Instant>,
    usual_s: Option<f64>,
    steady_in_a_row: u32,
    was_stall: bool,
    /// How many more frames the last stall can have held up.
    backlog: u32,
}

impl StallCheck {
    pub fn is_held_up(&mut self, captured_at: Instant) -> bool {
        let Some(last_at) = self.last_at.replace(captured_at) else { return false };
        let wait_s = captured_at.saturating_duration_since(last_at).as_secs_f64();
        let usual_s = self.usual_s.unwrap_or(wait_s);
        let is_stall = wait_s > STALL_INTERVALS * usual_s;
        // Two long waits in a row are a lower rate.
        let has_slowed = std::mem::replace(&mut self.was_stall, is_stall) && is_stall;
        let sample_s = wait_s.min(STALL_INTERVALS * usual_s);
        self.usual_s = Some(if has_slowed { wait_s } else { usual_s + (sample_s - usual_s) / SMOOTHING_FRAMES });
        if self.steady_in_a_row < STEADY_IN_A_ROW {
            let is_steady = (usual_s / 2.0..=usual_s * 2.0).contains(&wait_s);
            self.steady_in_a_row = if is_steady { self.steady_in_a_row + 1 } else { 0 };
        } else if is_stall {
            // The last frame of a burst is the present one.
            self.backlog = (wait_s / usual_s) as u32 - 1;
        } else if wait_s >= usual_s / 2.0 {
            self.backlog = 0;
        }
        let is_held_up = self.backlog > 0;
        self.backlog = self.backlog.saturating_sub(1);
        is_held_up
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Which of these waits end in a held-up frame, after a second at 25 frames a second.
    fn held_up(waits_ms: &[u64]) -> Vec<usize> {
        let mut check = StallCheck::default();
        let mut at = Instant::now();
        let mut is_held_up = |wait_ms| {
            at += Duration::from_millis(wait_ms);
            check.is_held_up(at)
        };
        assert!(!(0..25).any(|_| is_held_up(40)));
        (0..waits_ms.len()).filter(|&index| is_held_up(waits_ms[index])).collect()
    }

    #[test]
    fn a_burst_after_a_stall_is_held_up_until_it_reaches_the_present() {
        assert_eq!(held_up(&[210, 1, 1, 1, 1, 26, 40]), [0, 1, 2, 3]);
    }

    #[test]
    fn lost_frames_cost_one_more_a_lower_rate_two_and_jitter_none() {
        assert_eq!(held_up(&[5000, 40, 1, 79]), [0]);
        assert_eq!(held_up(&[1000; 6]), [0, 1]);
        assert!(held_up(&[100, 1, 19, 70, 10, 0, 80]).is_empty());
    }

    #[test]
    fn no_frame_is_held_up_if_frames_never_came_steadily() {
        let mut check = StallCheck::default();
        let mut at = Instant::now();
        for wait_ms in [300, 400, 9000, 250, 300, 2000].repeat(10) {
            at += Duration::from_millis(wait_ms);
            assert!(!check.is_held_up(at));
        }
    }

    #[test]
    fn a_repeat_is_a_freeze_only_from_a_camera_that_has_shown_noise() {
        let frozen = |new_frames: u32| {
            let mut check = RepeatCheck::default();
            assert!(!(0..new_frames).any(|_| check.is_frozen(true)));
            [false, false, true, false].map(|is_new| check.is_frozen(is_new))
        };
        assert_eq!(frozen(NEW_IN_A_ROW), [true, true, false, true]);
        assert_eq!(frozen(NEW_IN_A_ROW - 1), [false; 4]);
    }
}
