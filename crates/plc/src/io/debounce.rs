//! An input's level without its bounces. It is handed the time, and does no I/O.
//!
//! The first edge counts at once, so a trigger is not delayed and a short one is not lost. Later edges are bounces
//! until the input has been quiet for the period.

use std::time::Duration;

/// A new level, and the time of the edge that brought it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Change {
    pub is_high: bool,
    pub at: Duration,
}

pub struct Debounce {
    period: Duration,
    level: bool,
    raw: bool,
    /// Absent once the input has been quiet for the period.
    last_edge: Option<Duration>,
    bounces: u64,
}

impl Debounce {
    /// The level that an input has when it is opened is no change.
    pub fn new(period: Duration, level: bool) -> Self {
        Self { period, level, raw: level, last_edge: None, bounces: 0 }
    }

    pub fn is_high(&self) -> bool {
        self.level
    }

    /// Takes an edge or a sample. The end of a short pulse may come out together with the next edge.
    pub fn handle_level(&mut self, at: Duration, raw: bool) -> impl Iterator<Item = Change> + use<> {
        let settled = self.last_edge.take_if(|last| at >= *last + self.period).and_then(|last| self.follow(last));
        let mut fresh = None;
        if raw != self.raw {
            self.raw = raw;
            match self.last_edge.replace(at) {
                Some(_) => self.bounces += 1,
                None => fresh = self.follow(at),
            }
        }
        settled.into_iter().chain(fresh)
    }

    /// When to give it a sample, if no edge comes before then.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.last_edge.map(|last| last + self.period)
    }

    /// The edges that came too soon after another, since the last call.
    pub fn take_bounces(&mut self) -> u64 {
        std::mem::take(&mut self.bounces)
    }

    fn follow(&mut self, at: Duration) -> Option<Change> {
        let has_changed = self.raw != self.level;
        self.level = self.raw;
        has_changed.then_some(Change { is_high: self.level, at })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_millis(5);

    #[test]
    fn a_bouncing_contact_changes_once_at_its_first_edge_and_a_short_pulse_is_not_lost() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut debounce = Debounce::new(PERIOD, false);
        let mut level = false;
        let mut now = Duration::ZERO;
        let mut expected = Vec::new();
        let mut seen = Vec::new();
        let mut bounces = 0;
        for _ in 0..2000 {
            let edges = random.u64(1..8);
            for edge in 1..=edges {
                now += Duration::from_micros(random.u64(1..5000));
                level = !level;
                seen.extend(debounce.handle_level(now, level));
                let ends_a_pulse = edge == edges && edges.is_multiple_of(2);
                if edge == 1 || ends_a_pulse {
                    expected.push(Change { is_high: level, at: now });
                }
            }
            bounces += edges - 1;
            now += PERIOD;
            // A reader that has fallen behind sees the next edge before it looks at the time.
            if random.bool() {
                seen.extend(debounce.handle_level(debounce.poll_timeout().unwrap(), level));
            }
        }
        seen.extend(debounce.handle_level(now, level));
        assert_eq!(seen, expected);
        assert_eq!(debounce.take_bounces(), bounces);
    }
}
