//! The frame path waits for nobody: tracking goes on through a stalled disk and a change of broker.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod belt;
mod broker_change;
mod snapshots;
mod stalled_disk;
