//! The list of tags as Prometheus metrics. A reading that cannot be had is left out, never given as zero.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use linewatch_core::counts::Counts;
use linewatch_core::health::Health;
use linewatch_core::tags::{self, Kind, Level, Owner, Reading, RuleKind, Unit, Value};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

/// The media type of [`render`]'s text.
pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

/// The text of `/metrics`. `counts` is by camera.
pub fn render(health: &Health, counts: &BTreeMap<String, Counts>) -> String {
    let mut metrics =
        Metrics { registry: Registry::with_prefix("linewatch"), gauges: BTreeMap::new(), counters: BTreeMap::new() };
    let mut properties = vec![("node", health.node.clone())];
    for reading in tags::read(Level::Diagnostic, health, counts) {
        match (reading.tag.kind, &reading.value) {
            (Kind::Property, Value::Text(text)) => {
                properties.push((reading.tag.metric, text.as_deref().unwrap_or_default().to_owned()));
            }
            _ if is_duplicate(&reading) => {}
            _ => metrics.add(&reading, labels(&health.node, &reading)),
        }
    }
    metrics.set_gauge("node_info", "What the node is and runs", &properties, 1.0);
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = encode(&mut text, &metrics.registry);
    text
}

/// A rule's figures come both by class and in total, and a query's `sum` must not find an object twice. So its
/// counters are given by class, and its gauges in total.
fn is_duplicate(reading: &Reading) -> bool {
    match reading.owner {
        Owner::Rule { kind: RuleKind::Inspection, .. } => false,
        Owner::Rule { label, .. } if reading.tag.kind == Kind::Counter => label.is_none(),
        Owner::Rule { label, .. } => label.is_some(),
        _ => false,
    }
}

fn labels(node: &str, reading: &Reading) -> Labels {
    let mut labels = vec![("node", node)];
    match reading.owner {
        Owner::Node => {}
        Owner::ThermalZone(name) => labels.push(("zone", name)),
        Owner::Camera { name, .. } => labels.push(("camera", name)),
        Owner::Alarm { camera, name, .. } => labels.extend([("camera", camera), ("alarm", name)]),
        Owner::Rule { camera, name, label, .. } => {
            labels.extend([("camera", camera), ("rule", name)]);
            labels.extend(label.map(|label| ("label", label)));
        }
    }
    labels.extend(reading.tag.metric_label);
    labels.into_iter().map(|(key, value)| (key, value.to_owned())).collect()
}

struct Metrics {
    registry: Registry,
    gauges: BTreeMap<&'static str, Family<Labels, Gauge<f64, AtomicU64>>>,
    counters: BTreeMap<&'static str, Family<Labels, Counter>>,
}

impl Metrics {
    fn add(&mut self, Reading { tag, value, .. }: &Reading, labels: Labels) {
        let with_label = |key, value: &str| [labels.as_slice(), &[(key, value.to_owned())]].concat();
        // Prometheus has shares from 0 to 1.
        let scale = if tag.unit == Some(Unit::Percent) { 100.0 } else { 1.0 };
        match value {
            Value::Integer(Some(total)) if tag.kind == Kind::Counter => {
                self.set_counter(tag.metric, tag.description, &labels, *total);
            }
            Value::Integer(Some(number)) => {
                self.set_gauge(tag.metric, tag.description, &labels, *number as f64 / scale)
            }
            Value::Number(Some(number)) => self.set_gauge(tag.metric, tag.description, &labels, number / scale),
            Value::Flag(Some(flag)) => self.set_gauge(tag.metric, tag.description, &labels, f64::from(*flag)),
            Value::Text(Some(state)) => self.set_gauge(tag.metric, tag.description, &with_label("state", state), 1.0),
            Value::Names(names) => {
                for name in names {
                    self.set_gauge(tag.metric, tag.description, &with_label(tag.metric, name), 1.0);
                }
            }
            Value::Integer(None) | Value::Number(None) | Value::Flag(None) | Value::Text(None) => {}
        }
    }

    fn set_gauge(&mut self, name: &'static str, help: &str, labels: &Labels, value: f64) {
        let family = self.gauges.entry(name).or_insert_with(|| register(&mut self.registry, name, help));
        family.get_or_create(labels).set(value);
    }

    fn set_counter(&mut self, name: &'static str, help: &str, labels: &Labels, value: u64) {
        let family = self.counters.entry(name).or_insert_with(|| register(&mut self.registry, name, help));
        family.get_or_create(labels).inc_by(value);
    }
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

#[cfg(test)]
mod tests {
    use linewatch_core::counts::{LineCount, RuleCounts, ZoneCount};

    use super::*;

    #[test]
    fn names_stay_text_and_absent_readings_are_left_out() {
        let mut health = Health { node: "n".into(), ..Health::default() };
        health.board.power_w = Some(7.5);
        let total = LineCount { forward: 3, backward: 0 };
        let lines =
            [("exit".into(), RuleCounts { total, labels: [("3\" \\ nut\n".into(), total)].into(), per_minute: None })]
                .into();
        let text = render(&health, &[("belt".into(), Counts { lines, ..Counts::default() })].into());
        let crossings = r#"linewatch_line_crossings_total{node="n",camera="belt",rule="exit",label="3\" \\ nut\n",direction="forward"} 3"#;
        assert!(text.contains(crossings) && text.contains("linewatch_power_watts{node=\"n\"} 7.5\n"), "{text}");
        assert!(!text.contains("temperature_celsius") && text.ends_with("# EOF\n"), "{text}");
    }

    #[test]
    fn each_kind_of_tag_has_its_form_and_no_object_is_given_twice() {
        let mut health = Health { node: "n".into(), version: "1.2".into(), ..Health::default() };
        health.board.gpu_load_percent = Some(25.0);
        health.alarms.insert("outbox".into(), "the disk is full".into());
        let total = ZoneCount { entered: 3, left: 2, occupancy: 1 };
        let zones =
            [("bin".into(), RuleCounts { total, labels: [("nut".into(), total)].into(), per_minute: None })].into();
        let text = render(&health, &[("belt".into(), Counts { zones, ..Counts::default() })].into());
        for (name, rest) in [
            ("node_info", r#",version="1.2",module="",power_mode="",engine="",model=""} 1.0"#),
            ("gpu_load_ratio", "} 0.25"),
            ("alarm", r#",alarm="outbox"} 1.0"#),
            ("governor_state", r#",state="normal"} 1.0"#),
            ("zone_entries_total", r#",camera="belt",rule="bin",label="nut"} 3"#),
            ("zone_occupancy", r#",camera="belt",rule="bin"} 1.0"#),
        ] {
            let start = format!(r#"linewatch_{name}{{node="n""#);
            assert_eq!(text.lines().filter_map(|line| line.strip_prefix(&start)).collect::<Vec<_>>(), [rest]);
        }
    }
}
