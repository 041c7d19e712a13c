//! Writes a source's coded frames to one file as they come, for as long as they come.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::AppSrc;

use super::mp4::{buffer, pipeline, wait_for_end};
use super::timeline::{Timing, timings};
use super::{ClipError, CodedFrame, CodedRing, Format};
use crate::error::CaptureError;

/// A stream that has no further key frame is written in pieces of this many frames.
const MAX_WAITING: usize = 300;
/// The most video that may wait in memory for a slow disk.
const MAX_UNWRITTEN_MB: u64 = 128;

/// A kind of video file that can be played even if it was never finished.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Container {
    /// MP4, in fragments.
    Mp4,
    /// Matroska.
    Matroska,
}

impl Container {
    /// The one that a file's name asks for.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "mp4" => Some(Self::Mp4),
            "mkv" => Some(Self::Matroska),
            _ => None,
        }
    }
}

/// Empties a ring into a file.
pub struct Recorder {
    ring: CodedRing,
    file: File,
    container: Container,
    /// Opened by the first frames, which tell the format.
    output: Option<Output>,
    /// Frames are timed a group at a time, since they are not coded in the order in which they are shown.
    waiting: Vec<CodedFrame>,
    /// When the first of those is decoded.
    position: Duration,
    /// How long frames wait to be shown, for their reordering. It never shrinks, or two groups would overlap.
    delay: Duration,
}

struct Output {
    pipeline: gst::Pipeline,
    source: AppSrc,
    format: Format,
}

impl Drop for Output {
    fn drop(&mut self) {
        let _ = self.pipeline.set_state(gst::State::Null);
    }
}

impl Recorder {
    /// The ring must be keeping video.
    pub fn new(ring: CodedRing, file: File, container: Container) -> Self {
        Self {
            ring,
            file,
            container,
            output: None,
            waiting: Vec::new(),
            position: Duration::ZERO,
            delay: Duration::ZERO,
        }
    }

    /// Writes what has come since the last call, up to its last key frame.
    pub fn write(&mut self) -> Result<(), ClipError> {
        for footage in self.ring.take() {
            match &self.output {
                Some(output) if output.source.current_level_bytes() > MAX_UNWRITTEN_MB * 1_000_000 => {
                    return Err(ClipError::DiskTooSlow(MAX_UNWRITTEN_MB));
                }
                Some(output) if output.format.goes_with(&footage.format) => {}
                Some(_) => return Err(CaptureError::bad_stream("the stream changed its size or format").into()),
                None => {
                    let (pipeline, source) = pipeline(&footage.format, &self.file, Some(self.container))?;
                    let output = self.output.insert(Output { pipeline, source, format: footage.format });
                    output.pipeline.set_state(gst::State::Playing).map_err(CaptureError::bad_stream)?;
                }
            }
            self.waiting.extend(footage.frames);
        }
        let complete = self.waiting.iter().rposition(|frame| frame.is_key).unwrap_or(0);
        self.push(if self.waiting.len() > complete + MAX_WAITING { self.waiting.len() - 1 } else { complete });
        self.output.iter().try_for_each(|output| wait_for_end(&output.pipeline, Duration::ZERO).map(drop))
    }

    /// Writes the rest of what the last [`Self::write`] took, and waits until the file is complete.
    pub fn finish(mut self) -> Result<(), ClipError> {
        const TIMEOUT: Duration = Duration::from_secs(30);
        self.push(self.waiting.len());
        let output = self.output.as_ref().ok_or_else(|| CaptureError::bad_stream("no key frame came"))?;
        // If this fails, the bus says why.
        let _ = output.source.end_of_stream();
        if wait_for_end(&output.pipeline, TIMEOUT)? { Ok(()) } else { Err(ClipError::TimedOut(TIMEOUT)) }
    }

    /// Passes on the first `count` frames. The one after them tells how long the last lasts.
    fn push(&mut self, count: usize) {
        let Some(output) = self.output.as_ref().filter(|_| count > 0) else { return };
        let timings = timings(&self.waiting[..self.waiting.len().min(count + 1)]);
        let start = self.position;
        let own_delay = timings.iter().map(|timing| timing.shown).min().unwrap_or_default();
        self.delay = self.delay.max(own_delay);
        let shift = start + self.delay - own_delay;
        for (frame, timing) in self.waiting.drain(..count).zip(timings) {
            let timing = Timing { decoded: start + timing.decoded, shown: shift + timing.shown, ..timing };
            self.position = timing.decoded + timing.duration;
            // If a push fails, the bus says why.
            let _ = output.source.push_buffer(buffer(&frame, timing));
        }
    }
}
