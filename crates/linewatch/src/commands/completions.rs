//! `linewatch completions`.

use crate::failure::Failure;
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell that will read them
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: Args, mut command_line: clap::Command) -> Result<(), Failure> {
    // The generator panics when its writer fails, as a pipe may.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command_line, env!("CARGO_BIN_NAME"), &mut script);
    output::print(String::from_utf8_lossy(&script))
}
