//! What an operator can ask of a node, and its replies.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::rules::{LineConfig, ZoneConfig};
use crate::context::ContextChanges;
pub use crate::permission::Permission;
use crate::time::Timestamp;

/// The payload of the `command` topic.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    /// Chosen by the sender and repeated in the reply. A request with a known id does not run again.
    pub id: String,
    /// The request is refused after this moment.
    pub expires: Timestamp,
    /// The roll-out that it is part of. A node carries a roll-out out once, under whichever `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<String>,
    /// Only checks the command, and changes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dry_run: Option<bool>,
    /// What to do.
    #[serde(flatten)]
    pub command: Command,
}

/// Something that a node can be told to do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Command {
    /// Selects a power mode.
    SetPowerMode {
        /// The mode's name in `nvpmodel.conf`.
        mode: String,
    },
    /// Sets the power budget.
    SetBudget {
        /// Watts, or `null` for the configured budget.
        #[serde(deserialize_with = "Option::deserialize")]
        budget_w: Option<f64>,
    },
    /// Sets how many of a camera's frames are examined.
    SetCameraRate {
        /// The camera's name.
        camera: String,
        /// Frames a second.
        fps: f64,
    },
    /// Stops detecting.
    Pause {
        /// The camera's name. The default is every camera.
        camera: Option<String>,
    },
    /// Undoes `pause`.
    Resume {
        /// The camera's name. The default is every camera.
        camera: Option<String>,
    },
    /// Says whether the line is meant to be running. While it is not, its `idle` and `slow` alarms stay quiet.
    ///
    /// After a restart every line is meant to be running.
    SetLineRunning {
        /// The camera's name. The default is every camera.
        camera: Option<String>,
        /// `false` for a planned stop.
        running: bool,
    },
    /// Publishes a camera's picture.
    Snapshot {
        /// The camera's name.
        camera: String,
    },
    /// Publishes the stored picture that an event names.
    GetSnapshot {
        /// The event's `snapshot`.
        name: String,
        /// Whether to give the copy with the objects and rules drawn on it.
        #[serde(default)]
        marked: bool,
    },
    /// Publishes an archive for support, which holds no password or key.
    SupportBundle,
    /// Sets totals to zero.
    ResetCounter {
        /// The camera's name.
        camera: String,
        /// The zone's, line's or inspection's name. The default is all of the camera's.
        rule: Option<String>,
    },
    /// Stamps later events with a batch, an order or the like.
    SetContext {
        /// The keys to change, such as `{"batch": "A17"}`. `null` removes a key, and `{}` removes all.
        values: ContextChanges,
    },
    /// Triggers an inspection. Its result comes as an event.
    Inspect {
        /// The camera's name.
        camera: String,
        /// The inspection's name.
        inspection: String,
        /// Text of at most 256 bytes, which the result repeats. A whole number is taken as its digits.
        #[serde(default, deserialize_with = "crate::inspection::text_or_number")]
        part: String,
    },
    /// Runs a new configuration, and keeps it if the node stays healthy.
    ApplyConfig {
        /// The whole file, as TOML. The cameras, and a table such as `mqtt`, stay as they are if they are left out.
        config: String,
        /// How long the node has to become healthy, from 5 to 3600 seconds. The default is 60.
        timeout_s: Option<f64>,
        /// The revision that the sender has read. The command is refused if another is in force.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        if_revision: Option<u64>,
        /// With `true`, another model that it names takes over even if it finds far less or far more.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        force: Option<bool>,
    },
    /// Changes some settings and leaves the rest, with the same limits and trial as `apply_config`.
    PatchConfig {
        /// TOML with only what changes. Cameras and rules are matched by `name`.
        patch: String,
        /// How long the node has to become healthy, from 5 to 3600 seconds. The default is 60.
        timeout_s: Option<f64>,
        /// The revision that the sender has read. The command is refused if another is in force.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        if_revision: Option<u64>,
        /// With `true`, another model that it names takes over even if it finds far less or far more.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        force: Option<bool>,
    },
    /// Gives the configuration as TOML, without secrets.
    GetConfig {
        /// The revision's number. The default is the one in force.
        revision: Option<u64>,
    },
    /// Lists the configuration's revisions, newest first.
    ListRevisions,
    /// Returns to an earlier configuration, by default the one before. Sent with a target, it is safe to send twice.
    RollbackConfig {
        /// The number of the revision wanted.
        revision: Option<u64>,
        /// The checksum of the revision wanted, or its first 8 digits or more.
        sha256: Option<String>,
        /// The name of a roll-out or the id of a request. Its changes are taken back, and later ones stay.
        undo: Option<String>,
        /// How long the node has to become healthy, from 5 to 3600 seconds. The default is 60.
        timeout_s: Option<f64>,
        /// The revision that the sender has read. The command is refused if another is in force.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        if_revision: Option<u64>,
    },
    /// Fetches a further model, and gives it a table under `models`.
    AddModel {
        /// The table's name.
        model: String,
        /// Where the ONNX file is, over HTTP or HTTPS.
        url: String,
        /// The file's SHA-256, in hexadecimal.
        sha256: String,
        /// The file's signature in Base64, which `mqtt.model_key` requires.
        signature: Option<String>,
        /// A patch that is tried with it, such as one that makes a camera use it.
        patch: Option<String>,
        /// With `true`, it takes a camera over even if it finds far less or far more than that camera's model.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        force: Option<bool>,
    },
    /// Fetches a model, checks it beside the one that serves, and changes to it between two batches.
    UpdateModel {
        /// Where the ONNX file is, over HTTP or HTTPS.
        url: String,
        /// The file's SHA-256, in hexadecimal.
        sha256: String,
        /// The file's signature in Base64, which `mqtt.model_key` requires.
        signature: Option<String>,
        /// The name of a table under `models`. The default is `[model]`.
        model: Option<String>,
        /// With `true`, it takes over even if it finds far less or far more than the one that serves.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        force: Option<bool>,
    },
    /// Fetches a model, and runs it beside the one that serves without counting. Health has the comparison.
    ShadowModel {
        /// Where the ONNX file is, over HTTP or HTTPS.
        url: String,
        /// The file's SHA-256, in hexadecimal.
        sha256: String,
        /// The file's signature in Base64, which `mqtt.model_key` requires.
        signature: Option<String>,
        /// The name of a table under `models`. The default is `[model]`.
        model: Option<String>,
        /// How long it runs, from 1 second to 30 days. The default is a day.
        duration_s: Option<f64>,
        /// The share of the frames that it sees, from 0.01 to 1. The default is 0.1.
        share: Option<f64>,
    },
    /// Ends `shadow_model` early, and gives the comparison.
    StopShadow,
    /// Collects a frame for labelling, because its result is wrong.
    MarkWrong {
        /// The camera's name.
        camera: String,
        /// The `snapshot` of one of its recent events. The default is its newest frame.
        snapshot: Option<String>,
    },
    /// Goes back to the model that served before the last `update_model` or `rollback_model`.
    RollbackModel {
        /// The name of a table under `models`. The default is `[model]`.
        model: Option<String>,
        /// The checksum of the model wanted, or its first 8 digits or more. With it, the command is safe to send twice.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sha256: Option<String>,
    },
    /// Restarts the service.
    Restart,
    /// Reboots the board.
    Reboot,
    /// Installs a signed system update. Its progress and result come as events.
    Update {
        /// Where the bundle is.
        url: String,
    },
    /// Goes back to the system that ran before the last update.
    UpdateRollback,
}

impl Command {
    /// The value of its `command` field.
    pub fn name(&self) -> String {
        serde_json::json!(self)["command"].as_str().unwrap_or_default().to_owned()
    }

    /// A permission that it needs and `allowed` does not give.
    pub fn missing_permission(&self, allowed: &BTreeSet<Permission>) -> Option<Permission> {
        use Permission::{ApplyConfig, GetConfig, PatchConfig, RollbackConfig};
        // No command can change the list, so a fleet that may replace a configuration must be able to patch it.
        let is_implied =
            |needed| matches!(needed, PatchConfig | GetConfig | RollbackConfig) && allowed.contains(&ApplyConfig);
        let second = matches!(self, Self::AddModel { .. }).then_some(PatchConfig);
        [self.permission()].into_iter().chain(second).find(|needed| !allowed.contains(needed) && !is_implied(*needed))
    }

    /// Whether it only asks, so that a repeat does no harm.
    pub fn only_reads(&self) -> bool {
        matches!(self, Self::GetConfig { .. } | Self::ListRevisions)
    }

    /// Whether it changes the configuration's text.
    pub fn edits_config(&self) -> bool {
        matches!(
            self,
            Self::ApplyConfig { .. } | Self::PatchConfig { .. } | Self::RollbackConfig { .. } | Self::AddModel { .. }
        )
    }

    /// What the configuration must allow for this command to run.
    pub fn permission(&self) -> Permission {
        match self {
            Self::SetPowerMode { .. } => Permission::SetPowerMode,
            Self::SetBudget { .. } => Permission::SetBudget,
            Self::SetCameraRate { .. } => Permission::SetCameraRate,
            Self::Pause { .. } | Self::Resume { .. } => Permission::Pause,
            Self::SetLineRunning { .. } => Permission::SetLineRunning,
            Self::Snapshot { .. } => Permission::Snapshot,
            Self::GetSnapshot { .. } => Permission::GetSnapshot,
            Self::SupportBundle => Permission::SupportBundle,
            Self::ResetCounter { .. } => Permission::ResetCounter,
            Self::SetContext { .. } => Permission::SetContext,
            Self::Inspect { .. } => Permission::Inspect,
            Self::ApplyConfig { .. } => Permission::ApplyConfig,
            Self::PatchConfig { .. } => Permission::PatchConfig,
            Self::GetConfig { .. } | Self::ListRevisions => Permission::GetConfig,
            Self::RollbackConfig { .. } => Permission::RollbackConfig,
            Self::AddModel { .. } => Permission::UpdateModel,
            Self::UpdateModel { .. } | Self::RollbackModel { .. } => Permission::UpdateModel,
            Self::ShadowModel { .. } | Self::StopShadow => Permission::UpdateModel,
            Self::MarkWrong { .. } => Permission::MarkWrong,
            Self::Restart => Permission::Restart,
            Self::Reboot => Permission::Reboot,
            Self::Update { .. } => Permission::Update,
            Self::UpdateRollback => Permission::UpdateRollback,
        }
    }
}

/// The payload of the `command/reply` topic.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reply {
    /// The request's id, or `null` if none could be read.
    pub id: Option<String>,
    /// Whether the command was carried out.
    pub ok: bool,
    /// When it ended.
    pub time: Timestamp,
    /// What was done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// Why it was refused or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// More for a program to read, such as a revision and its changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<serde_json::Value>,
}

impl Reply {
    /// The reply to a command that has just ended.
    pub fn new(id: Option<String>, outcome: Result<String, String>) -> Self {
        Self {
            id,
            ok: outcome.is_ok(),
            time: Timestamp::now(),
            result: outcome.clone().ok(),
            error: outcome.err(),
            data: None,
        }
    }
}

/// Adds, changes or deletes one zone or line.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleChange {
    /// The camera's name.
    pub camera: String,
    /// The rule's name until now, unless it is new.
    pub replaces: Option<String>,
    /// What it becomes, unless it is deleted.
    pub rule: Option<Rule>,
    /// The revision that the sender has read. The change is refused if the rule has changed since.
    pub if_revision: Option<u64>,
}

/// A zone or a line.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// An area.
    Zone(ZoneConfig),
    /// A segment.
    Line(LineConfig),
}

/// Where a change is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SavedIn {
    /// The configuration file.
    File,
    /// The state folder, because the file cannot be written or is already overridden there.
    State,
}
