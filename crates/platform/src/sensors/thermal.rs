//! Thermal zones, and the cooling devices that show throttling.

use std::path::PathBuf;

use linewatch_core::board::Zone;

use super::{Node, PartialBoard};
use crate::profile::Profile;
use crate::tree::Tree;

const FOLDER: &str = "sys/class/thermal";
/// Outside this a value is a marker or a fault. Offline zones are known to read -256 °C.
const PLAUSIBLE_C: std::ops::RangeInclusive<f64> = -60.0..=160.0;
/// Orin has a passive trip at 70 °C that only warns of a hot surface.
const LOWEST_THROTTLE_TRIP_C: f64 = 75.0;

pub(super) struct Thermal {
    zones: Vec<(String, Node)>,
    throttles: Vec<(String, Node)>,
    /// Zones that should answer, whether or not they are still there.
    expected: Vec<String>,
}

fn typed(tree: &Tree, prefix: &str) -> impl Iterator<Item = (String, PathBuf)> {
    tree.list(FOLDER, prefix).into_iter().filter_map(|folder| Some((tree.read(folder.join("type")).ok()?, folder)))
}

impl Thermal {
    pub fn discover(tree: &Tree, profile: Option<&Profile>) -> Self {
        let short = |kind: &str| kind.trim_end_matches("-thermal").trim_end_matches("-therm").to_owned();
        let is_throttle = |kind: &str| {
            kind.ends_with("-throttle-alert") || kind.starts_with("cpufreq-") || kind.starts_with("devfreq-")
        };
        let throttles = typed(tree, "cooling_device").filter(|(kind, _)| is_throttle(kind));
        Self {
            zones: typed(tree, "thermal_zone")
                .map(|(kind, zone)| (short(&kind), Node::at(tree, zone.join("temp"))))
                .collect(),
            throttles: throttles.map(|(kind, device)| (kind, Node::at(tree, device.join("cur_state")))).collect(),
            expected: profile.map(|profile| profile.zones.clone()).unwrap_or_default(),
        }
    }

    pub fn read(&self) -> PartialBoard {
        let mut part = PartialBoard::default();
        for (name, node) in &self.zones {
            let text = node.text().filter(|text| !text.is_empty());
            let millidegrees = text.as_ref().and_then(|text| text.parse::<i64>().ok()).filter(|value| *value != -256);
            let temperature_c =
                millidegrees.map(|value| value as f64 / 1000.0).filter(|value| PLAUSIBLE_C.contains(value));
            if temperature_c.is_none() && text.is_some_and(|text| !text.starts_with("-256")) {
                part.problems.push(format!("thermal zone {name} gives a value that is no temperature"));
            }
            part.zones.push(Zone { name: name.clone(), temperature_c });
        }
        let answers = |name: &String| part.zones.iter().any(|zone| zone.name == *name && zone.temperature_c.is_some());
        let silent: Vec<_> = self.expected.iter().filter(|name| !answers(name)).map(String::as_str).collect();
        if !silent.is_empty() {
            part.problems.push(format!("no reading from thermal zone {}", silent.join(", ")));
        }
        part.temperature_c = part.zones.iter().filter_map(|zone| zone.temperature_c).reduce(f64::max);
        for (kind, state) in self.throttles.iter().filter_map(|(kind, node)| Some((kind, node.number()?))) {
            part.throttled = Some(part.throttled == Some(true) || state > 0.0);
            part.throttle_causes.extend((state > 0.0).then(|| kind.clone()));
        }
        part
    }
}

/// Whether the kernel is throttling now.
pub(crate) fn is_throttled(tree: &Tree) -> bool {
    Thermal::discover(tree, None).read().throttled == Some(true)
}

/// Where an unknown board starts to throttle: its lowest real passive trip, or else a little under a critical one.
pub(super) fn throttle_point_c(tree: &Tree) -> Option<f64> {
    let trips =
        tree.list(FOLDER, "thermal_zone").into_iter().flat_map(|zone| (0..16).map(move |trip| (zone.clone(), trip)));
    let points = trips.filter_map(|(zone, trip)| {
        let celsius = tree.value::<f64>(zone.join(format!("trip_point_{trip}_temp")))? / 1000.0;
        match tree.read(zone.join(format!("trip_point_{trip}_type"))).ok()?.as_str() {
            "passive" => Some(celsius),
            "critical" => Some(celsius - 5.0),
            _ => None,
        }
    });
    points.filter(|celsius| (LOWEST_THROTTLE_TRIP_C..=125.0).contains(celsius)).reduce(f64::min)
}
