//! The privileged governor and recovery daemon.

mod controls;
mod daemon;
mod ledger;
mod modes;
mod recover;
mod settings;
mod socket;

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
    BadInput(String),
    #[error("{0}")]
    Failed(String),
}

fn main() -> ExitCode {
    let args = Args::parse();
    start_logging();
    let outcome = match args.command {
        Some(Command::Update(args)) => linewatch_update::run(args).map_err(|error| Failure::Failed(error.to_string())),
        Some(Command::Provision(args)) => linewatch_provision::run(args).map_err(|error| match error {
            linewatch_provision::Error::Settings(_) => Failure::BadInput(error.to_string()),
            linewatch_provision::Error::File(..) => Failure::Failed(error.to_string()),
        }),
        None => watch(&args),
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {failure}");
    ExitCode::from(if matches!(failure, Failure::BadInput(_)) { 2 } else { 1 })
}

fn watch(args: &Args) -> Result<(), Failure> {
    let tree = Tree::open(&args.root).map_err(Failure::BadInput)?;
    if args.restore {
        let mut ledger = ledger::Ledger::open(&tree).map_err(Failure::Failed)?;
        return controls::restore_after_crash(&tree, &mut ledger).map_err(Failure::Failed);
    }
    let settings = settings::Settings::load(args.config.as_deref(), &tree).map_err(Failure::BadInput)?;
    daemon::run(tree, settings)
}

/// Under systemd each field of a log record becomes a journal field.
fn start_logging() {
    match std::env::var_os("JOURNAL_STREAM").and_then(|_| tracing_journald::layer().ok()) {
        Some(journal) => {
            tracing_subscriber::registry().with(journal.with_field_prefix(Some("LINEWATCH".into()))).init()
        }
        None => tracing_subscriber::fmt().with_ansi(false).with_writer(std::io::stderr).init(),
    }
}
