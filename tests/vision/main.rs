//! Capture and the vision worker, through the built program.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod annotate;
mod blind;
mod boxes;
mod detect;
mod formats;
mod frames;
mod gige;
mod gpu;
mod recording;
mod rtsp;
mod rtsp_server;
mod scheduler;
mod soak;
mod tiles;
mod worker;
