//! A camera's entry in health, and the events and gaps that come of a change in it.

use std::collections::BTreeMap;
use std::time::Duration;

use linewatch_core::alarm::AlarmHealth;
use linewatch_core::camera::{CameraFault, CameraHealth, CameraState, PictureFault};
use linewatch_core::event::{EventKind, NewEvent};

use super::Camera;
use crate::clock::Now;

/// The states in a camera's health that the worker knows nothing of.
#[derive(Debug, Default, PartialEq)]
pub struct OwnHealth {
    below_floor: bool,
    alarms: BTreeMap<String, AlarmHealth>,
    planned_stop: bool,
}

impl Camera {
    pub(crate) fn health(&self, now: Now) -> CameraHealth {
        let is_reported = !matches!(self.health.reason, Some(CameraFault::WorkerDown | CameraFault::CrashedWorker));
        let own_age = self.frame_check.last_frame_at().map(|at| now.at.saturating_sub(at).as_millis() as f64 / 1000.0);
        let frame_age_s = if is_reported { self.health.frame_age_s } else { own_age };
        let OwnHealth { below_floor, alarms, planned_stop } = self.own_health(now.at);
        let needed_fps = self.needed_fps();
        CameraHealth { frame_age_s, below_floor, needed_fps, alarms, planned_stop, ..self.health.clone() }
    }

    /// Its process alarms, by name.
    pub fn alarm_health(&self) -> BTreeMap<String, AlarmHealth> {
        self.alarms.health()
    }

    pub(crate) fn frame_cost(&self) -> u32 {
        self.health.frame_cost()
    }

    /// Whether something that only the agent knows of has changed in its health since the last call.
    pub(crate) fn poll_health_change(&mut self, at: Duration) -> bool {
        let latest = self.own_health(at);
        std::mem::replace(&mut self.last_polled, latest) != self.last_polled
    }

    fn own_health(&self, at: Duration) -> OwnHealth {
        OwnHealth {
            below_floor: self.is_below_floor(at),
            alarms: self.alarms.health(),
            planned_stop: self.alarms.is_planned_stop(),
        }
    }

    fn is_below_floor(&self, at: Duration) -> bool {
        // The worker's rates count repeated frames too, and it judges them only by `min_fps`.
        let falls_short = self.coverage.is_frozen(at, self.frame_timeout()) || self.frame_check.is_too_slow();
        self.health.below_floor || (self.health.state == CameraState::Streaming && falls_short)
    }

    /// Takes the camera's state, which has held since the monotonic time `since`.
    pub(crate) fn handle_health(&mut self, now: Now, since: Duration, health: CameraHealth) -> Vec<NewEvent> {
        let gap_reason = match (health.state, health.reason, health.picture) {
            (_, Some(fault), _) => Some(fault.to_string()),
            (CameraState::Paused, ..) => Some("paused".into()),
            (_, _, Some(fault)) => Some(fault.reason().into()),
            _ => health.below_floor.then(|| "under its lowest rate".into()),
        };
        match gap_reason {
            Some(reason) => {
                self.coverage.lose(since, &reason);
                self.alarms.lose_sight();
            }
            None if health.state == CameraState::Streaming => self.coverage.regain(),
            None => {}
        }

        let mut kinds = Vec::new();
        if health.state != self.health.state && health.state != CameraState::Connecting {
            kinds.push(EventKind::CameraChanged { state: health.state, reason: health.reason });
        }
        match health.picture {
            Some(fault) if self.health.picture != Some(fault) => kinds.push(EventKind::PictureFault { fault }),
            None if self.health.picture.is_some() && health.state == CameraState::Streaming => {
                kinds.push(EventKind::PictureRestored)
            }
            _ => {}
        }
        if let Some((width, height)) = health.width.zip(health.height)
            && self.size.replace((width, height)).is_some_and(|old| old != (width, height))
        {
            kinds.push(EventKind::ResolutionChanged { width, height });
        }
        self.health = health;
        self.on_this_camera(kinds.into_iter().map(|kind| now.event(kind)))
    }

    /// Takes the picture alarm of a recording, which has no worker to report its health.
    pub fn handle_picture_alarm(&mut self, now: Now, since: Duration, picture: Option<PictureFault>) -> Vec<NewEvent> {
        if picture == self.health.picture {
            return Vec::new();
        }
        self.health.state = CameraState::Streaming;
        self.handle_health(now, since, CameraHealth { picture, ..self.health.clone() })
    }

    /// Notes that no worker runs this camera.
    pub(crate) fn mark_down(
        &mut self,
        now: Now,
        state: CameraState,
        fault: CameraFault,
        detail: &str,
    ) -> Vec<NewEvent> {
        let health = CameraHealth {
            name: self.config.name.clone(),
            state,
            reason: Some(fault),
            detail: Some(detail.to_owned()),
            ..CameraHealth::default()
        };
        self.handle_health(now, now.at, health)
    }
}
