//! The governor that runs inside the agent while no watchdog answers.

use std::path::Path;
use std::time::{Duration, Instant};

use linewatch_core::power::{Envelope, Heartbeat, Notice, PowerStatus, RecoveryStep, WatchdogReport};
use linewatch_core::time::Timestamp;
use linewatch_governor::{FaultDebouncer, Governor, Limits, Progress, Recovery};
use linewatch_platform::{ClockCaps, Sensors, Tree};

const RECOVERY_WAIT: Duration = Duration::from_secs(60);

/// Governs by frame rate alone. Only a simulated board's clocks are the agent's to cap.
pub struct LocalGovernor {
    sensors: Sensors,
    clocks: Option<ClockCaps>,
    governor: Governor,
    recovery: Recovery,
    faults: FaultDebouncer,
    started: Instant,
}

impl LocalGovernor {
    pub fn new(tree: &Tree, state_dir: &Path) -> Self {
        let sensors = Sensors::open(tree, state_dir);
        let clocks = sensors.latest().simulated.then(|| ClockCaps::discover(tree, sensors.profile()));
        let gpu_steps_hz = clocks.as_ref().map(ClockCaps::gpu_steps_hz).unwrap_or_default();
        Self {
            governor: Governor::new(Envelope { gpu_steps_hz, ..sensors.envelope() }),
            sensors,
            clocks,
            recovery: Recovery::new(RECOVERY_WAIT),
            faults: FaultDebouncer::default(),
            started: Instant::now(),
        }
    }

    /// Answers as the watchdog would. Its notices need no acknowledgement, so they have no numbers.
    pub fn step(&mut self, heartbeat: &Heartbeat) -> WatchdogReport {
        let now = self.started.elapsed();
        let mut board = self.sensors.read().clone();
        self.governor.set_limits(Limits { budget_w: heartbeat.budget_w, max_temp_c: heartbeat.max_temp_c });
        let decision = self.governor.step(now, (&board).into(), Some(heartbeat.load));
        board.problems.extend(self.clocks.iter_mut().flat_map(|clocks| clocks.apply(decision.caps)));
        let budget_problem = self.governor.budget_problem(&board);
        board.problems.extend(budget_problem.map(String::from));

        let progress = Progress { inference: heartbeat.inference, ..Progress::default() };
        let action = self.recovery.step(now, progress, |step| step == RecoveryStep::RestartWorker);
        let restart = action.filter(|action| action.step == RecoveryStep::RestartWorker);
        let events = decision.change.map(Into::into).into_iter().chain(action.map(Into::into));
        let events = events.chain(self.faults.update(now, &board.problems));
        let notices = events.map(|event| Notice { number: 0, time: Timestamp::now(), event }).collect();

        let status =
            PowerStatus { degraded: self.recovery.degraded().map(|fault| fault.to_string()), ..self.governor.status() };
        WatchdogReport { board, status, notices, restart_worker: restart.map(|action| action.fault.to_string()) }
    }
}

impl Drop for LocalGovernor {
    fn drop(&mut self) {
        self.clocks.iter_mut().for_each(|clocks| _ = clocks.apply(None));
    }
}
