//! Turns the problems that every reading repeats into one event each.

use std::collections::BTreeMap;
use std::time::Duration;

use linewatch_core::power::PowerEvent;

/// A problem is reported once it has lasted this long, since sensors miss single samples.
const LASTING: Duration = Duration::from_secs(2);
/// One that has been reported is reported again only after it has been away this long.
const FORGOTTEN: Duration = Duration::from_secs(600);
const MOST_REMEMBERED: usize = 64;

#[derive(Debug)]
struct Sighting {
    first: Duration,
    last: Duration,
    reported: bool,
}

/// Reports a problem once it has lasted, and only once.
#[derive(Debug, Default)]
pub struct FaultDebouncer(BTreeMap<String, Sighting>);

impl FaultDebouncer {
    /// The events for those of the present `problems` that are due to be reported.
    pub fn update<'a>(&mut self, now: Duration, problems: impl IntoIterator<Item = &'a String>) -> Vec<PowerEvent> {
        let mut events = Vec::new();
        for problem in problems {
            if !self.0.contains_key(problem) && self.0.len() < MOST_REMEMBERED {
                self.0.insert(problem.clone(), Sighting { first: now, last: now, reported: false });
            }
            let Some(sighting) = self.0.get_mut(problem) else { continue };
            sighting.last = now;
            if !sighting.reported && now.saturating_sub(sighting.first) >= LASTING {
                sighting.reported = true;
                events.push(PowerEvent::BoardFault { reason: problem.clone() });
            }
        }
        self.0.retain(|_, sighting| {
            sighting.last == now || (sighting.reported && now.saturating_sub(sighting.last) < FORGOTTEN)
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
        let (mut faults, problem) = (FaultDebouncer::default(), ["no reading".to_owned()]);
        let mut count = |seconds: std::ops::Range<u64>, present: fn(u64) -> bool| -> usize {
            seconds.map(|at| faults.update(Duration::from_secs(at), problem.iter().filter(|_| present(at))).len()).sum()
        };
        assert_eq!(count(0..100, |at| at % 2 == 0), 0);
        assert_eq!(count(100..2000, |at| at % 20 < 10), 1);
        assert_eq!(count(2000..3000, |at| at > 2900), 1);
    }
}
