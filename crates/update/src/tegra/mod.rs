//! RAUC's bootloader backend for Jetson Linux 39, where firmware chain and root filesystem switch together.
//!
//! There are two ways to switch, and UEFI cancels both if it finds both: ask `nvbootctrl` for the other slot, or
//! leave a firmware capsule, which UEFI writes to the other chain and then boots.

mod capsule;
mod variables;

use std::path::Path;

use capsule::Capsule;
use variables::Variables;

use crate::error::{Result, StepError};
use crate::slot::Slot;
use crate::system::System;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum State {
    Good,
    Bad,
}

#[derive(Debug, clap::Subcommand)]
pub enum Call {
    /// Print the running slot
    GetCurrent,
    /// Print the slot that boots next
    GetPrimary,
    /// Choose the slot that boots next
    SetPrimary { slot: Slot },
    /// Print whether a slot may be booted
    GetState { slot: Slot },
    /// Allow or forbid a slot
    SetState { slot: Slot, state: State },
}

pub fn run(system: &System, call: Call) -> Result<Option<String>> {
    let variables = Variables::new(system);
    Ok(match call {
        Call::GetCurrent => Some(slots(system)?.current.to_string()),
        Call::GetPrimary => {
            let Slots { current, next } = slots(system)?;
            let by_capsule = Capsule::new(system).is_armed() && variables.capsule_is_requested()?;
            Some(if by_capsule { current.other() } else { next }.to_string())
        }
        Call::GetState { slot } => Some(if variables.is_bootable(slot)? { "good" } else { "bad" }.to_owned()),
        Call::SetPrimary { slot } => set_primary(system, slot).map(|()| None)?,
        Call::SetState { slot, state: State::Good } => set_good(system, slot).map(|()| None)?,
        Call::SetState { slot, state: State::Bad } => set_bad(system, slot).map(|()| None)?,
    })
}

/// Runs once the other slot is written and before it is chosen, so a failure here prevents the switch.
pub fn stage_capsule(system: &System, new_root: &Path) -> Result<()> {
    let source = new_root.join("opt/nvidia/UpdateCapsule/tegra-bl.cap");
    let offered = capsule::firmware_version(&source)?;
    // The chain's own version decides: a power cut can separate a slot's files from its firmware.
    let installed = Variables::new(system).firmware_version(slots(system)?.current.other());
    let capsule = Capsule::new(system);
    // The version is that of Jetson Linux, so a release that changes the firmware within it says so with this file.
    let is_demanded = source.with_file_name("always-install").exists();
    if offered.is_some() && offered == installed && !is_demanded { capsule.discard() } else { capsule.stage(&source) }
}

fn set_primary(system: &System, slot: Slot) -> Result<()> {
    let variables = Variables::new(system);
    let capsule = Capsule::new(system);
    let current = slots(system)?.current;
    variables.set_bootable(slot, true)?;
    variables.cancel_switch()?;
    if slot == current {
        return capsule.discard();
    }
    if capsule.arm()? || (capsule.is_armed() && variables.capsule_is_requested()?) {
        return variables.request_capsule();
    }
    // One that UEFI has dealt with but left lying must not be written over the chain that is being returned to.
    capsule.discard()?;
    nvbootctrl(system, &["-t", "rootfs", "set-active-boot-slot", if slot == Slot::A { "0" } else { "1" }])?;
    if slots(system)?.next == slot { Ok(()) } else { Err(StepError::SlotNotChosen(slot)) }
}

fn set_good(system: &System, slot: Slot) -> Result<()> {
    Variables::new(system).set_bootable(slot, true)?;
    // `verify` gives the running slot its tries back, and knows no other.
    if slots(system)?.current == slot { nvbootctrl(system, &["verify"]).map(drop) } else { Ok(()) }
}

fn set_bad(system: &System, slot: Slot) -> Result<()> {
    let variables = Variables::new(system);
    if !variables.is_bootable(slot.other())? {
        return Err(StepError::LastBootableSlot(slot));
    }
    if slots(system)?.current != slot {
        // It is about to be overwritten, so nothing left by an earlier install may lead into it.
        Capsule::new(system).discard()?;
        variables.cancel_switch()?;
    }
    variables.set_bootable(slot, false)
}

#[derive(Debug, PartialEq, Eq)]
struct Slots {
    current: Slot,
    next: Slot,
}

fn slots(system: &System) -> Result<Slots> {
    parse_slots(&nvbootctrl(system, &["-t", "rootfs", "dump-slots-info"])?)
}

fn parse_slots(text: &str) -> Result<Slots> {
    if text.contains("A/B is not enabled") {
        return Err(StepError::NoRedundancy);
    }
    let slot = |label: &str| match text.lines().find_map(|line| line.trim().strip_prefix(label)).map(str::trim) {
        Some("A") => Ok(Slot::A),
        Some("B") => Ok(Slot::B),
        _ => Err(StepError::SlotNotPrinted(label.to_owned())),
    };
    Ok(Slots { current: slot("Current rootfs slot:")?, next: slot("Active rootfs slot:")? })
}

fn nvbootctrl(system: &System, arguments: &[&str]) -> Result<String> {
    system.run("usr/sbin/nvbootctrl", arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slots_are_read_or_the_lack_of_them_is_named() {
        let text = "Current rootfs slot: B\nActive rootfs slot: A\nnum_slots: 2\nslot: 0,     retry_count: 3\n";
        assert_eq!(parse_slots(text).unwrap(), Slots { current: Slot::B, next: Slot::A });
        assert!(parse_slots("RootFS A/B is not enabled.\n").unwrap_err().to_string().contains("without redundant"));
        assert!(parse_slots("Current rootfs slot: C\nActive rootfs slot: A").is_err());
    }
}
