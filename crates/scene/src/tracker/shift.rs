//! The one move that lays a whole group of expected boxes on the detections.
//!
//! Parts on a belt keep their pattern. So when none is where it was expected, because the belt has started or stopped,
//! its speed is not known yet or the camera has shaken, the pattern tells where they all went, even past a neighbour.

use std::sync::Arc;

use super::motion::Shape;
use crate::vector::Vector;

/// Bounds on the search: the boxes that suggest moves, the moves from each, and the boxes that judge a move.
const SUGGESTERS: usize = 4;
const SUGGESTIONS: usize = 8;
const JUDGES: usize = 24;
/// A mean overlap from which a move explains the detections.
const GOOD_FIT: f32 = 0.6;
/// Evenly spaced parts fit many moves, so a longer one must find this many times the boxes of a shorter one.
const MARGIN: f32 = 1.6;
/// The overlap from which a box counts as found.
const FOUND: f32 = 0.5;

#[derive(Debug, Clone, Copy)]
pub struct Item<'a> {
    pub shape: Shape,
    pub label: &'a Arc<str>,
}

impl Item<'_> {
    /// The detection of its class that it lies best on after `shift`, with their overlap.
    fn best_match(self, shift: Vector, found: &[Item]) -> Option<(Shape, f32)> {
        let moved = self.shape.moved(shift);
        let overlaps = found.iter().map(|other| (other, moved.overlap(other.shape)));
        let best = overlaps.filter(|(other, overlap)| *overlap > 0.0 && other.label == self.label);
        best.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(other, overlap)| (other.shape, overlap))
    }
}

/// A move, and how many of the boxes that judged it were found there.
#[derive(Debug, Clone, Copy)]
pub struct Shift {
    pub by: Vector,
    pub found: usize,
}

struct Fit {
    shift: Vector,
    mean_overlap: f32,
    /// What is left between each box that was found and its detection.
    errors: Vec<Vector>,
}

impl Fit {
    fn of(shift: Vector, expected: &[Item], found: &[Item]) -> Self {
        let mut errors = Vec::new();
        let mut sum = 0.0;
        let mut judges = 0;
        for item in spread(expected, JUDGES) {
            let moved = item.shape.moved(shift);
            match item.best_match(shift, found) {
                Some((shape, overlap)) => {
                    errors.extend((overlap >= FOUND).then(|| moved.offset_to(shape)));
                    sum += overlap;
                }
                None if moved.in_view() < 0.9 => continue,
                None => {}
            }
            judges += 1;
        }
        Self { shift, mean_overlap: sum / judges.max(1) as f32, errors }
    }

    /// The move without the error of the one box that suggested it, if two or more agree.
    fn exact_shift(&self) -> Option<Vector> {
        Vector::median(&self.errors).filter(|_| self.errors.len() >= 2).map(|error| self.shift + error)
    }

    fn refined(self, expected: &[Item], found: &[Item]) -> Self {
        self.exact_shift().map_or(self, |shift| Self::of(shift, expected, found))
    }
}

/// The move that two or more of `expected` have made together, if any. `is_possible` is asked of a move and the index
/// of the box that suggests it.
pub fn common(expected: &[Item], found: &[Item], is_possible: impl Fn(usize, Vector) -> bool) -> Option<Shift> {
    if expected.len() < 2 || found.len() < 2 {
        return None;
    }
    let mut best = Fit::of(Vector::ZERO, expected, found);
    if best.mean_overlap < GOOD_FIT {
        best = best.refined(expected, found);
    }
    if best.mean_overlap < GOOD_FIT {
        let mut to_beat = best.errors.len();
        for shift in suggestions(expected, found, is_possible) {
            if to_beat as f32 * MARGIN >= expected.len().min(JUDGES) as f32 {
                break;
            }
            let fit = Fit::of(shift, expected, found).refined(expected, found);
            if fit.mean_overlap >= GOOD_FIT && fit.errors.len() as f32 > to_beat as f32 * MARGIN {
                to_beat = fit.errors.len();
                best = fit;
            }
        }
    }
    let by = best.exact_shift().filter(|_| best.mean_overlap >= GOOD_FIT)?;
    Some(Shift { by, found: best.errors.len() })
}

/// Moves from some of the boxes to the nearest detections that look like them, the shortest first.
fn suggestions(expected: &[Item], found: &[Item], is_possible: impl Fn(usize, Vector) -> bool) -> Vec<Vector> {
    let by_length = |a: &Vector, b: &Vector| a.dot(*a).total_cmp(&b.dot(*b));
    let mut all = Vec::new();
    for (index, item) in expected.iter().enumerate().step_by(expected.len().div_ceil(SUGGESTERS)) {
        let alike = found.iter().filter(|other| other.label == item.label && item.shape.likeness(other.shape) >= FOUND);
        let moves = alike.map(|other| item.shape.offset_to(other.shape));
        let mut moves: Vec<_> = moves.filter(|&shift| is_possible(index, shift)).collect();
        moves.sort_by(by_length);
        all.extend(moves.into_iter().take(SUGGESTIONS));
    }
    all.sort_by(by_length);
    all
}

fn spread<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(most).max(1))
}
