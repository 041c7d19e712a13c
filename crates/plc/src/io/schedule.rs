//! When an output is on. It is handed the time, and does no I/O.

use std::collections::VecDeque;
use std::time::Duration;

use linewatch_core::config::wiring::{DEFAULT_PULSE_MS, OutputConfig, SafeLevel, When};

/// The most pulses that one output has under way.
pub const MAX_PULSES: usize = 1024;
/// How long a state holds unless it is told again. Whoever tells it may hang, and the output must not hang with it.
pub const STATE_LIFETIME: Duration = Duration::from_secs(2);

pub struct Schedule {
    is_safe_on: bool,
    delay: Option<Duration>,
    length: Duration,
    /// Whether the other end counts the pulses, so that two must not run together.
    is_counted: bool,
    /// When each pulse that has not begun is due, earliest first.
    waiting: VecDeque<Duration>,
    pulse_ends: Duration,
    /// The level between pulses, and when that was last told.
    state: Option<(bool, Duration)>,
    /// Parts that passed the camera while the node was blind are on their way to the gate until then.
    safe_until: Duration,
    missed: u64,
}

impl Schedule {
    pub fn new(config: &OutputConfig) -> Self {
        let millis = |ms: u32| Duration::from_millis(ms.into());
        Self {
            is_safe_on: config.safe == SafeLevel::On,
            delay: config.delay_ms.map(millis),
            length: millis(config.pulse_ms.unwrap_or(DEFAULT_PULSE_MS)),
            is_counted: config.when == When::Crossing && config.delay_ms.is_none(),
            waiting: VecDeque::new(),
            pulse_ends: Duration::ZERO,
            state: None,
            safe_until: Duration::ZERO,
            missed: 0,
        }
    }

    /// Books a pulse for a trigger or crossing at the time `origin`.
    pub fn handle_pulse(&mut self, now: Duration, origin: Duration) {
        if self.waiting.len() >= MAX_PULSES {
            self.missed += 1;
            return;
        }
        let due = match self.delay {
            Some(delay) => origin + delay,
            None if self.is_counted => {
                let last_ends = self.waiting.back().map_or(self.pulse_ends, |&due| due + self.length);
                now.max(last_ends + self.length)
            }
            None => now,
        };
        self.waiting.insert(self.waiting.partition_point(|&other| other <= due), due);
    }

    /// Books the pulse of a pass. Without a delay it would begin at once, so `deadline` must not have gone by.
    pub fn handle_pass(&mut self, now: Duration, origin: Duration, deadline: Duration) {
        if self.delay.is_none() && now > deadline {
            self.missed += 1;
        } else {
            self.handle_pulse(now, origin);
        }
    }

    /// Sets the level between pulses. `None` says that the node cannot tell, which asks for the safe level.
    pub fn handle_state(&mut self, now: Duration, level: Option<bool>) {
        if self.known_state(now).is_none() {
            self.safe_until = now + self.delay.unwrap_or_default();
        }
        self.state = level.map(|level| (level, now));
    }

    /// The level to drive now.
    pub fn poll_level(&mut self, now: Duration) -> bool {
        while let Some(due) = self.waiting.pop_front_if(|due| *due <= now) {
            // A late pulse would act on the next part, and the end of one might be too short to act at all.
            if now - due > self.length / 2 {
                self.missed += 1;
            } else {
                self.pulse_ends = due + self.length;
            }
        }
        let steady = self.known_state(now).filter(|_| now >= self.safe_until);
        now < self.pulse_ends || steady.unwrap_or(self.is_safe_on)
    }

    /// When the level may next change by itself.
    pub fn poll_timeout(&self, now: Duration) -> Option<Duration> {
        let state_ends = self.state.map(|(_, told)| told + STATE_LIFETIME);
        let ends = state_ends.into_iter().chain([self.pulse_ends, self.safe_until]).filter(|&time| time > now);
        ends.chain(self.waiting.front().copied()).min()
    }

    /// Gives up the pulses that are due, because the wire cannot be driven.
    pub fn skip_due(&mut self, now: Duration) {
        while self.waiting.pop_front_if(|due| *due <= now).is_some() {
            self.missed += 1;
        }
    }

    /// Gives up the pulse that is being driven, because that has failed.
    pub fn abandon_pulse(&mut self, now: Duration) {
        self.missed += u64::from(now < self.pulse_ends);
        self.pulse_ends = self.pulse_ends.min(now);
    }

    /// Gives up every pulse, because the output is being closed.
    pub fn abandon_all(&mut self) {
        self.skip_due(Duration::MAX);
    }

    /// The pulses that were not given since the last call.
    pub fn take_missed(&mut self) -> u64 {
        std::mem::take(&mut self.missed)
    }

    fn known_state(&self, now: Duration) -> Option<bool> {
        self.state.filter(|&(_, told)| now < told + STATE_LIFETIME).map(|(level, _)| level)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;
    use std::path::Path;

    use super::*;

    fn schedule(settings: &str) -> Schedule {
        let text = format!("name = 'gate'\ngpio = 'A'\nof = 'a/b'\n{settings}");
        Schedule::new(&linewatch_core::config::parse(&text, Path::new("/")).unwrap())
    }

    fn ms(ms: u64) -> Duration {
        Duration::from_millis(ms)
    }

    /// The spans in which it is on, when it is looked at only when it asks to be.
    fn spans(schedule: &mut Schedule, from: u64) -> Vec<Range<u128>> {
        let mut spans = Vec::new();
        let mut on_since = None;
        let mut next = Some(ms(from));
        while let Some(now) = next {
            if schedule.poll_level(now) {
                on_since.get_or_insert(now.as_millis());
            } else {
                spans.extend(on_since.take().map(|since| since..now.as_millis()));
            }
            next = schedule.poll_timeout(now);
        }
        spans.extend(on_since.map(|since| since..u128::MAX));
        spans
    }

    #[test]
    fn each_of_many_parts_gets_its_pulse_a_fixed_time_after_its_trigger() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut schedule = schedule("when = 'pass'\ndelay_ms = 60000\npulse_ms = 20");
        let mut triggers: Vec<u64> = (0..500).map(|part| part * 100 + random.u64(..70)).collect();
        let expected: Vec<_> = triggers.iter().map(|&at| u128::from(at) + 60_000..u128::from(at) + 60_020).collect();
        random.shuffle(&mut triggers);
        triggers.iter().for_each(|&at| schedule.handle_pulse(ms(50_000), ms(at)));
        assert_eq!(spans(&mut schedule, 50_000), expected);
        assert_eq!(schedule.take_missed(), 0);
    }

    #[test]
    fn a_gate_stays_open_for_close_parts_but_counted_pulses_are_kept_apart() {
        let mut gate = schedule("when = 'reject'\ndelay_ms = 500");
        let mut counter = schedule("when = 'crossing'");
        for origin in [1000, 1060] {
            gate.handle_pulse(ms(1100), ms(origin));
            counter.handle_pulse(ms(1100), ms(origin));
        }
        assert_eq!(spans(&mut gate, 1100), [Range { start: 1500, end: 1660 }]);
        assert_eq!(spans(&mut counter, 1100), [1100..1200, 1300..1400]);
    }

    #[test]
    fn a_pulse_that_is_too_late_or_one_too_many_is_counted_and_not_given() {
        let mut schedule = schedule("when = 'pass'\ndelay_ms = 500");
        schedule.handle_pulse(ms(551), ms(0));
        assert!(!schedule.poll_level(ms(551)));
        assert_eq!(schedule.take_missed(), 1);
        schedule.handle_pulse(ms(1550), ms(1000));
        assert_eq!(spans(&mut schedule, 1550), [Range { start: 1550, end: 1600 }]);
        (0..=MAX_PULSES).for_each(|_| schedule.handle_pulse(ms(2000), ms(2000)));
        assert_eq!(schedule.take_missed(), 1);
    }

    #[test]
    fn a_pass_that_a_busy_driver_takes_after_its_deadline_is_given_only_if_its_delay_still_holds() {
        for (delay, taken_at, pulses) in [("", 200, 1), ("", 201, 0), ("delay_ms = 500", 201, 1)] {
            let mut schedule = schedule(&format!("when = 'pass'\n{delay}"));
            schedule.handle_pass(ms(taken_at), ms(0), ms(200));
            assert_eq!((spans(&mut schedule, taken_at).len() as u64, schedule.take_missed()), (pulses, 1 - pulses));
        }
    }

    #[test]
    fn a_gate_that_is_safe_on_rejects_every_part_that_passed_a_blind_node() {
        let mut schedule = schedule("when = 'reject'\nsafe = 'on'\ndelay_ms = 500");
        assert!(schedule.poll_level(ms(0)));
        schedule.handle_state(ms(1000), Some(false));
        schedule.handle_state(ms(1250), Some(false));
        // Nothing is told after that.
        assert_eq!(spans(&mut schedule, 1250), [1250..1500, 3250..u128::MAX]);
        schedule.handle_state(ms(4000), Some(false));
        assert!(schedule.poll_level(ms(4499)) && !schedule.poll_level(ms(4500)));
        schedule.handle_state(ms(4600), None);
        assert!(schedule.poll_level(ms(4600)));
    }

    #[test]
    fn a_state_is_followed_only_while_it_is_renewed() {
        let mut schedule = schedule("when = 'ready'");
        assert!(!schedule.poll_level(ms(0)));
        schedule.handle_state(ms(100), Some(true));
        assert_eq!(spans(&mut schedule, 100), [Range { start: 100, end: 2100 }]);
    }
}
