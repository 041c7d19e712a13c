//! The class of a track, which single frames may get wrong, and which may really change.

use std::sync::Arc;

/// The seconds over which a vote fades to about a third.
const MEMORY_S: f32 = 2.0;
/// The most that one frame fades the others, so that a few frames count even at a low rate or after an occlusion.
const MOST_FADING: f32 = 0.25;
/// A class that has led for [`MEMORY_S`] gives way only to this many times its weight.
const SETTLED_MARGIN: f32 = 1.5;

/// The faded weights of each class that a track has been given, the leader first.
#[derive(Debug, Default)]
pub struct Votes {
    weights: Vec<(Arc<str>, f32)>,
    led_s: f32,
}

impl Votes {
    /// Adds a vote that comes `elapsed_s` after the last. One with little `trust` neither weighs nor fades much.
    pub fn add(&mut self, class: &Arc<str>, score: f32, trust: f32, elapsed_s: f32) {
        let fading = (elapsed_s / MEMORY_S).min(MOST_FADING) * trust;
        self.weights.iter_mut().for_each(|(_, weight)| *weight *= 1.0 - fading);
        self.led_s += fading * MEMORY_S;
        let place = self.weights.iter().position(|(known, _)| known == class).unwrap_or_else(|| {
            self.weights.push((class.clone(), 0.0));
            self.weights.len() - 1
        });
        self.weights[place].1 += score * trust;
        let margin = if self.led_s >= MEMORY_S { SETTLED_MARGIN } else { 1.0 };
        if self.weights[place].1 > self.weights[0].1 * margin {
            self.weights.swap(0, place);
            self.led_s = 0.0;
        }
    }

    pub fn leader(&self) -> Option<&Arc<str>> {
        self.weights.first().map(|(class, _)| class)
    }
}
