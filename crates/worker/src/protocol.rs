//! What the agent and the vision worker say to each other: one JSON object a line, on the worker's standard input
//! and output, so that no secret appears in a command line. Both ends are the same build.

#![allow(missing_docs, reason = "each message is described as a whole, with its fields")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use linewatch_core::camera::{CameraHealth, LearntView, PictureFault};
use linewatch_core::collection::Thumbnail;
use linewatch_core::config::Models;
use linewatch_core::config::camera::{CameraSpec, Stages};
use linewatch_core::config::rules::{LineConfig, ZoneConfig};
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::event::Object;
pub use linewatch_engine::{EngineKind, LoadedModel, LoadedModels, check_rules, classes_in};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The most frames that a camera keeps for trying a new model.
pub const KEPT_FRAMES: usize = 16;

/// From the agent. The worker exits when its standard input closes.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The first request, sent once.
    Start { models: Models, cache_dir: PathBuf },
    /// Loads models beside those that serve, and lets go of any that an earlier one loaded. It is always answered.
    Stage(Staging),
    /// Runs the staged models beside those that serve, until they take over or others are staged.
    Shadow(ShadowOrder),
    /// Keeps a copy of the camera's last analysed frame for [`Self::Shadow`], among its last [`KEPT_FRAMES`].
    KeepFrame(String),
    /// Lets go of those copies.
    ForgetFrames(String),
    /// [`Self::Cameras`], and between the same two batches the staged models take over.
    Swap(Vec<CameraSpec>),
    /// The whole set of cameras. Only those whose `capture` changed restart.
    Cameras(Vec<CameraSpec>),
    /// Stops or resumes a camera's analysis, leaving its pipeline running.
    Pause { camera: String, paused: bool },
    /// The most frames to analyse per second, over all cameras.
    Budget(Option<f64>),
    /// Asks for one of the camera's frames, no wider or higher than `max_side`. It is always answered.
    Picture {
        id: u64,
        camera: String,
        max_side: u32,
        /// Exactly this frame or nothing. `None` asks for the newest that was analysed.
        #[serde(default)]
        frame: Option<FrameId>,
        /// Asks for a second copy, with these drawn on it.
        #[serde(default)]
        marks: Option<Marks>,
    },
    /// The whole set of cameras that keep their coded video, each with how long. Send it before those cameras.
    KeepVideo(BTreeMap<String, Duration>),
    /// The whole set of views that cameras go on from when they are opened. Send it before those cameras.
    Views(BTreeMap<String, LearntView>),
    /// Cuts a clip from the video that is kept, and saves it. It is always answered.
    Clip(ClipOrder),
    /// The whole set of cameras whose events take snapshots. Send it before those cameras. Each keeps a few analysed
    /// frames until [`Self::Release`]; with no room left, a live one loses its oldest and an unpaced one waits.
    HoldFrames(BTreeSet<String>),
    /// No further picture will be asked of this frame, or of an earlier one of any camera. Send it for each result of
    /// a camera in [`Self::HoldFrames`], after any [`Self::Picture`] for that frame.
    Release(FrameId),
    /// Has the camera's first frame in this window analysed ahead of all others, whatever the camera's rate.
    Trigger { camera: String, window: Window },
}

/// The frames that can serve a trigger, by readings of [`monotonic_now`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// The earliest capture time.
    pub from: Duration,
    /// When the result is due.
    pub until: Duration,
}

/// Why a frame's detections are no ground for passing a part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    /// The frame shows nothing.
    Blind(PictureFault),
    /// A model gave numbers that are not finite, for this frame or another of its batch.
    NotFinite,
}

/// Tells a frame from every other in the same worker process. Results arrive in the order of their ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FrameId(pub u64);

/// What a marked snapshot shows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    /// The frame's detections as the rules had them. The worker's own include those that are masked or too weak.
    pub detections: Vec<Detection>,
    /// Whether they are all drawn, because no one object raised the event. Otherwise they give `objects` their shapes.
    pub shows_all: bool,
    /// What is wrong, in words.
    pub notes: Vec<String>,
    pub objects: Vec<Object>,
    pub zones: Vec<ZoneConfig>,
    pub lines: Vec<LineConfig>,
}

/// A clip, by readings of [`monotonic_now`] that are past.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClipOrder {
    pub camera: String,
    /// The file's name.
    pub name: String,
    pub from: Duration,
    /// When the frame of its first event was decoded. It has that frame, or is not saved.
    pub event_at: Duration,
    pub to: Duration,
    pub state_dir: PathBuf,
    /// The size that the folder of clips may have.
    pub max_bytes: u64,
}

/// The next set of models.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Staging {
    pub id: u64,
    pub fresh: Models,
    /// Those that go on as they are.
    pub kept: Vec<String>,
    pub cache_dir: PathBuf,
}

/// What staged models are tried on: these cameras' kept frames, and then a share of their live ones.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShadowOrder {
    /// That of the [`Staging`].
    pub id: u64,
    pub cameras: Vec<String>,
    /// The plans that come with the staged models, for the cameras whose settings change.
    pub stages: BTreeMap<String, Stages>,
    pub share: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compared {
    Frame(Box<ResultPair>),
    /// Only live frames follow.
    KeptFramesDone,
    /// Nothing follows.
    Failed(String),
}

/// What the serving and the staged models found in one frame.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ResultPair {
    pub camera: String,
    /// A kept frame has none. A live one's picture can be asked for until the next is compared.
    pub live: Option<FrameId>,
    pub old: FrameDetections,
    pub new: FrameDetections,
}

/// From the worker. Every `at` is a reading of [`monotonic_now`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// The models are serving.
    Ready(LoadedModels),
    /// Answers [`Request::Stage`] with its fresh models, or why one could not start.
    Staged { id: u64, outcome: Result<LoadedModels, String> },
    /// Follows [`Request::Shadow`], and has its `id`.
    Compared { id: u64, what: Compared },
    /// The worker cannot start, and exits.
    StartFailed { bad_input: bool, message: String },
    /// One frame's result; `at` is when it was decoded, and `captured_at`, which is never later, when it was taken.
    Detections {
        camera: Arc<str>,
        id: FrameId,
        at: Duration,
        captured_at: Duration,
        /// An unpaced camera's time in its recording, since `at` says nothing of how far its objects have moved.
        position: Option<Duration>,
        doubt: Option<Doubt>,
        frame: FrameDetections,
    },
    /// Comes just before the result of an inspected camera's frame, if that must not be judged.
    Flawed { id: FrameId, flaw: Flaw },
    /// The same for one that may show an earlier moment than its capture time. A trigger waits for the next.
    Stale(FrameId),
    /// A camera's state, reason, picture alarm, size or `below_floor` changed. For a fault, `at` is when it began.
    Camera { at: Duration, health: CameraHealth },
    /// A camera has learnt its view, or that has changed notably.
    View { camera: String, view: LearntView },
    /// Sent twice a second once ready.
    Heartbeat(Heartbeat),
    /// Answers [`Request::Picture`], with nothing if the worker does not hold that frame.
    Picture { id: u64, picture: Option<Snapshot> },
    /// Answers [`Request::Clip`], with the cause if it was not saved.
    Clip { camera: String, outcome: Result<(), String> },
    /// The engine failed, and the worker exits.
    EngineFailed { message: String },
    /// The worker crashed. A camera is to blame if this is its [`linewatch_capture::thread_name`].
    Crashed { thread: String },
}

/// A picture that has looked frozen or blank `since` then, though perhaps not for long enough to be a fault.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Doubt {
    pub since: Duration,
    /// What it looks like.
    pub fault: PictureFault,
    /// Whether it is known to be frozen, and not a still scene.
    pub is_frozen: bool,
}

/// Evidence of progress. Totals count from the worker's start.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Heartbeat {
    pub at: Duration,
    /// Frames analysed.
    pub frames: u64,
    /// The passes of their cameras' models, of which a frame in tiles has several.
    pub passes: u64,
    /// Time spent on them.
    pub busy: Duration,
    /// How long the present batch has run. It grows without end when the engine hangs.
    pub batch_age: Option<Duration>,
    /// The passes per second that the engine can sustain, while that is what limits the cameras.
    pub overload_fps: Option<f64>,
    /// The passes per second that staged models ask for.
    pub shadow_fps: f64,
    /// Candidates whose score or box was not a number.
    pub non_finite: u64,
    /// Objects past the number that is classified in one frame.
    pub unclassified: u64,
    /// Pipelines that hang in their teardown. Only a new worker frees what they hold.
    pub stuck_pipelines: usize,
    /// The cameras that are to keep their video and give a kind of which no clip can be made, each with that kind.
    pub unusable_codecs: BTreeMap<String, String>,
    pub pipe: PipeCounts,
    /// For each inspected camera, how long a triggered frame may take to be analysed at the engine's present speed.
    pub trigger_latency: BTreeMap<String, Duration>,
    pub cameras: Vec<CameraHealth>,
}

/// What it has cost that the agent did not read the worker's messages in time.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct PipeCounts {
    /// How often the engine had to wait. The frames that this cost are in their cameras' `dropped`.
    pub stalls: u64,
    /// Messages for which there was no room. None is a result, and a camera's state is sent again.
    pub dropped: u64,
}

/// An upright JPEG and what was found in that very frame, in the source's pixels.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot {
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub jpeg: Vec<u8>,
    /// The marked copy, which is empty unless one was asked for.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub marked_jpeg: Vec<u8>,
    pub thumbnail: Thumbnail,
    pub id: FrameId,
    pub frame: FrameDetections,
}

/// The machine's monotonic clock, which reads the same in every process.
pub fn monotonic_now() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

/// One moment, as an `Instant` and as a reading of [`monotonic_now`].
static ORIGIN: LazyLock<(Instant, Duration)> = LazyLock::new(|| (Instant::now(), monotonic_now()));

/// An `Instant` as a reading of [`monotonic_now`].
pub(crate) fn monotonic(instant: Instant) -> Duration {
    let (origin, reading) = *ORIGIN;
    (reading + instant.saturating_duration_since(origin)).saturating_sub(origin.saturating_duration_since(instant))
}

/// Undoes [`monotonic`].
pub(crate) fn instant(at: Duration) -> Instant {
    let (origin, reading) = *ORIGIN;
    origin + at.saturating_sub(reading) - reading.saturating_sub(at)
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
}
