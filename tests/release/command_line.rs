//! Commands, flags, and their defaults, choices and environment variables, as the help gives them.

use std::process::Command;

use linewatch_tests::files;
use linewatch_tests::process::succeed;

use crate::list::{self, Entries};

/// Adds the entries of a command, given as its words, and of those under it.
fn describe(command: &str, entries: &mut Entries) {
    let mut words = command.split(' ');
    let help = succeed(Command::new(files::program(words.next().unwrap())).args(words).arg("-h"));
    entries.insert(command.into());
    let mut heading = "";
    for line in help.lines() {
        let Some(item) = line.strip_prefix("  ") else {
            heading = line;
            continue;
        };
        let (names, about) = item.trim().split_once("  ").unwrap_or((item.trim(), ""));
        match heading {
            "Commands:" if names != "help" => describe(&format!("{command} {names}"), entries),
            _ if names.starts_with('-') => describe_flag(command, names, about, entries),
            _ => {}
        }
    }
}

fn describe_flag(command: &str, names: &str, about: &str, entries: &mut Entries) {
    let value = if names.contains('<') { " VALUE" } else { "" };
    for flag in names.split([' ', ',']).filter(|word| word.starts_with('-') && !["-h", "--help"].contains(word)) {
        entries.insert(format!("{command} {flag}{value}"));
        for note in ["default", "env", "possible values"] {
            let Some((_, rest)) = about.split_once(&format!("[{note}: ")) else { continue };
            // A default in several words is a description, which may be reworded.
            let values = rest.split(']').next().unwrap().split(", ").filter(|value| !value.contains(' '));
            entries.extend(values.map(|value| format!("{command} {flag} {note}: {value}")));
        }
    }
}

#[test]
fn every_command_and_flag_is_kept() {
    let mut entries = Entries::new();
    describe("linewatch", &mut entries);
    describe("linewatch-watchdog", &mut entries);
    list::assert_kept("commands", &entries);
}
