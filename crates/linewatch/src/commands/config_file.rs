//! Where commands find the configuration when none is named, and how they read it.

use std::path::{Path, PathBuf};

use linewatch_core::config::Config;

use crate::failure::Failure;

/// In the order in which they are tried.
const USUAL_FILES: [&str; 2] = ["linewatch.toml", "/etc/linewatch/linewatch.toml"];

/// The named file, or else the first of the usual ones that is there.
pub fn find(named: Option<PathBuf>) -> Option<PathBuf> {
    let [here, system] = USUAL_FILES.map(Path::new);
    // The system's file is taken even if this user may not look for it, so that the error says so.
    let may_exist = || system.try_exists().unwrap_or(true);
    named.or_else(|| here.exists().then(|| here.into())).or_else(|| may_exist().then(|| system.into()))
}

pub fn require(named: Option<PathBuf>) -> Result<PathBuf, Failure> {
    find(named).ok_or_else(|| {
        let [here, system] = USUAL_FILES;
        Failure::bad_input(format!(
            "there is no ./{here} or {system}: name a configuration with --config, or write one with `linewatch init`"
        ))
    })
}

/// With the changes from the page and commands, as the service has it.
pub fn load(file: &Path) -> Result<Config, Failure> {
    Ok(linewatch_agent::read_in_force(file, |_, _| ())?)
}
