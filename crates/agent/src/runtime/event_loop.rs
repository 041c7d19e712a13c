//! The tracking thread. It feeds the control, and hands each effect to whoever may wait for it.

use std::collections::VecDeque;
use std::future::pending;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

use linewatch_core::counts::Totals;
use linewatch_core::inspection::{Cause, Finding, Trigger};
use linewatch_store::OpenPeriods;
use linewatch_worker::protocol::monotonic_now;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tracing::Level;

use super::loader::Loader;
use super::worker::Worker;
use super::writers::Writers;
use crate::clock::{self, Now};
use crate::control::{Control, Effect, Input, LogLine, Prepared, Readings, Stop};
use crate::error::{Error, WorkerFault};
use crate::handle::Handle;
use crate::setup::{ConfigFiles, Setup};
use crate::state::last_run;

/// Work of which only the latest is wanted. Replacing it cancels it.
type Pending<T> = Option<Pin<Box<dyn Future<Output = T> + Send>>>;

/// The lifetime totals and those of the running periods, from one commit.
pub type Committed = (Arc<Totals>, Arc<OpenPeriods>);

pub struct EventLoop {
    control: Control,
    handle: Handle,
    inputs: mpsc::Receiver<Input>,
    triggers: mpsc::Receiver<Trigger>,
    totals: watch::Receiver<Committed>,
    files: Arc<ConfigFiles>,
    loader: Loader,
    writers: Writers,
    worker: Option<Worker>,
    /// The subprocess of the load that has just ended.
    candidate: Option<Worker>,
    load: Pending<Result<(Prepared, Option<Worker>), Error>>,
    fallback: Pending<(Error, Option<Setup>)>,
    /// The fetching, saving or pruning of the one change that can be under way.
    change_steps: JoinSet<Input>,
    /// The answers to effects that failed at once.
    feedback: VecDeque<Input>,
}

impl EventLoop {
    /// Must be called inside the runtime that is to run it.
    pub fn new(
        control: Control,
        handle: Handle,
        inputs: mpsc::Receiver<Input>,
        triggers: mpsc::Receiver<Trigger>,
        totals: watch::Receiver<Committed>,
        files: Arc<ConfigFiles>,
        worker: io::Result<Worker>,
    ) -> Self {
        let mut event_loop = Self {
            control,
            loader: Loader::new(files.clone()),
            writers: Writers::start(&handle, files.clone()),
            handle,
            inputs,
            triggers,
            totals,
            files,
            worker: None,
            candidate: None,
            load: None,
            fallback: None,
            change_steps: JoinSet::new(),
            feedback: VecDeque::new(),
        };
        event_loop.set_worker(worker);
        event_loop
    }

    pub async fn run(mut self, mut stop: oneshot::Receiver<()>) -> Result<Stop, Error> {
        // The first health message is to have the totals, and whatever the services have reported so far.
        self.handle_totals().await;
        while let Ok(input) = self.inputs.try_recv() {
            self.handle(input).await;
        }
        let ending = loop {
            if let Some(ending) = self.control.poll_stop() {
                break ending;
            }
            tokio::select! {
                _ = &mut stop, if !stop.is_terminated() => self.handle(Input::Stop).await,
                Some(input) = self.inputs.recv() => self.handle(input).await,
                Some(trigger) = self.triggers.recv() => self.handle(Input::Trigger(trigger)).await,
                input = next_from(&mut self.worker, &self.handle) => self.handle(input).await,
                Ok(()) = self.totals.changed() => self.handle_totals().await,
                loaded = finished(&mut self.load) => self.handle_loaded(loaded).await,
                (cause, last_good) = finished(&mut self.fallback) => {
                    self.handle(Input::FallbackFound { cause, last_good: last_good.map(Box::new) }).await;
                }
                Some(step) = self.change_steps.join_next() => match step {
                    Ok(input) => self.handle(input).await,
                    // The change would never end, and would block every later one.
                    Err(panic) => break Err(io::Error::other(panic).into()),
                },
                () = tokio::time::sleep(self.control.poll_timeout().saturating_sub(monotonic_now())) => {
                    self.handle_timeout().await;
                }
            }
        };
        self.shut_down(&ending).await;
        ending
    }

    /// Commits the last events and publishes the last counts, so that the services can still deliver them.
    async fn shut_down(mut self, ending: &Result<Stop, Error>) {
        if let Ok(stop) = ending {
            self.writers.log(LogLine { level: Level::INFO, alarm: None, text: format!("stopping: {stop}") });
        }
        self.handle.0.progress.send_modify(|progress| progress.is_stopping = true);
        self.triggers.close();
        while let Some(trigger) = self.triggers.recv().await {
            self.control.handle(Now::read(), Input::Trigger(trigger));
        }
        self.control.finish_inspections(Now::read());
        self.apply_effects().await;
        self.load = None;
        if let Some(worker) = self.worker.take() {
            worker.close().await;
        }
        self.inputs.close();
        while let Ok(input) = self.inputs.try_recv() {
            if matches!(input, Input::Event(_) | Input::Alarm(..)) {
                self.handle(input).await;
            }
        }
        self.control.finish_cameras(Now::read());
        self.apply_effects().await;

        let handle = self.handle.clone();
        let reason = ending.as_ref().map_or_else(Error::to_string, Stop::to_string);
        let commit = move || {
            handle.0.store.flush();
            last_run::end(&handle.state_dir(), &reason);
        };
        let _ = spawn_blocking(commit).await;
        self.handle_totals().await;
        self.control.save_final_coverage(Now::read());
        self.apply_effects().await;
        self.writers.finish().await;
    }

    async fn handle(&mut self, input: Input) {
        self.control.handle(Now::read(), input);
        self.apply_effects().await;
    }

    async fn handle_totals(&mut self) {
        let (totals, periods) = self.totals.borrow_and_update().clone();
        self.handle(Input::Totals(totals, periods)).await;
    }

    async fn handle_loaded(&mut self, loaded: Result<(Prepared, Option<Worker>), Error>) {
        let result = loaded.map(|(prepared, subprocess)| {
            self.candidate = subprocess;
            Box::new(prepared)
        });
        self.handle(Input::Loaded(result)).await;
        self.candidate = None;
    }

    async fn handle_timeout(&mut self) {
        let starting_worker = self.worker.as_ref().filter(|_| !self.control.is_serving());
        let readings = Readings {
            worker: starting_worker.and_then(Worker::activity).unwrap_or_default(),
            outbox: self.handle.outbox_health(),
            history_problem: self.handle.0.history.problem(),
            dropped: *self.handle.0.dropped.counts(),
            clock_synchronised: clock::is_synchronised(),
            context: self.handle.context(),
        };
        self.control.handle_timeout(Now::read(), readings);
        self.apply_effects().await;
    }

    async fn apply_effects(&mut self) {
        loop {
            while let Some(effect) = self.control.poll_effect() {
                self.apply(effect).await;
            }
            let Some(input) = self.feedback.pop_front() else { return };
            self.control.handle(Now::read(), input);
        }
    }

    /// Only starting or closing a worker takes any time here, and no frame can come while either lasts.
    async fn apply(&mut self, effect: Effect) {
        let shared = &self.handle.0;
        match effect {
            Effect::Record(event) => shared.store.record(event, clock::is_synchronised()),
            Effect::RecordAndReply { event, responder, outcome } => {
                let reply =
                    move |saved: Result<_, _>| drop(responder.send(saved.map(|()| outcome).map_err(From::from)));
                shared.store.record_durably(event, clock::is_synchronised(), Box::new(reply));
            }
            Effect::AdvancePeriods(tick) => shared.store.tick(*tick),
            Effect::Reply(responder, result) => drop(responder.send(result)),
            Effect::Log(line) => self.writers.log(line),

            Effect::PublishConfig(config) => {
                shared.store.set_limits(super::outbox_limits(&config));
                shared.history.set_limits(config.history);
                shared.config.send_replace(config);
            }
            Effect::PublishHealth(health) => {
                shared.history.record_health(&health);
                shared.health.send_replace(health.into());
            }
            Effect::PublishSetup(setup) => drop(shared.setup.send_replace(*setup)),
            Effect::PublishCounts(counts) => drop(shared.counts.send_replace(counts)),
            Effect::PublishLabels(labels) => drop(shared.labels.send_replace(labels)),
            Effect::PublishProgress(progress) => drop(shared.progress.send_replace(progress)),
            Effect::PublishFrame(frame) => drop(shared.frames.send(frame)),
            Effect::PublishInspection(result) => drop(shared.inspection_results.send(result)),
            Effect::PublishReadiness(readiness) => drop(shared.readiness.send_replace(readiness)),

            Effect::StartWorker { models, cache_dir } => self.set_worker(Worker::spawn(models, cache_dir)),
            Effect::PromoteWorker => {
                if let Some(old) = std::mem::replace(&mut self.worker, self.candidate.take()) {
                    self.close_old_worker(old).await;
                }
            }
            Effect::KillWorker => self.worker = None,
            Effect::SendToWorker(request) => {
                if let Some(worker) = &mut self.worker {
                    worker.send(request);
                }
            }

            Effect::Load(job) => self.load = Some(Box::pin(self.loader.clone().load(*job))),
            Effect::CancelLoad => self.load = None,
            Effect::FindFallback { fault, running } => {
                self.fallback = Some(Box::pin(self.loader.clone().find_fallback(fault, *running)));
            }
            Effect::FetchModel(offer) => {
                let files = self.files.clone();
                let config = shared.config.borrow().clone();
                self.change_steps.spawn_blocking(move || Input::ModelFetched(files.fetch_model(offer, &config)));
            }
            Effect::Save(setup) => {
                let files = self.files.clone();
                self.change_steps.spawn_blocking(move || Input::Saved(files.save(&setup)));
            }
            Effect::PruneModels => {
                let state_dir = self.handle.state_dir();
                self.change_steps.spawn_blocking(move || {
                    ConfigFiles::prune_models(&state_dir);
                    Input::ModelsPruned
                });
            }

            Effect::SaveRecords(setup) => self.writers.save_records(*setup),
            Effect::SaveLastGood(setup, models) => self.writers.save_last_good(*setup, models),
            Effect::SaveCoverage(record) => self.writers.save_coverage(record),
            Effect::SaveViews(views) => self.writers.save_views(views),
            Effect::SaveSample { sample, jpeg } => {
                if !self.writers.save_sample(sample, jpeg) {
                    self.feedback.push_back(Input::SampleDropped);
                }
            }
            Effect::SaveSnapshot { name, jpeg } => {
                if self.writers.save_snapshot(name, jpeg).is_err() {
                    self.feedback.push_back(Input::SnapshotDropped);
                }
            }
        }
    }

    /// A trigger cannot wait for as long as this may take.
    async fn close_old_worker(&mut self, worker: Worker) {
        let refuse_triggers = async {
            while let Some(trigger) = self.triggers.recv().await {
                self.handle.refuse(trigger, Finding::new(Cause::WorkerDown, "the model was being changed"));
            }
            pending().await
        };
        tokio::select! {
            () = worker.close() => {}
            () = refuse_triggers => {}
        }
    }

    fn set_worker(&mut self, spawned: io::Result<Worker>) {
        match spawned {
            Ok(worker) => self.worker = Some(worker),
            Err(error) => self.feedback.push_back(Input::WorkerEnded(WorkerFault::NotSpawned(error))),
        }
    }
}

async fn next_from(worker: &mut Option<Worker>, handle: &Handle) -> Input {
    let Some(worker) = worker else { return pending().await };
    let next = worker.next().await;
    handle.0.dropped.counts().worker_lines += worker.take_unreadable_lines();
    next.map_or_else(Input::WorkerEnded, Input::Worker)
}

/// Waits for the work, or for ever if there is none. It is safe to cancel.
async fn finished<T>(work: &mut Pending<T>) -> T {
    let Some(future) = work else { return pending().await };
    let output = future.await;
    *work = None;
    output
}
