//! The numbered states of a node's configuration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

/// The way by which a change came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// The configuration file was read.
    #[default]
    File,
    /// The web page.
    Page,
    /// A command from the broker.
    Mqtt,
    /// The node fell back on the last configuration that worked.
    LastGood,
}

/// Who made a change.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Author {
    /// The way by which it came.
    pub route: Route,
    /// The command's name, such as `patch_config`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The roll-out's name, or else the request's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
}

impl From<Route> for Author {
    fn from(route: Route) -> Self {
        Self { route, command: None, request: None }
    }
}

/// One state of the configuration, and how it came about. It holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    /// Rises by one with each change on this node.
    pub revision: u64,
    /// The checksum of the settings that a command may change, without their secrets.
    pub sha256: String,
    /// Who made it.
    #[serde(flatten)]
    pub author: Author,
    /// What differs from the revision before, in words.
    pub changes: Vec<String>,
}

/// The revision in force. A change on trial has none yet.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConfigHealth {
    /// Its number.
    pub revision: u64,
    /// The checksum of the settings that a command may change, without their secrets.
    pub sha256: String,
    /// The way by which it came.
    pub route: Route,
    /// When it came.
    pub since: Timestamp,
}
