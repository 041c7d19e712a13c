//! Precision, recall and average precision of one class, as COCO defines them.

use serde::Serialize;

/// The overlaps at which a box is right: 0.5, 0.55 and so on up to 0.95.
const OVERLAPS: usize = 10;
const RECALL_STEPS: usize = 100;
/// The most boxes of one class that count in a picture.
const MAX_BOXES: usize = 100;

/// Left, top, width and height in pixels.
pub type Rectangle = [f64; 4];

#[derive(Debug, Clone, Copy)]
pub struct Truth {
    pub bounds: Rectangle,
    /// It stands for many objects, so any number of boxes in it are neither right nor wrong.
    pub is_crowd: bool,
}

impl Truth {
    fn overlap(&self, found: Rectangle) -> f64 {
        let shared = |axis: usize| {
            let end = (self.bounds[axis] + self.bounds[axis + 2]).min(found[axis] + found[axis + 2]);
            (end - self.bounds[axis].max(found[axis])).max(0.0)
        };
        let shared = shared(0) * shared(1);
        let rest = if self.is_crowd { 0.0 } else { self.bounds[2] * self.bounds[3] - shared };
        if shared > 0.0 { shared / (found[2] * found[3] + rest) } else { 0.0 }
    }
}

/// One class's boxes over the pictures so far.
#[derive(Debug, Clone, Default)]
pub struct Matches {
    objects: usize,
    /// Each box's score, and at each overlap whether it is right. One in a crowd is neither.
    boxes: Vec<(f32, [Option<bool>; OVERLAPS])>,
}

/// A figure that has nothing to go by is `None`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Figures {
    pub objects: usize,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub map50: Option<f64>,
    pub map: Option<f64>,
}

impl Matches {
    /// Adds a picture's objects of this class, and the boxes that the model gave that class.
    pub fn add(&mut self, truths: &[Truth], mut found: Vec<(f32, Rectangle)>) {
        self.objects += truths.iter().filter(|truth| !truth.is_crowd).count();
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut is_taken = vec![[false; OVERLAPS]; truths.len()];
        for (score, bounds) in found.into_iter().take(MAX_BOXES) {
            let overlaps: Vec<_> = truths.iter().map(|truth| truth.overlap(bounds)).collect();
            let outcomes = std::array::from_fn(|step| {
                let near = (0..truths.len()).filter(|index| overlaps[*index] >= 0.5 + 0.05 * step as f64);
                let free = near.clone().filter(|index| !truths[*index].is_crowd && !is_taken[*index][step]);
                let Some(best) = free.max_by(|a, b| overlaps[*a].total_cmp(&overlaps[*b])) else {
                    return near.clone().all(|index| !truths[index].is_crowd).then_some(false);
                };
                is_taken[best][step] = true;
                Some(true)
            });
            self.boxes.push((score, outcomes));
        }
    }

    /// The right boxes and all boxes from this score up, at an overlap of 0.5.
    fn hits(&self, least_score: f32) -> (usize, usize) {
        let judged = self.boxes.iter().filter(|(score, _)| *score >= least_score).filter_map(|(_, it)| it[0]);
        (judged.clone().filter(|is_right| *is_right).count(), judged.count())
    }

    /// Precision and recall are those from `least_score` up. The averages take every box.
    pub fn figures(&self, least_score: f32) -> Figures {
        let (right, all) = self.hits(least_score);
        let mut ranked = self.boxes.clone();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let at = |step: usize| average_precision(ranked.iter().filter_map(|(_, it)| it[step]), self.objects);
        Figures {
            objects: self.objects,
            precision: ratio(right, all),
            recall: ratio(right, self.objects),
            map50: mean([at(0)]),
            map: mean((0..OVERLAPS).map(at)),
        }
    }

    /// Precision and recall over the objects of all classes, and the means of the classes that have any.
    pub fn overall(classes: &[Self], least_score: f32) -> Figures {
        let hits: Vec<_> = classes.iter().map(|class| class.hits(least_score)).collect();
        let right: usize = hits.iter().map(|(right, _)| right).sum();
        let objects: usize = classes.iter().map(|class| class.objects).sum();
        let figures: Vec<_> = classes.iter().map(|class| class.figures(least_score)).collect();
        Figures {
            objects,
            precision: ratio(right, hits.iter().map(|(_, all)| all).sum()),
            recall: ratio(right, objects),
            map50: mean(figures.iter().map(|it| it.map50)),
            map: mean(figures.iter().map(|it| it.map)),
        }
    }
}

/// The mean over 101 recalls of the best precision at that recall or a higher one. `ranked` has the best box first.
fn average_precision(ranked: impl Iterator<Item = bool>, objects: usize) -> Option<f64> {
    // The precision at each right box. A wrong one lowers it and adds no recall, so it is never the best.
    let right_ranks = ranked.enumerate().filter(|(_, is_right)| *is_right).map(|(rank, _)| rank + 1);
    let mut precisions: Vec<f64> =
        right_ranks.enumerate().map(|(earlier, rank)| (earlier + 1) as f64 / rank as f64).collect();
    for index in (1..precisions.len()).rev() {
        precisions[index - 1] = precisions[index - 1].max(precisions[index]);
    }
    let recalls: Vec<f64> = (1..=precisions.len()).map(|right| right as f64 / objects as f64).collect();
    let at = |step: usize| precisions.get(recalls.partition_point(|recall| *recall < step as f64 * 0.01));
    let sum = (0..=RECALL_STEPS).filter_map(at).fold(0.0, |sum, precision| sum + precision);
    (objects > 0).then(|| sum / (RECALL_STEPS + 1) as f64)
}

fn ratio(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

fn mean(values: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    let values: Vec<f64> = values.into_iter().flatten().collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn square(left: f64) -> Rectangle {
        [left, 0.0, 10.0, 10.0]
    }

    fn thousandths(Figures { precision, recall, map50, map, .. }: Figures) -> [Option<f64>; 4] {
        [precision, recall, map50, map].map(|figure| figure.map(|it| (it * 1000.0).round()))
    }

    #[test]
    fn a_double_is_wrong_a_loose_box_is_right_at_some_overlaps_and_one_in_a_crowd_is_neither() {
        let mut truths = [0.0, 20.0, 40.0].map(|left| Truth { bounds: square(left), is_crowd: false }).to_vec();
        truths.push(Truth { bounds: [100.0, 0.0, 50.0, 10.0], is_crowd: true });
        let found = [(0.95, 110.0), (0.9, 0.0), (0.8, 0.0), (0.2, 22.0)];
        let mut matches = Matches::default();
        matches.add(&truths, found.map(|(score, left)| (score, square(left))).to_vec());
        // 34 recalls have a precision of 1. Up to an overlap of 0.65, 33 more have two thirds.
        assert_eq!(thousandths(matches.figures(0.25)), [500.0, 333.0, 554.0, 424.0].map(Some));
    }

    #[test]
    fn a_class_without_objects_lowers_the_precision_and_leaves_the_mean_alone() {
        let mut classes = vec![Matches::default(); 3];
        let truth = [Truth { bounds: square(0.0), is_crowd: false }];
        classes[0].add(&truth, vec![(0.9, square(0.0))]);
        classes[1].add(&truth, Vec::new());
        classes[2].add(&[], vec![(0.9, square(0.0))]);
        assert_eq!(thousandths(classes[2].figures(0.25)), [Some(0.0), None, None, None]);
        assert_eq!(thousandths(Matches::overall(&classes, 0.25)), [Some(500.0); 4]);
    }
}
