//! The configured cameras, in the order of the configuration.

use std::collections::BTreeMap;
use std::time::Duration;

use linewatch_core::alarm::{RaisedAlarm, split_process_key};
use linewatch_core::camera::{CameraFault, CameraHealth};
use linewatch_core::config::camera::Source;
use linewatch_core::event::EventKind;
use linewatch_core::time::Timestamp;

use super::context::Context;
use super::effect::Effect;
use crate::camera::{Camera, Downtime};
use crate::clock::Now;
use crate::command::CommandError;
use crate::error::Error;
use crate::setup::Setup;
use crate::state::coverage_record::CoverageRecord;

const NOT_RUNNING: &str = "the service was not running";
const NOT_CONFIGURED: &str = "it was not in the configuration";
/// Four times the cameras that a node can have.
const MAX_ABSENT: usize = 256;

pub struct Cameras {
    cameras: Vec<Camera>,
    /// The cameras that have been watched before, and are not now.
    absent: BTreeMap<String, Downtime>,
    /// Where the gap begins for a camera of the first configuration that the earlier run has no record of.
    unrecorded: Option<Downtime>,
    /// What was last said of every camera together. It also holds for one that is added.
    is_planned_stop: bool,
}

impl Cameras {
    pub fn new(earlier_coverage: CoverageRecord) -> Self {
        let downtime = |since| Downtime { since, reason: NOT_RUNNING };
        let CoverageRecord { accounted_until, others } = earlier_coverage;
        let absent = accounted_until.into_iter().map(|(name, since)| (name, downtime(since))).collect();
        Self { cameras: Vec::new(), absent, unrecorded: others.map(downtime), is_planned_stop: false }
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
                let downtime = self.absent.remove(&config.name).or(self.unrecorded);
                let mut camera = Camera::new(cx.now, config, spec, score, downtime);
                cx.record_all(camera.alarms.set_planned_stop(cx.now, self.is_planned_stop));
                self.cameras.push(camera);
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
            cx.record_all(removed.alarms.remove(cx.now));
            let since = removed.accounted_until(cx.now, Duration::ZERO);
            self.absent.insert(removed.config.name.clone(), Downtime { since, reason: NOT_CONFIGURED });
            gone.push(removed.config.name);
        }
        self.unrecorded = None;
        self.absent.values_mut().for_each(|downtime| downtime.reason = NOT_CONFIGURED);
        while self.absent.len() > MAX_ABSENT {
            let oldest = self.absent.iter().min_by_key(|(_, downtime)| downtime.since).map(|(name, _)| name.clone());
            self.absent.remove(&oldest.unwrap_or_default());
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

    /// Says whether the line of one camera, or of all, is meant to be running.
    pub fn set_line_running(
        &mut self,
        cx: &mut Context,
        camera: Option<&str>,
        running: bool,
    ) -> Result<(), CommandError> {
        let mut set = |camera: &mut Camera| cx.record_changes(camera.alarms.set_planned_stop(cx.now, !running));
        match camera {
            Some(name) => set(self.get_mut(name)?),
            None => {
                self.iter_mut().for_each(set);
                self.is_planned_stop = !running;
            }
        }
        Ok(())
    }

    /// Takes the process alarms that an earlier run left raised, and clears those that are no longer configured.
    pub fn restore_alarms(&mut self, cx: &mut Context, alarms: &BTreeMap<String, RaisedAlarm>) {
        for (key, raised) in alarms {
            let Some((camera, name)) = split_process_key(key) else { continue };
            if !self.get_mut(camera).is_ok_and(|camera| camera.alarms.restore(name, raised)) {
                cx.record(cx.now.event(EventKind::AlarmCleared { alarm: key.clone() }).on_camera(camera));
            }
        }
    }

    pub fn tick(&mut self, cx: &mut Context) {
        for camera in &mut self.cameras {
            cx.record_all(camera.tick(cx.now));
            if camera.poll_health_change(cx.now.at) {
                cx.hasten_health();
            }
        }
    }

    pub fn finish(&mut self, cx: &mut Context) {
        self.iter_mut().for_each(|camera| cx.record_all(camera.finish(cx.now)));
    }

    /// Saves coverage so that a restart can report the gap. A run that goes on leaves out the last `margin`.
    pub fn save_coverage(&self, cx: &mut Context, margin: Option<Duration>) {
        let present =
            |camera: &Camera| (camera.name().to_owned(), camera.accounted_until(cx.now, margin.unwrap_or_default()));
        let absent = self.absent.iter().map(|(name, downtime)| (name.clone(), downtime.since));
        let accounted_until: BTreeMap<_, _> = self.iter().map(present).chain(absent).collect();
        // The clock may be behind what has been accounted for.
        let latest = accounted_until.values().copied().fold(cx.now.time, Timestamp::max);
        let others = margin.map(|_| latest);
        cx.emit(Effect::SaveCoverage(CoverageRecord { accounted_until, others }));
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
