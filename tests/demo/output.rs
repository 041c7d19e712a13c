//! Commands that need no appliance, with nobody reading their results.

use std::process::Command;

use linewatch_tests::files;
use tempfile::TempDir;

#[test]
fn a_closed_pipe_changes_no_exit_status() {
    let commands: [&[&str]; 6] = [
        &["init", "--root", "."],
        &["doctor"],
        &["self-test", "--device", "cpu"],
        &["detect", "--model", "builtin:conveyor", "--device", "cpu", "--frames", "0", "builtin:conveyor"],
        &["status"],
        &["completions", "bash"],
    ];
    for arguments in commands {
        let [read, unread] = [false, true].map(|is_closed| {
            let folder = TempDir::new().unwrap();
            let mut command = Command::new(files::program("linewatch"));
            command.args(arguments).current_dir(&folder);
            if is_closed {
                let (reader, writer) = std::io::pipe().unwrap();
                drop(reader);
                command.stdout(writer);
            }
            command.output().unwrap()
        });
        assert!(!read.stdout.is_empty(), "{arguments:?}: {read:?}");
        assert_eq!(unread.status, read.status, "{arguments:?}: {unread:?}");
    }
}
