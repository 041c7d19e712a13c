//! Turns the agent's progress into a heartbeat. Its rates count passes, so a frame in tiles weighs what it costs.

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
/// A result comes only after all of a frame's tiles, each of which may take this long on a slow engine.
const GRACE_PER_TILE_S: f64 = 1.0;

#[derive(Debug, Default)]
pub struct ProgressMonitor {
    counts: VecDeque<(Instant, u64)>,
    /// Since when a result has been due.
    waiting_since: Option<Instant>,
    restarts_at_last_result: u64,
}

impl ProgressMonitor {
    pub fn heartbeat(&mut self, now: Instant, progress: &Progress) -> Heartbeat {
        let advanced = self.counts.back().is_some_and(|(_, passes)| progress.passes > *passes);
        let achieved_fps = self.counts.front().map_or(0.0, |(then, passes)| {
            progress.passes.saturating_sub(*passes) as f64 / (now - *then).as_secs_f64().max(1e-3)
        });
        self.counts.push_back((now, progress.passes));
        if self.counts.len() > COUNTED_OVER {
            self.counts.pop_front();
        }

        let cameras = || progress.specs.iter().zip(&progress.cameras);
        let mut demands: Vec<_> = cameras().map(|(spec, health)| demand(spec, health)).collect();
        demands.extend(progress.cameras.iter().map(linewatch_worker::triggered_demand));
        let wanted_fps = demands.iter().map(|demand| demand.wanted_fps).sum::<f64>();
        let allowed_fps = wanted_fps.min(progress.load_budget_fps.unwrap_or(f64::INFINITY));
        if advanced {
            self.restarts_at_last_result = progress.worker_restarts;
        }
        // A worker that is slow to load a model is not at fault. One that has had to be replaced may be.
        let is_due = if progress.worker_ready {
            // The rate of triggers is an average, which outlasts the last one.
            allowed_fps > 0.0 && cameras().any(|(spec, health)| demand(spec, health).wanted_fps > 0.0)
        } else {
            progress.worker_restarts > self.restarts_at_last_result
        };
        self.waiting_since = (is_due && !advanced).then(|| self.waiting_since.unwrap_or(now));
        let passes: f64 = progress.cameras.iter().map(|health| f64::from(health.frame_cost())).sum();
        let tiles = passes - progress.cameras.len() as f64;
        let frames_s = GRACE_FRAMES * passes / allowed_fps + GRACE_PER_TILE_S * tiles;
        let grace_s = GRACE_S + if progress.worker_ready { frames_s } else { 0.0 };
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
            let matching =
                cameras().filter(|(spec, health)| states.contains(&health.state) && fits_tiles(spec, health));
            matching.fold(0, |mask, (spec, _)| mask | bit(spec))
        };
        Heartbeat {
            load: Load {
                wanted_fps: wanted_fps + progress.shadow_fps,
                essential_fps: essential_fps(&demands),
                achieved_fps,
            },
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

/// A camera that has too many tiles is reported as down, but nothing is wrong with its sensor.
fn fits_tiles(spec: &CameraSpec, health: &CameraHealth) -> bool {
    health.width.zip(health.height).is_none_or(|size| spec.stages.tiling.passes(size).is_ok())
}

fn demand(spec: &CameraSpec, health: &CameraHealth) -> Demand {
    let is_fresh = health.frame_age_s.is_some_and(|age_s| age_s < FRESH_FRAME_S.max(2.0 / health.source_fps.max(0.5)));
    // An unpaced file waits for us, so its age says nothing about it.
    let is_active = health.state == CameraState::Streaming && (is_fresh || spec.capture.unpaced);
    linewatch_worker::demand(spec, is_active, health.source_fps).at_cost(health.frame_cost())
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
    fn a_frame_in_tiles_weighs_its_passes_and_may_take_as_long() {
        let camera = serde_json::json!({"name": "a", "source": "csi://0", "fps": 2, "tile": 640});
        let specs = vec![serde_json::from_value::<CameraConfig>(camera).unwrap().spec().unwrap()];
        let state = CameraState::Streaming;
        let health = CameraHealth { state, frame_age_s: Some(0.1), passes: Some(78), ..CameraHealth::default() };
        let mut progress = Progress { worker_ready: true, cameras: vec![health], specs, ..Progress::default() };
        let mut monitor = ProgressMonitor::default();
        let start = Instant::now();
        let mut beat = |second, progress: &Progress| monitor.heartbeat(start + Duration::from_secs(second), progress);
        beat(0, &progress);
        progress.passes = 78;
        let Load { wanted_fps, achieved_fps, .. } = beat(1, &progress).load;
        assert_eq!([wanted_fps, achieved_fps], [156.0, 78.0]);
        let inference = [2, 40, 200].map(|second| beat(second, &progress).inference);
        assert_eq!(inference, [Inference::Idle, Inference::Idle, Inference::Stalled]);

        let state = CameraState::Reconnecting;
        progress.specs[0].stages.tiling.tile = Some(32);
        progress.cameras[0] = CameraHealth { state, width: Some(4000), height: Some(3000), ..CameraHealth::default() };
        assert_eq!(beat(201, &progress).csi_stalled, 0);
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
