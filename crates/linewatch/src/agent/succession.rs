//! How a new configuration's models come to serve, while the old ones go on untouched.
//!
//! A second worker, the scout, loads and probes them first, so that a model which crashes its process harms nothing.
//! The serving worker then loads them from the warm cache, and changes over between two batches. Only when that
//! cannot be does the scout take its place, and the cameras reconnect.

use std::time::Duration;

use linewatch_engine::{LoadedModel, LoadedModels};
use linewatch_worker::protocol::{Message, Staging};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::Options;
use super::child::{News, Worker};
use super::setup::{Origin, Setup};
use crate::failure::Failure;

/// What the serving worker may take to load models, beyond thrice the scout's time.
const STAGING_ALLOWANCE: Duration = Duration::from_secs(60);

/// A configuration whose checks have passed, and where its models stand.
pub struct Prepared {
    pub setup: Setup,
    pub models: Succession,
}

pub enum Succession {
    Unchanged,
    /// The serving worker is to load them, within this time.
    Scouted(Staging, LoadedModels, Duration),
    /// The serving worker has them ready.
    Staged(LoadedModels),
    /// Another worker has them, and is to take over.
    NewWorker(Worker, LoadedModels),
}

/// `serving` is what runs under `running`, if a worker serves.
pub async fn prepare(
    options: &Options,
    setup: Setup,
    running: &Setup,
    serving: Option<LoadedModels>,
) -> Result<Prepared, Failure> {
    let (kept, fresh): (Vec<_>, Vec<_>) =
        setup.models.keys().cloned().partition(|name| setup.shares_model(running, name));
    if let Some(roster) = serving.as_ref().filter(|roster| fresh.is_empty() && kept.len() == roster.len()) {
        setup.check_labels(options, roster)?;
        return Ok(Prepared { setup, models: Succession::Unchanged });
    }

    let began = Instant::now();
    let (scout, mut roster) = scout(&setup, running).await?;
    setup.check_labels(options, &roster)?;
    let Some(mut serving) = serving else {
        return Ok(Prepared { setup, models: Succession::NewWorker(scout, roster) });
    };
    let is_slowed = |(name, now): &(&String, &LoadedModel)| {
        now.is_on_the_cpu() && serving.get(*name).is_some_and(|old| !old.is_on_the_cpu())
    };
    if let Some((_, now)) = roster.iter().find(is_slowed).filter(|_| setup.origin == Origin::ModelTrial) {
        let why = now.fallback.as_deref().unwrap_or_default();
        return Err(Failure::bad_input(format!("it would run on the CPU, unlike the model that serves: {why}")));
    }
    // A camera's frames are in one kind of memory for as long as it is open, and a process loads one ONNX Runtime.
    let on_gpu = |roster: &LoadedModels| roster.values().all(|model| model.reads_gpu_frames);
    let library = |setup: &Setup| setup.models.values().find_map(|model| model.onnxruntime_library.clone());
    if on_gpu(&roster) != on_gpu(&serving) || library(&setup) != library(running) {
        return Ok(Prepared { setup, models: Succession::NewWorker(scout, roster) });
    }
    let allowed = STAGING_ALLOWANCE + 3 * began.elapsed();
    scout.close().await;
    roster.extend(kept.iter().filter_map(|name| serving.remove_entry(name)));
    let fresh = setup.models.clone().into_iter().filter(|(name, _)| fresh.contains(name)).collect();
    let staging = Staging { id: 0, fresh, kept, cache_dir: running.cache_dir() };
    Ok(Prepared { setup, models: Succession::Scouted(staging, roster, allowed) })
}

/// Waits until the serving worker has loaded the very models that the scout did.
pub async fn staged(
    setup: Setup,
    scouted: LoadedModels,
    allowed: Duration,
    answer: oneshot::Receiver<Result<LoadedModels, String>>,
) -> Result<Prepared, Failure> {
    let fault = match timeout(allowed, answer).await {
        Ok(Ok(Ok(loaded))) => match loaded.iter().find(|(name, model)| scouted.get(*name) != Some(model)) {
            None => return Ok(Prepared { setup, models: Succession::Staged(scouted) }),
            Some((_, model)) => model.fallback.clone().unwrap_or_else(|| "its file changed meanwhile".into()),
        },
        Ok(Ok(Err(message))) => message,
        Ok(Err(_)) => "the vision worker ended".into(),
        Err(_) => format!("it took over {} s", allowed.as_secs()),
    };
    Err(Failure::failed(format!("the model could not be loaded beside the one that serves: {fault}")))
}

async fn scout(setup: &Setup, running: &Setup) -> Result<(Worker, LoadedModels), Failure> {
    const TICK: Duration = Duration::from_secs(1);
    let mut worker = Worker::spawn(&setup.models, &running.cache_dir()).map_err(Failure::failed)?;
    let fault = loop {
        let Ok(news) = timeout(TICK, worker.next()).await else {
            let Err(hang) = worker.tick(TICK) else { continue };
            break hang;
        };
        match news {
            News::Message(Message::StartFailed { message, .. }) => return Err(Failure::bad_input(message)),
            News::Message(Message::Ready(roster)) => return Ok((worker, roster)),
            News::Message(_) => {}
            News::Ended { how, .. } => break how,
        }
    };
    Err(Failure::failed(format!("the worker that was loading the model {fault}")))
}
