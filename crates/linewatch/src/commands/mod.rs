//! The subcommands, one module each, and what several of them share.

mod annotate;
pub mod bench;
pub mod check;
pub mod completions;
mod config_file;
pub mod dataset;
pub mod demo;
pub mod detect;
pub mod doctor;
pub mod fleet;
pub mod init;
pub mod manual;
pub mod modbus;
pub mod model;
mod model_args;
pub mod outputs;
pub mod record;
pub mod replay;
pub mod run;
pub mod self_test;
pub mod simulate;
pub mod size;
pub mod status;
pub mod teach;
mod tiling_args;
pub mod update;
pub mod worker;
