//! What the end-to-end tests share: the built programs, the outside data, and servers on loopback.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

pub mod appliance;
pub mod backlog;
pub mod cell;
pub mod disk;
pub mod files;
pub mod http;
pub mod jetson;
pub mod mjpeg;
pub mod mosquitto;
pub mod process;
pub mod proxy;
pub mod wait;
