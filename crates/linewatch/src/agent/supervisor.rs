//! When to give up on a vision worker, and when to start the next. Pure.

use std::time::Duration;

/// A serving worker sends a heartbeat twice a second.
const SILENCE_LIMIT: Duration = Duration::from_secs(8);
/// A starting worker sends nothing, and may build an engine for an hour, but it must be seen to use the processor.
const IDLE_START_LIMIT: Duration = Duration::from_secs(60);
const START_LIMIT: Duration = Duration::from_secs(4 * 3600);
/// One tick counts for no more than this, so that the agent's own stall is not held against the worker.
const LONGEST_TICK: Duration = Duration::from_secs(1);

/// A worker that has served for this long has proved that the last fault is over.
pub const STEADY_AFTER: Duration = Duration::from_secs(60);
const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// What the kernel says of a worker that is not yet serving.
#[derive(Debug, Clone, Copy, Default)]
pub struct Activity {
    pub cpu_ticks: u64,
    pub is_stopped: bool,
}

/// Tells a slow worker from a hung one.
#[derive(Debug, Default)]
pub struct Vigil {
    silent_for: Duration,
    starting_for: Duration,
    cpu_ticks: u64,
}

impl Vigil {
    pub fn heartbeat(&mut self) {
        self.silent_for = Duration::ZERO;
    }

    /// Lets time pass. `starting` is `None` once the worker serves. Says what is wrong, if it is hung.
    pub fn tick(&mut self, elapsed: Duration, starting: Option<Activity>) -> Result<(), String> {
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
            Err(format!("showed no sign of life for {} s", limit.as_secs()))
        } else if self.starting_for > START_LIMIT {
            Err(format!("was still starting after {} hours", START_LIMIT.as_secs() / 3600))
        } else {
            Ok(())
        }
    }
}

/// Spaces out workers that die young.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// The wait before the next worker, when the last had served for `served`.
    pub fn after(&mut self, served: Duration) -> Duration {
        self.failures = if served >= STEADY_AFTER { 1 } else { self.failures.saturating_add(1) };
        self.delay()
    }

    pub fn is_at_its_longest(&self) -> bool {
        self.delay() == LONGEST_DELAY
    }

    fn delay(&self) -> Duration {
        FIRST_DELAY.saturating_mul(2u32.saturating_pow(self.failures.saturating_sub(1))).min(LONGEST_DELAY)
    }

    /// Whether workers have failed too often in a row for it to be chance.
    pub fn is_struggling(&self) -> bool {
        self.failures >= 3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn seconds_until_hung(mut activity: impl FnMut(u64) -> Option<Activity>) -> u64 {
        let mut vigil = Vigil::default();
        (1..).find(|&second| vigil.tick(SECOND, activity(second)).is_err()).unwrap()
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
        assert_eq!(Vigil::default().tick(SECOND * 600, None), Ok(()));
    }

    #[test]
    fn delays_grow_to_a_limit_and_start_afresh_after_a_steady_run() {
        let mut backoff = Backoff::default();
        let delays: Vec<_> = (0..100).map(|_| backoff.after(SECOND)).collect();
        assert!(delays.is_sorted());
        assert_eq!((delays[0], delays[99], backoff.is_struggling()), (FIRST_DELAY, LONGEST_DELAY, true));
        assert_eq!((backoff.after(STEADY_AFTER), backoff.is_struggling()), (FIRST_DELAY, false));
    }
}
