//! Sets caps in a way that can always be undone: what was there is on disk before anything is changed.

use linewatch_core::power::Caps;
use linewatch_platform::nvpmodel::{self, Modes};
use linewatch_platform::{ClockCaps, Profile, Tree, set_gpu_power_limit};

use crate::ledger::Ledger;

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    /// One message for each limit that could not be put back.
    #[error("{}", .0.join("; "))]
    Restore(Vec<String>),
    #[error("{0}")]
    GpuLimit(String),
}

/// Puts back what a watchdog that died had changed. A reboot or a new power mode has done so already.
pub fn restore_after_crash(tree: &Tree, ledger: &mut Ledger) -> Result<(), ControlError> {
    let caps = std::mem::take(&mut ledger.entries.saved_caps);
    let gpu_limit_w = ledger.entries.saved_gpu_limit_w.take();
    if caps.is_empty() && gpu_limit_w.is_none() {
        return Ok(());
    }
    let caps_are_ours = ledger.same_boot && ledger.entries.saved_mode_id == nvpmodel::current_id(tree);
    let mut faults: Vec<_> = caps.iter().filter(|_| caps_are_ours).filter_map(|cap| cap.restore(tree).err()).collect();
    faults.extend(
        gpu_limit_w.filter(|_| ledger.same_boot && tree.is_host()).and_then(|watts| set_gpu_power_limit(watts).err()),
    );
    ledger.save_or_warn();
    if faults.is_empty() { Ok(()) } else { Err(ControlError::Restore(faults)) }
}

pub struct Controls {
    tree: Tree,
    profile: Option<Profile>,
    clocks: ClockCaps,
    mode_id: Option<u32>,
    gpu_limit_w: Option<f64>,
}

impl Controls {
    pub fn new(tree: &Tree, profile: Option<&Profile>) -> Self {
        Self {
            tree: tree.clone(),
            profile: profile.cloned(),
            clocks: ClockCaps::discover(tree, profile),
            mode_id: nvpmodel::current_id(tree),
            gpu_limit_w: None,
        }
    }

    pub fn gpu_steps_hz(&self) -> Vec<u64> {
        self.clocks.gpu_steps_hz()
    }

    /// Starts afresh from the mode's own caps if anyone has changed the mode, or if the GPU's driver has come up late.
    /// Says whether the clocks that can be set may have changed.
    pub fn follow_power_mode(&mut self, ledger: &mut Ledger, look_for_gpu: bool) -> bool {
        let mode_id = nvpmodel::current_id(&self.tree).or(self.mode_id);
        if mode_id == self.mode_id && !(look_for_gpu && self.profile.is_some() && self.gpu_steps_hz().is_empty()) {
            return false;
        }
        if let Ok(Some(modes)) = Modes::load(&self.tree) {
            self.clocks.restore_mode_caps(&modes);
        }
        self.clocks = ClockCaps::discover(&self.tree, self.profile.as_ref());
        self.mode_id = mode_id;
        if !std::mem::take(&mut ledger.entries.saved_caps).is_empty() {
            ledger.save_or_warn();
        }
        !self.gpu_steps_hz().is_empty()
    }

    /// Sets the caps, or takes them off, and gives what failed.
    pub fn cap_clocks(&mut self, caps: Option<Caps>, ledger: &mut Ledger) -> Vec<String> {
        if caps.is_some() && ledger.entries.saved_caps.is_empty() {
            ledger.entries.saved_caps = self.clocks.saved();
            ledger.entries.saved_mode_id = self.mode_id;
            ledger.save_or_warn();
        }
        self.clocks.apply(caps)
    }

    /// Sets a discrete GPU's own limit, or with `None` puts back the one that it had.
    pub fn limit_gpu(&mut self, watts: Option<f64>, ledger: &mut Ledger) -> Result<(), ControlError> {
        if std::mem::replace(&mut self.gpu_limit_w, watts) == watts || !self.tree.is_host() {
            return Ok(());
        }
        let original_w = &mut ledger.entries.saved_gpu_limit_w;
        if let Some(watts) = watts.or(*original_w) {
            let before_w = set_gpu_power_limit(watts).map_err(ControlError::GpuLimit)?;
            *original_w = self.gpu_limit_w.and(original_w.or(Some(before_w)));
            ledger.save_or_warn();
        }
        Ok(())
    }

    /// Leaves the board as it was found. What cannot be put back stays in the ledger for the next start.
    pub fn release(&mut self, ledger: &mut Ledger) {
        self.follow_power_mode(ledger, false);
        let mut faults = self.clocks.apply(None);
        if faults.is_empty() {
            ledger.entries.saved_caps.clear();
        }
        faults.extend(self.limit_gpu(None, ledger).err().map(|error| error.to_string()));
        faults.iter().for_each(|fault| tracing::warn!("{fault}"));
    }
}
