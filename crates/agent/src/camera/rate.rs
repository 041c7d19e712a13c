//! The rate that a camera is given, the rate that it needs, and the floor that follows from them.

use std::time::Duration;

use linewatch_core::camera::CameraState;
use linewatch_core::config::camera::CameraSpec;

use super::Camera;
use crate::command::{CommandError, RATES};

/// An unexplained wait for a frame is a gap once it is this many times the wait at the camera's floor. Taking that rate
/// from a source's own can nearly double a wait.
const TIMEOUT_FRAMES: f64 = 2.0;
/// What a busy decoder or network may add to it.
const JITTER: Duration = Duration::from_millis(100);
/// The rate that is reserved for a camera, as multiples of the one that it needs. Between the least and the most it is
/// left alone, so that the worker is seldom told of a change.
const LEAST_RESERVE: f64 = 1.05;
const RESERVE: f64 = 1.15;
const MOST_RESERVE: f64 = 1.3;

/// The rate that a camera needs. It outlasts the tracks from which it was measured.
#[derive(Debug, Default)]
pub struct Need {
    fps: Option<f64>,
    reserved_fps: Option<f64>,
}

impl Need {
    /// Takes the latest measurement. `held_to_fps` is the rate allowed, if that is less than the camera's own.
    fn update(&mut self, measured_fps: f64, held_to_fps: Option<f64>) {
        // At too low a rate, evenly spaced parts seem slower than they are, and the shortfall would hide itself.
        if self.fps.is_some_and(|fps| measured_fps < fps && held_to_fps.is_some_and(|allowed| allowed < fps)) {
            return;
        }
        self.fps = Some(measured_fps);
        let suitable = measured_fps * LEAST_RESERVE..=measured_fps * MOST_RESERVE;
        self.reserved_fps = self.reserved_fps.filter(|fps| suitable.contains(fps)).or(Some(measured_fps * RESERVE));
    }
}

impl Camera {
    /// The lowest rate at which its rules stay right, once it has seen something move.
    pub fn needed_fps(&self) -> Option<f64> {
        self.need.fps
    }

    pub(crate) fn set_rate(&mut self, fps: f64) -> Result<(), CommandError> {
        if !RATES.contains(&fps) {
            return Err(CommandError::BadRate { fps });
        }
        self.spec.fps = fps;
        Ok(())
    }

    /// What the worker is to do.
    pub(crate) fn spec(&self) -> CameraSpec {
        let reserved_fps = self.need.reserved_fps.filter(|_| self.config.min_fps.is_none());
        CameraSpec { reserved_fps, ..self.spec.clone() }
    }

    /// Follows what the scene has measured, and gives the rate under which frames are no cover.
    pub(super) fn update_need(&mut self) -> Option<f64> {
        let is_held_back = self.health.state == CameraState::Streaming && self.health.target_fps < self.config.fps;
        if let Some(measured_fps) = self.scene.needed_fps() {
            self.need.update(measured_fps, is_held_back.then_some(self.health.target_fps));
        }
        // `min_fps = 0` says that no rate is too low.
        self.need.fps.filter(|_| self.spec.floor_fps > 0.0)
    }

    /// The longest wait for a frame that is no gap.
    pub(super) fn frame_timeout(&self) -> Duration {
        let stated = if self.spec.floor_fps > 0.0 { self.spec.floor_fps } else { 1.0 };
        let needed = self.need.fps.filter(|_| self.config.min_fps.is_none());
        wait_at(stated.max(needed.unwrap_or_default()).min(self.config.fps))
    }
}

/// The longest that a camera of this rate can be expected to take for a frame.
pub(super) fn wait_at(fps: f64) -> Duration {
    Duration::from_secs_f64(TIMEOUT_FRAMES / fps.max(*RATES.start())) + JITTER
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_need_does_not_fall_while_the_camera_is_held_under_it() {
        let mut need = Need::default();
        let steps = [(8.0, None), (2.0, Some(3.0)), (9.0, Some(3.0)), (6.0, Some(10.0)), (2.0, None)];
        let needs = steps.map(|(measured_fps, held_to_fps)| {
            need.update(measured_fps, held_to_fps);
            need.fps.unwrap()
        });
        assert_eq!(needs, [8.0, 8.0, 9.0, 6.0, 2.0]);
    }

    #[test]
    fn the_reserve_stays_above_the_need_and_ignores_its_jitter() {
        let mut need = Need::default();
        let reserves = [10.0, 10.4, 9.5, 12.0, 5.0].map(|measured_fps| {
            need.update(measured_fps, None);
            (need.reserved_fps.unwrap() * 100.0).round()
        });
        assert_eq!(reserves, [1150.0, 1150.0, 1150.0, 1380.0, 575.0]);
    }
}
