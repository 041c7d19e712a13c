//! Inspections: a trigger asks about one part, and gets exactly one result by its deadline.
//!
//! Every `Duration` here is a reading of `CLOCK_MONOTONIC`, which is also the clock of a GPIO edge's timestamp.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::camera::PictureFault;
use crate::context::Context;

/// The longest text that names a part, in bytes.
pub const MAX_PART_BYTES: usize = 256;

/// Reads a part's name, which a flow or a gateway often has as a number.
pub(crate) fn text_or_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "part is text or a whole number")]
    enum Part {
        Text(String),
        Number(u64),
    }
    Ok(match Part::deserialize(deserializer)? {
        Part::Text(text) => text,
        Part::Number(number) => number.to_string(),
    })
}

/// Asks for one part to be inspected.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trigger {
    /// The camera's name.
    pub camera: String,
    /// The inspection's name.
    pub inspection: String,
    /// The caller's name for the part, which the event repeats.
    pub part: String,
    /// Where it comes from. An inspection takes only the origin that its `trigger` names.
    pub origin: Origin,
    /// The caller's own number for this trigger. It means nothing to the agent, and is not published.
    pub token: u64,
    /// When it happened. The deadline runs from here, and no frame captured earlier is judged.
    pub at: Duration,
    /// What its result is stamped with. The agent fills in the context of the trigger's moment.
    pub context: Option<Context>,
}

/// Where a trigger comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The `inspect` command.
    Command,
    /// A PLC's bit.
    Modbus,
    /// An edge on an input line.
    Gpio,
    /// An object that met a zone or line.
    Rule,
}

/// The answer to one trigger.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InspectionResult {
    /// The trigger, as it was given.
    pub trigger: Trigger,
    /// Why the part did not pass, or `None` if it did.
    pub finding: Option<Finding>,
    /// When the judged frame left the decoder, if there was one.
    pub frame_arrived_at: Option<Duration>,
    /// When the result was made.
    pub decided_at: Duration,
    /// Whether a pass reached the machine by its deadline. The adapter sets it on taking the pass, or the agent at the
    /// deadline. Only the first counts, so the machine and the event cannot disagree.
    pub is_in_time: OnceLock<bool>,
}

impl InspectionResult {
    /// A result that nobody has taken yet.
    pub fn new(
        trigger: Trigger,
        finding: Option<Finding>,
        frame_arrived_at: Option<Duration>,
        decided_at: Duration,
    ) -> Self {
        Self { trigger, finding, frame_arrived_at, decided_at, is_in_time: OnceLock::new() }
    }

    /// Whether the part passed, failed or could not be judged.
    pub fn grade(&self) -> Grade {
        self.finding.as_ref().map_or(Grade::Pass, |finding| finding.cause.grade())
    }
}

/// What an inspection made of a part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    /// Every check held, and was made in time.
    Pass,
    /// A check did not hold.
    Fail,
    /// The part could not be judged, and must be treated as a failure.
    NoResult,
}

impl Grade {
    /// How it is spelt in payloads.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::NoResult => "no_result",
        }
    }
}

/// Why a part did not pass, or why an inspection is not ready.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// For a program.
    pub cause: Cause,
    /// For a person.
    pub reason: String,
}

impl Finding {
    /// A cause with its words.
    pub fn new(cause: Cause, reason: impl fmt::Display) -> Self {
        Self { cause, reason: reason.to_string() }
    }

    /// For an inspection that would miss its triggers.
    pub fn unreadable_trigger() -> Self {
        Self::new(Cause::Configuration, "its trigger's input cannot be read")
    }

    /// For a picture that no part can be judged by.
    pub fn blind(fault: PictureFault) -> Self {
        Self::new(Cause::Blind, fault.reason())
    }
}

/// The kinds of [`Finding`]. A PLC reads their numbers, so those never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[repr(u16)]
pub enum Cause {
    /// There were too few or too many of a label.
    Count = 1,
    /// An object had a verdict that does not pass.
    Verdict = 2,
    /// The anomaly score had reached its limit.
    Anomaly = 3,
    /// A measurement was outside its range.
    Measurement = 4,
    /// No frame was judged by the deadline, or none can be.
    Deadline = 100,
    /// The camera gives no frames.
    CameraDown = 101,
    /// The vision worker or the service is starting or stopping.
    WorkerDown = 102,
    /// The picture is black, covered, frozen, blurred or of another view.
    Blind = 103,
    /// A model gave no answer, or was not sure of it.
    Unsure = 104,
    /// Triggers came faster than frames.
    Overrun = 105,
    /// The camera is paused, or the governor has stopped inference.
    Stopped = 106,
    /// No such inspection takes this trigger, it was changed while the part waited, or its input cannot be read.
    Configuration = 107,
}

impl Cause {
    /// Its number in a register: under 100 for a failure, and from 100 for no result. 0 is left for a pass.
    pub fn code(self) -> u16 {
        self as u16
    }

    /// The result that it gives.
    pub fn grade(self) -> Grade {
        match self {
            Self::Count | Self::Verdict | Self::Anomaly | Self::Measurement => Grade::Fail,
            _ => Grade::NoResult,
        }
    }
}

/// Whether one inspection can be expected to judge a part by its deadline.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Readiness {
    /// The camera's name.
    pub camera: String,
    /// The inspection's name.
    pub inspection: String,
    /// Why it cannot, or `None` if it is ready.
    pub obstacle: Option<Finding>,
}

/// The fields of an `inspection` event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InspectionReport {
    /// The caller's name for the part. If a rule was the trigger, it is the object's `track`.
    pub part: String,
    /// What was made of it.
    pub result: Grade,
    /// Why it did not pass, in words. It is empty for a pass.
    pub reason: String,
    /// The same as one of a few names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// From the trigger to the result.
    pub latency_ms: f64,
    /// From the trigger to the capture of the judged frame, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frame_after_ms: Option<f64>,
    /// That frame's score, if the camera's model is an anomaly model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anomaly_score: Option<f32>,
    /// The name of that frame's picture in the `snapshots` folder, if the inspection asks for one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// The context at the trigger, which the event gets in place of the one at its result.
    #[serde(skip)]
    pub context: Option<Context>,
}

/// One inspection's entry in `health`.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct InspectionHealth {
    /// Its camera's name.
    pub camera: String,
    /// Its name.
    pub name: String,
    /// Whether it can be expected to judge a part by its deadline.
    pub ready: bool,
    /// Why not.
    pub reason: Option<String>,
}

impl From<&Readiness> for InspectionHealth {
    fn from(Readiness { camera, inspection, obstacle }: &Readiness) -> Self {
        let reason = obstacle.as_ref().map(|obstacle| obstacle.reason.clone());
        Self { camera: camera.clone(), name: inspection.clone(), ready: obstacle.is_none(), reason }
    }
}
