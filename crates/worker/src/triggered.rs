//! One camera's triggers, and the frames that have been set aside for them.

use std::collections::VecDeque;
use std::time::Duration;

use crate::protocol::Window;

/// These frames are their decoder's buffers. An engine that is further behind than this misses its deadlines anyway.
const MAX_FRAMES: usize = 3;

pub(crate) struct TriggeredFrames<T> {
    /// The triggers that have no frame yet. The agent bounds how many wait at once.
    windows: Vec<Window>,
    /// With their capture times, the oldest first. A newer frame never replaces one of these.
    frames: VecDeque<(Duration, T)>,
}

impl<T> Default for TriggeredFrames<T> {
    fn default() -> Self {
        Self { windows: Vec::new(), frames: VecDeque::new() }
    }
}

impl<T> TriggeredFrames<T> {
    pub fn add(&mut self, window: Window, now: Duration) {
        self.windows.retain(|earlier| now <= earlier.until);
        self.windows.push(window);
    }

    /// Whether a trigger waits for such a frame, and there is room for it.
    pub fn wants(&self, captured_at: Duration, now: Duration) -> bool {
        let is_open = |window: &Window| window.from <= captured_at && now <= window.until;
        self.frames.len() < MAX_FRAMES && self.windows.iter().any(is_open)
    }

    /// Takes a frame that it wants. One frame serves every trigger before it.
    pub fn push(&mut self, captured_at: Duration, frame: T) {
        self.windows.retain(|window| captured_at < window.from);
        self.frames.push_back((captured_at, frame));
    }

    pub fn pop(&mut self) -> Option<T> {
        self.frames.pop_front().map(|(_, frame)| frame)
    }

    pub fn oldest_at(&self) -> Option<Duration> {
        self.frames.front().map(|(captured_at, _)| *captured_at)
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frames that are set aside while the engine takes none. Frames come every 10 ms, and each 5 ms late.
    fn set_aside(windows: &[(u64, u64)]) -> Vec<u64> {
        let ms = Duration::from_millis;
        let mut triggered = TriggeredFrames::default();
        for &(from, until) in windows {
            triggered.add(Window { from: ms(from), until: ms(until) }, Duration::ZERO);
        }
        for captured in (0..200).step_by(10) {
            if triggered.wants(ms(captured), ms(captured + 5)) {
                triggered.push(ms(captured), captured);
            }
        }
        std::iter::from_fn(|| triggered.pop()).collect()
    }

    #[test]
    fn only_the_first_frame_captured_after_each_trigger_is_set_aside() {
        assert_eq!(set_aside(&[(12, 200), (13, 200), (20, 200), (61, 200)]), [20, 70]);
    }

    #[test]
    fn a_frame_past_the_deadline_or_the_limit_is_not() {
        assert_eq!(set_aside(&[(12, 24), (31, 200), (41, 200), (51, 200), (61, 200)]), [40, 50, 60]);
    }
}
