//! The frames that a camera with `frame_per_part` still owes to parts that have had their results.
//!
//! Frames carry no part's number, so one that comes late would be taken for the next part's, and so on for ever.

use std::collections::VecDeque;
use std::time::Duration;

/// A frame that has not come this many deadlines after its trigger is taken to be lost.
const OWED_FOR_DEADLINES: u32 = 2;

#[derive(Debug, Default)]
pub(super) struct OwedFrames {
    /// Until when each can come, the oldest first.
    until: VecDeque<Duration>,
}

impl OwedFrames {
    pub fn add(&mut self, now: Duration, triggered_at: Duration, deadline: Duration) {
        while self.until.pop_front_if(|until| *until <= now).is_some() {}
        self.until.push_back(triggered_at.min(now) + deadline * OWED_FOR_DEADLINES);
    }

    pub fn any(&self, now: Duration) -> bool {
        self.until.back().is_some_and(|until| now < *until)
    }

    /// Takes the frames that the camera has sent since the last call, and says whether the newest was owed too.
    pub fn settle(&mut self, now: Duration, frames: u64) -> bool {
        self.until.retain(|until| now < *until);
        let settled = frames.min(self.until.len() as u64);
        self.until.drain(..settled as usize);
        settled == frames
    }
}
