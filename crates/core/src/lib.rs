//! The vocabulary of Linewatch: frames, detections, events, health and configuration.

pub mod alarm;
pub mod board;
pub mod camera;
pub mod command;
pub mod config;
pub mod counts;
pub mod delivery;
pub mod detection;
pub mod detector;
pub mod durable;
pub mod event;
pub mod frame;
pub mod health;
pub mod power;
pub mod redact;
pub mod secret;
pub mod shape;
pub mod tags;
pub mod text;
pub mod tiling;
pub mod time;
pub mod track;
pub mod trial;
pub mod update;
