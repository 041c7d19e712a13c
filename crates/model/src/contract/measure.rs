//! What the numbers in separate box and score outputs mean.
//!
//! Exporters agree on neither names nor conventions for these, so the network is run once and its numbers decide.

use super::family::OutputTable;
use super::{BoxForm, ScoreActivation};
use crate::graph::Tensor;

/// The largest usual coordinate of a box that runs from 0 to 1. Such boxes reach past the edges a little.
const NORMALIZED_REACH: f32 = 2.0;
/// The share of rows that decides. A few of a network's unused rows may hold anything.
const MOST: f32 = 0.9;

/// What a network's outputs for one picture show.
pub(super) struct Measured {
    pub box_form: BoxForm,
    /// The boxes run from 0 to 1.
    pub is_normalized: bool,
    pub activation: ScoreActivation,
    /// Each row's scores add up to 1, so one of the classes has to mean "nothing".
    pub has_background: bool,
}

impl Measured {
    pub fn new(outputs: &[Tensor], boxes: OutputTable, classes: OutputTable) -> Self {
        let boxes = filled_rows(outputs, boxes);
        let scores = filled_rows(outputs, classes);
        // Read as corners, a centre and a size give a box that is inside out wherever the centre is the larger.
        let are_corners = most(&boxes, |row| row[2] >= row[0] && row[3] >= row[1]);
        let are_probabilities = scores.iter().flatten().all(|score| (-0.01..=1.01).contains(score));
        Self {
            box_form: if are_corners { BoxForm::Corners } else { BoxForm::CentreSize },
            is_normalized: most(&boxes, |row| row.iter().all(|at| at.abs() <= NORMALIZED_REACH)),
            activation: if are_probabilities { ScoreActivation::None } else { ScoreActivation::Sigmoid },
            has_background: classes.items > 1 && most(&scores, |row| (row.iter().sum::<f32>() - 1.0).abs() < 1e-3),
        }
    }
}

/// The rows that are neither padding nor overflow.
fn filled_rows(outputs: &[Tensor], table: OutputTable) -> Vec<Vec<f32>> {
    let field = table.field(0);
    let data = outputs[table.output].to_floats();
    let row = |row| (0..table.items).map(|item| data[row * field.row_stride + item * field.item_stride]).collect();
    let is_filled = |row: &Vec<f32>| row.iter().all(|item| item.is_finite()) && row.iter().any(|&item| item != 0.0);
    (0..table.rows).map(row).filter(is_filled).collect()
}

fn most(rows: &[Vec<f32>], holds: impl Fn(&[f32]) -> bool) -> bool {
    rows.iter().filter(|row| holds(row)).count() as f32 > MOST * rows.len() as f32
}
