//! Notices the frames that a source has kept through a stall, and then delivers in a burst.
//!
//! A frame's time is when it was decoded, so in a burst objects seem to jump, and would be taken for their neighbours.

use std::time::Duration;

/// A shorter wait leaves too few frames behind to matter.
const STALL: Duration = Duration::from_secs(1);
/// How long after a stall a burst can last.
const CATCHING_UP: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct BurstDetector {
    /// The time of the last analysed frame, and its number in the source.
    last: Option<(Duration, u64)>,
    /// The last step outside a stall and its aftermath.
    usual: Option<Step>,
    watch_until: Duration,
}

/// From one analysed frame to the next.
#[derive(Debug, Clone, Copy)]
struct Step {
    frames: u64,
    fps: f64,
}

impl BurstDetector {
    /// Whether the source has run far too fast since the last analysed frame.
    pub fn is_in_a_burst(&mut self, at: Duration, number: u64) -> bool {
        let Some((last_at, last_number)) = self.last.replace((at, number)) else { return false };
        let wait = at.saturating_sub(last_at);
        let frames = number.saturating_sub(last_number);
        let step = Step { frames, fps: frames as f64 / wait.as_secs_f64() };
        if wait >= STALL {
            self.watch_until = at + CATCHING_UP;
        } else if at < self.watch_until {
            return self.usual.is_some_and(|usual| step.frames > 2 * usual.frames && step.fps > 2.0 * usual.fps);
        } else if frames > 0 {
            self.usual = Some(step);
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bursts(frames: &[(u64, u64)]) -> Vec<u64> {
        let mut detector = BurstDetector::default();
        let in_a_burst =
            frames.iter().filter(|(ms, number)| detector.is_in_a_burst(Duration::from_millis(*ms), *number));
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
