//! The privileged governor and recovery daemon.

mod controls;
mod daemon;
mod ledger;
mod settings;
mod socket;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use linewatch_platform::Tree;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Holds a Linewatch appliance within its limits of power and heat, and restarts what has stopped making progress.
#[derive(Debug, Parser)]
#[command(name = "linewatch-watchdog", version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Args {
    /// The watchdog's own file of ceilings and permissions [default: ROOT/etc/linewatch/watchdog.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read, set and run only what is under this folder
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Put back any caps that a watchdog left behind when it died, and exit
    #[arg(long)]
    restore: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Install updates and judge them (run by the image's units)
    Update(linewatch_update::Args),
    /// Apply the site's settings at boot (run by the image's units)
    Provision(linewatch_provision::Args),
}

/// Why the watchdog cannot run.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Root(String),
    #[error(transparent)]
    Settings(#[from] settings::SettingsError),
    /// The settings ask for limits that the board cannot hold.
    #[error("{0}")]
    Limits(String),
    #[error(transparent)]
    Ledger(#[from] ledger::LedgerError),
    #[error(transparent)]
    Restore(#[from] controls::ControlError),
    #[error("cannot catch signals: {0}")]
    Signals(std::io::Error),
    #[error("cannot listen on the watchdog's socket: {0}")]
    Socket(std::io::Error),
    #[error(transparent)]
    Update(linewatch_update::Error),
    #[error(transparent)]
    Provision(linewatch_provision::Error),
}

impl Failure {
    fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::Root(_)
                | Self::Settings(_)
                | Self::Limits(_)
                | Self::Provision(linewatch_provision::Error::Settings(_))
        )
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    start_logging();
    let outcome = match args.command {
        Some(Command::Update(args)) => linewatch_update::run(args).map_err(Failure::Update),
        Some(Command::Provision(args)) => linewatch_provision::run(args).map_err(Failure::Provision),
        None => watch(&args),
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    // The exit status must hold even if nobody reads standard error.
    let _ = writeln!(std::io::stderr(), "error: {failure}");
    ExitCode::from(if failure.is_bad_input() { 2 } else { 1 })
}

fn watch(args: &Args) -> Result<(), Failure> {
    let tree = Tree::open(&args.root).map_err(Failure::Root)?;
    if args.restore {
        let mut ledger = ledger::Ledger::open(&tree)?;
        return Ok(controls::restore_after_crash(&tree, &mut ledger)?);
    }
    let settings = settings::Settings::load(args.config.as_deref(), &tree)?;
    daemon::run(tree, settings)
}

/// Under systemd each field of a log record becomes a journal field.
fn start_logging() {
    match std::env::var_os("JOURNAL_STREAM").and_then(|_| tracing_journald::layer().ok()) {
        Some(journal) => {
            tracing_subscriber::registry().with(journal.with_field_prefix(Some("LINEWATCH".into()))).init()
        }
        // Otherwise a closed standard error would be reported on standard error, which panics.
        None => {
            tracing_subscriber::fmt().with_ansi(false).with_writer(std::io::stderr).log_internal_errors(false).init()
        }
    }
}
