//! The real governor and scheduler against a model of a board's power and heat.

mod plant;
mod run;
mod scenario;

pub use plant::{ClockShares, Constants, Environment, Hardware, Plant};
pub use run::{Outcome, Point, Policy, Simulation};
pub use scenario::Scenario;

/// The former name of [`Environment`].
#[deprecated(note = "renamed to `Environment`")]
pub type Weather = Environment;

/// The former name of [`ClockShares`].
#[deprecated(note = "renamed to `ClockShares`")]
pub type Setting = ClockShares;

/// The former name of [`Simulation`].
#[deprecated(note = "renamed to `Simulation`")]
pub type Trial<'a> = Simulation<'a>;
