//! Whether an alarm's condition holds at one frame.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use linewatch_core::config::alarm::{AlarmConfig, Condition};

/// A rate is taken over this long, but the first is given sooner.
const RATE_WINDOW: Duration = Duration::from_secs(60);
const SHORTEST_RATE_WINDOW: Duration = Duration::from_secs(10);
/// A window holds at least this many parts at the limit, so that one part more or less decides little.
const FEWEST_PARTS: f64 = 10.0;
/// Far more than any limit asks for.
const MOST_PARTS: usize = 1 << 17;

/// What one frame shows of the alarm's rule.
pub struct Evidence {
    pub at: Duration,
    /// The time watched since the frame before.
    pub step: Duration,
    /// The crossings or entries in this frame.
    pub parts: usize,
    /// When each object in the zone entered, and was last seen.
    pub stays: Vec<Range<Duration>>,
    /// Whether this is the first evidence since the camera could not see.
    pub follows_a_gap: bool,
}

pub struct Finding {
    pub holds: bool,
    /// How long this must last to change the alarm.
    pub delay: Duration,
    /// The parts a minute, or the objects in the zone.
    pub value: f64,
}

/// What a condition remembers from frame to frame.
#[derive(Debug, Default)]
pub struct Memory {
    /// A part has passed since the last finding, in a frame that was no evidence otherwise.
    pub has_had_a_part: bool,
    /// The time watched so far. Gaps are left out, so that they lower no rate.
    watched: Duration,
    /// When recent parts passed, in that time.
    parts: VecDeque<Duration>,
    /// Any visit that began by this time may be the one that raised the alarm, found again after a gap.
    found_again_by: Option<Duration>,
}

impl Memory {
    /// Gives nothing if it is too early to tell.
    pub fn assess(&mut self, config: &AlarmConfig, is_raised: bool, evidence: &Evidence) -> Option<Finding> {
        let limit = config.limit.unwrap_or_default();
        let occupancy = evidence.stays.len() as f64;
        let finding = |holds, raise_after, clear_after| {
            Some(Finding { holds, delay: if holds { raise_after } else { clear_after }, value: occupancy })
        };
        match config.when {
            Condition::Idle => {
                let has_had_a_part = std::mem::take(&mut self.has_had_a_part) || evidence.parts > 0;
                finding(!has_had_a_part, config.raise_after(), Duration::ZERO)
            }
            Condition::Slow => self.assess_rate(config, evidence),
            Condition::Above => finding(occupancy > limit, config.raise_after(), config.clear_after()),
            Condition::Below => finding(occupancy < limit, config.raise_after(), config.clear_after()),
            Condition::Dwell => {
                finding(self.has_long_stay(config, is_raised, evidence), Duration::ZERO, config.clear_after())
            }
        }
    }

    fn assess_rate(&mut self, config: &AlarmConfig, evidence: &Evidence) -> Option<Finding> {
        let parts_per_s = config.limit? / 60.0;
        let shortest = Duration::try_from_secs_f64(FEWEST_PARTS / parts_per_s).ok()?.max(SHORTEST_RATE_WINDOW);
        let longest = shortest.max(RATE_WINDOW);
        self.watched += evidence.step;
        self.parts.extend(std::iter::repeat_n(self.watched, evidence.parts));
        while self.parts.front().is_some_and(|at| self.watched - *at >= longest) || self.parts.len() > MOST_PARTS {
            self.parts.pop_front();
        }
        let window = self.watched.clamp(shortest, longest);
        let parts = self.parts.len() as f64;
        let surplus = parts - parts_per_s * window.as_secs_f64();
        let delay = match surplus {
            ..0.0 if self.watched < shortest => return None,
            ..0.0 => config.raise_after(),
            // A line that runs just under the limit reaches it whenever the window holds one part more.
            ..1.0 => config.clear_after().max(window),
            _ => config.clear_after(),
        };
        Some(Finding { holds: surplus < 0.0, delay, value: parts * 60.0 / window.as_secs_f64() })
    }

    fn has_long_stay(&mut self, config: &AlarmConfig, is_raised: bool, evidence: &Evidence) -> bool {
        let is_long = evidence.stays.iter().any(|stay| stay.end.saturating_sub(stay.start) >= config.raise_after());
        if is_long || !is_raised {
            self.found_again_by = None;
        } else if evidence.follows_a_gap {
            self.found_again_by = Some(evidence.at);
        }
        is_long || evidence.stays.iter().any(|stay| self.found_again_by.is_some_and(|by| stay.start <= by))
    }
}

/// What is wrong, for an alarm that `finding` raises.
pub fn message(config: &AlarmConfig, finding: &Finding, is_on_a_zone: bool) -> String {
    let rule = &config.rule;
    let limit = config.limit.unwrap_or_default();
    let seconds = config.raise_after().as_secs_f64();
    let value = finding.value;
    let verb = if is_on_a_zone { "entered" } else { "crossed" };
    match config.when {
        Condition::Idle => format!("nothing has {verb} {rule:?} for {seconds} s"),
        Condition::Slow => format!("{value:.1} parts a minute have {verb} {rule:?}, which is under {limit}"),
        Condition::Above => format!("{rule:?} holds {value}, which is more than {limit}"),
        Condition::Below => format!("{rule:?} holds {value}, which is fewer than {limit}"),
        Condition::Dwell => format!("an object has been in {rule:?} for {seconds} s"),
    }
}
