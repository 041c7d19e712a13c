//! What RAUC runs before and after it writes a slot. It has checked the bundle's signature by then.

use std::fs;
use std::path::{Path, PathBuf};

use linewatch_core::update::UpdateStage;
use semver::Version;

use crate::checks::Baseline;
use crate::error::{Result, StepError};
use crate::settings::Settings;
use crate::state::{Phase, Record, report};
use crate::system::{System, WithPath};
use crate::tegra;

/// What RAUC hands its pre-install handler. It answers no questions while it installs.
pub struct InstallContext {
    pub bundle: PathBuf,
    pub configuration: PathBuf,
    /// The slot that is to be written.
    pub slot: String,
}

pub fn pre_install(system: &System, context: &InstallContext) -> Result<()> {
    let path = context.bundle.join("manifest.raucm");
    let manifest = fs::read_to_string(&path).at(&path)?;
    let version = value(&manifest, "[update]", "version");
    // RAUC passes on only that a handler failed, so the reason goes to the journal from here.
    begin(system, context, value(&manifest, "[update]", "compatible").unwrap_or_default(), version)
        .inspect_err(|error| report(system, UpdateStage::Refused, version, Some(&error.to_string())))
}

fn begin(system: &System, context: &InstallContext, made_for: &str, version: Option<&str>) -> Result<()> {
    refuse_during_trial(system, &context.slot)?;
    // RAUC checks this too, but only after this handler has put an install on record.
    let configuration = fs::read_to_string(&context.configuration).at(&context.configuration)?;
    let board = value(&configuration, "[system]", "compatible").unwrap_or_default();
    if made_for != board {
        return Err(StepError::OtherBoard { made_for: made_for.to_owned(), board: board.to_owned() });
    }
    refuse_older(version, system.version().as_deref())?;
    let baseline = Baseline::record(system, Settings::load(system).deadline_s);
    Record::new(system, &context.slot, version.map(str::to_owned), baseline)?.save(system, Phase::Install)
}

pub fn stage_capsule(system: &System, new_root: &Path) -> Result<()> {
    tegra::stage_capsule(system, new_root).inspect_err(|error| {
        let version = Record::load(system).ok().flatten().and_then(|(_, record)| record.version);
        report(system, UpdateStage::Failed, version.as_deref(), Some(&format!("the firmware was not staged: {error}")));
    })
}

pub fn post_install(system: &System) -> Result<()> {
    let (_, record) = Record::load(system)?.ok_or(StepError::NoInstall)?;
    record.save(system, Phase::Trial)?;
    report(system, UpdateStage::Installed, record.version.as_deref(), None);
    Ok(())
}

/// An install would overwrite the only slot that is known to work.
pub fn refuse_during_trial(system: &System, other_slot: &str) -> Result<()> {
    match Record::load(system) {
        Ok(Some((_, record))) if record.slot != other_slot => Err(StepError::OnTrial),
        _ => Ok(()),
    }
}

fn refuse_older(offered: Option<&str>, running: Option<&str>) -> Result<()> {
    let text = offered.unwrap_or_default();
    let offered = Version::parse(text).map_err(|_| StepError::BadVersion(text.to_owned()))?;
    match running.and_then(|text| Version::parse(text).ok()) {
        Some(running) if offered.cmp_precedence(&running).is_lt() => Err(StepError::OlderVersion { offered, running }),
        _ => Ok(()),
    }
}

/// A value in one of RAUC's key files.
fn value<'a>(file: &'a str, section: &str, key: &str) -> Option<&'a str> {
    let lines = file.lines().map(str::trim).skip_while(|&line| line != section).skip(1);
    let mut pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    pairs.find_map(|(name, value)| (name.trim() == key).then(|| value.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers_and_the_same_one_may_be_installed_again() {
        for (offered, running) in
            [("1.10.0", "1.9.0"), ("1.2.0", "1.2.0+site"), ("1.2.0", "1.2.0-rc.1"), ("0.1.0", "x")]
        {
            assert!(refuse_older(Some(offered), Some(running)).is_ok(), "{offered} on {running}");
        }
        for offered in [Some("1.9.0"), Some("1.10.0-rc.1"), Some("2"), None] {
            assert!(refuse_older(offered, Some("1.10.0")).is_err(), "{offered:?}");
        }
    }

    #[test]
    fn only_the_update_section_gives_the_version() {
        let manifest = "[meta.a]\nversion=9\n[update]\ncompatible = a=b\n\n[image.rootfs]\nversion=8\n";
        assert_eq!(
            (value(manifest, "[update]", "compatible"), value(manifest, "[update]", "version")),
            (Some("a=b"), None)
        );
    }
}
