//! Power, heat and recovery decisions. Everything here is handed the time and does no I/O.

mod share;

pub use share::{Demand, share};
