//! Supervises one camera from outside its pipeline: deadlines, real-time pacing, and rebuilds for ever.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use linewatch_core::camera::{CameraFault, LearntView, PictureFault};
use linewatch_core::secret::Secret;
use linewatch_core::time::Timestamp;

use crate::error::CaptureError;
use crate::generator::WantedRate;
use crate::picture::Picture;
use crate::picture_check::PictureCheck;
use crate::pipeline::PipelineSpec;
use crate::reader::{Next, Reader, StreamInfo};
use crate::view_check::ViewCheck;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// Short, so that a camera is streaming again within seconds of its return, however long it was away.
const MAX_BACKOFF: Duration = Duration::from_secs(2);
/// The waits after each refused login in a row, of which the last repeats. Cameras lock an account that is tried too
/// often, but one that has just started may refuse a good password for a moment.
const LOGIN_BACKOFF_S: [u64; 5] = [2, 3, 15, 60, 300];
/// How soon a camera that is waiting for a frame notices that it was dropped.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// What a camera tells its owner.
#[allow(clippy::large_enum_variant, reason = "boxing would allocate for every frame")]
pub enum CameraEvent {
    /// A pipeline gave its first frame, which follows. One that sends a frame for each part also says this once it is open.
    Streaming(StreamInfo),
    /// A frame. Numbers keep rising across rebuilds. The camera waits for as long as the call takes.
    Frame(Picture),
    /// This many frames were thrown away before the decoder, which cannot keep up.
    Overrun(u64),
    /// The picture's alarm changed, as of the moment given.
    Picture(Option<PictureFault>, Instant),
    /// The pipeline failed and will be rebuilt.
    Failed(CaptureError),
}

/// A running camera. Dropping it stops the camera without waiting for it.
pub struct Camera {
    /// Its thread ends when this disconnects.
    _owner: SyncSender<Infallible>,
    wanted: WantedRate,
    switches: Arc<Switches>,
}

/// What an owner can change without restarting the camera.
#[derive(Default)]
struct Switches {
    checks_every_frame: AtomicBool,
    is_frame_due: AtomicBool,
    forgets_view: AtomicBool,
    views: Mutex<ViewExchange>,
}

#[derive(Default)]
struct ViewExchange {
    to_restore: Option<LearntView>,
    learnt: Option<LearntView>,
}

impl Switches {
    fn views(&self) -> MutexGuard<'_, ViewExchange> {
        self.views.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Camera {
    pub(crate) fn start(plan: PipelineSpec, report: impl FnMut(CameraEvent) + Send + 'static) -> std::io::Result<Self> {
        let (_owner, owner) = mpsc::sync_channel(1);
        let wanted = plan.wanted.clone();
        let thread = std::thread::Builder::new().name(plan.thread_name.clone());
        let picture_check = PictureCheck::new(&plan.spec);
        let switches = Arc::<Switches>::default();
        let camera = CameraThread { plan, report, owner, picture_check, switches: Arc::clone(&switches), frames: 0 };
        thread.spawn(move || camera.run())?;
        Ok(Self { _owner, wanted, switches })
    }

    /// Says whether each frame is to have its own [`Picture::fault`] and [`Picture::is_stale`].
    pub fn set_checks_every_frame(&self, checks: bool) {
        self.switches.checks_every_frame.store(checks, Ordering::Relaxed);
    }

    /// Says whether a part waits for its frame. A camera that sends a frame for each part can time out only then.
    pub fn set_frame_due(&self, is_due: bool) {
        self.switches.is_frame_due.store(is_due, Ordering::Relaxed);
    }

    /// Has it learn its view anew, so that it no longer counts as turned.
    pub fn forget_view(&self) {
        self.switches.forgets_view.store(true, Ordering::Relaxed);
    }

    /// Has it go on from a view that was learnt earlier, so that a turn in between is noticed.
    pub fn restore_view(&self, view: LearntView) {
        self.switches.views().to_restore = Some(view);
    }

    /// Its view, if that has been learnt or has changed notably since the last call.
    pub fn take_learnt_view(&self) -> Option<LearntView> {
        self.switches.views().learnt.take()
    }

    /// Says how many frames a second are wanted, which spares a generated scene from drawing the rest.
    pub fn set_wanted_fps(&self, fps: f64) {
        self.wanted.set(fps);
    }
}

/// Why a pipeline was given up.
enum StopReason {
    Failed(CaptureError),
    Dropped,
}

impl From<CaptureError> for StopReason {
    fn from(error: CaptureError) -> Self {
        Self::Failed(error)
    }
}

struct CameraThread<F> {
    plan: PipelineSpec,
    report: F,
    owner: Receiver<Infallible>,
    picture_check: PictureCheck,
    switches: Arc<Switches>,
    frames: u64,
}

impl<F: FnMut(CameraEvent)> CameraThread<F> {
    fn run(mut self) {
        let mut backoff = Backoff::default();
        loop {
            let frames_before = self.frames;
            let began = Instant::now();
            let password = self.stored_password();
            let Err(StopReason::Failed(error)) = self.stream() else { return };
            if self.frames > frames_before {
                backoff.handle_streamed(began.elapsed());
            }
            let wait = backoff.after(error.fault);
            (self.report)(CameraEvent::Failed(error));
            if let Err(StopReason::Dropped) = self.wait_to_retry(wait, password) {
                return;
            }
        }
    }

    fn stored_password(&self) -> Option<Secret> {
        self.plan.spec.password.as_ref()?.read().ok()
    }

    /// Waits, but no longer once the password's file holds another password than the one `tried`.
    fn wait_to_retry(&self, mut wait: Duration, tried: Option<Secret>) -> Result<(), StopReason> {
        loop {
            self.sleep(wait.min(MAX_BACKOFF))?;
            wait = wait.saturating_sub(MAX_BACKOFF);
            if wait.is_zero() || self.stored_password() != tried {
                return Ok(());
            }
        }
    }

    fn stream(&mut self) -> Result<Infallible, StopReason> {
        let mut reader = Reader::open(self.plan.clone())?;
        let mut pacer = Pacer::default();
        let mut is_announced = false;
        loop {
            let Some(mut picture) = self.next_picture(&mut reader)? else {
                if !std::mem::replace(&mut is_announced, true) {
                    (self.report)(CameraEvent::Streaming(reader.info()));
                }
                continue;
            };
            is_announced = true;
            if picture.number == 0 {
                self.picture_check.set_decoder(reader.info().decoder.as_deref());
                (self.report)(CameraEvent::Streaming(reader.info()));
            }
            if !self.plan.spec.unpaced && !reader.pipeline().is_live() {
                self.sleep(pacer.delay(picture.position, Instant::now()))?;
                picture.decoded_at = Instant::now();
                picture.time = Timestamp::now();
            }
            if let Some((ring, timestamp)) = self.plan.ring.as_ref().zip(picture.timestamp) {
                ring.note_decoded(timestamp, picture.decoded_at);
            }
            if let overruns @ 1.. = reader.pipeline().take_overruns() {
                (self.report)(CameraEvent::Overrun(overruns));
            }
            self.exchange_views();
            if self.switches.checks_every_frame.load(Ordering::Relaxed) {
                self.picture_check.inspect_alone(&mut picture);
            }
            if let Some((alarm, since)) = self.picture_check.inspect(&picture) {
                (self.report)(CameraEvent::Picture(alarm, since));
            }
            picture.doubt = self.picture_check.doubt();
            picture.number = self.frames;
            self.frames += 1;
            (self.report)(CameraEvent::Frame(picture));
        }
    }

    fn exchange_views(&mut self) {
        let check = &mut self.picture_check.view;
        let mut views = self.switches.views();
        if let Some(view) = views.to_restore.take() {
            check.restore(view);
        }
        if self.switches.forgets_view.swap(false, Ordering::Relaxed) {
            *check = ViewCheck::new(&self.plan.spec);
        }
        if let Some(view) = check.take_changed_view() {
            views.learnt = Some(view);
        }
    }

    /// Gives `None` from time to time while the camera waits for a part.
    fn next_picture(&self, reader: &mut Reader) -> Result<Option<Picture>, StopReason> {
        let mut began = Instant::now();
        loop {
            let timeout = reader.frame_timeout();
            self.sleep(Duration::ZERO)?;
            match reader.next_within(POLL_INTERVAL.min(timeout))? {
                Next::Picture(picture) => return Ok(Some(picture)),
                Next::Pending if self.is_between_parts(reader) => return Ok(None),
                Next::Pending if began.elapsed() < timeout => {}
                Next::Pending => {
                    reader.handle_timeout(timeout)?;
                    began = Instant::now();
                }
                Next::End => return Err(CaptureError::new(CameraFault::Disconnected, "the stream ended").into()),
            }
        }
    }

    fn is_between_parts(&self, reader: &Reader) -> bool {
        self.plan.spec.frame_per_part
            && reader.pipeline().is_open()
            && !self.switches.is_frame_due.load(Ordering::Relaxed)
    }

    /// Waits, unless the camera is dropped.
    fn sleep(&self, duration: Duration) -> Result<(), StopReason> {
        match self.owner.recv_timeout(duration) {
            Err(RecvTimeoutError::Timeout) => Ok(()),
            Err(RecvTimeoutError::Disconnected) => Err(StopReason::Dropped),
        }
    }
}

/// How long to wait after each failure.
#[derive(Default)]
struct Backoff {
    /// The last wait after any fault but a refused login.
    last: Duration,
    /// The logins refused since the last frame.
    refusals: usize,
}

impl Backoff {
    fn handle_streamed(&mut self, lasted: Duration) {
        self.refusals = 0;
        // A camera that gives one frame and fails must back off like one that gives none.
        if lasted > MAX_BACKOFF {
            self.last = Duration::ZERO;
        }
    }

    fn after(&mut self, fault: CameraFault) -> Duration {
        if fault == CameraFault::LoginRefused {
            self.refusals = (self.refusals + 1).min(LOGIN_BACKOFF_S.len());
            return Duration::from_secs(LOGIN_BACKOFF_S[self.refusals - 1]);
        }
        self.last = (self.last * 2).clamp(FIRST_BACKOFF, MAX_BACKOFF);
        self.last
    }
}

/// Plays a recording in real time.
#[derive(Default)]
struct Pacer {
    /// The last frame's position, and when it was due.
    last: Option<(Duration, Instant)>,
}

impl Pacer {
    /// A longer pause in a recording is a broken timestamp, or at least not worth waiting for.
    const MAX_STEP: Duration = Duration::from_secs(5);

    /// How long to hold the frame at `position`. Time lost to a stall is let go, not made up in a burst.
    fn delay(&mut self, position: Duration, now: Instant) -> Duration {
        let due = self.last.map_or(now, |(earlier, was_due)| {
            let step = position.saturating_sub(earlier).min(Self::MAX_STEP);
            if now > was_due + step + step / 2 { now } else { was_due + step }
        });
        self.last = Some((position, due));
        due.saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refused_logins_wait_ever_longer_until_a_frame_comes_and_slow_no_other_retry() {
        use CameraFault::{LoginRefused, Refused};
        let mut backoff = Backoff::default();
        let waits = [(); 6].map(|()| (backoff.after(LoginRefused).as_secs(), backoff.after(Refused).as_millis()));
        assert_eq!(waits, [(2, 100), (3, 200), (15, 400), (60, 800), (300, 1600), (300, 2000)]);
        backoff.handle_streamed(Duration::ZERO);
        assert_eq!([LoginRefused, Refused].map(|fault| backoff.after(fault).as_millis()), [2000, 2000]);
        backoff.handle_streamed(Duration::from_secs(3));
        assert_eq!(backoff.after(Refused), FIRST_BACKOFF);
    }

    #[test]
    fn a_recording_keeps_its_own_time_without_drift_and_does_not_rush_after_a_stall() {
        let mut pacer = Pacer::default();
        let start = Instant::now();
        let ms = Duration::from_millis;
        let delays = [(0, 0), (100, 7), (200, 230), (300, 231), (400, 2000), (500, 2001), (900_000, 2100)]
            .map(|(position, now)| pacer.delay(ms(position), start + ms(now)).as_millis());
        assert_eq!(delays, [0, 93, 0, 69, 0, 99, 5000]);
    }
}
