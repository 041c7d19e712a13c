//! What the agent publishes, as one short line a message. Topics that change many times a second are sampled.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use linewatch_agent::Handle;
use linewatch_core::counts::Counts;
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::Event;
use linewatch_core::health::Health;
use linewatch_core::time::Timestamp;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
const MAX_WAITING_LINES: usize = 1024;

/// Standard output, on a thread, so that a paused terminal or a full pipe does not stop the agent.
pub struct Screen {
    lines: SyncSender<String>,
    printer: JoinHandle<()>,
    dropped: u64,
}

impl Screen {
    pub fn new() -> Self {
        let (lines, queue) = sync_channel::<String>(MAX_WAITING_LINES);
        let printer = std::thread::spawn(move || {
            let _ = queue.iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}"));
        });
        Self { lines, printer, dropped: 0 }
    }

    pub fn say(&mut self, line: String) {
        let line = if self.dropped == 0 { line } else { format!("({} lines left out)\n{line}", self.dropped) };
        self.dropped = if self.lines.try_send(line).is_ok() { 0 } else { self.dropped + 1 };
    }

    /// Whether nobody reads any more, as after `| head`.
    fn is_closed(&self) -> bool {
        self.printer.is_finished()
    }

    /// Waits until all has been printed.
    pub fn finish(self) {
        drop(self.lines);
        let _ = self.printer.join();
    }

    fn message(&mut self, time: Timestamp, topic: &str, summary: &str) {
        self.line(time, &format!("linewatch/demo/{topic}"), summary);
    }

    fn line(&mut self, time: Timestamp, subject: &str, summary: &str) {
        let time = time.to_string();
        // A label comes from a model's file, and must not drive the terminal.
        let summary = summary.replace(char::is_control, " ");
        self.say(format!("{}  {subject:<41} {summary}", time.get(11..19).unwrap_or_default()));
    }
}

/// Comments until nobody reads. The address of the `page` is repeated, since it scrolls away within seconds.
pub async fn follow(handle: &Handle, mut is_gate_open: watch::Receiver<bool>, page: &str, screen: &mut Screen) {
    let mut health = handle.health();
    let mut events = handle.events();
    let mut frames = handle.frames();
    let mut ticks = interval(SAMPLE_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut wants_frame = true;
    let mut is_online = false;
    while !screen.is_closed() {
        tokio::select! {
            _ = ticks.tick() => wants_frame = true,
            event = events.recv() => if let Ok(event) = event {
                screen.message(event.what.time, "events", &describe_event(&event));
            },
            Ok(()) = is_gate_open.changed() => {
                let level = if *is_gate_open.borrow_and_update() { "ON: a part is pushed off the belt" } else { "off" };
                screen.line(Timestamp::now(), "output \"reject gate\"", level);
            }
            Ok(()) = health.changed() => {
                let health = health.borrow_and_update().clone();
                let is_connected = health.mqtt.as_ref().is_some_and(|mqtt| mqtt.connected);
                if is_connected && !is_online {
                    screen.message(health.time, "status", "online");
                }
                is_online = is_connected;
                screen.message(health.time, "health", &describe_health(&health));
            }
            frame = frames.recv() => if let Ok(frame) = frame && std::mem::take(&mut wants_frame) {
                let topic = format!("camera/{}/detections", frame.scene.camera);
                screen.message(frame.scene.detections.time, &topic, &describe_frame(&frame.scene.detections));
                show_counts(handle, screen);
                screen.line(Timestamp::now(), "open the page at", page);
            },
        }
    }
}

pub fn show_counts(handle: &Handle, screen: &mut Screen) {
    let all_counts = handle.counts().borrow().clone();
    for (camera, counts) in all_counts.iter() {
        screen.message(Timestamp::now(), &format!("camera/{camera}/counts"), &describe_counts(counts));
    }
}

fn describe_event(event: &Event) -> String {
    // By way of text, since `to_value` would widen 230.4 to 230.39999389648438.
    let parsed = serde_json::to_string(&event.what).and_then(|text| serde_json::from_str(&text));
    let Ok(Value::Object(mut fields)) = parsed else { return String::new() };
    let plain = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    fields.retain(|key, value| !value.is_null() && !["time", "camera", "snapshot"].contains(&key.as_str()));
    let mut words = vec![format!("#{}", event.seq)];
    words.extend(["kind", "label"].into_iter().filter_map(|key| fields.remove(key)).map(plain));
    words.extend(fields.into_iter().map(|(key, value)| format!("{key}={}", plain(value))));
    words.join(" ")
}

fn describe_frame(frame: &FrameDetections) -> String {
    let mut labels = BTreeMap::<&str, usize>::new();
    frame.detections.iter().for_each(|detection| *labels.entry(&detection.label).or_default() += 1);
    let found: Vec<_> = labels.iter().map(|(label, count)| format!("{count} {label}")).collect();
    format!("frame {}: {}", frame.frame, if found.is_empty() { "nothing".into() } else { found.join(", ") })
}

fn describe_counts(Counts { lines, zones, .. }: &Counts) -> String {
    let lines =
        lines.iter().map(|(name, it)| format!("{name}: {} forward, {} back", it.total.forward, it.total.backward));
    let zones =
        zones.iter().map(|(name, it)| format!("{name}: {} entered, {} inside", it.total.entered, it.total.occupancy));
    lines.chain(zones).collect::<Vec<_>>().join("; ")
}

fn describe_health(Health { cameras, vision, board, power, mqtt, outbox, .. }: &Health) -> String {
    let word = |value: Value| value.as_str().unwrap_or_default().to_owned();
    let cameras =
        cameras.iter().map(|it| format!("{} {} at {:.1} fps", it.name, word(serde_json::json!(it.state)), it.fps));
    let rest = [
        Some(vision.engine.as_ref().map_or("loading the model".into(), |engine| format!("{engine} engine"))),
        board.temperature_c.map(|degrees| format!("{degrees:.1} °C")),
        board.power_w.map(|watts| format!("{watts:.1} W")),
        power.cause.map(|_| format!("governor {}", word(serde_json::json!(power.state)))),
        board.simulated.then(|| "simulated board".into()),
        mqtt.as_ref().filter(|mqtt| !mqtt.connected).map(|_| format!("no broker, {} events waiting", outbox.depth)),
    ];
    cameras.chain(rest.into_iter().flatten()).collect::<Vec<_>>().join(", ")
}
