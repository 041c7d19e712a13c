//! `linewatch run`.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use linewatch_agent::{Stop, this_program};

use super::config_file;
use crate::appliance::{self, Options};
use crate::failure::Failure;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The configuration, which SIGHUP reads again [default: ./linewatch.toml or else /etc/linewatch/linewatch.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read the board from this tree in place of /
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

pub fn run(Args { config, root }: Args) -> Result<(), Failure> {
    let runtime = appliance::runtime()?;
    let options = Options { config_file: config_file::require(config)?, root };
    let outcome = runtime.block_on(async { appliance::run(options, appliance::stop_signal(), drop).await });
    // A read that hangs on a dead disk must not hold up the exit.
    runtime.shutdown_background();
    if outcome? == Stop::Asked {
        return Ok(());
    }
    // systemd has been told that the service is stopping, so it is systemd that starts the next.
    if std::env::var_os("NOTIFY_SOCKET").is_some() {
        return Err(Failure::failed("stopped in order to be restarted"));
    }
    let error = Command::new(this_program()).args(std::env::args_os().skip(1)).exec();
    Err(Failure::failed(format!("cannot restart: {error}")))
}
