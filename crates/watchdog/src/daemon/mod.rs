//! The watchdog's loop. It never waits for the agent, a sensor or another program.

mod modes;
mod recover;

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use linewatch_core::power::{Envelope, Heartbeat, PowerStatus, WatchdogReply, WatchdogReport, WatchdogRequest};
use linewatch_governor::{FaultDebouncer, Governor, Limits, Recovery, TICK};
use linewatch_platform::{Sensors, Tree};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::modes::ModeChanged;
use self::recover::SystemctlError;
use crate::Failure;
use crate::controls::{Controls, restore_after_crash};
use crate::ledger::Ledger;
use crate::settings::Settings;
use crate::socket::{self, Caller};

/// After this long without a heartbeat the load is unknown, and the governor uses clocks alone.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(3);
const TICKS_BETWEEN_SEARCHES: u64 = 20;

/// What wakes the loop between ticks.
pub enum Input {
    WatchdogRequest(WatchdogRequest, Caller),
    ModeChanged(ModeChanged),
    SystemctlFailed(SystemctlError),
    RebootFailed(SystemctlError, Option<Caller>),
    Stop,
}

pub struct Daemon {
    pub tree: Tree,
    pub settings: Settings,
    pub ledger: Ledger,
    pub sensors: Sensors,
    pub recovery: Recovery,
    pub inputs: SyncSender<Input>,
    pub started: Instant,
    pub reboot_expired_at: Duration,
    /// While nvpmodel runs, the clocks are its own.
    pub switching: bool,
    /// Why the agent should restart its worker. It is sent with the next report.
    pub restart_worker: Option<String>,
    controls: Controls,
    governor: Governor,
    faults: FaultDebouncer,
    control_faults: Vec<String>,
    heartbeat: Option<(Instant, Heartbeat)>,
    ticks: u64,
}

/// Runs until a signal stops it.
pub fn run(tree: Tree, settings: Settings) -> Result<(), Failure> {
    let (inputs, received) = mpsc::sync_channel(16);

    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP]).map_err(Failure::Signals)?;
    let stop = inputs.clone();
    std::thread::spawn(move || signals.forever().try_for_each(|_| stop.send(Input::Stop).ok()));

    let mut daemon = Daemon::new(tree, settings, inputs.clone())?;
    let on_request = move |request, caller| _ = inputs.send(Input::WatchdogRequest(request, caller));
    let socket =
        socket::listen(&daemon.tree, daemon.settings.callers(&daemon.tree), on_request).map_err(Failure::Socket)?;
    daemon.report_start();
    if let Some(mode) = daemon.settings.power.mode.clone() {
        daemon.select_mode(&mode, None);
    }
    sd_notify::notify(&[NotifyState::Ready]).ok();
    daemon.serve(&received);

    sd_notify::notify(&[NotifyState::Stopping]).ok();
    daemon.controls.release(&mut daemon.ledger);
    daemon.ledger.entries.running = false;
    daemon.ledger.save_or_warn();
    std::fs::remove_file(socket).ok();
    Ok(())
}

impl Daemon {
    fn new(tree: Tree, settings: Settings, inputs: SyncSender<Input>) -> Result<Self, Failure> {
        let mut ledger = Ledger::open(&tree)?;
        if let Err(error) = restore_after_crash(&tree, &mut ledger) {
            ledger.record_fault(&error);
        }
        let sensors = Sensors::open(&tree, &tree.locate("var/lib").unwrap_or_default());
        let controls = Controls::new(&tree, sensors.profile());
        let envelope = Envelope { gpu_steps_hz: controls.gpu_steps_hz(), ..sensors.envelope() };
        envelope.check(&settings.power).map_err(|(_, cause)| Failure::Limits(cause))?;
        Ok(Self {
            recovery: Recovery::new(Duration::from_secs_f64(settings.recovery.step_s)),
            governor: Governor::new(envelope),
            tree,
            settings,
            ledger,
            sensors,
            controls,
            inputs,
            started: Instant::now(),
            reboot_expired_at: Duration::ZERO,
            switching: false,
            restart_worker: None,
            faults: FaultDebouncer::default(),
            control_faults: Vec::new(),
            heartbeat: None,
            ticks: 0,
        })
    }

    fn serve(&mut self, inputs: &Receiver<Input>) {
        loop {
            let next_tick = Instant::now() + TICK;
            self.tick();
            while let Some(input) =
                next_tick.checked_duration_since(Instant::now()).and_then(|left| inputs.recv_timeout(left).ok())
            {
                match input {
                    Input::WatchdogRequest(request, caller) => self.handle_request(request, caller),
                    Input::ModeChanged(changed) => self.finish_switch(changed),
                    Input::SystemctlFailed(error) => self.ledger.record_fault(&error),
                    Input::RebootFailed(error, caller) => self.reboot_failed(&error, caller),
                    Input::Stop => return,
                }
            }
        }
    }

    fn tick(&mut self) {
        self.ticks += 1;
        let look_for_gpu = self.ticks.is_multiple_of(TICKS_BETWEEN_SEARCHES);
        if !self.switching && self.controls.follow_power_mode(&mut self.ledger, look_for_gpu) {
            self.governor.set_gpu_steps(self.controls.gpu_steps_hz());
        }
        self.governor.set_limits(self.limits());
        let load = self
            .heartbeat
            .as_ref()
            .filter(|(at, _)| at.elapsed() < HEARTBEAT_TIMEOUT)
            .map(|(_, heartbeat)| heartbeat.load);
        let now = self.started.elapsed();
        let decision = self.governor.step(now, self.sensors.read().into(), load);
        if !self.switching {
            self.control_faults = self.controls.cap_clocks(decision.caps, &mut self.ledger);
            self.control_faults.extend(self.governor.budget_problem(self.sensors.latest()).map(String::from));
        }
        // While the card gives no reading, its limit stays as it is, and a driver that hangs is not called.
        let is_discrete_gpu = self.sensors.latest().power_limit_w.is_some();
        let gpu_limit_w = self.governor.status().budget_w.filter(|_| self.settings.allow.gpu_power_limit);
        if is_discrete_gpu && let Err(error) = self.controls.limit_gpu(gpu_limit_w, &mut self.ledger) {
            self.ledger.record_fault(&error);
        }

        if let Some(change) = decision.change {
            sd_notify::notify(&[NotifyState::Status(&change.to_string())]).ok();
            self.ledger.record_event(change.into());
        }
        for event in self.faults.update(now, self.sensors.latest().problems.iter().chain(&self.control_faults)) {
            self.ledger.record_event(event);
        }
        self.expire_reboots();
        sd_notify::notify(&[NotifyState::Watchdog]).ok();
    }

    /// The agent's limits where they are the lower. They outlast the agent, so its restart lifts nothing.
    fn limits(&self) -> Limits {
        let ours = &self.settings.power;
        let agents = self.heartbeat.as_ref().map(|(_, heartbeat)| heartbeat);
        let lower = |ours: Option<f64>, agents: Option<f64>| ours.into_iter().chain(agents).reduce(f64::min);
        Limits {
            budget_w: lower(ours.budget_w, agents.and_then(|heartbeat| heartbeat.budget_w)),
            max_temp_c: lower(ours.max_temp_c, agents.and_then(|heartbeat| heartbeat.max_temp_c)),
        }
    }

    fn handle_request(&mut self, request: WatchdogRequest, caller: Caller) {
        let reply = match request {
            WatchdogRequest::SetPowerMode { name } if name.len() > 64 => {
                WatchdogReply::Refused("a mode's name has at most 64 bytes".into())
            }
            WatchdogRequest::SetPowerMode { name } => return self.select_mode(&name, Some(caller)),
            WatchdogRequest::Status => self.report(None),
            WatchdogRequest::Heartbeat(heartbeat) => {
                self.ledger.confirm(heartbeat.received);
                self.run_recovery(&heartbeat);
                self.heartbeat = Some((Instant::now(), heartbeat));
                self.governor.set_limits(self.limits());
                let restart_worker = self.restart_worker.take();
                self.report(restart_worker)
            }
            WatchdogRequest::Reboot if !self.settings.allow.reboot_command => {
                WatchdogReply::Refused("allow.reboot_command is off in watchdog.toml".into())
            }
            WatchdogRequest::Reboot => return self.reboot("an operator's command rebooted it".into(), Some(caller)),
        };
        caller.answer(&reply);
    }

    fn report(&self, restart_worker: Option<String>) -> WatchdogReply {
        let mut board = self.sensors.latest().clone();
        board.problems.extend(self.control_faults.iter().cloned());
        let status = PowerStatus {
            watchdog: true,
            degraded: self.recovery.degraded().map(|fault| fault.to_string()),
            events_dropped: self.ledger.entries.notices_dropped,
            ..self.governor.status()
        };
        let notices = self.ledger.entries.notices.iter().cloned().collect();
        WatchdogReply::Report(Box::new(WatchdogReport { board, status, notices, restart_worker }))
    }
}
