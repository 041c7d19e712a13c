//! Whether a camera's frames come often enough for what moves past it.

use std::collections::VecDeque;
use std::time::Duration;

/// The waits between frames over which the rate is taken.
const WAITS: usize = 8;
/// A rate is too low under this share of the needed one, and until it has been enough for [`RECOVERY`].
const TOLERANCE: f64 = 0.95;
const RECOVERY: Duration = Duration::from_secs(2);
/// The needed rate takes this long to follow a line that speeds up, and this many frames, so a shortfall is dated back.
const LAG: Duration = Duration::from_secs(4);
const LAG_FRAMES: u32 = 14;

#[derive(Debug, Default)]
pub struct RateCheck {
    waits: VecDeque<Duration>,
    /// Since when the rate may have been too low, and when it last was.
    shortfall: Option<(Duration, Duration)>,
}

impl RateCheck {
    /// Takes the time from one frame to the next.
    pub fn add_wait(&mut self, wait: Duration) {
        self.waits.push_back(wait);
        if self.waits.len() > WAITS {
            self.waits.pop_front();
        }
    }

    pub fn is_too_slow(&self) -> bool {
        self.shortfall.is_some()
    }

    /// Judges the rate at a frame. While it is too low, gives since when it may have been.
    pub fn too_slow_since(&mut self, at: Duration, needed_fps: Option<f64>) -> Option<Duration> {
        if let Some((wait, needed_fps)) = self.usual_wait().zip(needed_fps)
            && wait.as_secs_f64() * needed_fps * TOLERANCE > 1.0
        {
            let since = self.shortfall.map_or(at.saturating_sub(LAG.max(wait * LAG_FRAMES)), |(since, _)| since);
            self.shortfall = Some((since, at));
        }
        self.shortfall.take_if(|(_, last)| at > *last + RECOVERY);
        self.shortfall.map(|(since, _)| since)
    }

    /// The mean without the longest and the shortest wait. One stall is a gap of its own.
    fn usual_wait(&self) -> Option<Duration> {
        let extremes = *self.waits.iter().max()? + *self.waits.iter().min()?;
        let others = self.waits.iter().sum::<Duration>().checked_sub(extremes)?;
        others.checked_div(self.waits.len().checked_sub(2)? as u32)
    }
}
