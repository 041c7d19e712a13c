//! Reloads, trials and supervision, on a clock that the tests move.

mod changes;
mod clips;
mod collecting;
mod coverage;
mod frames;
mod inspections;
mod judging;
mod properties;
mod reloads;
mod rig;
