//! Models through the command line: real ones against their expected detections, bad ones, and fetching.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod bad_models;
mod expected;
mod inspect;
mod pull;
mod speed;

use std::path::Path;
use std::process::{Command, Output};

use linewatch_tests::files::program;

/// The program, working and caching in `folder`.
fn linewatch(folder: &Path) -> Command {
    let mut command = Command::new(program("linewatch"));
    command.current_dir(folder).env("XDG_CACHE_HOME", folder);
    command
}

/// Standard output, after a run that must succeed.
#[track_caller]
fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Checks for one error that holds all of `words`, and nothing on standard output.
#[track_caller]
fn assert_fails(command: &mut Command, status: i32, words: &[&str]) {
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    let errors: Vec<_> = log.lines().filter(|line| line.starts_with("error")).collect();
    assert_eq!((output.status.code(), errors.len(), output.stdout.len()), (Some(status), 1, 0), "{log}");
    assert!(words.iter().all(|word| errors[0].contains(word)), "{log}");
}
