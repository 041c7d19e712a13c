//! What release 0.1.0 promised to the programs, files and state folders around it. See `0.1.0/README.md`.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod command_line;
mod configuration;
mod fixture;
mod library;
mod list;
mod outputs;
mod rollback;
mod schemas;
mod state;
