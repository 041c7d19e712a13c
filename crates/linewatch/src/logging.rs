//! Where logs go: to the journal, with their fields, under systemd, and otherwise to standard error.

use std::io::{self, IsTerminal};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// `LINEWATCH_LOG` sets the level: `error`, `warn`, `info` or `debug`.
pub fn start() {
    let level = std::env::var("LINEWATCH_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::INFO);
    let journal = stderr_is_the_journal().then(tracing_journald::layer).and_then(Result::ok);
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let plain = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(colour).with_target(false);
    // Otherwise a closed standard error would be reported on standard error, which panics.
    let plain = journal.is_none().then_some(plain.log_internal_errors(false));
    tracing_subscriber::registry().with(journal).with(plain).with(level).init();
}

/// The variable is inherited by whatever a service starts, so it is believed only if it names our own stream.
fn stderr_is_the_journal() -> bool {
    let ours = rustix::fs::fstat(io::stderr()).map(|stream| format!("{}:{}", stream.st_dev, stream.st_ino));
    ours.is_ok_and(|ours| std::env::var("JOURNAL_STREAM") == Ok(ours))
}
