//! `linewatch worker`.

use crate::failure::Failure;

/// The worker takes everything from its standard input.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<(), Failure> {
    Ok(linewatch_worker::serve()?)
}
