//! One GStreamer pipeline: source, parser, decoder, sink. It is never repaired, only replaced.
//!
//! The decoder is chosen and plugged in when the parser has found the video, by [`decode`] rather than by
//! `decodebin`, because the choice decides which memory the frames land in.

mod aspect;
pub(crate) mod codec;
mod decode;
pub(crate) mod description;
pub(crate) mod elements;
mod file;
mod frame_header;
mod http;
mod jetson;
pub(crate) mod lifecycle;
mod parser;
mod program_stream;
mod rtp_times;
mod samples;
mod size_limit;
pub(crate) mod source;
mod stream;
mod tap;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app as gst_app;
use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_core::frame::Orientation;

use self::elements::make;
use self::lifecycle::Lifecycle;
use self::samples::SuspectedDepth;
use crate::clips::CodedRing;
use crate::error::CaptureError;
use crate::generator::WantedRate;
use crate::picture::orientation;
use crate::{Capture, login};

/// How long a failed pipeline gets to release its device before the next route opens it.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// The longest that an error can wait to be seen, if it came just as the owner began to wait for a frame.
const ERROR_POLL: Duration = Duration::from_millis(200);

/// The ways from a stream to the engine, fastest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    /// Hardware decodes, and frames stay on the GPU.
    Gpu,
    /// Hardware decodes, and frames are copied to the host.
    Copy,
    /// The CPU decodes.
    Software,
}

/// Everything that a pipeline is built from.
#[derive(Clone)]
pub(crate) struct PipelineSpec {
    pub capture: Capture,
    pub spec: CaptureSpec,
    pub thread_name: String,
    pub route: Route,
    pub wanted: WantedRate,
    /// Which reading of the URL's login to use.
    pub login: usize,
    /// The decoders on the CPU that gave no frame of this stream.
    pub failed_decoders: Vec<String>,
    /// The usual source gave nothing, and another element reads the same protocol.
    pub uses_older_source: bool,
    /// Where coded frames are kept for clips.
    pub ring: Option<CodedRing>,
    /// Files loop, and a live stream sheds what its decoder cannot keep up with.
    is_endless: bool,
}

impl PipelineSpec {
    pub fn once(capture: Capture, spec: CaptureSpec) -> Self {
        Self {
            capture,
            spec,
            thread_name: "reader".into(),
            route: Route::Gpu,
            wanted: WantedRate::default(),
            login: 0,
            uses_older_source: false,
            failed_decoders: Vec::new(),
            ring: None,
            is_endless: false,
        }
    }

    pub fn endless(capture: Capture, spec: CaptureSpec, camera: &str) -> Self {
        Self { thread_name: lifecycle::thread_name(camera), is_endless: true, ..Self::once(capture, spec) }
    }

    pub fn has_another_login(&self) -> bool {
        self.spec.source.address().is_some_and(|address| self.login + 1 < address.logins.len())
    }

    pub fn has_older_source(&self) -> bool {
        !self.uses_older_source && stream::suits_older_rtmp_source(&self.spec)
    }

    /// Whether a URL that gives one picture is asked again.
    pub fn polls_snapshots(&self) -> bool {
        self.is_endless || self.wanted.is_known()
    }

    pub fn loops(&self) -> bool {
        self.is_endless && matches!(self.spec.source, Source::File(_))
    }
}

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
        let sink = sink(&shared)?;
        pipeline.add(&sink)?;
        watch_bus(&pipeline, Arc::clone(&shared));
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

/// A sink that ignores the camera's clock: frames are ordered and timed by their arrival alone.
fn sink(shared: &Arc<CallbackState>) -> Result<gst::Element, CaptureError> {
    let element = make("appsink")?;
    for property in ["sync", "async", "enable-last-sample"] {
        element.set_property(property, false);
    }
    let for_frames = Arc::clone(shared);
    let for_end = Arc::clone(shared);
    let for_tags = Arc::clone(shared);
    let deliver = move |sink: &gst_app::AppSink| {
        let sample = sink.pull_sample().map_err(|_| gst::FlowError::Flushing)?;
        let (buffer, caps) = sample.buffer_owned().zip(sample.caps_owned()).ok_or(gst::FlowError::NotNegotiated)?;
        let tagged = *for_frames.tagged_orientation.lock().unwrap_or_else(PoisonError::into_inner);
        let orientation = for_frames.plan.spec.rotate.map_or(tagged, |degrees| orientation(degrees, false));
        let is_wanted = for_frames.send(PipelineEvent::Frame(DecodedBuffer { buffer, caps, orientation }));
        if is_wanted { Ok(gst::FlowSuccess::Ok) } else { Err(gst::FlowError::Flushing) }
    };
    let end = move |sink: &gst_app::AppSink| {
        if let Some(duration) = sink.query_duration::<gst::ClockTime>() {
            for_end.duration.get_or_init(|| duration.into());
        }
        for_end.send(PipelineEvent::End);
    };
    let callbacks = gst_app::AppSinkCallbacks::builder().new_sample(deliver).eos(end);
    element.downcast_ref::<gst_app::AppSink>().expect("appsink makes an AppSink").set_callbacks(callbacks.build());

    let input = element.static_pad("sink").expect("a sink has a sink pad");
    input.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, probe| {
        if let Some(gst::EventView::Tag(tags)) = probe.event().map(|event| event.view())
            && let Some(tag) = tags.tag().get::<gst::tags::ImageOrientation>()
            && let Some((prefix, degrees)) = tag.get().split_once("rotate-")
        {
            let turn = orientation(degrees.parse().unwrap_or(0), prefix == "flip-");
            *for_tags.tagged_orientation.lock().unwrap_or_else(PoisonError::into_inner) = turn;
        }
        gst::PadProbeReturn::Ok
    });
    // Saying that any stride and offset will do spares the decoder a copy of each padded frame.
    input.add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, |_, probe| {
        match probe.query_mut().map(|query| query.view_mut()) {
            Some(gst::QueryViewMut::Allocation(allocation)) => {
                allocation.add_allocation_meta::<gstreamer_video::VideoMeta>(None);
                gst::PadProbeReturn::Handled
            }
            _ => gst::PadProbeReturn::Ok,
        }
    });
    Ok(element)
}

/// Handles messages as they are posted, so that none piles up and no main loop is needed.
fn watch_bus(pipeline: &gst::Pipeline, shared: Arc<CallbackState>) {
    pipeline.bus().expect("a pipeline has a bus").set_sync_handler(move |_, message| {
        match message.view() {
            gst::MessageView::Error(error) => {
                shared.has_element_failed.fetch_or(shared.error.get().is_none(), Ordering::Release);
                shared.fail(CaptureError::from_bus(error, &shared.plan.spec.source));
            }
            gst::MessageView::Element(report) if report.has_name("http-headers") => {
                let challenges = report.structure().map(login::http_challenges).unwrap_or_default();
                *shared.challenges.lock().unwrap_or_else(PoisonError::into_inner) = challenges;
                shared.is_open.store(true, Ordering::Release);
            }
            // An RTSP camera has agreed to play.
            gst::MessageView::Progress(step) if matches!(step.get(), (gst::ProgressType::Complete, "request", _)) => {
                shared.is_open.store(true, Ordering::Release);
            }
            gst::MessageView::Application(request) if request.has_name(http::SNAPSHOT_ENDED) => {
                shared.is_polled.store(true, Ordering::Release);
                shared.rewind();
            }
            gst::MessageView::StreamStatus(status) if status.get().0 == gst::StreamStatusType::Enter => {
                // A task gives its name to its thread, and a thread to those that it starts.
                if let Some(task) = status.stream_status_object().and_then(|task| task.get::<gst::Object>().ok()) {
                    task.set_property("name", &shared.plan.thread_name);
                }
                parser::wait_until_plugged(&status.get().1, &shared);
            }
            _ => {}
        }
        gst::BusSyncReply::Drop
    });
}
