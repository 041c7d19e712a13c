//! What one recording's events add up to.

use std::collections::BTreeMap;
use std::fmt::Write;

use linewatch_agent::Camera;
use linewatch_core::alarm::process_key;
use linewatch_core::counts::{LineCount, RuleCounts, Totals, ZoneCount};
use linewatch_core::event::{EventKind, NewEvent};

#[derive(Debug, Default)]
pub struct Summary {
    frames: u64,
    /// Those that needed no inference.
    pub still_frames: u64,
    totals: Totals,
    uncovered_ms: i64,
    /// How often each alarm was raised, by its key.
    raised: BTreeMap<String, u64>,
    /// The highest rate that the camera has needed.
    needed_fps: Option<f64>,
}

impl Summary {
    /// Notes a frame that `camera` has just handled.
    pub fn add_frame(&mut self, camera: &Camera) {
        self.frames += 1;
        self.needed_fps = self.needed_fps.into_iter().chain(camera.needed_fps()).reduce(f64::max);
    }

    pub fn add_events(&mut self, events: &[NewEvent]) {
        for event in events {
            if let Some(counter) = event.counter() {
                *self.totals.entry(counter).or_default() += 1;
            }
            if let EventKind::AlarmRaised { alarm, .. } = &event.kind {
                *self.raised.entry(alarm.clone()).or_default() += 1;
            }
            if let EventKind::CoverageGap { from, to, .. } = event.kind {
                self.uncovered_ms += to.unix_ms() - from.unix_ms();
            }
        }
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// A line for the camera, and one for each of its rules and alarms.
    pub fn text(&self, camera: &Camera) -> String {
        let mut text = format!("camera {:?}: {} frames", camera.name(), self.frames);
        if self.still_frames > 0 {
            let _ = write!(text, ", {} of them still", self.still_frames);
        }
        if self.uncovered_ms > 0 {
            let _ = write!(text, ", {:.1} s in coverage gaps", self.uncovered_ms as f64 / 1000.0);
        }
        if let Some(fps) = self.needed_fps {
            let _ = write!(text, ", needs {fps} fps");
        }
        text.push('\n');
        let counts = camera.counts(&self.totals);
        let crossings = |line: &LineCount| format!("{} forward, {} backward", line.forward, line.backward);
        let visits = |zone: &ZoneCount| format!("{} entered, {} left", zone.entered, zone.left);
        text.extend(counts.lines.iter().map(|(name, line)| rule_text("line", name, line, crossings)));
        text.extend(counts.zones.iter().map(|(name, zone)| rule_text("zone", name, zone, visits)));
        for (name, count) in &counts.inspections {
            let _ = writeln!(text, "  inspection {name:?}: {count}");
        }
        for (name, alarm) in camera.alarm_health() {
            let times = self.raised.get(&process_key(camera.name(), &name)).unwrap_or(&0);
            let state = serde_json::json!(alarm.state);
            let _ =
                writeln!(text, "  alarm {name:?}: {times} raised, {} at the end", state.as_str().unwrap_or_default());
        }
        text
    }
}

fn rule_text<T>(kind: &str, name: &str, counts: &RuleCounts<T>, words: impl Fn(&T) -> String) -> String {
    let labels = counts.labels.iter().map(|(label, count)| format!("    {}: {}\n", label.escape_debug(), words(count)));
    format!("  {kind} {name:?}: {}\n{}", words(&counts.total), labels.collect::<String>())
}
