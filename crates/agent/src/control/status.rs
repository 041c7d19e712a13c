//! What the agent publishes about itself: health, counts and progress.

use std::sync::Arc;
use std::time::Duration;

use linewatch_core::alarm::{AlarmState, process_key};
use linewatch_core::board::Board;
use linewatch_core::camera::CameraHealth;
use linewatch_core::counts::{Counts, Totals};
use linewatch_core::delivery::LinkHealth;
use linewatch_core::health::{Dropped, Health, VisionHealth};
use linewatch_core::period::{PeriodTotals, RuleTallies};
use linewatch_core::power::PowerStatus;
use linewatch_store::{OpenPeriod, OpenPeriods};

use super::cameras::Cameras;
use super::context::Context;
use super::effect::{CameraCounts, Effect, Progress};
use super::input::Readings;
use super::vision::Vision;
use crate::camera::Camera;
use crate::clock::{self, Now};
use crate::setup::Setup;

pub struct Status {
    pub board: Board,
    pub power: PowerStatus,
    /// Absent until the store has given them.
    pub totals: Option<Arc<Totals>>,
    pub periods: Arc<OpenPeriods>,
    link: Option<LinkHealth>,
    counts: Arc<CameraCounts>,
    started: Duration,
}

impl Status {
    pub fn new(now: Now) -> Self {
        Self {
            board: Board::default(),
            power: PowerStatus::default(),
            link: None,
            totals: None,
            periods: Arc::default(),
            counts: Arc::default(),
            started: now.at,
        }
    }

    pub fn set_link(&mut self, cx: &mut Context, link: Option<LinkHealth>) {
        let state = |link: &Option<LinkHealth>| link.as_ref().map(|link| link.connected);
        if state(&link) != state(&self.link) {
            cx.hasten_health();
        }
        self.link = link;
    }

    pub fn is_connected(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.connected)
    }

    pub fn tick(&mut self, cx: &mut Context, vision: &Vision, budget_w: Option<f64>) {
        self.publish_counts(cx, &vision.cameras);
        cx.emit(Effect::PublishProgress(Progress {
            frames: vision.frames(),
            passes: vision.passes(),
            worker_ready: vision.is_serving(),
            worker_restarts: vision.restarts(),
            cameras: vision.cameras.health(cx.now),
            specs: vision.cameras.iter().map(Camera::spec).collect(),
            load_budget_fps: self.power.load_budget_fps,
            shadow_fps: vision.shadow_fps(),
            budget_w,
            broker_connected: self.is_connected(),
            is_stopping: false,
        }));
    }

    pub fn publish_health(&mut self, cx: &mut Context, setup: &Setup, vision: &Vision, readings: Readings) {
        let config = &setup.config;
        // Adapters publish the counts with each health message, so the two must name the same cameras.
        self.publish_counts(cx, &vision.cameras);
        let model = config.model.path.file_name().unwrap_or_default().to_string_lossy().into();
        let cameras = vision.cameras.health(cx.now);
        let node_alarms = cx.alarms().iter().map(|(alarm, message)| (alarm.to_string(), message.clone()));
        let health = Health {
            time: cx.now.time,
            node: config.node.id.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_s: (cx.now.at - self.started).as_secs(),
            boot_id: clock::boot_id().into(),
            clock_synchronised: readings.clock_synchronised,
            alarms: node_alarms.chain(cameras.iter().flat_map(raised_alarms)).collect(),
            config: setup.lasting_revisions().health(),
            context: readings.context,
            cameras,
            inspections: vision.inspections.health(),
            vision: VisionHealth { model, ..vision.health() },
            board: self.board.clone(),
            power: self.power.clone(),
            mqtt: self.link.clone(),
            outbox: readings.outbox,
            dropped: Dropped {
                tracks: vision.cameras.iter().map(Camera::dropped_tracks).sum(),
                snapshots: vision.pictures.dropped_snapshots(),
                clips: vision.clips.dropped(),
                requests: readings.dropped.requests + vision.supervisor.dropped_messages(),
                ..readings.dropped
            },
        };
        cx.emit(Effect::PublishHealth(Box::new(health)));
        cx.health_due = cx.now.at + Duration::from_secs_f64(config.health.interval_s);
    }

    /// Publishes the counts if any has changed. A camera's `time` is when its own last did.
    pub fn publish_counts(&mut self, cx: &mut Context, cameras: &Cameras) {
        let Some(totals) = &self.totals else { return };
        let latest = |camera: &Camera| {
            let before = self.counts.get(camera.name());
            let mut counts = Counts {
                time: before.map_or(cx.now.time, |before| before.time),
                hour: self.periods.hour.as_ref().map(|hour| totals_of(camera, hour)),
                shift: self.periods.shift.as_ref().map(|shift| totals_of(camera, shift)),
                ..camera.counts(totals)
            };
            if before != Some(&counts) {
                counts.time = cx.now.time;
            }
            (camera.name().to_owned(), counts)
        };
        let counts: CameraCounts = cameras.iter().map(latest).collect();
        if counts != *self.counts {
            self.counts = Arc::new(counts);
            cx.emit(Effect::PublishCounts(self.counts.clone()));
        }
    }
}

/// The key and message of each process alarm that has been raised and not cleared.
fn raised_alarms(camera: &CameraHealth) -> impl Iterator<Item = (String, String)> {
    camera.alarms.iter().filter_map(|(name, alarm)| {
        let message = &alarm.raised.as_ref()?.message;
        let caveat = if alarm.state == AlarmState::Unknown { " (whether it still holds is unknown)" } else { "" };
        Some((process_key(&camera.name, name), format!("{message}{caveat}")))
    })
}

fn totals_of(camera: &Camera, period: &OpenPeriod) -> PeriodTotals {
    let mut totals = period.cameras.get(camera.name()).cloned().unwrap_or_default();
    RuleTallies::of(&camera.config).fill(&mut totals);
    PeriodTotals { from: period.from, to: period.to, totals }
}
