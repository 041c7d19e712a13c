//! A configuration sent over MQTT.

use std::time::Duration;

use linewatch_link::commands::vet_config;

use super::trial;
use crate::agent::Handle;

pub async fn apply(handle: Handle, sent: String, timeout_s: Option<f64>) -> Result<String, String> {
    if timeout_s.is_some_and(|seconds| !(5.0..=3600.0).contains(&seconds)) {
        return Err("timeout_s must be from 5 to 3600".into());
    }
    let file = std::path::absolute(handle.config_file()).map_err(|error| error.to_string())?;
    let running = handle.config().borrow().clone();
    let (text, _) = vet_config(&sent, &handle.config_text(), &running, &file)?;
    let timeout = timeout_s.map_or(trial::DEFAULT_TIMEOUT, Duration::from_secs_f64);
    trial::run(&handle, "configuration", timeout, handle.try_config(&text)).await?;
    Ok("the configuration is in force and saved".into())
}
