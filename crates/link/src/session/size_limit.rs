//! Finds a packet limit that the broker has not announced, as on MQTT 3.1.1 it cannot. Pure.

use std::time::{Duration, Instant};

/// This many large messages lost, with none as large accepted meanwhile, show a limit.
const MAX_LOSSES: u32 = 3;

/// A loss is forgotten after this time, and the limit with it, so that a wrong guess does not last.
const MEMORY: Duration = Duration::from_secs(300);

/// No broker is taken to refuse a payload of this size, which holds any ordinary event.
pub const SMALL_BYTES: usize = 512;

/// The first guess is at most this, unless larger messages are known to pass.
pub const LIKELY_BYTES: usize = 1024;

#[derive(Default)]
pub struct SizeLimit {
    losses: u32,
    last_loss: Option<Instant>,
    smallest_lost: usize,
    /// Since the first of the losses.
    largest_accepted: usize,
}

impl SizeLimit {
    /// The longest payload to send.
    pub fn max_bytes(&self, now: Instant) -> Option<usize> {
        let midway = self.largest_accepted.midpoint(self.smallest_lost);
        let guess = midway.min(LIKELY_BYTES.max(2 * self.largest_accepted)).max(SMALL_BYTES);
        (self.losses(now) >= MAX_LOSSES).then_some(guess)
    }

    pub fn handle_accepted(&mut self, bytes: usize) {
        self.largest_accepted = self.largest_accepted.max(bytes);
        if bytes >= self.smallest_lost {
            *self = Self::default();
        }
    }

    /// Says whether its size may be the cause, because such a message has been lost before.
    pub fn handle_lost(&mut self, bytes: usize, now: Instant) -> bool {
        if bytes <= SMALL_BYTES {
            return false;
        }
        if self.losses(now) == 0 || bytes <= self.largest_accepted {
            *self = Self { smallest_lost: bytes, ..Self::default() };
        }
        self.losses += 1;
        self.last_loss = Some(now);
        self.smallest_lost = self.smallest_lost.min(bytes);
        self.losses > 1
    }

    fn losses(&self, now: Instant) -> u32 {
        if self.last_loss.is_some_and(|last| now < last + MEMORY) { self.losses } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_limit_is_found_in_a_few_losses_and_forgotten_later() {
        let now = Instant::now();
        for true_limit in [512, 700, 1024, 1750, 99_999] {
            let mut limit = SizeLimit::default();
            for _ in 0..5 {
                let bytes = limit.max_bytes(now).unwrap_or(100_000);
                if bytes > true_limit {
                    limit.handle_lost(bytes, now);
                }
                limit.handle_accepted(300);
            }
            assert!(limit.max_bytes(now).unwrap() <= true_limit, "{true_limit}");
            assert_eq!(limit.max_bytes(now + MEMORY), None);
        }
    }

    #[test]
    fn a_link_that_merely_breaks_often_has_no_limit() {
        let now = Instant::now();
        let mut limit = SizeLimit::default();
        for _ in 0..10 {
            limit.handle_lost(300, now);
            limit.handle_lost(2500, now);
            assert_eq!(limit.max_bytes(now), None);
            limit.handle_accepted(2500);
        }
    }
}
