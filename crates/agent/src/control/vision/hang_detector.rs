//! Tells a slow vision worker from a hung one.

use std::time::Duration;

use crate::control::input::Activity;
use crate::error::WorkerFault;

/// A serving worker sends a heartbeat twice a second.
const SILENCE_LIMIT: Duration = Duration::from_secs(8);
/// A starting worker sends nothing, and may build an engine for an hour, but it must be seen to use the processor.
const IDLE_START_LIMIT: Duration = Duration::from_secs(60);
const START_LIMIT: Duration = Duration::from_secs(4 * 3600);
/// One tick counts for no more than this, so that the agent's own stall is not held against the worker.
const LONGEST_TICK: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct HangDetector {
    silent_for: Duration,
    starting_for: Duration,
    cpu_ticks: u64,
}

impl HangDetector {
    pub fn heartbeat(&mut self) {
        self.silent_for = Duration::ZERO;
    }

    /// Fails if the worker is hung. `starting` is `None` once it serves.
    pub fn tick(&mut self, elapsed: Duration, starting: Option<Activity>) -> Result<(), WorkerFault> {
        let elapsed = elapsed.min(LONGEST_TICK);
        self.silent_for += elapsed;
        let mut limit = SILENCE_LIMIT;
        if let Some(activity) = starting {
            self.starting_for += elapsed;
            if std::mem::replace(&mut self.cpu_ticks, activity.cpu_ticks) != activity.cpu_ticks {
                self.heartbeat();
            }
            if !activity.is_stopped {
                limit = IDLE_START_LIMIT;
            }
        }
        if self.silent_for > limit {
            Err(WorkerFault::Silent(limit))
        } else if self.starting_for > START_LIMIT {
            Err(WorkerFault::SlowStart(START_LIMIT))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn seconds_until_hung(mut activity: impl FnMut(u64) -> Option<Activity>) -> u64 {
        let mut detector = HangDetector::default();
        (1..).find(|&second| detector.tick(SECOND, activity(second)).is_err()).unwrap()
    }

    #[test]
    fn a_silent_or_stopped_worker_is_hung_but_a_long_engine_build_is_not() {
        assert_eq!(seconds_until_hung(|_| None), 9);
        assert_eq!(seconds_until_hung(|_| Some(Activity { cpu_ticks: 0, is_stopped: true })), 9);
        assert_eq!(seconds_until_hung(|_| Some(Activity::default())), 61);
        assert_eq!(seconds_until_hung(|cpu_ticks| Some(Activity { cpu_ticks, is_stopped: false })), 4 * 3600 + 1);
    }

    #[test]
    fn the_agents_own_stall_is_not_held_against_the_worker() {
        assert!(HangDetector::default().tick(SECOND * 600, None).is_ok());
    }
}
