//! The health gate, which runs once in every boot.
//!
//! Each decision is stored before it is acted on, so a power cut anywhere leads to the same end.

use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use linewatch_core::update::UpdateStage;

use crate::checks::{self, Baseline};
use crate::error::{Result, StepError};
use crate::rauc::{self, Mark};
use crate::regression::{ServiceCheck, model_regression};
use crate::settings::Settings;
use crate::state::{self, Phase, Record, Rollback, report};
use crate::system::System;

/// How often to ask the bootloader for the old slot before keeping the new one.
const SWITCH_ATTEMPTS: u32 = 3;
/// How often a model may fail to run: the GPU's driver can still be loading.
const MODEL_ATTEMPTS: u32 = 3;
/// For starting and stopping the checks, beyond their own limits.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(500);

pub fn run(system: &System) -> Result<()> {
    let settings = Settings::load(system);
    let Some(record) = open_trial(system, &settings)? else {
        return Ok(());
    };
    let outcome = run_checks_with_timeout(system, &record.baseline, settings);

    let _lock = state::lock_slots(system)?;
    if Record::load(system)?.is_none_or(|(_, now)| now != record) {
        // An operator asked for a rollback meanwhile.
        return Ok(());
    }
    match outcome {
        Err(fault) => reject(system, record, fault.to_string()),
        Ok(()) => keep(system, &record, UpdateStage::Committed, None),
    }
}

/// Deals with every boot that needs no checks, and gives the record of one that does.
fn open_trial(system: &System, settings: &Settings) -> Result<Option<Record>> {
    let _lock = state::lock_slots(system)?;
    let (phase, mut record) = match Record::load(system) {
        Ok(Some(found)) => found,
        // Even if the application fails: else a dead camera and a few reboots would mark both slots bad.
        Ok(None) => return rauc::mark(system, Mark::BootedGood).map(|()| None),
        Err(error) => {
            rauc::mark(system, Mark::BootedGood)?;
            let reason = format!("the running slot is kept, since the update's record is damaged: {error}");
            report(system, UpdateStage::Failed, None, Some(&reason));
            return Record::clear(system).map(|()| None);
        }
    };
    if record.boot_id == system.boot_id()? {
        // The reboot is still to come.
        return Ok(None);
    }
    if record.slot != rauc::slots(system)?.booted {
        return close_from_old_slot(system, phase, &record).map(|()| None);
    }
    if let Some(rollback) = &mut record.rollback {
        rollback.attempts += 1;
        return reboot_into_other_slot(system, &record).map(|()| None);
    }
    if record.boots >= settings.max_boots {
        let reason = format!("the new release booted {} times without passing its trial", record.boots);
        return reject(system, record, reason).map(|()| None);
    }
    record.boots += 1;
    record.save(system, Phase::Trial)?;
    report(system, UpdateStage::Trial, record.version.as_deref(), None);
    Ok(Some(record))
}

fn close_from_old_slot(system: &System, phase: Phase, record: &Record) -> Result<()> {
    // Cleared even if RAUC fails: a gate that fails while a trial is on record reboots, and this slot is the last.
    let marked = rauc::mark(system, Mark::BootedGood).and_then(|()| match &record.rollback {
        Some(rollback) if !rollback.mark_bad => Ok(()),
        _ => rauc::mark(system, Mark::OtherBad),
    });
    let (stage, reason) = match (phase, &record.rollback) {
        (_, Some(rollback)) => (UpdateStage::RolledBack, rollback.reason.as_str()),
        (Phase::Install, None) => (UpdateStage::Failed, "the install was interrupted"),
        (Phase::Trial, None) if record.boots == 0 => (UpdateStage::RolledBack, "the new release did not boot"),
        (Phase::Trial, None) => (UpdateStage::RolledBack, "the new release kept restarting during its trial"),
    };
    report(system, stage, record.version.as_deref(), Some(reason));
    Record::clear(system).and(marked)
}

/// A process that is stuck in the GPU's driver outlives every signal, so the checks get a thread that can be abandoned.
fn run_checks_with_timeout(system: &System, baseline: &Baseline, settings: Settings) -> Result<()> {
    let (sender, receiver) = mpsc::channel();
    let system = system.clone();
    let baseline = baseline.clone();
    thread::spawn(move || sender.send(run_checks(&system, &baseline, &settings)));
    let limit = Duration::from_secs(3 * settings.deadline_s) + TIMEOUT_MARGIN;
    receiver.recv_timeout(limit).unwrap_or_else(|_| Err(StepError::CheckHung))
}

/// Tries the new release. The error is the first thing that it does worse than the old one.
fn run_checks(system: &System, baseline: &Baseline, settings: &Settings) -> Result<()> {
    let limit = Duration::from_secs(settings.deadline_s);
    retry(limit, |left_s| checks::self_test(system, left_s)).map_err(|error| StepError::SelfTest(Box::new(error)))?;

    if let Some(before) = &baseline.service {
        let mut check = ServiceCheck::new(before, settings.settle_s);
        let started = Instant::now();
        while let Some(fault) = check.observe(checks::service(system).as_ref()) {
            if started.elapsed() >= limit {
                return Err(StepError::Regression(fault));
            }
            sleep(POLL);
        }
    }

    // Last, because it is the running service that says which model is active.
    let Some(before) = &baseline.model else {
        return Ok(());
    };
    retry(limit, |left_s| match checks::fingerprint(system, left_s) {
        Ok(now) => model_regression(before, &now).map_or(Ok(()), |fault| Err(StepError::Regression(fault))),
        Err(error) => Err(StepError::Model(Box::new(error))),
    })
}

/// Runs a check until it passes, a few times at most, handing it the seconds that are left.
fn retry(limit: Duration, mut check: impl FnMut(u64) -> Result<()>) -> Result<()> {
    let started = Instant::now();
    let left = || limit.saturating_sub(started.elapsed());
    let mut outcome = check(limit.as_secs());
    for _ in 1..MODEL_ATTEMPTS {
        if outcome.is_ok() || left() < limit / 2 {
            break;
        }
        sleep(limit / 100);
        outcome = check(left().as_secs());
    }
    outcome
}

fn keep(system: &System, record: &Record, stage: UpdateStage, reason: Option<&str>) -> Result<()> {
    rauc::mark(system, Mark::BootedGood)?;
    report(system, stage, record.version.as_deref(), reason);
    Record::clear(system)
}

fn reject(system: &System, mut record: Record, reason: String) -> Result<()> {
    record.rollback = Some(Rollback { reason, mark_bad: true, attempts: 0 });
    reboot_into_other_slot(system, &record)
}

/// Reboots into the other slot, for the reason in the record, unless that would leave the device with none.
pub fn reboot_into_other_slot(system: &System, record: &Record) -> Result<()> {
    let (reason, attempts) = record.rollback.as_ref().map_or(("", 0), |rollback| (&rollback.reason, rollback.attempts));
    let obstacle = if !rauc::slots(system)?.other_is_good {
        Some("the other slot is not bootable")
    } else {
        (attempts >= SWITCH_ATTEMPTS).then_some("the other slot did not boot")
    };
    if let Some(obstacle) = obstacle {
        return keep(system, record, UpdateStage::Failed, Some(&format!("{reason}; it is kept because {obstacle}")));
    }
    // A full data partition must not hold the device in a release that does not work.
    if let Err(error) = record.save(system, Phase::Trial) {
        tracing::error!("the reason for the rollback is lost: {error}");
    }
    report(system, UpdateStage::RollingBack, record.version.as_deref(), Some(reason));
    rauc::mark(system, Mark::OtherActive)?;
    system.reboot()
}
