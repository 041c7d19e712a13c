//! The agent's side of power management: it reports progress to the watchdog and to systemd, and applies the answers.
//!
//! A task turns each sign of progress into a heartbeat. A thread takes the heartbeat to the watchdog, or governs by
//! itself when there is none.

mod client;
mod governor_client;
mod limits;
mod local_governor;
mod progress_monitor;
mod simulated;

use std::time::{Duration, Instant};

use linewatch_agent::Handle;
use linewatch_core::power::Heartbeat;
use linewatch_platform::Tree;
use sd_notify::NotifyState;
use tokio::sync::mpsc;

pub use self::client::{ask, order};
use self::governor_client::GovernorClient;
pub use self::limits::BoardLimits;
use self::progress_monitor::ProgressMonitor;
pub use self::simulated::{SimulatedBoard, hardware};

/// Progress comes every 250 ms, and every second one makes a heartbeat.
const BETWEEN_HEARTBEATS: Duration = Duration::from_millis(400);

pub struct Power {
    task: tokio::task::JoinHandle<()>,
}

impl Power {
    /// Takes the first reading before it returns, so that no health message lacks the board.
    pub fn start(tree: Tree, handle: &Handle) -> Self {
        let limits = handle.config().borrow().power.clone();
        let mut client = GovernorClient::new(tree, handle.clone());
        client.exchange(Heartbeat { budget_w: limits.budget_w, max_temp_c: limits.max_temp_c, ..Heartbeat::default() });
        let (heartbeats, mut received) = mpsc::channel(1);
        tokio::task::spawn_blocking(move || {
            while let Some(heartbeat) = received.blocking_recv() {
                client.exchange(heartbeat);
            }
        });
        Self { task: tokio::spawn(report_progress(handle.clone(), heartbeats)) }
    }

    pub fn stop(self) {
        if !self.task.is_finished() {
            sd_notify::notify(&[NotifyState::Stopping]).ok();
        }
        self.task.abort();
    }
}

/// Feeds systemd only when both the tracking thread and this one run, so that a frozen agent is restarted.
async fn report_progress(handle: Handle, heartbeats: mpsc::Sender<Heartbeat>) {
    let mut progress = handle.progress();
    let mut monitor = ProgressMonitor::default();
    let mut last_heartbeat = Instant::now();
    sd_notify::notify(&[NotifyState::Ready]).ok();
    while progress.changed().await.is_ok() {
        // Otherwise systemd's watchdog would cut short the last commit on a slow disk.
        if progress.borrow().is_stopping {
            sd_notify::notify(&[NotifyState::Stopping]).ok();
            return;
        }
        let now = Instant::now();
        if now - last_heartbeat >= BETWEEN_HEARTBEATS {
            last_heartbeat = now;
            sd_notify::notify(&[NotifyState::Watchdog]).ok();
            let latest = progress.borrow().clone();
            let max_temp_c = handle.config().borrow().power.max_temp_c;
            // While the thread is busy a heartbeat is skipped: the next one says all that this one did.
            heartbeats.try_send(Heartbeat { max_temp_c, ..monitor.heartbeat(now, &latest) }).ok();
        }
    }
}
