//! How much of a period a camera did not cover. Pure.

use std::ops::Range;

use linewatch_core::period::merge;
use serde::{Deserialize, Serialize};

/// A gap can overlap those reported just before it. Older ones are only added up, since this is in every commit.
const KEPT_APART: usize = 4;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Uncovered {
    /// In milliseconds since the Unix epoch.
    latest: Vec<Range<i64>>,
    others_ms: i64,
}

impl Uncovered {
    pub fn add(&mut self, gap: Range<i64>) {
        self.latest.push(gap);
        merge(&mut self.latest);
        if self.latest.len() > KEPT_APART {
            let oldest = self.latest.remove(0);
            self.add_unplaced(oldest.end - oldest.start);
        }
    }

    /// Adds a gap that the clock cannot place.
    pub fn add_unplaced(&mut self, length_ms: i64) {
        self.others_ms += length_ms.max(0);
    }

    pub fn total_ms(&self) -> i64 {
        self.others_ms + self.latest.iter().map(|gap| gap.end - gap.start).sum::<i64>()
    }
}
