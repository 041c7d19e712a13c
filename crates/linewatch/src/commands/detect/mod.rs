//! `linewatch detect`.

mod annotations;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use linewatch_capture::{Capture, Picture, Reader};
use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_core::config::model::{Family, ModelConfig};
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::detector::Detector;
use linewatch_core::tiling::Tiling;
use serde::Serialize;

use self::annotations::Annotations;
use crate::commands::model_args::ModelArgs;
use crate::commands::sources::{self, Input, SNAPSHOT_FPS};
use crate::commands::tiling_args::TilingArgs;
use crate::failure::Failure;
use crate::output;

/// Frames of a file that share a pass. A Jetson's converter has only a few more buffers than this.
const MAX_BATCH: usize = 4;
/// A box that is longer than this share of its frame cannot be one pixel of a model's input.
const CLEARLY_AN_OBJECT: f32 = 1.0 / 16.0;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    tiling: TilingArgs,
    #[command(flatten)]
    model: ModelArgs,
    /// Only these frames, counted from 0
    #[arg(long, value_delimiter = ',', value_name = "N,N", value_parser = |text: &str| text.trim().parse::<u64>())]
    frames: Vec<u64>,
    /// Also write the frames with their boxes, as a .jpg or .png picture or an .mp4 or .mkv video, or into
    /// a folder
    #[arg(long, value_name = "OUT")]
    annotate: Option<PathBuf>,
    /// How many bits of a 16-bit picture are in use, such as 12 for a Mono12 camera
    #[arg(long, value_name = "BITS", value_parser = clap::value_parser!(u8).range(8..=16))]
    bit_depth: Option<u8>,
    /// Pictures, videos and folders of pictures; or one of rtsp://, http://, srt://, rtmp://, udp://, /dev/videoN,
    /// csi://N, gige://NAME, gst:PIPELINE and builtin:conveyor
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let inputs = sources::expand(&args.sources)?;
    let model = args.model.config()?;
    let tiling = args.tiling.tiling();
    if tiling.tile.is_some() && model.family == Some(Family::Classifier) {
        return Err(Failure::bad_input("a classifier judges one picture, not tiles: use --region in place of --tile"));
    }
    let spec = |input: &Input| CaptureSpec { bit_depth: args.bit_depth, ..CaptureSpec::new(input.source.clone()) };
    let stdout = linewatch_worker::claim_stdout().map_err(Failure::failed)?;
    if let [only] = &inputs[..] {
        linewatch_capture::preflight(&spec(only))?;
    }
    let annotations = Annotations::new(args.annotate.as_deref(), &inputs)?;
    let (engine, capture) = linewatch_worker::open_engine(&model, &linewatch_engine::default_cache_dir())?;
    let mut run = Run { model, tiling, detector: engine.detector, stdout, annotations, has_begun: false };

    let mut unread = 0;
    for (index, input) in inputs.iter().enumerate() {
        let ending = run.read(&capture, &spec(input), &args.frames, index, input.name.as_deref())?;
        // What was read before a source failed is worth keeping.
        let annotated = run.annotations.finish(index);
        match ending {
            Ending::Complete => annotated?,
            Ending::OutputClosed => return annotated,
            Ending::Unreadable(failure) if inputs.len() == 1 => return Err(failure),
            // One damaged picture should not cost the results of a thousand.
            Ending::Unreadable(failure) => {
                let source = input.source.to_string();
                let cause = failure.to_string();
                tracing::warn!("{source}: {}", cause.strip_prefix(&format!("{source}: ")).unwrap_or(&cause));
                unread += 1;
            }
        }
    }
    if unread > 0 {
        let advice = "replace or remove those named above";
        return Err(Failure::bad_input(format!("{unread} of {} files could not be read: {advice}", inputs.len())));
    }
    Ok(())
}

/// What all sources share.
struct Run {
    model: ModelConfig,
    tiling: Tiling,
    detector: Box<dyn Detector>,
    stdout: File,
    annotations: Annotations,
    /// Whether a frame has been analysed.
    has_begun: bool,
}

/// Why a source gives no more frames.
enum Ending {
    Complete,
    OutputClosed,
    Unreadable(Failure),
}

impl Run {
    /// Prints the `wanted` frames of the source with this index, or all if that list is empty.
    fn read(
        &mut self,
        capture: &Capture,
        spec: &CaptureSpec,
        wanted: &[u64],
        index: usize,
        name: Option<&str>,
    ) -> Result<Ending, Failure> {
        // A snapshot URL is one picture, like a file, unless more frames are asked for.
        let opened = if wanted.is_empty() { capture.read(spec) } else { capture.read_polling(spec, SNAPSHOT_FPS) };
        let reader = match opened {
            Ok(reader) => reader,
            Err(error) => return Ok(Ending::Unreadable(error.into())),
        };
        let wanted = (!wanted.is_empty()).then(|| wanted.iter().copied().collect());
        let mut frames = Selection { reader, wanted, seen: 0, logs_decoder: !self.has_begun };
        // A live frame is not kept waiting for the next.
        let is_file = matches!(spec.source, Source::File(_));
        let batch_size = if is_file { self.detector.max_batch().clamp(1, MAX_BATCH) } else { 1 };

        let mut batch = Vec::new();
        loop {
            let ending = match frames.next() {
                Ok(Some(picture)) => {
                    batch.push(picture);
                    None
                }
                Ok(None) => Some(Ending::Complete),
                Err(failure) => Some(Ending::Unreadable(failure)),
            };
            if batch.len() == batch_size || (ending.is_some() && !batch.is_empty()) {
                if !self.report(&batch, index, name)? {
                    return Ok(Ending::OutputClosed);
                }
                batch.clear();
            }
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
    }

    /// Analyses, annotates and prints a batch. Says whether anyone still reads the output.
    fn report(&mut self, batch: &[Picture], index: usize, name: Option<&str>) -> Result<bool, Failure> {
        let results = detect(&mut *self.detector, batch, self.tiling)?;
        batch.iter().zip(&results).try_for_each(|(picture, found)| self.annotations.add(index, picture, found))?;
        let is_read = output::write(&mut self.stdout, json_lines(&results, name)?)?;
        if is_read && !self.has_begun {
            check_model(&self.model, batch, &results);
        }
        self.has_begun = true;
        Ok(is_read)
    }
}

/// Logs what is amiss with the model. That takes a pass on the CPU, which is spared if it has clearly found an object.
fn check_model(model: &ModelConfig, batch: &[Picture], results: &[FrameDetections]) {
    let shows_an_object = |(picture, found): (&Picture, &FrameDetections)| {
        let (width, height) = picture.frame().upright_size();
        let least = CLEARLY_AN_OBJECT * width.max(height) as f32;
        let is_clear = |Detection { score, bounds, .. }: &Detection| {
            *score > 0.0 && (bounds.x2 - bounds.x1).max(bounds.y2 - bounds.y1) > least
        };
        found.anomaly.is_some_and(|anomaly| anomaly.score < 1.0) || found.detections.iter().any(is_clear)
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
    logs_decoder: bool,
}

impl Selection {
    fn next(&mut self) -> Result<Option<Picture>, Failure> {
        while self.wanted.as_ref().is_none_or(|wanted| !wanted.is_empty()) {
            let Some(picture) = self.reader.next_picture()? else { break };
            if self.seen == 0 && self.logs_decoder {
                tracing::info!("{}", self.reader.info());
            }
            self.seen += 1;
            if self.wanted.as_mut().is_none_or(|wanted| wanted.remove(&picture.number())) {
                return Ok(Some(picture));
            }
        }
        let Some(frame) = self.wanted.iter().flatten().next() else { return Ok(None) };
        let last = self.seen.checked_sub(1).map_or("the source has none".into(), |last| format!("the last is {last}"));
        Err(Failure::bad_input(format!("there is no frame {frame}: {last}")))
    }
}

fn detect(detector: &mut dyn Detector, batch: &[Picture], tiling: Tiling) -> Result<Vec<FrameDetections>, Failure> {
    let frames: Vec<_> = batch.iter().map(Picture::frame).collect();
    let analyses = linewatch_engine::analyse_with(detector, &frames, tiling)?;
    Ok(batch
        .iter()
        .zip(analyses)
        .map(|(picture, analysis)| analysis.into_result(picture.with_detections(Vec::new())))
        .collect())
}

fn json_lines(results: &[FrameDetections], picture: Option<&str>) -> Result<String, Failure> {
    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        picture: Option<&'a str>,
        #[serde(flatten)]
        found: &'a FrameDetections,
    }
    let line = |found| serde_json::to_string(&Line { picture, found }).map(|line| line + "\n");
    results.iter().map(line).collect::<Result<_, _>>().map_err(Failure::failed)
}
