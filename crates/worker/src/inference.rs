//! The thread that owns the engines.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::config::Models;
use linewatch_core::detector::DetectError;
use linewatch_engine::Lineup;

use crate::WorkerError;
use crate::process::{exit_now, trim_heap};
use crate::protocol::Message;
use crate::scheduler::Scheduler;
use crate::staging::Staged;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// Starts the engines and serves batches. If either fails, it tells the agent and ends the process.
pub(crate) fn run(models: &Models, cache_dir: &Path, scheduler: &Arc<Scheduler>) {
    let last_message = match start(models, cache_dir, scheduler) {
        Ok(lineup) => serve(lineup, scheduler),
        Err(failure) => Message::StartFailed { bad_input: failure.is_bad_input(), message: failure.to_string() },
    };
    scheduler.outlet().send(&last_message);
    exit_now(1)
}

fn start(models: &Models, cache_dir: &Path, scheduler: &Arc<Scheduler>) -> Result<Lineup, WorkerError> {
    let (lineup, capture) = crate::open_lineup(models, cache_dir)?;
    scheduler.outlet().send(&Message::Ready(lineup.roster()));
    scheduler.start(capture, lineup.max_batch());
    crate::spawn("heartbeat", scheduler, |scheduler| {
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
    Ok(lineup)
}

/// Returns only when an engine has failed.
fn serve(mut lineup: Lineup, scheduler: &Scheduler) -> Message {
    let mut batch = Vec::new();
    loop {
        for Staged { fresh, kept } in scheduler.take_batch(&mut batch) {
            let retired = lineup.renew(fresh, &kept);
            // Freeing a model takes longer than a batch.
            let _ = std::thread::Builder::new().name("retiring".into()).spawn(move || {
                drop(retired);
                trim_heap();
            });
            scheduler.set_max_batch(lineup.max_batch());
        }
        let frames: Vec<_> = batch.iter().map(|job| (job.picture.frame(), &*job.stages)).collect();
        let results = match lineup.analyse(&frames) {
            Ok(results) => results,
            Err(DetectError::Frame(error)) => {
                tracing::warn!("a batch was dropped: {error}");
                Vec::new()
            }
            Err(DetectError::Engine(message)) => {
                return Message::EngineFailed { message, cameras: batch.drain(..).map(|job| job.camera).collect() };
            }
        };
        scheduler.finish_batch(&mut batch, results, &lineup);
    }
}
