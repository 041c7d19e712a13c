//! `linewatch manual`.

use std::fs;
use std::path::PathBuf;

use crate::failure::Failure;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where they go, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(args: Args, command_line: clap::Command) -> Result<(), Failure> {
    let written = fs::create_dir_all(&args.folder).and_then(|()| clap_mangen::generate_to(command_line, &args.folder));
    written.map_err(|error| Failure::bad_input(format!("cannot write in {}: {error}", args.folder.display())))
}
