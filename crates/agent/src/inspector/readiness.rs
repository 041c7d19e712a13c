//! Whether an inspection can be expected to judge the next part by its deadline.
//!
//! No reason here holds a figure that drifts, since each new reason is published.

use std::time::Duration;

use linewatch_core::camera::{CameraFault, CameraHealth, CameraState};
use linewatch_core::config::inspection::InspectionConfig;
use linewatch_core::inspection::{Cause, Finding, Origin, Readiness};

use super::{Inspector, time_allowed};

/// This many missed deadlines in a row show a fault that nothing else has explained.
const MISSES_IN_A_ROW: u32 = 3;
/// They count only for this long, because a PLC may send no further part while the node is not ready.
const MISSES_COUNT_FOR: Duration = Duration::from_secs(2);
/// The same for a flawed or late frame, since the governor may allow the camera no frames but the triggered ones.
const FRAME_COUNTS_FOR: Duration = Duration::from_secs(10);

/// The deadlines that have been missed since a frame last came in time.
#[derive(Debug, Default)]
pub(super) struct Misses {
    in_a_row: u32,
    last_at: Duration,
}

impl Misses {
    pub fn count(&mut self, now: Duration) {
        self.in_a_row = self.in_a_row.saturating_add(1);
        self.last_at = now;
    }

    fn are_a_fault(&self, now: Duration) -> bool {
        self.in_a_row >= MISSES_IN_A_ROW && now < self.last_at + MISSES_COUNT_FOR
    }
}

/// How things stand with one camera and the worker.
#[derive(Debug)]
pub(crate) struct Conditions {
    pub health: CameraHealth,
    pub is_paused: bool,
    pub is_serving: bool,
    /// The worker's heartbeats are overdue.
    pub is_silent: bool,
    /// The governor allows no frame at all.
    pub is_stopped: bool,
    /// How long the engine may take over a triggered frame.
    pub latency: Duration,
}

impl Conditions {
    /// Why there is no point in waiting for a frame.
    pub fn outage(&self) -> Option<Finding> {
        if !self.is_serving {
            Some(Finding::new(Cause::WorkerDown, "the vision worker is starting"))
        } else if self.is_paused {
            Some(Finding::new(Cause::Stopped, "the camera is paused"))
        } else if self.is_stopped {
            Some(Finding::new(Cause::Stopped, "the governor has stopped inference"))
        } else {
            // A camera that has only been silent may have had no part to show.
            self.health.reason.filter(|fault| *fault != CameraFault::TimedOut).map(camera_down)
        }
    }

    /// Why a frame is unlikely to come, though it may.
    pub fn hindrance(&self) -> Option<Finding> {
        let silent = || self.is_silent.then(|| Finding::new(Cause::WorkerDown, "the vision worker does not answer"));
        let is_connecting = self.health.state == CameraState::Connecting;
        let connecting = || is_connecting.then(|| Finding::new(Cause::CameraDown, "the camera is connecting"));
        self.outage().or_else(silent).or(self.health.reason.map(camera_down)).or_else(connecting)
    }
}

impl Inspector {
    pub(crate) fn readiness(&self, now: Duration, conditions: &Conditions) -> Vec<Readiness> {
        let readiness = |(inspection, queue): (&InspectionConfig, &super::Queue)| {
            let missing = || Finding::new(Cause::Deadline, "it keeps missing its deadline");
            let owing = || Finding::new(Cause::Overrun, "an earlier part's frame has not come");
            let obstacle = (conditions.hindrance().or_else(|| self.shortcoming(now, inspection, conditions)))
                .or_else(|| queue.misses.are_a_fault(now).then(missing))
                .or_else(|| queue.owed.any(now).then(owing));
            Readiness { camera: self.camera.name.clone(), inspection: inspection.name.clone(), obstacle }
        };
        self.camera.inspections.iter().zip(&self.queues).map(readiness).collect()
    }

    /// Why a camera that is up would not do.
    fn shortcoming(&self, now: Duration, inspection: &InspectionConfig, conditions: &Conditions) -> Option<Finding> {
        let Conditions { health, latency, .. } = conditions;
        let delay = inspection.earliest_frame(Duration::ZERO);
        let too_slow =
            |what| Finding::new(Cause::Deadline, format!("{what} too slow for {} ms", inspection.deadline_ms));
        let Some(time_for_a_frame) = time_allowed(inspection).checked_sub(delay + *latency) else {
            return Some(too_slow("inference is"));
        };
        // Only its next part can show whether such a camera's picture is back.
        if self.camera.frame_per_part {
            return None;
        }
        let interval_s = if health.source_fps > 0.0 { 1.0 / health.source_fps } else { 0.0 };
        let is_by_rule = inspection.trigger.origin() == Origin::Rule;
        let waits_for_a_frame = !is_by_rule || !delay.is_zero();
        let frame_wait_s = if waits_for_a_frame { interval_s } else { 0.0 };
        let mut recent = self.recent.iter().filter(|frame| now < frame.arrived_at + FRAME_COUNTS_FOR);
        let least_age = recent.clone().map(|frame| frame.arrived_at.saturating_sub(frame.captured_at)).min();
        if let Some(fault) = health.picture {
            Some(Finding::blind(fault))
        } else if health.frame_age_s.is_some_and(|age_s| age_s > interval_s + inspection.deadline().as_secs_f64()) {
            Some(Finding::new(Cause::CameraDown, "the camera's frames have stopped"))
        } else if frame_wait_s > time_for_a_frame.as_secs_f64() {
            Some(too_slow("the camera and inference together are"))
        } else if least_age.is_some_and(|age| frame_wait_s + age.as_secs_f64() > time_for_a_frame.as_secs_f64()) {
            Some(Finding::new(Cause::Deadline, "the camera's frames arrive too long after their timestamps"))
        } else if is_by_rule && health.below_floor {
            Some(Finding::new(Cause::Deadline, "the camera is under its lowest rate"))
        } else {
            recent.next_back()?.flaw.clone()
        }
    }
}

fn camera_down(fault: CameraFault) -> Finding {
    Finding::new(Cause::CameraDown, format!("the camera is down: {fault}"))
}
