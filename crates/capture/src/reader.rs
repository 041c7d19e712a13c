//! Takes frames from a pipeline in order, and falls back to a slower route when the fast one fails.

use std::fmt;
use std::time::{Duration, Instant};

use gstreamer as gst;
use linewatch_core::camera::{CameraFault, FrameMemory};
use linewatch_core::config::camera::Source;

use crate::error::CaptureError;
use crate::gpu::MemoryKind;
use crate::login;
use crate::picture::{BufferLayout, Picture};
use crate::pipeline::{DecodedBuffer, Pipeline, PipelineEvent, PipelineSpec, Plugged, Route};

/// The interval assumed for a stream that states neither timestamps nor a rate.
const DEFAULT_INTERVAL: Duration = Duration::from_nanos(1_000_000_000 / 30);
/// A file has no deadline of its own, but a decoder that hangs must not hang its reader for ever.
const FILE_TIMEOUT: Duration = Duration::from_secs(60);

/// How a stream is being decoded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StreamInfo {
    /// The decoder's element, unless the video arrives raw.
    pub decoder: Option<String>,
    /// How frames reach the engine.
    pub memory: FrameMemory,
    /// Why a faster route was given up.
    pub fallback: Option<String>,
    /// A setting that the first frame seems to need.
    pub advice: Option<String>,
}

impl fmt::Display for StreamInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = match self.memory {
            FrameMemory::Gpu => "stay on the GPU",
            FrameMemory::Host => "are in host memory",
            FrameMemory::Copied => "are copied from the GPU",
        };
        write!(formatter, "the decoder is {}, and frames {memory}", self.decoder.as_deref().unwrap_or("not needed"))?;
        self.fallback.iter().try_for_each(|why| write!(formatter, " ({why})"))
    }
}

#[allow(clippy::large_enum_variant, reason = "boxing would allocate for every frame")]
pub(crate) enum Next {
    Picture(Picture),
    /// The wait ran out.
    Pending,
    End,
}

/// An open source.
pub struct Reader {
    plan: PipelineSpec,
    pipeline: Pipeline,
    fallback: Option<String>,
    /// What is reported if the spare decoders fail too, since the first is the best.
    first_decoders_error: Option<CaptureError>,
    layout: Option<BufferLayout>,
    frames: u64,
    frames_since_rewind: u64,
    position: Duration,
    last_timestamp: Option<gst::ClockTime>,
    /// The first frame, kept until a second one shows that the source is not a still picture.
    only_frame: Option<DecodedBuffer>,
    is_still: bool,
}

impl Reader {
    pub(crate) fn open(plan: PipelineSpec) -> Result<Self, CaptureError> {
        Ok(Self {
            pipeline: Pipeline::start(&plan)?,
            plan,
            fallback: None,
            first_decoders_error: None,
            layout: None,
            frames: 0,
            frames_since_rewind: 0,
            position: Duration::ZERO,
            last_timestamp: None,
            only_frame: None,
            is_still: false,
        })
    }

    /// The next frame, or `None` at the end. A source that ends without giving one is an error.
    pub fn next_picture(&mut self) -> Result<Option<Picture>, CaptureError> {
        self.wait_for_picture().map_err(|error| error.of(&self.plan.spec.source))
    }

    fn wait_for_picture(&mut self) -> Result<Option<Picture>, CaptureError> {
        let is_local = self.plan.spec.source.is_recording();
        loop {
            let timeout = if is_local { FILE_TIMEOUT } else { self.frame_timeout() };
            match self.next_within(timeout)? {
                Next::Picture(picture) => {
                    if let Some(advice) = self.advice().filter(|_| picture.number == 0) {
                        tracing::warn!("{}: {advice}", self.plan.spec.source);
                    }
                    return Ok(Some(picture));
                }
                Next::Pending => self.handle_timeout(timeout)?,
                Next::End => {
                    self.warn_if_cut_short();
                    return Ok(None);
                }
            }
        }
    }

    fn advice(&self) -> Option<String> {
        let depth = (*self.pipeline.plugged()?.suspected_depth.get()?)?;
        Some(format!(
            "the picture is nearly black, as if it had {depth} bits held in 16; \
            if that is the sensor's depth, set bit_depth = {depth} (--bit-depth {depth} for detect)"
        ))
    }

    /// Only a warning: what a recorder wrote before it lost power is good, and sound may outlast the video.
    fn warn_if_cut_short(&self) {
        let read_s = self.position.as_secs_f64();
        let source = &self.plan.spec.source;
        let stated_s = self.pipeline.stated_duration().unwrap_or_default().as_secs_f64();
        if self.frames > 1 && read_s + 1.0 < stated_s * 0.95 {
            tracing::warn!("{source}: the video ends after {read_s:.1} of {stated_s:.1} s, so it may be truncated");
        }
    }

    /// How the last frame was decoded.
    pub fn info(&self) -> StreamInfo {
        let memory = match self.layout.as_ref().map(|layout| layout.memory) {
            Some(MemoryKind::Cuda | MemoryKind::Nvmm) => FrameMemory::Gpu,
            _ if self.plan.route == Route::Copy => FrameMemory::Copied,
            _ => FrameMemory::Host,
        };
        StreamInfo { decoder: self.pipeline.decoder(), memory, fallback: self.fallback.clone(), advice: self.advice() }
    }

    /// How long the next frame may take. The first waits for a connection and a key frame too.
    pub(crate) fn frame_timeout(&self) -> Duration {
        let until_asked = if self.pipeline.is_polled() { self.plan.wanted.interval() } else { Duration::ZERO };
        until_asked + self.plan.spec.timeout * if self.frames == 0 { 2 } else { 1 }
    }

    pub(crate) fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    pub(crate) fn next_within(&mut self, wait: Duration) -> Result<Next, CaptureError> {
        let deadline = Instant::now() + wait;
        loop {
            let error = match self.advance(deadline) {
                Err(error) if self.frames == 0 => error,
                outcome => return outcome,
            };
            // A frame that was decoded and then refused would be refused from any decoder.
            let may_be_the_decoder = self.layout.is_none() && !self.pipeline.has_refused_the_stream();
            match error.fault {
                CameraFault::BadStream if self.choose_next_route(&error, may_be_the_decoder) => {}
                CameraFault::LoginRefused if self.plan.has_another_login() => self.plan.login += 1,
                _ => return Err(self.explain(error)),
            }
            self.restart()?;
        }
    }

    /// Takes the news that no frame came in time. If a decoder has taken frames and given none, the next route is
    /// started, and gets as long again.
    pub(crate) fn handle_timeout(&mut self, waited: Duration) -> Result<(), CaptureError> {
        let error = CaptureError::new(CameraFault::TimedOut, format!("no frame came for {} s", waited.as_secs_f64()));
        if self.pipeline.plugged().is_none() && self.plan.has_older_source() {
            self.plan.uses_older_source = true;
            return self.restart();
        }
        // A key frame that came at the last moment says nothing about the decoder.
        let had_its_chance = self.frames == 0 && self.pipeline.decoding_for().is_some_and(|time| time > waited / 4);
        let Some(decoder) = self.pipeline.decoder().filter(|_| had_its_chance) else { return Err(error) };
        let error = CaptureError { detail: format!("{error}, though {decoder} was given some"), ..error };
        if self.choose_next_route(&error, true) { self.restart() } else { Err(error) }
    }

    /// Changes the plan to a slower route, or else to another decoder on the CPU. False if nothing is left.
    fn choose_next_route(&mut self, error: &CaptureError, may_be_the_decoder: bool) -> bool {
        match self.pipeline.plugged() {
            Some(Plugged { fallback_route: Some(route), .. }) => {
                self.plan.route = *route;
                self.fallback.get_or_insert(format!("a faster way to decode failed: {error}"));
            }
            Some(Plugged { decoder: Some(decoder), has_spare_decoder: true, .. }) if may_be_the_decoder => {
                self.plan.failed_decoders.push(decoder.clone());
                self.fallback.get_or_insert(format!("{decoder} failed: {error}"));
                let explained = self.with_codec(error.clone());
                self.first_decoders_error.get_or_insert(explained);
            }
            _ => return false,
        }
        true
    }

    fn restart(&mut self) -> Result<(), CaptureError> {
        self.pipeline.close_and_wait();
        self.layout = None;
        self.pipeline = Pipeline::start(&self.plan)?;
        Ok(())
    }

    fn advance(&mut self, deadline: Instant) -> Result<Next, CaptureError> {
        loop {
            if let Some(still) = self.only_frame.as_ref().filter(|_| self.is_still) {
                return self.picture(still.clone()).map(Next::Picture);
            }
            match self.pipeline.next(deadline)? {
                None => return Ok(Next::Pending),
                Some(PipelineEvent::Frame(decoded)) => {
                    self.only_frame = (self.frames == 0 && self.plan.loops()).then(|| decoded.clone());
                    return self.picture(decoded).map(Next::Picture);
                }
                Some(PipelineEvent::End) if self.frames == 0 => return Err(self.ended_empty()),
                Some(PipelineEvent::End) if !self.plan.loops() => return Ok(Next::End),
                Some(PipelineEvent::End) if self.frames == 1 => self.is_still = true,
                // It could not be wound back, so it is opened again.
                Some(PipelineEvent::End) if self.frames_since_rewind == 0 => {
                    self.pipeline = Pipeline::start(&self.plan)?
                }
                Some(PipelineEvent::End) => {
                    self.frames_since_rewind = 0;
                    self.pipeline.rewind();
                }
            }
            if Instant::now() >= deadline {
                return Ok(Next::Pending);
            }
        }
    }

    /// Adds what GStreamer's own errors leave out.
    fn explain(&mut self, error: CaptureError) -> CaptureError {
        match error.fault {
            CameraFault::LoginRefused => login::explain(error, &self.pipeline.challenges()),
            CameraFault::BadStream => self.first_decoders_error.take().unwrap_or_else(|| self.with_codec(error)),
            _ => error,
        }
    }

    fn with_codec(&self, error: CaptureError) -> CaptureError {
        let Some(Plugged { decoder: Some(decoder), codec, .. }) = self.pipeline.plugged() else { return error };
        let is_jpeg_file = matches!(self.plan.spec.source, Source::File(_)) && decoder.contains("jpeg");
        let advice = if is_jpeg_file { ". If it is a CMYK JPEG, save it as RGB" } else { "" };
        CaptureError { detail: format!("{error} ({codec}, in {decoder}){advice}"), ..error }
    }

    fn ended_empty(&self) -> CaptureError {
        match self.plan.spec.source {
            Source::Rtsp(_) | Source::Rtmp(_) | Source::Srt(_) => {
                CaptureError::new(CameraFault::Disconnected, "the stream ended before its first frame")
            }
            _ => CaptureError::bad_stream("it holds no frame that can be decoded"),
        }
    }

    fn picture(&mut self, decoded: DecodedBuffer) -> Result<Picture, CaptureError> {
        let DecodedBuffer { buffer, caps, orientation } = decoded;
        let layout = match self.layout.take() {
            Some(layout) if layout.caps.as_ptr() == caps.as_ptr() => layout,
            _ => BufferLayout::new(caps, &self.plan.spec)?,
        };
        let layout = self.layout.insert(layout);
        let timestamp = buffer.pts();
        let step = timestamp.zip(self.last_timestamp).and_then(|(now, before)| now.checked_sub(before));
        let mut picture = Picture::map(buffer, layout, orientation, self.plan.capture.gpu.as_ref())?;
        if self.frames > 0 {
            let frames = layout.info.fps().numer();
            let seconds = layout.info.fps().denom();
            let stated = Duration::try_from_secs_f64(f64::from(seconds) / f64::from(frames)).ok();
            let step = step.filter(|step| !step.is_zero()).map(Duration::from).or(stated.filter(|_| !self.is_still));
            self.position = self.position.saturating_add(step.unwrap_or(DEFAULT_INTERVAL));
        }
        picture.number = self.frames;
        picture.position = self.position;
        self.last_timestamp = timestamp;
        self.frames += 1;
        self.frames_since_rewind += 1;
        Ok(picture)
    }
}
