//! The time for which a camera was not watched at all, which only the wall clock can measure.
//!
//! A board without a battery starts in 1970, or at the last time that it saved. The gap is then reported as far as it
//! is known, and the rest follows when the clock is set.

use std::time::Duration;

use linewatch_core::time::Timestamp;

use crate::clock::Now;

/// A smaller step is a correction of drift.
const LEAST_STEP_MS: i64 = 2000;

/// How far an earlier run, or an earlier configuration, had accounted for a camera.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Downtime {
    /// The last moment that was accounted for.
    pub since: Timestamp,
    /// Why the camera has not been watched since.
    pub reason: &'static str,
}

impl Downtime {
    /// The earliest that it can be now, if this process took over at the monotonic time `began`.
    pub(super) fn end(self, began: Duration, now: Now) -> Timestamp {
        let running_ms = now.at.saturating_sub(began).as_millis() as i64;
        if now.time < self.since { Timestamp::from_unix_ms(self.since.unix_ms() + running_ms) } else { now.time }
    }
}

/// A downtime that has been reported up to `to`, by a clock that may have been behind.
#[derive(Debug, Clone, Copy)]
pub struct ReportedDowntime {
    pub to: Timestamp,
    /// When it was reported, on the monotonic clock.
    pub at: Duration,
    pub reason: &'static str,
}

impl ReportedDowntime {
    /// When it really ended, if the clock now shows that this was later.
    pub fn corrected_end(self, now: Now) -> Option<Timestamp> {
        Some(now.time_of(self.at)).filter(|end| end.unix_ms() - self.to.unix_ms() >= LEAST_STEP_MS)
    }
}
