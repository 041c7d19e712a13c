//! The thread that owns the engines.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use linewatch_core::config::Models;
use linewatch_core::detector::DetectError;
use linewatch_engine::{Analysis, ModelSet};

use crate::error::WorkerError;
use crate::job::Job;
use crate::opening::open_models;
use crate::process::{exit_now, trim_heap};
use crate::protocol::Message;
use crate::scheduler::{Scheduler, StagedModels};
use crate::threads::{lock, spawn};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

/// Starts the engines and serves batches. If either fails, it tells the agent and ends the process.
pub(crate) fn run(models: &Models, cache_dir: &Path, serving: &Mutex<ModelSet>, scheduler: &Arc<Scheduler>) {
    let last_message = match start(models, cache_dir, scheduler) {
        Ok(model_set) => {
            *lock(serving) = model_set;
            serve(serving, scheduler)
        }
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
fn serve(serving: &Mutex<ModelSet>, scheduler: &Scheduler) -> Message {
    let mut batch = Vec::new();
    loop {
        scheduler.pipe().wait_for_room();
        for StagedModels { fresh, kept, .. } in scheduler.take_batch(&mut batch) {
            // The shadow thread locks the two in this order.
            let fresh = std::mem::take(&mut *lock(&fresh));
            let mut model_set = lock(serving);
            let replaced = model_set.replace(fresh, &kept);
            // Freeing a model takes longer than a batch.
            let _ = std::thread::Builder::new().name("unloading".into()).spawn(move || {
                drop(replaced);
                trim_heap();
            });
            scheduler.set_max_batch(model_set.max_batch());
        }
        let mut model_set = lock(serving);
        let results = match analyse_batch(&mut model_set, &mut batch) {
            Ok(results) => results,
            Err(error) => return Message::EngineFailed { message: error.0 },
        };
        scheduler.finish_batch(&mut batch, results, &model_set);
        if scheduler.has_room() {
            model_set.allow_tuning();
        }
    }
}

/// One result for each job. A frame has none if it is bad, or needs another turn.
fn analyse_batch(model_set: &mut ModelSet, batch: &mut [Job]) -> Result<Vec<Option<Analysis>>, EngineFailure> {
    let mut results = Vec::with_capacity(batch.len());
    for job in batch.iter() {
        results.push(without_bad_frame(repeat_if_still(model_set, job))?);
    }
    if let [Job { picture, plan, turns: Some(turns), .. }] = batch
        && results[0].is_none()
    {
        results[0] = without_bad_frame(model_set.advance(picture.frame(), plan, &mut turns.outputs, turns.passes))?;
    } else {
        let moved = batch.iter().zip(&results).filter(|(_, repeated)| repeated.is_none());
        let frames: Vec<_> = moved.map(|(job, _)| (job.picture.frame(), &*job.plan)).collect();
        let analyses = analyse_valid_frames(&frames, |frames| model_set.analyse(frames))?;
        for (result, analysis) in results.iter_mut().filter(|result| result.is_none()).zip(analyses) {
            *result = analysis;
        }
    }
    for (job, result) in batch.iter().zip(&results) {
        if let Some((mut stillness, analysis)) = job.stillness().zip(result.as_ref().filter(|it| !it.is_repeated)) {
            stillness.remember(analysis);
        }
    }
    Ok(results)
}

fn repeat_if_still(model_set: &mut ModelSet, job: &Job) -> Result<Option<Analysis>, DetectError> {
    let Some(mut stillness) = job.stillness().filter(|_| !job.needs_another_turn()) else { return Ok(None) };
    Ok(stillness.repeat(model_set.thumbnail(job.picture.frame(), &job.plan)?))
}

/// An engine that can serve no further frame.
#[derive(Debug, PartialEq)]
struct EngineFailure(String);

/// One result for each frame. A bad frame gets none, and does not cost the other cameras theirs.
fn analyse_valid_frames<F, R>(
    frames: &[F],
    mut analyse: impl FnMut(&[F]) -> Result<Vec<R>, DetectError>,
) -> Result<Vec<Option<R>>, EngineFailure> {
    match analyse(frames) {
        Ok(results) => return Ok(results.into_iter().map(Some).collect()),
        Err(DetectError::Engine(message)) => return Err(EngineFailure(message)),
        Err(DetectError::Frame(_)) => {}
    }
    let alone = |frame| without_bad_frame(analyse(std::slice::from_ref(frame)).map(|mut results| results.pop()));
    frames.iter().map(alone).collect()
}

fn without_bad_frame<R>(outcome: Result<Option<R>, DetectError>) -> Result<Option<R>, EngineFailure> {
    match outcome {
        Ok(result) => Ok(result),
        Err(DetectError::Engine(message)) => Err(EngineFailure(message)),
        Err(DetectError::Frame(error)) => {
            tracing::warn!("a frame was dropped: {error}");
            Ok(None)
        }
    }
}

#[cfg(test)]
mod tests {
    use linewatch_core::frame::FrameError;

    use super::*;

    fn double(widths: &[u32]) -> Result<Vec<u32>, DetectError> {
        let analyse = |width: &u32| match width {
            0 => Err(DetectError::Frame(FrameError::Size(0, 0))),
            13 => Err(DetectError::Engine("lost".into())),
            _ => Ok(2 * width),
        };
        widths.iter().map(analyse).collect()
    }

    #[test]
    fn a_bad_frame_loses_only_its_own_result_and_an_engines_failure_is_still_one() {
        assert_eq!(analyse_valid_frames(&[1, 2], double), Ok(vec![Some(2), Some(4)]));
        assert_eq!(analyse_valid_frames(&[1, 0, 3], double), Ok(vec![Some(2), None, Some(6)]));
        assert_eq!(analyse_valid_frames(&[0, 13], double), Err(EngineFailure("lost".into())));
    }
}
