//! A camera's settings as the vision worker takes them: parsed, and without its rules.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Source;
use crate::secret::Password;
use crate::tiling::Tiling;

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// How RTSP carries the video.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    /// Inside the RTSP connection, which loses nothing and passes firewalls.
    #[default]
    Tcp,
    /// As datagrams.
    Udp,
}

/// What a USB camera sends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeviceFormat {
    /// Compressed frames, several cameras of which fit on one USB bus.
    Mjpeg,
    /// Uncompressed frames.
    Raw,
}

/// A colour matrix, as the configuration names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MatrixName {
    /// Standard definition and JPEG.
    Bt601,
    /// High definition.
    Bt709,
    /// Ultra-high definition.
    Bt2020,
}

/// The span of a stream's luma.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ColorRange {
    /// 16 to 235.
    Limited,
    /// 0 to 255.
    Full,
}

/// Everything that shapes a camera's pipeline. A change to any of it restarts that camera.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CaptureSpec {
    /// Where the pictures come from.
    pub source: Source,
    /// Replaces the URL's user name.
    pub username: Option<String>,
    /// Replaces the URL's password. It is read again for each connection.
    pub password: Option<Password>,
    /// How RTSP carries the video.
    pub transport: Transport,
    /// The width and height asked of a device.
    pub resolution: Option<[u32; 2]>,
    /// The frames a second asked of a device.
    pub capture_fps: Option<f64>,
    /// What is asked of a USB camera.
    pub format: Option<DeviceFormat>,
    /// Degrees clockwise, in place of the stream's tag.
    pub rotate: Option<u16>,
    /// Replaces the stream's matrix.
    pub color_matrix: Option<MatrixName>,
    /// Replaces the stream's range.
    pub color_range: Option<ColorRange>,
    /// How many of a 16-bit sample's low bits hold the picture.
    pub bit_depth: Option<u8>,
    /// The longest wait between frames.
    pub timeout: Duration,
    /// How long the picture must be black or covered to raise an alarm.
    pub blank_alarm: Option<Duration>,
    /// How long the picture must be out of focus to raise an alarm.
    pub blurred_alarm: Option<Duration>,
    /// How long the camera must show another view to raise an alarm.
    pub moved_alarm: Option<Duration>,
    /// How long the picture must be frozen to raise an alarm.
    pub frozen_alarm: Option<Duration>,
    /// Every frame is delivered, as fast as it is taken.
    pub unpaced: bool,
    /// A frame comes only when there is a part, so `timeout` runs only while one is due.
    #[serde(default)]
    pub frame_per_part: bool,
}

impl CaptureSpec {
    /// A source with no overrides and no picture alarms.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            username: None,
            password: None,
            transport: Transport::default(),
            resolution: None,
            capture_fps: None,
            format: None,
            rotate: None,
            color_matrix: None,
            color_range: None,
            bit_depth: None,
            timeout: DEFAULT_TIMEOUT,
            blank_alarm: None,
            blurred_alarm: None,
            moved_alarm: None,
            frozen_alarm: None,
            unpaced: false,
            frame_per_part: false,
        }
    }
}

/// One camera for the vision worker. The rates, priority and models can change without touching its pipeline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CameraSpec {
    /// Its name.
    pub name: String,
    /// The most frames analysed per second.
    pub fps: f64,
    /// The rate it keeps under overload.
    pub floor_fps: f64,
    /// What it keeps in place of a lower `floor_fps`, because its rules need that much.
    #[serde(default)]
    pub reserved_fps: Option<f64>,
    /// Higher is slowed last.
    pub priority: i32,
    /// Its pipeline.
    pub capture: CaptureSpec,
    /// Its models.
    pub stages: Stages,
    /// What its inspections need, if it has any.
    #[serde(default)]
    pub inspected: Option<Inspected>,
    /// Whether a frame in which nothing has moved gets the last result.
    #[serde(default)]
    pub skip_still: bool,
}

/// What a camera's inspections need of the scheduler.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inspected {
    /// The least time that any of them has for a result.
    pub shortest_deadline: Duration,
    /// Whether a rule triggers one, so that any frame may turn out to be judged.
    pub is_by_rule: bool,
}

/// The models that a camera's frames go through, by the names of their tables.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stages {
    /// What the detector is given of each frame.
    #[serde(default)]
    pub tiling: Tiling,
    /// Finds the objects.
    pub detector: String,
    /// Judges their crops.
    pub classifier: Option<String>,
    /// The labels whose objects are judged. All are if it is empty.
    pub classify: Vec<String>,
}

// A valid region holds no NaN.
impl Eq for Stages {}
