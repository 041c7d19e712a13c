//! `linewatch update`.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use linewatch_core::update::{Journal, MAX_SOURCE_BYTES, UpdateRequest, UpdateStage, is_bundle_url};
use serde::Serialize;

use crate::failure::Failure;
use crate::output;
use crate::services::update;

const POLL: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Use another tree in place of /
    #[arg(long, value_name = "DIR", default_value = "/", global = true, hide = true)]
    root: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Write a signed bundle to the other slot, and reboot into it on trial
    Install {
        /// The bundle: a file, or an HTTP or HTTPS URL
        source: String,
    },
    /// Reboot into the previous release
    Rollback,
    /// Print the latest steps of updates, one JSON line each
    Log,
    /// Print what the running model makes of the probe picture, for the health gate
    #[command(hide = true)]
    Fingerprint,
}

pub fn run(args: Args) -> Result<(), Failure> {
    match args.action {
        Action::Install { source } => follow(&args.root, &UpdateRequest::Install { source: locate(source)? }),
        Action::Rollback => follow(&args.root, &UpdateRequest::Rollback),
        Action::Log => Journal::read(&args.root).entries.iter().try_for_each(print),
        Action::Fingerprint => print(&update::fingerprint(&args.root)?),
    }
}

/// The updater has another working folder, so a file goes to it by its full path.
fn locate(source: String) -> Result<String, Failure> {
    if is_bundle_url(&source) {
        return Ok(source);
    }
    if source.contains("://") {
        let rule =
            format!("a bundle's URL must be HTTP or HTTPS, without spaces, and at most {MAX_SOURCE_BYTES} bytes");
        return Err(Failure::BadInput(rule));
    }
    let path = std::fs::canonicalize(&source).map_err(|error| Failure::BadInput(format!("{source}: {error}")))?;
    let text = path.to_str().filter(|_| path.is_file());
    text.map(str::to_owned).ok_or_else(|| Failure::BadInput(format!("{source} is not a file with a UTF-8 path")))
}

/// Prints the request's reports until the updater is done. Stopping this command does not stop the update.
fn follow(root: &Path, request: &UpdateRequest) -> Result<(), Failure> {
    let mut accepted = update::ask(root, request).map_err(Failure::failed)?.map_err(Failure::BadInput)?;
    accepted.connection.set_read_timeout(Some(POLL)).map_err(Failure::failed)?;
    let mut step = accepted.after_step;
    let mut outcome = Err(Failure::failed("the updater stopped without a result"));
    loop {
        let waited = accepted.connection.read(&mut [0]);
        let ended = !waited.is_err_and(|error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted));
        for entry in Journal::read(root).after(step) {
            print(&entry)?;
            step = entry.report.step;
            match (entry.report.stage, entry.report.reason.unwrap_or_default()) {
                (UpdateStage::Installed | UpdateStage::RollingBack, _) => outcome = Ok(()),
                (UpdateStage::Refused, reason) => outcome = Err(Failure::BadInput(reason)),
                (UpdateStage::Failed, reason) => outcome = Err(Failure::Failed(reason)),
                _ => {}
            }
        }
        if ended {
            return outcome;
        }
    }
}

fn print(value: &impl Serialize) -> Result<(), Failure> {
    output::print(format!("{}\n", serde_json::json!(value)))
}
