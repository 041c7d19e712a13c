//! What the agent publishes about itself: health, counts, progress, and how far its coverage has got.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::counts::Counts;
use linewatch_core::time::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::camera::Camera;
use super::{Agent, CameraCounts, Progress, clock, counts, records};

/// A change of state brings the next health message forward, but several at once share one.
const GATHERING: Duration = Duration::from_millis(100);
/// After a power cut, a gap is reported as beginning up to this much earlier than it did. Less would wear the flash.
const COVERAGE_INTERVAL: Duration = Duration::from_secs(30);
/// Events this recent may not be committed yet, so their time does not count as covered on disk.
const UNCOMMITTED: Duration = Duration::from_secs(3);
const LATENCY_SAMPLES: usize = 2000;

#[derive(Default, Serialize, Deserialize)]
struct CoverageRecord {
    accounted_until: BTreeMap<String, Timestamp>,
}

pub struct Reporter {
    pub health_due: Instant,
    pub frames: u64,
    started: Instant,
    latencies: VecDeque<Duration>,
    coverage_file: PathBuf,
    earlier_coverage: CoverageRecord,
    pub coverage_due: Instant,
}

impl Reporter {
    pub fn new(state_dir: &Path) -> Self {
        let (now, coverage_file) = (Instant::now(), state_dir.join("coverage.json"));
        Self {
            health_due: now,
            frames: 0,
            started: now,
            latencies: VecDeque::with_capacity(LATENCY_SAMPLES),
            earlier_coverage: records::read(&coverage_file).unwrap_or_default(),
            coverage_file,
            coverage_due: now,
        }
    }

    pub fn hasten(&mut self) {
        self.health_due = self.health_due.min(Instant::now() + GATHERING);
    }

    pub fn frame(&mut self, latency: Duration) {
        self.frames += 1;
        if self.latencies.len() == LATENCY_SAMPLES {
            self.latencies.pop_front();
        }
        self.latencies.push_back(latency);
    }

    /// How far an earlier run of the service had accounted for a camera.
    pub fn take_earlier_coverage(&mut self, camera: &str) -> Option<Timestamp> {
        self.earlier_coverage.accounted_until.remove(camera)
    }

    fn latency_p99_ms(&self) -> Option<f32> {
        let mut samples = Vec::from(self.latencies.clone());
        let rank = (samples.len() * 99).div_ceil(100).checked_sub(1)?;
        Some(samples.select_nth_unstable(rank).1.as_micros() as f32 / 1000.0)
    }
}

impl Agent {
    /// Called on every tick.
    pub(super) fn report(&mut self) {
        self.publish_counts();
        let (worker_ready, worker_restarts) = (self.vision.is_serving(), self.handle.draft().vision.restarts);
        let cameras = self.cameras.iter().map(Camera::health).collect();
        self.handle.0.progress.send_replace(Progress {
            frames: self.reporter.frames,
            worker_ready,
            worker_restarts,
            cameras,
            specs: self.cameras.iter().map(Camera::spec).collect(),
        });
        if self.vision.has_served() && Instant::now() >= self.reporter.coverage_due {
            self.reporter.coverage_due = Instant::now() + COVERAGE_INTERVAL;
            self.save_coverage(UNCOMMITTED);
        }
    }

    pub(super) fn publish_health(&mut self) {
        let config = &self.setup.config;
        let mut health = self.handle.draft().clone();
        health.time = Timestamp::now();
        health.node = config.node.id.clone();
        health.version = env!("CARGO_PKG_VERSION").into();
        health.uptime_s = self.reporter.started.elapsed().as_secs();
        health.boot_id = clock::boot_id().into();
        health.clock_synchronised = clock::is_synchronised();
        health.cameras = self.cameras.iter().map(Camera::health).collect();
        health.vision.ready = self.vision.is_serving();
        health.vision.model = config.model.path.file_name().unwrap_or_default().to_string_lossy().into();
        health.vision.frames = self.reporter.frames;
        health.vision.latency_p99_ms = self.reporter.latency_p99_ms();
        health.dropped.tracks = self.cameras.iter().map(|camera| camera.scene.tracks_refused()).sum();
        self.handle.0.health.send_replace(Arc::new(health));
        self.reporter.health_due = Instant::now() + Duration::from_secs_f64(config.health.interval_s);
    }

    /// Publishes the counts if any has changed. There are none until the store has given its totals.
    pub(super) fn publish_counts(&self) {
        let Some(totals) = self.handle.0.totals.borrow().clone() else { return };
        let before = self.handle.0.counts.borrow().clone();
        let latest = |camera: &Camera| {
            let counts = counts::of(&camera.config, &totals, camera.scene.occupants());
            let unchanged =
                before.get(&camera.config.name).filter(|old| old.zones == counts.zones && old.lines == counts.lines);
            (
                camera.config.name.clone(),
                Counts { time: unchanged.map_or_else(Timestamp::now, |old| old.time), ..counts },
            )
        };
        let after: CameraCounts = self.cameras.iter().map(latest).collect();
        if after != *before {
            self.handle.0.counts.send_replace(Arc::new(after));
        }
    }

    /// Notes where each camera's gap begins, should this be the service's last word.
    pub(super) fn save_coverage(&self, margin: Duration) {
        let accounted = |camera: &Camera| {
            let until = camera.accounted_until().unix_ms().min(Timestamp::now().unix_ms() - margin.as_millis() as i64);
            (camera.config.name.clone(), Timestamp::from_unix_ms(until))
        };
        let record = CoverageRecord { accounted_until: self.cameras.iter().map(accounted).collect() };
        let file = self.reporter.coverage_file.clone();
        // If this fails, the older record makes the next gap longer than it was, which errs on the safe side.
        self.disk.run(move || drop(records::write(&file, &record)));
    }
}
