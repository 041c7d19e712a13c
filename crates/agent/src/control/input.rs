//! What the control is told.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::board::Board;
use linewatch_core::command::{RuleChange, SavedIn};
use linewatch_core::context::Context;
use linewatch_core::counts::Totals;
use linewatch_core::delivery::{LinkHealth, OutboxHealth};
use linewatch_core::event::NewEvent;
use linewatch_core::inspection::Trigger;
use linewatch_core::power::PowerStatus;
use linewatch_store::OpenPeriods;
use linewatch_worker::protocol::{LoadedModels, Message, Staging};
use tokio::sync::oneshot;

use crate::command::{CommandError, ModelOffer, Outcome, SHADOW_DURATIONS_S, SHADOW_SHARES};
use crate::config_edit::ConfigEdit;
use crate::error::{Error, WorkerFault};
use crate::setup::{ModelChange, Setup};
use crate::state::collected::Stored;

/// Where a request's answer goes.
pub type Responder = oneshot::Sender<Result<Outcome, CommandError>>;

#[derive(Debug)]
pub enum Input {
    /// From the serving worker. One that has been replaced is no longer heard.
    Worker(Message),
    /// The worker has ended, or must be ended.
    WorkerEnded(WorkerFault),
    Request(ControlRequest, Responder),
    Trigger(Trigger),
    /// The inspections whose trigger's input cannot be read, each as its camera's name and its own.
    UnreadableTriggers(Vec<(String, String)>),
    /// An event from a service.
    Event(NewEvent),
    /// An alarm is raised, or with `None` cleared.
    Alarm(Alarm, Option<String>),
    Power(Box<Board>, Box<PowerStatus>),
    /// The state of the broker's connection, if there is to be one.
    Link(Option<Box<LinkHealth>>),
    /// The totals that the store has committed.
    Totals(Arc<Totals>, Arc<OpenPeriods>),
    /// Answers `Effect::SaveSnapshot`.
    SnapshotSaved(io::Result<()>),
    /// Answers `Effect::SaveSnapshot` when too many wait for the disk.
    SnapshotDropped,
    /// Answers `Effect::SaveSample`.
    SampleSaved(io::Result<Stored>),
    /// Answers `Effect::SaveSample` when too many wait for the disk.
    SampleDropped,
    /// Answers the latest `Effect::Load`.
    Loaded(Result<Box<Prepared>, Error>),
    /// Answers `Effect::FetchModel`.
    ModelFetched(Result<ModelChange, Error>),
    /// Answers `Effect::Save`.
    Saved(io::Result<SavedIn>),
    /// Answers `Effect::PruneModels`.
    ModelsPruned,
    /// Answers the latest `Effect::FindFallback`.
    FallbackFound {
        cause: Error,
        last_good: Option<Box<Setup>>,
    },
    /// The service is told to stop.
    Stop,
}

/// The part of a command that needs the agent's state.
#[derive(Debug)]
pub enum ControlRequest {
    SetRate {
        camera: String,
        fps: f64,
    },
    SetPaused {
        camera: Option<String>,
        paused: bool,
    },
    SetLineRunning {
        camera: Option<String>,
        running: bool,
    },
    ResetCounter {
        camera: String,
        rule: Option<String>,
    },
    /// Without `max_side`, the picture is as large as a snapshot.
    Preview {
        camera: String,
        max_side: Option<u32>,
    },
    /// `None` returns to the configured budget.
    SetBudget(Option<f64>),
    Change(ChangeRequest),
    StopShadow,
    /// `snapshot` is a file's name and contents.
    MarkWrong {
        camera: String,
        snapshot: Option<(String, Vec<u8>)>,
    },
    Reload,
    Restart,
}

/// A change that is saved if it works, and undone if not.
#[derive(Debug)]
pub enum ChangeRequest {
    /// `timeout` is that of its trial.
    Config {
        edit: Box<ConfigEdit>,
        timeout: Option<Duration>,
        /// Whether a new model that it names takes over without its results being judged.
        force: bool,
    },
    Model(ModelOffer),
    /// The model is loaded as for a change, and then only runs beside the one that serves.
    Shadow(ModelOffer, ShadowTerms),
    /// The model's name, and the first digits of the checksum wanted.
    ModelRollback(String, Option<String>),
    Rule(RuleChange),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ShadowTerms {
    pub duration: Duration,
    /// Of the live frames.
    pub share: f64,
}

impl ShadowTerms {
    pub fn new(duration_s: Option<f64>, share: Option<f64>) -> Result<Self, CommandError> {
        let duration_s = Some(duration_s.unwrap_or(86_400.0)).filter(|it| SHADOW_DURATIONS_S.contains(it));
        Ok(Self {
            duration: Duration::from_secs_f64(duration_s.ok_or(CommandError::BadDuration)?),
            share: Some(share.unwrap_or(0.1)).filter(|it| SHADOW_SHARES.contains(it)).ok_or(CommandError::BadShare)?,
        })
    }
}

/// A configuration whose checks have passed, and where its models stand.
#[derive(Debug)]
pub struct Prepared {
    pub setup: Setup,
    pub swap: ModelSwap,
}

#[derive(Debug)]
pub enum ModelSwap {
    Unchanged,
    /// They worked in a subprocess. The serving worker is to load them within `timeout`.
    Validated {
        models: LoadedModels,
        staging: Staging,
        timeout: Duration,
    },
    /// The subprocess has them, and is to become the serving worker.
    NewWorker(LoadedModels),
}

/// What is read afresh for each timeout.
#[derive(Debug, Default)]
pub struct Readings {
    /// Only that of a worker that is still starting.
    pub worker: Activity,
    pub outbox: OutboxHealth,
    pub history_problem: Option<String>,
    /// What has been dropped outside the control.
    pub dropped: linewatch_core::health::Dropped,
    pub clock_synchronised: bool,
    pub context: Context,
}

/// What the kernel says of a worker. It tells a slow start from a hung one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Activity {
    pub cpu_ticks: u64,
    pub is_stopped: bool,
}
