//! Power, heat and recovery decisions. Everything here is handed the time and does no I/O.

mod ceilings;
mod clocks;
mod faults;
mod governor;
mod recovery;
mod share;
pub mod simulation;
mod thermal;
mod workload;

pub use faults::FaultDebouncer;
pub use governor::{Change, Decision, Governor, Limits, Readings, TICK};
pub use recovery::{Progress, Recovery, RecoveryAction, Stall};
pub use share::{Demand, essential_fps, share};

/// The former name of [`FaultDebouncer`].
#[deprecated(note = "renamed to `FaultDebouncer`")]
pub type Faults = FaultDebouncer;

/// The former name of [`Progress`].
#[deprecated(note = "renamed to `Progress`")]
pub type Evidence = Progress;

/// The former name of [`Stall`].
#[deprecated(note = "renamed to `Stall`")]
pub type Fault = Stall;

/// The former name of [`RecoveryAction`].
#[deprecated(note = "renamed to `RecoveryAction`")]
pub type Action = RecoveryAction;

/// Moves `value` toward `target` as a first-order lag would in `dt_s`.
fn low_pass(value: &mut f64, target: f64, dt_s: f64, time_constant_s: f64) {
    *value += (target - *value) * dt_s / (time_constant_s + dt_s);
}

/// How long a condition has held without a break.
#[derive(Debug, Default)]
struct Streak(f64);

impl Streak {
    fn seconds(&mut self, holds: bool, dt_s: f64) -> f64 {
        self.0 = if holds { self.0 + dt_s } else { 0.0 };
        self.0
    }
}
