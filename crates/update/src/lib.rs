//! A/B updates through RAUC. Everything here runs as root, in short processes that systemd and RAUC start.
//!
//! ```text
//!  request ─► serve ─► rauc install ─► pre-install ─► (write the slot) ─► stage-capsule ─► post-install ─► reboot
//!                                      records what works                                  begins the trial
//!  every boot ─► gate ─┬─ no trial: mark this slot good
//!                      ├─ on trial: mark it good once it does what the old one did, or go back
//!                      └─ a trial that this slot is not part of: report the rollback
//! ```
//!
//! The checks are in RAUC's handlers, not in `serve`, so that they also hold for hawkBit and a plain `rauc install`.

mod checks;
mod error;
mod gate;
mod handlers;
mod rauc;
mod regression;
mod serve;
mod settings;
mod slot;
mod state;
mod system;
mod tegra;

use std::path::PathBuf;

use error::{Result, StepError};
use system::System;

/// Why a step could not be done.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(StepError);

/// The updater's command line.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Read, write and run nothing outside this folder
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    #[command(subcommand)]
    step: Step,
}

#[derive(Debug, clap::Subcommand)]
enum Step {
    /// Carry out one request from the socket that is standard input
    Serve,
    /// Decide whether this boot's slot is kept
    Gate,
    /// RAUC's pre-install handler
    PreInstall,
    /// RAUC's post-install handler
    PostInstall,
    /// The bundle's slot hook: put the new firmware on the EFI partition, if the other chain needs it
    StageCapsule,
    /// RAUC's bootloader backend for a Jetson
    #[command(subcommand)]
    Backend(tegra::Call),
}

/// Runs one step.
pub fn run(args: Args) -> std::result::Result<(), Error> {
    run_step(args).map_err(Error)
}

fn run_step(args: Args) -> Result<()> {
    let system = System::new(args.root);
    match args.step {
        Step::Serve => serve::run(&system),
        Step::Gate => gate::run(&system),
        Step::PreInstall => handlers::pre_install(&system, &install_context()?),
        Step::PostInstall => handlers::post_install(&system),
        Step::StageCapsule => handlers::stage_capsule(&system, rauc_variable("RAUC_SLOT_MOUNT_POINT")?.as_ref()),
        Step::Backend(call) => tegra::run(&system, call).map(|answer| answer.map_or((), |text| println!("{text}"))),
    }
}

fn install_context() -> Result<handlers::InstallContext> {
    Ok(handlers::InstallContext {
        bundle: rauc_variable("RAUC_BUNDLE_MOUNT_POINT")?.into(),
        configuration: rauc_variable("RAUC_SYSTEM_CONFIG")?.into(),
        slot: rauc_variable(&format!("RAUC_SLOT_NAME_{}", rauc_variable("RAUC_TARGET_SLOTS")?.trim()))?,
    })
}

/// What RAUC passes in the environment.
fn rauc_variable(variable: &str) -> Result<String> {
    std::env::var(variable).map_err(|_| StepError::NotRunByRauc(variable.to_owned()))
}
