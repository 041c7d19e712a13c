//! `linewatch size`.

use crate::failure::Failure;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<(), Failure> {
    Err(Failure::failed("not built yet"))
}
