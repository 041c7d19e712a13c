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
    /// The last step outside a stall and its aftermath.
    usual: Option<Step>,
    watch_until: Duration,
}

/// From one analysed frame to the next.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub wait: Duration,
    /// How far the source has gone on.
    pub frames: u64,
}

impl Step {
    fn fps(self) -> f64 {
        self.frames as f64 / self.wait.as_secs_f64()
    }
}

impl BurstDetector {
    /// Whether the source has run far too fast in the step that ends at `at`.
    pub fn is_in_a_burst(&mut self, at: Duration, step: Step) -> bool {
        if step.wait >= STALL {
            self.watch_until = at + CATCHING_UP;
        } else if at < self.watch_until {
            return self.usual.is_some_and(|usual| step.frames > 2 * usual.frames && step.fps() > 2.0 * usual.fps());
        } else if step.frames > 0 {
            self.usual = Some(step);
        }
        false
    }
}
