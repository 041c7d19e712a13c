//! What the agent and the watchdog say to each other, and the governor's vocabulary.
//!
//! The agent connects to [`SOCKET_PATH`] and writes one [`WatchdogRequest`] as a line of JSON. The watchdog answers with one
//! [`WatchdogReply`] and closes the connection. The watchdog runs as root and believes none of it beyond its own ceilings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::board::Board;
use crate::config::power::PowerConfig;
use crate::time::Timestamp;

/// The watchdog's socket, relative to the root of the file system.
pub const SOCKET_PATH: &str = "run/linewatch-watchdog/socket";
/// The longest request, with its newline.
pub const MAX_REQUEST_BYTES: usize = 8192;

/// Everything that the agent can ask of the watchdog.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum WatchdogRequest {
    /// Reports progress, and is answered with [`WatchdogReply::Report`].
    Heartbeat(Heartbeat),
    /// Asks for [`WatchdogReply::Report`] and changes nothing.
    Status,
    /// Selects an nvpmodel mode.
    SetPowerMode {
        /// Its name in `nvpmodel.conf`.
        name: String,
    },
    /// Reboots the board on an operator's command.
    Reboot,
}

/// The watchdog's answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WatchdogReply {
    /// The board and the governor now.
    Report(Box<WatchdogReport>),
    /// The request was carried out, as described.
    Done(String),
    /// It was not, for this reason.
    Refused(String),
}

/// The former name of [`WatchdogRequest`].
#[deprecated(note = "use `WatchdogRequest`")]
pub type Request = WatchdogRequest;

/// The former name of [`WatchdogReply`].
#[deprecated(note = "use `WatchdogReply`")]
pub type Reply = WatchdogReply;

/// The former name of [`WatchdogReport`].
#[deprecated(note = "use `WatchdogReport`")]
pub type Report = WatchdogReport;

/// The agent's evidence of progress.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heartbeat {
    /// The agent's power budget, which is clamped to the watchdog's.
    pub budget_w: Option<f64>,
    /// The agent's temperature limit, which is clamped likewise.
    pub max_temp_c: Option<f64>,
    /// The work wanted and done.
    pub load: Load,
    /// How inference is doing.
    pub inference: Inference,
    /// The CSI sensors that deliver frames, one bit for each sensor id.
    pub csi_streaming: u32,
    /// The configured CSI sensors that do not.
    pub csi_stalled: u32,
    /// The number of the last [`Notice`] received, which the watchdog may now forget.
    pub received: u64,
}

/// Frames a second, summed over the cameras.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    /// What the streaming cameras would have inferred if nothing held them back.
    pub wanted_fps: f64,
    /// The part of that which belongs to the top priority, or to other cameras' floors.
    pub essential_fps: f64,
    /// What was inferred.
    pub achieved_fps: f64,
}

/// How inference is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inference {
    /// There is nothing to infer, or nothing that a restart would mend.
    #[default]
    Idle,
    /// Results are arriving.
    Working,
    /// Results are due and have not come.
    Stalled,
}

/// The watchdog's view.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WatchdogReport {
    /// The latest readings.
    pub board: Board,
    /// What the governor makes of them.
    pub status: PowerStatus,
    /// What has happened since [`Heartbeat::received`], oldest first.
    pub notices: Vec<Notice>,
    /// Set once when recovery wants the vision worker replaced, with the reason.
    pub restart_worker: Option<String>,
}

/// An event that waits in the watchdog until the agent has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// Rises by one for each, across restarts.
    pub number: u64,
    /// When it happened.
    pub time: Timestamp,
    /// What happened.
    pub event: PowerEvent,
}

/// The governor's part of health.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PowerStatus {
    /// Whether the watchdog governs. Without it the agent does, by frame rate alone.
    pub watchdog: bool,
    /// How far the governor has gone.
    pub state: PowerState,
    /// What drove it there.
    pub cause: Option<PowerCause>,
    /// The power budget in force.
    pub budget_w: Option<f64>,
    /// The temperature limit in force.
    pub max_temp_c: Option<f64>,
    /// The frames a second that all cameras together may have inferred, with a frame in tiles counted for each of its
    /// passes. Absent when there is no limit.
    pub load_budget_fps: Option<f64>,
    /// Set when recovery has nothing left to try, with the fault.
    pub degraded: Option<String>,
    /// Events lost because nothing collected them in time.
    pub events_dropped: u64,
}

/// How far the governor has gone, in the order in which it goes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PowerState {
    /// No limit is near.
    #[default]
    Normal,
    /// A limit holds the clocks down, and no frames are shed.
    Capped,
    /// Cameras are slowed, lowest priority first.
    Shedding,
    /// Inference is stopped.
    Stopped,
}

/// Why the governor holds back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PowerCause {
    /// The temperature is at its limit or heading there.
    Temperature,
    /// The draw is at its budget.
    PowerBudget,
    /// The board counted over-current events.
    Overcurrent,
    /// A sensor stopped answering, so the worst is assumed.
    StaleSensor,
}

/// One rung of the recovery ladder. The vision worker rebuilds a camera's pipeline before any of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RecoveryStep {
    /// Restart `nvargus-daemon`.
    RestartArgus,
    /// Replace the vision worker.
    RestartWorker,
    /// Restart the agent's service.
    RestartService,
    /// Reboot the board.
    Reboot,
    /// Nothing is left to try: keep running and reporting.
    Degraded,
    /// The fault has gone.
    Recovered,
}

/// Something that the governor or recovery did or found. `reason` is a sentence for people.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields repeat those of PowerStatus")]
pub enum PowerEvent {
    /// The governor changed state.
    PowerState { state: PowerState, cause: Option<PowerCause>, reason: String },
    /// A power mode was asked for.
    PowerMode { mode: String, applied: bool, reason: String },
    /// Recovery took a step.
    Recovery { step: RecoveryStep, reason: String },
    /// The board, the watchdog or the agent started again.
    Restarted { what: String, reason: String },
    /// A sensor or a control does not work.
    BoardFault { reason: String },
}

impl PowerEvent {
    /// The `kind` under which it is published.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::PowerState { .. } => "power_state",
            Self::PowerMode { .. } => "power_mode",
            Self::Recovery { .. } => "recovery",
            Self::Restarted { .. } => "restarted",
            Self::BoardFault { .. } => "board_fault",
        }
    }

    /// What happened and why, in words.
    pub fn reason(&self) -> &str {
        let (Self::PowerState { reason, .. }
        | Self::PowerMode { reason, .. }
        | Self::Recovery { reason, .. }
        | Self::Restarted { reason, .. }
        | Self::BoardFault { reason }) = self;
        reason
    }
}

/// What a board can do, as far as the governor needs to know.
#[derive(Debug, Clone, PartialEq)]
pub struct Envelope {
    /// The draw with nothing to do.
    pub idle_w: f64,
    /// The draw at full load and full clocks.
    pub full_w: f64,
    /// Where the kernel or the firmware starts to throttle.
    pub throttle_c: f64,
    /// The temperature limit when none is configured.
    pub default_max_temp_c: f64,
    /// The GPU clocks that may be set as a cap, rising. Empty where clocks are left alone.
    pub gpu_steps_hz: Vec<u64>,
}

impl Envelope {
    /// The lowest temperature limit that is accepted.
    pub const LOWEST_LIMIT_C: f64 = 40.0;

    /// Refuses limits that this board cannot hold, with the key at fault and the usable range.
    pub fn check(&self, config: &PowerConfig) -> Result<(), (&'static str, String)> {
        config.validate()?;
        if let Some(watts) = config.budget_w.filter(|watts| *watts < self.idle_w) {
            let idle = self.idle_w;
            let full = self.full_w;
            return Err((
                "budget_w",
                format!("budget_w = {watts} is under this board's idle power: use {idle:.1} to {full:.1} W"),
            ));
        }
        if let Some(limit) = config.max_temp_c.filter(|limit| *limit > self.throttle_c) {
            let lowest = Self::LOWEST_LIMIT_C;
            let throttle = self.throttle_c;
            let cause =
                format!("max_temp_c = {limit} is above this board's throttle point: use {lowest} to {throttle} °C");
            return Err(("max_temp_c", cause));
        }
        Ok(())
    }
}

/// Ceilings for the clocks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Caps {
    /// One of [`Envelope::gpu_steps_hz`].
    pub gpu_hz: u64,
    /// The share of the power mode's CPU clock.
    pub cpu_share: f64,
    /// The share of the power mode's memory clock.
    pub memory_share: f64,
}
