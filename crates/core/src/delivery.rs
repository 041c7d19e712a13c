//! How events get from the disk to the broker, and how well that is going.

use std::sync::Arc;
use std::task::{Context, Poll};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

/// An event waiting for the broker.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueuedEvent {
    /// Its number.
    pub seq: u64,
    /// The event as JSON.
    pub payload: Arc<[u8]>,
}

/// The queue of events, as its one reader sees it. Neither call blocks.
pub trait Outbox: Send + Sync {
    /// The oldest waiting event with a number above `seq`. If there is none yet, the task is woken when there is.
    fn poll_after(&self, seq: u64, context: &mut Context<'_>) -> Poll<QueuedEvent>;

    /// Removes the events up to and including `seq`, which the broker has accepted.
    fn accept(&self, seq: u64);
}

/// The state of the outbox.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct OutboxHealth {
    /// Names the store.
    pub epoch: String,
    /// Events that the broker has not accepted yet.
    pub depth: u64,
    /// Their size.
    pub bytes: u64,
    /// The age of the oldest, in seconds.
    pub oldest_age_s: Option<f64>,
    /// Events dropped in the life of the store.
    pub dropped: u64,
    /// What is wrong with the disk, or what damage was lately found.
    pub problem: Option<String>,
    /// Where a corrupt outbox was put since the agent started.
    pub set_aside: Option<String>,
}

/// The state of the connection to the broker.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct LinkHealth {
    /// Whether the broker has accepted the connection.
    pub connected: bool,
    /// The broker in use, or the last one tried.
    pub broker: String,
    /// The version of MQTT in use: `5` or `3.1.1`.
    pub protocol: Option<String>,
    /// Connections made since the agent started.
    pub connections: u64,
    /// What is wrong now.
    pub problem: Option<LinkProblem>,
    /// What was last wrong. A node that was locked out can only report that afterwards.
    pub last_problem: Option<LinkProblem>,
    /// Live messages dropped because the link was down or slow.
    pub dropped_live: u64,
    /// Commands dropped unanswered because too many came at once, or because they were retained.
    pub dropped_commands: u64,
    /// Health and counts messages that a newer one replaced while they waited for the link.
    #[serde(default)]
    pub skipped_states: u64,
    /// Events that the broker would not take whole, which went with their text cut short or as `events_lost`.
    #[serde(default)]
    pub replaced_events: u64,
    /// When the first of the certificates in use expires.
    pub certificate_expires: Option<Timestamp>,
    /// Names that certificate, once it is within `tls.warn_days` of expiring.
    pub certificate_warning: Option<String>,
    /// Whether the Sparkplug node is born, if one is configured.
    pub sparkplug_online: Option<bool>,
}

/// A fault of the connection to the broker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LinkProblem {
    /// Its kind.
    pub kind: LinkProblemKind,
    /// Its cause, in words.
    pub message: String,
    /// When it was first seen.
    pub since: Timestamp,
}

/// The kinds of fault of the connection to the broker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LinkProblemKind {
    /// No broker answers, or the connection broke.
    Unreachable,
    /// The broker refused the username or password.
    LoginRefused,
    /// This node's or the broker's certificate has expired.
    CertificateExpired,
    /// A certificate is not trusted, or is for another host.
    CertificateRefused,
    /// A password, certificate or key file cannot be used.
    BadCredentials,
    /// The broker's access list denies a topic.
    TopicDenied,
    /// The broker refused something else, or does not speak MQTT.
    Refused,
}
