//! End-to-end tests of delivery, connections, commands, Sparkplug and the fleet, against a real Mosquitto.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod commands;
mod connections;
mod dashboards;
mod delivery;
mod disk;
mod fleet;
mod judging;
mod models;
mod periods;
mod poor_links;
mod revisions;
mod rig;
mod rollouts;
mod sparkplug;
mod tls;
