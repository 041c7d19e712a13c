//! The time, and what places an event when the wall clock cannot be trusted.

use std::sync::LazyLock;
use std::time::Duration;

use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::time::Timestamp;
pub use linewatch_worker::protocol::monotonic_now;

/// One moment by both clocks.
#[derive(Debug, Clone, Copy)]
pub struct Now {
    /// The monotonic clock, for intervals and deadlines.
    pub at: Duration,
    /// The wall clock, for what is published.
    pub time: Timestamp,
}

impl Now {
    pub(crate) fn read() -> Self {
        Self { at: monotonic_now(), time: Timestamp::now() }
    }

    /// The wall time of an earlier reading of the monotonic clock.
    pub(crate) fn time_of(self, earlier: Duration) -> Timestamp {
        Timestamp::from_unix_ms(self.time.unix_ms() - self.at.saturating_sub(earlier).as_millis() as i64)
    }

    /// An event of the whole node at this moment.
    pub(crate) fn event(self, kind: EventKind) -> NewEvent {
        NewEvent { time: self.time, camera: None, rule: None, kind }
    }
}

/// The kernel's identifier of this boot.
pub fn boot_id() -> &'static str {
    static ID: LazyLock<String> =
        LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());
    ID.trim()
}

/// Whether a time daemon is keeping the system clock right.
#[expect(unsafe_code, reason = "only adjtimex tells, and neither std nor rustix offers it")]
pub fn is_synchronised() -> bool {
    /// The kernel's error estimate grows by 0.5 ms a second without a daemon, and stops at this many microseconds.
    const UNKNOWN_ERROR_US: libc::c_long = 16_000_000;
    // SAFETY: `timex` is plain data, for which zero is valid.
    let mut reading: libc::timex = unsafe { std::mem::zeroed() };
    // SAFETY: with no mode set, the call only writes to `reading`.
    let state = unsafe { libc::adjtimex(&raw mut reading) };
    // Not STA_UNSYNC, which chrony leaves set unless it is told to write the hardware clock.
    state >= 0 && reading.maxerror < UNKNOWN_ERROR_US
}
