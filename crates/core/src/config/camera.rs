//! The `camera` table.

pub mod inspection;
mod source;
mod spec;
mod stream;
mod tiling;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::inspection::InspectionConfig;
pub use self::source::{Address, Login, Source};
pub use self::spec::{CameraSpec, CaptureSpec, ColorRange, DeviceFormat, Inspected, MatrixName, Stages, Transport};
pub use self::stream::{Endpoint, SrtAddress, UdpAddress};
use super::alarm::{self, AlarmConfig};
use super::limits::Scale;
use super::rules::{self, LineConfig, MaskConfig, ZoneConfig};
use super::{DEFAULT_MODEL, Problems, Table};
use crate::frame::MAX_FRAME_SIDE;
use crate::inspection::Origin;
use crate::secret::Password;

/// The floor of a camera that states none, unless its `fps` is lower still.
const DEFAULT_FLOOR_FPS: f64 = 1.0;

/// A source as the user wrote it. It may hold a password, so `Debug` and `Display` show only what identifies it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct SourceText(String);

impl SourceText {
    /// What it names.
    pub fn parse(&self) -> Result<Source, String> {
        self.0.parse()
    }
}

impl fmt::Display for SourceText {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parse() {
            Ok(source) => source.fmt(formatter),
            Err(_) => formatter.write_str("(invalid)"),
        }
    }
}

impl fmt::Debug for SourceText {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// One camera and its rules.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CameraConfig {
    /// Its name in topics and events.
    pub name: String,
    /// A file, `rtsp://`, `http://`, `srt://`, `rtmp://`, `udp://`, `/dev/videoN`, `csi://N`, `gige://NAME`,
    /// `gst:PIPELINE` or `builtin:conveyor`.
    pub source: SourceText,
    /// The most frames analysed per second.
    #[serde(default = "default_fps")]
    #[schemars(range(min = 0.01, max = 1000))]
    pub fps: f64,
    /// Its floor: the rate that it keeps until every camera is down to its own. By default the rate that its rules
    /// need, from 1 to `fps`.
    #[schemars(range(min = 0, max = 1000))]
    pub min_fps: Option<f64>,
    /// Higher is slowed last.
    #[serde(default = "default_priority")]
    #[schemars(range(min = -1000, max = 1000))]
    pub priority: i32,
    /// The name of its detector's table under `models`. By default `[model]`.
    pub model: Option<String>,
    /// The name of a table under `models` whose classifier gives a verdict on each object's crop.
    pub classifier: Option<String>,
    /// The labels whose objects are classified. By default all.
    #[serde(default)]
    pub classify: Vec<String>,
    /// The only part that is analysed: its left, top, right and bottom edges, from 0 to 1. By default the whole
    /// picture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<[f32; 4]>,
    /// The side, from 32 to 8,192 of the source's pixels, of the overlapping tiles in which the detector sees each
    /// frame.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tile: Option<u32>,
    /// Repeat the last result instead of running the models, while nothing in the picture moves. A camera with an
    /// inspection cannot have it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_still: bool,
    /// The login's user name, in place of one in the URL.
    pub username: Option<String>,
    /// The login's password, or an SRT stream's passphrase, never encoded.
    pub password: Option<Password>,
    /// How RTSP carries the video.
    #[serde(default)]
    pub transport: Transport,
    /// The width and height asked of a USB, CSI or GigE camera. By default the device's choice.
    pub resolution: Option<[u32; 2]>,
    /// The frames a second asked of a USB, CSI or GigE camera. `fps` says how many of them are analysed. By default the
    /// device's choice, and 30 for CSI.
    #[schemars(range(min = 1, max = 1000))]
    pub capture_fps: Option<f64>,
    /// What is asked of a USB camera. Several raw cameras seldom fit on one bus. By default MJPEG, if it has that.
    pub format: Option<DeviceFormat>,
    /// Degrees clockwise that turn the picture upright: 0, 90, 180 or 270. Boxes and rules are in the upright picture.
    /// By default the stream's own tag.
    pub rotate: Option<u16>,
    /// The colour matrix, for a stream that is labelled wrongly.
    pub color_matrix: Option<MatrixName>,
    /// The colour range, for a stream that is labelled wrongly.
    pub color_range: Option<ColorRange>,
    /// How many bits of a 16-bit picture are in use, such as 12 for a Mono12 camera. By default 16.
    #[schemars(range(min = 8, max = 16))]
    pub bit_depth: Option<u8>,
    /// The longest wait between frames before the pipeline is rebuilt. The first frame gets twice this.
    #[serde(default = "default_timeout_s")]
    #[schemars(range(min = 0.1, max = 86_400))]
    pub timeout_s: f64,
    /// How long the picture must be black or covered to raise an alarm; 0 for never.
    #[serde(default = "default_blank_alarm_s")]
    #[schemars(range(min = 0, max = 86_400))]
    pub blank_alarm_s: f64,
    /// How long the picture must be out of focus to raise an alarm; 0 for never.
    #[serde(default = "default_blank_alarm_s")]
    #[schemars(range(min = 0, max = 86_400))]
    pub blurred_alarm_s: f64,
    /// How long the camera must show another view to raise an alarm; 0 for never.
    #[serde(default = "default_blank_alarm_s")]
    #[schemars(range(min = 0, max = 86_400))]
    pub moved_alarm_s: f64,
    /// How long the picture must be frozen to raise an alarm; 0 for never.
    #[serde(default = "default_frozen_alarm_s")]
    #[schemars(range(min = 0, max = 86_400))]
    pub frozen_alarm_s: f64,
    /// Play a file or the built-in scene as fast as it can be analysed, with no frame left out. It ignores `fps`, but
    /// obeys the governor. Tracks and dwell times go by the recording's own time, and alarms by the clock.
    #[serde(default)]
    pub unpaced: bool,
    /// The camera sends one frame for each part and nothing between parts, so its silence is no fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub frame_per_part: bool,
    /// How long a hidden object stays the same object. Lower it where one part takes another's place sooner. By default
    /// 3, and at least three frames.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 3600))]
    pub lost_after_s: Option<f64>,
    /// The lowest score kept for each class named here, in place of the model's `score`, as `{ person = 0.6 }`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scores: BTreeMap<String, f32>,
    /// How large things are in its picture. With it, measurements and their limits are in millimetres.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale: Option<Scale>,
    /// Areas that objects enter and leave. A camera has at most 64 zones, lines and masks together.
    #[serde(default, rename = "zone")]
    pub zones: Vec<ZoneConfig>,
    /// Lines that objects cross.
    #[serde(default, rename = "line")]
    pub lines: Vec<LineConfig>,
    /// Areas that are ignored. A detection whose centre is inside one is neither tracked nor published.
    #[serde(default, rename = "mask")]
    pub masks: Vec<MaskConfig>,
    /// Alarms about what its zones and lines see. At most 32.
    #[serde(default, rename = "alarm", skip_serializing_if = "Vec::is_empty")]
    pub alarms: Vec<AlarmConfig>,
    /// Questions that are asked of one frame for each part. At most 16.
    #[serde(default, rename = "inspection", skip_serializing_if = "Vec::is_empty")]
    pub inspections: Vec<InspectionConfig>,
}

fn default_fps() -> f64 {
    15.0
}

fn default_priority() -> i32 {
    1
}

fn default_timeout_s() -> f64 {
    spec::DEFAULT_TIMEOUT.as_secs_f64()
}

fn default_blank_alarm_s() -> f64 {
    10.0
}

/// Longer than the interval between key frames, over which a codec may repeat a still scene exactly.
fn default_frozen_alarm_s() -> f64 {
    20.0
}

impl CameraConfig {
    /// The rate it keeps under overload.
    pub fn floor_fps(&self) -> f64 {
        if self.frame_per_part { 0.0 } else { self.min_fps.unwrap_or(DEFAULT_FLOOR_FPS).min(self.fps) }
    }

    /// What the vision worker needs to know. It fails only for a table that did not pass validation.
    pub fn spec(&self) -> Result<CameraSpec, String> {
        let seconds = |seconds: f64| Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string());
        let unless_zero = |duration: Duration| (!duration.is_zero()).then_some(duration);
        let capture = CaptureSpec {
            source: self.source.parse()?,
            username: self.username.clone(),
            password: self.password.clone(),
            transport: self.transport,
            resolution: self.resolution,
            capture_fps: self.capture_fps,
            format: self.format,
            rotate: self.rotate,
            color_matrix: self.color_matrix,
            color_range: self.color_range,
            bit_depth: self.bit_depth,
            timeout: seconds(self.timeout_s)?,
            blank_alarm: unless_zero(seconds(self.blank_alarm_s)?),
            blurred_alarm: unless_zero(seconds(self.blurred_alarm_s)?),
            moved_alarm: unless_zero(seconds(self.moved_alarm_s)?),
            frozen_alarm: unless_zero(seconds(self.frozen_alarm_s)?),
            unpaced: self.unpaced,
            frame_per_part: self.frame_per_part,
        };
        Ok(CameraSpec {
            name: self.name.clone(),
            fps: self.fps,
            floor_fps: self.floor_fps(),
            reserved_fps: None,
            priority: self.priority,
            capture,
            stages: self.stages(),
            inspected: self.inspected(),
            skip_still: self.skip_still,
        })
    }

    fn inspected(&self) -> Option<Inspected> {
        Some(Inspected {
            shortest_deadline: self.inspections.iter().map(InspectionConfig::deadline).min()?,
            is_by_rule: self.inspections.iter().any(|inspection| inspection.trigger.origin() == Origin::Rule),
        })
    }

    /// The models that its frames go through.
    pub fn stages(&self) -> Stages {
        let detector = self.model.clone().unwrap_or_else(|| DEFAULT_MODEL.into());
        Stages { tiling: self.tiling(), detector, classifier: self.classifier.clone(), classify: self.classify.clone() }
    }

    /// Each rule's key, with whichever of its labels and its verdicts `choose` takes.
    pub(super) fn rule_lists<'a>(
        &'a self,
        choose: fn(&'a [String], &'a [String]) -> &'a [String],
    ) -> impl Iterator<Item = (String, &'a [String])> {
        let zones = self.zones.iter().map(move |zone| ("zone", choose(&zone.labels, &zone.verdicts))).enumerate();
        let lines = self.lines.iter().map(move |line| ("line", choose(&line.labels, &line.verdicts))).enumerate();
        let masks = self.masks.iter().map(move |mask| ("mask", choose(&mask.labels, &[]))).enumerate();
        zones.chain(lines).chain(masks).map(|(index, (list, names))| (format!("{list}.{index}"), names))
    }

    /// A setting that its source would ignore is a mistake that the user should hear of.
    fn validate_for(&self, source: &Source, problems: &mut Problems) {
        let address = source.address();
        let takes_password = address.is_some() || matches!(source, Source::Srt(_));
        let is_device = matches!(source, Source::V4l2(_) | Source::Csi(_) | Source::Gige(_));
        let is_recorded = matches!(source, Source::File(_) | Source::Conveyor | Source::Pipeline(_));
        let is_live = !self.unpaced && !source.is_recording();
        for (key, is_set, applies, sources) in [
            ("username", self.username.is_some(), address.is_some(), "RTSP, HTTP and RTMP cameras"),
            ("password", self.password.is_some(), takes_password, "RTSP, HTTP, RTMP and SRT cameras"),
            ("transport", self.transport != Transport::default(), matches!(source, Source::Rtsp(_)), "RTSP cameras"),
            ("resolution", self.resolution.is_some(), is_device, "USB, CSI and GigE cameras"),
            ("capture_fps", self.capture_fps.is_some(), is_device, "USB, CSI and GigE cameras"),
            ("format", self.format.is_some(), matches!(source, Source::V4l2(_)), "USB cameras"),
            ("unpaced", self.unpaced, is_recorded, "files and generated sources"),
            ("frame_per_part", self.frame_per_part, is_live, "live cameras"),
        ] {
            if is_set && !applies {
                problems.add(key, format!("{key} applies only to {sources}"));
            }
        }
        if self.password.is_some() && self.username.is_none() && address.is_some_and(|url| url.logins.is_empty()) {
            problems.add("password", "a password needs a username");
        }
        self.validate_clips(source, problems);
    }
}

impl Table for CameraConfig {
    fn validate(&self, problems: &mut Problems) {
        problems.name("name", &self.name);
        match self.source.parse() {
            Ok(source) => self.validate_for(&source, problems),
            Err(mistake) => problems.add("source", format!("the source {mistake}")),
        }
        if self.min_fps.is_some_and(|floor| floor > self.fps) {
            problems.add("min_fps", format!("min_fps cannot be above fps, which is {}", self.fps));
        }
        if self.frame_per_part && self.min_fps.is_some_and(|floor| floor > 0.0) {
            problems.add("min_fps", "a camera with `frame_per_part` has no lowest rate: leave min_fps out");
        }
        if self.skip_still && !self.inspections.is_empty() {
            problems.add("skip_still", "an inspection must judge its part's own frame: leave skip_still out");
        }
        if self.rotate.is_some_and(|degrees| ![0, 90, 180, 270].contains(&degrees)) {
            problems.add("rotate", "rotate must be 0, 90, 180 or 270");
        }
        if self.resolution.iter().flatten().any(|side| !(1..=MAX_FRAME_SIDE).contains(side)) {
            problems.add("resolution", format!("a frame has 1 to {MAX_FRAME_SIDE} pixels a side"));
        }
        for (label, &score) in &self.scores {
            if let Err(mistake) = super::model::check_fraction(score) {
                problems.add("scores", format!("the score of {label:?}: {mistake}"));
            }
            if self.scores.keys().any(|other| other < label && rules::is_same_label(other, label)) {
                problems.add("scores", format!("{label:?} has two scores: letter case does not matter"));
            }
        }
        self.scale.iter().for_each(|scale| problems.nested("scale", scale));
        self.validate_tiling(problems);
        rules::validate(&self.zones, &self.lines, &self.masks, problems);
        alarm::validate(self, problems);
        inspection::validate(self, problems);
    }

    fn resolve_paths(&mut self, base: &Path) {
        if let Ok(Source::File(path)) = self.source.parse() {
            self.source = SourceText(base.join(path).to_string_lossy().into_owned());
        }
        if let Some(password) = &mut self.password {
            password.anchor(base);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn camera(settings: &str) -> CameraConfig {
        toml::from_str(&format!("name = 'infeed'\n{settings}")).unwrap()
    }

    #[test]
    fn a_setting_that_cannot_work_is_refused_under_its_key() {
        for (settings, key) in [
            ("source = 'rtps://cam'", "source"),
            ("source = 'a.mp4'\nfps = 5.0\nmin_fps = 6.0", "min_fps"),
            ("source = 'rtsp://cam'\ncapture_fps = 21.0", "capture_fps"),
            ("source = 'a.mp4'\nrotate = 45", "rotate"),
            ("source = 'a.mp4'\nscores = { nut = 60.0 }", "scores"),
            ("source = 'a.mp4'\nscores = { nut = 0.6, Nut = 0.5 }", "scores"),
            ("source = 'a.mp4'\ntransport = 'udp'", "transport"),
            ("source = 'udp://:5000'\npassword = 'x'", "password"),
            ("source = 'srt://cam:9000'\nusername = 'x'", "username"),
            ("source = 'rtsp://cam'\nunpaced = true", "unpaced"),
            ("source = 'rtsp://cam'\npassword = 'x'", "password"),
            ("source = '/dev/video0'\nresolution = [0, 480]", "resolution"),
        ] {
            let keys: Vec<_> = Problems::of(&camera(settings)).into_iter().map(|(key, _)| key).collect();
            assert_eq!(keys, [key]);
        }
    }

    #[test]
    fn a_file_is_found_beside_the_configuration_and_the_floor_follows_a_low_rate() {
        let mut camera = camera("source = 'clips/a.mp4'\nfps = 0.5");
        camera.resolve_paths(Path::new("/etc/linewatch"));
        let spec = camera.spec().unwrap();
        assert_eq!((spec.capture.source, spec.floor_fps), (Source::File("/etc/linewatch/clips/a.mp4".into()), 0.5));
    }

    #[test]
    fn debug_output_holds_no_password() {
        let camera = camera("source = 'rtsp://u:hunter2@cam/?pw=hunter2'\npassword = 'hunter2'");
        assert!(!format!("{camera:?} {:?}", camera.spec()).contains("hunter2"));
    }
}
