//! `linewatch model`: explains, measures or fetches a model.

pub mod backbones;
mod eval;
mod hub;
mod inspect;
mod pull;
mod quantize;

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
    /// Measure one model or two on a labelled set, or on a clip with a known count
    Eval(Box<eval::Args>),
    /// Fetch a model from Hugging Face
    Pull(pull::Args),
    /// Write an INT8 copy of a model, calibrated on footage from the site, and say how its results differ
    Quantize(quantize::Args),
}

pub fn run(args: Args) -> Result<(), Failure> {
    match args.action {
        Action::Inspect(args) => inspect::run(&args),
        Action::Eval(args) => eval::run(&args),
        Action::Pull(args) => pull::run(&args),
        Action::Quantize(args) => quantize::run(&args),
    }
}
