//! The vision worker: cameras to detections.
//!
//! The main thread only reads the agent's requests, so the worker always notices that the agent has gone. Each camera
//! has a thread that offers frames to the scheduler, and one thread owns the engines and takes batches from it.
//! Six more make heartbeats, encode JPEGs, save clips, load the next models, try those and write to the agent.

mod clips;
mod demand;
mod error;
mod inference;
mod job;
mod kept;
mod load;
mod meter;
mod opening;
mod pass_time;
mod pictures;
mod pipe;
mod process;
pub mod protocol;
mod recent;
mod scheduler;
mod shadow;
mod slot;
mod staging;
mod threads;
mod triggered;

use std::io::BufRead;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use self::clips::SaveError;
pub use self::demand::{UNPACED_FPS, demand, triggered_demand};
pub use self::error::WorkerError;
pub use self::opening::{capture, open_engine, open_models};
use self::pictures::PictureJob;
use self::pipe::AgentPipe;
pub use self::process::claim_stdout;
use self::protocol::{Compared, Message, Request};
use self::scheduler::Scheduler;
use self::shadow::ShadowJob;
use self::threads::spawn;

/// Sets of models that may wait to be loaded. The agent wants only the last.
const MAX_WAITING_STAGINGS: usize = 16;
/// How long cameras and clips get to close at the end. Argus refuses the next client after one that did not.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Serves the agent until it closes standard input, and then ends the process.
pub fn serve() -> Result<(), WorkerError> {
    let output = claim_stdout()?;
    process::report_crashes_to(&output)?;
    let scheduler = Arc::new(Scheduler::new(AgentPipe::default()));
    let pipe = scheduler.pipe();
    spawn("pipe", &scheduler, move |scheduler| scheduler.pipe().write_to(output))?;
    let (pictures, picture_jobs) = mpsc::sync_channel(pictures::MAX_WAITING);
    spawn("pictures", &scheduler, move |scheduler| pictures::serve(&picture_jobs, scheduler))?;
    let (clips, clip_jobs) = mpsc::sync_channel(clips::MAX_WAITING);
    let (saving_clips, clips_saved) = mpsc::channel::<()>();
    spawn("clips", &scheduler, move |scheduler| {
        clips::serve(&clip_jobs, scheduler.pipe());
        drop(saving_clips);
    })?;
    let (stagings, staging_jobs) = mpsc::sync_channel(MAX_WAITING_STAGINGS);
    spawn("staging", &scheduler, move |scheduler| staging::serve(&staging_jobs, scheduler))?;
    let serving = Arc::new(Mutex::default());
    let (shadow, shadow_jobs) = mpsc::sync_channel(shadow::MAX_WAITING);
    let borrowed = Arc::clone(&serving);
    spawn("shadow", &scheduler, move |scheduler| shadow::serve(&shadow_jobs, &borrowed, scheduler))?;

    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        let request = serde_json::from_str(&line).map_err(|_| WorkerError::BadRequest)?;
        match request {
            Request::Start { models, cache_dir } => {
                let serving = Arc::clone(&serving);
                spawn("engine", &scheduler, move |scheduler| inference::run(&models, &cache_dir, &serving, scheduler))?;
            }
            Request::Stage(staging) => {
                let id = staging.id;
                if stagings.try_send(staging).is_err() {
                    pipe.try_push(Message::Staged {
                        id,
                        outcome: Err("too many models are waiting to be loaded".into()),
                    });
                }
            }
            Request::Shadow(order) => {
                let id = order.id;
                if shadow.try_send(ShadowJob::Begin(order)).is_err() {
                    pipe.try_push(Message::Compared { id, what: Compared::Failed("the worker is too busy".into()) });
                }
            }
            // Past the queue's limit a frame is not kept, and a later one takes its place.
            Request::KeepFrame(camera) => {
                let frame = scheduler.lend_analysed(&camera, None);
                drop(frame.map(|frame| shadow.try_send(ShadowJob::Keep(camera, frame))));
            }
            Request::ForgetFrames(camera) => drop(shadow.try_send(ShadowJob::Forget(camera))),
            Request::Swap(cameras) => scheduler.swap(cameras),
            Request::Cameras(cameras) => scheduler.set_cameras(cameras),
            Request::Pause { camera, paused } => scheduler.set_paused(&camera, paused),
            Request::Budget(fps) => scheduler.set_budget(fps),
            Request::Picture { id, camera, max_side, frame, marks } => {
                let lent = frame.and_then(|frame| scheduler.lend_frame(&camera, Some(frame)));
                let is_gone = frame.is_some() && lent.is_none();
                if is_gone || pictures.try_send(PictureJob { id, camera, max_side, frame: lent, marks }).is_err() {
                    pipe.try_push(Message::Picture { id, picture: None });
                }
            }
            Request::KeepVideo(spans) => scheduler.keep_video(spans),
            Request::Views(views) => scheduler.set_views(views),
            Request::Clip(order) => {
                if clips.try_send((order.clone(), scheduler.coded_ring(&order.camera))).is_err() {
                    pipe.try_push(clips::answer(&order, Err(SaveError::Behind)));
                }
            }
            Request::HoldFrames(cameras) => scheduler.hold_frames(cameras),
            Request::Release(frame) => scheduler.release(frame),
            Request::Trigger { camera, window } => scheduler.trigger(&camera, window),
        }
    }

    spawn("closing", &scheduler, |scheduler| scheduler.set_cameras(Vec::new()))?;
    let began = Instant::now();
    drop(clips);
    let _ = clips_saved.recv_timeout(CLOSE_TIMEOUT);
    while linewatch_capture::open_pipelines() > 0 && began.elapsed() < CLOSE_TIMEOUT {
        std::thread::sleep(Duration::from_millis(10));
    }
    process::exit_now(0)
}
