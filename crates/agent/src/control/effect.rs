//! What the control wants done.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::camera::CameraHealth;
use linewatch_core::collection::Sample;
use linewatch_core::config::camera::CameraSpec;
use linewatch_core::config::{Config, Models};
use linewatch_core::counts::Counts;
use linewatch_core::event::NewEvent;
use linewatch_core::health::Health;
use linewatch_core::inspection::{InspectionResult, Readiness};
use linewatch_core::track::SceneFrame;
use linewatch_store::Tick;
use linewatch_worker::protocol::{self, FrameId, LoadedModels};
use tracing::Level;

use super::input::Responder;
use crate::command::{CommandError, ModelOffer, Outcome};
use crate::error::Error;
use crate::setup::{ConfigSource, Setup};
use crate::state::coverage_record::CoverageRecord;
use crate::state::views::Views;

/// Each camera's counts, by its name.
pub type CameraCounts = BTreeMap<String, Counts>;

/// The names of each model's classes, by the name of its table.
pub type ModelLabels = BTreeMap<String, Vec<Arc<str>>>;

#[derive(Debug)]
pub enum Effect {
    /// Commits an event with the counter that it changes.
    Record(NewEvent),
    /// Commits an event at once and then replies with `outcome`. If the disk does not take it, the reply is a refusal.
    RecordAndReply {
        event: NewEvent,
        responder: Responder,
        outcome: Outcome,
    },
    /// Tells the store the time, after every event so far.
    AdvancePeriods(Box<Tick>),
    Reply(Responder, Result<Outcome, CommandError>),
    Log(LogLine),

    PublishConfig(Arc<Config>),
    /// What the commands that only read the configuration work on.
    PublishSetup(Box<Setup>),
    PublishHealth(Box<Health>),
    PublishCounts(Arc<CameraCounts>),
    PublishLabels(Arc<ModelLabels>),
    PublishProgress(Progress),
    PublishFrame(Arc<TrackedFrame>),
    PublishInspection(Arc<InspectionResult>),
    PublishReadiness(Arc<Vec<Readiness>>),

    StartWorker {
        models: Models,
        cache_dir: PathBuf,
    },
    /// Closes the worker, and puts the subprocess of the load that has just ended in its place.
    PromoteWorker,
    KillWorker,
    SendToWorker(protocol::Request),

    /// Prepares a configuration beside the running one, and gives up any earlier load.
    Load(Box<LoadJob>),
    CancelLoad,
    /// Looks for the last good configuration, because `running` does not work.
    FindFallback {
        fault: StartFault,
        running: Box<Setup>,
    },
    FetchModel(ModelOffer),
    /// Makes a changed configuration the one that a start uses.
    Save(Box<Setup>),
    PruneModels,

    /// Writes the revisions of a configuration that has worked.
    SaveRecords(Box<Setup>),
    SaveLastGood(Box<Setup>, LoadedModels),
    /// It is written once every event so far is on the disk.
    SaveCoverage(CoverageRecord),
    SaveViews(Views),
    SaveSnapshot {
        name: String,
        jpeg: Vec<u8>,
    },
    /// Adds a frame to those that are collected for labelling.
    SaveSample {
        sample: Box<Sample>,
        jpeg: Vec<u8>,
    },
}

/// A log can block, as when the journal's disk has stalled, so it too is written elsewhere.
#[derive(Debug)]
pub struct LogLine {
    pub level: Level,
    pub alarm: Option<Alarm>,
    pub text: String,
}

#[derive(Debug)]
pub struct LoadJob {
    pub source: ConfigSource,
    pub running: Setup,
    /// The models of `running`, if a worker is serving them.
    pub serving: Option<LoadedModels>,
}

/// Why a worker cannot run the configuration that it was started for.
#[derive(Debug)]
pub enum StartFault {
    Error(Error),
    /// These models lack a class that a rule names.
    MissingLabels(LoadedModels),
}

/// One analysed frame, as soon as it has been tracked.
#[derive(Debug, Clone)]
pub struct TrackedFrame {
    /// Tells it from the other frames of the same worker.
    pub id: FrameId,
    /// When it was taken, on the monotonic clock.
    pub captured_at: Duration,
    /// Its detections and tracks.
    pub scene: Arc<SceneFrame>,
    /// Its events, which are not committed yet.
    pub events: Vec<NewEvent>,
}

/// Evidence that the tracking thread is running, which it sends every 250 ms.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    /// Frames analysed since the service started.
    pub frames: u64,
    /// The same, with a frame in tiles counted once for each of its passes.
    pub passes: u64,
    /// Whether the models are serving.
    pub worker_ready: bool,
    /// How often the worker has been replaced after a fault.
    pub worker_restarts: u64,
    /// Every configured camera.
    pub cameras: Vec<CameraHealth>,
    /// What each of them is to do, in the same order.
    pub specs: Vec<CameraSpec>,
    /// The most passes a second that the worker may make.
    pub load_budget_fps: Option<f64>,
    /// The passes a second that a new model asks for, to run beside the one that serves.
    pub shadow_fps: f64,
    /// The power budget: the configured one, unless a command has set another.
    pub budget_w: Option<f64>,
    /// Whether a broker is connected.
    pub broker_connected: bool,
    /// Whether tracking has ended. No further progress comes, though the last commit may take long.
    pub is_stopping: bool,
}
