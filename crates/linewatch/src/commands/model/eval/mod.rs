//! `linewatch model eval`.

mod counting;
mod labelled;
mod precision;
mod report;
mod scoring;

use std::path::PathBuf;

use crate::commands::model_args::ModelSettings;
use crate::commands::tiling_args::TilingArgs;
use crate::failure::Failure;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An ONNX file, a folder that holds one, or builtin:conveyor. Give it twice for two side by side
    #[arg(long = "model", value_name = "FILE")]
    models: Vec<PathBuf>,
    /// A labelled set: a COCO .json file, a YOLO data.yaml, or a folder of either kind. With --count, a clip
    #[arg(value_name = "SET")]
    source: PathBuf,
    /// The folder of a COCO file's pictures, if they are not in a usual place
    #[arg(long, value_name = "FOLDER", conflicts_with = "count")]
    images: Option<PathBuf>,
    /// Also write the first model's boxes, as a COCO results file
    #[arg(long, value_name = "FILE", conflicts_with = "count")]
    predictions: Option<PathBuf>,
    /// Print one JSON line per model
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    tiling: TilingArgs,
    #[command(flatten)]
    counting: counting::Options,
    #[command(flatten)]
    settings: ModelSettings,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    if args.models.len() > 2 {
        return Err(Failure::bad_input("--model can be given once or twice"));
    }
    match args.counting.count {
        Some(truth) => counting::run(args, truth),
        None if args.models.is_empty() => {
            Err(Failure::bad_input("--model is needed: an ONNX file, or builtin:conveyor"))
        }
        None => scoring::run(args),
    }
}
