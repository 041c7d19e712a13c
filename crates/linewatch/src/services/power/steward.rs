//! Gets an answer to each heartbeat, from the watchdog or else from a governor of the agent's own, and applies it.

use std::time::{Duration, Instant};

use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::power::{
    Envelope, Heartbeat, PowerEvent, PowerState, PowerStatus, RecoveryStep, Reply, Report, Request,
};
use linewatch_core::time::Timestamp;
use linewatch_governor::{Evidence, Faults, Governor, Limits, Recovery};
use linewatch_platform::{ClockCaps, Sensors, Tree};

use super::ask;
use crate::agent::Handle;

/// A watchdog that restarts is back within this, and its last load budget holds meanwhile.
const WATCHDOG_GONE: Duration = Duration::from_secs(5);
const RECOVERY_WAIT: Duration = Duration::from_secs(60);
/// The weight of one heartbeat in the means behind joules per frame, which makes them span about ten seconds.
const ENERGY_WEIGHT: f64 = 0.05;

pub struct Steward {
    tree: Tree,
    handle: Handle,
    /// Present only while no watchdog answers.
    own: Option<OwnGovernor>,
    watchdog_heard: Option<Instant>,
    received: u64,
    /// The mode last asked for, and whether there was a watchdog to ask.
    mode_asked: Option<(String, bool)>,
    mean_watts_and_fps: (f64, f64),
}

pub fn publish(handle: &Handle, event: PowerEvent) {
    publish_at(handle, Timestamp::now(), event);
}

fn publish_at(handle: &Handle, time: Timestamp, event: PowerEvent) {
    tracing::info!(kind = event.kind(), "{}", event.reason());
    handle.raise(NewEvent { time, ..NewEvent::now(EventKind::Power(event)) });
}

impl Steward {
    pub fn new(tree: Tree, handle: Handle) -> Self {
        Self {
            tree,
            handle,
            own: None,
            watchdog_heard: None,
            received: 0,
            mode_asked: None,
            mean_watts_and_fps: (0.0, 0.0),
        }
    }

    pub fn exchange(&mut self, heartbeat: Heartbeat) {
        let heartbeat = Heartbeat { received: self.received, ..heartbeat };
        let reply = ask(&self.tree, &Request::Heartbeat(heartbeat.clone()));
        let report = if let Ok(Reply::Report(report)) = reply {
            (self.own, self.watchdog_heard) = (None, Some(Instant::now()));
            self.handle.set_alarm("watchdog", None);
            self.received = report.notices.last().map_or(0, |notice| notice.number);
            *report
        } else if self.watchdog_heard.is_some_and(|heard| heard.elapsed() < WATCHDOG_GONE) {
            return;
        } else {
            let trouble = match reply {
                Ok(Reply::Refused(why)) => Some(format!("the watchdog refuses the agent: {why}")),
                _ => self
                    .watchdog_heard
                    .map(|_| "the watchdog no longer answers, so only frame rates are governed".into()),
            };
            self.handle.set_alarm("watchdog", trouble);
            self.received = 0;
            self.own.get_or_insert_with(|| OwnGovernor::new(&self.tree, &self.handle)).step(&heartbeat, &self.handle)
        };
        self.ask_for_configured_mode(report.status.watchdog);
        self.apply(report, heartbeat.load.achieved_fps);
    }

    fn apply(&mut self, Report { mut board, status, notices, restart_worker }: Report, achieved_fps: f64) {
        self.handle.set_load_budget(status.load_budget_fps);
        notices.into_iter().for_each(|notice| publish_at(&self.handle, notice.time, notice.event));
        restart_worker.into_iter().for_each(|reason| self.handle.restart_worker(reason));
        let stopped = (status.state == PowerState::Stopped).then(|| "the governor has stopped inference".into());
        self.handle.set_alarm("inference_stopped", stopped);
        self.handle.set_alarm("degraded", status.degraded.clone());

        let (watts, fps) = &mut self.mean_watts_and_fps;
        if let Some(power_w) = board.power_w {
            *watts += (power_w - *watts) * ENERGY_WEIGHT;
            *fps += (achieved_fps - *fps) * ENERGY_WEIGHT;
            board.joules_per_frame = (*fps > 0.01).then(|| (*watts / *fps * 1000.0).round() / 1000.0);
        }
        self.handle.report(|health| (health.board, health.power) = (board, status));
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
                std::thread::spawn(move || ask(&tree, &Request::SetPowerMode { name }));
            }
            Some((mode, false)) => {
                let reason = format!("power mode {mode} cannot be selected without the watchdog");
                publish(&self.handle, PowerEvent::PowerMode { mode, applied: false, reason });
            }
            None => {}
        }
    }
}

/// Governs by frame rate alone. Only a simulated board's clocks are the agent's to cap.
struct OwnGovernor {
    sensors: Sensors,
    clocks: Option<ClockCaps>,
    governor: Governor,
    recovery: Recovery,
    faults: Faults,
    started: Instant,
}

impl OwnGovernor {
    fn new(tree: &Tree, handle: &Handle) -> Self {
        let state_dir = handle.config().borrow().node.state_dir.clone();
        let sensors = Sensors::open(tree, &state_dir);
        let clocks = sensors.latest().simulated.then(|| ClockCaps::discover(tree, sensors.profile()));
        let gpu_steps_hz = clocks.as_ref().map(ClockCaps::gpu_steps_hz).unwrap_or_default();
        let governor = Governor::new(Envelope { gpu_steps_hz, ..sensors.envelope() });
        let (recovery, faults) = (Recovery::new(RECOVERY_WAIT), Faults::default());
        Self { sensors, clocks, governor, recovery, faults, started: Instant::now() }
    }

    fn step(&mut self, heartbeat: &Heartbeat, handle: &Handle) -> Report {
        let (now, mut board) = (self.started.elapsed(), self.sensors.read().clone());
        self.governor.set_limits(Limits { budget_w: heartbeat.budget_w, max_temp_c: heartbeat.max_temp_c });
        let decision = self.governor.step(now, (&board).into(), Some(heartbeat.load));
        board.problems.extend(self.clocks.iter_mut().flat_map(|clocks| clocks.apply(decision.caps)));
        let budget_problem = self.governor.budget_problem(&board);
        board.problems.extend(budget_problem.map(String::from));

        let evidence = Evidence { inference: heartbeat.inference, ..Evidence::default() };
        let action = self.recovery.step(now, evidence, |step| step == RecoveryStep::RestartWorker);
        let restart = action.filter(|action| action.step == RecoveryStep::RestartWorker);
        let events = decision.change.map(Into::into).into_iter().chain(action.map(Into::into));
        events.chain(self.faults.news(now, &board.problems)).for_each(|event| publish(handle, event));

        let status =
            PowerStatus { degraded: self.recovery.degraded().map(|fault| fault.to_string()), ..self.governor.status() };
        Report { board, status, notices: Vec::new(), restart_worker: restart.map(|action| action.fault.to_string()) }
    }
}

impl Drop for OwnGovernor {
    fn drop(&mut self) {
        self.clocks.iter_mut().for_each(|clocks| _ = clocks.apply(None));
    }
}
