//! How far an engine's masks, key points and angles are from the reference's, in tolerances.

use super::{SCORE_TOLERANCE, log_odds};
use crate::contract::{Contract, Extras, Masks};
use crate::decode::Rows;

/// The turn of a box, in radians, that counts as an error of 1.
const ANGLE_TOLERANCE: f32 = 0.05;
/// The difference between two maps, or two rows of coefficients, that counts as an error of 1: this share of their spread.
const MASK_TOLERANCE: f32 = 0.1;

/// The numbers that make a row's shape.
pub fn numbers(contract: &Contract, rows: &Rows<'_>, row: usize) -> Vec<f32> {
    match contract.head.extras.map(|extras| (extras, extras.in_rows())) {
        Some((_, Some((field, count)))) => (0..count).map(|item| rows.item(field, row, item)).collect(),
        Some((Extras::Masks(masks), None)) => rows.map(masks, row).to_vec(),
        _ => Vec::new(),
    }
}

/// The error between the [`numbers`] of two rows. A key point may move by `shift`, as an edge of their box may.
pub fn error(extras: Extras, wanted: &[f32], given: &[f32], shift: f32) -> f32 {
    match extras {
        Extras::Masks(_) => map_error(wanted, given, 0.0),
        Extras::Angle(_) => (wanted[0] - given[0]).abs() / ANGLE_TOLERANCE,
        Extras::Keypoints { has_scores, .. } => {
            let item = |(index, (&wanted, &given)): (usize, (&f32, &f32))| {
                if has_scores && index % 3 == 2 {
                    (log_odds(wanted) - log_odds(given)) / SCORE_TOLERANCE
                } else {
                    (wanted - given) / shift
                }
            };
            root_mean_square(wanted.iter().zip(given).enumerate().map(item))
        }
    }
}

/// The largest error of any prototype. Every mask is mixed from them all, so none may be wrong.
pub fn prototype_error(contract: &Contract, wanted: &Rows<'_>, given: &Rows<'_>) -> f32 {
    let Some(Extras::Masks(masks @ Masks { coefficients: Some(_), .. })) = contract.head.extras else { return 0.0 };
    let maps = 0..masks.maps;
    // The picture may leave a prototype flat, and its rounding errors must then not count for much.
    let usual_spread = root_mean_square(maps.clone().map(|map| spread(wanted.map(masks, map))));
    maps.map(|map| map_error(wanted.map(masks, map), given.map(masks, map), usual_spread)).fold(0.0, f32::max)
}

fn map_error(wanted: &[f32], given: &[f32], least_spread: f32) -> f32 {
    // The second term is for FP16's coarseness far from 0.
    let scale = spread(wanted).max(least_spread) + 0.05 * root_mean_square(wanted.iter().copied()) + 0.01;
    root_mean_square(wanted.iter().zip(given).map(|(wanted, given)| wanted - given)) / (MASK_TOLERANCE * scale)
}

/// The standard deviation.
fn spread(values: &[f32]) -> f32 {
    let mean = values.iter().sum::<f32>() / values.len() as f32;
    root_mean_square(values.iter().map(|value| value - mean))
}

fn root_mean_square(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len() as f32;
    (values.map(|value| value * value).sum::<f32>() / count).sqrt()
}
