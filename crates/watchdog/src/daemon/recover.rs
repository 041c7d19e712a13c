//! Carries out the recovery steps, and counts reboots.

use std::time::Duration;

use linewatch_core::power::{Heartbeat, PowerEvent, RecoveryStep, WatchdogReply};
use linewatch_governor::Progress;
use linewatch_platform::{Tree, csi_sensors};

use super::{Daemon, Input};
use crate::ledger::LedgerError;
use crate::socket::Caller;

/// One counted reboot expires for each such period. It is counted in uptime, since a board may boot in 1970.
const REBOOT_EXPIRY: Duration = Duration::from_secs(6 * 3600);
const SYSTEMCTL_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a reboot is refused.
#[derive(Debug, thiserror::Error)]
pub enum RebootError {
    #[error("the allowance of {0} reboots is spent; one returns for every six hours of running")]
    LimitReached(u32),
    #[error("no reboot, since it could not be counted: {0}")]
    NotCounted(LedgerError),
}

#[derive(Debug, thiserror::Error)]
#[error("systemctl {arguments} failed: {cause}")]
pub struct SystemctlError {
    arguments: String,
    cause: String,
}

impl Daemon {
    /// Says why the board or the watchdog has started again.
    pub fn report_start(&mut self) {
        let entries = &mut self.ledger.entries;
        let was_running = std::mem::replace(&mut entries.running, true);
        let is_first = entries.boot_id.is_none();
        entries.boot_id = Some(self.tree.boot_id());
        entries.reboots = entries.reboots.min(self.settings.recovery.max_reboots);
        if self.ledger.same_boot {
            let reason = if was_running { "the watchdog crashed or was killed" } else { "the watchdog was stopped" };
            self.ledger.record_event(PowerEvent::Restarted { what: "watchdog".into(), reason: reason.into() });
            return;
        }
        let mut reason = match entries.reboot_reason.take() {
            Some(reason) => reason,
            None if is_first => "this is the watchdog's first boot".into(),
            None if was_running => "the board went down without warning".into(),
            None => "the board was shut down in order".into(),
        };
        if let Some(word) = &self.sensors.latest().reset_reason {
            reason += &format!(" (reset reason: {word})");
        }
        self.ledger.record_event(PowerEvent::Restarted { what: "board".into(), reason });
        self.verify_mode_after_reboot();
    }

    pub fn run_recovery(&mut self, heartbeat: &Heartbeat) {
        let Heartbeat { inference, csi_streaming, csi_stalled, .. } = *heartbeat;
        let csi_present = if csi_stalled == 0 { 0 } else { csi_sensors(&self.tree) };
        let progress = Progress { inference, csi_streaming, csi_stalled, csi_present };
        let may_reboot = self.check_reboot_limit().is_ok();
        let may = |step| step != RecoveryStep::Reboot || may_reboot;
        let Some(action) = self.recovery.step(self.started.elapsed(), progress, may) else { return };
        self.ledger.record_event(action.into());
        match action.step {
            RecoveryStep::RestartArgus => self.spawn_systemctl(&["restart", "nvargus-daemon.service"]),
            RecoveryStep::RestartWorker => self.restart_worker = Some(action.fault.to_string()),
            RecoveryStep::RestartService => self.spawn_systemctl(&["restart", "--no-block", "linewatch.service"]),
            RecoveryStep::Reboot => self.reboot(format!("recovery rebooted it because {}", action.fault), None),
            RecoveryStep::Degraded | RecoveryStep::Recovered => {}
        }
    }

    /// Reboots for `caller`, or for recovery if there is none. The caller is answered once systemd has.
    pub fn reboot(&mut self, reason: String, caller: Option<Caller>) {
        match (self.record_reboot(reason, None), caller) {
            (Err(error), Some(caller)) => caller.answer(&WatchdogReply::Refused(error.to_string())),
            (Err(error), None) => self.ledger.record_fault(&error),
            (Ok(()), caller) => {
                let tree = self.tree.clone();
                let inputs = self.inputs.clone();
                std::thread::spawn(move || match (systemctl(&tree, &["reboot"]), caller) {
                    // Not through the loop, which the shutdown is about to end.
                    (Ok(()), Some(caller)) => caller.answer(&WatchdogReply::Done("rebooting".into())),
                    (Ok(()), None) => {}
                    (Err(error), caller) => _ = inputs.send(Input::RebootFailed(error, caller)),
                });
            }
        }
    }

    /// The next boot must not be attributed to this reboot. It stays counted, since systemd may yet act on it.
    pub fn reboot_failed(&mut self, error: &SystemctlError, caller: Option<Caller>) {
        self.ledger.entries.reboot_reason = None;
        self.ledger.record_fault(error);
        if let Some(caller) = caller {
            caller.answer(&WatchdogReply::Refused(error.to_string()));
        }
    }

    /// Counts a reboot before it happens. One that cannot be counted could repeat for ever, so it is refused.
    pub fn record_reboot(&mut self, reason: String, for_mode: Option<String>) -> Result<(), RebootError> {
        self.check_reboot_limit()?;
        let entries = &mut self.ledger.entries;
        let reason_before = entries.reboot_reason.take();
        let mode_before = entries.rebooted_for_mode.clone();
        entries.reboots += 1;
        entries.reboot_reason = Some(reason);
        entries.rebooted_for_mode = for_mode.or(entries.rebooted_for_mode.take());
        self.ledger.save().map_err(|cause| {
            let entries = &mut self.ledger.entries;
            entries.reboots -= 1;
            entries.reboot_reason = reason_before;
            entries.rebooted_for_mode = mode_before;
            RebootError::NotCounted(cause)
        })
    }

    pub fn expire_reboots(&mut self) {
        if self.started.elapsed() >= self.reboot_expired_at + REBOOT_EXPIRY {
            self.reboot_expired_at = self.started.elapsed();
            if self.ledger.entries.reboots > 0 {
                self.ledger.entries.reboots -= 1;
                self.ledger.save_or_warn();
            }
        }
    }

    fn check_reboot_limit(&self) -> Result<(), RebootError> {
        let limit = self.settings.recovery.max_reboots;
        if self.ledger.entries.reboots < limit { Ok(()) } else { Err(RebootError::LimitReached(limit)) }
    }

    /// Runs systemctl on a thread, which reports back only if it fails.
    fn spawn_systemctl(&self, arguments: &'static [&'static str]) {
        let tree = self.tree.clone();
        let inputs = self.inputs.clone();
        std::thread::spawn(move || {
            if let Err(error) = systemctl(&tree, arguments) {
                inputs.send(Input::SystemctlFailed(error)).ok();
            }
        });
    }
}

fn systemctl(tree: &Tree, arguments: &[&str]) -> Result<(), SystemctlError> {
    let cause = match tree.run("systemctl", arguments, "", SYSTEMCTL_TIMEOUT) {
        Ok((status, _)) if status.success() => return Ok(()),
        Ok((status, printed)) => format!("{status}: {}", printed.lines().next().unwrap_or_default()),
        Err(cause) => cause,
    };
    Err(SystemctlError { arguments: arguments.join(" "), cause })
}
