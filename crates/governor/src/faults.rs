//! Turns the problems that every reading repeats into one event each.

use std::collections::BTreeMap;
use std::time::Duration;

use linewatch_core::power::PowerEvent;

/// A problem is reported once it has lasted this long, since sensors miss single samples.
const REPORT_AFTER: Duration = Duration::from_secs(2);
/// One that has been reported is reported again only after it has been away this long.
const REPORT_AGAIN_AFTER: Duration = Duration::from_secs(600);
const MAX_TRACKED: usize = 64;

#[derive(Debug)]
struct Occurrence {
    first: Duration,
    last: Duration,
    reported: bool,
}

/// Reports a problem once it has lasted, and only once.
#[derive(Debug, Default)]
pub struct FaultDebouncer(BTreeMap<String, Occurrence>);

impl FaultDebouncer {
    /// The events for those of the present `problems` that are due to be reported.
    pub fn update<'a>(&mut self, now: Duration, problems: impl IntoIterator<Item = &'a String>) -> Vec<PowerEvent> {
        let mut events = Vec::new();
        for problem in problems {
            if !self.0.contains_key(problem) && self.0.len() < MAX_TRACKED {
                self.0.insert(problem.clone(), Occurrence { first: now, last: now, reported: false });
            }
            let Some(occurrence) = self.0.get_mut(problem) else { continue };
            occurrence.last = now;
            if !occurrence.reported && now.saturating_sub(occurrence.first) >= REPORT_AFTER {
                occurrence.reported = true;
                events.push(PowerEvent::BoardFault { reason: problem.clone() });
            }
        }
        self.0.retain(|_, occurrence| {
            occurrence.last == now || (occurrence.reported && now.saturating_sub(occurrence.last) < REPORT_AGAIN_AFTER)
        });
        events
    }

    /// The former name of [`Self::update`].
    #[deprecated(note = "renamed to `update`")]
    pub fn news<'a>(&mut self, now: Duration, problems: impl IntoIterator<Item = &'a String>) -> Vec<PowerEvent> {
        self.update(now, problems)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blip_is_no_event_and_a_fault_that_comes_and_goes_is_one() {
        let mut faults = FaultDebouncer::default();
        let problem = ["no reading".to_owned()];
        let mut count = |seconds: std::ops::Range<u64>, present: fn(u64) -> bool| -> usize {
            seconds.map(|at| faults.update(Duration::from_secs(at), problem.iter().filter(|_| present(at))).len()).sum()
        };
        assert_eq!(count(0..100, |at| at % 2 == 0), 0);
        assert_eq!(count(100..2000, |at| at % 20 < 10), 1);
        assert_eq!(count(2000..3000, |at| at > 2900), 1);
    }
}
