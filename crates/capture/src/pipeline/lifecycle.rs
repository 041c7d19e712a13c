//! Changes a pipeline's state on a thread of its own, because a driver can hang in any such change for ever.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;
use linewatch_core::camera::CameraFault;
use linewatch_core::config::camera::Source;

use super::{CallbackState, PipelineEvent, http};
use crate::error::CaptureError;

/// A camera opens no further pipeline while this many of its old ones hang, which bounds what it can leak.
const MAX_CLOSING_PER_CAMERA: usize = 4;
/// The longest name that Linux gives a thread.
const MAX_THREAD_NAME_BYTES: usize = 15;

/// Every pipeline that is not yet torn down. Its thread holds the strong reference.
static PIPELINES: Mutex<Vec<Weak<PipelineRecord>>> = Mutex::new(Vec::new());

struct PipelineRecord {
    thread_name: String,
    closing_since: std::sync::OnceLock<Instant>,
}

fn pipelines() -> MutexGuard<'static, Vec<Weak<PipelineRecord>>> {
    let mut pipelines = PIPELINES.lock().unwrap_or_else(PoisonError::into_inner);
    pipelines.retain(|record| record.strong_count() > 0);
    pipelines
}

fn count_closing(matches: impl Fn(&PipelineRecord, Instant) -> bool) -> usize {
    let pipelines = pipelines();
    let records = pipelines.iter().filter_map(Weak::upgrade);
    records.filter(|record| record.closing_since.get().is_some_and(|since| matches(record, *since))).count()
}

/// How many of this process's pipelines are running or being torn down.
pub fn open_pipelines() -> usize {
    pipelines().len()
}

/// How many of this process's pipelines have been in their teardown for longer than this.
pub fn stuck_pipelines(timeout: Duration) -> usize {
    count_closing(|_, since| since.elapsed() > timeout)
}

/// The name of every thread that works for a camera, so that a crash or a busy core can be traced to it.
pub fn thread_name(camera: &str) -> String {
    let name = format!("cam:{camera}");
    if name.len() <= MAX_THREAD_NAME_BYTES && camera.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        return name;
    }
    let mut hasher = DefaultHasher::new();
    camera.hash(&mut hasher);
    format!("cam~{:011x}", hasher.finish() >> 20)
}

/// Plays a pipeline until it is dropped, and then tears it down without making anyone wait.
pub(super) struct Lifecycle {
    /// The thread ends when this disconnects.
    _rewinds: Arc<SyncSender<()>>,
    record: Weak<PipelineRecord>,
}

impl Lifecycle {
    /// Also gives a channel that disconnects when the teardown is over.
    pub fn start(pipeline: gst::Pipeline, shared: Arc<CallbackState>) -> Result<(Self, Receiver<()>), CaptureError> {
        let thread_name = shared.plan.thread_name.clone();
        if count_closing(|record, _| record.thread_name == thread_name) >= MAX_CLOSING_PER_CAMERA {
            return Err(CaptureError::new(CameraFault::Unavailable, "its earlier pipelines are stuck in teardown"));
        }
        let thread = std::thread::Builder::new().name(thread_name.clone());
        let record = Arc::new(PipelineRecord { thread_name, closing_since: Default::default() });
        let (rewinds, rewind_requests) = mpsc::sync_channel(1);
        let (running, finished) = mpsc::sync_channel(0);
        let rewinds = Arc::new(rewinds);
        shared.rewinds.get_or_init(|| Arc::downgrade(&rewinds));
        let lifecycle = Self { _rewinds: rewinds, record: Arc::downgrade(&record) };
        pipelines().push(Arc::downgrade(&record));
        let spawned = thread.spawn(move || {
            run(pipeline, &shared, &rewind_requests);
            drop((shared, record, running));
        });
        spawned.map_err(|error| CaptureError::new(CameraFault::Unavailable, error))?;
        Ok((lifecycle, finished))
    }
}

impl Drop for Lifecycle {
    fn drop(&mut self) {
        if let Some(record) = self.record.upgrade() {
            record.closing_since.get_or_init(Instant::now);
        }
    }
}

fn run(pipeline: gst::Pipeline, shared: &CallbackState, rewinds: &Receiver<()>) {
    let started = pipeline.set_state(gst::State::Paused).and_then(|paused| {
        shared.is_live.fetch_or(paused == gst::StateChangeSuccess::NoPreroll, Ordering::Release);
        pipeline.set_state(gst::State::Playing)
    });
    if started.is_err() {
        // The element at fault has usually said why already, and the first error is kept.
        shared.fail(CaptureError::new(CameraFault::Unavailable, "the source cannot be started"));
    } else if !matches!(shared.plan.spec.source, Source::Http(_) | Source::Rtsp(_)) {
        // Those two connect later, and say so on the bus.
        shared.is_open.store(true, Ordering::Release);
    }
    if let Some(source) = pipeline.by_name(http::SOURCE_NAME) {
        poll_snapshots(&source, shared, rewinds);
    }
    for () in rewinds {
        if pipeline.seek_simple(gst::SeekFlags::FLUSH, gst::ClockTime::ZERO).is_err() {
            shared.send(PipelineEvent::End);
        }
    }
    // Twice, because a streaming thread may add the decoder while the first change is under way.
    for _ in 0..2 {
        let _ = pipeline.set_state(gst::State::Null);
    }
}

/// Makes the next request after each answer that held one picture, at the wanted rate, until the owner has gone.
fn poll_snapshots(source: &gst::Element, shared: &CallbackState, answers: &Receiver<()>) {
    let mut due = Instant::now();
    for () in answers {
        let now = Instant::now();
        due = (due + shared.plan.wanted.interval()).max(now);
        if answers.recv_timeout(due - now) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
        if source.set_state(gst::State::Ready).and_then(|_| source.set_state(gst::State::Playing)).is_err() {
            shared.fail(CaptureError::new(CameraFault::Disconnected, "the next picture cannot be asked for"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thread_names_fit_and_tell_long_camera_names_apart() {
        assert_eq!(thread_name("infeed"), "cam:infeed");
        let names = ["packing-line-left", "packing-line-right", "é \"x\""].map(thread_name);
        assert!(names.iter().all(|name| name.len() == MAX_THREAD_NAME_BYTES) && names[0] != names[1]);
    }
}
