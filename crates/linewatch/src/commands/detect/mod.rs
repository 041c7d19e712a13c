//! `linewatch detect`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use linewatch_capture::{Picture, Reader};
use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_core::config::model::ModelConfig;
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::detector::Detector;

use crate::commands::annotate::Annotator;
use crate::commands::model_args::ModelArgs;
use crate::failure::Failure;
use crate::output;

/// Frames of a file that share a pass. A Jetson's converter has only a few more buffers than this.
const MAX_BATCH: usize = 4;
/// A box that is longer than this share of its frame cannot be one pixel of a model's input.
const CLEARLY_AN_OBJECT: f32 = 1.0 / 16.0;
const SNAPSHOT_FPS: f64 = 15.0;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Only these frames, counted from 0
    #[arg(long, value_delimiter = ',', value_name = "N,N", value_parser = |text: &str| text.trim().parse::<u64>())]
    frames: Vec<u64>,
    /// Also write the frames with their boxes, as a .jpg or .png picture or an .mp4 or .mkv video
    #[arg(long, value_name = "OUT")]
    annotate: Option<PathBuf>,
    /// How many bits of a 16-bit picture are in use, such as 12 for a Mono12 camera
    #[arg(long, value_name = "BITS", value_parser = clap::value_parser!(u8).range(8..=16))]
    bit_depth: Option<u8>,
    /// A video or picture, rtsp://, http://, srt://, rtmp://, udp://, /dev/videoN, csi://N, gige://NAME, gst:PIPELINE
    /// or builtin:conveyor
    source: String,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let source: Source = args.source.parse().map_err(|mistake| Failure::bad_input(format!("the source {mistake}")))?;
    let model = args.model.config()?;
    let spec = CaptureSpec { bit_depth: args.bit_depth, ..CaptureSpec::new(source) };
    let mut stdout = linewatch_worker::claim_stdout().map_err(Failure::failed)?;
    linewatch_capture::preflight(&spec)?;
    let mut annotator = args.annotate.map(|path| Annotator::new(path, [&spec.source])).transpose()?;
    let (mut engine, capture) = linewatch_worker::open_engine(&model, &linewatch_engine::default_cache_dir())?;
    // A snapshot URL is one picture, like a file, unless more frames are asked for.
    let reader =
        if args.frames.is_empty() { capture.read(&spec)? } else { capture.read_polling(&spec, SNAPSHOT_FPS)? };
    let wanted = (!args.frames.is_empty()).then(|| args.frames.into_iter().collect());
    let mut frames = Selection { reader, wanted, seen: 0 };
    // A live frame is not kept waiting for the next.
    let is_file = matches!(spec.source, Source::File(_));
    let batch_size = if is_file { engine.detector.max_batch().clamp(1, MAX_BATCH) } else { 1 };

    let mut batch = Vec::new();
    let mut is_model_checked = false;
    let outcome = loop {
        let has_more = frames.next().map(|picture| picture.map(|picture| batch.push(picture)).is_some());
        if batch.len() == batch_size || !matches!(has_more, Ok(true)) {
            let results = detect(&mut *engine.detector, &batch)?;
            if let Some(annotator) = &mut annotator {
                batch.iter().zip(&results).try_for_each(|(picture, found)| annotator.add(picture, found))?;
            }
            if !output::write(&mut stdout, json_lines(&results)?)? {
                break Ok(());
            }
            if !is_model_checked && !batch.is_empty() {
                check_model(&model, &batch, &results);
                is_model_checked = true;
            }
            batch.clear();
        }
        if !matches!(has_more, Ok(true)) {
            break has_more.map(drop);
        }
    };
    // What was read before a source failed is worth keeping.
    outcome.and(annotator.map_or(Ok(()), |annotator| annotator.finish("choose one with --frames, or write a video")))
}

/// Logs what is amiss with the model. That takes a pass on the CPU, which is spared if it has clearly found an object.
fn check_model(model: &ModelConfig, batch: &[Picture], results: &[FrameDetections]) {
    let shows_an_object = |(picture, found): (&Picture, &FrameDetections)| {
        let (width, height) = picture.frame().upright_size();
        let least = CLEARLY_AN_OBJECT * width.max(height) as f32;
        let is_clear = |Detection { score, bounds, .. }: &Detection| {
            *score > 0.0 && (bounds.x2 - bounds.x1).max(bounds.y2 - bounds.y1) > least
        };
        found.detections.iter().any(is_clear)
    };
    if batch.iter().zip(results).any(shows_an_object) {
        return;
    }
    for warning in linewatch_engine::load_model(model).map(|loaded| loaded.warnings()).unwrap_or_default() {
        tracing::warn!("model {}: {warning}; {}", model.path.display(), warning.fix());
    }
}

/// The frames that were asked for.
struct Selection {
    reader: Reader,
    /// The numbers still to come, or `None` for all.
    wanted: Option<BTreeSet<u64>>,
    seen: u64,
}

impl Selection {
    fn next(&mut self) -> Result<Option<Picture>, Failure> {
        while self.wanted.as_ref().is_none_or(|wanted| !wanted.is_empty()) {
            let Some(picture) = self.reader.next_picture()? else { break };
            if self.seen == 0 {
                tracing::info!("{}", self.reader.info());
            }
            self.seen += 1;
            if self.wanted.as_mut().is_none_or(|wanted| wanted.remove(&picture.number())) {
                return Ok(Some(picture));
            }
        }
        match self.wanted.iter().flatten().next() {
            Some(frame) => Err(Failure::bad_input(format!("there is no frame {frame}: the last is {}", self.seen - 1))),
            None => Ok(None),
        }
    }
}

fn detect(detector: &mut dyn Detector, batch: &[Picture]) -> Result<Vec<FrameDetections>, Failure> {
    let frames: Vec<_> = batch.iter().map(Picture::frame).collect();
    let results = detector.detect(&frames).map_err(Failure::failed)?;
    Ok(batch.iter().zip(results).map(|(picture, detections)| picture.with_detections(detections)).collect())
}

fn json_lines(results: &[FrameDetections]) -> Result<String, Failure> {
    results.iter().map(|found| serde_json::to_string(found).map(|line| line + "\n").map_err(Failure::failed)).collect()
}
