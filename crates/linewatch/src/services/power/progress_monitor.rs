//! Turns the agent's progress into a heartbeat.

use std::collections::VecDeque;
use std::time::Instant;

use linewatch_agent::Progress;
use linewatch_core::camera::{CameraHealth, CameraState};
use linewatch_core::config::camera::{CameraSpec, Source};
use linewatch_core::power::{Heartbeat, Inference, Load};
use linewatch_governor::{Demand, essential_fps};

/// Frames are counted over this many heartbeats, which is a second.
const COUNTED_OVER: usize = 2;
/// A camera whose last frame is older than this has nothing to offer, whatever its own timeout.
const FRESH_FRAME_S: f64 = 2.0;
/// Inference is stalled once it is this late, on top of the time that a few frames take at the allowed rate.
const GRACE_S: f64 = 10.0;
const GRACE_FRAMES: f64 = 3.0;

#[derive(Debug, Default)]
pub struct ProgressMonitor {
    counts: VecDeque<(Instant, u64)>,
    /// Since when a result has been due.
    waiting_since: Option<Instant>,
    restarts_at_last_result: u64,
}

impl ProgressMonitor {
    pub fn heartbeat(&mut self, now: Instant, progress: &Progress) -> Heartbeat {
        let advanced = self.counts.back().is_some_and(|(_, frames)| progress.frames > *frames);
        let achieved_fps = self.counts.front().map_or(0.0, |(then, frames)| {
            progress.frames.saturating_sub(*frames) as f64 / (now - *then).as_secs_f64().max(1e-3)
        });
        self.counts.push_back((now, progress.frames));
        if self.counts.len() > COUNTED_OVER {
            self.counts.pop_front();
        }

        let cameras = || progress.specs.iter().zip(&progress.cameras);
        let demands: Vec<_> = cameras().map(|(spec, health)| demand(spec, health)).collect();
        let wanted_fps = demands.iter().map(|demand| demand.wanted_fps).sum::<f64>();
        let allowed_fps = wanted_fps.min(progress.load_budget_fps.unwrap_or(f64::INFINITY));
        if advanced {
            self.restarts_at_last_result = progress.worker_restarts;
        }
        // A worker that is slow to load a model is not at fault. One that has had to be replaced may be.
        let is_due = if progress.worker_ready {
            allowed_fps > 0.0
        } else {
            progress.worker_restarts > self.restarts_at_last_result
        };
        self.waiting_since = (is_due && !advanced).then(|| self.waiting_since.unwrap_or(now));
        let grace_s =
            GRACE_S + if progress.worker_ready { GRACE_FRAMES * demands.len() as f64 / allowed_fps } else { 0.0 };
        let inference = match self.waiting_since {
            _ if advanced => Inference::Working,
            Some(since) if (now - since).as_secs_f64() > grace_s => Inference::Stalled,
            _ => Inference::Idle,
        };

        let sensors_in = |states: [CameraState; 2]| {
            let bit = |spec: &CameraSpec| match spec.capture.source {
                Source::Csi(sensor) => 1_u32.checked_shl(sensor.into()).unwrap_or(0),
                _ => 0,
            };
            cameras().filter(|(_, health)| states.contains(&health.state)).fold(0, |mask, (spec, _)| mask | bit(spec))
        };
        Heartbeat {
            load: Load { wanted_fps, essential_fps: essential_fps(&demands), achieved_fps },
            inference,
            budget_w: progress.budget_w,
            csi_streaming: sensors_in([CameraState::Streaming, CameraState::Paused]),
            csi_stalled: if progress.worker_ready {
                sensors_in([CameraState::Connecting, CameraState::Reconnecting])
            } else {
                0
            },
            ..Heartbeat::default()
        }
    }
}

fn demand(spec: &CameraSpec, health: &CameraHealth) -> Demand {
    let is_fresh = health.frame_age_s.is_some_and(|age_s| age_s < FRESH_FRAME_S.max(2.0 / health.source_fps.max(0.5)));
    // An unpaced file waits for us, so its age says nothing about it.
    let is_active = health.state == CameraState::Streaming && (is_fresh || spec.capture.unpaced);
    linewatch_worker::demand(spec, is_active, health.source_fps)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use linewatch_core::config::camera::CameraConfig;

    use super::*;

    /// The heartbeat after an hour in which no frame was inferred.
    fn after_an_hour(source: &str, state: CameraState, frame_age_s: f64, budget_fps: Option<f64>) -> Heartbeat {
        let camera: CameraConfig = serde_json::from_value(serde_json::json!({"name": "a", "source": source})).unwrap();
        let health =
            CameraHealth { state, frame_age_s: Some(frame_age_s), source_fps: 10.0, ..CameraHealth::default() };
        let progress = Progress {
            worker_ready: true,
            cameras: vec![health],
            specs: vec![camera.spec().unwrap()],
            load_budget_fps: budget_fps,
            ..Progress::default()
        };
        let mut monitor = ProgressMonitor::default();
        let start = Instant::now();
        monitor.heartbeat(start, &progress);
        monitor.heartbeat(start + Duration::from_secs(3600), &progress)
    }

    #[test]
    fn a_dead_network_camera_or_a_stop_by_the_governor_is_no_evidence_of_a_fault() {
        for (state, age_s, budget_fps) in [
            (CameraState::Reconnecting, 900.0, None),
            (CameraState::Streaming, 900.0, None),
            (CameraState::Streaming, 0.1, Some(0.0)),
        ] {
            let heartbeat = after_an_hour("rtsp://camera.example/a", state, age_s, budget_fps);
            assert_eq!((heartbeat.inference, heartbeat.csi_stalled), (Inference::Idle, 0));
        }
    }

    #[test]
    fn a_worker_that_is_slow_to_load_is_no_evidence_and_one_that_keeps_dying_is() {
        for (worker_restarts, inference) in [(0, Inference::Idle), (3, Inference::Stalled)] {
            let progress = Progress { worker_restarts, ..Progress::default() };
            let mut monitor = ProgressMonitor::default();
            let start = Instant::now();
            monitor.heartbeat(start, &progress);
            assert_eq!(monitor.heartbeat(start + Duration::from_secs(3600), &progress).inference, inference);
        }
    }

    #[test]
    fn frames_that_arrive_and_are_not_inferred_are_evidence_and_so_is_a_dead_csi_sensor() {
        let heartbeat = after_an_hour("rtsp://camera.example/a", CameraState::Streaming, 0.1, None);
        assert_eq!((heartbeat.inference, heartbeat.load.wanted_fps), (Inference::Stalled, 10.0));
        assert_eq!(after_an_hour("csi://2", CameraState::Reconnecting, 900.0, None).csi_stalled, 0b100);
    }
}
