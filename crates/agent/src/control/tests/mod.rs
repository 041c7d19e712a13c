//! Reloads, trials and supervision, on a clock that the tests move.

mod changes;
mod coverage;
mod frames;
mod properties;
mod reloads;
mod rig;
