//! `linewatch bench`: how fast a model runs here.

pub mod measure;
mod report;

use std::path::PathBuf;
use std::time::Duration;

use linewatch_engine::default_cache_dir;

use self::measure::{BenchOptions, measure};
use super::model_args::ModelArgs;
use super::numbers::number_in;
use crate::failure::Failure;
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// How long to measure each figure; energy needs 1.2 or more
    #[arg(long, default_value = "2", value_parser = number_in(0.01..=600.0))]
    seconds: f64,
    /// Hold this process to N multiprocessors, as on a smaller GPU
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    sms: Option<u32>,
    /// First time several tiles for each convolution, and keep the best in the cache
    #[arg(long)]
    tune: bool,
    /// Also time every kernel, beside the least time that the hardware allows
    #[arg(long)]
    layers: bool,
    /// The kernel cache [default: ~/.cache/linewatch; the appliance's is `cache` in its state folder]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let Args { sms, tune, layers, .. } = args;
    let cache_dir = &args.cache.unwrap_or_else(default_cache_dir);
    let options = BenchOptions { cache_dir, duration: Duration::from_secs_f64(args.seconds), sms, tune, layers };
    output::print_report(&measure(&args.model.config_or_builtin(), options)?, args.json)
}
