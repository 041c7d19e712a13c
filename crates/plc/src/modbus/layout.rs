//! What each kind of block holds, and at which offset. PLC programs depend on these, so a released one never changes.

use linewatch_core::config::modbus::{ValueConfig, ValueKind};

use self::Format::{Bit, F32, U16, U32};

/// The registers of the node's own block, which begins at address 0.
pub const NODE_REGISTERS: u16 = 100;
/// The registers of an inspection's block.
pub const INSPECTION_REGISTERS: u16 = 30;
/// The registers of a camera's, rule's or alarm's block.
pub const SMALL_REGISTERS: u16 = 20;
/// Where the bits of [`NODE_ALARMS`] begin.
const FIRST_ALARM: u16 = 50;

/// How a value lies in registers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// One register that is 0 or 1. It is also the coil of that address.
    Bit,
    /// One register.
    U16,
    /// One register, with a sign.
    I16,
    /// Two registers. A total wraps.
    U32,
    /// Two registers, with a sign.
    I32,
    /// Two registers. A reading that cannot be had is NaN.
    F32,
    /// One register: a word's place in this list, counted from 1, or 0 for any other.
    Choice(&'static [&'static str]),
    /// This many registers of two characters each.
    Text(u16),
}

impl Format {
    /// How many registers it takes.
    pub fn registers(self) -> u16 {
        match self {
            Self::Bit | Self::U16 | Self::I16 | Self::Choice(_) => 1,
            Self::U32 | Self::I32 | Self::F32 => 2,
            Self::Text(registers) => registers,
        }
    }

    /// Its name in the printed map.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bit => "bit",
            Self::U16 | Self::Choice(_) => "u16",
            Self::I16 => "i16",
            Self::U32 => "u32",
            Self::I32 => "i32",
            Self::F32 => "f32",
            Self::Text(_) => "text",
        }
    }
}

/// Where a field's value comes from.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Source {
    /// The tag of this name, of the block's owner.
    Tag(&'static str),
    /// Whether the block's counts may be falling behind.
    Stale,
    /// Whether the alarm of this name is raised.
    Alarm(String),
    Signal(Signal),
    Written(Written),
}

/// What is worked out at the moment of a read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Signal {
    Heartbeat,
    PlcAlive,
    Ready,
    NotReadyCause,
    TriggerAcknowledged,
    ResultValid,
    Pass,
    Result,
    Cause,
    Part,
    ResultNumber,
    Latency,
    Overrun,
    Lost,
}

/// What the PLC writes.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Written {
    Heartbeat,
    LineRunning,
    Part,
    Trigger,
    Acknowledge,
    Value(ValueConfig),
}

/// One value in a block.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    /// From the block's address.
    pub offset: u16,
    /// Its name within the block.
    pub name: String,
    /// How it lies in registers.
    pub format: Format,
    /// What it means, with its unit or codes.
    pub meaning: String,
    pub(super) source: Source,
}

impl Field {
    /// Whether a client may write it.
    pub fn is_writable(&self) -> bool {
        matches!(self.source, Source::Written(_))
    }

    /// Its place among the block's registers.
    pub(super) fn span(&self) -> std::ops::Range<usize> {
        usize::from(self.offset)..usize::from(self.offset + self.format.registers())
    }
}

/// The node's alarms, in the order of their bits. A new one goes last.
pub(super) const NODE_ALARMS: &[&str] = &[
    "configuration",
    "cpu_fallback",
    "vision_worker",
    "camera_set_aside",
    "snapshots",
    "last_good",
    "outbox",
    "http",
    "mqtt",
    "backlog",
    "certificate",
    "inference_stopped",
    "watchdog",
    "degraded",
    "modbus",
    "io",
    "inspection_not_ready",
    "clips",
    "history",
    "collect",
    "rollout",
];

const GOVERNOR_STATES: Format = Format::Choice(&["normal", "capped", "shedding", "stopped"]);
const CAMERA_STATES: Format = Format::Choice(&["streaming", "connecting", "reconnecting", "paused", "set_aside"]);
const ALARM_STATES: Format = Format::Choice(&["clear", "raised", "unknown", "suppressed"]);
const PICTURE_STATES: Format = Format::Choice(&["ok", "frozen", "black", "covered"]);

fn field(offset: u16, name: &str, format: Format, source: Source, meaning: &str) -> Field {
    let mut meaning = meaning.to_owned();
    if let Format::Choice(words) = format {
        let codes: Vec<_> = (1..).zip(words).map(|(code, word): (u16, _)| format!("{code} {word}")).collect();
        meaning = format!("{meaning}: {}", codes.join(", "));
    }
    Field { offset, name: name.into(), format, meaning, source }
}

fn tag(offset: u16, name: &str, format: Format, tag: &'static str, meaning: &str) -> Field {
    field(offset, name, format, Source::Tag(tag), meaning)
}

fn signal(offset: u16, name: &str, format: Format, signal: Signal, meaning: &str) -> Field {
    field(offset, name, format, Source::Signal(signal), meaning)
}

fn written(offset: u16, name: &str, format: Format, written: Written, meaning: &str) -> Field {
    field(offset, name, format, Source::Written(written), meaning)
}

fn heartbeat(offset: u16) -> Field {
    signal(offset, "heartbeat", U16, Signal::Heartbeat, "Rises four times a second while the node works, and wraps")
}

fn plc_heartbeat(offset: u16) -> Field {
    written(offset, "plc_heartbeat", U16, Written::Heartbeat, "The PLC keeps changing it")
}

fn stale() -> Field {
    field(0, "stale", Bit, Source::Stale, "The camera cannot see properly, so the counts may be falling behind")
}

pub(super) fn node(has_plc_heartbeat: bool, has_line_running: bool) -> Vec<Field> {
    let mut fields = vec![
        heartbeat(0),
        tag(1, "model_ready", Bit, "Model/Ready", "The model is serving"),
        tag(2, "alarms", U16, "Alarms", "How many alarms are raised"),
        tag(3, "cameras_down", U16, "Cameras Down", "Cameras that give no frames"),
        tag(4, "temperature", F32, "Board/Temperature", "The hottest zone, in degrees Celsius"),
        tag(6, "power", F32, "Board/Power", "The board's power, in watts"),
        tag(8, "throttled", Bit, "Board/Throttled", "The firmware is throttling"),
        tag(9, "governor", GOVERNOR_STATES, "Governor/State", "How far the governor has gone"),
        tag(10, "outbox", U32, "Outbox/Depth", "Events that the broker has yet to accept"),
        tag(12, "uptime", U32, "Uptime", "Seconds since the service started"),
    ];
    if has_plc_heartbeat {
        fields.push(signal(14, "plc_alive", Bit, Signal::PlcAlive, "The PLC's heartbeat is coming"));
        fields.push(plc_heartbeat(20));
    }
    if has_line_running {
        fields.push(written(21, "line_running", Bit, Written::LineRunning, "0 during a planned stop"));
    }
    fields
        .extend((FIRST_ALARM..).zip(NODE_ALARMS).map(|(offset, &name)| alarm(offset, &format!("alarm_{name}"), name)));
    fields
}

fn alarm(offset: u16, name: &str, key: &str) -> Field {
    field(offset, name, Bit, Source::Alarm(key.into()), "The alarm is raised")
}

/// `key` is the alarm's in `health.alarms`.
pub(super) fn process_alarm(key: &str) -> Vec<Field> {
    vec![alarm(0, "raised", key), tag(1, "state", ALARM_STATES, "State", "What is known of its condition now")]
}

pub(super) fn camera() -> Vec<Field> {
    vec![
        tag(0, "state", CAMERA_STATES, "State", "What the camera is doing"),
        tag(1, "picture", PICTURE_STATES, "Picture", "What its picture is like"),
        tag(2, "fps", F32, "Frame Rate", "Frames analysed a second"),
        tag(4, "below_floor", Bit, "Below Floor", "It is under its lowest rate"),
    ]
}

pub(super) fn zone() -> Vec<Field> {
    vec![
        stale(),
        tag(1, "occupancy", U16, "Occupancy", "Objects in the zone now"),
        tag(2, "entered", U32, "Entered", "Objects that entered"),
        tag(4, "left", U32, "Left", "Objects that left"),
        tag(6, "per_minute", F32, "Per Minute", "Entries in the last minute"),
        tag(8, "hour_entered", U32, "Hour/Entered", "Entries in this hour"),
        tag(12, "shift_entered", U32, "Shift/Entered", "Entries in this shift"),
    ]
}

pub(super) fn line() -> Vec<Field> {
    vec![
        stale(),
        tag(2, "forward", U32, "Forward", "Forward crossings"),
        tag(4, "backward", U32, "Backward", "Backward crossings"),
        tag(6, "per_minute", F32, "Per Minute", "Crossings in the last minute"),
        tag(8, "hour_forward", U32, "Hour/Forward", "Forward crossings in this hour"),
        tag(10, "hour_backward", U32, "Hour/Backward", "Backward crossings in this hour"),
        tag(12, "shift_forward", U32, "Shift/Forward", "Forward crossings in this shift"),
        tag(14, "shift_backward", U32, "Shift/Backward", "Backward crossings in this shift"),
    ]
}

/// What a PLC does with an inspection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Involvement {
    Watches,
    Collects,
    Triggers,
}

/// All that a PLC reads is in offsets 0 to 19, and all that it writes follows, so that a scan takes two requests.
pub(super) fn inspection(plc: Involvement, has_plc_heartbeat: bool) -> Vec<Field> {
    let mut fields = vec![
        signal(
            0,
            "ready",
            Bit,
            Signal::Ready,
            "A part can be judged by its deadline, and there is room for its result",
        ),
        signal(12, "not_ready_cause", U16, Signal::NotReadyCause, "The code of what keeps it from being ready"),
        heartbeat(13),
        tag(14, "passed", U32, "Pass", "Parts that passed"),
        tag(16, "failed", U32, "Fail", "Parts that failed"),
        tag(18, "no_result", U32, "No Result", "Parts that could not be judged"),
    ];
    if plc >= Involvement::Collects {
        fields.extend([
            signal(
                2,
                "result_valid",
                Bit,
                Signal::ResultValid,
                "The next five fields hold a result, and are 0 otherwise",
            ),
            signal(3, "pass", Bit, Signal::Pass, "The part has passed"),
            signal(4, "result", U16, Signal::Result, "1 pass, 2 fail, 3 no_result"),
            signal(5, "cause", U16, Signal::Cause, "The code of why it did not pass"),
            signal(6, "result_part", U32, Signal::Part, "The number of the part that was judged"),
            signal(8, "latency_ms", U16, Signal::Latency, "From its trigger to its result"),
            signal(9, "result_number", U16, Signal::ResultNumber, "Rises with each result that is shown, and wraps"),
            signal(10, "overrun", Bit, Signal::Overrun, "A result was lost since the queue was last empty"),
            signal(11, "lost", U16, Signal::Lost, "Results lost so far"),
            written(23, "result_ack", Bit, Written::Acknowledge, "1 once the result is read, until result_valid is 0"),
        ]);
        fields.extend(has_plc_heartbeat.then(|| plc_heartbeat(24)));
    }
    if plc == Involvement::Triggers {
        fields.extend([
            signal(1, "trigger_ack", Bit, Signal::TriggerAcknowledged, "The trigger has been taken"),
            written(20, "part", U32, Written::Part, "The part's number, written with the trigger or before it"),
            written(22, "trigger", Bit, Written::Trigger, "1 when a part is there, until trigger_ack is 1"),
        ]);
    }
    fields.sort_by_key(|field| field.offset);
    fields
}

pub(super) fn value(config: &ValueConfig) -> Field {
    let format = match config.kind {
        ValueKind::U16 => U16,
        ValueKind::I16 => Format::I16,
        ValueKind::U32 => U32,
        ValueKind::I32 => Format::I32,
        ValueKind::F32 => F32,
        ValueKind::Text => Format::Text(config.registers()),
    };
    let scale = config.decimals.map(|decimals| format!(", divided by {}", 10_u32.pow(decimals.into())));
    let meaning = format!("Becomes part of the context{}", scale.unwrap_or_default());
    written(0, "value", format, Written::Value(config.clone()), &meaning)
}
