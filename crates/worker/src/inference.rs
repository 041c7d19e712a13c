//! The thread that owns the engines.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::config::Models;
use linewatch_core::detector::DetectError;
use linewatch_engine::ModelSet;

use crate::error::WorkerError;
use crate::opening::open_models;
use crate::process::{exit_now, trim_heap};
use crate::protocol::Message;
use crate::scheduler::{Scheduler, StagedModels};
use crate::threads::spawn;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// Starts the engines and serves batches. If either fails, it tells the agent and ends the process.
pub(crate) fn run(models: &Models, cache_dir: &Path, scheduler: &Arc<Scheduler>) {
    let last_message = match start(models, cache_dir, scheduler) {
        Ok(model_set) => serve(model_set, scheduler),
        Err(failure) => Message::StartFailed { bad_input: failure.is_bad_input(), message: failure.to_string() },
    };
    scheduler.pipe().send(last_message);
    exit_now(1)
}

fn start(models: &Models, cache_dir: &Path, scheduler: &Arc<Scheduler>) -> Result<ModelSet, WorkerError> {
    let (model_set, capture) = open_models(models, cache_dir)?;
    scheduler.pipe().send(Message::Ready(model_set.loaded()));
    scheduler.start(capture, model_set.max_batch());
    spawn("heartbeat", scheduler, |scheduler| {
        let mut pipelines = 0;
        loop {
            let earlier = std::mem::replace(&mut pipelines, linewatch_capture::open_pipelines());
            if pipelines < earlier {
                trim_heap();
            }
            scheduler.send_heartbeat();
            std::thread::sleep(HEARTBEAT_INTERVAL);
        }
    })?;
    Ok(model_set)
}

/// Returns only when an engine has failed.
fn serve(mut model_set: ModelSet, scheduler: &Scheduler) -> Message {
    let mut batch = Vec::new();
    loop {
        scheduler.pipe().wait_for_room();
        for StagedModels { fresh, kept } in scheduler.take_batch(&mut batch) {
            let replaced = model_set.replace(fresh, &kept);
            // Freeing a model takes longer than a batch.
            let _ = std::thread::Builder::new().name("unloading".into()).spawn(move || {
                drop(replaced);
                trim_heap();
            });
            scheduler.set_max_batch(model_set.max_batch());
        }
        let frames: Vec<_> = batch.iter().map(|job| (job.picture.frame(), &*job.plan)).collect();
        let results = match model_set.analyse(&frames) {
            Ok(results) => results,
            Err(DetectError::Frame(error)) => {
                tracing::warn!("a batch was dropped: {error}");
                Vec::new()
            }
            Err(DetectError::Engine(message)) => return Message::EngineFailed { message },
        };
        scheduler.finish_batch(&mut batch, results, &model_set);
    }
}
