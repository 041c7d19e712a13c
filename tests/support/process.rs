//! How a program ended, and what a running one has used.

use std::fs;
use std::process::{Command, Output};

use crate::files::skip;

/// Standard output, after a run that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// The one error, from its first word to the end of the log, of a run that must have ended with this status.
#[track_caller]
pub fn sole_error(output: &Output, status: i32) -> String {
    let log = format!("\n{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!((output.status.code(), log.matches("\nerror").count()), (Some(status), 1), "{log}");
    log.split_once("\nerror: ").unwrap().1.to_owned()
}

/// The interpreter in `LINEWATCH_TEST_PYTHON`, if it has `module`. Otherwise says that the test is skipped.
pub fn python_with(module: &str) -> Option<Command> {
    let has_module = |python: &_| {
        Command::new(python).args(["-c", &format!("import {module}")]).output().is_ok_and(|run| run.status.success())
    };
    let python = std::env::var_os("LINEWATCH_TEST_PYTHON").filter(has_module);
    if python.is_none() {
        skip(&format!("LINEWATCH_TEST_PYTHON names no Python that has {module}"));
    }
    python.map(Command::new)
}

/// The processor time that a process has used, in seconds.
pub fn cpu_s(pid: u32) -> f64 {
    const TICKS_PER_S: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_S
}

/// A number in the kernel's status of a process, such as `VmRSS` in KiB.
pub fn status_field(pid: u32, name: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.split_once(&format!("{name}:")).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}
