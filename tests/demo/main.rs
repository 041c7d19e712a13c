//! The built-in scene and model, `linewatch demo`, and the web page.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod browser;
mod builtin;
mod command;
mod output;
mod page;
mod server;
