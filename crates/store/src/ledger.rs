//! Which events exist, which are gone, and which of those the broker never had. Pure.

use std::collections::BTreeMap;

use linewatch_core::alarm::{RaisedAlarm, split_process_key};
use linewatch_core::context::Context;
use linewatch_core::counts::Totals;
use linewatch_core::event::{EventKind, NewEvent};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::periods::PeriodState;

/// The stored format. It changes only if an older release would misread the file.
pub const FORMAT: u32 = 1;

/// The most ranges of lost events that are kept apart.
const MAX_GAPS: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub format: u32,
    pub epoch: String,
    /// The newest event.
    pub last_seq: u64,
    /// Every event up to this one has been accepted or dropped.
    pub gone: u64,
    /// The bytes of all the chunks ever made.
    pub bytes: u64,
    /// The events ever dropped.
    pub dropped: u64,
    /// The losses whose report the broker has not accepted yet, oldest first.
    gaps: Vec<Gap>,
    /// Rises with every write, of the outbox or of the second copy.
    #[serde(default)]
    pub generation: u64,
    /// A checksum of `generation`, `epoch`, `last_seq` and the totals.
    #[serde(default)]
    seal: u32,
    /// The process alarms that these events have raised and not cleared, by key. Being committed with the events, they
    /// let no crash repeat or lose a change.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub alarms: BTreeMap<String, RaisedAlarm>,
    /// What events are being stamped with.
    #[serde(default)]
    pub context: Context,
    /// The open hours and shifts.
    #[serde(default)]
    pub periods: PeriodState,
    /// What a later release has added, kept for when it is back.
    #[serde(flatten)]
    later: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Gap {
    first_seq: u64,
    last_seq: u64,
    count: u64,
    reason: String,
    /// The event that reports it.
    report: Option<u64>,
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            format: FORMAT,
            epoch: new_epoch(),
            last_seq: 0,
            gone: 0,
            bytes: 0,
            dropped: 0,
            gaps: Default::default(),
            generation: 0,
            seal: 0,
            alarms: BTreeMap::new(),
            context: Context::default(),
            periods: PeriodState::default(),
            later: Default::default(),
        }
    }

    pub fn is_plausible(&self) -> bool {
        self.format == FORMAT && self.gone <= self.last_seq
    }

    /// Notes an event that raises or clears a process alarm.
    pub fn follow_alarms(&mut self, event: &NewEvent) {
        match &event.kind {
            EventKind::AlarmRaised { alarm, message, .. } if split_process_key(alarm).is_some() => {
                self.alarms.insert(alarm.clone(), RaisedAlarm { since: event.time, message: message.clone() });
            }
            EventKind::AlarmCleared { alarm } => drop(self.alarms.remove(alarm)),
            _ => {}
        }
    }

    /// Begins a generation, which is about to be written with these totals.
    pub fn seal(&mut self, totals: &Totals) {
        self.generation += 1;
        self.seal = self.checksum(totals);
    }

    /// False after damage, and after a release that keeps no second copy has added an event.
    pub fn is_sealed_with(&self, totals: &Totals) -> bool {
        self.seal == self.checksum(totals)
    }

    fn checksum(&self, totals: &Totals) -> u32 {
        let sealed = (self.generation, &self.epoch, self.last_seq, Vec::from_iter(totals));
        let digest = Sha256::digest(serde_json::to_vec(&sealed).unwrap_or_default());
        u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]])
    }

    /// Notes that the broker has the events up to `seq`, apart from those that were dropped.
    pub fn accept(&mut self, seq: u64) {
        self.gone = self.gone.max(seq);
        self.gaps.retain(|gap| gap.report.is_none_or(|report| report > seq));
        self.skip_gaps();
    }

    /// Moves `gone` over the lost events that follow it.
    fn skip_gaps(&mut self) {
        for gap in &self.gaps {
            if gap.first_seq == self.gone + 1 {
                self.gone = gap.last_seq;
            }
        }
    }

    /// Notes that the events up to `last_seq` were dropped, from `first_seq` or the oldest that was left.
    pub fn lose(&mut self, first_seq: u64, last_seq: u64, reason: &str) {
        let first_seq = first_seq.max(self.gone + 1);
        if first_seq > last_seq {
            return;
        }
        let count = last_seq - first_seq + 1;
        self.dropped += count;
        for gap in &mut self.gaps {
            gap.report.take_if(|report| (first_seq..=last_seq).contains(report));
        }
        self.gaps.push(Gap { first_seq, last_seq, count, reason: reason.to_owned(), report: None });
        self.gaps.sort_by_key(|gap| gap.first_seq);
        self.skip_gaps();
        // Past the limit, ranges that do not touch are joined too. Their count stays exact.
        let mut excess = self.gaps.len().saturating_sub(MAX_GAPS);
        self.gaps.dedup_by(|next, gap| {
            let touches = next.first_seq == gap.last_seq + 1;
            let joins = gap.report.is_none()
                && next.report.is_none()
                && (touches || (excess > 0 && next.last_seq <= self.gone));
            if joins {
                gap.last_seq = gap.last_seq.max(next.last_seq);
                gap.count += next.count;
                excess = excess.saturating_sub(1);
            }
            joins
        });
    }

    /// Like [`Ledger::lose`], for a range of which parts may be known to be lost already.
    pub fn lose_missing(&mut self, first_seq: u64, last_seq: u64, reason: &str) {
        let mut next_seq = first_seq.max(self.gone + 1);
        while next_seq <= last_seq {
            let known = self.gaps.iter().find(|gap| gap.last_seq >= next_seq && gap.first_seq <= last_seq);
            let Some((known_first, known_last)) = known.map(|gap| (gap.first_seq, gap.last_seq)) else {
                return self.lose(next_seq, last_seq, reason);
            };
            self.lose(next_seq, known_first.saturating_sub(1), reason);
            next_seq = known_last + 1;
        }
    }

    /// How many events after `gone` were dropped from the middle of the queue.
    pub fn holes(&self) -> u64 {
        self.gaps.iter().filter(|gap| gap.first_seq > self.gone).map(|gap| gap.count).sum()
    }

    pub fn has_unreported_gap(&self) -> bool {
        self.gaps.iter().any(|gap| gap.report.is_none())
    }

    /// Reports of the unreported gaps, which the caller must make the next events.
    pub fn report_gaps(&mut self) -> Vec<EventKind> {
        let unreported = self.gaps.iter_mut().filter(|gap| gap.report.is_none());
        let report = |(gap, seq): (&mut Gap, u64)| {
            gap.report = Some(seq);
            let first_seq = Some(gap.first_seq);
            let last_seq = Some(gap.last_seq);
            EventKind::EventsLost { first_seq, last_seq, count: gap.count, reason: gap.reason.clone() }
        };
        unreported.zip(self.last_seq + 1..).map(report).collect()
    }
}

pub fn new_epoch() -> String {
    // The hasher takes its keys from the kernel, so boards that boot alike, with no clock, still differ.
    let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::time::SystemTime::now());
    format!("{seed:016x}")
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, VecDeque};

    use super::*;

    /// Whatever the order of overflows and deliveries, reports included, each event is delivered or reported once.
    #[test]
    fn every_event_is_delivered_or_named_in_a_delivered_report() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut ledger = Ledger::new();
            let mut waiting: VecDeque<(u64, Option<EventKind>)> = VecDeque::new();
            let mut accounted = BTreeSet::new();
            for step in 0.. {
                let ending = step >= 100;
                if ending && waiting.is_empty() {
                    break;
                }
                if !ending && random.bool() {
                    ledger.last_seq += 1;
                    waiting.push_back((ledger.last_seq, None));
                } else if !ending && waiting.len() > 1 && random.bool() {
                    let (seq, _) = waiting.remove(random.usize(..waiting.len() - 1)).unwrap();
                    ledger.lose(seq, seq, "test");
                } else if let Some((seq, report)) = waiting.pop_front() {
                    assert!(accounted.insert(seq));
                    if let Some(EventKind::EventsLost { first_seq: Some(first), last_seq: Some(last), count, .. }) =
                        report
                    {
                        assert_eq!(count, last - first + 1);
                        assert!((first..=last).all(|lost| accounted.insert(lost)), "seed {seed}");
                    }
                    ledger.accept(seq);
                    for report in ledger.report_gaps() {
                        ledger.last_seq += 1;
                        waiting.push_back((ledger.last_seq, Some(report)));
                    }
                }
                assert_eq!(ledger.last_seq - ledger.gone - ledger.holes(), waiting.len() as u64, "seed {seed}");
            }
            assert_eq!(accounted, (1..=ledger.last_seq).collect(), "seed {seed}");
        }
    }
}
