//! A model sent over MQTT, and the way back from one.

use std::path::PathBuf;

use linewatch_core::config::{Config, DEFAULT_MODEL};
use linewatch_core::update::{MAX_SOURCE_BYTES, is_bundle_url};
use linewatch_link::commands::ModelKey;
use tokio::sync::oneshot;

use super::trial;
use crate::agent::{Handle, Installed, ModelChange, model_named};
use crate::download::{Client, Remote, parse_sha256};

/// The fields of `update_model`.
pub struct Offer {
    pub url: String,
    pub sha256: String,
    pub signature: Option<String>,
    pub model: Option<String>,
}

pub async fn update(handle: Handle, offer: Offer) -> Result<String, String> {
    let config = handle.config().borrow().clone();
    let model = offer.model.clone().unwrap_or_else(|| DEFAULT_MODEL.into());
    let name = model.clone();
    let file = apart(move || fetch(&config, &name, offer)).await??;
    change(&handle, ModelChange::Install { model, file }).await?;
    Ok("the model is serving and saved".into())
}

pub async fn roll_back(handle: Handle, model: Option<String>) -> Result<String, String> {
    change(&handle, ModelChange::RollBack { model: model.unwrap_or_else(|| DEFAULT_MODEL.into()) }).await?;
    Ok("the earlier model is serving again".into())
}

async fn change(handle: &Handle, change: ModelChange) -> Result<(), String> {
    let outcome = trial::run(handle, "model", trial::DEFAULT_TIMEOUT, handle.try_model(change)).await;
    let state_dir = handle.config().borrow().node.state_dir.clone();
    // What cannot be removed now is tried again with the next model.
    let _ = apart(move || Installed::prune(&state_dir, None)).await;
    outcome
}

/// The signature is of the checksum, so nothing is fetched that the site has not vouched for.
fn fetch(config: &Config, name: &str, offer: Offer) -> Result<PathBuf, String> {
    if !is_bundle_url(&offer.url) {
        return Err(format!("url must be an HTTP or HTTPS address of at most {MAX_SOURCE_BYTES} bytes"));
    }
    let sha256 = parse_sha256(offer.sha256.trim()).map_err(|mistake| format!("sha256: {mistake}"))?;
    if let Some(key) = config.mqtt.as_ref().and_then(|mqtt| mqtt.model_key.as_ref()) {
        ModelKey::read(key)?.verify(&sha256, offer.signature.as_deref())?;
    }
    let file = Installed::make_room(&config.node.state_dir, name, &model_named(config, name)?, &sha256)
        .map_err(|error| format!("the state folder cannot take the model: {error}"))?;
    let remote =
        Remote { url: offer.url, name: "the model".into(), size: None, version: sha256.clone(), sha256: Some(sha256) };
    Client::new(None).download(&remote, &file).map_err(|failure| failure.to_string())?;
    Ok(file)
}

/// On a thread that the runtime does not wait for when the service stops.
async fn apart<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    let (sender, result) = oneshot::channel();
    let thread = std::thread::Builder::new().name("model".into()).spawn(move || drop(sender.send(work())));
    thread.map_err(|error| error.to_string())?;
    result.await.map_err(|error| error.to_string())
}
