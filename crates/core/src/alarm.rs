//! The conditions that need a person's attention.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

/// An alarm about the node itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(test, derive(JsonSchema))]
#[non_exhaustive]
pub enum Alarm {
    /// The file is not in force: a reload was refused, or the last good configuration is in use.
    Configuration,
    /// A roll-out that was queued for the node has failed or expired.
    Rollout,
    /// `device = "auto"` found no working GPU.
    CpuFallback,
    /// Several vision workers in a row have failed.
    VisionWorker,
    /// A camera kept crashing the worker.
    CameraSetAside,
    /// Snapshots cannot be saved.
    Snapshots,
    /// Clips cannot be made or saved.
    Clips,
    /// Collected frames cannot be saved.
    Collect,
    /// The last good configuration cannot be saved.
    LastGood,
    /// The outbox cannot be written.
    Outbox,
    /// The history cannot be kept, or was damaged.
    History,
    /// The page cannot be served.
    Http,
    /// Modbus cannot be served, or the PLC does not keep to the handshake.
    Modbus,
    /// An output or input does not work.
    Io,
    /// The broker refuses the node.
    Mqtt,
    /// Events are falling behind although a broker is connected.
    Backlog,
    /// A certificate is about to expire.
    Certificate,
    /// The governor has stopped inference.
    InferenceStopped,
    /// The watchdog refuses the agent, or no longer answers.
    Watchdog,
    /// Recovery has run out of steps.
    Degraded,
    /// An inspection cannot judge a part by its deadline.
    InspectionNotReady,
}

impl Alarm {
    /// Every alarm.
    pub const ALL: &[Self] = &[
        Self::Configuration,
        Self::Rollout,
        Self::CpuFallback,
        Self::VisionWorker,
        Self::CameraSetAside,
        Self::Snapshots,
        Self::Clips,
        Self::Collect,
        Self::History,
        Self::LastGood,
        Self::Outbox,
        Self::Http,
        Self::Modbus,
        Self::Io,
        Self::Mqtt,
        Self::Backlog,
        Self::Certificate,
        Self::InferenceStopped,
        Self::Watchdog,
        Self::Degraded,
        Self::InspectionNotReady,
    ];

    /// Its key in `health.alarms`, and the `alarm` of its events.
    pub fn name(self) -> &'static str {
        match self {
            Self::Configuration => "configuration",
            Self::Rollout => "rollout",
            Self::CpuFallback => "cpu_fallback",
            Self::VisionWorker => "vision_worker",
            Self::CameraSetAside => "camera_set_aside",
            Self::Snapshots => "snapshots",
            Self::Clips => "clips",
            Self::Collect => "collect",
            Self::LastGood => "last_good",
            Self::Outbox => "outbox",
            Self::History => "history",
            Self::Http => "http",
            Self::Modbus => "modbus",
            Self::Io => "io",
            Self::Mqtt => "mqtt",
            Self::Backlog => "backlog",
            Self::Certificate => "certificate",
            Self::InferenceStopped => "inference_stopped",
            Self::Watchdog => "watchdog",
            Self::Degraded => "degraded",
            Self::InspectionNotReady => "inspection_not_ready",
        }
    }
}

impl fmt::Display for Alarm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// A process alarm's key in `health.alarms`, and the `alarm` of its events.
pub fn process_key(camera: &str, name: &str) -> String {
    format!("{camera}/{name}")
}

/// The camera and the name in a process alarm's key. An alarm about the node has neither.
pub fn split_process_key(key: &str) -> Option<(&str, &str)> {
    key.split_once('/')
}

/// What is known of a process alarm's condition now.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlarmState {
    /// The camera cannot see, or has not seen for long enough to tell.
    #[default]
    Unknown,
    /// The camera sees, and the alarm is not raised.
    Clear,
    /// The camera sees, and the alarm is raised.
    Raised,
    /// The line is not meant to be running, so it is neither idle nor slow.
    Suppressed,
}

/// One process alarm in its camera's health.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct AlarmHealth {
    /// What is known of it now.
    pub state: AlarmState,
    /// Present from its `alarm_raised` to its `alarm_cleared`, also while its state is unknown.
    pub raised: Option<RaisedAlarm>,
}

/// When and why a process alarm was raised.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RaisedAlarm {
    /// The time of its `alarm_raised`.
    pub since: Timestamp,
    /// What was wrong then.
    pub message: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_alarm_is_listed() {
        let schema = schemars::schema_for!(Alarm);
        assert_eq!(schema.as_value()["oneOf"].as_array().unwrap().len(), Alarm::ALL.len());
    }
}
