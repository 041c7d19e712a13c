//! What an event needs to be placed in time when the wall clock cannot be trusted.

use std::sync::LazyLock;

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
    // SAFETY: `timex` is plain data, for which zero is valid, and with no mode set the call only writes to it.
    let (state, reading) = unsafe {
        let mut reading: libc::timex = std::mem::zeroed();
        (libc::adjtimex(&raw mut reading), reading)
    };
    // Not STA_UNSYNC, which chrony leaves set unless it is told to write the hardware clock.
    state >= 0 && reading.maxerror < UNKNOWN_ERROR_US
}
