//! Configurations on the built-in scene, and ways to run them.

use std::process::{Command, Output};
use std::time::Duration;

use linewatch_core::time::Timestamp;
pub use linewatch_tests::cell::{Cell, CellOptions, mentions, time};
use linewatch_tests::process::sole_error;
use linewatch_tests::{appliance, files};
use tempfile::TempDir;

pub const MODEL: &str = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n";
pub const GATE: &str = "[[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\n";

/// A camera on the built-in scene. It has no floor, which a loaded machine might miss.
pub fn belt(name: &str) -> String {
    format!("[[camera]]\nname = '{name}'\nsource = 'builtin:conveyor'\nfps = 10\nmin_fps = 0\n")
}

pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::from_millis((later.unix_ms() - earlier.unix_ms()).try_into().unwrap())
}

/// Runs a subcommand on a configuration to its end.
pub fn linewatch(arguments: &[&str], config: &str) -> Output {
    let dir = TempDir::new().unwrap();
    let mut command = Command::new(files::program("linewatch"));
    command.args(arguments).arg("--config").arg(appliance::write_config(dir.path(), config));
    command.env("XDG_CACHE_HOME", dir.path()).output().unwrap()
}

/// The one message with which bad input was refused.
#[track_caller]
pub fn refusal(output: &Output) -> String {
    sole_error(output, 2)
}
