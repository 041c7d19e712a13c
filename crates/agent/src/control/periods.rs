//! What the store needs to open and close hours and shifts.

use std::time::Duration;

use linewatch_core::config::Config;
use linewatch_core::period::RuleTallies;
use linewatch_store::{CameraTick, Tick};

use super::cameras::Cameras;
use super::context::Context;
use super::effect::Effect;
use crate::camera::Camera;

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct PeriodTicker {
    due: Duration,
}

impl PeriodTicker {
    pub fn tick(&mut self, cx: &mut Context, config: &Config, cameras: &Cameras, clock_synchronised: bool) {
        let now = cx.now;
        if now.at < self.due {
            return;
        }
        self.due = now.at + INTERVAL;
        let camera_tick = |camera: &Camera| {
            let tick =
                CameraTick { accounted_until: camera.settled_until(now), rules: RuleTallies::of(&camera.config) };
            (camera.name().to_owned(), tick)
        };
        cx.emit(Effect::AdvancePeriods(Box::new(Tick {
            at: now.at,
            time: now.time,
            clock_synchronised,
            shifts: config.shifts.clone(),
            cameras: cameras.iter().map(camera_tick).collect(),
        })));
    }
}
