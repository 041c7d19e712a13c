//! A change that came by command runs on trial, and is then kept or undone.
//!
//! Nothing is saved until the trial has passed, so a crash or a power cut undoes it too.

use std::sync::Arc;
use std::time::{Duration, Instant};

use linewatch_core::event::{EventKind, NewEvent};
use linewatch_link::commands::{Evidence, Trial};

use super::commands::is_connected;
use crate::agent::Handle;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const OBSERVATION_INTERVAL: Duration = Duration::from_millis(250);

/// `begin` puts the change in force, and `what` names it in messages.
pub async fn run(
    handle: &Handle,
    what: &str,
    timeout: Duration,
    begin: impl Future<Output = Result<(), String>>,
) -> Result<(), String> {
    if linewatch_core::update::on_trial() {
        return Err("an update is on trial".into());
    }
    let (config, old_text, progress) = (handle.config(), handle.config_text(), handle.progress());
    let (old, cameras_before) = (config.borrow().clone(), progress.borrow().cameras.clone());
    begin.await?;

    let new = config.borrow().clone();
    let mut trial = Trial::new(&old, &cameras_before, &new, Instant::now() + timeout);
    let verdict = loop {
        tokio::time::sleep(OBSERVATION_INTERVAL).await;
        if !Arc::ptr_eq(&config.borrow(), &new) {
            return Err("another configuration took its place during the trial".into());
        }
        let now = progress.borrow();
        let evidence = Evidence { model_ready: now.worker_ready, connected: is_connected(), cameras: &now.cameras };
        if let Some(verdict) = trial.observe(&evidence, Instant::now()) {
            break verdict;
        }
    };
    let kept = if verdict.is_ok() { handle.keep_config().await } else { verdict };
    let Err(complaint) = kept else { return Ok(()) };

    // The file may be broken or edited, in which case the text that was running is the way back.
    if handle.reload().await.is_err() && handle.try_config(&old_text).await.is_err() {
        handle.restart(format!("a {what} on trial could not be undone otherwise"));
    }
    let reason = format!("the {what} was undone: {complaint}");
    handle.raise(NewEvent::now(EventKind::ConfigRejected { reason: reason.clone() }));
    Err(reason)
}
