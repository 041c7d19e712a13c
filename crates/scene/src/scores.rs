//! The lowest score of each class.

use std::collections::BTreeMap;

use linewatch_core::config::rules::is_same_label;
use linewatch_core::detection::Detection;

use crate::candidate_score;

#[derive(Debug, Default)]
pub struct Scores {
    /// For a class that `by_class` does not name.
    pub usual: f32,
    pub by_class: BTreeMap<String, f32>,
}

impl Scores {
    /// Whether a detection is published, and may begin a track.
    pub fn is_strong(&self, found: &Detection) -> bool {
        found.score >= self.of(found)
    }

    /// Whether it may keep a track alive. The model reports weaker ones too, for the class with the lowest score.
    pub fn is_candidate(&self, found: &Detection) -> bool {
        // Models round their scores to a thousandth.
        found.score >= candidate_score(self.of(found)) - 0.0005
    }

    fn of(&self, found: &Detection) -> f32 {
        let named = self.by_class.iter().find(|(label, _)| is_same_label(label, &found.label));
        named.map_or(self.usual, |(_, &score)| score)
    }
}
