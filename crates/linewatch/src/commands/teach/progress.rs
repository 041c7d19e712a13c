//! Progress on standard error: one line that updates on a terminal, and a line now and then in a log.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use linewatch_teach::{Progress, Stage};

pub struct ProgressLine {
    is_terminal: bool,
    shown: Instant,
    /// The latest state, and whether a finished line has shown it.
    latest: String,
    is_ended: bool,
}

impl ProgressLine {
    pub fn new() -> Self {
        Self { is_terminal: io::stderr().is_terminal(), shown: Instant::now(), latest: String::new(), is_ended: true }
    }

    pub fn show_teaching(&mut self, Progress { stage, done, total }: Progress) {
        let what = match stage {
            Stage::Learning => "learning pictures",
            Stage::Choosing => "choosing patches",
            Stage::Scoring => "scoring pictures",
        };
        self.show(what, done, total);
    }

    pub fn show(&mut self, what: &str, done: usize, total: usize) {
        let text = format!("{what}: {done} of {total}");
        if text == self.latest {
            return;
        }
        self.latest = text;
        self.is_ended = false;
        if done == total {
            self.end();
        } else if self.shown.elapsed() > Duration::from_millis(if self.is_terminal { 100 } else { 3000 }) {
            self.print(if self.is_terminal { '\r' } else { '\n' });
        }
    }

    /// Leaves the latest state standing.
    pub fn end(&mut self) {
        if !self.is_ended {
            self.print('\n');
        }
    }

    fn print(&mut self, end: char) {
        // Nobody need be reading.
        let _ = write!(io::stderr(), "{}{end}", self.latest);
        self.shown = Instant::now();
        self.is_ended = end == '\n';
    }
}
