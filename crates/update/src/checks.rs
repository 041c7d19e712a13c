//! Finds out what works. Models run as the appliance's user, never as root.

use std::fs::File;
use std::io::Read;
use std::time::Instant;

use linewatch_core::update::{Fingerprint, SERVICE, Service};
use rustix::fs::{Mode, OFlags};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::error::{Result, StepError};
use crate::system::System;

/// The agent writes its status every second. An older one than this means that it is not running.
const MAX_STATUS_AGE_S: u64 = 15;

/// What worked before an update, and so must work after it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    pub model: Option<Fingerprint>,
    pub service: Option<Service>,
}

impl Baseline {
    /// What is broken now is left out: a broken device needs its update most.
    pub fn record(system: &System, limit_s: u64) -> Self {
        // First, because loading the model a second time may slow the cameras.
        let Some(service) = service(system) else {
            return Self::default();
        };
        let model = fingerprint(system, limit_s).inspect_err(|error| tracing::warn!("no model to compare: {error}"));
        Self { model: model.ok(), service: Some(service) }
    }
}

fn seconds_since_boot() -> u64 {
    clock_gettime(ClockId::Boottime).tv_sec.unsigned_abs()
}

/// The agent's latest status, if it is fresh. The agent owns the file, which may be a link, a pipe or endless.
pub fn service(system: &System) -> Option<Service> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(system.path(SERVICE), flags, Mode::empty()).ok()?);
    let mut bytes = Vec::new();
    file.take(1 << 16).read_to_end(&mut bytes).ok()?;
    let service: Service = serde_json::from_slice(&bytes).ok()?;
    (seconds_since_boot() <= service.written_s.saturating_add(MAX_STATUS_AGE_S)).then_some(service)
}

pub fn self_test(system: &System, limit_s: u64) -> Result<()> {
    run_unprivileged(system, limit_s, &["self-test"]).map(drop)
}

pub fn fingerprint(system: &System, limit_s: u64) -> Result<Fingerprint> {
    let text = run_unprivileged(system, limit_s, &["update", "fingerprint"])?;
    serde_json::from_str(&text).map_err(StepError::Fingerprint)
}

fn run_unprivileged(system: &System, limit_s: u64, arguments: &[&str]) -> Result<String> {
    let limit = format!("--property=RuntimeMaxSec={}", limit_s.max(1));
    let unit = [
        "--quiet",
        "--collect",
        "--pipe",
        "--uid=linewatch",
        // The first CUDA context locks the power mode's gating mask.
        "--property=After=nvpmodel.service",
        "--property=NoNewPrivileges=yes",
        "--property=CacheDirectory=linewatch",
        "--property=TimeoutStopSec=5",
        "--setenv=XDG_CACHE_HOME=/var/cache/linewatch",
        &limit,
        "/usr/bin/linewatch",
    ];
    let started = Instant::now();
    system.run("usr/bin/systemd-run", &[&unit, arguments].concat()).map_err(|error| {
        if started.elapsed().as_secs() >= limit_s.max(1) {
            StepError::TimedOut(Box::new(error), limit_s)
        } else {
            error
        }
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_fresh_plain_file_speaks_for_the_service() {
        let root = tempfile::tempdir().unwrap();
        let system = System::new(root.path().to_owned());
        let path = system.path(SERVICE);
        fs::create_dir_all(path.parent().unwrap()).unwrap();

        fs::write(&path, format!(r#"{{"written_s":{}}}"#, u64::MAX)).unwrap();
        assert!(service(&system).is_some());
        fs::rename(&path, system.path("elsewhere")).unwrap();
        std::os::unix::fs::symlink(system.path("elsewhere"), &path).unwrap();
        assert_eq!(service(&system), None);

        fs::remove_file(&path).unwrap();
        fs::write(&path, r#"{"written_s":0}"#).unwrap();
        assert_eq!(service(&system).is_none(), seconds_since_boot() > MAX_STATUS_AGE_S);

        fs::remove_file(&path).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, Mode::RWXU).unwrap();
        assert_eq!(service(&system), None);
    }
}
