//! Which commands a configuration may allow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An entry of `mqtt.commands`. Each allows the command of its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each is described on `Command`")]
pub enum Permission {
    SetPowerMode,
    SetBudget,
    SetCameraRate,
    /// Also allows `resume`.
    Pause,
    SetLineRunning,
    Snapshot,
    GetSnapshot,
    SupportBundle,
    ResetCounter,
    SetContext,
    /// Also allows `patch_config`, `get_config` and `rollback_config`.
    ApplyConfig,
    PatchConfig,
    /// Also allows `list_revisions`.
    GetConfig,
    RollbackConfig,
    /// Also allows `rollback_model`, and with `patch_config` it allows `add_model`.
    UpdateModel,
    Restart,
    Reboot,
    Update,
    UpdateRollback,
    Inspect,
    MarkWrong,
}
