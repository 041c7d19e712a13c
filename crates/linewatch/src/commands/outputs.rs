//! `linewatch outputs`.

use std::path::PathBuf;

use linewatch_core::config::Config;

use super::config_file;
use crate::failure::Failure;
use crate::services::plc::record::Record;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Set every output to its safe level. The systemd unit does this whenever the service has ended
    Safe {
        /// The configuration [default: ./linewatch.toml or else /etc/linewatch/linewatch.toml]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// The service's own record of its outputs, in place of a configuration
        #[arg(long, value_name = "FILE", conflicts_with = "config")]
        record: Option<PathBuf>,
    },
}

pub fn run(Args { command: Command::Safe { config, record } }: Args) -> Result<(), Failure> {
    let record = match record {
        Some(file) => {
            Record::read(&file).map_err(|error| Failure::bad_input(format!("{}: {error}", file.display())))?
        }
        None => {
            let file = config_file::require(config)?;
            // An output may name a rule from the page. A conflict with the page must not keep the outputs on, though.
            Record::of(&Config::load(&file).or_else(|_| config_file::load(&file))?)
        }
    };
    let failures = linewatch_plc::io::make_safe(&record.io_blocks, &record.outputs);
    if failures.is_empty() { Ok(()) } else { Err(Failure::failed(failures.join("; "))) }
}
