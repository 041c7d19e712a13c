//! `linewatch size`: whether a load of cameras fits.

mod sizing;

use std::time::Duration;

use linewatch_core::frame::MAX_FRAME_SIDE;
use linewatch_engine::default_cache_dir;

use self::sizing::{Load, Sizing};
use super::bench::measure::{BenchOptions, measure};
use super::model_args::ModelArgs;
use super::numbers::{number_in, numbers};
use super::tiling_args::TilingArgs;
use crate::failure::Failure;
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The number of cameras
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    cameras: u32,
    /// Frames a second from each
    #[arg(long, value_name = "N", value_parser = number_in(0.001..=10_000.0))]
    fps: f64,
    /// Models run on each frame
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    models: u32,
    /// The size of each camera's picture, which --tile needs
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = numbers::<u32, 2>)]
    resolution: Option<[u32; 2]>,
    #[command(flatten)]
    tiling: TilingArgs,
    /// The time of one inference, in place of measuring --model here
    #[arg(long, value_name = "X", value_parser = number_in(0.001..=1_000_000.0))]
    latency_ms: Option<f64>,
    /// The share of capacity to keep free for decoding and tracking
    #[arg(long, value_name = "PERCENT", default_value = "30", value_parser = number_in(0.0..=99.0))]
    headroom: f64,
    #[command(flatten)]
    model: ModelArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let passes = passes(&args)?;
    let latency_ms = match (args.latency_ms, args.model.has_model()) {
        (Some(given), false) => given,
        (None, true) => measured_latency_ms(&args, passes)?,
        _ => return Err(Failure::bad_input("give either --latency-ms or --model")),
    };
    let Args { cameras, fps, models, headroom: headroom_percent, .. } = args;
    output::print_report(&Sizing::new(Load { cameras, fps, models, passes, headroom_percent }, latency_ms), args.json)
}

fn passes(args: &Args) -> Result<u32, Failure> {
    let tiling = args.tiling.tiling();
    match args.resolution {
        Some(sides) if sides.iter().any(|side| !(1..=MAX_FRAME_SIDE).contains(side)) => {
            Err(Failure::bad_input(format!("--resolution: a frame has 1 to {MAX_FRAME_SIDE} pixels a side")))
        }
        Some([width, height]) => Ok(tiling.passes((width, height)).map_err(Failure::bad_input)? as u32),
        None if tiling.tile.is_some() => Err(Failure::bad_input("--tile needs --resolution, such as 5472x3648")),
        None => Ok(1),
    }
}

fn measured_latency_ms(args: &Args, passes: u32) -> Result<f64, Failure> {
    let mut config = args.model.config()?;
    // A batch holds at most one frame of each camera, or its tiles.
    config.batch = config.batch.min(args.cameras as usize * passes as usize);
    let cache_dir = &default_cache_dir();
    let duration = Duration::from_secs(1);
    let report = measure(&config, BenchOptions { cache_dir, duration, sms: None, tune: false, layers: false })?;
    Ok(1000.0 / report.batches.iter().map(|batch| batch.frames_per_s).fold(0.0, f64::max))
}
