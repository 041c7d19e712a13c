//! How many messages may be unanswered: enough to fill the link, and too few to fill the buffers along it.

use std::time::Duration;

use crate::client::MAX_IN_FLIGHT;

const FIRST_LIMIT: f64 = 4.0;

/// A wait in buffers that is put down to chance.
const SLACK: Duration = Duration::from_millis(250);

/// One round trip.
pub struct Answer {
    pub round_trip: Duration,
    /// The messages that it confirms.
    pub messages: usize,
    /// The messages that were unanswered before it came.
    pub unanswered: usize,
    /// Whether nothing was ahead of it, so that it measures the link alone.
    pub was_alone: bool,
    /// Whether at least half of the window was in use when it was sent.
    pub was_busy: bool,
}

pub struct Window {
    limit: f64,
    /// The round trip when buffers are empty.
    base: Option<Duration>,
}

impl Default for Window {
    fn default() -> Self {
        Self { limit: FIRST_LIMIT, base: None }
    }
}

impl Window {
    pub fn has_room(&self, unanswered: usize) -> bool {
        (unanswered as f64) < self.limit.floor()
    }

    pub fn base(&self) -> Duration {
        self.base.unwrap_or_default()
    }

    /// Whether a message that has been unanswered for this long must be waiting in a buffer.
    pub fn is_late(&self, age: Duration) -> bool {
        age > 2 * self.base() + SLACK
    }

    /// Over a round trip, the window doubles or halves. It halves only when half of it still fills the link.
    pub fn handle_answer(&mut self, answer: Answer) {
        let earlier = self.base.filter(|_| !answer.was_alone);
        let base = earlier.map_or(answer.round_trip, |base| base.min(answer.round_trip));
        self.base = Some(base);
        if self.is_late(answer.round_trip) {
            self.limit = self.limit.min(answer.unanswered as f64 + 1.0) - answer.messages as f64 / 2.0;
        } else if answer.was_busy {
            self.limit += answer.messages as f64;
        }
        self.limit = self.limit.clamp(1.0, MAX_IN_FLIGHT.into());
    }
}
