//! Decides which frames the engine sees.
//!
//! Each camera holds at most one frame, its newest. Its rate is its share of the governor's budget or of the engine's
//! capacity, whichever is less. What is ready is batched by a deadline, so a camera that gives nothing delays nobody.
//! A frame that an inspection waits for goes ahead of all that, in a batch of such frames alone.
//! Any other frame in tiles takes turns with the batches of other cameras.
//!
//! Every camera needs the scheduler's lock for every frame, so nothing is written or logged under it.

mod shadow;
mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use linewatch_capture::{CameraEvent, Capture, CaptureError, CodedRing};
use linewatch_core::camera::{CameraFault, LearntView};
use linewatch_core::config::camera::CameraSpec;
use linewatch_engine::{Analysis, ModelSet, Plan};

pub(crate) use self::state::StagedModels;
use self::state::State;
use crate::job::Job;
use crate::pipe::AgentPipe;
use crate::protocol::{Doubt, Flaw, FrameId, Heartbeat, Message, Window, monotonic, monotonic_now};
use crate::slot::{Deferred, RecentFrame, Slot};
use crate::threads::lock;

/// How long a frame waits for others to share its pass.
const BATCH_DEADLINE: Duration = Duration::from_millis(2);
/// A teardown that takes longer than this will not end by itself.
const STUCK_AFTER: Duration = Duration::from_secs(30);

pub(crate) struct Scheduler {
    state: Mutex<State>,
    /// Wakes the engine.
    frame_ready: Condvar,
    /// Wakes unpaced cameras.
    turn_changed: Condvar,
    pipe: AgentPipe,
}

impl Scheduler {
    pub fn new(pipe: AgentPipe) -> Self {
        Self { state: Mutex::default(), frame_ready: Condvar::new(), turn_changed: Condvar::new(), pipe }
    }

    pub fn pipe(&self) -> &AgentPipe {
        &self.pipe
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Applies a change to anything that rates depend on.
    fn rebalance(&self, state: &mut State) {
        let now = monotonic_now();
        state.share_rates(now);
        if state.capture.is_some() {
            state.slots.iter_mut().for_each(|slot| slot.refresh(now, now, &self.pipe));
        }
        self.turn_changed.notify_all();
    }

    pub fn start(self: &Arc<Self>, capture: Capture, max_batch: usize) {
        let mut state = self.lock();
        state.capture = Some(capture);
        state.max_batch = max_batch.max(1);
        self.open_cameras(state);
    }

    pub fn has_room(&self) -> bool {
        self.lock().has_room
    }

    pub fn set_max_batch(&self, max_batch: usize) {
        self.lock().max_batch = max_batch.max(1);
    }

    /// Holds models for [`Self::swap`], and gives back those that it held.
    pub fn stage(&self, staged: Option<StagedModels>) -> Option<StagedModels> {
        std::mem::replace(&mut self.lock().staged, staged)
    }

    /// Changes models and cameras in one step, so that no frame asks for a model that is not there.
    pub fn swap(self: &Arc<Self>, cameras: Vec<CameraSpec>) {
        let mut state = self.lock();
        let staged = state.staged.take();
        state.incoming.extend(staged);
        self.replace_cameras(state, cameras);
        self.frame_ready.notify_one();
    }

    pub fn set_cameras(self: &Arc<Self>, cameras: Vec<CameraSpec>) {
        self.replace_cameras(self.lock(), cameras);
    }

    /// Restarts only the cameras whose pipeline would differ.
    fn replace_cameras(self: &Arc<Self>, mut state: MutexGuard<'_, State>, cameras: Vec<CameraSpec>) {
        let mut earlier = std::mem::take(&mut state.slots);
        for spec in cameras {
            let same_name = earlier.iter().position(|slot| *slot.name == spec.name);
            let slot = match same_name.filter(|index| earlier[*index].spec.capture == spec.capture) {
                Some(index) => {
                    let mut slot = earlier.swap_remove(index);
                    slot.plan = Plan::new(&spec.stages).into();
                    slot.stillness = spec.skip_still.then(Arc::default);
                    slot.spec = spec;
                    slot.fit_tiles();
                    slot
                }
                None => {
                    state.slots_made += 1;
                    Slot::new(state.slots_made, spec, same_name.is_some_and(|index| earlier[index].paused))
                }
            };
            state.slots.push(slot);
        }
        self.open_cameras(state);
    }

    /// Releases the lock, so the caller can then drop the slots that it has removed.
    fn open_cameras(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let mut deferred = Deferred::default();
        state.apply_holding(&mut deferred);
        if let State { capture: Some(capture), slots, video_spans, views, .. } = &mut *state {
            for slot in slots.iter_mut().filter(|slot| slot.camera.is_none()) {
                let scheduler = Arc::clone(self);
                let id = slot.id;
                slot.ring.keep(video_spans.get(&*slot.name).copied());
                let report = move |report| scheduler.handle(id, report);
                match capture.watch_keeping(&slot.name, &slot.spec.capture, slot.ring.clone(), report) {
                    Ok(camera) => {
                        views.get(&*slot.name).into_iter().for_each(|view| camera.restore_view(view.clone()));
                        slot.camera = Some(camera);
                    }
                    Err(error) => {
                        let detail = format!("its thread cannot be started: {error}");
                        let error = CaptureError { fault: CameraFault::Unavailable, detail };
                        slot.stream_failed(error, monotonic_now(), &mut deferred);
                    }
                }
            }
        }
        self.rebalance(&mut state);
        drop(state);
        deferred.run();
    }

    pub fn set_views(&self, views: BTreeMap<String, LearntView>) {
        self.lock().views = views;
    }

    pub fn set_paused(&self, camera: &str, paused: bool) {
        let mut state = self.lock();
        if let Some(slot) = state.named(camera) {
            slot.set_paused(paused);
        }
        self.rebalance(&mut state);
    }

    pub fn set_budget(&self, fps: Option<f64>) {
        let mut state = self.lock();
        state.budget_fps = fps;
        self.rebalance(&mut state);
    }

    pub fn trigger(&self, camera: &str, window: Window) {
        let mut state = self.lock();
        let Some(slot) = state.named(camera) else { return };
        slot.trigger(window, monotonic_now());
        drop(state);
        self.frame_ready.notify_one();
    }

    /// Runs on the camera's thread.
    fn handle(&self, id: u64, report: CameraEvent) {
        let mut state = self.lock();
        if matches!(report, CameraEvent::Frame(_)) {
            state = self.wait_for_turn(state, id);
        }
        let now = monotonic_now();
        let frame_id = state.next_frame_id();
        let Some(slot) = state.slot(id) else { return };
        let mut deferred = Deferred::default();
        let changed_at = match report {
            CameraEvent::Streaming(info) => {
                slot.stream_began(info, &mut deferred);
                state.share_rates(now);
                drop(state);
                deferred.run();
                return;
            }
            CameraEvent::Overrun(frames) => {
                slot.health.dropped += frames;
                return;
            }
            CameraEvent::Picture(alarm, since) => {
                slot.picture_changed(alarm, &mut deferred);
                monotonic(since)
            }
            CameraEvent::Failed(error) => slot.stream_failed(error, now, &mut deferred),
            CameraEvent::Frame(picture) => {
                let decoded_at = monotonic(picture.decoded_at());
                slot.offer(frame_id, picture, &mut deferred);
                decoded_at
            }
        };
        slot.refresh(now, changed_at, &self.pipe);
        let is_waiting = slot.pending.is_some();
        let is_urgent = slot.urgent_since().is_some();
        let wake = is_urgent || is_waiting && (state.waiting().count() == 1 || state.batch_is_full());
        drop(state);
        if wake {
            self.frame_ready.notify_one();
        }
        deferred.run();
    }

    /// Holds an unpaced camera back instead of letting it lose a frame.
    fn wait_for_turn<'a>(&self, mut state: MutexGuard<'a, State>, id: u64) -> MutexGuard<'a, State> {
        let unpaced = |slot: &&mut Slot| slot.spec.capture.unpaced;
        while let Some(wait) = state.slot(id).filter(unpaced).and_then(|slot| slot.wait_for_turn(monotonic_now())) {
            state = self.turn_changed.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner).0;
        }
        state
    }

    /// Waits for frames, and takes those that have waited longest. Gives the models that must take over first.
    pub fn take_batch(&self, batch: &mut Vec<Job>) -> Vec<StagedModels> {
        let mut state = self.lock();
        while state.incoming.is_empty() && !state.has_urgent_frame() && !state.has_unfinished_frame() {
            let wait = match state.waiting().min() {
                None => Duration::MAX,
                Some(_) if state.batch_is_full() => break,
                Some(oldest) => match (oldest + BATCH_DEADLINE).checked_sub(monotonic_now()) {
                    Some(wait) => wait,
                    None => break,
                },
            };
            state = self.frame_ready.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner).0;
        }
        let now = monotonic_now();
        let mut deferred = Deferred::default();
        if !state.incoming.is_empty() {
            state.slots.iter_mut().for_each(Slot::restart_frame);
        }
        state.fill(batch, now, &mut deferred);
        state.batch_began = Some(now);
        let incoming = std::mem::take(&mut state.incoming);
        drop(state);
        self.turn_changed.notify_all();
        deferred.run();
        incoming
    }

    /// Queues the results and empties the batch. A frame without a result waits for its next turn, or is dropped.
    pub fn finish_batch(&self, batch: &mut Vec<Job>, results: Vec<Option<Analysis>>, model_set: &ModelSet) {
        let ended = monotonic_now();
        let mut messages = Vec::with_capacity(batch.len());
        let mut unused = Vec::new();
        let mut deferred = Deferred::default();
        let mut state = self.lock();
        let began = state.batch_began.take().unwrap_or(ended);
        state.totals.busy += ended - began;
        state.totals.frames += results.iter().flatten().count() as u64;
        let passes = model_set.passes() - std::mem::replace(&mut state.totals.passes, model_set.passes());
        let not_finite = (model_set.non_finite() > state.totals.non_finite).then_some(Flaw::NotFinite);
        state.totals.non_finite = model_set.non_finite();
        state.totals.unclassified = model_set.unclassified();
        batch.iter_mut().flat_map(|job| &mut job.turns).for_each(|turns| turns.count(ended - began, not_finite));
        if let Some(slot) = batch.first().filter(|job| job.needs_another_turn()).and_then(|job| state.slot(job.slot)) {
            slot.unfinished = batch.pop().map(|job| (job, ended));
        }
        let mut results = results.into_iter();
        let mut passes_saved = 0;
        for Job { slot, camera, picture, turns, .. } in batch.drain(..) {
            let id = state.next_frame_id();
            match (state.slot(slot), results.next().flatten()) {
                (Some(slot), Some(analysis)) => {
                    let at = monotonic(picture.decoded_at());
                    let captured_at = monotonic(picture.captured_at());
                    let position = slot.spec.capture.unpaced.then(|| picture.position());
                    let doubt = picture.doubt().map(|it| Doubt {
                        since: monotonic(it.since),
                        fault: it.fault,
                        is_frozen: it.is_frozen,
                    });
                    let frames = (passes / u64::from(slot.health.frame_cost())) as usize;
                    match &turns {
                        // It says nothing of how long the camera's frames will take once something moves.
                        _ if analysis.is_repeated => {}
                        Some(turns) => slot.pass_time.observe_turns(turns.longest, turns.spent, ended),
                        None => slot.pass_time.observe(began, ended, frames),
                    }
                    let not_finite = turns.map_or(not_finite, |turns| turns.flaw);
                    messages.extend(picture.is_stale().then_some(Message::Stale(id)));
                    let flaw = slot.spec.inspected.and(picture.fault().map(Flaw::Blind).or(not_finite));
                    messages.extend(flaw.map(|flaw| Message::Flawed { id, flaw }));
                    if analysis.is_repeated {
                        slot.health.still += 1;
                        passes_saved += u64::from(slot.health.frame_cost());
                    }
                    let result = analysis.into_result(picture.with_detections(Vec::new()));
                    let frame = result.clone();
                    messages.push(Message::Detections { camera, id, at, captured_at, position, doubt, frame });
                    slot.analysed(RecentFrame { id, picture, result }, &mut deferred);
                }
                (Some(slot), None) => {
                    slot.health.dropped += 1;
                    unused.push(picture);
                }
                (None, _) => unused.push(picture),
            }
        }
        state.passes_saved += passes_saved;
        self.pipe.push_results(messages);
        drop(state);
        drop(unused);
        deferred.run();
    }

    /// Sets the cameras that hold their analysed frames until [`Self::release`].
    pub fn hold_frames(&self, cameras: BTreeSet<String>) {
        self.free_frames(|state, deferred| {
            state.holding_frames = cameras;
            state.apply_holding(deferred);
        });
    }

    /// Sets the cameras that keep their coded video, and for how long.
    pub fn keep_video(&self, spans: BTreeMap<String, Duration>) {
        let mut state = self.lock();
        let rings: Vec<_> =
            state.slots.iter().map(|slot| (slot.ring.clone(), spans.get(&*slot.name).copied())).collect();
        state.video_spans = spans;
        drop(state);
        rings.into_iter().for_each(|(ring, span)| ring.keep(span));
    }

    /// A camera's coded video, which is empty if there is no such camera.
    pub fn coded_ring(&self, camera: &str) -> CodedRing {
        self.lock().named(camera).map(|slot| slot.ring.clone()).unwrap_or_default()
    }

    /// Stops holding this frame, and every camera's earlier ones.
    pub fn release(&self, last: FrameId) {
        self.free_frames(|state, deferred| state.slots.iter_mut().for_each(|slot| slot.release(last, deferred)));
    }

    /// Lends this very frame of a camera, or with `None` its newest, until [`Self::return_frame`].
    pub fn lend_frame(&self, camera: &str, id: Option<FrameId>) -> Option<Arc<RecentFrame>> {
        self.lock().named(camera)?.lend_frame(id)
    }

    pub fn return_frame(&self, frame: Arc<RecentFrame>) {
        drop(frame);
        self.free_frames(|state, deferred| state.slots.iter_mut().for_each(|slot| slot.trim(deferred)));
    }

    /// Applies a change that may make room for the frames of unpaced cameras.
    fn free_frames(&self, change: impl FnOnce(&mut State, &mut Deferred)) {
        let mut deferred = Deferred::default();
        change(&mut self.lock(), &mut deferred);
        self.turn_changed.notify_all();
        deferred.run();
    }

    /// Follows the load, and tells the agent how things stand.
    pub fn send_heartbeat(&self) {
        let stuck_pipelines = linewatch_capture::stuck_pipelines(STUCK_AFTER);
        let mut state = self.lock();
        let at = monotonic_now();
        state.observe_load(at);
        self.rebalance(&mut state);
        for slot in &state.slots {
            if let Some(view) = slot.camera.as_ref().and_then(|camera| camera.take_learnt_view()) {
                self.pipe.try_push(Message::View { camera: slot.name.to_string(), view });
            }
        }
        self.pipe.try_push(Message::Heartbeat(Heartbeat {
            at,
            batch_age: state.batch_began.map(|began| at.saturating_sub(began)),
            overload_fps: state.overload_fps(),
            stuck_pipelines,
            shadow_fps: state.shadow.wanted_fps,
            unusable_codecs: state.unusable_codecs(),
            pipe: self.pipe.counts(),
            trigger_latency: state.trigger_latency(at),
            cameras: state.slots.iter().map(|slot| slot.health.clone()).collect(),
            ..state.totals
        }));
    }
}

#[cfg(test)]
mod tests {
    use linewatch_core::config::Config;

    use super::*;

    #[test]
    fn an_engine_that_is_busy_with_still_frames_is_not_taken_for_one_without_capacity() {
        let text = "[model]\npath = 'builtin:conveyor'\n[[camera]]\nname = 'bay'\nsource = 'builtin:conveyor'";
        let spec = Config::parse(text, "/".as_ref()).unwrap().cameras[0].spec().unwrap();
        let mut reader = crate::capture(None).unwrap().read(&spec.capture).unwrap();
        let scheduler = Arc::new(Scheduler::new(AgentPipe::default()));
        scheduler.set_cameras(vec![spec]);
        scheduler.lock().observe_load(Duration::ZERO);
        for _ in 0..5 {
            let mut state = scheduler.lock();
            state.slots[0].pending = Some((reader.next_picture().unwrap().unwrap(), Duration::ZERO));
            let mut batch = Vec::from_iter(state.slots[0].take_job());
            drop(state);
            let repeated = Analysis { is_repeated: true, ..Analysis::default() };
            scheduler.finish_batch(&mut batch, vec![Some(repeated)], &ModelSet::default());
        }
        let mut state = scheduler.lock();
        state.totals.busy = Duration::from_millis(50);
        state.observe_load(Duration::from_millis(50));
        assert_eq!(state.overload_fps().map(f64::round), Some(92.0));
    }
}
