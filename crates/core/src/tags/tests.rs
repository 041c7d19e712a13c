use std::collections::BTreeSet;
use std::mem::discriminant;

use serde_json::json;

use super::*;
use crate::board::Zone;
use crate::camera::PictureFault;
use crate::counts::{InspectionCount, LineCount, ZoneCount};
use crate::delivery::LinkHealth;
use crate::inspection::InspectionHealth;

/// A node with one owner of each kind, and a different value in each field that a sensor reads.
fn node() -> (Health, BTreeMap<String, Counts>) {
    let mut health = Health::default();
    health.board.temperature_c = Some(61.5);
    health.board.power_w = Some(7.5);
    health.board.zones.push(Zone { name: "gpu".into(), temperature_c: Some(60.0) });
    health.outbox.depth = 9;
    health.mqtt = Some(LinkHealth::default());
    health.cameras.push(CameraHealth { name: "belt".into(), state: CameraState::Streaming, ..Default::default() });
    health.cameras[0].alarms.insert("jam".into(), Default::default());
    let zone = RuleCounts { total: ZoneCount { entered: 5, left: 4, occupancy: 1 }, ..RuleCounts::default() };
    let line = RuleCounts { total: LineCount { forward: 3, backward: 2 }, ..RuleCounts::default() };
    health.inspections.push(InspectionHealth { camera: "belt".into(), name: "cap".into(), ..Default::default() });
    let mut counts =
        Counts { zones: [("bin".into(), zone)].into(), lines: [("exit".into(), line)].into(), ..Counts::default() };
    counts.inspections.insert("cap".into(), InspectionCount { pass: 8, fail: 7, no_result: 6 });
    (health, [("belt".into(), counts)].into())
}

#[test]
fn no_two_tags_share_a_name_a_metric_or_a_sensor() {
    let (health, counts) = node();
    let mut names = BTreeSet::new();
    let mut metrics = BTreeSet::new();
    let mut sensors = BTreeSet::new();
    for Reading { tag, owner, .. } in read(Level::Diagnostic, &health, &counts) {
        assert!(names.insert(format!("{owner:?} {}", tag.name)), "{tag:?}");
        assert!(metrics.insert((tag.metric, tag.metric_label)), "{tag:?}");
        assert!(tag.sensor.is_none_or(|sensor| sensors.insert(format!("{owner:?} {}", sensor.name))), "{tag:?}");
    }
}

#[test]
fn each_tags_value_suits_its_kind() {
    let (health, counts) = node();
    for Reading { tag, owner, value, .. } in read(Level::Diagnostic, &health, &counts) {
        let suits = match tag.kind {
            Kind::Gauge => matches!(value, Value::Flag(_) | Value::Integer(_) | Value::Number(_)),
            Kind::Counter => matches!(value, Value::Integer(_)),
            Kind::State => matches!(value, Value::Text(Some(_)) | Value::Names(_)),
            Kind::Property => matches!(value, Value::Text(_)) && owner == Owner::Node,
        };
        assert!(suits, "{tag:?} is {value:?}");
    }
}

#[test]
fn each_sensors_field_holds_its_tags_value() {
    let (health, counts) = node();
    let readings = read(Level::Summary, &health, &counts);
    assert!(!readings.is_empty());
    for Reading { tag, owner, value, .. } in readings {
        let json = match owner {
            Owner::Node => json!(health),
            Owner::ThermalZone(_) => panic!("{tag:?}: a thermal zone has no fixed place in the JSON"),
            Owner::Camera { index, .. } => json!(health.cameras[index]),
            Owner::Alarm { index, name, .. } => json!(health.cameras[index].alarms[name]),
            Owner::Rule { camera, kind: RuleKind::Zone, name, .. } => json!(counts[camera].zones[name]),
            Owner::Rule { camera, kind: RuleKind::Line, name, .. } => json!(counts[camera].lines[name]),
            Owner::Rule { camera, kind: RuleKind::Inspection, name, .. } => json!(counts[camera].inspections[name]),
        };
        let expected = match value {
            Value::Flag(value) => json!(value),
            Value::Integer(value) => json!(value),
            Value::Number(value) => json!(value),
            Value::Text(value) => json!(value),
            Value::Names(value) => json!(value),
        };
        let pointer = format!("/{}", tag.sensor.unwrap().field.replace('.', "/"));
        assert_eq!(json.pointer(&pointer), Some(&expected), "{tag:?}");
    }
}

#[test]
fn a_reading_that_cannot_be_had_keeps_its_place_and_type() {
    let (mut health, counts) = node();
    let shape = |health: &Health| -> Vec<_> {
        let readings = read(Level::Diagnostic, health, &counts);
        readings.iter().map(|reading| format!("{} {:?}", reading.tag.name, discriminant(&reading.value))).collect()
    };
    let before = shape(&health);
    health.mqtt = None;
    health.board.power_w = Some(f64::NAN);
    assert_eq!(shape(&health), before);
    let power = read(Level::Summary, &health, &counts).into_iter().find(|reading| reading.tag.name == "Board/Power");
    assert_eq!(power.unwrap().value, Value::Number(None));
}

#[test]
fn only_the_counts_of_a_camera_that_cannot_see_are_stale() {
    let (health, counts) = node();
    assert!(read(Level::Diagnostic, &health, &counts).iter().all(|reading| !reading.is_stale));
    let faults: [fn(&mut Health); 4] = [
        |health| health.cameras[0].state = CameraState::Paused,
        |health| health.cameras[0].picture = Some(PictureFault::Covered),
        |health| health.cameras[0].below_floor = true,
        |health| health.cameras.clear(),
    ];
    for fault in faults {
        let mut health = health.clone();
        fault(&mut health);
        for reading in read(Level::Diagnostic, &health, &counts) {
            assert_eq!(
                reading.is_stale,
                matches!(reading.owner, Owner::Rule { kind: RuleKind::Zone | RuleKind::Line, .. }),
                "{reading:?}"
            );
        }
    }
}
