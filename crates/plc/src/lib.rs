//! Signals to and from the line: the handshake, Modbus and GPIO.
//!
//! Whatever decides is handed the time and does no I/O. Every time is a reading of `CLOCK_MONOTONIC`.

mod deadline;
pub mod handshake;
pub mod heartbeat;
pub mod io;
pub mod modbus;
