//! Puts stored totals and live occupancy together as a camera's `counts`.

use std::collections::BTreeMap;

use linewatch_core::config::camera::CameraConfig;
use linewatch_core::counts::{Counts, InspectionCount, RuleCounts, Tally, Totals};

/// The figures of each rule that the camera has now, without a time. `occupants` gives zones and labels.
pub fn of<'a>(camera: &CameraConfig, totals: &Totals, occupants: impl Iterator<Item = (&'a str, &'a str)>) -> Counts {
    let mut counts = Counts {
        zones: camera.zones.iter().map(|zone| (zone.name.clone(), RuleCounts::default())).collect(),
        lines: camera.lines.iter().map(|line| (line.name.clone(), RuleCounts::default())).collect(),
        ..Counts::default()
    };
    for (key, &total) in totals.iter().filter(|(key, _)| key.camera == camera.name) {
        match key.tally {
            Tally::Entered => add(&mut counts.zones, &key.rule, &key.label, |zone| zone.entered += total),
            Tally::Left => add(&mut counts.zones, &key.rule, &key.label, |zone| zone.left += total),
            Tally::Forward => add(&mut counts.lines, &key.rule, &key.label, |line| line.forward += total),
            Tally::Backward => add(&mut counts.lines, &key.rule, &key.label, |line| line.backward += total),
        }
    }
    for inspection in &camera.inspections {
        counts.inspections.insert(inspection.name.clone(), InspectionCount::of(&camera.name, &inspection.name, totals));
    }
    for (zone, label) in occupants {
        add(&mut counts.zones, zone, label, |zone| zone.occupancy += 1);
    }
    counts
}

fn add<T: Default>(rules: &mut BTreeMap<String, RuleCounts<T>>, rule: &str, label: &str, change: impl Fn(&mut T)) {
    if let Some(rule) = rules.get_mut(rule) {
        change(&mut rule.total);
        change(rule.labels.entry(label.to_owned()).or_default());
    }
}
