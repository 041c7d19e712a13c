//! Models through the command line: real ones against their expected detections, bad ones, and fetching.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod bad_models;
mod eval;
mod expected;
mod inspect;
mod pull;
mod quantize;
mod shapes;
mod speed;
mod teach;
mod warnings;

use std::path::Path;
use std::process::Command;

use linewatch_tests::files::program;
use linewatch_tests::process::{sole_error, succeed};

/// The program, working and caching in `folder`.
fn linewatch(folder: &Path) -> Command {
    let mut command = Command::new(program("linewatch"));
    command.current_dir(folder).env("XDG_CACHE_HOME", folder);
    command
}

/// Checks for one error that holds all of `words`, and nothing on standard output.
#[track_caller]
fn assert_fails(command: &mut Command, status: i32, words: &[&str]) {
    let output = command.output().unwrap();
    let error = sole_error(&output, status);
    let line = error.lines().next().unwrap();
    assert!(output.stdout.is_empty() && words.iter().all(|word| line.contains(word)), "{output:?}");
}
