//! The thread that owns the engine.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::config::model::ModelConfig;
use linewatch_core::detector::DetectError;

use super::process::{exit_now, trim_heap};
use super::protocol::{Message, Ready};
use super::scheduler::Scheduler;
use crate::engine::Engine;
use crate::failure::Failure;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// Starts the engine and serves batches. If either fails, it tells the agent and ends the process.
pub(super) fn run(model: &ModelConfig, cache_dir: &Path, scheduler: &Arc<Scheduler>) {
    let last_message = match start(model, cache_dir, scheduler) {
        Ok(engine) => serve(engine, scheduler),
        Err(failure) => {
            Message::StartFailed { bad_input: matches!(failure, Failure::BadInput(_)), message: failure.to_string() }
        }
    };
    scheduler.outlet().send(&last_message);
    exit_now(1)
}

fn start(model: &ModelConfig, cache_dir: &Path, scheduler: &Arc<Scheduler>) -> Result<Engine, Failure> {
    let (engine, capture) = super::open_engine(model, cache_dir)?;
    scheduler.outlet().send(&Message::Ready(Ready {
        engine: engine.name.into(),
        description: engine.description.clone(),
        fallback: engine.fallback.clone(),
        digest: engine.digest.clone(),
        labels: engine.labels.clone(),
    }));
    scheduler.start(capture, engine.detector.max_batch());
    super::spawn("heartbeat", scheduler, |scheduler| {
        let mut pipelines = 0;
        loop {
            let earlier = std::mem::replace(&mut pipelines, linewatch_capture::open_pipelines());
            if pipelines < earlier {
                trim_heap();
            }
            scheduler.beat();
            std::thread::sleep(HEARTBEAT_INTERVAL);
        }
    })?;
    Ok(engine)
}

/// Returns only when the engine has failed.
fn serve(mut engine: Engine, scheduler: &Scheduler) -> Message {
    let mut batch = Vec::new();
    loop {
        scheduler.take_batch(&mut batch);
        let frames: Vec<_> = batch.iter().map(|job| job.picture.frame()).collect();
        let results = match engine.detector.detect(&frames) {
            Ok(results) => results,
            Err(DetectError::Frame(error)) => {
                tracing::warn!("a batch was dropped: {error}");
                Vec::new()
            }
            Err(DetectError::Engine(message)) => {
                return Message::EngineFailed { message, cameras: batch.drain(..).map(|job| job.camera).collect() };
            }
        };
        scheduler.finish_batch(&mut batch, results, engine.detector.non_finite_candidates());
    }
}
