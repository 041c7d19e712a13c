//! The built-in scene and model, `linewatch demo`, the web page, and the pictures and clips that it shows.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

#[path = "../agent/plc/block.rs"]
#[allow(dead_code, reason = "the tests of the agent use the rest")]
mod block;
mod browser;
mod builtin;
mod command;
mod evidence;
mod export;
#[path = "../agent/history/filled.rs"]
mod filled;
#[path = "../models/teach/fixtures.rs"]
#[allow(dead_code, reason = "the tests of models use the rest")]
mod fixtures;
mod flashed;
mod load;
mod output;
mod page;
#[path = "../vision/rtsp_server.rs"]
#[allow(dead_code, reason = "the tests of vision use the rest")]
mod rtsp_server;
mod rules;
mod saving;
mod server;
mod setup;
mod shapes;
mod sign_in;
mod system;
mod turned;
mod views;
#[path = "../power/watchdog.rs"]
#[allow(dead_code, reason = "the tests of power use the rest")]
mod watchdog;
