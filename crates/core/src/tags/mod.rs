//! Health and counts as a flat list of named, typed values.
//!
//! Sparkplug, Home Assistant and `/metrics` all read this list, and none of them knows a figure by name. To publish a
//! new figure, add a row to a table in `list.rs`.

mod list;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;

pub use self::value::{Unit, Value};
use crate::camera::{CameraHealth, CameraState};
use crate::counts::{Counts, RuleCounts};
use crate::health::Health;
use crate::period::{PeriodTotals, Tallies};

/// Describes one published figure. Its names are public interfaces, so they never change once released.
#[derive(Debug)]
pub struct Tag {
    /// Its path below its owner, such as `Board/Temperature`.
    pub name: &'static str,
    /// Its name in Prometheus, without the prefix or `_total`. A property's is its label in `node_info`.
    pub metric: &'static str,
    /// The label and value that tell it from other tags with the same `metric`.
    pub metric_label: Option<(&'static str, &'static str)>,
    /// What it means.
    pub description: &'static str,
    /// How it behaves over time.
    pub kind: Kind,
    /// What it is measured in.
    pub unit: Option<Unit>,
    /// How widely it is published.
    pub level: Level,
    /// Where Home Assistant finds it. Exactly the tags of [`Level::Summary`] have one.
    pub sensor: Option<Sensor>,
}

/// How a tag behaves over time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A number or flag that goes up and down.
    Gauge,
    /// A total that only rises, until it is reset.
    Counter,
    /// One of a few words, or a set of names.
    State,
    /// Text that says what the node is or runs.
    Property,
}

/// How widely a tag is published. A reader of one level also gets the levels before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// The few figures for an overview. Each is an entity in Home Assistant.
    Summary,
    /// What an operator's SCADA needs. Each change is a Sparkplug message.
    Operation,
    /// Detail, and figures that change all the time. These cost nothing until `/metrics` is asked for.
    Diagnostic,
}

/// A tag as a Home Assistant sensor, which reads it from the JSON of an ordinary topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sensor {
    /// The last word of the sensor's name.
    pub name: &'static str,
    /// The field's path in its owner's JSON, with dots.
    pub field: &'static str,
}

/// What a reading belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner<'a> {
    /// The node as a whole.
    Node,
    /// The board's temperature sensor of this name.
    ThermalZone(&'a str),
    /// A camera.
    Camera {
        /// Its name.
        name: &'a str,
        /// Its place in [`Health::cameras`].
        index: usize,
    },
    /// A process alarm.
    Alarm {
        /// Its camera's name.
        camera: &'a str,
        /// Its camera's place in [`Health::cameras`].
        index: usize,
        /// Its name.
        name: &'a str,
    },
    /// A zone, a line or an inspection.
    Rule {
        /// Its camera's name.
        camera: &'a str,
        /// Which of these it is.
        kind: RuleKind,
        /// Its name.
        name: &'a str,
        /// The class that is counted, or `None` for all classes together.
        label: Option<&'a str>,
    },
}

/// The kinds of rule that have counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RuleKind {
    /// An area.
    Zone,
    /// A segment.
    Line,
    /// An inspection. Its figures are not kept by class.
    Inspection,
}

/// One tag's present value for one owner.
#[derive(Debug, Clone)]
pub struct Reading<'a> {
    /// What is read.
    pub tag: &'static Tag,
    /// What it belongs to.
    pub owner: Owner<'a>,
    /// Its value.
    pub value: Value<'a>,
    /// Whether it is a count that may be falling behind, because its camera cannot see properly.
    pub is_stale: bool,
}

/// Reads every tag up to `level`, and spends nothing on the others. `counts` is by camera.
///
/// Which readings there are depends only on the thermal zones, cameras, alarms, rules and labels. One that cannot be had is
/// still listed, with an empty value, because Sparkplug must declare it in advance.
pub fn read<'a>(level: Level, health: &'a Health, counts: &'a BTreeMap<String, Counts>) -> Vec<Reading<'a>> {
    let mut reader = Reader { level, readings: Vec::new() };
    reader.add(list::NODE, health, Owner::Node, false);
    for zone in &health.board.zones {
        reader.add(list::THERMAL_ZONE, zone, Owner::ThermalZone(&zone.name), false);
    }
    for (index, camera) in health.cameras.iter().enumerate() {
        reader.add(list::CAMERA, camera, Owner::Camera { name: &camera.name, index }, false);
        for (name, alarm) in &camera.alarms {
            reader.add(list::ALARM, alarm, Owner::Alarm { camera: &camera.name, index, name }, false);
        }
    }
    for (camera, counts) in counts {
        let is_stale = !health.cameras.iter().find(|health| health.name == *camera).is_some_and(is_counting);
        reader.add_rules(list::ZONE, &counts.zones, camera, RuleKind::Zone, is_stale);
        reader.add_rules(list::LINE, &counts.lines, camera, RuleKind::Line, is_stale);
        for (name, zone) in &counts.zones {
            let owner = Owner::Rule { camera, kind: RuleKind::Zone, name, label: None };
            reader.add_recent(&list::ZONE_RECENT, &zone.per_minute, counts, owner, is_stale);
        }
        for (name, line) in &counts.lines {
            let owner = Owner::Rule { camera, kind: RuleKind::Line, name, label: None };
            reader.add_recent(&list::LINE_RECENT, &line.per_minute, counts, owner, is_stale);
        }
        // A part that the camera could not see is counted too, so these never fall behind.
        for (name, count) in &counts.inspections {
            reader.add(list::INSPECTION, count, inspection_owner(camera, name), false);
        }
    }
    for inspection in &health.inspections {
        reader.add(list::INSPECTION_HEALTH, inspection, inspection_owner(&inspection.camera, &inspection.name), false);
    }
    reader.readings
}

fn inspection_owner<'a>(camera: &'a str, name: &'a str) -> Owner<'a> {
    Owner::Rule { camera, kind: RuleKind::Inspection, name, label: None }
}

fn is_counting(camera: &CameraHealth) -> bool {
    camera.state == CameraState::Streaming && camera.picture.is_none() && !camera.below_floor
}

/// A tag, and how to read it from a `T`.
struct Row<T> {
    tag: Tag,
    read: fn(&T) -> Value<'_>,
}

struct Reader<'a> {
    level: Level,
    readings: Vec<Reading<'a>>,
}

impl<'a> Reader<'a> {
    fn add<T>(&mut self, table: &'static [Row<T>], source: &'a T, owner: Owner<'a>, is_stale: bool) {
        for Row { tag, read } in table.iter().filter(|row| row.tag.level <= self.level) {
            self.readings.push(Reading { tag, owner, value: read(source), is_stale });
        }
    }

    fn add_recent(
        &mut self,
        rows: &list::RecentRows,
        per_minute: &'a Option<f64>,
        counts: &'a Counts,
        owner: Owner<'a>,
        is_stale: bool,
    ) {
        static UNKNOWN: Tallies = Tallies::new();
        let Owner::Rule { name, .. } = owner else { return };
        let tallies = |period: &'a Option<PeriodTotals>| {
            period.as_ref().and_then(|period| period.totals.get(name)).map_or(&UNKNOWN, |rule| &rule.all)
        };
        self.add(rows.rate, per_minute, owner, is_stale);
        self.add(rows.hour, tallies(&counts.hour), owner, is_stale);
        self.add(rows.shift, tallies(&counts.shift), owner, is_stale);
    }

    fn add_rules<T>(
        &mut self,
        table: &'static [Row<T>],
        rules: &'a BTreeMap<String, RuleCounts<T>>,
        camera: &'a str,
        kind: RuleKind,
        is_stale: bool,
    ) {
        for (name, counts) in rules {
            self.add(table, &counts.total, Owner::Rule { camera, kind, name, label: None }, is_stale);
            for (label, count) in &counts.labels {
                self.add(table, count, Owner::Rule { camera, kind, name, label: Some(label) }, is_stale);
            }
        }
    }
}
