//! Escalating recovery: what to restart when work that used to progress no longer does.
//!
//! Only two faults start it. A network camera and the broker are not among its inputs, so neither can cause a restart.
//!
//! | Fault | Steps, after the worker's own rebuilds of the pipeline |
//! |---|---|
//! | A CSI sensor that is present and has streamed is stalled | Argus, worker, service, reboot |
//! | Inference that has worked is stalled | worker, service, reboot |

use std::fmt;
use std::time::Duration;

use linewatch_core::power::{Inference, PowerEvent, RecoveryStep};

const STEPS: &[RecoveryStep] =
    &[RecoveryStep::RestartArgus, RecoveryStep::RestartWorker, RecoveryStep::RestartService, RecoveryStep::Reboot];
/// A fault counts as gone after this many waits without it, so that a camera that flaps still escalates.
const CLEAR_WAITS: u32 = 2;

/// What is known about progress. Sensors are bit masks of their ids.
#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    /// How inference is doing.
    pub inference: Inference,
    /// The CSI sensors that deliver frames.
    pub csi_streaming: u32,
    /// The configured ones that do not.
    pub csi_stalled: u32,
    /// The ones that the kernel can see.
    pub csi_present: u32,
}

/// What is stuck.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stall {
    /// Results are due and do not come.
    Inference,
    /// The CSI sensor with this id gives no frames.
    Csi(u32),
}

impl fmt::Display for Stall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inference => formatter.write_str("inference makes no progress"),
            Self::Csi(sensor) => write!(formatter, "CSI sensor {sensor} is present but gives no frames"),
        }
    }
}

/// A step to take now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RecoveryAction {
    /// What to do.
    pub step: RecoveryStep,
    /// Why.
    pub fault: Stall,
}

impl From<RecoveryAction> for PowerEvent {
    fn from(RecoveryAction { step, fault }: RecoveryAction) -> Self {
        let reason = match step {
            RecoveryStep::Recovered => format!("no longer so: {fault}"),
            RecoveryStep::Degraded => format!("{fault}, and nothing is left to try"),
            RecoveryStep::RestartArgus => format!("{fault}, so nvargus-daemon is restarted"),
            RecoveryStep::RestartWorker => format!("{fault}, so the vision worker is replaced"),
            RecoveryStep::RestartService => format!("{fault}, so the service is restarted"),
            RecoveryStep::Reboot => format!("{fault}, so the board is rebooted"),
        };
        Self::Recovery { step, reason }
    }
}

#[derive(Debug)]
struct Escalation {
    fault: Stall,
    next_step: usize,
    /// When the fault was first seen, or the last step taken.
    since: Duration,
    last_seen: Duration,
    degraded: bool,
    /// The faults that no step fixed: a bit for each sensor, and one above them for inference.
    unrecovered: u64,
}

/// Chooses the next step. It remembers what has worked since it was made, so a fault that outlives a reboot causes no second one.
#[derive(Debug)]
pub struct Recovery {
    wait: Duration,
    inference_has_worked: bool,
    csi_has_streamed: u32,
    escalation: Option<Escalation>,
}

impl Recovery {
    /// Gives each step `wait` to work.
    pub fn new(wait: Duration) -> Self {
        Self { wait, inference_has_worked: false, csi_has_streamed: 0, escalation: None }
    }

    /// The fault for which nothing is left to try.
    pub fn degraded(&self) -> Option<Stall> {
        self.escalation.as_ref().filter(|escalation| escalation.degraded).map(|escalation| escalation.fault)
    }

    /// Takes in the latest progress. Steps for which `may` is false are skipped.
    pub fn step(
        &mut self,
        now: Duration,
        progress: Progress,
        may: impl Fn(RecoveryStep) -> bool,
    ) -> Option<RecoveryAction> {
        self.inference_has_worked |= progress.inference == Inference::Working;
        self.csi_has_streamed |= progress.csi_streaming;
        let stalled_sensors = progress.csi_stalled & progress.csi_present & self.csi_has_streamed;
        let fault = if progress.inference == Inference::Stalled && self.inference_has_worked {
            Stall::Inference
        } else if stalled_sensors != 0 {
            Stall::Csi(stalled_sensors.trailing_zeros())
        } else {
            return self.clear(now, progress);
        };
        let escalation = self.escalation.get_or_insert(Escalation {
            fault,
            next_step: 0,
            since: now,
            last_seen: now,
            degraded: false,
            unrecovered: 0,
        });
        let faults = u64::from(stalled_sensors) | u64::from(fault == Stall::Inference) << u32::BITS;
        if now.saturating_sub(escalation.last_seen) > self.wait
            || (escalation.degraded && faults & !escalation.unrecovered == 0)
        {
            // It was away, or the agent was, or nothing is new: a fault must last a whole wait before the next step.
            escalation.since = now;
        }
        escalation.fault = fault;
        escalation.last_seen = now;
        if now.saturating_sub(escalation.since) < self.wait {
            return None;
        }
        if escalation.degraded {
            // One camera that is dead for good must not leave a later fault without help.
            escalation.next_step = 0;
        }
        let applies = |step| may(step) && (step != RecoveryStep::RestartArgus || fault != Stall::Inference);
        let index = (escalation.next_step..STEPS.len()).find(|index| applies(STEPS[*index]));
        escalation.next_step = index.map_or(STEPS.len(), |index| index + 1);
        escalation.since = now;
        escalation.degraded = index.is_none();
        escalation.unrecovered |= if escalation.degraded { faults } else { 0 };
        Some(RecoveryAction { step: index.map_or(RecoveryStep::Degraded, |index| STEPS[index]), fault })
    }

    /// Ends an escalation once the fault has stayed away and there is progress to show for it.
    fn clear(&mut self, now: Duration, progress: Progress) -> Option<RecoveryAction> {
        let progresses = progress.inference == Inference::Working;
        let escalation = self.escalation.take_if(|escalation| {
            escalation.next_step == 0
                || (progresses && now.saturating_sub(escalation.last_seen) >= self.wait * CLEAR_WAITS)
        })?;
        (escalation.next_step > 0).then_some(RecoveryAction { step: RecoveryStep::Recovered, fault: escalation.fault })
    }
}

#[cfg(test)]
mod tests {
    use RecoveryStep::*;

    use super::*;

    const HEALTHY: Progress =
        Progress { inference: Inference::Working, csi_streaming: 0b11, csi_stalled: 0, csi_present: 0b11 };
    const CSI_DEAD: Progress = Progress { csi_streaming: 0b01, csi_stalled: 0b10, ..HEALTHY };
    const STALLED: Progress = Progress { inference: Inference::Stalled, ..HEALTHY };

    /// The steps taken over phases of so many seconds.
    fn steps(phases: &[(u64, Progress)], may_reboot: bool) -> Vec<RecoveryStep> {
        let mut recovery = Recovery::new(Duration::from_secs(30));
        let seconds = phases.iter().flat_map(|(seconds, progress)| (0..*seconds).map(move |_| *progress));
        (0..)
            .zip(seconds)
            .filter_map(|(at, progress)| {
                recovery.step(Duration::from_secs(at), progress, |step| may_reboot || step != Reboot)
            })
            .map(|action| action.step)
            .collect()
    }

    #[test]
    fn a_dead_csi_camera_escalates_from_argus_to_one_reboot() {
        let taken = steps(&[(5, HEALTHY), (86_400, CSI_DEAD)], true);
        assert_eq!(taken, [RestartArgus, RestartWorker, RestartService, Reboot, Degraded]);
    }

    #[test]
    fn a_sensor_that_is_absent_or_never_streamed_restarts_nothing() {
        assert_eq!(steps(&[(3600, CSI_DEAD)], true), []);
        assert_eq!(steps(&[(5, HEALTHY), (3600, Progress { csi_present: 0b01, ..CSI_DEAD })], true), []);
    }

    #[test]
    fn having_nothing_to_infer_restarts_nothing() {
        assert_eq!(steps(&[(5, HEALTHY), (86_400, Progress::default())], true), []);
    }

    #[test]
    fn with_its_reboots_spent_it_degrades_and_still_notices_recovery() {
        let taken = steps(&[(5, HEALTHY), (3600, STALLED), (100, HEALTHY)], false);
        assert_eq!(taken, [RestartWorker, RestartService, Degraded, Recovered]);
    }

    #[test]
    fn a_new_fault_on_a_degraded_node_gets_each_step_once() {
        let stalled_too = Progress { inference: Inference::Stalled, ..CSI_DEAD };
        let both_dead = Progress { csi_streaming: 0, csi_stalled: 0b11, ..HEALTHY };
        let after_degrading =
            |later| steps(&[(5, HEALTHY), (600, CSI_DEAD), later, (600, CSI_DEAD)], false).split_off(4);
        assert_eq!(after_degrading((3600, stalled_too)), [RestartWorker, RestartService, Degraded]);
        assert_eq!(after_degrading((3600, both_dead)), [RestartArgus, RestartWorker, RestartService, Degraded]);
        assert_eq!(after_degrading((20, stalled_too)), []);
    }

    #[test]
    fn a_lull_without_results_does_not_send_it_back_to_the_first_step() {
        let phases = [(5, HEALTHY), (35, STALLED), (600, Progress::default()), (35, STALLED)];
        assert_eq!(steps(&phases, true), [RestartWorker, RestartService]);
    }

    #[test]
    fn a_step_that_works_ends_the_escalation_and_a_brief_stall_starts_none() {
        let phases = [(5, HEALTHY), (20, STALLED), (5, HEALTHY), (35, CSI_DEAD), (100, HEALTHY), (35, CSI_DEAD)];
        assert_eq!(steps(&phases, true), [RestartArgus, Recovered, RestartArgus]);
    }
}
