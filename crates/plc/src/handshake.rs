//! One inspection's handshake with a PLC, on any protocol.
//!
//! A PLC polls, and would miss a pulse. So each signal is held until the other side has answered it:
//!
//! ```text
//! PLC   trigger               __/‾‾‾‾‾\___________________________
//! node  trigger acknowledged  ___/‾‾‾‾‾\__________________________
//! node  result valid          ______________/‾‾‾‾‾‾‾‾\____________
//! PLC   result acknowledged   ______________________/‾‾‾‾‾\_______
//! ```
//!
//! The next trigger need not wait for a result. Results are shown one at a time, in the order of their triggers.

use std::collections::VecDeque;
use std::time::Duration;

use linewatch_core::inspection::{Cause, Grade};

/// The most parts that have been triggered and whose results are not yet acknowledged.
pub const MAX_PARTS: usize = 8;
/// How long after its deadline a part waits for the agent's answer, before it gets `no_result` here. It is there
/// so that the cause arrives: the caller gives no pass after the deadline.
const GRACE: Duration = Duration::from_millis(100);

/// One part's result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PartResult {
    /// The PLC's number for the part.
    pub part: u32,
    /// Why it did not pass, or `None` if it did.
    pub cause: Option<Cause>,
    /// From the trigger to the result.
    pub latency: Duration,
}

impl PartResult {
    /// Whether the part passed, failed or could not be judged.
    pub fn grade(&self) -> Grade {
        self.cause.map_or(Grade::Pass, Cause::grade)
    }
}

/// What the PLC sees at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Signals {
    /// Whether another part's result could be kept.
    pub has_room: bool,
    /// The trigger has been taken, and is still raised.
    pub is_trigger_acknowledged: bool,
    /// The valid result. It does not change until it is acknowledged.
    pub result: Option<PartResult>,
    /// The results that have been shown, with the present one. It wraps.
    pub result_number: u16,
    /// A result has been lost since the queue was last empty.
    pub has_overrun: bool,
    /// The results lost so far. It wraps.
    pub lost: u16,
}

#[derive(Debug)]
struct Entry {
    /// Until the part is decided, this is what it gets if no answer comes.
    result: PartResult,
    /// The trigger's token and the end of the wait, while it is undecided.
    awaited: Option<(u64, Duration)>,
}

/// The node's side.
#[derive(Debug, Default)]
pub struct Handshake {
    trigger: bool,
    acknowledge: bool,
    queue: VecDeque<Entry>,
    acknowledged: u16,
    has_overrun: bool,
    lost: u64,
    /// How many of those [`Self::take_lost`] has given.
    reported: u64,
}

impl Handshake {
    /// Takes the level of the PLC's trigger, and says whether it has just risen. If so, call [`Self::expect`].
    pub fn handle_trigger(&mut self, level: bool) -> bool {
        let was_raised = std::mem::replace(&mut self.trigger, level);
        level && !was_raised
    }

    /// Keeps a place for the result of the trigger with this token.
    pub fn expect(&mut self, now: Duration, token: u64, part: u32, deadline: Duration) {
        let latency = deadline + GRACE;
        let result = PartResult { part, cause: Some(Cause::Deadline), latency };
        self.push(Entry { result, awaited: Some((token, now + latency)) });
    }

    /// Takes the answer to a trigger. One that comes late, or twice, changes nothing.
    pub fn handle_answer(&mut self, now: Duration, token: u64, cause: Option<Cause>, latency: Duration) {
        let is_awaiting = |entry: &&mut Entry| entry.awaited.is_some_and(|(ours, until)| ours == token && now < until);
        if let Some(entry) = self.queue.iter_mut().find(is_awaiting) {
            *entry = Entry { result: PartResult { cause, latency, ..entry.result }, awaited: None };
        }
    }

    /// Takes the result of a part that something other than the PLC has triggered.
    pub fn handle_result(&mut self, result: PartResult) {
        self.push(Entry { result, awaited: None });
    }

    /// Takes the level of the PLC's "result acknowledged".
    pub fn handle_acknowledge(&mut self, now: Duration, level: bool) {
        if level && self.shown(now).is_some() {
            self.queue.pop_front();
            self.acknowledged = self.acknowledged.wrapping_add(1);
            self.has_overrun &= !self.queue.is_empty();
        }
        self.acknowledge = level;
    }

    /// What the PLC sees now.
    pub fn signals(&self, now: Duration) -> Signals {
        let result = self.shown(now);
        Signals {
            has_room: self.queue.len() < MAX_PARTS,
            is_trigger_acknowledged: self.trigger,
            result,
            result_number: self.acknowledged.wrapping_add(result.is_some().into()),
            has_overrun: self.has_overrun,
            lost: self.lost as u16,
        }
    }

    /// The results that have found the queue full since the last call.
    pub fn take_lost(&mut self) -> u64 {
        self.lost - std::mem::replace(&mut self.reported, self.lost)
    }

    fn shown(&self, now: Duration) -> Option<PartResult> {
        let first = self.queue.front().filter(|_| !self.acknowledge)?;
        first.awaited.is_none_or(|(_, until)| now >= until).then_some(first.result)
    }

    /// It is the newest that is lost, since the PLC may be reading the oldest.
    fn push(&mut self, entry: Entry) {
        if self.queue.len() < MAX_PARTS {
            self.queue.push_back(entry);
        } else {
            self.has_overrun = true;
            self.lost += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    const DEADLINE: Duration = Duration::from_millis(200);
    const START: Duration = Duration::ZERO;

    fn pass(part: u32) -> PartResult {
        PartResult { part, cause: None, latency: Duration::ZERO }
    }

    #[test]
    fn a_held_trigger_is_one_trigger() {
        let mut handshake = Handshake::default();
        let rises = [false, true, true, false, true].map(|level| handshake.handle_trigger(level));
        assert_eq!(rises, [false, true, false, false, true]);
        assert!(handshake.signals(START).is_trigger_acknowledged);
    }

    #[test]
    fn a_held_acknowledgement_frees_one_result_and_hides_the_next() {
        let mut handshake = Handshake::default();
        handshake.handle_result(pass(1));
        handshake.handle_result(pass(2));
        for _ in 0..3 {
            handshake.handle_acknowledge(START, true);
            assert_eq!(handshake.signals(START).result, None);
        }
        handshake.handle_acknowledge(START, false);
        let signals = handshake.signals(START);
        assert_eq!((signals.result, signals.result_number), (Some(pass(2)), 2));
    }

    #[test]
    fn a_plc_that_never_acknowledges_keeps_the_oldest_results_and_is_told_of_the_rest() {
        let mut handshake = Handshake::default();
        (1..=11).for_each(|part| handshake.handle_result(pass(part)));
        assert!(!handshake.signals(START).has_room);
        for part in 1..=8 {
            let signals = handshake.signals(START);
            assert_eq!((signals.result, signals.has_overrun, signals.lost), (Some(pass(part)), true, 3));
            handshake.handle_acknowledge(START, true);
            handshake.handle_acknowledge(START, false);
        }
        let expected = Signals { has_room: true, result_number: 8, lost: 3, ..Signals::default() };
        assert_eq!(handshake.signals(START), expected);
    }

    #[test]
    fn each_part_gets_one_steady_result_in_order_and_passes_only_by_its_own_timely_pass() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut handshake = Handshake::default();
        let mut now = START;
        let mut triggered = Vec::new();
        let mut first_answers = BTreeMap::new();
        let mut collected = Vec::new();
        let mut showing = None;
        for _ in 0..200_000 {
            now += Duration::from_millis(random.u64(..20));
            let signals = handshake.signals(now);
            assert!(showing.is_none() || signals.result == showing, "a valid result changed");
            showing = signals.result;
            match random.u8(..4) {
                0 => {
                    if handshake.handle_trigger(random.bool() && signals.has_room) {
                        handshake.expect(now, triggered.len() as u64, triggered.len() as u32, DEADLINE);
                        triggered.push(now);
                    }
                }
                1 if !triggered.is_empty() => {
                    let part = random.usize(triggered.len().saturating_sub(4)..triggered.len());
                    let cause = random.bool().then_some(Cause::Count);
                    handshake.handle_answer(now, part as u64, cause, Duration::ZERO);
                    first_answers.entry(part).or_insert((now, cause));
                }
                _ => {
                    let level = random.bool();
                    collected.extend(showing.take_if(|_| level));
                    handshake.handle_acknowledge(now, level);
                }
            }
        }
        assert!(triggered.len() > 5000 && triggered.len() - collected.len() <= MAX_PARTS);
        for (part, result) in collected.iter().enumerate() {
            let timely = first_answers.get(&part).filter(|(at, _)| *at < triggered[part] + DEADLINE + GRACE);
            let expected = timely.map_or(Some(Cause::Deadline), |&(_, cause)| cause);
            assert_eq!((result.part as usize, result.cause), (part, expected));
        }
        assert_eq!(handshake.take_lost(), 0);
    }
}
