//! One camera's coverage gaps. Pure.
//!
//! A gap runs from the last frame that could be trusted to the next one. Its length comes from monotonic time, and
//! its ends are turned into wall time only when it is reported, so a step of the clock cannot stretch or invert it.

use std::time::Duration;

use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::time::Timestamp;

use crate::clock::Now;

/// A long gap is reported in parts that join up, so that nobody has to wait for its end to learn of it.
const FIRST_PART: Duration = Duration::from_secs(60);
const LATER_PARTS: Duration = Duration::from_secs(3600);
const MAX_REASONS: usize = 3;

#[derive(Debug)]
pub struct Coverage {
    /// Up to here, all time was either watched or reported as a gap.
    accounted: Duration,
    /// Replaces `accounted` when that moment was in an earlier run of the service.
    accounted_earlier: Option<Timestamp>,
    /// Whether a frame has ever been trusted. A new camera's first connection is no gap, unless it goes badly.
    has_covered: bool,
    is_blind: bool,
    /// The causes of the open gap, in order. There is none if this is empty.
    reasons: Vec<String>,
    part: Duration,
}

impl Coverage {
    /// `earlier` is how far an earlier run of the service had got.
    pub fn new(at: Duration, earlier: Option<Timestamp>) -> Self {
        Self {
            accounted: at,
            accounted_earlier: earlier,
            has_covered: earlier.is_some(),
            is_blind: false,
            reasons: earlier.map(|_| "the service was not running".into()).into_iter().collect(),
            part: FIRST_PART,
        }
    }

    /// Frames can no longer be trusted, and could not be since `since`.
    pub fn lose(&mut self, since: Duration, reason: &str) {
        if self.reasons.is_empty() && self.part == FIRST_PART {
            self.accounted = self.accounted.min(since);
        }
        self.is_blind = true;
        if self.reasons.len() < MAX_REASONS && !self.reasons.iter().any(|known| known == reason) {
            self.reasons.push(reason.into());
        }
    }

    /// The next frame can be trusted.
    pub fn regain(&mut self) {
        self.is_blind = false;
    }

    /// A frame was analysed. A wait of more than `timeout` since the last is a gap, even if nothing said why.
    pub fn handle_frame(&mut self, now: Now, timeout: Duration) -> Option<NewEvent> {
        if self.is_blind || now.at < self.accounted {
            return None;
        }
        let was_silent = self.has_covered && now.at - self.accounted > timeout;
        let gap = (was_silent || !self.reasons.is_empty()).then(|| self.report(now, false));
        *self = Self { has_covered: true, ..Self::new(now.at, None) };
        gap
    }

    /// Gives the next part of a long gap, when it is due.
    pub fn tick(&mut self, now: Now, timeout: Duration) -> Option<NewEvent> {
        (now.at.saturating_sub(self.accounted) >= self.part.max(timeout)).then(|| self.report(now, true))
    }

    /// Gives what there is of an open gap, because the service is stopping or the camera is gone.
    pub fn finish(&mut self, now: Now) -> Option<NewEvent> {
        (!self.reasons.is_empty()).then(|| self.report(now, true))
    }

    /// Where a gap would begin if the service died now.
    pub fn accounted_until(&self, now: Now) -> Timestamp {
        self.accounted_earlier.unwrap_or(now.time_of(self.accounted))
    }

    fn report(&mut self, now: Now, ongoing: bool) -> NewEvent {
        // A board that has booted in 1970 is earlier than its last run.
        let from = self.accounted_until(now).min(now.time_of(self.accounted));
        if self.reasons.is_empty() {
            self.reasons.push("no frame was analysed".into());
        }
        let kind = EventKind::CoverageGap { from, to: now.time, reason: self.reasons.join("; then "), ongoing };
        self.reasons.drain(..self.reasons.len() - 1);
        self.accounted = now.at;
        self.accounted_earlier = None;
        self.part = LATER_PARTS;
        now.event(kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(2);

    /// Second `s`, on a wall clock that is 1000 s ahead of the monotonic one.
    fn at(s: u64) -> Now {
        Now { at: Duration::from_secs(s), time: Timestamp::from_unix_ms((1000 + s as i64) * 1000) }
    }

    fn gap(event: Option<NewEvent>) -> Option<(i64, i64, String, bool)> {
        let EventKind::CoverageGap { from, to, reason, ongoing } = event?.kind else { return None };
        Some((from.unix_ms() / 1000, to.unix_ms() / 1000, reason, ongoing))
    }

    fn covering() -> Coverage {
        let mut coverage = Coverage::new(Duration::ZERO, None);
        assert_eq!(coverage.handle_frame(at(10), TIMEOUT), None, "a first connection is no gap");
        coverage
    }

    #[test]
    fn a_gap_runs_from_the_last_good_frame_to_the_next() {
        let mut coverage = covering();
        coverage.lose(at(15).at, "timed out");
        coverage.lose(at(16).at, "refused");
        coverage.regain();
        assert_eq!(
            gap(coverage.handle_frame(at(20), TIMEOUT)),
            Some((1010, 1020, "timed out; then refused".into(), false))
        );
        assert_eq!(coverage.handle_frame(at(21), TIMEOUT), None);
    }

    #[test]
    fn frames_of_a_frozen_picture_cover_nothing() {
        let mut coverage = covering();
        coverage.lose(at(8).at, "frozen");
        assert_eq!(coverage.handle_frame(at(11), TIMEOUT), None);
        coverage.regain();
        assert_eq!(gap(coverage.handle_frame(at(12), TIMEOUT)), Some((1008, 1012, "frozen".into(), false)));
    }

    #[test]
    fn a_silence_that_nothing_explains_is_a_gap_too() {
        assert_eq!(
            gap(covering().handle_frame(at(13), TIMEOUT)),
            Some((1010, 1013, "no frame was analysed".into(), false))
        );
    }

    #[test]
    fn a_long_gap_comes_in_parts_that_join_up() {
        let mut coverage = covering();
        coverage.lose(at(10).at, "refused");
        let mut parts: Vec<_> = (11..8000).filter_map(|s| gap(coverage.tick(at(s), TIMEOUT))).collect();
        coverage.regain();
        parts.extend(gap(coverage.handle_frame(at(8000), TIMEOUT)));
        let ends: Vec<_> = parts.iter().map(|part| (part.0, part.1, part.3)).collect();
        assert_eq!(ends, [(1010, 1070, true), (1070, 4670, true), (4670, 8270, true), (8270, 9000, false)]);
    }

    #[test]
    fn the_time_when_the_service_was_down_is_a_gap() {
        let mut coverage = Coverage::new(Duration::ZERO, Some(Timestamp::from_unix_ms(400_000)));
        assert_eq!(
            gap(coverage.handle_frame(at(1), TIMEOUT)),
            Some((400, 1001, "the service was not running".into(), false))
        );
    }

    #[test]
    fn a_step_of_the_wall_clock_neither_makes_a_gap_nor_changes_its_length() {
        let a_day_later = |s| Now { time: at(s + 86_400).time, ..at(s) };
        let mut coverage = covering();
        assert_eq!(coverage.handle_frame(a_day_later(11), TIMEOUT), None);
        coverage.lose(at(11).at, "refused");
        coverage.regain();
        assert_eq!(gap(coverage.handle_frame(at(16), TIMEOUT)), Some((1011, 1016, "refused".into(), false)));
    }
}
