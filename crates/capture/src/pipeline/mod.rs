//! One GStreamer pipeline: source, parser, decoder, sink. It is never repaired, only replaced.
//!
//! The decoder is chosen and plugged in when the parser has found the video, by [`decode`] rather than by
//! `decodebin`, because the choice decides which memory the frames land in.

mod aspect;
mod bus;
mod codec;
mod decode;
mod description;
mod file;
mod frame_header;
mod http;
mod jetson;
pub(crate) mod lifecycle;
mod parser;
mod program_stream;
mod rtp_times;
mod samples;
mod sink;
mod size_limit;
pub(crate) mod source;
mod spec;
mod stream;
mod tap;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;
use linewatch_core::config::camera::Source;
use linewatch_core::frame::Orientation;

use self::lifecycle::Lifecycle;
use self::samples::SuspectedDepth;
pub(crate) use self::spec::{PipelineSpec, Route};
use crate::error::CaptureError;
use crate::login;

/// How long a failed pipeline gets to release its device before the next route opens it.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// The longest that an error can wait to be seen, if it came just as the owner began to wait for a frame.
const ERROR_POLL: Duration = Duration::from_millis(200);

/// A buffer with what is needed to read it.
#[derive(Clone)]
pub(crate) struct DecodedBuffer {
    pub buffer: gst::Buffer,
    pub caps: gst::Caps,
    pub orientation: Orientation,
}

pub(crate) enum PipelineEvent {
    Frame(DecodedBuffer),
    End,
}

/// What was plugged in behind the parser.
pub(crate) struct Plugged {
    pub decoder: Option<String>,
    pub codec: String,
    /// What to try if this fails.
    pub fallback_route: Option<Route>,
    /// Another decoder on the CPU takes the stream too.
    pub has_spare_decoder: bool,
    pub suspected_depth: SuspectedDepth,
}

/// What a pipeline's callbacks share with its owner. It holds no element, so nothing keeps a pipeline alive.
struct CallbackState {
    plan: PipelineSpec,
    /// `None` wakes the owner to look at `error`.
    events: SyncSender<Option<PipelineEvent>>,
    error: OnceLock<CaptureError>,
    /// The error is an element's, and not a refusal of our own.
    has_element_failed: AtomicBool,
    /// Set once the video is found.
    plugged: OnceLock<Plugged>,
    /// When the decoder was given a frame that needs no other.
    first_key_frame: OnceLock<Instant>,
    /// The ways to log in that an HTTP camera offered.
    challenges: Mutex<Vec<String>>,
    /// The source gives one picture a request.
    is_polled: AtomicBool,
    /// Asks the pipeline's thread to read the source from its start again.
    rewinds: OnceLock<Weak<SyncSender<()>>>,
    tagged_orientation: Mutex<Orientation>,
    /// The parser knows the format, and has plugged in what reads it.
    is_typed: AtomicBool,
    is_live: AtomicBool,
    /// The source has started, and a camera on the network has answered.
    is_open: AtomicBool,
    overruns: AtomicU64,
    /// The length that the source claims, once it has ended.
    duration: OnceLock<Duration>,
}

impl CallbackState {
    /// Waits until the owner takes it, which holds the decoder back. False once the owner has gone.
    fn send(&self, event: PipelineEvent) -> bool {
        self.events.send(Some(event)).is_ok()
    }

    fn rewind(&self) {
        if let Some(rewinds) = self.rewinds.get().and_then(Weak::upgrade) {
            // If the queue is full, a rewind is already on its way.
            let _ = rewinds.try_send(());
        }
    }

    fn fail(&self, error: CaptureError) {
        if self.error.set(error).is_ok() {
            // An owner that is not waiting yet sees the error by itself, within `ERROR_POLL`.
            let _ = self.events.try_send(None);
        }
    }
}

/// A running pipeline. Dropping it starts its teardown, for which a camera does not wait.
pub(crate) struct Pipeline {
    shared: Arc<CallbackState>,
    /// The receiver goes first, which frees a streaming thread that waits in [`CallbackState::send`].
    running: Option<(Receiver<Option<PipelineEvent>>, Lifecycle)>,
    finished: Receiver<()>,
}

impl Pipeline {
    pub fn start(plan: &PipelineSpec) -> Result<Self, CaptureError> {
        // No queue: a file would keep it full, and a decoder's pool never gives back a buffer, 4 MB each at 1080p.
        let (sender, events) = mpsc::sync_channel(0);
        let shared = Arc::new(CallbackState {
            plan: plan.clone(),
            events: sender,
            error: OnceLock::new(),
            has_element_failed: AtomicBool::new(false),
            plugged: OnceLock::new(),
            first_key_frame: OnceLock::new(),
            challenges: Mutex::default(),
            is_polled: AtomicBool::new(false),
            rewinds: OnceLock::new(),
            tagged_orientation: Mutex::default(),
            is_typed: AtomicBool::new(false),
            // The RTMP source does not say that it is live.
            is_live: AtomicBool::new(matches!(plan.spec.source, Source::Rtmp(_))),
            is_open: AtomicBool::new(false),
            overruns: AtomicU64::new(0),
            duration: OnceLock::new(),
        });
        let (pipeline, parser) = source::build(plan)?;
        if let Some(context) = plan.capture.gpu.as_ref().and_then(|gpu| gpu.gstreamer_context()) {
            pipeline.set_context(context);
        }
        let sink = sink::build(&shared)?;
        pipeline.add(&sink)?;
        bus::watch(&pipeline, Arc::clone(&shared));
        parser::watch(&parser, &sink, &shared);
        let (lifecycle, finished) = Lifecycle::start(pipeline, Arc::clone(&shared))?;
        Ok(Self { shared, running: Some((events, lifecycle)), finished })
    }

    /// The next event, or `None` at the deadline. Frames decoded before a failure are still given.
    pub fn next(&self, deadline: Instant) -> Result<Option<PipelineEvent>, CaptureError> {
        let Some((events, _)) = &self.running else { return Ok(Some(PipelineEvent::End)) };
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let wait = if self.shared.error.get().is_some() { Duration::ZERO } else { left.min(ERROR_POLL) };
            match (events.recv_timeout(wait).ok().flatten(), self.shared.error.get()) {
                (Some(PipelineEvent::End) | None, Some(error)) => return Err(error.clone()),
                (None, None) if left > ERROR_POLL => {}
                (event, _) => return Ok(event),
            }
        }
    }

    /// Goes back to the start of a file. If that fails, the next event is the end again.
    pub fn rewind(&self) {
        self.shared.rewind();
    }

    pub fn close_and_wait(&mut self) {
        self.running = None;
        let _ = self.finished.recv_timeout(CLOSE_TIMEOUT);
    }

    pub fn decoder(&self) -> Option<String> {
        self.plugged()?.decoder.clone()
    }

    pub fn plugged(&self) -> Option<&Plugged> {
        self.shared.plugged.get()
    }

    /// Whether the stream was stopped by a check of ours, which no other decoder would pass either.
    pub fn has_refused_the_stream(&self) -> bool {
        self.shared.error.get().is_some() && !self.shared.has_element_failed.load(Ordering::Acquire)
    }

    /// How long ago the decoder was given its first key frame.
    pub fn decoding_for(&self) -> Option<Duration> {
        self.shared.first_key_frame.get().map(Instant::elapsed)
    }

    /// The ways to log in that the camera offers.
    pub fn challenges(&self) -> Vec<String> {
        match &self.shared.plan.spec.source {
            Source::Rtsp(address) => login::rtsp_challenges(address).unwrap_or_default(),
            _ => self.shared.challenges.lock().unwrap_or_else(PoisonError::into_inner).clone(),
        }
    }

    /// Whether the source gives one picture a request.
    pub fn is_polled(&self) -> bool {
        self.shared.is_polled.load(Ordering::Acquire)
    }

    /// Whether the source keeps time by itself.
    pub fn is_live(&self) -> bool {
        self.shared.is_live.load(Ordering::Acquire)
    }

    /// Whether a frame could come at any moment.
    pub fn is_open(&self) -> bool {
        self.shared.is_open.load(Ordering::Acquire) || self.plugged().is_some()
    }

    pub fn stated_duration(&self) -> Option<Duration> {
        self.shared.duration.get().copied()
    }

    pub fn take_overruns(&self) -> u64 {
        self.shared.overruns.swap(0, Ordering::Relaxed)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // A command that reads a file exits next, and must not unload the GPU's libraries under a running decoder.
        if !self.shared.plan.is_endless {
            self.close_and_wait();
        }
    }
}
