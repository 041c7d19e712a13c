//! Signs that a model which loads and runs will still not do its job.
//!
//! They come from its outputs for the probe picture. That shows nothing a model knows, so low scores prove nothing,
//! but even the rows of low score have boxes of a sensible size in sensible places.

use linewatch_core::detector::{Task, Thresholds};

use crate::Model;
use crate::contract::Contract;
use crate::cpu::CpuEngine;
use crate::decode::Rows;
use crate::graph::Tensor;
use crate::probe::ProbePicture;

/// A score that no trained network stays under in all of its rows: log-odds of about -20.
const LEAST_BEST_SCORE: f32 = 1e-9;
/// The longest side, in input pixels, of a box that runs from 0 to 1 and reaches past the edges.
const TINY_SIDE: f32 = 2.0;

/// Something about a model that its user should know. The messages read well after the file's name and a colon.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// No row has a score and a box that are numbers.
    #[error("its outputs for a test picture are not finite numbers, so it will find nothing")]
    NotFinite,
    /// No row has a score above 0.
    #[error("every score is 0 on a test picture, so it may never find anything")]
    ZeroScores,
    /// The boxes are specks.
    #[error("every box is about one pixel or less on a test picture, so its boxes seem to run from 0 to 1")]
    TinyBoxes,
    /// Most boxes end before they start.
    #[error("most boxes have a negative size on a test picture, so they seem not to be corners")]
    InvertedBoxes,
    /// Nearly all boxes miss the picture.
    #[error("nearly every box lies outside a test picture, so its boxes seem not to run from 0 to 1")]
    BoxesOutside,
    /// The file's fixed batch is filled with copies of each picture.
    #[error("its fixed batch of {0} could not be rewritten, so each picture takes {0} times the work")]
    RepeatedBatch(usize),
}

impl Warning {
    /// What to do about it.
    pub fn fix(self) -> &'static str {
        match self {
            Self::NotFinite => "check `pixel_max`, `mean` and `std`, or export it again in FP32",
            Self::ZeroScores => {
                "if it is quantised, boxes and scores probably share one scale: quantise only its convolutions"
            }
            Self::TinyBoxes => "set `box_format` (--box-format) to cxcywh-normalized or xyxy-normalized",
            Self::InvertedBoxes => "set `box_format` (--box-format) to cxcywh or cxcywh-normalized",
            Self::BoxesOutside => "set `box_format` (--box-format) to cxcywh or xyxy",
            Self::RepeatedBatch(_) => "export it with a batch of 1, or a free one",
        }
    }
}

impl Model {
    /// Runs the model once on the CPU, and says what is amiss. If it cannot run, its engine says so instead.
    pub fn warnings(&self) -> Vec<Warning> {
        let picture = ProbePicture::new(&self.contract.input);
        let engine = CpuEngine::new(self, Thresholds::default());
        let outputs = engine.ok().and_then(|mut engine| engine.outputs(&picture.frame()).ok());
        let mut warnings = outputs.map(|outputs| judge(&self.contract, &outputs)).unwrap_or_default();
        warnings.extend((self.copies > 1).then_some(Warning::RepeatedBatch(self.copies)));
        warnings
    }
}

fn judge(contract: &Contract, outputs: &[Tensor]) -> Vec<Warning> {
    let rows = Rows::new(contract, outputs);
    let mut scores = Vec::new();
    let mut best = 0.0_f32;
    let mut boxes = Vec::new();
    for row in 0..contract.head.rows {
        rows.scores(row, &mut scores);
        let corners = rows.corners(row);
        if scores.iter().all(|(_, score)| score.is_finite()) && corners.iter().all(|at| at.is_finite()) {
            best = scores.iter().fold(best, |best, &(_, score)| best.max(score));
            boxes.push(corners);
        }
    }
    if boxes.is_empty() {
        return vec![Warning::NotFinite];
    }
    let mut warnings = Vec::from_iter((best < LEAST_BEST_SCORE).then_some(Warning::ZeroScores));
    // A network that keeps only its best rows fills the others with zeros.
    boxes.retain(|corners| *corners != [0.0; 4]);
    if contract.head.task() == Task::Detection && !boxes.is_empty() {
        warnings.extend(judge_boxes(&boxes, contract.input.width as f32, contract.input.height as f32));
    }
    warnings
}

fn judge_boxes(boxes: &[[f32; 4]], width: f32, height: f32) -> Option<Warning> {
    let share = |holds: &dyn Fn([f32; 4]) -> bool| {
        boxes.iter().filter(|&&corners| holds(corners)).count() as f32 / boxes.len() as f32
    };
    let is_inside = |[x1, y1, x2, y2]: [f32; 4]| {
        (0.0..=width).contains(&x1.midpoint(x2)) && (0.0..=height).contains(&y1.midpoint(y2))
    };
    if share(&|[x1, y1, x2, y2]| (x2 - x1).abs().max((y2 - y1).abs()) > TINY_SIDE) == 0.0 {
        Some(Warning::TinyBoxes)
    } else if share(&|[x1, y1, x2, y2]| x2 < x1 || y2 < y1) > 0.5 {
        Some(Warning::InvertedBoxes)
    } else {
        (share(&is_inside) < 0.1).then_some(Warning::BoxesOutside)
    }
}
