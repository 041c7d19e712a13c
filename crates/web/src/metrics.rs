//! Health and counts as Prometheus metrics. A reading that cannot be had is left out, never given as zero.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use linewatch_core::counts::Counts;
use linewatch_core::health::Health;
use linewatch_core::power::PowerState;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// The media type of [`render`]'s text.
pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

/// The text of `/metrics`. `counts` is by camera.
pub fn render(health: &Health, counts: &BTreeMap<String, Counts>) -> String {
    let mut page = Page {
        registry: Registry::with_prefix("linewatch"),
        node: &health.node,
        gauges: BTreeMap::new(),
        counters: BTreeMap::new(),
    };
    page.add_node(health);
    page.add_delivery(health);
    page.add_cameras(health);
    page.add_counts(counts);
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = encode(&mut text, &page.registry);
    text
}

struct Page<'a> {
    registry: Registry,
    node: &'a str,
    gauges: BTreeMap<&'static str, Family<Labels, Gauge<f64, AtomicU64>>>,
    counters: BTreeMap<&'static str, Family<Labels, Counter>>,
}

impl Page<'_> {
    fn add_node(&mut self, Health { version, board, power, vision, .. }: &Health) {
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        let (module, engine, mode) = (text(&board.module), text(&vision.engine), text(&board.power_mode));
        let facts = [
            ("version", version.as_str()),
            ("module", &module),
            ("power_mode", &mode),
            ("engine", &engine),
            ("model", &vision.model),
        ];
        self.gauge("node_info", "What the node is and runs", &facts, 1.0);
        self.gauge("temperature_celsius", "The hottest zone", &[], board.temperature_c);
        self.gauge("temperature_limit_celsius", "What the governor holds it under", &[], power.max_temp_c);
        self.gauge("power_watts", "The board's power", &[], board.power_w);
        self.gauge("power_budget_watts", "What the governor holds it under", &[], power.budget_w);
        self.gauge("throttled", "Whether the firmware is throttling", &[], board.throttled.map(f64::from));
        self.gauge(
            "shedding",
            "Whether the governor holds frames back",
            &[],
            f64::from(matches!(power.state, PowerState::Shedding | PowerState::Stopped)),
        );
        self.gauge("gpu_load_ratio", "The GPU's load", &[], board.gpu_load_percent.map(|load| load / 100.0));
        self.gauge("gpu_clock_hertz", "The GPU's clock", &[], board.gpu_clock.mhz.map(|mhz| mhz * 1e6));
        self.gauge("frame_energy_joules", "The energy of one frame", &[], board.joules_per_frame);
        for (name, help, usage) in
            [("memory_used_ratio", "Memory in use", &board.memory), ("disk_used_ratio", "Disk in use", &board.disk)]
        {
            self.gauge(name, help, &[], usage.as_ref().map(|usage| usage.used_bytes as f64 / usage.total_bytes as f64));
        }
        for zone in &board.zones {
            self.gauge("zone_temperature_celsius", "Each thermal zone", &[("zone", &zone.name)], zone.temperature_c);
        }
        self.gauge("model_ready", "Whether the model is serving", &[], f64::from(vision.ready));
        self.gauge(
            "latency_p99_seconds",
            "From a decoded frame to its detections",
            &[],
            vision.latency_p99_ms.map(|ms| f64::from(ms) / 1e3),
        );
        self.counter("worker_restarts", "Vision workers replaced after a fault", &[], vision.restarts);
    }

    fn add_delivery(&mut self, health: &Health) {
        self.gauge("uptime_seconds", "Time since the service started", &[], health.uptime_s as f64);
        self.gauge(
            "clock_synchronised",
            "Whether the clock is synchronised",
            &[],
            f64::from(health.clock_synchronised),
        );
        for alarm in health.alarms.keys() {
            self.gauge("alarm", "Each alarm that is raised", &[("alarm", alarm)], 1.0);
        }
        self.gauge("outbox_events", "Events that the broker has yet to accept", &[], health.outbox.depth as f64);
        self.gauge(
            "outbox_oldest_age_seconds",
            "The age of the oldest",
            &[],
            health.outbox.oldest_age_s.unwrap_or(0.0),
        );
        self.counter("outbox_dropped_events", "Events that the broker never had", &[], health.outbox.dropped);
        if let Some(mqtt) = &health.mqtt {
            let expiry = mqtt.certificate_expires.map(|time| time.unix_ms() as f64 / 1e3);
            self.gauge("mqtt_connected", "Whether the broker is connected", &[], f64::from(mqtt.connected));
            self.gauge("certificate_expiry_timestamp_seconds", "When the first certificate expires", &[], expiry);
            self.counter("mqtt_connections", "Connections made to the broker", &[], mqtt.connections);
            self.counter("mqtt_dropped_messages", "Live messages dropped", &[], mqtt.dropped_live);
        }
    }

    fn add_cameras(&mut self, health: &Health) {
        for camera in &health.cameras {
            let name = &[("camera", camera.name.as_str())];
            let is_up = camera.state.is_up();
            self.gauge("camera_up", "Whether the camera is streaming or paused", name, f64::from(is_up));
            self.gauge(
                "camera_picture_fault",
                "Whether it is frozen, black or covered",
                name,
                f64::from(camera.picture.is_some()),
            );
            self.gauge(
                "camera_below_floor",
                "Whether it is under its lowest rate",
                name,
                f64::from(camera.below_floor),
            );
            self.gauge("camera_fps", "Frames analysed a second", name, camera.fps);
            self.counter("camera_frames", "Frames analysed", name, camera.frames);
            self.counter("camera_dropped_frames", "Frames dropped", name, camera.dropped);
            self.counter("camera_reconnects", "Reconnections", name, camera.reconnects);
        }
    }

    fn add_counts(&mut self, counts: &BTreeMap<String, Counts>) {
        for (camera, counts) in counts {
            for (rule, zone) in &counts.zones {
                self.gauge(
                    "zone_occupancy",
                    "Objects in the zone now",
                    &[("camera", camera), ("rule", rule)],
                    zone.total.occupancy as f64,
                );
                for (label, count) in &zone.labels {
                    let labels = &[("camera", camera.as_str()), ("rule", rule), ("label", label)];
                    self.counter("zone_entries", "Objects that entered the zone", labels, count.entered);
                    self.counter("zone_exits", "Objects that left the zone", labels, count.left);
                }
            }
            for (rule, label, count) in counts
                .lines
                .iter()
                .flat_map(|(rule, line)| line.labels.iter().map(move |(label, count)| (rule, label, count)))
            {
                for (direction, total) in [("forward", count.forward), ("backward", count.backward)] {
                    let labels =
                        &[("camera", camera.as_str()), ("rule", rule), ("label", label), ("direction", direction)];
                    self.counter("line_crossings", "Objects that crossed the line", labels, total);
                }
            }
        }
    }

    fn gauge(
        &mut self,
        name: &'static str,
        help: &str,
        labels: &[(&'static str, &str)],
        value: impl Into<Option<f64>>,
    ) {
        if let Some(value) = value.into().filter(|value| value.is_finite()) {
            let labels = self.labels(labels);
            self.gauges
                .entry(name)
                .or_insert_with(|| registered(&mut self.registry, name, help))
                .get_or_create(&labels)
                .set(value);
        }
    }

    fn counter(&mut self, name: &'static str, help: &str, labels: &[(&'static str, &str)], value: u64) {
        let labels = self.labels(labels);
        self.counters
            .entry(name)
            .or_insert_with(|| registered(&mut self.registry, name, help))
            .get_or_create(&labels)
            .inc_by(value);
    }

    fn labels(&self, labels: &[(&'static str, &str)]) -> Labels {
        [("node", self.node)].iter().chain(labels).map(|(key, value)| (*key, (*value).to_owned())).collect()
    }
}

fn registered<M: prometheus_client::registry::Metric + Clone + Default>(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

#[cfg(test)]
mod tests {
    use linewatch_core::counts::{LineCount, RuleCounts};

    use super::*;

    #[test]
    fn names_stay_text_and_absent_readings_are_left_out() {
        let mut health = Health { node: "n".into(), ..Health::default() };
        health.board.power_w = Some(7.5);
        let total = LineCount { forward: 3, backward: 0 };
        let lines = [("exit".into(), RuleCounts { total, labels: [("3\" \\ nut\n".into(), total)].into() })].into();
        let text = render(&health, &[("belt".into(), Counts { lines, ..Counts::default() })].into());
        let crossings = r#"linewatch_line_crossings_total{node="n",camera="belt",rule="exit",label="3\" \\ nut\n",direction="forward"} 3"#;
        assert!(text.contains(crossings) && text.contains("linewatch_power_watts{node=\"n\"} 7.5\n"), "{text}");
        assert!(!text.contains("temperature_celsius") && text.ends_with("# EOF\n"), "{text}");
    }
}
