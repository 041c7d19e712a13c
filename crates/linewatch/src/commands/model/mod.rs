//! `linewatch model`: explains a model, or fetches one.

pub mod backbones;
mod hub;
mod inspect;
mod pull;

use crate::failure::Failure;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Explain a model: its family, input, classes and cost, and what each engine makes of it
    Inspect(inspect::Args),
    /// Fetch a model from Hugging Face
    Pull(pull::Args),
}

pub fn run(args: Args) -> Result<(), Failure> {
    match args.action {
        Action::Inspect(args) => inspect::run(&args),
        Action::Pull(args) => pull::run(&args),
    }
}
