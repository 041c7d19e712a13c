//! What can go wrong with a configuration, a change to it, or a vision worker.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use linewatch_core::config::ConfigError;
use linewatch_store::OpenError;

use crate::host::HostError;

/// Why a configuration cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its text has mistakes.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A camera's source or password cannot be read.
    #[error("{0}")]
    Camera(String),
    /// The state folder cannot be made or written.
    #[error("cannot use {} as node.state_dir: {cause}", folder.display())]
    StateDir {
        /// The folder.
        folder: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
    /// The store cannot be opened.
    #[error(transparent)]
    Store(#[from] OpenError),
    /// A command may not do what it asks.
    #[error("{0}")]
    PastLimits(String),
    /// A change to the text is not valid.
    #[error(transparent)]
    Edit(#[from] EditError),
    /// The change builds on the file, which cannot be used.
    #[error("the configuration file must be mended first: {0}")]
    BrokenFile(Box<Error>),
    /// The file is sound, but not with the changes that the state folder keeps.
    #[error("the changes from the page or by command, in kept-config.json in the state folder, do not fit it: {0}")]
    KeptText(Box<Error>),
    /// An edit of the file changes what the page or a command had changed.
    #[error(
        "an edit conflicts with a change from the page or by command: {conflicts}. Put what is in force into the file \
         and reload, and then edit it; or delete {} to give up all such changes",
        record.display()
    )]
    Conflict {
        /// Each setting, with its two values.
        conflicts: String,
        /// The file that holds those changes.
        record: PathBuf,
    },
    /// The store and the topics depend on `[node]`, so changing it takes a restart.
    #[error("the [node] table can be changed only in the file")]
    NodeTable,
    /// If a change and a system update were tried together, a fault could not be put down to either.
    #[error("an update is on trial")]
    UpdateOnTrial,
    /// No camera uses a model of that name.
    #[error("no model named {name:?} is in use, only {in_use}; add_model adds one")]
    NoSuchModel {
        /// The name asked for.
        name: String,
        /// The names that there are.
        in_use: String,
    },
    /// No model has been replaced by command.
    #[error("there is no earlier model to go back to")]
    NoEarlierModel,
    /// A rollback names a model that the node does not have.
    #[error("neither the serving model nor the earlier one, {earlier:.12}, has the checksum {wanted}")]
    OtherModel {
        /// The checksum asked for.
        wanted: String,
        /// That of the earlier model.
        earlier: String,
    },
    /// A model has nowhere to be downloaded to.
    #[error("the state folder cannot take the model: {0}")]
    ModelFolder(io::Error),
    /// A vision worker refused a model.
    #[error("{0}")]
    Model(String),
    /// A model sent by command would slow the node down many times.
    #[error("it would run on the CPU, unlike the model that serves: {0}")]
    WouldRunOnCpu(String),
    /// The subprocess that validates a model failed.
    #[error("the worker that was loading the model {0}")]
    Validation(WorkerFault),
    /// The serving worker could not load a model that had passed validation.
    #[error("the model could not be loaded beside the one that serves: {0}")]
    Staging(#[from] StagingError),
    /// Loading a model beside those that serve would use up the memory.
    #[error(
        "there is too little memory to load the model beside the one that serves: {available_mb} MB were available, \
         and {reserve_mb} MB must stay free"
    )]
    TooLittleMemory {
        /// Before it was begun.
        available_mb: u64,
        /// What is kept for the cameras and the system.
        reserve_mb: u64,
    },
    /// A new model's results do not show that it can take over.
    #[error(transparent)]
    Comparison(#[from] ComparisonError),
    /// Every source is a file, and none can be played.
    #[error("{}", .0.join("\n"))]
    UnplayableRecordings(Vec<String>),
    /// A change passed its checks, but could not be written.
    #[error("cannot save it: {0}")]
    Save(io::Error),
    /// The program around the agent refused or failed.
    #[error(transparent)]
    Host(#[from] HostError),
    /// The system refused a thread or a file descriptor.
    #[error(transparent)]
    System(#[from] io::Error),
}

impl Error {
    /// Whether the user's input is at fault, and not the machine.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Validation(_) | Self::Staging(_) | Self::Save(_) | Self::ModelFolder(_) | Self::System(_))
    }

    /// Whether a request was refused before it amounted to a configuration. Only its sender is then told.
    pub(crate) fn is_invalid_request(&self) -> bool {
        matches!(self, Self::PastLimits(_) | Self::Edit(_) | Self::UpdateOnTrial)
    }

    /// As much as an event or an alarm should hold. The log has all of it.
    pub(crate) fn brief(&self) -> String {
        const MAX_CHARS: usize = 1500;
        self.to_string().chars().take(MAX_CHARS).collect()
    }
}

/// Why the configuration's text cannot be changed so.
#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("there is no camera named {0:?}")]
    NoSuchCamera(String),
    #[error("there is no zone or line named {0:?}: it may have been changed elsewhere")]
    NoSuchRule(String),
    #[error("a change needs `rule`, `replaces` or both")]
    Empty,
    #[error("a zone cannot become a line, nor a line a zone")]
    ChangesKind,
    #[error("{}", .0.join("\n"))]
    Invalid(Vec<String>),
    #[error("the configuration file cannot be edited from here")]
    Layout,
    #[error("the patch is refused: {0}")]
    Patch(String),
    #[error("camera {0:?}: a stored password or hidden source cannot go to another host or camera; write it out")]
    Secret(String),
    #[error("revision {read} is stale: revision {in_force} is in force")]
    Stale { read: u64, in_force: u64 },
    #[error("revision {0} is stale: the file has been edited since, and is not in force")]
    FileEdited(u64),
    #[error("{0:?} has been changed elsewhere since it was read: open it again")]
    RuleChanged(String),
    #[error("the node keeps no revision {0}")]
    NoSuchRevision(String),
    #[error("there is no earlier configuration to go back to")]
    NoEarlierRevision,
    #[error("{request:?} cannot be undone, because {place} has been changed again since")]
    ChangedSince { place: String, request: String },
}

/// Why a new model, a raised score or a changed rule is not taken, or a model cannot be a shadow.
#[derive(Debug, thiserror::Error)]
pub enum ComparisonError {
    #[error("the new model {fault}: {summary}. If that is as it should be, send the command with force=true")]
    Differs { fault: String, summary: String },
    #[error(
        "the new model cannot be judged, since {0}. Send it again while the line runs, or with force=true to take it \
         unjudged"
    )]
    NoEvidence(&'static str),
    #[error("the model cannot run as a shadow, since {0}")]
    NoShadow(&'static str),
    #[error("with the new scores, the model {0}. If that is as it should be, send the command with force=true")]
    Scores(String),
    #[error("with this change, {0}. If that is as it should be, send the command with force=true")]
    Rules(String),
}

/// Why the serving worker does not have the next models.
#[derive(Debug, thiserror::Error)]
pub enum StagingError {
    #[error("{0}")]
    Refused(String),
    #[error("its file changed meanwhile")]
    FileChanged,
    #[error("the vision worker ended")]
    WorkerEnded,
    #[error("it took over {} s", .0.as_secs())]
    TimedOut(Duration),
}

/// Why a vision worker is given up. Each message goes on from "the vision worker".
#[derive(Debug, thiserror::Error)]
pub enum WorkerFault {
    #[error("could not be started: {0}")]
    NotSpawned(io::Error),
    #[error("could not start: {0}")]
    StartFailed(String),
    #[error("ended ({0})")]
    Ended(ExitStatus),
    #[error("crashed in thread {0}")]
    Crashed(String),
    #[error("lost its engine: {0}")]
    EngineFailed(String),
    #[error("was killed, probably for lack of memory")]
    OutOfMemory,
    #[error("was killed")]
    Killed,
    #[error("was lost ({0})")]
    Lost(io::Error),
    #[error("could not be given a request")]
    NotReading,
    #[error("showed no sign of life for {} s", .0.as_secs())]
    Silent(Duration),
    #[error("was still starting after {} hours", .0.as_secs() / 3600)]
    SlowStart(Duration),
    #[error("spent over {} s on one batch", .0.as_secs())]
    SlowBatch(Duration),
    #[error("had {0} pipelines that would not close")]
    StuckPipelines(usize),
    #[error("was restarted: {0}")]
    Stalled(String),
}

impl WorkerFault {
    /// Whether the worker failed by itself, so that one of its cameras may be the cause.
    pub fn is_crash(&self) -> bool {
        matches!(self, Self::Ended(_) | Self::Crashed(_) | Self::EngineFailed(_) | Self::OutOfMemory)
    }
}
