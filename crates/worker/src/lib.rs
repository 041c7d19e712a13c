//! The vision worker: cameras to detections.
//!
//! The main thread only reads the agent's requests, so the worker always notices that the agent has gone. Each camera
//! has a thread that offers frames to the scheduler, and one thread owns the engines and takes batches from it.
//! Three more send heartbeats, encode JPEGs and load the next models.

mod demand;
mod error;
mod inference;
mod load;
mod meter;
mod opening;
mod outlet;
mod pictures;
mod process;
pub mod protocol;
mod scheduler;
mod slot;
mod staging;

use std::io::BufRead;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

pub use self::demand::{UNPACED_FPS, demand};
pub use self::error::WorkerError;
pub use self::opening::{capture, open_engine, open_models};
use self::outlet::Outlet;
pub use self::process::claim_stdout;
use self::protocol::{Message, Request};
use self::scheduler::Scheduler;

/// Requests for pictures that may wait for the encoder. Further ones are answered with nothing.
const MAX_WAITING_PICTURES: usize = 64;
/// Sets of models that may wait to be loaded. The agent wants only the last.
const MAX_WAITING_STAGINGS: usize = 16;
/// How long cameras get to close at the end. Argus refuses the next client after one that did not.
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);

/// Serves the agent until it closes standard input, and then ends the process.
pub fn serve() -> Result<(), WorkerError> {
    let output = claim_stdout()?;
    process::report_crashes_to(&output)?;
    let outlet = Arc::new(Outlet::new(output));
    let scheduler = Arc::new(Scheduler::new(Arc::clone(&outlet)));
    let (pictures, wanted_pictures) = mpsc::sync_channel(MAX_WAITING_PICTURES);
    spawn("pictures", &scheduler, move |scheduler| pictures::serve(&wanted_pictures, scheduler))?;
    let (stagings, wanted_stagings) = mpsc::sync_channel(MAX_WAITING_STAGINGS);
    spawn("staging", &scheduler, move |scheduler| staging::serve(&wanted_stagings, scheduler))?;

    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        let request = serde_json::from_str(&line).map_err(|_| WorkerError::BadRequest)?;
        match request {
            Request::Start { models, cache_dir } => {
                spawn("engine", &scheduler, move |scheduler| inference::run(&models, &cache_dir, scheduler))?;
            }
            Request::Stage(staging) => {
                let id = staging.id;
                if stagings.try_send(staging).is_err() {
                    outlet
                        .send(&Message::Staged { id, outcome: Err("too many models are waiting to be loaded".into()) });
                }
            }
            Request::Swap(cameras) => scheduler.swap(cameras),
            Request::Cameras(cameras) => scheduler.set_cameras(cameras),
            Request::Pause { camera, paused } => scheduler.set_paused(&camera, paused),
            Request::Budget(fps) => scheduler.set_budget(fps),
            Request::Picture { id, camera, max_side, frame } => {
                if pictures.try_send((id, camera, max_side, frame)).is_err() {
                    outlet.send(&Message::Picture { id, picture: None });
                }
            }
        }
    }

    spawn("closing", &scheduler, |scheduler| scheduler.set_cameras(Vec::new()))?;
    let began = Instant::now();
    while linewatch_capture::open_pipelines() > 0 && began.elapsed() < CLOSE_PATIENCE {
        std::thread::sleep(Duration::from_millis(10));
    }
    process::exit_now(0)
}

fn spawn(
    name: &str,
    scheduler: &Arc<Scheduler>,
    work: impl FnOnce(&Arc<Scheduler>) + Send + 'static,
) -> Result<(), WorkerError> {
    let scheduler = Arc::clone(scheduler);
    std::thread::Builder::new().name(name.into()).spawn(move || work(&scheduler))?;
    Ok(())
}
