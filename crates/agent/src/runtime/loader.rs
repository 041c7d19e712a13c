//! Prepares a configuration and its models, while the running ones go on untouched.
//!
//! A subprocess loads and probes new models first, so that one which crashes its process harms nothing. The serving
//! worker then loads them from the warm cache, and changes over between two batches. Only when that cannot be does
//! the subprocess take its place, and the cameras reconnect.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::config::Models;
use linewatch_worker::protocol::{LoadedModels, Message, Staging};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::worker::Worker;
use crate::control::{HangDetector, LoadJob, ModelSwap, Prepared, StartFault};
use crate::error::Error;
use crate::setup::{ConfigFiles, ConfigSource, ModelChange, Origin, Setup};

/// What the serving worker may take to load models, beyond thrice the subprocess's time.
const STAGING_ALLOWANCE: Duration = Duration::from_secs(60);

/// The memory that a change of model leaves to the cameras and the system.
const MEMORY_RESERVE_MB: u64 = 256;
/// In this time, a Jetson's processor can fill only a part of that.
const MEMORY_POLL: Duration = Duration::from_millis(20);

/// Its futures can be dropped at any point, which ends their subprocess.
#[derive(Clone)]
pub struct Loader {
    files: Arc<ConfigFiles>,
    /// Held while a step runs, so that steps cannot pile up behind a stalled disk.
    turn: Arc<Mutex<()>>,
}

impl Loader {
    pub fn new(files: Arc<ConfigFiles>) -> Self {
        Self { files, turn: Arc::default() }
    }

    /// With [`ModelSwap::NewWorker`], it also gives the subprocess.
    pub async fn load(self, job: LoadJob) -> Result<(Prepared, Option<Worker>), Error> {
        let LoadJob { source, running, serving } = job;
        let wanted = match &source {
            ConfigSource::Model(ModelChange::RollBack { model, sha256: Some(digits) }) => {
                Some((model.clone(), digits.clone()))
            }
            _ => None,
        };
        let base = running.clone();
        let setup = self.blocking(move |files| files.read(source, &base)).await?;
        let (kept, fresh): (Vec<_>, Vec<_>) =
            setup.models.keys().cloned().partition(|name| setup.shares_model(&running, name));
        if let Some(models) = serving.as_ref().filter(|models| fresh.is_empty() && kept.len() == models.len()) {
            self.check_labels(&setup, models).await?;
            return Ok((Prepared { setup, swap: ModelSwap::Unchanged }, None));
        }

        let began = Instant::now();
        // A second copy of the models that stay would cost memory and show nothing.
        let is_kept = |name: &String| kept.contains(name) && serving.as_ref().is_some_and(|it| it.contains_key(name));
        let fresh: Models = setup.models.clone().into_iter().filter(|(name, _)| !is_kept(name)).collect();
        let (mut subprocess, mut models) = self.validate_in_subprocess(fresh.clone(), &running).await?;
        models.extend(
            serving.iter().flatten().filter(|(name, _)| is_kept(name)).map(|(name, it)| (name.clone(), it.clone())),
        );
        if let Some((name, wanted)) = wanted
            && let Some(earlier) = models.get(&name).filter(|earlier| !earlier.digest.starts_with(&wanted))
        {
            return Err(Error::OtherModel { wanted, earlier: earlier.digest.clone() });
        }
        self.check_labels(&setup, &models).await?;
        if setup.origin == Origin::NewModel {
            serving.iter().try_for_each(|serving| refuse_slowdown(serving, &models))?;
        }
        if !serving.is_some_and(|serving| can_swap(&running, &serving, &setup, &models)) {
            if fresh.len() < setup.models.len() {
                subprocess.close().await;
                (subprocess, models) = self.validate_in_subprocess(setup.models.clone(), &running).await?;
            }
            subprocess.set_expendable(false);
            return Ok((Prepared { setup, swap: ModelSwap::NewWorker(models) }, Some(subprocess)));
        }
        let timeout = STAGING_ALLOWANCE + 3 * began.elapsed();
        subprocess.close().await;
        let staging = Staging { id: 0, fresh, kept, cache_dir: running.cache_dir() };
        Ok((Prepared { setup, swap: ModelSwap::Validated { models, staging, timeout } }, None))
    }

    /// Puts the fault in words, and finds what is to run instead, if anything.
    pub async fn find_fallback(self, fault: StartFault, running: Setup) -> (Error, Option<Setup>) {
        let cause = match fault {
            StartFault::Error(error) => error,
            StartFault::MissingLabels(models) => {
                let checked = self.check_labels(&running, &models).await;
                checked.err().unwrap_or_else(|| Error::Model("a rule names a label that its model lacks".into()))
            }
        };
        if running.is_last_good() {
            return (cause, None);
        }
        let last_good =
            self.blocking(move |files| Ok(files.read_last_good(Some(&running.config.node.state_dir)))).await;
        (cause, last_good.ok().flatten())
    }

    async fn check_labels(&self, setup: &Setup, models: &LoadedModels) -> Result<(), Error> {
        let setup = setup.clone();
        let models = models.clone();
        self.blocking(move |files| files.check_labels(&setup, &models)).await
    }

    /// The subprocess is ended before it can use up the memory. It needs more than the serving worker will need for the
    /// same models, so that bounds the whole change.
    async fn validate_in_subprocess(&self, models: Models, running: &Setup) -> Result<(Worker, LoadedModels), Error> {
        const TICK: Duration = Duration::from_secs(1);
        let before = self.available_mb().await?;
        let mut least = before;
        let cache_dir = running.cache_dir();
        let mut worker = self.blocking(move |_| Ok(Worker::spawn(models, cache_dir)?)).await?;
        worker.set_expendable(true);
        let mut hang_detector = HangDetector::default();
        let mut last_tick = Instant::now();
        loop {
            let next = timeout(MEMORY_POLL, worker.next()).await;
            least = least.min(self.available_mb().await?);
            if let Some(available_mb) = before.filter(|_| least.is_some_and(|least| least < MEMORY_RESERVE_MB)) {
                return Err(Error::TooLittleMemory { available_mb, reserve_mb: MEMORY_RESERVE_MB });
            }
            match next {
                Ok(Ok(Message::Ready(models))) => return Ok((worker, models)),
                Ok(Ok(Message::StartFailed { message, .. })) => return Err(Error::Model(message)),
                Ok(Err(fault)) => return Err(Error::Validation(fault)),
                Err(_) if last_tick.elapsed() >= TICK => {
                    last_tick = Instant::now();
                    hang_detector.tick(TICK, Some(worker.activity().unwrap_or_default())).map_err(Error::Validation)?;
                }
                Ok(Ok(_)) | Err(_) => {}
            }
        }
    }

    async fn available_mb(&self) -> Result<Option<u64>, Error> {
        self.blocking(|files| Ok(files.available_memory().map(|bytes| bytes / 1_000_000))).await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        step: impl FnOnce(&ConfigFiles) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let turn = self.turn.clone().lock_owned().await;
        let files = self.files.clone();
        let run = move || {
            let _turn = turn;
            step(&files)
        };
        spawn_blocking(run).await.map_err(io::Error::other)?
    }
}

fn refuse_slowdown(serving: &LoadedModels, next: &LoadedModels) -> Result<(), Error> {
    let was_on_the_gpu = |name: &String| serving.get(name).is_some_and(|old| !old.is_on_the_cpu());
    match next.iter().find(|(name, model)| model.is_on_the_cpu() && was_on_the_gpu(name)) {
        Some((_, model)) => Err(Error::WouldRunOnCpu(model.fallback.clone().unwrap_or_default())),
        None => Ok(()),
    }
}

/// A camera's frames are in one kind of memory for as long as it is open, and a process loads one ONNX Runtime.
fn can_swap(running: &Setup, serving: &LoadedModels, setup: &Setup, next: &LoadedModels) -> bool {
    let on_gpu = |models: &LoadedModels| models.values().all(|model| model.reads_gpu_frames);
    let library = |setup: &Setup| setup.models.values().find_map(|model| model.onnxruntime_library.clone());
    on_gpu(next) == on_gpu(serving) && library(setup) == library(running)
}
