//! Tunes an engine while it serves.
//!
//! A thread of the lowest priority builds a second engine, times its layers in the pauses between the first one's
//! passes, and probes the result. That engine then takes over between two batches.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, channel, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use linewatch_core::detection::Detection;
use linewatch_core::detector::{DetectError, Detector, GpuContext, Output, Thresholds};
use linewatch_core::frame::Frame;
use linewatch_model::Model;

use crate::compile::Cache;
use crate::engine::Setup;
use crate::{CudaEngine, CudaError, Gpu, Options, tune};

/// A start has other work for the processor, and a model on trial may not stay.
const SETTLING: Duration = Duration::from_secs(60);
/// How long tuning may go on after each call that allows it. It thus stops by itself when frames do.
const PERMIT_LASTS: Duration = Duration::from_secs(2);
const LOWEST_PRIORITY: i32 = 19;
/// The memory that must be available besides the second engine's, which on a Jetson is the same memory.
const SPARE_BYTES: u64 = 512 << 20;

/// Two tuners would spoil each other's timings, and each holds a second engine.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// An engine that gets faster while [`Detector::allow_tuning`] is called.
pub struct SelfTuning {
    engine: CudaEngine,
    /// What the engine that was replaced had counted.
    earlier_non_finite: u64,
    state: State,
}

enum State {
    Waiting { job: Box<Job>, from: Instant },
    Tuning { permit: SyncSender<Instant>, tuned: Receiver<CudaEngine> },
    Done,
}

struct Job {
    model: Model,
    setup: Setup,
    thresholds: Thresholds,
    max_batch: usize,
    gpu_bytes: u64,
    cache_dir: PathBuf,
}

impl SelfTuning {
    /// `engine` was opened for `model` with these options.
    pub fn new(engine: CudaEngine, model: &Model, options: Options<'_>) -> Self {
        Self::after(SETTLING, engine, model, options)
    }

    pub(crate) fn after(wait: Duration, engine: CudaEngine, model: &Model, options: Options<'_>) -> Self {
        let Options { thresholds, max_batch, cache_dir, .. } = options;
        let cache = Cache::new(cache_dir);
        let is_tuned =
            engine.batches().into_iter().all(|batch| tune::untuned(&engine.network, batch, &cache).is_empty());
        let state = if is_tuned {
            State::Done
        } else {
            let job = Job {
                model: model.clone(),
                setup: engine.setup,
                thresholds,
                max_batch,
                gpu_bytes: engine.gpu_bytes() as u64,
                cache_dir: cache_dir.into(),
            };
            State::Waiting { job: Box::new(job), from: Instant::now() + wait }
        };
        Self { engine, earlier_non_finite: 0, state }
    }

    /// Whether nothing is left to tune, or tuning has been given up.
    pub fn is_done(&self) -> bool {
        matches!(self.state, State::Done)
    }

    fn take_over_if_tuned(&mut self) {
        let State::Tuning { tuned, .. } = &self.state else { return };
        let engine = match tuned.try_recv() {
            Ok(engine) => engine,
            Err(TryRecvError::Empty) => return,
            Err(TryRecvError::Disconnected) => {
                self.state = State::Done;
                return;
            }
        };
        let replaced = std::mem::replace(&mut self.engine, engine);
        self.earlier_non_finite += replaced.non_finite_candidates();
        self.state = State::Done;
        // Freeing an engine takes longer than a batch.
        let _ = std::thread::Builder::new().name("unloading".into()).spawn(move || drop(replaced));
    }
}

impl Job {
    fn start(self) -> State {
        let (permit, renewals) = sync_channel(1);
        let (finished, tuned) = channel();
        let work = move || {
            // On Linux this holds for the calling thread alone, and for the compiler's threads that it starts.
            let _ = rustix::process::setpriority_process(None, LOWEST_PRIORITY);
            match self.run(Permit { renewals, until: Instant::now() }) {
                Ok(Some(engine)) => {
                    tracing::info!("tuning is done, and the tuned kernels take over");
                    let _ = finished.send(engine);
                }
                Ok(None) => {}
                Err(error) => tracing::warn!("tuning stopped, and the kernels stay as they are: {error}"),
            }
        };
        match std::thread::Builder::new().name("tuning".into()).spawn(work) {
            Ok(_) => State::Tuning { permit, tuned },
            Err(_) => State::Done,
        }
    }

    /// Gives `None` if memory is short, or the serving engine is dropped first.
    /// The layers that are done by then stay in the cache.
    fn run(&self, mut permit: Permit) -> Result<Option<CudaEngine>, CudaError> {
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        if !permit.wait() {
            return Ok(None);
        }
        let mut host = sysinfo::System::new();
        host.refresh_memory();
        if host.available_memory() < self.gpu_bytes + SPARE_BYTES {
            tracing::info!("there is too little memory to tune beside the serving engine");
            return Ok(None);
        }
        let Self { thresholds, max_batch, .. } = *self;
        let options = Options { thresholds, max_batch, cache_dir: &self.cache_dir, tune: false };
        let cache = Cache::new(options.cache_dir);
        let gpu: Arc<Gpu> = Gpu::open(None)?;
        let mut engine = CudaEngine::build(&gpu, &self.model.graph, &self.model.contract, self.setup, options)?;
        engine.fill_arena()?;
        for batch in engine.batches() {
            if !tune::tune_in_pauses(&engine.network, batch, &cache, || permit.wait())? {
                return Ok(None);
            }
        }
        engine.load_kernels(&cache)?;
        if !permit.wait() {
            return Ok(None);
        }
        // The next start would take these tiles, fail the probe too, and lose FP16 over it.
        let forget = |engine: &CudaEngine| {
            engine.batches().into_iter().for_each(|batch| tune::forget(&engine.network, batch, &cache))
        };
        engine.verify(&self.model, &cache).inspect_err(|_| forget(&engine))?;
        Ok(Some(engine))
    }
}

struct Permit {
    renewals: Receiver<Instant>,
    until: Instant,
}

impl Permit {
    /// Sleeps until tuning is allowed. Gives `false` if it never will be.
    fn wait(&mut self) -> bool {
        self.until = self.renewals.try_iter().last().unwrap_or(self.until);
        while Instant::now() >= self.until {
            let Ok(until) = self.renewals.recv() else { return false };
            self.until = until;
        }
        true
    }
}

impl Detector for SelfTuning {
    fn detect(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Vec<Detection>>, DetectError> {
        self.take_over_if_tuned();
        self.engine.detect(frames)
    }

    fn infer(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Output>, DetectError> {
        self.take_over_if_tuned();
        self.engine.infer(frames)
    }

    fn max_batch(&self) -> usize {
        self.engine.max_batch()
    }

    fn gpu_context(&self) -> Option<GpuContext> {
        self.engine.gpu_context()
    }

    fn non_finite_candidates(&self) -> u64 {
        self.earlier_non_finite + self.engine.non_finite_candidates()
    }

    fn allow_tuning(&mut self) {
        self.take_over_if_tuned();
        let now = Instant::now();
        self.state = match std::mem::replace(&mut self.state, State::Done) {
            State::Waiting { job, from } if now >= from => job.start(),
            state => state,
        };
        if let State::Tuning { permit, .. } = &self.state {
            let _ = permit.try_send(now + PERMIT_LASTS);
        }
    }
}
