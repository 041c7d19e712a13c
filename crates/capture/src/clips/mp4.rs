//! Puts coded frames in a file, through a pipeline of its own.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app::AppSrc;

use super::timeline::{Timing, timings};
use super::{ClipError, Codec, CodedFrame, Container, Footage, Format};
use crate::elements::make;
use crate::error::CaptureError;

/// Enough for the largest clip on a slow card.
const TIMEOUT: Duration = Duration::from_secs(120);
const FRAGMENT_MS: u32 = 1000;

impl Footage {
    /// Writes it as an MP4 file, and waits until that is complete.
    pub fn write(&self, file: &File) -> Result<(), ClipError> {
        let (pipeline, source) = pipeline(&self.format, file, None)?;
        let outcome = self.feed(&pipeline, &source);
        let _ = pipeline.set_state(gst::State::Null);
        outcome
    }

    fn feed(&self, pipeline: &gst::Pipeline, source: &AppSrc) -> Result<(), ClipError> {
        pipeline.set_state(gst::State::Playing).map_err(CaptureError::bad_stream)?;
        let mut buffers = self.frames.iter().zip(timings(&self.frames)).map(|(frame, timing)| buffer(frame, timing));
        // If a push fails, the bus says why.
        let _ = buffers.try_for_each(|buffer| source.push_buffer(buffer).map(drop));
        let _ = source.end_of_stream();
        if wait_for_end(pipeline, TIMEOUT)? { Ok(()) } else { Err(ClipError::TimedOut(TIMEOUT)) }
    }
}

/// Without a `container`, it writes an MP4 file whose index comes last.
pub(super) fn pipeline(
    format: &Format,
    file: &File,
    container: Option<Container>,
) -> Result<(gst::Pipeline, AppSrc), CaptureError> {
    let has_size = format.caps.structure(0).is_some_and(|structure| structure.has_field("width"));
    let parser = match format.codec {
        Codec::H264 => Some("h264parse"),
        Codec::H265 => Some("h265parse"),
        // The parser refuses some pictures, so it is there only to find their size.
        Codec::Jpeg => (!has_size).then_some("jpegparse"),
    };
    let muxer = make(match (container, format.codec) {
        (Some(Container::Matroska), _) => "matroskamux",
        // GStreamer puts JPEG only in QuickTime's form of MP4.
        (_, Codec::Jpeg) => "qtmux",
        _ => "mp4mux",
    })?;
    if container == Some(Container::Mp4) {
        muxer.set_property("fragment-duration", FRAGMENT_MS);
    }
    let source = make("appsrc")?.downcast::<AppSrc>().expect("appsrc makes an AppSrc");
    source.set_caps(Some(&format.caps));
    source.set_format(gst::Format::Time);
    let sink = make("fdsink")?;
    sink.set_property("fd", file.as_raw_fd());
    sink.set_property("sync", false);
    let pipeline = gst::Pipeline::new();
    let mut video: gst::Element = source.clone().upcast();
    pipeline.add_many([&video, &muxer, &sink])?;
    if let Some(parser) = parser.map(make).transpose()? {
        pipeline.add(&parser)?;
        video.link(&parser)?;
        video = parser;
    }
    // Left to choose, GStreamer joins an `appsrc` to the muxer's input for sound.
    video.link_pads(None, &muxer, Some("video_%u"))?;
    muxer.link(&sink)?;
    Ok((pipeline, source))
}

/// Says whether the file was complete in time, unless the pipeline has failed.
pub(super) fn wait_for_end(pipeline: &gst::Pipeline, timeout: Duration) -> Result<bool, ClipError> {
    let kinds = [gst::MessageType::Error, gst::MessageType::Eos];
    let timeout = gst::ClockTime::from_seconds(timeout.as_secs());
    let ending = pipeline.bus().and_then(|bus| bus.timed_pop_filtered(timeout, &kinds));
    match ending.as_ref().map(|message| message.view()) {
        Some(gst::MessageView::Error(error)) => Err(CaptureError::bad_stream(error.error()).into()),
        ending => Ok(ending.is_some()),
    }
}

pub(super) fn buffer(frame: &CodedFrame, timing: Timing) -> gst::Buffer {
    let clock_time = |time: Duration| gst::ClockTime::try_from(time).ok();
    let mut buffer = gst::Buffer::from_slice(frame.bytes.clone());
    let fields = buffer.make_mut();
    fields.set_dts(clock_time(timing.decoded));
    fields.set_pts(clock_time(timing.shown));
    fields.set_duration(clock_time(timing.duration));
    if !frame.is_key {
        fields.set_flags(gst::BufferFlags::DELTA_UNIT);
    }
    buffer
}
