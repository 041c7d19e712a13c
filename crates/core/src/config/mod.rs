//! The configuration file.

pub mod camera;
pub mod http;
pub mod model;
pub mod mqtt;
pub mod power;
mod problems;
pub mod rules;

pub use problems::{Problems, Table};
