//! The sign of life that each side gives the other.

use std::time::Duration;

/// Counts one side's beats, and says whether they still come.
#[derive(Debug, Default)]
pub struct Heartbeat {
    count: u16,
    last: Option<Duration>,
}

impl Heartbeat {
    /// Notes a beat.
    pub fn beat(&mut self, now: Duration) {
        self.count = self.count.wrapping_add(1);
        self.last = Some(now);
    }

    /// The beats so far. It wraps.
    pub fn count(&self) -> u16 {
        self.count
    }

    /// Whether there has been a beat within `timeout`.
    pub fn is_alive(&self, now: Duration, timeout: Duration) -> bool {
        self.last.is_some_and(|last| now < last + timeout)
    }
}
