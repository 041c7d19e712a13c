//! What is under the scheduler's lock, and the decisions on it: which frames make a batch, and each camera's rate.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use linewatch_capture::Capture;
use linewatch_core::camera::LearntView;
use linewatch_engine::ModelSet;

use super::shadow::ShadowRate;
use crate::demand::triggered_demand;
use crate::job::Job;
use crate::load::Load;
use crate::protocol::{FrameId, Heartbeat};
use crate::slot::{Deferred, Slot};

/// A triggered frame waits for the batch under way, so that may take only this share of the shortest deadline.
const BATCH_SHARE_OF_DEADLINE: f64 = 0.25;

/// Engines may tune themselves while the budget is this many times what the cameras want.
const ROOM_TO_TUNE: f64 = 1.2;

/// Models that are ready to take over.
pub(crate) struct StagedModels {
    /// That of the request.
    pub id: u64,
    /// Until then, the shadow thread may run them.
    pub fresh: Arc<Mutex<ModelSet>>,
    pub kept: Vec<String>,
}

#[derive(Default)]
pub(super) struct State {
    pub slots: Vec<Slot>,
    pub slots_made: u64,
    frame_ids_made: u64,
    /// The cameras whose events take snapshots.
    pub holding_frames: BTreeSet<String>,
    /// The cameras whose events take clips, with how much video each keeps.
    pub video_spans: BTreeMap<String, Duration>,
    /// What cameras go on from when they are opened.
    pub views: BTreeMap<String, LearntView>,
    /// Cameras open once the engine is ready, because they decode into its context.
    pub capture: Option<Capture>,
    pub max_batch: usize,
    pub staged: Option<StagedModels>,
    /// What takes over with the next batch, in order.
    pub incoming: Vec<StagedModels>,
    pub budget_fps: Option<f64>,
    pub shadow: ShadowRate,
    /// Whether tuning would cost no camera a frame, and no inspection time.
    pub has_room: bool,
    load: Load,
    /// The passes that `skip_still` has saved since the start.
    pub passes_saved: u64,
    pub batch_began: Option<Duration>,
    pub totals: Heartbeat,
}

impl State {
    pub fn next_frame_id(&mut self) -> FrameId {
        self.frame_ids_made += 1;
        FrameId(self.frame_ids_made)
    }

    pub fn slot(&mut self, id: u64) -> Option<&mut Slot> {
        self.slots.iter_mut().find(|slot| slot.id == id)
    }

    pub fn named(&mut self, name: &str) -> Option<&mut Slot> {
        self.slots.iter_mut().find(|slot| *slot.name == *name)
    }

    pub fn apply_holding(&mut self, deferred: &mut Deferred) {
        for slot in &mut self.slots {
            slot.set_holds_frames(self.holding_frames.contains(&*slot.name), deferred);
        }
    }

    pub fn unusable_codecs(&self) -> BTreeMap<String, String> {
        self.slots.iter().filter_map(|slot| Some((slot.spec.name.clone(), slot.ring.unusable_codec()?))).collect()
    }

    pub fn waiting(&self) -> impl Iterator<Item = Duration> {
        self.slots.iter().filter_map(|slot| slot.pending.as_ref().map(|(_, since)| *since))
    }

    /// Whether waiting longer could not make the batch larger.
    pub fn batch_is_full(&self) -> bool {
        let streams = self.slots.iter().filter(|slot| slot.is_active() && !slot.spec.capture.frame_per_part);
        self.waiting().count() >= streams.count().min(self.max_batch)
    }

    pub fn has_unfinished_frame(&self) -> bool {
        self.slots.iter().any(|slot| slot.unfinished.is_some())
    }

    pub fn has_urgent_frame(&self) -> bool {
        self.slots.iter().any(|slot| slot.urgent_since().is_some())
    }

    /// How long a batch of ordinary frames may take.
    fn time_for_a_batch(&self) -> Duration {
        let deadlines = self.slots.iter().filter_map(|slot| Some(slot.spec.inspected?.shortest_deadline));
        deadlines.min().map_or(Duration::MAX, |deadline| deadline.mul_f64(BATCH_SHARE_OF_DEADLINE))
    }

    /// Moves the frames that have waited longest to `batch`: the urgent ones alone, if there are any.
    pub fn fill(&mut self, batch: &mut Vec<Job>, now: Duration, deferred: &mut Deferred) {
        let is_urgent = self.has_urgent_frame();
        let time = if is_urgent { Duration::MAX } else { self.time_for_a_batch() };
        let waiting = self.slots.iter_mut().filter(|slot| !is_urgent && slot.waiting_since().is_some());
        if let Some(slot) = waiting.min_by_key(|slot| slot.waiting_since()).filter(|slot| slot.takes_turns()) {
            batch.extend(slot.take_turn(self.max_batch, time, now));
            return;
        }
        let since = |slot: &Slot| {
            if is_urgent { slot.urgent_since() } else { slot.waiting_since().filter(|_| !slot.takes_turns()) }
        };
        let mut time_left = Some(time);
        while batch.len() < self.max_batch
            && let Some(slot) =
                self.slots.iter_mut().filter(|slot| since(slot).is_some()).min_by_key(|slot| since(slot))
        {
            time_left = time_left.and_then(|left| left.checked_sub(slot.pass_time.of_a_frame(now)));
            if time_left.is_none() && !batch.is_empty() {
                break;
            }
            let Some(job) = slot.take_job() else { break };
            slot.abandon_frame(deferred);
            batch.push(job);
        }
    }

    /// A triggered frame may have to wait for the longest batch, and then has a pass of its own.
    pub fn trigger_latency(&self, now: Duration) -> BTreeMap<String, Duration> {
        let under_way = self.batch_began.map(|began| now.saturating_sub(began)).unwrap_or_default();
        let latency = |slot: &Slot| {
            // A camera that sends a frame for each part has no ordinary frames of its own to wait for.
            let rivals = self.slots.iter().filter(|other| other.id != slot.id || !slot.spec.capture.frame_per_part);
            let longest = rivals.map(|other| other.pass_time.of_a_batch(now)).max().unwrap_or_default();
            under_way.max(longest + slot.pass_time.of_a_frame(now))
        };
        let inspected = self.slots.iter().filter(|slot| slot.spec.inspected.is_some());
        inspected.map(|slot| (slot.spec.name.clone(), latency(slot))).collect()
    }

    /// A still frame is paid for from its camera's share, so it counts towards what there is to share.
    pub fn observe_load(&mut self, now: Duration) {
        let passes = self.totals.passes + self.passes_saved;
        self.load.observe(now, passes, self.totals.busy, self.batch_began.is_some());
    }

    /// An unpaced camera keeps the engine busy by design, so that is then no sign of overload.
    pub fn overload_fps(&self) -> Option<f64> {
        self.load.limit_fps().filter(|_| !self.slots.iter().any(|slot| slot.spec.capture.unpaced))
    }

    pub fn share_rates(&mut self, now: Duration) {
        let limits = [self.budget_fps, self.overload_fps()];
        let limit = limits.into_iter().flatten().fold(f64::INFINITY, f64::min);
        let mut demands: Vec<_> = self.slots.iter().map(|slot| slot.demand(now)).collect();
        demands.extend(self.slots.iter().map(|slot| triggered_demand(&slot.health)));
        demands.push(self.shadow.demand(limit));
        let wanted_fps: f64 = demands.iter().map(|demand| demand.wanted_fps).sum();
        let is_hurried = |slot: &Slot| slot.spec.inspected.is_some() || slot.spec.capture.unpaced;
        self.has_room =
            limit >= ROOM_TO_TUNE * wanted_fps && self.overload_fps().is_none() && !self.slots.iter().any(is_hurried);
        let mut rates = vec![0.0; demands.len()];
        linewatch_governor::share(limit, &demands, &mut rates);
        self.shadow.granted_fps = rates.pop().unwrap_or_default();
        for ((slot, demand), fps) in self.slots.iter_mut().zip(&demands).zip(rates) {
            slot.grant(demand, fps);
        }
    }
}
