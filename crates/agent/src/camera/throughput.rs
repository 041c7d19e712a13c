//! Parts a minute, for each of a camera's rules. Pure.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use linewatch_core::event::NewEvent;

/// Each change of a rate is a message, so it changes only this often.
const STEP: Duration = Duration::from_secs(5);
/// A minute of them.
const STEPS: usize = 12;

type PartsByRule = BTreeMap<String, u64>;

#[derive(Debug, Default)]
pub struct Throughput {
    /// When the present step ends. The first begins with the first frame.
    step_ends: Option<Duration>,
    present: PartsByRule,
    /// Oldest first.
    past: VecDeque<PartsByRule>,
}

impl Throughput {
    /// A part is a crossing of a line in either direction, or an entry to a zone.
    pub fn handle_frame(&mut self, at: Duration, events: &[NewEvent]) {
        self.step_ends.get_or_insert(at + STEP);
        self.tick(at);
        for rule in events.iter().filter(|event| event.kind.part().is_some()).filter_map(|event| event.rule.clone()) {
            *self.present.entry(rule).or_default() += 1;
        }
    }

    pub fn tick(&mut self, at: Duration) {
        while let Some(end) = self.step_ends.filter(|end| *end <= at) {
            if self.past.len() == STEPS {
                self.past.pop_front();
            }
            self.past.push_back(std::mem::take(&mut self.present));
            self.step_ends = Some(end + STEP);
        }
    }

    pub fn rename_rule(&mut self, from: &str, to: &str) {
        for step in self.past.iter_mut().chain([&mut self.present]) {
            if let Some(parts) = step.remove(from) {
                step.insert(to.into(), parts);
            }
        }
    }

    /// Over the last minute, or over as much of it as has passed since the first frame.
    pub fn per_minute(&self, rule: &str) -> Option<f64> {
        let parts: u64 = self.past.iter().filter_map(|step| step.get(rule)).sum();
        let tenths = (parts * 10 * STEPS as u64).checked_div(self.past.len() as u64)?;
        Some(tenths as f64 / 10.0)
    }
}

#[cfg(test)]
mod tests {
    use linewatch_core::event::{Direction, EventKind, Object};

    use super::*;

    #[test]
    fn a_rate_is_known_after_one_step_follows_a_rename_and_falls_to_zero_in_a_minute_without_frames() {
        let crossing = EventKind::LineCrossed { object: Object::default(), direction: Direction::Backward };
        let exit = EventKind::ZoneLeft { object: Object::default(), dwell_s: 1.0 };
        let events = [("gate", crossing), ("bin", exit)];
        let events = events.map(|(rule, kind)| NewEvent { rule: Some(rule.into()), ..NewEvent::now(kind) });
        let mut throughput = Throughput::default();
        throughput.tick(Duration::from_secs(90));
        for half_second in 0..240 {
            throughput.handle_frame(Duration::from_millis(100_000 + half_second * 500), &events);
            assert_eq!(throughput.per_minute("gate"), (half_second >= 10).then_some(120.0));
        }
        assert_eq!(throughput.per_minute("bin"), Some(0.0));
        throughput.rename_rule("gate", "exit");
        for (seconds, rate) in [(250, 60.0), (280, 0.0)] {
            throughput.tick(Duration::from_secs(seconds));
            assert_eq!(throughput.per_minute("exit"), Some(rate));
        }
    }
}
