//! From sources to the parts that are taught.

use std::time::Duration;

use linewatch_capture::{Capture, CaptureError, Picture, RateGate, is_named_as_a_picture};
use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_teach::{Crops, LEAST_PARTS, Part, TeachError, Teacher, Views};

use super::finder::Finder;
use crate::failure::Failure;
use crate::progress::ProgressLine;

const USUAL_PICTURES: usize = 1000;
const USUAL_FRAMES: usize = 64;
const USUAL_OBJECTS: usize = 200;
/// A live source is given up after this long, since the line may stand still.
const LIVE_LENGTH: Duration = Duration::from_secs(600);
/// Whole frames of a live source are taken no faster, so that they show many parts.
const LIVE_FPS: f64 = 1.0;
/// Every frame of a file.
const ANY_FPS: f64 = 1e6;

pub struct Reading<'a> {
    pub capture: Capture,
    pub teacher: &'a Teacher<'a>,
    /// Absent if whole pictures are taught.
    pub finder: Option<Finder>,
    pub labels: &'a [String],
    pub count: Option<usize>,
    pub length: Option<Duration>,
    pub line: ProgressLine,
}

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error(transparent)]
    Source(#[from] CaptureError),
    #[error(transparent)]
    Other(#[from] Failure),
}

/// Spares the download of a backbone where a look at the names shows that there are too few pictures.
pub fn check_enough(sources: &[CaptureSpec], has_detector: bool) -> Result<(), Failure> {
    if let [only] = sources {
        linewatch_capture::preflight(only)?;
    }
    let is_short = !has_detector && sources.len() < LEAST_PARTS && sources.iter().all(is_still);
    if is_short { Err(TeachError::TooFew(sources.len()).into()) } else { Ok(()) }
}

impl Reading<'_> {
    /// Of more pictures than are wanted, an even spread is taken. One file of several that is damaged is left out.
    pub fn parts(&mut self, sources: &[CaptureSpec]) -> Result<Vec<Part>, Failure> {
        let is_whole = self.finder.is_none();
        let mut wanted = self.count.unwrap_or(if is_whole { USUAL_PICTURES } else { USUAL_OBJECTS });
        let mut parts: Vec<Part> = Vec::new();
        for (index, spec) in sources.iter().enumerate() {
            let is_skipped = if is_whole { index * wanted % sources.len() >= wanted } else { parts.len() >= wanted };
            if is_skipped {
                continue;
            }
            match if is_whole { self.views(spec) } else { self.crops(spec, wanted - parts.len()) } {
                Ok(more) => parts.extend(more),
                Err(ReadError::Source(cause)) if sources.len() > 1 => {
                    tracing::warn!("{cause}. It is left out: remove or replace it");
                }
                Err(ReadError::Source(cause)) => return Err(cause.into()),
                Err(ReadError::Other(failure)) => return Err(failure),
            }
            if let Some(first) = parts.first().and_then(|part| part.first()) {
                wanted = self.teacher.samples_to_collect(first, wanted);
            }
            if sources.len() > 1 {
                self.line.show("reading", index + 1, sources.len());
            }
        }
        self.line.end();
        if is_whole && sources.len() > wanted {
            tracing::warn!("of {} files, {wanted} are taken at even steps", sources.len());
        }
        Ok(parts)
    }

    fn views(&mut self, spec: &CaptureSpec) -> Result<Vec<Part>, ReadError> {
        let mut views = Views::new(self.teacher, self.count.unwrap_or(USUAL_FRAMES));
        let is_file = matches!(spec.source, Source::File(_));
        let line = &mut self.line;
        read(&self.capture, spec, if is_file { ANY_FPS } else { LIVE_FPS }, self.length, |name, picture| {
            views.add(name, &picture.frame())?;
            let (count, most) = views.count();
            if !is_still(spec) {
                line.show("collecting frames", count, most);
            }
            Ok(is_file || count < most)
        })?;
        Ok(views.finish())
    }

    fn crops(&mut self, spec: &CaptureSpec, most: usize) -> Result<Vec<Part>, ReadError> {
        let Some(finder) = &mut self.finder else { return Ok(Vec::new()) };
        finder.restart();
        let mut crops = Crops::new(self.teacher, self.labels, most);
        let line = &mut self.line;
        read(&self.capture, spec, finder.fps, self.length, |name, picture| {
            let (analysed, tracks) = finder.find(picture, is_still(spec))?;
            crops.add(&name, &picture.frame(), analysed, &tracks)?;
            let (count, most) = crops.count();
            if !is_still(spec) {
                line.show("collecting objects", count, most);
            }
            Ok(count < most)
        })?;
        Ok(crops.finish())
    }
}

/// Gives `take` the source's frames at up to this rate, each with a name, for as long as it wants more.
fn read(
    capture: &Capture,
    spec: &CaptureSpec,
    fps: f64,
    length: Option<Duration>,
    mut take: impl FnMut(String, &Picture) -> Result<bool, Failure>,
) -> Result<(), ReadError> {
    let (mut reader, source, usual_length) = match &spec.source {
        Source::File(path) => {
            (capture.read(spec)?, path.file_name().unwrap_or_default().display().to_string(), Duration::MAX)
        }
        live => (capture.read_polling(spec, fps)?, live.to_string(), LIVE_LENGTH),
    };
    let mut gate = RateGate::new(fps);
    while let Some(picture) = reader.next_picture()?
        && picture.position() < length.unwrap_or(usual_length)
    {
        let at = picture.position();
        let name = || if is_still(spec) { source.clone() } else { format!("{source} at {:.2} s", at.as_secs_f64()) };
        if gate.admit(at) && !take(name(), &picture)? {
            break;
        }
    }
    Ok(())
}

fn is_still(spec: &CaptureSpec) -> bool {
    matches!(&spec.source, Source::File(path) if is_named_as_a_picture(path))
}
