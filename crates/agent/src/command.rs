//! What any adapter can ask of the agent, and the answers.

use std::ops::RangeInclusive;
use std::sync::Arc;

use linewatch_core::command::{self, RuleChange, SavedIn};
use linewatch_core::context::ContextError;
use linewatch_core::inspection::MAX_PART_BYTES;
use linewatch_core::track::SceneFrame;
use linewatch_store::NotDurable;

use crate::error::Error;
use crate::host::HostError;

/// The rates that a camera can be given, in frames a second.
pub(crate) const RATES: RangeInclusive<f64> = 0.01..=1000.0;
/// How long a trial can be given, in seconds.
pub(crate) const TRIAL_TIMEOUTS_S: RangeInclusive<f64> = 5.0..=3600.0;

/// The argument of [`Handle::execute`](crate::Handle::execute).
#[derive(Debug, Clone)]
pub enum Command {
    /// One of the published commands. Whether its sender may give it is for the adapter to decide.
    Operator(command::Command),
    /// Adds, changes or deletes a zone or line, and saves that.
    ChangeRule(RuleChange),
    /// Gives a camera's newest analysed frame.
    Preview {
        /// The camera's name.
        camera: String,
        /// The picture's longer side, in pixels at most.
        max_side: u32,
    },
    /// Reads the configuration file again. It is answered at once, and the result is an event.
    Reload,
}

impl Command {
    /// Whether it is answered only after a trial, which can take minutes. Other commands can run meanwhile.
    pub fn has_trial(&self) -> bool {
        use command::Command::{ApplyConfig, RollbackModel, UpdateModel};
        matches!(self, Self::Operator(ApplyConfig { .. } | UpdateModel { .. } | RollbackModel { .. }))
    }
}

/// A model to fetch.
#[derive(Debug, Clone)]
pub struct ModelOffer {
    /// The name of the model that it replaces.
    pub model: String,
    /// Where it is.
    pub url: String,
    /// Its checksum, as the operator wrote it.
    pub sha256: String,
    /// The signature of that checksum, in Base64.
    pub signature: Option<String>,
}

/// What a command gives when it has been carried out.
#[derive(Debug)]
pub enum Outcome {
    /// What was done, in words.
    Done(String),
    /// A camera's picture.
    Preview(Preview),
    /// A picture that an event names.
    StoredSnapshot {
        /// The file's name.
        name: String,
        /// Its contents.
        jpeg: Vec<u8>,
    },
    /// A tar archive for support.
    SupportArchive(Vec<u8>),
    /// Where a changed rule was saved.
    Saved(SavedIn),
}

impl Outcome {
    pub(crate) fn done(what: &str) -> Self {
        Self::Done(what.into())
    }
}

/// A JPEG, with the boxes of that very frame.
#[derive(Debug, Clone)]
pub struct Preview {
    /// The upright picture.
    pub jpeg: Vec<u8>,
    /// What was found in it.
    pub frame: Arc<SceneFrame>,
}

/// Why a command was not carried out.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what it means")]
pub enum CommandError {
    #[error("there is no camera named {0:?}")]
    NoSuchCamera(String),
    #[error("there is no zone or line named {0:?}")]
    NoSuchRule(String),
    #[error("there is no inspection named {0:?}")]
    NoSuchInspection(String),
    #[error("inspection {0:?} takes no command: its trigger is not \"command\"")]
    NotByCommand(String),
    #[error("part has at most {MAX_PART_BYTES} bytes")]
    PartTooLong,
    #[error("fps must be from {} to {}, not {fps}", RATES.start(), RATES.end())]
    BadRate { fps: f64 },
    #[error("timeout_s must be from {} to {}", TRIAL_TIMEOUTS_S.start(), TRIAL_TIMEOUTS_S.end())]
    BadTimeout,
    #[error("the vision worker is starting")]
    WorkerStarting,
    #[error("the vision worker did not answer")]
    WorkerSilent,
    #[error("camera {0:?} has no picture")]
    NoPicture(String),
    #[error("there is no such snapshot: name must be an event's `snapshot`, and the oldest are deleted")]
    NoSuchSnapshot,
    #[error("there is no such marked snapshot: they are saved while snapshots.marked is true")]
    NoMarkedSnapshot,
    #[error("the snapshot cannot be read: {0}")]
    UnreadableSnapshot(std::io::Error),
    #[error("too many pictures have been asked for")]
    TooManyPictures,
    #[error("another configuration or model is on trial")]
    OnTrial,
    #[error("another configuration is being loaded")]
    Loading,
    #[error("another configuration took its place")]
    Superseded,
    #[error("the {what} was undone: {cause}")]
    Undone { what: &'static str, cause: String },
    #[error(transparent)]
    Refused(#[from] Error),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error("nothing was changed, because {0}")]
    NotDurable(#[from] NotDurable),
    #[error(transparent)]
    BadContext(#[from] ContextError),
    #[error("the service is busy")]
    Busy,
    #[error("the service is stopping or restarting")]
    Interrupted,
}
