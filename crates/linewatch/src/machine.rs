//! What the agent asks of the machine and of the services.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use linewatch_agent::{Host, HostError};
use linewatch_core::config::{Config, Problems};
use linewatch_core::power::WatchdogRequest;
use linewatch_core::update::{self, MAX_SOURCE_BYTES, UpdateRequest, is_bundle_url};
use linewatch_link::commands::ModelKey;
use linewatch_platform::Tree;
use serde_json::Value;
use tokio::sync::watch;

use crate::download::{Client, Remote, parse_sha256};
use crate::services::power::{self, BoardLimits};
use crate::services::{self, mqtt, page, plc};
use crate::support_archive;

pub struct Machine {
    root: PathBuf,
    limits: BoardLimits,
    /// The configuration in force, once there is one.
    running: OnceLock<watch::Receiver<Arc<Config>>>,
}

impl Machine {
    /// `root` is the tree in which the board is read.
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), limits: BoardLimits::new(root), running: OnceLock::new() }
    }

    /// From here on, a configuration is also checked against the one that it would replace.
    pub fn follow(&self, running: watch::Receiver<Arc<Config>>) {
        self.running.get_or_init(|| running);
    }

    fn order_from_watchdog(&self, request: &WatchdogRequest) -> Result<String, HostError> {
        power::order(&Tree::open(&self.root).map_err(HostError::new)?, request).map_err(HostError::new)
    }
}

impl Host for Machine {
    fn check(&self, config: &Config, problems: &mut Problems) {
        mqtt::check(config, problems);
        self.limits.check(&config.power, problems);
        page::check(config, problems);
        let running = self.running.get().map(|running| running.borrow().clone());
        plc::check(config, running.as_deref(), problems);
    }

    fn check_budget(&self, budget_w: f64) -> Result<(), HostError> {
        self.limits.check_budget(budget_w)
    }

    fn set_power_mode(&self, name: String) -> Result<String, HostError> {
        self.order_from_watchdog(&WatchdogRequest::SetPowerMode { name })
    }

    fn reboot(&self) -> Result<String, HostError> {
        self.order_from_watchdog(&WatchdogRequest::Reboot)
    }

    fn update_system(&self, request: UpdateRequest) -> Result<(), HostError> {
        if let UpdateRequest::Install { source } = &request {
            check_url(source)?;
        }
        let answer = services::update::ask(&self.root, &request).map_err(HostError::new)?;
        answer.map(drop).map_err(HostError::new)
    }

    fn is_update_on_trial(&self) -> bool {
        update::on_trial_in(&self.root)
    }

    fn available_memory(&self) -> Option<u64> {
        let memory = linewatch_platform::memory(&Tree::open(&self.root).ok()?)?;
        Some(memory.total_bytes.saturating_sub(memory.used_bytes))
    }

    fn verify_model(
        &self,
        config: &Config,
        url: &str,
        sha256: &str,
        signature: Option<&str>,
    ) -> Result<String, HostError> {
        check_url(url)?;
        let sha256 = parse_sha256(sha256.trim()).map_err(|mistake| HostError::new(format!("sha256: {mistake}")))?;
        if let Some(key) = config.mqtt.as_ref().and_then(|mqtt| mqtt.model_key.as_ref()) {
            ModelKey::read(key).and_then(|key| key.verify(&sha256, signature)).map_err(HostError::new)?;
        }
        Ok(sha256)
    }

    fn download_model(&self, url: &str, sha256: &str, file: &Path) -> Result<(), HostError> {
        let remote = Remote {
            url: url.into(),
            name: "the model".into(),
            size: None,
            version: sha256.into(),
            sha256: Some(sha256.into()),
        };
        Client::new(None).download(&remote, file).map_err(HostError::new)
    }

    fn support_archive(&self, config: &Config, files: &[(&str, Value)]) -> Result<Vec<u8>, HostError> {
        let files = files.iter().map(|(name, json)| (*name, format!("{json:#}\n"))).collect();
        support_archive::pack(Some(config), files).map_err(HostError::new)
    }
}

/// A command from the network may not name a local file.
fn check_url(url: &str) -> Result<(), HostError> {
    if is_bundle_url(url) {
        return Ok(());
    }
    Err(HostError::new(format!("url must be an HTTP or HTTPS address of at most {MAX_SOURCE_BYTES} bytes")))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn the_updater_and_its_trial_are_those_of_the_tree_that_was_given() {
        let root = tempfile::tempdir().unwrap();
        let [socket, trial] = [update::SOCKET, update::TRIAL].map(|file| root.path().join(file));
        for file in [&socket, &trial] {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        }
        let machine = Machine::new(root.path());
        assert!(!machine.is_update_on_trial());
        std::fs::write(trial, "{}").unwrap();
        assert!(machine.is_update_on_trial());

        let updater = UnixListener::bind(socket).unwrap();
        std::thread::spawn(move || {
            let (mut caller, _) = updater.accept().unwrap();
            BufReader::new(&caller).read_line(&mut String::new()).unwrap();
            caller.write_all(b"{\"Err\": \"this tree refuses\"}\n").unwrap();
        });
        assert_eq!(machine.update_system(UpdateRequest::Rollback).unwrap_err().to_string(), "this tree refuses");
    }
}
