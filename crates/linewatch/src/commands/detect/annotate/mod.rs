//! The picture or video that `detect --annotate` writes.

mod canvas;
mod encoder;

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use linewatch_capture::Picture;
use linewatch_core::config::camera::Source;
use linewatch_core::detection::FrameDetections;

use self::canvas::Canvas;
use self::encoder::{Encoder, Format};
use crate::failure::Failure;

/// Draws each frame's boxes on it, and writes it to a file.
pub struct Annotator {
    path: PathBuf,
    format: Format,
    /// Opened by the first frame, so that a run which gives none leaves an older file as it was.
    output: Option<OutputFile>,
    left_out: u64,
}

struct OutputFile {
    encoder: Encoder,
    /// The first frame's, to which later ones are scaled.
    size: (usize, usize),
    start: Duration,
}

impl Annotator {
    pub fn new(path: PathBuf, source: &Source) -> Result<Self, Failure> {
        let refuse = |why: &dyn Display| Failure::bad_input(format!("--annotate {}: {why}", path.display()));
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        if matches!(source, Source::File(read) if identity(read).is_some_and(|it| Some(it) == identity(&path))) {
            return Err(refuse(&"this is the source itself"));
        }
        let format = Format::of(&path).map_err(|error| refuse(&error))?;
        Ok(Self { path, format, output: None, left_out: 0 })
    }

    pub fn add(&mut self, picture: &Picture, found: &FrameDetections) -> Result<(), Failure> {
        let output = match &mut self.output {
            Some(_) if !self.format.is_video => {
                self.left_out += 1;
                return Ok(());
            }
            Some(output) => output,
            unopened => {
                let size = self.format.fit((found.width as usize, found.height as usize));
                let encoder = Encoder::create(&self.path, &self.format, size)?;
                unopened.insert(OutputFile { encoder, size, start: picture.position() })
            }
        };
        let mut canvas = Canvas::new(picture.rgb(output.size)?, output.size);
        canvas.mark(found);
        output.encoder.write(canvas.rows(), picture.position().saturating_sub(output.start))
    }

    pub fn finish(self) -> Result<(), Failure> {
        if self.left_out > 0 {
            let file = self.path.display();
            let frames = self.left_out + 1;
            tracing::warn!("{file} shows the first of {frames} frames: choose one with --frames, or write a video");
        }
        self.output.map_or(Ok(()), |output| output.encoder.finish())
    }
}
