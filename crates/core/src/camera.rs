//! The state of a camera.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::alarm::AlarmHealth;

/// The edges that stand still in a camera's picture, by which a turn is noticed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LearntView {
    /// The picture's width and height in blocks.
    pub size: [usize; 2],
    /// For each block, row by row: `+` if it gets brighter to the right, `-` if darker, and `.` if it has no such edge.
    /// The same follows for the way down.
    pub edges: Arc<str>,
}

/// What a camera is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CameraState {
    /// Waiting for the first frame, with no failure so far.
    #[default]
    Connecting,
    /// Frames are arriving.
    Streaming,
    /// It failed, for the reason given, and is being tried again.
    Reconnecting,
    /// Frames are arriving, but detection is switched off.
    Paused,
    /// It kept crashing the vision worker and is left closed.
    SetAside,
}

impl CameraState {
    /// Whether frames are arriving.
    pub fn is_up(self) -> bool {
        matches!(self, Self::Streaming | Self::Paused)
    }
}

/// Why a camera gives no frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CameraFault {
    /// No connection could be made.
    Refused,
    /// The camera rejected the user name or password.
    LoginRefused,
    /// The deadline for the first or the next frame passed.
    TimedOut,
    /// There is no such file, device or stream.
    NotFound,
    /// The file or device is busy, or not ours to open.
    Unavailable,
    /// Nothing installed decodes the stream.
    NoDecoder,
    /// A GStreamer plugin that the source needs is not installed.
    MissingPlugin,
    /// What arrived is not usable video.
    BadStream,
    /// The camera ended the stream or closed the connection.
    Disconnected,
    /// The vision worker is not running.
    WorkerDown,
    /// The vision worker crashed while serving this camera.
    CrashedWorker,
}

impl fmt::Display for CameraFault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Refused => "refused",
            Self::LoginRefused => "login refused",
            Self::TimedOut => "timed out",
            Self::NotFound => "not found",
            Self::Unavailable => "unavailable",
            Self::NoDecoder => "no decoder",
            Self::MissingPlugin => "missing plugin",
            Self::BadStream => "bad stream",
            Self::Disconnected => "disconnected",
            Self::WorkerDown => "worker down",
            Self::CrashedWorker => "crashed the worker",
        })
    }
}

/// What is wrong with a picture that keeps arriving but cannot be counted in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PictureFault {
    /// Every frame is the same.
    Frozen,
    /// It is dark all over.
    Black,
    /// It has no detail, as under a cloth, paint or fog.
    Covered,
    /// It is out of focus.
    Blurred,
    /// The camera has been turned, so its rules no longer lie where they were drawn.
    Moved,
}

impl PictureFault {
    /// What is wrong, as the reason of a gap or of an inspection's result.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Frozen => "the picture is frozen",
            Self::Black => "the picture is black",
            Self::Covered => "the picture is covered",
            Self::Blurred => "the picture is blurred",
            Self::Moved => "the camera has been turned",
        }
    }
}

/// How frames travel from the decoder to the engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FrameMemory {
    /// They stay on the GPU.
    Gpu,
    /// They are in ordinary memory, from which a GPU engine uploads them.
    Host,
    /// They were meant to stay on the GPU but could not be mapped, so each is copied.
    Copied,
}

/// One camera's entry in `health`. Counters start from zero when the worker does, or the camera's source changes.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct CameraHealth {
    /// The camera's name.
    pub name: String,
    /// What it is doing.
    pub state: CameraState,
    /// Why it gives no frames.
    pub reason: Option<CameraFault>,
    /// The reason in words, or why frames are copied. Never holds a password.
    pub detail: Option<String>,
    /// What is wrong with the picture.
    pub picture: Option<PictureFault>,
    /// Frames analysed per second, over the last few seconds.
    pub fps: f64,
    /// Frames decoded per second, over the last few seconds.
    pub source_fps: f64,
    /// The rate allowed at present: the configured one, less what the governor or an overload takes.
    pub target_fps: f64,
    /// Frames a second that are analysed for triggers, on top of `target_fps`.
    #[serde(default)]
    pub triggered_fps: f64,
    /// It is streaming, but fewer frames are analysed than its `min_fps` or its `needed_fps`.
    pub below_floor: bool,
    /// The lowest rate at which its rules stay right, from the speed and spacing of what has moved past it.
    #[serde(default)]
    pub needed_fps: Option<f64>,
    /// Seconds since the last frame was decoded.
    pub frame_age_s: Option<f64>,
    /// Frames analysed.
    pub frames: u64,
    /// Frames that were due for analysis but gave way to a newer one.
    pub dropped: u64,
    /// Frames left out to keep to `target_fps`.
    pub skipped: u64,
    /// Those of `frames` that needed no inference, since with `skip_still` nothing had moved.
    #[serde(default)]
    pub still: u64,
    /// How often the pipeline was rebuilt.
    pub reconnects: u64,
    /// The upright picture's width in pixels.
    pub width: Option<u32>,
    /// The upright picture's height in pixels.
    pub height: Option<u32>,
    /// The detector's passes over each frame: 1, or with `tile`, one for each tile and one for the whole.
    #[serde(default)]
    pub passes: Option<u32>,
    /// The GStreamer element that decodes it; `null` for raw video.
    pub decoder: Option<String>,
    /// How frames reach the engine.
    pub memory: Option<FrameMemory>,
    /// Its process alarms, by name.
    #[serde(default)]
    pub alarms: BTreeMap<String, AlarmHealth>,
    /// Whether `set_line_running` has said that its line is not meant to be running.
    #[serde(default)]
    pub planned_stop: bool,
}

impl CameraHealth {
    /// What each of its frames takes from a load budget.
    pub fn frame_cost(&self) -> u32 {
        self.passes.unwrap_or(1).max(1)
    }
}
