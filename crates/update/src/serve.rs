//! One request from the update socket. systemd accepts the connection and admits only root and the appliance's user.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use linewatch_core::update::{Journal, MAX_SOURCE_BYTES, UpdateReply, UpdateRequest, UpdateStage, is_bundle_url};

use crate::checks::Baseline;
use crate::error::{Result, StepError};
use crate::rauc::{self, Mark, Slots};
use crate::state::{self, Phase, Record, Rollback, report, report_progress};
use crate::system::{System, WithPath};
use crate::{gate, handlers};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The wait before each further attempt at an install that failed before it wrote anything.
const RETRY_WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

/// The outcome goes to the journal. The connection stays open to the end, which tells a waiting caller to stop.
pub fn run(system: &System) -> Result<()> {
    let mut caller = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned().at(Path::new("standard input"))?);
    let accepted = read_request(&caller).and_then(|request| accept(system, request));
    let reply: UpdateReply = match &accepted {
        Ok(_) => Ok(Journal::read(system.root()).last_step()),
        Err(error) => Err(error.to_string()),
    };
    // A caller that has gone changes nothing: the request stands.
    if let Err(error) = writeln!(caller, "{}", serde_json::json!(reply)) {
        tracing::debug!("the caller did not wait: {error}");
    }
    match accepted {
        Ok((UpdateRequest::Install { source }, _, _lock)) => install(system, &source),
        Ok((UpdateRequest::Rollback, slots, _lock)) => roll_back(system, &slots)
            .inspect_err(|error| report(system, UpdateStage::Failed, None, Some(&format!("no rollback: {error}")))),
        Err(error) => {
            tracing::warn!("request refused: {error}");
            Ok(())
        }
    }
}

fn read_request(caller: &UnixStream) -> Result<UpdateRequest> {
    let socket = Path::new("the update socket");
    caller.set_read_timeout(Some(REQUEST_TIMEOUT)).at(socket)?;
    let mut line = String::new();
    BufReader::new(caller.take(2 * MAX_SOURCE_BYTES as u64)).read_line(&mut line).at(socket)?;
    let request = serde_json::from_str(&line).map_err(|_| StepError::MalformedRequest)?;
    if let UpdateRequest::Install { source } = &request {
        let is_root = rustix::net::sockopt::socket_peercred(caller).at(socket)?.uid.is_root();
        if !(is_bundle_url(source) || (is_root && source.starts_with('/'))) {
            return Err(StepError::SourceNotAllowed);
        }
    }
    Ok(request)
}

fn accept(system: &System, request: UpdateRequest) -> Result<(UpdateRequest, Slots, File)> {
    let held = state::try_lock_slots(system)?;
    let slots = rauc::slots(system)?;
    match request {
        UpdateRequest::Install { .. } => handlers::refuse_during_trial(system, &slots.other)?,
        UpdateRequest::Rollback if !slots.other_is_good => {
            return Err(StepError::OtherSlotBad);
        }
        UpdateRequest::Rollback if slots.other_boots_next => {
            return Err(StepError::OtherSlotChosen);
        }
        UpdateRequest::Rollback => {}
    }
    Ok((request, slots, held))
}

fn install(system: &System, source: &str) -> Result<()> {
    report_progress(system, None, 0);
    let begun = Journal::read(system.root()).last_step();
    let being_written = || Record::load(system).ok().flatten().filter(|(phase, _)| *phase == Phase::Install);
    // What an earlier install left behind is not this one's.
    if being_written().is_some() {
        abandon(system).inspect_err(|error| report(system, UpdateStage::Failed, None, Some(&error.to_string())))?;
    }
    let handler_reported = |stage| Journal::read(system.root()).after(begun).any(|entry| entry.report.stage == stage);
    let progress = |percent| {
        // RAUC's output can lag behind its handlers, and nothing may follow their last report.
        if let Some((_, record)) = being_written().filter(|_| !handler_reported(UpdateStage::Failed)) {
            report_progress(system, record.version.as_deref(), percent);
        }
    };
    let mut outcome = rauc::install(system, source, progress);
    for wait in RETRY_WAITS {
        let Err(error @ StepError::Install(cause)) = &outcome else { break };
        // The first handler records the install or refuses it, and runs before anything is written.
        let has_reached_handler = being_written().is_some() || handler_reported(UpdateStage::Refused);
        if has_reached_handler || !rauc::is_transient(cause) {
            break;
        }
        tracing::warn!("the install is tried again, as nothing has been written: {error}");
        std::thread::sleep(wait);
        outcome = rauc::install(system, source, progress);
    }
    let Err(error) = outcome else {
        return system
            .reboot()
            .inspect_err(|error| report(system, UpdateStage::Failed, None, Some(&error.to_string())));
    };
    match being_written() {
        Some((_, record)) => {
            if !handler_reported(UpdateStage::Failed) {
                report(system, UpdateStage::Failed, record.version.as_deref(), Some(&error.to_string()));
            }
            abandon(system)?;
        }
        None if handler_reported(UpdateStage::Refused) => {}
        None => report(system, UpdateStage::Refused, None, Some(&error.to_string())),
    }
    Ok(())
}

/// RAUC can fail with the switch already made. The record goes only once no boot can lead to the unchecked slot.
fn abandon(system: &System) -> Result<()> {
    rauc::mark(system, Mark::OtherBad)?;
    Record::clear(system)
}

fn roll_back(system: &System, slots: &Slots) -> Result<()> {
    let on_trial = handlers::refuse_during_trial(system, &slots.other).is_err();
    let mut record = Record::new(system, &slots.booted, system.version(), Baseline::default())?;
    record.rollback = Some(Rollback { reason: "an operator asked for it".into(), mark_bad: on_trial, attempts: 0 });
    gate::reboot_into_other_slot(system, &record)
}
