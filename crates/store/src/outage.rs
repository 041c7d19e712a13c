//! A run of failed reads or writes, and when to try again.

use std::time::{Duration, Instant};

use crate::disk::Fault;

const FIRST_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(60);

/// After this many failures, which take half a minute, an error is no longer taken to be passing.
const LASTING_FAILURES: u32 = 6;

pub struct Outage {
    /// That of the latest failure.
    pub fault: Fault,
    pub failures: u32,
    retry_at: Instant,
}

impl Outage {
    /// Adds a failure to the run so far.
    pub fn after(earlier: Option<Self>, fault: Fault) -> Self {
        let before = earlier.map_or(0, |outage| outage.failures);
        let delay = FIRST_DELAY.saturating_mul(2u32.saturating_pow(before)).min(MAX_DELAY);
        Self { fault, failures: before + 1, retry_at: Instant::now() + delay }
    }

    pub fn is_retry_due(&self) -> bool {
        Instant::now() >= self.retry_at
    }

    pub fn retry_now(&mut self) {
        self.retry_at = Instant::now();
    }

    /// Whether the file may have blocks that will never be read again.
    pub fn suggests_bad_blocks(&self) -> bool {
        self.failures >= LASTING_FAILURES && self.fault.is_device_error()
    }
}
