//! When to start the next vision worker.

use std::time::Duration;

/// A worker that has served for this long has proved that the last fault is over.
pub const STEADY_AFTER: Duration = Duration::from_secs(60);
const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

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

    pub fn at_max_backoff(&self) -> bool {
        self.delay() == LONGEST_DELAY
    }

    fn delay(&self) -> Duration {
        FIRST_DELAY.saturating_mul(2u32.saturating_pow(self.failures.saturating_sub(1))).min(LONGEST_DELAY)
    }

    /// Whether workers have failed too often in a row for it to be chance.
    pub fn keeps_failing(&self) -> bool {
        self.failures >= 3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn delays_grow_to_a_limit_and_start_afresh_after_a_steady_run() {
        let mut backoff = Backoff::default();
        let delays: Vec<_> = (0..100).map(|_| backoff.after(SECOND)).collect();
        assert!(delays.is_sorted());
        assert_eq!((delays[0], delays[99], backoff.keeps_failing()), (FIRST_DELAY, LONGEST_DELAY, true));
        assert_eq!((backoff.after(STEADY_AFTER), backoff.keeps_failing()), (FIRST_DELAY, false));
    }
}
