//! Changes of power mode. nvpmodel runs on a thread, since it may hang.

use linewatch_core::power::{PowerEvent, WatchdogReply};
use linewatch_platform::nvpmodel::{ModeChange, Modes};

use super::recover::RebootError;
use super::{Daemon, Input};
use crate::socket::Caller;

/// Why a mode was not selected.
#[derive(Debug, thiserror::Error)]
enum ModeError {
    #[error("another change of power mode is under way")]
    Busy,
    #[error("watchdog.toml fixes the power mode at {0}")]
    Fixed(String),
    #[error("allow.power_mode is off in watchdog.toml")]
    NotAllowed,
    #[error("this machine has no power modes: there is no /etc/nvpmodel.conf")]
    NoModes,
    #[error("power mode {0} needs a reboot, and allow.reboot_for_mode is off in watchdog.toml")]
    RebootNotAllowed(String),
    #[error("power mode {0} needs a reboot, and the last one for it did not bring it")]
    RebootDidNotHelp(String),
    #[error(transparent)]
    Reboot(#[from] RebootError),
    #[error("{0}")]
    Nvpmodel(String),
}

/// How a switch ended.
pub struct ModeChanged {
    plan: ModeChange,
    outcome: Result<(), ModeError>,
    caller: Option<Caller>,
}

impl Daemon {
    /// Selects a mode for `caller`, or for the watchdog's own file if there is none.
    pub fn select_mode(&mut self, name: &str, caller: Option<Caller>) {
        let prepared = self.may_select(name, caller.is_some()).and_then(|()| self.prepare_switch(name));
        match prepared {
            Ok((_, plan)) if plan.in_force => {
                caller.into_iter().for_each(|caller| {
                    caller.answer(&WatchdogReply::Done(format!("power mode {} is in force", plan.name)))
                });
            }
            Ok((modes, plan)) => {
                self.switching = true;
                let inputs = self.inputs.clone();
                std::thread::spawn(move || {
                    let outcome = modes.select(&plan, plan.needs_reboot).map_err(ModeError::Nvpmodel);
                    inputs.send(Input::ModeChanged(ModeChanged { plan, outcome, caller }))
                });
            }
            Err(error) => self.report_mode_result(name, false, Err(error), caller),
        }
    }

    pub fn finish_switch(&mut self, ModeChanged { plan, outcome, caller }: ModeChanged) {
        self.switching = false;
        if plan.needs_reboot && outcome.is_err() {
            self.ledger.entries.reboot_reason = None;
            self.ledger.entries.rebooted_for_mode = None;
        }
        let applied = outcome.is_ok() && !plan.needs_reboot;
        let done = if applied { "is in force" } else { "needs a reboot, which has begun" };
        self.report_mode_result(
            &plan.name,
            applied,
            outcome.map(|()| format!("power mode {} {done}", plan.name)),
            caller,
        );
    }

    /// After a reboot for a mode, says whether it was applied.
    pub fn verify_mode_after_reboot(&mut self) {
        let Some(name) = self.ledger.entries.rebooted_for_mode.clone() else { return };
        let applied = self.load_modes().is_ok_and(|modes| modes.plan(&name).is_ok_and(|plan| plan.in_force));
        self.ledger.entries.rebooted_for_mode.take_if(|_| applied);
        let reason =
            format!("power mode {name} is {} after the reboot", if applied { "in force" } else { "not in force" });
        self.ledger.record_event(PowerEvent::PowerMode { mode: name, applied, reason });
    }

    fn may_select(&self, name: &str, for_agent: bool) -> Result<(), ModeError> {
        let is_same = |fixed: &String| {
            let resolve = |name| Some(self.load_modes().ok()?.plan(name).ok()?.name);
            resolve(fixed) == resolve(name)
        };
        match &self.settings.power.mode {
            _ if self.switching => Err(ModeError::Busy),
            Some(fixed) if !is_same(fixed) => Err(ModeError::Fixed(fixed.clone())),
            None if for_agent && !self.settings.allow.power_mode => Err(ModeError::NotAllowed),
            _ => Ok(()),
        }
    }

    fn load_modes(&self) -> Result<Modes, ModeError> {
        Modes::load(&self.tree).map_err(ModeError::Nvpmodel)?.ok_or(ModeError::NoModes)
    }

    fn prepare_switch(&mut self, name: &str) -> Result<(Modes, ModeChange), ModeError> {
        let modes = self.load_modes()?;
        let plan = modes.plan(name).map_err(ModeError::Nvpmodel)?;
        if plan.needs_reboot && !plan.in_force {
            let name = &plan.name;
            if !self.settings.allow.reboot_for_mode {
                return Err(ModeError::RebootNotAllowed(name.clone()));
            }
            if self.ledger.entries.rebooted_for_mode.as_ref() == Some(name) {
                return Err(ModeError::RebootDidNotHelp(name.clone()));
            }
            self.record_reboot(format!("power mode {name} needed a reboot"), Some(name.clone()))?;
        }
        Ok((modes, plan))
    }

    fn report_mode_result(
        &mut self,
        name: &str,
        applied: bool,
        outcome: Result<String, ModeError>,
        caller: Option<Caller>,
    ) {
        let outcome = outcome.map_err(|error| error.to_string());
        let (Ok(reason) | Err(reason)) = outcome.clone();
        self.ledger.record_event(PowerEvent::PowerMode { mode: name.into(), applied, reason });
        if let Some(caller) = caller {
            caller.answer(&outcome.map_or_else(WatchdogReply::Refused, WatchdogReply::Done));
        }
    }
}
