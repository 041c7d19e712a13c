//! `linewatch doctor`: tries everything that the appliance needs, and says how to fix what fails.

mod configured;
mod finding;
mod installed;
mod machine;

use std::path::{Path, PathBuf};

use linewatch_core::config::Config;
use linewatch_platform::{Sensors, Tree};

use self::finding::{Finding, Severity};
use super::config_file;
use crate::failure::Failure;
use crate::{output, support_archive};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The configuration [default: ./linewatch.toml or /etc/linewatch/linewatch.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Also write a tar archive for support, which holds no password or key
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "linewatch-support.tar")]
    bundle: Option<PathBuf>,
    /// Check only the machine and this state folder, and leave alone what a running service has open
    #[arg(long, value_name = "STATE_DIR", hide = true, conflicts_with = "config")]
    machine_only: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let file = config_file::find(args.config);
    let loaded = file.as_deref().map(config_file::load);
    let mut findings = vec![machine::gpu(), installed::plugins()];
    findings.extend(installed::drivers());
    findings.push(machine::clock());
    match &args.machine_only {
        Some(state_dir) => findings.push(machine::state_dir(state_dir)),
        None => findings.extend(check_configuration(loaded.as_ref())),
    }
    let report: String = findings.iter().map(|finding| format!("{finding}\n")).collect();
    let json = || format!("{}\n", serde_json::json!(findings));
    output::print(if args.json { json() } else { report.clone() })?;

    if let Some(archive) = args.bundle {
        let config = loaded.and_then(Result::ok);
        let board =
            Sensors::open(&Tree::open(Path::new("/")).map_err(Failure::Failed)?, Path::new("/")).latest().clone();
        let files = vec![("doctor.txt", report), ("board.json", format!("{:#}\n", serde_json::json!(board)))];
        let written = support_archive::pack(config.as_ref(), files).and_then(|it| std::fs::write(&archive, it));
        written.map_err(|error| Failure::bad_input(format!("cannot write {}: {error}", archive.display())))?;
        tracing::info!("wrote {}", archive.display());
    }
    match findings.iter().filter(|finding| finding.severity == Severity::Fail).count() {
        0 => Ok(()),
        failed => Err(Failure::failed(format!("{failed} of {} checks failed", findings.len()))),
    }
}

/// Checks all that the configuration names, if there is a valid one.
fn check_configuration(config: Option<&Result<Config, Failure>>) -> Vec<Finding> {
    let mut findings = Vec::new();
    match config {
        None => findings.push(Finding::warn("configuration", "none was found", "write one with `linewatch init`")),
        Some(Err(error)) => findings.push(Finding::fail("configuration", error, "correct the file")),
        Some(Ok(config)) => {
            findings.push(configured::settings(config));
            findings.push(machine::state_dir(&config.node.state_dir));
            findings.push(configured::model(config));
            findings.extend(configured::model_warnings(config));
            findings.extend(configured::demo_model(config));
            findings.extend(configured::cameras(config));
            findings.extend(configured::brokers(config));
        }
    }
    findings
}
