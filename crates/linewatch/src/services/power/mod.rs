//! The agent's side of power management: it reports progress to the watchdog and to systemd, and applies the answers.
//!
//! A task on the agent's loop turns each sign of progress into a heartbeat. A thread takes the heartbeat to the
//! watchdog, or governs by itself when there is none, so nothing here makes the loop wait.

mod client;
mod evidence;
mod last_run;
mod orders;
mod simulated;
mod steward;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use linewatch_core::config::Config;
use linewatch_core::power::Heartbeat;
use linewatch_platform::Tree;
use sd_notify::NotifyState;

pub use client::ask;
use orders::with_limits;
pub use orders::{PowerCommand, check, command};
pub use simulated::{SimulatedBoard, hardware};

use crate::agent::Handle;
use crate::failure::Failure;

/// The agent's loop turns every 250 ms, and every second turn makes a heartbeat.
const BETWEEN_HEARTBEATS: Duration = Duration::from_millis(400);

pub struct Power {
    handle: Handle,
    task: tokio::task::JoinHandle<()>,
}

impl Power {
    /// Takes the first reading before it returns, so that no health message lacks the board.
    pub fn start(config: &Config, handle: Handle) -> Result<Self, Failure> {
        let tree = Tree::open(handle.root()).map_err(Failure::bad_input)?;

        let mut steward = steward::Steward::new(tree, handle.clone());
        steward.exchange(with_limits(Heartbeat::default(), &config.power));
        let (heartbeats, received) = mpsc::sync_channel(1);
        let serve = move || received.iter().for_each(|heartbeat| steward.exchange(heartbeat));
        std::thread::Builder::new().name("power".into()).spawn(serve).map_err(Failure::failed)?;
        Ok(Self { task: tokio::spawn(report_progress(handle.clone(), heartbeats)), handle })
    }

    /// Marks the run as begun and explains the last, once the state folder is known to be ours. It waits for the
    /// disk, so that a stop which follows at once is written after it.
    pub fn begin_run(&self) {
        let state_dir = self.handle.config().borrow().node.state_dir.clone();
        if let Some(event) = last_run::begin(&state_dir) {
            steward::publish(&self.handle, event);
        }
    }

    pub fn stop(self) {
        if let Some(reason) = self.handle.stop_reason() {
            sd_notify::notify(&[NotifyState::Stopping]).ok();
            last_run::end(&self.handle.config().borrow().node.state_dir, &reason);
        }
    }
}

impl Drop for Power {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Feeds systemd only when the agent's own loop has turned, so that a frozen agent is restarted.
async fn report_progress(handle: Handle, heartbeats: mpsc::SyncSender<Heartbeat>) {
    let (mut progress, config) = (handle.progress(), handle.config());
    let (mut witness, mut last_heartbeat) = (evidence::Witness::default(), Instant::now());
    sd_notify::notify(&[NotifyState::Ready]).ok();
    while progress.changed().await.is_ok() {
        let now = Instant::now();
        if now - last_heartbeat >= BETWEEN_HEARTBEATS {
            last_heartbeat = now;
            sd_notify::notify(&[NotifyState::Watchdog]).ok();
            let mut budget_fps = None;
            handle.report(|health| budget_fps = health.power.load_budget_fps);
            let heartbeat = witness.heartbeat(now, &progress.borrow(), budget_fps);
            // While the thread is busy a heartbeat is skipped: the next one says all that this one did.
            heartbeats.try_send(with_limits(heartbeat, &config.borrow().power)).ok();
        }
    }
}
