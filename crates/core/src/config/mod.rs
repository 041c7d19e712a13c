//! The configuration file.

pub mod camera;
pub mod http;
pub mod model;
pub mod mqtt;
pub mod power;
mod problems;
mod reader;
pub mod rules;

pub use problems::{Problems, Table};
pub use reader::{ConfigError, Mistake, decode_text, folder_of, load, nearest, parse, parse_and_check, read_text};
