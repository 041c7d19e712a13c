//! What any adapter can ask of the agent, and the answers.

use std::ops::RangeInclusive;
use std::sync::Arc;

use linewatch_core::command::{self, RuleChange, SavedIn};
use linewatch_core::context::ContextError;
use linewatch_core::detection::Detection;
use linewatch_core::inspection::MAX_PART_BYTES;
use linewatch_core::revision::Route;
use linewatch_core::track::SceneFrame;
use linewatch_store::NotDurable;

use crate::config_edit::ConfigEdit;
use crate::error::Error;
use crate::host::HostError;

/// The rates that a camera can be given, in frames a second.
pub(crate) const RATES: RangeInclusive<f64> = 0.01..=1000.0;
/// How long a trial can be given, in seconds.
pub(crate) const TRIAL_TIMEOUTS_S: RangeInclusive<f64> = 5.0..=3600.0;

/// How long a shadow can run, in seconds.
pub(crate) const SHADOW_DURATIONS_S: RangeInclusive<f64> = 1.0..=30.0 * 86_400.0;
/// The shares of the frames that it can see.
pub(crate) const SHADOW_SHARES: RangeInclusive<f64> = 0.01..=1.0;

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
        use command::Command::{RollbackModel, ShadowModel, UpdateModel};
        let Self::Operator(command) = self else { return false };
        command.edits_config() || matches!(command, UpdateModel { .. } | RollbackModel { .. } | ShadowModel { .. })
    }
}

/// Who gives a command, and how.
#[derive(Debug, Clone)]
pub struct Sender {
    /// The adapter. A change from the page goes into the file, if that can be written.
    pub route: Route,
    /// The roll-out's name, or else the request's id.
    pub request: Option<String>,
    /// The command is only checked.
    pub is_dry_run: bool,
}

impl From<Route> for Sender {
    fn from(route: Route) -> Self {
        Self { route, request: None, is_dry_run: false }
    }
}

/// A checksum or its beginning, as it is compared.
pub(crate) fn checksum_digits(written: &str) -> Result<String, CommandError> {
    let digits = written.trim().to_ascii_lowercase();
    let is_valid = (8..=64).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_valid { Ok(digits) } else { Err(CommandError::BadChecksum) }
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
    /// The edit that gives it a table, if it replaces no model.
    pub(crate) addition: Option<Box<ConfigEdit>>,
    /// Whether it takes over without its results being judged.
    pub force: bool,
}

/// What a command gives when it has been carried out.
#[derive(Debug)]
pub enum Outcome {
    /// What was done, in words.
    Done(String),
    /// The same, with more for a program to read.
    Report {
        /// What was done, or the text that was asked for.
        text: String,
        /// The reply's `data`.
        data: serde_json::Value,
    },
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
    /// What the model reported with too low a score.
    pub weak_detections: Vec<Detection>,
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
    #[error("sha256 must be 8 to 64 hexadecimal digits")]
    BadChecksum,
    #[error("give only one of revision, sha256 and undo")]
    SeveralTargets,
    #[error("another model named {0:?} is in use: replace it with update_model")]
    ModelInUse(String),
    #[error("duration_s must be from {} to {}", SHADOW_DURATIONS_S.start(), SHADOW_DURATIONS_S.end())]
    BadDuration,
    #[error("share must be from {} to {}", SHADOW_SHARES.start(), SHADOW_SHARES.end())]
    BadShare,
    #[error("no model is running as a shadow")]
    NoShadow,
    #[error("the frames of camera {0:?} are not collected: see collect.enabled and collect.cameras")]
    NotCollecting(String),
    #[error("that is not one of this camera's recent snapshots, so its boxes are not known")]
    UnknownSnapshot,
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
