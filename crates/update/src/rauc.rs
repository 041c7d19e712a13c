//! RAUC, through its command line. Going through it keeps the gate the same for every bootloader.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use linewatch_core::redact;
use serde::Deserialize;

use crate::error::{Result, StepError};
use crate::system::{System, WithPath};

const RAUC: &str = "usr/bin/rauc";
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// The two slots as RAUC sees them.
#[derive(Debug, PartialEq, Eq)]
pub struct Slots {
    pub booted: String,
    pub other: String,
    pub other_is_good: bool,
    pub other_boots_next: bool,
}

#[derive(Deserialize)]
struct Status {
    boot_primary: Option<String>,
    slots: Vec<BTreeMap<String, Slot>>,
}

#[derive(Deserialize)]
struct Slot {
    state: String,
    bootname: Option<String>,
    boot_status: Option<String>,
}

/// RAUC refuses every call while it installs, as it briefly does for a bundle from hawkBit that it then refuses.
fn run_rauc(system: &System, arguments: &[&str]) -> Result<String> {
    let deadline = Instant::now() + BUSY_TIMEOUT;
    loop {
        match system.run(RAUC, arguments) {
            Err(error)
                if error.to_string().to_lowercase().contains("already processing") && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_secs(1));
            }
            outcome => return outcome,
        }
    }
}

pub fn slots(system: &System) -> Result<Slots> {
    parse_status(&run_rauc(system, &["status", "--output-format=json"])?)
}

fn parse_status(text: &str) -> Result<Slots> {
    let status: Status = serde_json::from_str(text).map_err(StepError::RaucStatus)?;
    let bootable = status.slots.iter().flatten().filter(|(_, slot)| slot.bootname.is_some());
    let (booted, others): (Vec<_>, Vec<_>) = bootable.partition(|(_, slot)| slot.state == "booted");
    let (&[(booted, _)], &[(other, slot)]) = (booted.as_slice(), others.as_slice()) else {
        return Err(StepError::NotTwoSlots);
    };
    Ok(Slots {
        booted: booted.clone(),
        other: other.clone(),
        other_is_good: slot.boot_status.as_deref() == Some("good"),
        other_boots_next: status.boot_primary.as_ref() == Some(other),
    })
}

#[derive(Debug, Clone, Copy)]
pub enum Mark {
    BootedGood,
    OtherBad,
    OtherActive,
}

pub fn mark(system: &System, mark: Mark) -> Result<()> {
    let arguments = match mark {
        Mark::BootedGood => ["status", "mark-good", "booted"],
        Mark::OtherBad => ["status", "mark-bad", "other"],
        Mark::OtherActive => ["status", "mark-active", "other"],
    };
    run_rauc(system, &arguments).map(drop)
}

/// Installs a bundle, and reports each tenth of the way.
pub fn install(system: &System, source: &str, mut progress: impl FnMut(u8)) -> Result<()> {
    let program = system.path(RAUC);
    let (output, writer) = std::io::pipe().at(&program)?;
    let errors = writer.try_clone().at(&program)?;
    let mut child =
        system.command(RAUC).args(["install", source]).stdout(writer).stderr(errors).spawn().at(&program)?;

    let mut reported = 0;
    let mut cause = None;
    let mut last = String::new();
    for line in BufReader::new(output).split(b'\n').map_while(std::io::Result::ok) {
        let line = String::from_utf8_lossy(&line).trim().to_owned();
        if let Some(error) = line.strip_prefix("LastError: ") {
            cause = Some(error.to_owned());
        } else if let Some(percent) = percent_of(&line).filter(|percent| percent / 10 > reported / 10) {
            reported = percent;
            progress(percent);
        } else if !line.is_empty() {
            last = line;
        }
    }
    match child.wait().at(&program)? {
        status if status.success() => Ok(()),
        _ => Err(StepError::Install(explain(&redact::urls(&cause.unwrap_or(last))))),
    }
}

/// RAUC counts on to 100 when it fails, so only the start of a step is progress.
fn percent_of(line: &str) -> Option<u8> {
    let (number, step) = line.split_once('%')?;
    number.parse().ok().filter(|&percent| percent < 100 && !step.ends_with("failed."))
}

/// Whether a failure may be gone a moment later, as one of the network or of the kernel's block devices may. What is
/// wrong with the bundle or its address is not.
pub fn is_transient(cause: &str) -> bool {
    const LASTING: [&str; 7] =
        ["signature", "bundle format", "verify error", "compatible", "no such file", "range request", "manifest"];
    let lower = cause.to_lowercase();
    let is_refused_by_server = lower.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| {
        lower.contains("http") && word.parse().is_ok_and(|status: u16| matches!(status, 400..=407 | 410..=417))
    });
    !is_refused_by_server && !LASTING.iter().any(|sign| lower.contains(sign))
}

/// Puts the operator's view of a fault before RAUC's own words.
fn explain(cause: &str) -> String {
    const MEANINGS: [(&str, &str); 5] = [
        ("signature size", "the file is unsigned, cut short or no bundle"),
        ("invalid bundle format", "the file is unsigned, cut short or no bundle"),
        ("verify error", "the bundle is not signed by a key that this device trusts"),
        ("signature verification failed", "the bundle does not match its signature"),
        ("input/output error", "the bundle is corrupt, or could not be read or written to its end"),
    ];
    let lower = cause.to_lowercase();
    match MEANINGS.iter().find(|(sign, _)| lower.contains(sign)) {
        Some((_, meaning)) => format!("{meaning} ({cause})"),
        None => cause.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_with_one_bootable_slot_is_refused() {
        let text = r#"{"compatible":"c","boot_primary":null,"slots":[
            {"rootfs.0":{"state":"booted","bootname":"A","boot_status":"good"}},
            {"appfs.0":{"state":"inactive","bootname":null,"boot_status":null}}]}"#;
        assert!(parse_status(text).unwrap_err().to_string().contains("two bootable slots"));
    }

    #[test]
    fn a_failed_step_is_no_progress() {
        assert_eq!(percent_of("46% Copying image to rootfs.1"), Some(46));
        assert_eq!(percent_of("40% Checking bundle failed."), None);
        assert_eq!(percent_of("100% Installing done."), None);
        assert_eq!(percent_of("installing"), None);
    }

    #[test]
    fn only_a_failure_that_is_not_the_bundles_own_is_transient() {
        for cause in ["Failed to load dm table: Argument list too long", "Couldn't connect to server", "HTTP 503"] {
            assert!(is_transient(cause), "{cause}");
        }
        for cause in ["Signature size is 0", "signature verification failed", "unexpected HTTP response code 404"] {
            assert!(!is_transient(cause), "{cause}");
        }
    }

    #[test]
    fn a_url_never_reaches_a_reason() {
        let said = "Failed to stream bundle https://me:secret@host/a.raucb?token=t: HTTP 404";
        assert_eq!(redact::urls(said), "Failed to stream bundle (URL) HTTP 404");
    }
}
