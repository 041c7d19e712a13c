//! Gets an answer to each heartbeat, from the watchdog or else from a local governor, and gives it to the agent.

use std::time::{Duration, Instant};

use linewatch_agent::Handle;
use linewatch_core::alarm::Alarm;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::power::{Heartbeat, PowerEvent, PowerState, WatchdogReply, WatchdogReport, WatchdogRequest};
use linewatch_core::time::Timestamp;
use linewatch_platform::Tree;

use super::client::ask;
use super::local_governor::LocalGovernor;

/// A watchdog that restarts is back within this, and its last load budget holds meanwhile.
const WATCHDOG_TIMEOUT: Duration = Duration::from_secs(5);
/// The weight of one heartbeat in the means behind joules per frame, which makes them span about ten seconds.
const ENERGY_WEIGHT: f64 = 0.05;

pub struct GovernorClient {
    tree: Tree,
    handle: Handle,
    /// Present only while no watchdog answers.
    local: Option<LocalGovernor>,
    watchdog_answered_at: Option<Instant>,
    /// The number of the watchdog's last notice.
    received: u64,
    /// The mode last asked for, and whether there was a watchdog to ask.
    mode_asked: Option<(String, bool)>,
    mean_power_w: f64,
    mean_fps: f64,
}

impl GovernorClient {
    pub fn new(tree: Tree, handle: Handle) -> Self {
        Self {
            tree,
            handle,
            local: None,
            watchdog_answered_at: None,
            received: 0,
            mode_asked: None,
            mean_power_w: 0.0,
            mean_fps: 0.0,
        }
    }

    pub fn exchange(&mut self, heartbeat: Heartbeat) {
        let heartbeat = Heartbeat { received: self.received, ..heartbeat };
        let reply = ask(&self.tree, &WatchdogRequest::Heartbeat(heartbeat.clone()));
        let report = if let Ok(WatchdogReply::Report(report)) = reply {
            self.local = None;
            self.watchdog_answered_at = Some(Instant::now());
            self.handle.set_alarm(Alarm::Watchdog, None);
            self.received = report.notices.last().map_or(0, |notice| notice.number);
            *report
        } else if self.watchdog_answered_at.is_some_and(|at| at.elapsed() < WATCHDOG_TIMEOUT) {
            return;
        } else {
            let alarm = match reply {
                Ok(WatchdogReply::Refused(why)) => Some(format!("the watchdog refuses the agent: {why}")),
                _ if self.watchdog_answered_at.is_none() => None,
                _ => Some("the watchdog no longer answers, so only frame rates are governed".into()),
            };
            self.handle.set_alarm(Alarm::Watchdog, alarm);
            self.received = 0;
            self.local.get_or_insert_with(|| LocalGovernor::new(&self.tree, &self.handle.state_dir())).step(&heartbeat)
        };
        self.ask_for_configured_mode(report.status.watchdog);
        self.apply(report, heartbeat.load.achieved_fps);
    }

    fn apply(
        &mut self,
        WatchdogReport { mut board, status, notices, restart_worker }: WatchdogReport,
        achieved_fps: f64,
    ) {
        if let Some(power_w) = board.power_w {
            self.mean_power_w += (power_w - self.mean_power_w) * ENERGY_WEIGHT;
            self.mean_fps += (achieved_fps - self.mean_fps) * ENERGY_WEIGHT;
            let joules = self.mean_power_w / self.mean_fps;
            board.joules_per_frame = (self.mean_fps > 0.01).then(|| (joules * 1000.0).round() / 1000.0);
        }
        let stopped = (status.state == PowerState::Stopped).then(|| "the governor has stopped inference".into());
        let degraded = status.degraded.clone();
        self.handle.report_power(board, status);
        notices.into_iter().for_each(|notice| self.record(notice.time, notice.event));
        restart_worker.into_iter().for_each(|reason| self.handle.report_stall(reason));
        self.handle.set_alarm(Alarm::InferenceStopped, stopped);
        self.handle.set_alarm(Alarm::Degraded, degraded);
    }

    /// Asks once for each mode in the configuration. The watchdog's own event tells how it went.
    fn ask_for_configured_mode(&mut self, has_watchdog: bool) {
        let wanted = self.handle.config().borrow().power.mode.clone().map(|name| (name, has_watchdog));
        if std::mem::replace(&mut self.mode_asked, wanted.clone()) == wanted {
            return;
        }
        match wanted {
            Some((name, true)) => {
                let tree = self.tree.clone();
                std::thread::spawn(move || ask(&tree, &WatchdogRequest::SetPowerMode { name }));
            }
            Some((mode, false)) => {
                let reason = format!("power mode {mode} cannot be selected without the watchdog");
                self.record(Timestamp::now(), PowerEvent::PowerMode { mode, applied: false, reason });
            }
            None => {}
        }
    }

    fn record(&self, time: Timestamp, event: PowerEvent) {
        tracing::info!(kind = event.kind(), "{}", event.reason());
        self.handle.record(NewEvent { time, ..NewEvent::now(EventKind::Power(event)) });
    }
}
