//! One camera's coverage gaps. Pure.
//!
//! A gap runs from the last frame that could be trusted to the next one. Its length comes from monotonic time, and
//! its ends are turned into wall time only when it is reported, so a step of the clock cannot stretch or invert it.

use std::ops::Range;
use std::time::Duration;

use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::time::Timestamp;

use super::downtime::{Downtime, ReportedDowntime};
use crate::clock::Now;

/// A long gap is reported in parts that join up, so that nobody has to wait for its end to learn of it.
const FIRST_PART: Duration = Duration::from_secs(60);
const LATER_PARTS: Duration = Duration::from_secs(3600);
/// Stalls that follow a report this closely become one gap, so that a stuttering camera cannot flood the outbox.
const MERGE_STALLS: Duration = Duration::from_secs(5);
const MAX_REASONS: usize = 3;
const NO_FRAME: &str = "no frame was analysed";
const TOO_SLOW: &str = "its rate is too low for what it sees";
const CROWDED: &str = "it sees more objects than the model reports";
const FROZEN: &str = "the picture is frozen";

#[derive(Debug)]
pub struct Coverage {
    /// The last frame that could be trusted, or the end of the last report if that is later.
    covered: Duration,
    /// The latest stretch that reports have covered without a break.
    reported: Range<Duration>,
    /// Stands for `covered` until the first report, if the camera has been watched before.
    downtime: Option<Downtime>,
    reported_downtime: Option<ReportedDowntime>,
    /// Whether a frame has ever been trusted. A new camera's first connection is no gap, unless it goes badly.
    has_covered: bool,
    is_blind: bool,
    /// The causes of the open gap, in order. There is none if this is empty.
    reasons: Vec<String>,
    /// What a wait for the next frame is put down to.
    stall_reason: &'static str,
    /// Stalls that have ended and wait to be reported together.
    stalls: Option<Stalls>,
    next_stall_report: Duration,
    part: Duration,
}

#[derive(Debug)]
struct Stalls {
    from: Duration,
    to: Duration,
    reason: &'static str,
}

impl Coverage {
    pub fn new(at: Duration, downtime: Option<Downtime>) -> Self {
        Self {
            covered: at,
            reported: Duration::ZERO..at,
            downtime,
            reported_downtime: None,
            has_covered: downtime.is_some(),
            is_blind: false,
            reasons: downtime.iter().map(|downtime| downtime.reason.into()).collect(),
            stall_reason: NO_FRAME,
            stalls: None,
            next_stall_report: Duration::ZERO,
            part: FIRST_PART,
        }
    }

    /// Frames can no longer be trusted, and could not be since `since`.
    pub fn lose(&mut self, since: Duration, reason: &str) {
        self.is_blind = true;
        self.open(since, reason);
    }

    /// A frame came, but frames have been too far apart since `since`. The next ordinary frame ends the gap.
    pub fn handle_sparse_frame(&mut self, since: Duration) {
        // Only the first such frame dates the gap back, since parts of it may have been reported by now.
        if !self.reasons.iter().any(|known| known == TOO_SLOW) {
            self.open(since.max(self.reported.start), TOO_SLOW);
        }
    }

    /// Opens a gap, which the next frame that can be trusted ends.
    pub fn open(&mut self, since: Duration, reason: &str) {
        self.distrust(since);
        if self.reasons.len() < MAX_REASONS && !self.reasons.iter().any(|known| known == reason) {
            self.reasons.push(reason.into());
        }
    }

    /// Whether frames cannot be trusted, though they may still come.
    pub fn is_blind(&self) -> bool {
        self.is_blind
    }

    /// The next frame can be trusted.
    pub fn regain(&mut self) {
        self.is_blind = false;
    }

    /// A frame only repeated the picture of `since`, so it counts as no frame.
    pub fn handle_repeat(&mut self, since: Duration) {
        self.distrust(since);
        self.stall_reason = FROZEN;
    }

    /// A frame may lack some of its objects, so it counts as no frame.
    pub fn handle_crowded_frame(&mut self) {
        self.stall_reason = CROWDED;
    }

    /// A frame was analysed. A wait of more than `timeout` since the last is a gap, even if nothing said why.
    pub fn handle_frame(&mut self, now: Now, timeout: Duration) -> Option<NewEvent> {
        if self.is_blind || now.at < self.covered {
            return None;
        }
        let gap = if self.reasons.is_empty() {
            self.note_stall(now.at, timeout);
            self.report_stalls_if_due(now)
        } else {
            Some(self.report(now, false))
        };
        self.covered = now.at;
        self.has_covered = true;
        self.reasons.clear();
        self.stall_reason = NO_FRAME;
        self.part = FIRST_PART;
        gap
    }

    /// Gives the next part of a long gap, or whatever else is due.
    pub fn tick(&mut self, now: Now, timeout: Duration) -> Option<NewEvent> {
        if now.at.saturating_sub(self.covered) >= self.part.max(timeout) {
            return Some(self.report(now, true));
        }
        self.report_stalls_if_due(now).or_else(|| self.correct_downtime(now))
    }

    /// Gives what there is of an open gap, because the service is stopping or the camera is gone.
    pub fn finish(&mut self, now: Now, timeout: Duration) -> Option<NewEvent> {
        if !self.reasons.is_empty() || self.is_stalled(now.at, timeout) {
            return Some(self.report(now, true));
        }
        self.report_stalls(now)
    }

    /// Whether it has had frames, and then none that could be trusted for longer than `timeout`.
    pub fn is_stalled(&self, at: Duration, timeout: Duration) -> bool {
        self.has_covered && self.downtime.is_none() && at.saturating_sub(self.covered) > timeout
    }

    /// Whether the frames that come only repeat a picture, and have done so for long enough to be a gap.
    pub fn is_frozen(&self, at: Duration, timeout: Duration) -> bool {
        self.stall_reason == FROZEN && (self.is_stalled(at, timeout) || self.part == LATER_PARTS)
    }

    /// Where a gap would begin if the service died now, given that frames from `doubted` on may yet prove blind.
    pub fn accounted_until(&self, now: Now, doubted: Duration) -> Timestamp {
        let own = now.time_of(self.gap_start().min(self.after_reports(doubted)));
        match (self.downtime, self.reported_downtime) {
            (Some(downtime), _) => downtime.since,
            // A clock that is still behind would make the next gap begin in 1970.
            (None, Some(reported)) if now.time < reported.to => reported.to,
            (None, _) => own,
        }
    }

    fn distrust(&mut self, since: Duration) {
        self.covered = self.covered.min(self.after_reports(since));
    }

    /// A moment before the latest reports stays as it is, since an overlap is better than time that is left out.
    fn after_reports(&self, at: Duration) -> Duration {
        if self.reported.contains(&at) { self.reported.end } else { at }
    }

    fn note_report(&mut self, gap: Range<Duration>) {
        let joins_up = gap.start <= self.reported.end;
        let start = if joins_up { self.reported.start.min(gap.start) } else { gap.start };
        self.reported = start..gap.end.max(self.reported.end);
    }

    fn gap_start(&self) -> Duration {
        self.stalls.as_ref().map_or(self.covered, |stalls| stalls.from.min(self.covered))
    }

    fn note_stall(&mut self, at: Duration, timeout: Duration) {
        if self.is_stalled(at, timeout) {
            self.stalls = Some(Stalls { from: self.gap_start(), to: at, reason: self.stall_reason });
        }
    }

    fn report_stalls_if_due(&mut self, now: Now) -> Option<NewEvent> {
        if now.at < self.next_stall_report { None } else { self.report_stalls(now) }
    }

    fn report_stalls(&mut self, now: Now) -> Option<NewEvent> {
        let start = self.gap_start();
        let Stalls { to, reason, .. } = self.stalls.take()?;
        let from = now.time_of(start);
        self.note_report(start..to);
        self.covered = self.covered.max(to);
        self.next_stall_report = now.at + MERGE_STALLS;
        Some(now.event(EventKind::CoverageGap { from, to: now.time_of(to), reason: reason.into(), ongoing: false }))
    }

    fn correct_downtime(&mut self, now: Now) -> Option<NewEvent> {
        let to = self.reported_downtime?.corrected_end(now)?;
        let ReportedDowntime { to: from, reason, .. } = self.reported_downtime.take()?;
        Some(now.event(EventKind::CoverageGap { from, to, reason: reason.into(), ongoing: false }))
    }

    fn report(&mut self, now: Now, mut ongoing: bool) -> NewEvent {
        let mut from = now.time_of(self.gap_start());
        let mut to = now.time;
        if let Some(downtime) = self.downtime.take() {
            from = downtime.since;
            to = downtime.end(self.covered, now);
            ongoing |= to != now.time;
            self.reported_downtime = Some(ReportedDowntime { to, at: now.at, reason: downtime.reason });
        }
        if self.reasons.is_empty() {
            self.reasons.push(self.stall_reason.into());
        }
        let kind = EventKind::CoverageGap { from, to, reason: self.reasons.join("; then "), ongoing };
        self.reasons.drain(..self.reasons.len() - 1);
        self.note_report(self.gap_start()..now.at);
        self.stalls = None;
        self.covered = now.at;
        self.part = LATER_PARTS;
        now.event(kind)
    }
}

#[cfg(test)]
mod tests;
