//! The configured cameras, in the order of the configuration.

use std::time::Duration;

use linewatch_core::camera::{CameraFault, CameraHealth};
use linewatch_core::config::camera::Source;
use linewatch_core::time::Timestamp;

use super::context::Context;
use super::effect::Effect;
use crate::camera::Camera;
use crate::clock::Now;
use crate::command::CommandError;
use crate::error::Error;
use crate::setup::Setup;
use crate::state::coverage_record::CoverageRecord;

pub struct Cameras {
    cameras: Vec<Camera>,
    /// How far an earlier run of the service had got with the cameras that this one has not had yet.
    earlier_coverage: CoverageRecord,
}

impl Cameras {
    pub fn new(earlier_coverage: CoverageRecord) -> Self {
        Self { cameras: Vec::new(), earlier_coverage }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Camera> + Clone {
        self.cameras.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Camera> {
        self.cameras.iter_mut()
    }

    pub fn get(&self, name: &str) -> Result<&Camera, CommandError> {
        self.iter().find(|camera| camera.name() == name).ok_or_else(|| CommandError::NoSuchCamera(name.into()))
    }

    pub fn get_mut(&mut self, name: &str) -> Result<&mut Camera, CommandError> {
        self.iter_mut().find(|camera| camera.name() == name).ok_or_else(|| CommandError::NoSuchCamera(name.into()))
    }

    pub fn health(&self, now: Now) -> Vec<CameraHealth> {
        self.iter().map(|camera| camera.health(now)).collect()
    }

    /// Follows the configuration. A camera that keeps its name keeps its state. Gives the names whose source is gone.
    pub fn arrange(&mut self, cx: &mut Context, setup: &Setup) -> Vec<String> {
        let mut old = std::mem::take(&mut self.cameras);
        let mut gone = Vec::new();
        for (config, spec) in setup.config.cameras.iter().zip(&setup.specs) {
            let score = setup.config.detector_of(config).score;
            let Some(index) = old.iter().position(|camera| camera.name() == config.name) else {
                let earlier = self.earlier_coverage.accounted_until.remove(&config.name);
                self.cameras.push(Camera::new(cx.now, config, spec, score, earlier));
                continue;
            };
            let mut camera = old.swap_remove(index);
            if camera.config.source != config.source {
                gone.push(config.name.clone());
            }
            cx.record_all(camera.reconfigure(cx.now, config, spec, score));
            self.cameras.push(camera);
        }
        for mut removed in old {
            cx.record_all(removed.finish(cx.now));
            gone.push(removed.config.name);
        }
        gone
    }

    /// Pauses or resumes one camera, or all.
    pub fn set_paused(&mut self, camera: Option<&str>, paused: bool) -> Result<(), CommandError> {
        match camera {
            Some(name) => self.get_mut(name)?.paused = paused,
            None => self.iter_mut().for_each(|camera| camera.paused = paused),
        }
        Ok(())
    }

    pub fn tick(&mut self, cx: &mut Context) {
        self.iter_mut().for_each(|camera| cx.record_all(camera.tick(cx.now)));
    }

    pub fn finish(&mut self, cx: &mut Context) {
        self.iter_mut().for_each(|camera| cx.record_all(camera.finish(cx.now)));
    }

    /// Saves coverage so that a restart can report the gap. The last `margin` counts as not covered.
    pub fn save_coverage(&self, cx: &mut Context, margin: Duration) {
        let latest = Timestamp::from_unix_ms(cx.now.time.unix_ms() - margin.as_millis() as i64);
        let accounted = |camera: &Camera| (camera.name().to_owned(), camera.accounted_until(cx.now).min(latest));
        let accounted_until = self.iter().map(accounted).collect();
        cx.emit(Effect::SaveCoverage(CoverageRecord { accounted_until }));
    }

    pub fn are_all_recordings(&self) -> bool {
        !self.cameras.is_empty() && self.iter().all(|camera| matches!(camera.spec().capture.source, Source::File(_)))
    }

    /// A camera may come back, but if all there is are files and none can be played, the input is wrong.
    pub fn unplayable_recordings(&self, now: Now) -> Option<Error> {
        let describe = |camera: &Camera| {
            let CameraHealth { name, reason, detail, .. } = camera.health(now);
            let fault = reason.filter(|fault| {
                matches!(fault, CameraFault::BadStream | CameraFault::NoDecoder | CameraFault::MissingPlugin)
            })?;
            let cause = detail.unwrap_or(fault.to_string());
            Some(format!("camera {name:?} cannot play {}: {cause}", camera.config.source))
        };
        let faults = self.iter().map(describe).collect::<Option<_>>()?;
        self.are_all_recordings().then_some(Error::UnplayableRecordings(faults))
    }
}
