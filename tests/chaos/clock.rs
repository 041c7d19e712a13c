//! The node's wall clock, which can be put back to 1970, and the test's own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use linewatch_core::time::Timestamp;
use linewatch_tests::cell::time;
use linewatch_tests::process::succeed;
use serde_json::Value;

const DAY_S: i64 = 86_400;

/// Seconds since 1970, by the right clock.
pub fn now_s() -> f64 {
    Timestamp::now().unix_ms() as f64 / 1000.0
}

pub struct NodeClock {
    pub library: PathBuf,
    pub flag: PathBuf,
    behind_s: i64,
}

impl NodeClock {
    pub fn new(dir: &Path) -> Self {
        let behind_s = now_s() as i64 - DAY_S;
        fs::write(dir.join("clock.c"), include_str!("clock.c")).unwrap();
        let define = format!("-DBEHIND_S={behind_s}");
        succeed(Command::new("cc").args(["-shared", "-fPIC", &define, "-o", "clock.so", "clock.c"]).current_dir(dir));
        Self { library: dir.join("clock.so"), flag: dir.join("clock-behind"), behind_s }
    }

    pub fn put_back(&self) {
        fs::write(&self.flag, "").unwrap();
    }

    pub fn set_right(&self) {
        fs::remove_file(&self.flag).unwrap();
    }

    /// A time that the node has published, in seconds by the right clock.
    pub fn true_s(&self, published: &Value) -> f64 {
        let seconds = time(published).unix_ms() as f64 / 1000.0;
        if seconds < 2.0 * DAY_S as f64 { seconds + self.behind_s as f64 } else { seconds }
    }
}
