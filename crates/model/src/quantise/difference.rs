//! How far a quantised model's results are from the original's.

use linewatch_core::detection::BoundingBox;

use crate::contract::Contract;
use crate::decode::{Candidate, Rows};
use crate::graph::Tensor;

/// The rows of one picture that are compared.
const BEST_ROWS: usize = 50;

/// The objects of two models on the same pictures.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pairing {
    /// The original's confident objects that have no partner.
    pub lost: usize,
    /// The quantised model's that have none.
    pub gained: usize,
    /// For each confident object with a partner, on either side: their IoU, and the difference of their scores.
    pairs: Vec<[f32; 2]>,
}

impl Pairing {
    /// The score from which an object needs a partner.
    pub const CONFIDENT: f32 = 0.5;
    /// A partner has the same class, this IoU or more, and a score that is no further off than [`Self::SCORE_SLACK`].
    pub const MIN_IOU: f32 = 0.8;
    /// See [`Self::MIN_IOU`].
    pub const SCORE_SLACK: f32 = 0.2;

    pub(super) fn add(&mut self, original: &[Candidate], quantised: &[Candidate]) {
        self.lost += self.pair(original, quantised);
        self.gained += self.pair(quantised, original);
    }

    /// Gives the number of confident objects in `wanted` that find no partner. A partner serves once.
    fn pair(&mut self, wanted: &[Candidate], offered: &[Candidate]) -> usize {
        let mut free = offered.to_vec();
        let mut unpaired = 0;
        for object in wanted.iter().filter(|object| object.score >= Self::CONFIDENT) {
            let likeness = |other: &Candidate| [object.bounds.iou(&other.bounds), (object.score - other.score).abs()];
            let suits = |&at: &usize| {
                let [iou, change] = likeness(&free[at]);
                free[at].class == object.class && iou >= Self::MIN_IOU && change <= Self::SCORE_SLACK
            };
            let by_iou = |&a: &usize, &b: &usize| likeness(&free[a])[0].total_cmp(&likeness(&free[b])[0]);
            match (0..free.len()).filter(suits).max_by(by_iou) {
                Some(partner) => self.pairs.push(likeness(&free.swap_remove(partner))),
                None => unpaired += 1,
            }
        }
        unpaired
    }

    /// The confident objects of both models.
    pub fn confident(&self) -> usize {
        self.pairs.len() + self.lost + self.gained
    }

    /// The share of those that have a partner.
    pub fn share(&self) -> Option<f32> {
        (self.confident() > 0).then(|| self.pairs.len() as f32 / self.confident() as f32)
    }

    /// The partners' median IoU, and the median difference of their scores.
    pub fn medians(&self) -> Option<[f32; 2]> {
        let median = |item: usize| {
            let mut numbers: Vec<f32> = self.pairs.iter().map(|pair| pair[item]).collect();
            numbers.sort_by(f32::total_cmp);
            numbers.get(numbers.len() / 2).copied()
        };
        Some([median(0)?, median(1)?])
    }
}

/// The mean square of the change in score and of 1 - IoU over the original's best rows, weighted by their scores.
/// Unlike a count of pairs, it grows smoothly with the rounding.
pub fn squared_error(contract: &Contract, original: &[Tensor], changed: &[Tensor]) -> f32 {
    let original = best_of_each_row(contract, original);
    let changed = best_of_each_row(contract, changed);
    let mut best: Vec<usize> = (0..original.len()).collect();
    best.sort_by(|&a, &b| original[b].0.total_cmp(&original[a].0));
    best.truncate(BEST_ROWS);
    let mut total = 0.0;
    let mut weight = f32::MIN_POSITIVE;
    for row in best {
        let (score, bounds) = original[row];
        let error = |other: &(f32, BoundingBox)| (score - other.0).powi(2) + (1.0 - bounds.iou(&other.1)).powi(2);
        // A network that ranks its rows itself may have moved this one.
        let partners = if contract.head.needs_nms { &changed[row..=row] } else { &changed[..] };
        total += score * partners.iter().map(error).fold(2.0, f32::min);
        weight += score;
    }
    total / weight
}

fn best_of_each_row(contract: &Contract, outputs: &[Tensor]) -> Vec<(f32, BoundingBox)> {
    let rows = Rows::new(contract, outputs);
    let mut scores = Vec::new();
    let best = |row| {
        rows.scores(row, &mut scores);
        (scores.iter().fold(0.0, |best: f32, (_, score)| best.max(*score)), rows.corners(row).into())
    };
    (0..contract.head.rows).map(best).collect()
}
