//! The check that an engine passes before it serves: on a fixed picture, its outputs must be the CPU engine's.
//!
//! The picture shows nothing that a model knows, so every row is compared, however low its score, and scores are
//! compared as log-odds.

mod choices;
mod reference;
mod shapes;

use linewatch_core::detector::Task;
use linewatch_core::frame::{Frame, PixelFormat};

pub use self::choices::Choice;
pub use self::reference::Reference;
use crate::contract::{Contract, Extras, Input};
use crate::decode::Rows;
use crate::graph::Tensor;

/// The difference in log-odds that counts as an error of 1.
const SCORE_TOLERANCE: f32 = 0.25;
/// The shift of an edge that counts as an error of 1: this share of the box's longer side, and FP16's coarseness.
const BOX_TOLERANCE: f32 = 0.04;
/// The difference in an anomaly score that counts as an error of 1. For a score above 1 it is a share of that.
const ANOMALY_TOLERANCE: f32 = 0.02;
/// The largest median error. Rounding leaves most rows far inside the tolerance, and a wrong kernel does not.
const MEDIAN_ERROR: f32 = 0.4;
/// The share of rows that must be within the tolerance when each has a fixed place.
const SHARE_IN_PLACE: f32 = 0.97;
/// The same when the network picks its best rows, and near-ties swap some for others.
const SHARE_WHEN_RANKED: f32 = 0.6;
/// The most rows among which a partner is sought.
const MAX_RANKED_ROWS: usize = 2000;

/// Shaded, textured shapes on a gradient: the same for every run and machine.
#[derive(Debug, Clone)]
pub struct ProbePicture {
    width: u32,
    height: u32,
    rgb: Vec<u8>,
}

/// The former name of [`ProbePicture`].
#[deprecated(note = "use `ProbePicture`")]
pub type Picture = ProbePicture;

impl ProbePicture {
    /// Draws it at the input's size, so that no padding gives rows that tie.
    pub fn new(input: &Input) -> Self {
        let width = input.width;
        let height = input.height;
        let mut state = 0x2545_f491_u32;
        let mut random = |below: usize| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 8) as usize % below
        };
        let gradient = |at: usize| [60 + at % width * 120 / width, 70 + at / width * 110 / height, 130];
        let mut pixels: Vec<[usize; 3]> = (0..width * height).map(gradient).collect();
        for shape in 0..40 {
            // Large shapes first, so that the small ones stay in view.
            let [across, down] = [width, height].map(|side| 2 + random(side * 3 / (8 + shape) + 1));
            let left = random(width);
            let top = random(height);
            let colour = [random(200), random(200), random(200)];
            let stripe = 2 + random(14);
            for (x, y) in (0..across * down).map(|at| (at % across, at / across)) {
                let dx = (2 * x).abs_diff(across) * down;
                let dy = (2 * y).abs_diff(down) * across;
                let is_inside = shape % 2 == 0 || dx * dx + dy * dy <= (across * down).pow(2);
                let shade = if shape % 3 == 0 { (x + y) / stripe % 2 * 40 } else { y * 40 / down };
                if is_inside {
                    pixels[(top + y) % height * width + (left + x) % width] = colour.map(|level| level + shade);
                }
            }
        }
        let rgb = pixels.as_flattened().iter().map(|level| (level + random(16)) as u8).collect();
        Self { width: width as u32, height: height as u32, rgb }
    }

    /// The same with some samples one level brighter.
    fn with_noise(&self, seed: u32) -> Self {
        let mut state = seed.wrapping_mul(0x9e37_79b9);
        let mut brighten = |level: &u8| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            level.saturating_add(u8::from(state >> 29 == 0))
        };
        Self { rgb: self.rgb.iter().map(&mut brighten).collect(), ..*self }
    }

    /// The picture as an engine takes it.
    pub fn frame(&self) -> Frame<'_> {
        Frame::packed(PixelFormat::Rgb, self.width, self.height, &self.rgb)
    }
}

/// How an engine's outputs differ from the reference.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Disagreement {
    /// They are not as many, or not as large.
    #[error("its outputs are of other sizes than the CPU engine's")]
    Shape,
    /// Some are infinite or not numbers, as after an overflow.
    #[error("{0} of its outputs are not finite numbers")]
    NonFinite(usize),
    /// One of the maps from which masks are mixed differs by this many tolerances.
    #[error("a prototype of its masks differs from the CPU engine's by {0:.1} times the tolerance")]
    Prototypes(f32),
    /// Boxes, scores or shapes differ by more than rounding explains.
    #[error("{:.0}% of its rows agree with the CPU engine's, and the median error is {median_error:.2} of the tolerance", share * 100.0)]
    Values {
        /// The share of rows within the tolerance.
        share: f32,
        /// The median row's error, in tolerances.
        median_error: f32,
    },
}

/// Judges an engine's outputs by the CPU engine's for the same picture.
pub fn compare(contract: &Contract, reference: &[Tensor], candidate: &[Tensor]) -> Result<(), Disagreement> {
    let (share, median_error) = agreement(contract, reference, candidate)?;
    let needed = if is_ranked(contract) { SHARE_WHEN_RANKED } else { SHARE_IN_PLACE };
    if share >= needed && median_error <= MEDIAN_ERROR {
        compare_prototypes(contract, reference, candidate, 1.0)
    } else {
        Err(Disagreement::Values { share, median_error })
    }
}

/// The same for 8-bit arithmetic, which moves some rows far, so that only the median error counts.
pub fn compare_quantised(contract: &Contract, reference: &[Tensor], candidate: &[Tensor]) -> Result<(), Disagreement> {
    compare_within(contract, reference, candidate, MEDIAN_ERROR)
}

fn compare_within(
    contract: &Contract,
    reference: &[Tensor],
    candidate: &[Tensor],
    limit: f32,
) -> Result<(), Disagreement> {
    let (share, median_error) = agreement(contract, reference, candidate)?;
    if median_error <= limit {
        compare_prototypes(contract, reference, candidate, limit / MEDIAN_ERROR)
    } else {
        Err(Disagreement::Values { share, median_error })
    }
}

fn compare_prototypes(
    contract: &Contract,
    reference: &[Tensor],
    candidate: &[Tensor],
    limit: f32,
) -> Result<(), Disagreement> {
    let error = shapes::prototype_error(contract, &Rows::new(contract, reference), &Rows::new(contract, candidate));
    if error <= limit { Ok(()) } else { Err(Disagreement::Prototypes(error)) }
}

/// The share of rows within the tolerance and the median error in tolerances, on which [`compare`] decides.
pub fn agreement(contract: &Contract, reference: &[Tensor], candidate: &[Tensor]) -> Result<(f32, f32), Disagreement> {
    let floats = |outputs: &[Tensor]| outputs.iter().map(Tensor::to_floats).collect::<Vec<_>>();
    let wanted = floats(reference);
    let given = floats(candidate);
    if !wanted.iter().map(|data| data.len()).eq(given.iter().map(|data| data.len())) {
        return Err(Disagreement::Shape);
    }
    let pairs = wanted.iter().zip(&given).flat_map(|(wanted, given)| wanted.iter().zip(given.iter()));
    match pairs.filter(|(wanted, given)| wanted.is_finite() && !given.is_finite()).count() {
        0 => {}
        count => return Err(Disagreement::NonFinite(count)),
    }
    if contract.head.task() == Task::Anomaly {
        let each = wanted.iter().zip(&given).map(|(wanted, given)| anomaly_agreement(wanted, given));
        return Ok(each.fold((1.0, 0.0), |worst: (f32, f32), next| (worst.0.min(next.0), worst.1.max(next.1))));
    }
    let wanted = Row::all(contract, reference);
    let given = Row::all(contract, candidate);
    let error = |(index, row): (usize, &Row)| {
        let partners = if is_ranked(contract) { &given[..] } else { &given[index..=index] };
        partners.iter().fold(f32::INFINITY, |least, partner| row.error_below(partner, contract.head.extras, least))
    };
    Ok(share_and_median(wanted.iter().enumerate().map(error).collect()))
}

/// The agreement of one of an anomaly model's outputs, number by number.
fn anomaly_agreement(wanted: &[f32], given: &[f32]) -> (f32, f32) {
    let error = |(wanted, given): (&f32, &f32)| (wanted - given).abs() / (ANOMALY_TOLERANCE * wanted.abs().max(1.0));
    share_and_median(wanted.iter().zip(given).map(error).collect())
}

fn share_and_median(mut errors: Vec<f32>) -> (f32, f32) {
    errors.sort_by(f32::total_cmp);
    let share = errors.partition_point(|&error| error <= 1.0) as f32 / errors.len() as f32;
    (share, errors.get(errors.len() / 2).copied().unwrap_or(0.0))
}

fn is_ranked(contract: &Contract) -> bool {
    contract.head.task() != Task::Anomaly && !contract.head.needs_nms && contract.head.rows <= MAX_RANKED_ROWS
}

struct Row {
    corners: [f32; 4],
    /// Each class with its log-odds.
    scores: Vec<(usize, f32)>,
    /// The numbers that make its shape.
    shape: Vec<f32>,
}

fn log_odds(probability: f32) -> f32 {
    // The margins are where an FP16 probability runs out of digits.
    ((probability.max(0.0) + 1e-6) / ((1.0 - probability).max(0.0) + 4e-3)).ln()
}

impl Row {
    fn all(contract: &Contract, outputs: &[Tensor]) -> Vec<Self> {
        let rows = Rows::new(contract, outputs);
        let row = |index| {
            let mut scores = Vec::new();
            rows.scores(index, &mut scores);
            for (_, score) in &mut scores {
                *score = log_odds(*score);
            }
            Self { corners: rows.corners(index), scores, shape: shapes::numbers(contract, &rows, index) }
        };
        (0..contract.head.rows).map(row).collect()
    }

    /// The error against another row in tolerances, or `ceiling` if that is less.
    fn error_below(&self, other: &Self, extras: Option<Extras>, ceiling: f32) -> f32 {
        let [x1, y1, x2, y2] = self.corners;
        let tolerance = BOX_TOLERANCE * (x2 - x1).abs().max((y2 - y1).abs()) + 0.002 * x2.abs().max(y2.abs()) + 0.5;
        let shift = self
            .corners
            .iter()
            .zip(other.corners)
            .map(|(at, other)| (at - other).abs() / tolerance)
            .fold(0.0, f32::max);
        if shift >= ceiling || self.scores.len() != other.scores.len() {
            return ceiling;
        }
        let differences = self.scores.iter().zip(&other.scores).map(|(own, other)| {
            if own.0 == other.0 { (own.1 - other.1).abs() / SCORE_TOLERANCE } else { f32::INFINITY }
        });
        let error = differences.fold(shift, f32::max);
        let shape_error = |extras| shapes::error(extras, &self.shape, &other.shape, tolerance);
        error.max(extras.filter(|_| error < ceiling).map_or(0.0, shape_error)).min(ceiling)
    }
}
