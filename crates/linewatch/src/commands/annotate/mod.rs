//! The picture or video that `--annotate` writes.

mod encoder;

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use linewatch_capture::Picture;
use linewatch_core::config::camera::Source;
use linewatch_core::detection::FrameDetections;
use linewatch_draw::Canvas;

use self::encoder::{Encoder, Format};
use crate::failure::Failure;

/// Draws on each frame, and writes it to a file.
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
    /// Refuses to write over any of the `sources`.
    pub fn new<'a>(path: PathBuf, sources: impl IntoIterator<Item = &'a Source>) -> Result<Self, Failure> {
        let refuse = |why: &dyn Display| Failure::bad_input(format!("--annotate {}: {why}", path.display()));
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let is_written = |read: &Path| identity(read).is_some_and(|it| Some(it) == identity(&path));
        if sources.into_iter().any(|source| matches!(source, Source::File(read) if is_written(read))) {
            return Err(refuse(&"this is the source itself"));
        }
        Self::for_option("--annotate", path)
    }

    /// Writes the file that this option names.
    pub fn for_option(option: &str, path: PathBuf) -> Result<Self, Failure> {
        let format =
            Format::of(&path).map_err(|error| Failure::bad_input(format!("{option} {}: {error}", path.display())))?;
        Ok(Self { path, format, output: None, left_out: 0 })
    }

    pub fn add(&mut self, picture: &Picture, found: &FrameDetections) -> Result<(), Failure> {
        self.add_with(picture, |canvas| canvas.mark(found))
    }

    pub fn add_with(&mut self, picture: &Picture, draw: impl FnOnce(&mut Canvas)) -> Result<(), Failure> {
        let output = match &mut self.output {
            Some(_) if !self.format.is_video => {
                self.left_out += 1;
                return Ok(());
            }
            Some(output) => output,
            unopened => {
                let (width, height) = picture.frame().upright_size();
                let size = self.format.fit((width as usize, height as usize));
                let encoder = Encoder::create(&self.path, &self.format, size)?;
                unopened.insert(OutputFile { encoder, size, start: picture.position() })
            }
        };
        let mut canvas = Canvas::new(picture.rgb(output.size)?, output.size);
        draw(&mut canvas);
        output.encoder.write(canvas.rows(), picture.position().saturating_sub(output.start))
    }

    /// The `advice` is for a picture file that was given several frames.
    pub fn finish(self, advice: &str) -> Result<(), Failure> {
        if self.left_out > 0 {
            let file = self.path.display();
            let frames = self.left_out + 1;
            tracing::warn!("{file} shows the first of {frames} frames: {advice}");
        }
        self.output.map_or(Ok(()), |output| output.encoder.finish())
    }
}
