//! Progress on standard error: one line that updates on a terminal, and a line now and then in a log.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const TERMINAL_INTERVAL: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(3);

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

    pub fn show(&mut self, what: &str, done: usize, total: usize) {
        self.show_text(format!("{what}: {done} of {total}"), done == total);
    }

    pub fn show_text(&mut self, text: String, is_last: bool) {
        let is_due = self.shown.elapsed() > if self.is_terminal { TERMINAL_INTERVAL } else { LOG_INTERVAL };
        let is_new = text != self.latest;
        if is_new {
            self.latest = text;
            self.is_ended = false;
        }
        if is_last {
            self.end();
        } else if is_new && is_due {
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
