//! Tells a backlog that is falling behind from one that is draining. Pure.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use linewatch_core::delivery::OutboxHealth;

/// A backlog is judged by this much of its past.
const SPAN: Duration = Duration::from_secs(6);

/// After a longer time without a connection, the past says nothing about the link.
const MAX_PAUSE: Duration = Duration::from_secs(3);

/// Events younger than this are only on their way.
const FRESH_S: f64 = 2.0;

/// Events older than this are late, even if they do not grow in number.
const LATE_S: f64 = 5.0;

struct Sample {
    at: Instant,
    accepted: u64,
    depth: u64,
    age_s: f64,
}

#[derive(Default)]
pub struct BacklogWatch {
    samples: VecDeque<Sample>,
    is_raised: bool,
}

impl BacklogWatch {
    /// To be called only while connected. `accepted` is the newest event accepted, or `None` if none is waiting.
    pub fn observe(&mut self, now: Instant, accepted: Option<u64>, outbox: &OutboxHealth) {
        let Some(accepted) = accepted else {
            *self = Self::default();
            return;
        };
        let age_s = outbox.oldest_age_s.unwrap_or(0.0);
        // The margin keeps the alarm from coming and going with each batch of events.
        if self.samples.back().is_some_and(|last| last.accepted != accepted) && age_s < FRESH_S / 2.0 {
            self.is_raised = false;
        }
        if self.samples.back().is_some_and(|last| now > last.at + MAX_PAUSE) {
            self.samples.clear();
        }
        self.samples.push_back(Sample { at: now, accepted, depth: outbox.depth, age_s });
        while self.samples.get(1).is_some_and(|second| now >= second.at + SPAN) {
            self.samples.pop_front();
        }
        self.is_raised |= self.is_falling_behind();
    }

    /// It stays until events are fresh again.
    pub fn alarm(&self) -> Option<&'static str> {
        self.is_raised.then_some("events are falling behind: the link is too slow, or the broker is not accepting them")
    }

    fn is_falling_behind(&self) -> bool {
        let (Some(first), Some(last)) = (self.samples.front(), self.samples.back()) else { return false };
        if last.at < first.at + SPAN {
            return false;
        }
        // Events come in batches, so the least of the last third is compared with the most of the first.
        let early = self.samples.iter().filter(|sample| sample.at <= first.at + SPAN / 3);
        let late = self.samples.iter().filter(|sample| sample.at + SPAN / 3 >= last.at);
        let grows = late.map(|sample| sample.depth).min() > early.map(|sample| sample.depth).max();
        // This needs no age, which is wrong after the clock has been set back.
        let is_stuck = last.accepted == first.accepted;
        is_stuck || (grows && last.age_s >= FRESH_S) || (last.age_s >= LATE_S && last.age_s > first.age_s)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times at which the alarm stands, with 10 events a second in batches, over a link that takes `per_s`.
    fn alarmed(waiting_at_start: u64, per_s: impl Fn(f64) -> f64) -> Vec<f64> {
        let start = Instant::now();
        let mut watch = BacklogWatch::default();
        let mut sent = 0.0;
        let mut times = Vec::new();
        for tick in 0..400 {
            let time_s = tick as f64 / 4.0;
            let made = waiting_at_start + 5 * (tick / 2 + 1);
            let depth = made - sent as u64;
            let outbox = OutboxHealth { depth, oldest_age_s: Some(depth as f64 / 10.0), ..OutboxHealth::default() };
            watch.observe(start + Duration::from_secs_f64(time_s), (depth > 0).then_some(sent as u64), &outbox);
            times.extend(watch.alarm().map(|_| time_s));
            sent = f64::min(sent + per_s(time_s) / 4.0, made as f64);
        }
        times
    }

    #[test]
    fn a_backlog_that_grows_is_an_alarm_within_ten_seconds_and_until_it_has_gone() {
        for slow in [0.0, 3.0, 8.0] {
            let times = alarmed(0, |time_s| if time_s < 50.0 { slow } else { 100.0 });
            assert!(times[0] <= 10.0 && (50.0..60.0).contains(&times[times.len() - 1]), "{times:?}");
            assert!(times.windows(2).all(|pair| pair[1] - pair[0] == 0.25));
        }
    }

    #[test]
    fn a_link_that_keeps_up_or_drains_an_outage_is_no_alarm() {
        assert!(alarmed(0, |_| 10.0).is_empty());
        assert!(alarmed(5000, |_| 12.0).is_empty());
    }
}
