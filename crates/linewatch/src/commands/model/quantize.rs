//! `linewatch model quantize`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_core::config::model::{Device, ModelConfig};
use linewatch_model::Model;
use linewatch_model::cpu::preprocess;
use linewatch_model::graph::Tensor;
use linewatch_model::quantise::{Pairing, QuantiseError, Quantised, Quantiser, compare};

use crate::commands::model_args::ModelArgs;
use crate::commands::sources;
use crate::failure::Failure;
use crate::output;

/// The footage is cut into this many stretches, which take turns to calibrate and to check. Neighbouring frames are
/// too alike for one to check the other.
const STRETCHES: usize = 8;
/// Under this share of paired objects, the user is warned.
const GOOD_SHARE: f32 = 0.97;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The ONNX file to write
    #[arg(long, value_name = "FILE.onnx")]
    out: PathBuf,
    /// The most frames to use, spread over all the footage. Half of them calibrate, and half check the result
    #[arg(long, value_name = "N", default_value_t = 96, value_parser = clap::value_parser!(u16).range(16..=1024))]
    max_frames: u16,
    /// Videos, pictures and folders of pictures from the site
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let config = args.model.config()?;
    let model = linewatch_engine::load_model(&config)?;
    let refused = |error: QuantiseError| Failure::bad_input(format!("model {}: {error}", config.path.display()));
    let unwritable =
        |error: std::io::Error| Failure::bad_input(format!("cannot write {}: {error}", args.out.display()));
    check_out(&args.out, &config.path)?;
    let quantiser = if config.is_builtin() {
        Quantiser::from_bytes(&model, linewatch_conveyor::MODEL)
    } else {
        Quantiser::open(&model, &config.path)
    };
    let quantiser = quantiser.map_err(refused)?;
    let mut file = draft_beside(&args.out).map_err(unwritable)?;

    let [calibration, held_out] = split(sample(&args.sources, &model, args.max_frames.into())?);
    let quantised = quantiser.quantise(&calibration, config.device == Device::Tensorrt).map_err(refused)?;
    file.write_all(&quantised.onnx).and_then(|()| file.as_file().sync_all()).map_err(unwritable)?;

    tracing::info!("comparing both models on {} other pictures", held_out.len());
    let written = linewatch_engine::load_model(&ModelConfig { path: file.path().into(), ..config.clone() })?;
    if written.contract != model.contract {
        let advice = "Write it into the original's folder, whose files say how pictures are prepared";
        return Err(Failure::bad_input(format!("{} would be read in another way. {advice}", args.out.display())));
    }
    let pairing = compare(&model, &written, config.thresholds(), &held_out).map_err(refused)?;
    file.persist(&args.out).map_err(|refusal| unwritable(refusal.error))?;
    if config.path.is_dir() && Model::file_of(&config.path).is_err() {
        tracing::warn!("{} holds several models now, so name a file in it from here on", config.path.display());
    }
    if model.contract.head.extras.is_some() {
        tracing::warn!("only boxes and scores were compared: check its masks, key points or angles before you use it");
    }
    match pairing.share() {
        None => {
            tracing::warn!("the models find nothing confident in this footage, so it shows nothing of their accuracy")
        }
        Some(share) if share < GOOD_SHARE => tracing::warn!("the models differ: check the counts before you use it"),
        Some(_) => {}
    }
    output::print(report(&args.out, &quantised, [calibration.len(), held_out.len()], &pairing))
}

/// Refuses a name under which the original or the footage would be lost. `original` is a file or its folder.
fn check_out(out: &Path, original: &Path) -> Result<(), Failure> {
    if !out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")) {
        return Err(Failure::bad_input(format!("--out must name a file that ends in .onnx, not {}", out.display())));
    }
    let existing = out.canonicalize().ok();
    if existing.is_some() && existing == Model::file_of(original).ok().and_then(|file| file.canonicalize().ok()) {
        return Err(Failure::bad_input("--out names the original, which would be lost. Choose another file"));
    }
    Ok(())
}

/// A file that is removed unless it is finished.
fn draft_beside(path: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    tempfile::Builder::new().permissions(readable).tempfile_in(std::path::absolute(path)?.with_file_name(""))
}

/// Between half of `most` and all of it, evenly spaced, as the model takes them.
fn sample(arguments: &[String], model: &Model, most: usize) -> Result<Vec<Tensor>, Failure> {
    let capture = linewatch_worker::capture(None)?;
    let mut kept = Vec::new();
    let mut spacing = 1;
    let mut seen = 0;
    for sources::Input { source, .. } in sources::expand(arguments)? {
        if !matches!(source, Source::File(_)) {
            return Err(Failure::bad_input(format!("{source} has no end. Record it to a file first")));
        }
        let mut reader = capture.read(&CaptureSpec::new(source))?;
        while let Some(picture) = reader.next_picture()? {
            if seen == kept.len() * spacing && kept.len() == most {
                kept = kept.into_iter().step_by(2).collect();
                spacing *= 2;
            }
            if seen == kept.len() * spacing {
                kept.push(preprocess(&picture.frame(), &model.contract.input).map_err(Failure::bad_input)?);
            }
            seen += 1;
        }
    }
    if seen < STRETCHES {
        return Err(Failure::bad_input(format!("the footage has {seen} frames, and {STRETCHES} or more are needed")));
    }
    Ok(kept)
}

fn split<T>(frames: Vec<T>) -> [Vec<T>; 2] {
    let count = frames.len();
    let mut halves = [Vec::new(), Vec::new()];
    frames.into_iter().enumerate().for_each(|(at, frame)| halves[at * STRETCHES / count % 2].push(frame));
    halves
}

fn report(path: &Path, quantised: &Quantised, [calibrated, checked]: [usize; 2], pairing: &Pairing) -> String {
    let Quantised { layers, share, sensitive, .. } = quantised;
    let mut text = format!("wrote       {}\ncalibrated  on {calibrated} frames\n", path.display());
    let _ = writeln!(text, "in INT8     {layers} convolutions, {:.0}% of the operations", 100.0 * share);
    let _ = writeln!(text, "sensitive   {} left as they were", sensitive.len());
    for name in sensitive {
        let _ = writeln!(text, "            {}", name.escape_debug());
    }
    let _ = writeln!(text, "checked     on {checked} other frames, against the original");
    if let Some(share) = pairing.share() {
        let Pairing { lost, gained, .. } = pairing;
        let confident = pairing.confident();
        let share = 100.0 * share;
        let _ =
            writeln!(text, "paired      {share:.1}% of {confident} confident objects; {lost} lost, {gained} gained");
    }
    if let Some([iou, change]) = pairing.medians() {
        let _ = writeln!(text, "median      IoU {iou:.3}, change of score {change:.3}");
    }
    text
}
