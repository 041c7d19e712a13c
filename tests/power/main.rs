//! The board's readings, the watchdog and the governor, on synthetic trees and a simulated board.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod appliance;
mod card;
mod governing;
mod modes;
mod recovery;
mod simulate;
mod status;
mod units;
mod watchdog;
