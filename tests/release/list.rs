//! Lists of what the release offered, one entry to a line. Today's may have more entries, but none fewer.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{env, fs};

use linewatch_tests::wait;

use crate::fixture;

pub type Entries = BTreeSet<String>;

fn file(name: &str) -> PathBuf {
    fixture::folder().join(format!("lists/{name}.txt"))
}

fn missing(name: &str, today: &Entries) -> Vec<String> {
    if env::var_os("LINEWATCH_RECORD_RELEASE").is_some() && !file(name).exists() {
        fs::write(file(name), today.iter().map(|entry| format!("{entry}\n")).collect::<String>()).unwrap();
    }
    let released = fs::read_to_string(file(name)).unwrap();
    assert!(!released.is_empty(), "the list of {name} is empty");
    released.lines().filter(|entry| !today.contains(*entry)).map(String::from).collect()
}

/// Fails unless `today` has every entry of the list.
#[track_caller]
pub fn assert_kept(name: &str, today: &Entries) {
    let missing = missing(name, today);
    assert!(missing.is_empty(), "release 0.1.0 had these {name}, which are gone:\n{}", missing.join("\n"));
}

/// Like [`assert_kept`], for what a running node may not have shown yet.
#[track_caller]
pub fn wait_until_kept(name: &str, mut observe: impl FnMut() -> Entries) {
    let mut today = Entries::new();
    wait::poll(|| {
        today.extend(observe());
        missing(name, &today).is_empty().then_some(())
    });
    assert_kept(name, &today);
}
