//! Commands that need no appliance, with nobody reading their results.

use std::process::Command;

use linewatch_tests::files;
use tempfile::TempDir;

const CONFIG: &str = "[node]\nstate_dir = '.'\n[model]\npath = 'builtin:conveyor'\n";

#[test]
fn a_closed_pipe_changes_no_exit_status() {
    let commands: [&[&str]; 10] = [
        &["init", "--root", "."],
        &["doctor", "--config", "own.toml"],
        &["self-test", "--device", "cpu"],
        &["detect", "--model", "builtin:conveyor", "--device", "cpu", "--frames", "0", "builtin:conveyor"],
        &["status"],
        &["size"],
        &["size", "--cameras", "8", "--fps", "30", "--latency-ms", "2"],
        &["check", "--schema"],
        &["model", "inspect", "builtin:conveyor"],
        &["completions", "bash"],
    ];
    for arguments in commands {
        let [read, unread] = [false, true].map(|is_closed| {
            let folder = TempDir::new().unwrap();
            std::fs::write(folder.path().join("own.toml"), CONFIG).unwrap();
            let mut command = Command::new(files::program("linewatch"));
            command.args(arguments).current_dir(&folder).env("XDG_CACHE_HOME", folder.path());
            if is_closed {
                let (reader, writer) = std::io::pipe().unwrap();
                drop(reader);
                command.stdout(writer.try_clone().unwrap()).stderr(writer);
            }
            command.output().unwrap()
        });
        assert!(!read.stdout.is_empty() || read.status.code() == Some(2) && arguments == ["size"], "{read:?}");
        assert_eq!(unread.status, read.status, "{arguments:?}: {unread:?}");
    }
}
