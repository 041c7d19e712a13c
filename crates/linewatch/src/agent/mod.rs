//! The agent: the process that holds all state and keeps reporting.
//!
//! One loop on one thread owns an [`Agent`], whose methods are split by what sets them off: `turn` (the loop and its
//! clock), `news` (the vision worker), `requests` (the [`Handle`]) and `reload` (a new configuration). The decisions
//! are in pure modules (`coverage`, `supervisor`, `blame`, `counts`), and whatever waits for a disk is on a thread.

mod blame;
mod camera;
mod child;
pub mod clock;
mod counts;
mod coverage;
mod handle;
mod installed;
mod last_good;
mod model_files;
mod news;
pub mod records;
mod reload;
mod report;
mod requests;
mod services;
mod setup;
mod snapshots;
mod succession;
mod supervisor;
mod turn;
mod vision;

use std::path::PathBuf;
use std::time::Duration;

use linewatch_core::event::NewEvent;
use tokio::signal::unix::{SignalKind, signal};

use crate::failure::Failure;
use camera::Camera;
pub use child::this_program;
pub use handle::*;
pub use installed::{Installed, ModelChange, model_named};
use records::Disk;
use services::Services;
use setup::Setup;
pub use setup::check_surroundings;

#[derive(Debug, Clone)]
pub struct Options {
    pub config_file: PathBuf,
    /// The tree in which the board is read: `/` on a real one.
    pub root: PathBuf,
}

struct Agent {
    handle: Handle,
    setup: Setup,
    /// Absent only while the agent starts and stops.
    services: Option<Services>,
    cameras: Vec<Camera>,
    vision: vision::Vision,
    reload: Option<reload::Reload>,
    retry_due: tokio::time::Instant,
    pictures: requests::Pictures,
    reporter: report::Reporter,
    disk: Disk,
    /// Set to leave the loop: why the service stops, or how it failed.
    ending: Option<Result<String, Failure>>,
}

/// The runtime that [`run`] is written for.
pub fn runtime() -> Result<tokio::runtime::Runtime, Failure> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::failed)
}

/// Resolves on SIGTERM or SIGINT, which are caught from this call on. It must be called inside the runtime.
pub fn stop_signal() -> impl Future<Output = ()> {
    let signals = signal(SignalKind::terminate()).and_then(|term| Ok((term, signal(SignalKind::interrupt())?)));
    async {
        // Without handlers the signals still end the process.
        let Ok((mut terminate, mut interrupt)) = signals else { return std::future::pending().await };
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// Runs the appliance until `stop` resolves or [`Handle::wants_restart`]. SIGHUP reloads its configuration.
pub async fn run(
    options: Options,
    stop: impl Future<Output = ()>,
    on_start: impl FnOnce(Handle),
) -> Result<(), Failure> {
    let hangup = signal(SignalKind::hangup()).map_err(Failure::failed)?;
    let (mut agent, mut requests) = match Agent::start(&options, Setup::read(&options)).await {
        Ok(started) => started,
        Err(failure) => {
            let Some(last_good) = Setup::last_good(&options, None) else { return Err(failure) };
            let Ok(mut started) = Agent::start(&options, Ok(last_good)).await else { return Err(failure) };
            started.0.raise_fallback_alarm(&failure);
            started
        }
    };
    on_start(agent.handle.clone());
    let ending = agent.turn_until(stop, hangup, &mut requests).await;
    ending.iter().for_each(|reason| tracing::info!("stopping: {reason}"));
    agent.shut_down(ending.as_ref().map_or_else(ToString::to_string, Clone::clone), requests).await;
    ending.map(drop)
}

impl Agent {
    const WORKER_ALARM: &str = "vision_worker";
    /// How long the last records may take to reach the disk.
    const LAST_WRITES: Duration = Duration::from_secs(5);

    async fn start(options: &Options, setup: Result<Setup, Failure>) -> Result<(Self, Requests), Failure> {
        let setup = setup?;
        let state_dir = &setup.config.node.state_dir;
        std::fs::create_dir_all(state_dir)
            .and_then(|()| Ok(rustix::fs::access(state_dir, rustix::fs::Access::WRITE_OK)?))
            .map_err(|error| {
                Failure::bad_input(format!("cannot use {} as node.state_dir: {error}", state_dir.display()))
            })?;
        let (handle, requests) = Handle::new(options.clone(), setup.config.clone(), setup.text.clone());
        let mut agent = Self {
            cameras: Vec::new(),
            vision: vision::Vision::default(),
            reload: None,
            retry_due: tokio::time::Instant::now(),
            pictures: requests::Pictures::start(&handle).map_err(Failure::failed)?,
            reporter: report::Reporter::new(state_dir),
            disk: Disk::start().map_err(Failure::failed)?,
            services: None,
            ending: None,
            handle,
            setup,
        };
        agent.arrange_cameras();
        // The worker takes longest to start, so it goes first. Yielding lets its first requests be written.
        agent.start_worker();
        tokio::task::yield_now().await;
        agent.publish_health();
        agent.services = Some(Services::start(&agent.setup.config, &agent.handle).await?);
        // Now with the board's first reading.
        agent.publish_health();
        Ok((agent, requests))
    }

    async fn shut_down(mut self, reason: String, mut requests: Requests) {
        self.handle.0.stop_reason.send_replace(Some(reason));
        self.reload = None;
        self.vision.close().await;
        while let Ok(request) = requests.try_recv() {
            if let Request::Raise(event) = request {
                self.record([event]);
            }
        }
        drop(requests);
        // A start that came to nothing leaves the gap to the next one.
        let has_served = self.vision.has_served();
        if has_served {
            let last_words: Vec<_> = self.cameras.iter_mut().flat_map(Camera::finish).collect();
            self.record(last_words);
            self.publish_counts();
        }
        if let Some(services) = self.services.take() {
            services.stop().await;
        }
        if has_served {
            self.save_coverage(Duration::ZERO);
        }
        let _ = tokio::time::timeout(Self::LAST_WRITES, self.disk.finish()).await;
    }

    fn record(&self, events: impl IntoIterator<Item = NewEvent>) {
        for event in events {
            match &self.services {
                Some(services) => services.record(event),
                None => self.handle.raise(event),
            }
        }
    }

    fn camera(&mut self, name: &str) -> Result<&mut Camera, String> {
        let camera = self.cameras.iter_mut().find(|camera| camera.config.name == name);
        camera.ok_or_else(|| format!("there is no camera named {name:?}"))
    }
}
