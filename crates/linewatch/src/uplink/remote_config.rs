//! A configuration sent over MQTT: vetted, tried, and then kept or undone.
//!
//! Nothing is saved until the trial has passed, so a crash or a power cut undoes it too.

use std::time::{Duration, Instant};

use linewatch_core::event::{EventKind, NewEvent};
use linewatch_link::commands::{Evidence, Trial, vet_config};

use super::commands::is_connected;
use crate::agent::Handle;

const DEFAULT_TIMEOUT_S: f64 = 60.0;
const OBSERVATION_INTERVAL: Duration = Duration::from_millis(250);

pub async fn apply(handle: &Handle, sent: &str, timeout_s: Option<f64>) -> Result<String, String> {
    let timeout_s = timeout_s.unwrap_or(DEFAULT_TIMEOUT_S);
    if !(5.0..=3600.0).contains(&timeout_s) {
        return Err("timeout_s must be from 5 to 3600".into());
    }
    if linewatch_core::update::on_trial() {
        return Err("an update is on trial".into());
    }
    let (old, old_text, progress) = (handle.config().borrow().clone(), handle.config_text(), handle.progress());
    let file = std::path::absolute(handle.config_file()).map_err(|error| error.to_string())?;
    let (text, new) = vet_config(sent, &old_text, &old, &file)?;
    let cameras_before = progress.borrow().cameras.clone();
    handle.try_config(&text).await?;

    let mut trial = Trial::new(&old, &cameras_before, &new, Instant::now() + Duration::from_secs_f64(timeout_s));
    let verdict = loop {
        tokio::time::sleep(OBSERVATION_INTERVAL).await;
        if *handle.config_text() != *text {
            return Err("another configuration took its place during the trial".into());
        }
        let now = progress.borrow();
        let evidence = Evidence { model_ready: now.worker_ready, connected: is_connected(), cameras: &now.cameras };
        if let Some(verdict) = trial.observe(&evidence, Instant::now()) {
            break verdict;
        }
    };
    let kept = if verdict.is_ok() { handle.keep_config().await } else { verdict };
    let Err(complaint) = kept else { return Ok("the configuration is in force and saved".into()) };

    // The file may be broken or edited, in which case the text that was running is the way back.
    if handle.reload().await.is_err() && handle.try_config(&old_text).await.is_err() {
        handle.restart("a configuration on trial could not be undone otherwise");
    }
    let reason = format!("the configuration was undone: {complaint}");
    handle.raise(NewEvent::now(EventKind::ConfigRejected { reason: reason.clone() }));
    Err(reason)
}
