//! End-to-end tests of `run`, `replay` and `check`.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod alarms;
mod annotate;
mod cell;
mod check;
mod commissioning;
mod counting;
mod history;
mod inspections;
mod package;
mod plc;
mod reload;
mod running;
mod several_models;
mod shapes;
mod still;
mod worker;
