//! Every tag, in one table for each kind of owner.
//!
//! A row gives the tag's name, its Prometheus name and its description. It goes to Sparkplug and `/metrics`. With
//! `.summary(..)` it also goes to Home Assistant, and with `.diagnostic()` only to `/metrics`.

use super::{Kind, Level, Row, Sensor, Tag, Unit, Value};
use crate::alarm::{AlarmHealth, AlarmState};
use crate::board::{Usage, Zone};
use crate::camera::CameraHealth;
use crate::counts::{InspectionCount, LineCount, ZoneCount};
use crate::health::Health;
use crate::inspection::InspectionHealth;
use crate::period::Tallies;
use crate::power::PowerState;

pub(super) static NODE: &[Row<Health>] = &[
    property("Properties/Version", "version", "The program's version")
        .read(|health| Value::text(health.version.as_str())),
    property("Properties/Module", "module", "The Jetson module or the GPU")
        .read(|health| Value::text(health.board.module.as_deref())),
    property("Board/Power Mode", "power_mode", "The nvpmodel mode")
        .read(|health| Value::text(health.board.power_mode.as_deref())),
    property("Properties/Engine", "engine", "The engine that runs the model")
        .diagnostic()
        .read(|health| Value::text(health.vision.engine.as_deref())),
    property("Properties/Model", "model", "The model's file name")
        .read(|health| Value::text(health.vision.model.as_str())),
    gauge("Configuration Revision", "config_revision", "The number of the configuration's revision")
        .diagnostic()
        .read(|health| Value::integer(health.config.as_ref().map_or(0, |config| config.revision))),
    state("Alarms", "alarm", "Each alarm that is raised")
        .read(|health| Value::Names(health.alarms.keys().map(String::as_str).collect())),
    gauge("Cameras Down", "cameras_down", "Cameras that give no frames")
        .read(|health| Value::integer(health.cameras.iter().filter(|camera| !camera.state.is_up()).count() as u64)),
    gauge("Uptime", "uptime_seconds", "Time since the service started")
        .unit(Unit::Seconds)
        .diagnostic()
        .read(|health| Value::integer(health.uptime_s)),
    gauge("Clock Synchronised", "clock_synchronised", "Whether the clock is synchronised")
        .diagnostic()
        .read(|health| Value::flag(health.clock_synchronised)),
    // The board.
    gauge("Board/Temperature", "temperature_celsius", "The temperature of the hottest zone")
        .unit(Unit::Celsius)
        .summary("temperature", "board.temperature_c")
        .read(|health| Value::number(health.board.temperature_c)),
    gauge("Board/Power", "power_watts", "The board's power")
        .unit(Unit::Watts)
        .summary("power", "board.power_w")
        .read(|health| Value::number(health.board.power_w)),
    gauge("Board/Throttled", "throttled", "Whether the firmware is throttling")
        .read(|health| Value::flag(health.board.throttled)),
    gauge("Board/GPU Load", "gpu_load_ratio", "The GPU's load")
        .unit(Unit::Percent)
        .read(|health| Value::number(health.board.gpu_load_percent)),
    gauge("Board/GPU Clock", "gpu_clock_hertz", "The GPU's clock")
        .unit(Unit::Hertz)
        .diagnostic()
        .read(|health| Value::number(health.board.gpu_clock.mhz.map(|mhz| mhz * 1e6))),
    gauge("Board/Frame Energy", "frame_energy_joules", "The energy of one frame")
        .unit(Unit::Joules)
        .diagnostic()
        .read(|health| Value::number(health.board.joules_per_frame)),
    gauge("Board/Memory Used", "memory_used_ratio", "The share of the memory that is in use")
        .diagnostic()
        .read(|health| Value::number(health.board.memory.map(used_share))),
    gauge("Board/Disk Used", "disk_used_ratio", "The share of the disk that is in use")
        .diagnostic()
        .read(|health| Value::number(health.board.disk.map(used_share))),
    // The governor.
    state("Governor/State", "governor_state", "How far the governor has gone")
        .read(|health| Value::variant(health.power.state)),
    gauge("Governor/Shedding", "shedding", "Whether the governor holds frames back")
        .diagnostic()
        .read(|health| Value::flag(matches!(health.power.state, PowerState::Shedding | PowerState::Stopped))),
    gauge("Governor/Temperature Limit", "temperature_limit_celsius", "The governor's temperature limit")
        .unit(Unit::Celsius)
        .diagnostic()
        .read(|health| Value::number(health.power.max_temp_c)),
    gauge("Governor/Power Budget", "power_budget_watts", "The governor's power budget")
        .unit(Unit::Watts)
        .diagnostic()
        .read(|health| Value::number(health.power.budget_w)),
    // The vision worker.
    gauge("Model/Ready", "model_ready", "Whether the model is serving")
        .diagnostic()
        .read(|health| Value::flag(health.vision.ready)),
    gauge("Model/Latency", "latency_p99_seconds", "From a decoded frame to its detections")
        .unit(Unit::Seconds)
        .diagnostic()
        .read(|health| Value::number(health.vision.latency_p99_ms.map(|ms| f64::from(ms) / 1e3))),
    counter("Model/Worker Restarts", "worker_restarts", "Vision workers replaced after a fault")
        .diagnostic()
        .read(|health| Value::integer(health.vision.restarts)),
    // What the agent has dropped.
    counter("Dropped/Tracks", "dropped_tracks", "Objects that were not followed")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.tracks)),
    counter("Dropped/Snapshots", "dropped_snapshots", "Snapshots that were not saved")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.snapshots)),
    counter("Dropped/Clips", "dropped_clips", "Clips that were not saved")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.clips)),
    counter("Dropped/Requests", "dropped_requests", "Messages that found the agent's queue full")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.requests)),
    counter("Dropped/Worker Lines", "dropped_worker_lines", "Unreadable lines from the vision worker")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.worker_lines)),
    counter("Dropped/Modbus Requests", "dropped_modbus_requests", "Modbus requests that got an exception")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.modbus_requests)),
    counter("Dropped/Modbus Connections", "dropped_modbus_connections", "Modbus connections refused or closed")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.modbus_connections)),
    counter("Dropped/PLC Results", "dropped_plc_results", "Results that a PLC never had")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.plc_results)),
    counter("Dropped/Pulses", "dropped_pulses", "Pulses that an output missed")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.pulses)),
    counter("Dropped/Bounces", "dropped_bounces", "Edges of inputs taken for bounces")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.bounces)),
    counter("Dropped/Log Lines", "dropped_log_lines", "Lines left out of the log")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.log_lines)),
    counter("Dropped/Page Events", "dropped_page_events", "Events missing from the page's list")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.page_events)),
    counter("Dropped/Connections", "dropped_connections", "Connections to the page closed to make room")
        .diagnostic()
        .read(|health| Value::integer(health.dropped.connections)),
    // Delivery.
    gauge("Outbox/Depth", "outbox_events", "Events that the broker has yet to accept")
        .summary("backlog", "outbox.depth")
        .read(|health| Value::integer(health.outbox.depth)),
    gauge("Outbox/Oldest Age", "outbox_oldest_age_seconds", "The age of the oldest waiting event")
        .unit(Unit::Seconds)
        .diagnostic()
        .read(|health| Value::number(health.outbox.oldest_age_s.unwrap_or(0.0))),
    counter("Outbox/Dropped", "outbox_dropped_events", "Events that the broker never had")
        .read(|health| Value::integer(health.outbox.dropped)),
    gauge("MQTT/Connected", "mqtt_connected", "Whether the broker is connected")
        .diagnostic()
        .read(|health| Value::flag(health.mqtt.as_ref().map(|mqtt| mqtt.connected))),
    counter("MQTT/Connections", "mqtt_connections", "Connections made to the broker")
        .diagnostic()
        .read(|health| Value::integer(health.mqtt.as_ref().map(|mqtt| mqtt.connections))),
    counter("MQTT/Dropped", "mqtt_dropped_messages", "Live messages dropped")
        .diagnostic()
        .read(|health| Value::integer(health.mqtt.as_ref().map(|mqtt| mqtt.dropped_live))),
    counter("MQTT/Dropped Commands", "mqtt_dropped_commands", "Commands dropped unanswered")
        .diagnostic()
        .read(|health| Value::integer(health.mqtt.as_ref().map(|mqtt| mqtt.dropped_commands))),
    counter("MQTT/Skipped States", "mqtt_skipped_states", "Health and counts messages replaced before they were sent")
        .diagnostic()
        .read(|health| Value::integer(health.mqtt.as_ref().map(|mqtt| mqtt.skipped_states))),
    counter("MQTT/Replaced Events", "mqtt_replaced_events", "Events that the broker would not take whole")
        .diagnostic()
        .read(|health| Value::integer(health.mqtt.as_ref().map(|mqtt| mqtt.replaced_events))),
    gauge("MQTT/Certificate Expiry", "certificate_expiry_timestamp_seconds", "When the first certificate expires")
        .unit(Unit::Seconds)
        .diagnostic()
        .read(|health| {
            let expiry = health.mqtt.as_ref().and_then(|mqtt| mqtt.certificate_expires);
            Value::number(expiry.map(|time| time.unix_ms() as f64 / 1e3))
        }),
];

pub(super) static THERMAL_ZONE: &[Row<Zone>] =
    &[gauge("Temperature", "zone_temperature_celsius", "The temperature of each thermal zone")
        .unit(Unit::Celsius)
        .diagnostic()
        .read(|zone| Value::number(zone.temperature_c))];

pub(super) static CAMERA: &[Row<CameraHealth>] = &[
    state("State", "camera_state", "What the camera is doing")
        .summary("state", "state")
        .read(|camera| Value::variant(camera.state)),
    state("Picture", "camera_picture", "Whether the picture is ok, frozen, black, covered, blurred or moved")
        .read(|camera| camera.picture.map_or(Value::text("ok"), Value::variant)),
    gauge("Frame Rate", "camera_fps", "Frames analysed a second")
        .unit(Unit::FramesPerSecond)
        .read(|camera| Value::number(camera.fps)),
    gauge("Up", "camera_up", "Whether the camera is streaming or paused")
        .diagnostic()
        .read(|camera| Value::flag(camera.state.is_up())),
    gauge("Picture Fault", "camera_picture_fault", "Whether the picture is frozen, black, covered, blurred or moved")
        .diagnostic()
        .read(|camera| Value::flag(camera.picture.is_some())),
    gauge("Below Floor", "camera_below_floor", "Whether the camera is under its lowest rate")
        .diagnostic()
        .read(|camera| Value::flag(camera.below_floor)),
    gauge("Planned Stop", "camera_planned_stop", "Whether the camera's line is not meant to be running")
        .diagnostic()
        .read(|camera| Value::flag(camera.planned_stop)),
    counter("Frames", "camera_frames", "Frames analysed").diagnostic().read(|camera| Value::integer(camera.frames)),
    counter("Dropped Frames", "camera_dropped_frames", "Frames dropped")
        .diagnostic()
        .read(|camera| Value::integer(camera.dropped)),
    counter("Reconnects", "camera_reconnects", "Reconnections")
        .diagnostic()
        .read(|camera| Value::integer(camera.reconnects)),
    gauge("Needed Frame Rate", "camera_needed_fps", "The lowest rate at which the camera's rules stay right")
        .unit(Unit::FramesPerSecond)
        .diagnostic()
        .read(|camera| Value::number(camera.needed_fps)),
];

pub(super) static ALARM: &[Row<AlarmHealth>] = &[
    state("State", "process_alarm_state", "Whether the alarm is clear, raised, unknown or suppressed")
        .summary("alarm", "state")
        .read(|alarm| Value::variant(alarm.state)),
    gauge("Raised", "process_alarm_raised", "Whether the alarm is raised, if that is known")
        .read(|alarm| Value::flag((alarm.state != AlarmState::Unknown).then_some(alarm.state == AlarmState::Raised))),
];

pub(super) static ZONE: &[Row<ZoneCount>] = &[
    counter("Entered", "zone_entries", "Objects that entered the zone")
        .summary("entered", "entered")
        .read(|count| Value::integer(count.entered)),
    counter("Left", "zone_exits", "Objects that left the zone")
        .summary("left", "left")
        .read(|count| Value::integer(count.left)),
    gauge("Occupancy", "zone_occupancy", "Objects in the zone now")
        .summary("occupancy", "occupancy")
        .read(|count| Value::integer(count.occupancy)),
];

pub(super) static LINE: &[Row<LineCount>] = &[
    counter("Forward", "line_crossings", "Objects that crossed the line")
        .metric_label("direction", "forward")
        .summary("forward", "forward")
        .read(|count| Value::integer(count.forward)),
    counter("Backward", "line_crossings", "Objects that crossed the line")
        .metric_label("direction", "backward")
        .summary("backward", "backward")
        .read(|count| Value::integer(count.backward)),
];

pub(super) static INSPECTION: &[Row<InspectionCount>] = &[
    counter("Pass", "inspections", "Parts that were inspected")
        .metric_label("result", "pass")
        .summary("pass", "pass")
        .read(|count| Value::integer(count.pass)),
    counter("Fail", "inspections", "Parts that were inspected")
        .metric_label("result", "fail")
        .summary("fail", "fail")
        .read(|count| Value::integer(count.fail)),
    counter("No Result", "inspections", "Parts that were inspected")
        .metric_label("result", "no_result")
        .summary("no result", "no_result")
        .read(|count| Value::integer(count.no_result)),
];

pub(super) static INSPECTION_HEALTH: &[Row<InspectionHealth>] =
    &[gauge("Ready", "inspection_ready", "Whether the inspection can judge a part by its deadline")
        .read(|inspection| Value::flag(inspection.ready))];

pub(super) static ZONE_RECENT: RecentRows = RecentRows {
    rate: &[gauge("Per Minute", "zone_entries_per_minute", "Objects that entered the zone in the last minute")
        .read(|rate| Value::number(*rate))],
    hour: &[gauge("Hour/Entered", "zone_hour_entries", "Objects that entered the zone in this hour")
        .read(|tallies| tally(tallies, "entered"))],
    shift: &[gauge("Shift/Entered", "zone_shift_entries", "Objects that entered the zone in this shift")
        .read(|tallies| tally(tallies, "entered"))],
};

pub(super) static LINE_RECENT: RecentRows = RecentRows {
    rate: &[gauge("Per Minute", "line_crossings_per_minute", "Objects that crossed the line in the last minute")
        .read(|rate| Value::number(*rate))],
    hour: &[
        gauge("Hour/Forward", "line_hour_crossings", "Objects that crossed the line in this hour")
            .metric_label("direction", "forward")
            .read(|tallies| tally(tallies, "forward")),
        gauge("Hour/Backward", "line_hour_crossings", "Objects that crossed the line in this hour")
            .metric_label("direction", "backward")
            .read(|tallies| tally(tallies, "backward")),
    ],
    shift: &[
        gauge("Shift/Forward", "line_shift_crossings", "Objects that crossed the line in this shift")
            .metric_label("direction", "forward")
            .read(|tallies| tally(tallies, "forward")),
        gauge("Shift/Backward", "line_shift_crossings", "Objects that crossed the line in this shift")
            .metric_label("direction", "backward")
            .read(|tallies| tally(tallies, "backward")),
    ],
};

/// A rule's rate, and its totals in the running periods.
pub(super) struct RecentRows {
    pub rate: &'static [Row<Option<f64>>],
    pub hour: &'static [Row<Tallies>],
    pub shift: &'static [Row<Tallies>],
}

fn tally(tallies: &Tallies, name: &str) -> Value<'static> {
    Value::integer(tallies.get(name).copied())
}

fn used_share(usage: Usage) -> f64 {
    usage.used_bytes as f64 / usage.total_bytes as f64
}

const fn gauge(name: &'static str, metric: &'static str, description: &'static str) -> Tag {
    Tag {
        name,
        metric,
        metric_label: None,
        description,
        kind: Kind::Gauge,
        unit: None,
        level: Level::Operation,
        sensor: None,
    }
}

const fn counter(name: &'static str, metric: &'static str, description: &'static str) -> Tag {
    Tag { kind: Kind::Counter, ..gauge(name, metric, description) }
}

const fn state(name: &'static str, metric: &'static str, description: &'static str) -> Tag {
    Tag { kind: Kind::State, ..gauge(name, metric, description) }
}

const fn property(name: &'static str, metric: &'static str, description: &'static str) -> Tag {
    Tag { kind: Kind::Property, ..gauge(name, metric, description) }
}

impl Tag {
    const fn unit(self, unit: Unit) -> Self {
        Self { unit: Some(unit), ..self }
    }

    const fn metric_label(self, label: &'static str, value: &'static str) -> Self {
        Self { metric_label: Some((label, value)), ..self }
    }

    const fn summary(self, name: &'static str, field: &'static str) -> Self {
        Self { level: Level::Summary, sensor: Some(Sensor { name, field }), ..self }
    }

    const fn diagnostic(self) -> Self {
        Self { level: Level::Diagnostic, sensor: None, ..self }
    }

    const fn read<T>(self, read: fn(&T) -> Value<'_>) -> Row<T> {
        Row { tag: self, read }
    }
}
