//! Health and counts as Sparkplug metrics: the node's, and a device's for each camera that is alive.

use std::collections::BTreeMap;

use linewatch_core::camera::{CameraHealth, CameraState};
use linewatch_core::counts::Counts;
use linewatch_core::health::Health;
use serde::Serialize;

use super::payload::{Value, datatype};

/// The values of the `Quality` property.
pub const BAD: u32 = 0;
pub const GOOD: u32 = 192;
pub const STALE: u32 = 500;

#[derive(Debug, Clone, PartialEq)]
pub struct Tag {
    pub datatype: u32,
    pub value: Option<Value>,
    pub unit: Option<&'static str>,
    pub quality: u32,
}

pub type Tags = BTreeMap<String, Tag>;

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Snapshot {
    pub node: Tags,
    pub devices: BTreeMap<String, Tags>,
}

impl Tag {
    fn new(datatype: u32, value: Option<Value>) -> Self {
        Self { datatype, quality: if value.is_some() { GOOD } else { BAD }, value, unit: None }
    }

    pub fn count(value: u64) -> Self {
        Self::new(datatype::INT64, Some(Value::Long(value)))
    }

    pub fn flag(value: Option<bool>) -> Self {
        Self::new(datatype::BOOLEAN, value.map(Value::Boolean))
    }

    /// Rounded to a tenth, so that noise is not reported as change.
    pub fn measure(value: Option<f64>, unit: &'static str) -> Self {
        let value = value.filter(|value| value.is_finite()).map(|value| Value::Double((value * 10.0).round() / 10.0));
        Self { unit: Some(unit), ..Self::new(datatype::DOUBLE, value) }
    }

    /// A text or an enum as health writes it.
    fn text(value: impl Serialize) -> Self {
        Self::new(datatype::STRING, serde_json::json!(value).as_str().map(|text| Value::Text(text.to_owned())))
    }
}

impl Snapshot {
    pub fn new(health: &Health, counts: &BTreeMap<String, Counts>) -> Self {
        let is_alive = |camera: &&CameraHealth| camera.state.is_up();
        let devices: BTreeMap<_, _> = health
            .cameras
            .iter()
            .filter(is_alive)
            .map(|camera| (camera.name.clone(), device(camera, counts.get(&camera.name))))
            .collect();
        let board = &health.board;
        let node = named([
            ("Properties/Version", Tag::text(&health.version)),
            ("Properties/Module", Tag::text(&board.module)),
            ("Properties/Model", Tag::text(&health.vision.model)),
            ("Board/Temperature", Tag::measure(board.temperature_c, "°C")),
            ("Board/Power", Tag::measure(board.power_w, "W")),
            ("Board/GPU Load", Tag::measure(board.gpu_load_percent, "%")),
            ("Board/Power Mode", Tag::text(&board.power_mode)),
            ("Board/Throttled", Tag::flag(board.throttled)),
            ("Governor/State", Tag::text(health.power.state)),
            ("Cameras Down", Tag::count((health.cameras.len() - devices.len()) as u64)),
            ("Alarms", Tag::text(health.alarms.keys().map(String::as_str).collect::<Vec<_>>().join(", "))),
            ("Outbox/Depth", Tag::count(health.outbox.depth)),
            ("Outbox/Dropped", Tag::count(health.outbox.dropped)),
        ]);
        Self { node, devices }
    }
}

fn device(camera: &CameraHealth, counts: Option<&Counts>) -> Tags {
    let mut tags = named([
        ("State", Tag::text(camera.state)),
        ("Picture", camera.picture.map_or_else(|| Tag::text("ok"), Tag::text)),
        ("Frame Rate", Tag::measure(Some(camera.fps), "fps")),
    ]);
    // A camera that cannot see properly still has its last counts, but they may be falling behind.
    let can_see = camera.state == CameraState::Streaming && camera.picture.is_none() && !camera.below_floor;
    let mut add = |folder: &str, label: Option<&String>, figures: &[(&str, u64)]| {
        let folder =
            label.map_or_else(|| folder.to_owned(), |label| format!("{folder}/Labels/{}", label.replace('/', "_")));
        for (name, value) in figures {
            tags.insert(
                format!("{folder}/{name}"),
                Tag { quality: if can_see { GOOD } else { STALE }, ..Tag::count(*value) },
            );
        }
    };
    for (rule, zone) in counts.iter().flat_map(|counts| &counts.zones) {
        for (label, count) in zone.labels.iter().map(|(label, count)| (Some(label), count)).chain([(None, &zone.total)])
        {
            add(
                &format!("Zones/{rule}"),
                label,
                &[("Entered", count.entered), ("Left", count.left), ("Occupancy", count.occupancy)],
            );
        }
    }
    for (rule, line) in counts.iter().flat_map(|counts| &counts.lines) {
        for (label, count) in line.labels.iter().map(|(label, count)| (Some(label), count)).chain([(None, &line.total)])
        {
            add(&format!("Lines/{rule}"), label, &[("Forward", count.forward), ("Backward", count.backward)]);
        }
    }
    tags
}

pub fn named<const N: usize>(tags: [(&str, Tag); N]) -> Tags {
    tags.into_iter().map(|(name, tag)| (name.to_owned(), tag)).collect()
}
