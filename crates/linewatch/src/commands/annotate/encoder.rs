//! RGB frames into a picture or video file, through GStreamer.

use std::fmt::Display;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::AppSrc;

use crate::failure::Failure;

/// The first that is installed is used. Neither holds frames back, which an interrupted run would lose.
const H264_ENCODERS: [&str; 2] = [
    "x264enc tune=zerolatency speed-preset=veryfast pass=qual quantizer=21 bitrate=50000 key-int-max=60",
    "openh264enc rate-control=off qp-min=23 qp-max=23 gop-size=60",
];
const SMALLEST_VIDEO_SIDE: usize = 16;
const POLL: gst::ClockTime = gst::ClockTime::from_mseconds(2);

/// What a file's ending asks for.
pub struct Format {
    pub is_video: bool,
    elements: String,
}

/// Why a file cannot be written in the format that its name asks for.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error(transparent)]
    GStreamer(#[from] gst::glib::Error),
    #[error("GStreamer has no H.264 encoder: install gstreamer1.0-plugins-ugly")]
    NoEncoder,
    #[error("the name must end in .jpg, .png, .mp4 or .mkv")]
    UnknownEnding,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self, FormatError> {
        gst::init()?;
        let is_installed = |element: &&str| element.split(' ').next().and_then(gst::ElementFactory::find).is_some();
        let picture = |elements: &str| Ok(Self { is_video: false, elements: elements.into() });
        let video = |muxer: &str| {
            let encoder = H264_ENCODERS.into_iter().find(is_installed).ok_or(FormatError::NoEncoder)?;
            Ok(Self { is_video: true, elements: format!("video/x-raw,format=I420 ! {encoder} ! h264parse ! {muxer}") })
        };
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "jpg" | "jpeg" => picture("video/x-raw,format=RGB ! jpegenc quality=90"),
            "png" => picture("pngenc"),
            // In fragments, since Ctrl-C is how a live source ends, and a plain MP4 would then have no index.
            "mp4" => video("mp4mux fragment-duration=250"),
            "mkv" => video("matroskamux"),
            _ => Err(FormatError::UnknownEnding),
        }
    }

    /// The nearest size that it can hold.
    pub fn fit(&self, (width, height): (usize, usize)) -> (usize, usize) {
        let side = |side: usize| if self.is_video { side.next_multiple_of(2).max(SMALLEST_VIDEO_SIDE) } else { side };
        (side(width), side(height))
    }
}

pub struct Encoder {
    pipeline: gst::Bin,
    input: AppSrc,
    path: PathBuf,
    /// The pipeline writes to its descriptor.
    _file: File,
}

impl Encoder {
    pub fn create(path: &Path, format: &Format, (width, height): (usize, usize)) -> Result<Self, Failure> {
        let file = File::create(path).map_err(|error| Failure::BadInput(cannot_write(path, error)))?;
        // The rate is nominal: each frame carries its own time.
        let caps = format!("video/x-raw,format=RGB,width={width},height={height},framerate=30/1");
        let elements = &format.elements;
        let descriptor = file.as_raw_fd();
        let description = format!(
            "appsrc name=input format=time ! {caps} ! videoconvert ! {elements} ! fdsink sync=false fd={descriptor}"
        );
        let failed = |cause: &dyn Display| Failure::Failed(cannot_write(path, cause));
        let pipeline = gst::parse::launch_full(&description, None, gst::ParseFlags::FATAL_ERRORS);
        let pipeline = pipeline.map_err(|error| failed(&error))?.downcast::<gst::Bin>().ok();
        let parts = pipeline.and_then(|pipeline| Some((pipeline.by_name("input")?.downcast().ok()?, pipeline)));
        let (input, pipeline) = parts.ok_or_else(|| failed(&"GStreamer built no pipeline"))?;
        let encoder = Self { pipeline, input, path: path.into(), _file: file };
        encoder.pipeline.set_state(gst::State::Playing).map_err(|error| failed(&error))?;
        Ok(encoder)
    }

    pub fn write<'a>(&self, rows: impl Iterator<Item = &'a [u8]>, at: Duration) -> Result<(), Failure> {
        // A push that blocks would never wake if the encoder failed, so the queue is kept short here.
        while self.input.current_level_bytes() > 0 {
            self.wait_for_end(Some(POLL))?;
        }
        let mut bytes = Vec::new();
        for row in rows {
            bytes.extend_from_slice(row);
            // GStreamer starts each row at a multiple of four bytes.
            bytes.resize(bytes.len().next_multiple_of(4), 0);
        }
        let mut buffer = gst::Buffer::from_mut_slice(bytes);
        buffer.make_mut().set_pts(gst::ClockTime::try_from(at).ok());
        self.input.push_buffer(buffer).map(drop).map_err(|error| self.failure(error))
    }

    pub fn finish(self) -> Result<(), Failure> {
        self.input.end_of_stream().map_err(|error| self.failure(error))?;
        self.wait_for_end(None)
    }

    /// Waits for an error or the end of the file, for at most `timeout`.
    fn wait_for_end(&self, timeout: Option<gst::ClockTime>) -> Result<(), Failure> {
        let kinds = [gst::MessageType::Error, gst::MessageType::Eos];
        let message = self.pipeline.bus().and_then(|bus| bus.timed_pop_filtered(timeout, &kinds));
        match message.as_ref().map(|message| message.view()) {
            Some(gst::MessageView::Error(error)) => Err(self.failure(error.error())),
            _ => Ok(()),
        }
    }

    fn failure(&self, cause: impl Display) -> Failure {
        Failure::Failed(cannot_write(&self.path, cause))
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        let _ = self.pipeline.set_state(gst::State::Null);
    }
}

fn cannot_write(path: &Path, cause: impl Display) -> String {
    format!("cannot write {}: {cause}", path.display())
}
