//! The output side of the contract, as data, so that one decoder per engine serves every family.

use linewatch_core::detector::Task;
use linewatch_core::shape::ShapeKind;

use super::Extras;

use super::anomaly::AnomalyOutputs;

/// The most candidates of one frame that enter suppression. Beyond it, the best are taken.
pub const MAX_CANDIDATES: usize = 4096;

/// A table inside one of the graph's outputs: item `i` of row `r` is element `offset + r * row_stride + i * item_stride`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field {
    /// An index into [`Graph::outputs`](crate::graph::Graph::outputs).
    pub output: usize,
    /// Where the first item of the first row is.
    pub offset: usize,
    /// Elements from one row to the next.
    pub row_stride: usize,
    /// Elements from one item to the next.
    pub item_stride: usize,
}

/// One map of an undecoded head. Its cells are consecutive rows of the head, line by line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GridLevel {
    /// Input pixels per cell.
    pub stride: usize,
    /// Cells across.
    pub columns: usize,
    /// Cells down.
    pub lines: usize,
}

/// What a row's four box numbers are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BoxForm {
    /// x1, y1, x2, y2.
    Corners,
    /// Centre x, centre y, width, height.
    CentreSize,
    /// The centre is `(value + cell) * stride` and the size is `exp(value) * stride`.
    Grid(Vec<GridLevel>),
    /// There are none: a classifier's one row is about the whole input.
    Whole,
}

/// What turns a class's number into a probability.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScoreActivation {
    /// It already is one.
    None,
    /// The logistic function.
    Sigmoid,
    /// A softmax over the classes.
    Softmax,
    /// A softmax over the classes and one more item, which means "nothing".
    SoftmaxWithBackground,
}

/// How a row names its class and confidence.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scores {
    /// One number for each of the contract's labels.
    PerClass {
        /// Where they are.
        classes: Field,
        /// A probability by which each is multiplied.
        objectness: Option<Field>,
        /// What makes them probabilities.
        activation: ScoreActivation,
        /// Every class that passes is a candidate, rather than the best alone.
        every_class: bool,
    },
    /// The graph has chosen the class. A row whose class has no label is dropped.
    Chosen {
        /// The probability.
        score: Field,
        /// The index of the class.
        class: Field,
    },
    /// There are no classes and no candidates: the one row is an anomaly model's score.
    Anomaly(AnomalyOutputs),
}

/// How the outputs are read.
///
/// Candidates that reach the score threshold are ranked by score, then by row and class, lowest first.
#[derive(Debug, Clone, PartialEq)]
pub struct Head {
    /// The number of rows.
    pub rows: usize,
    /// Each row's four box numbers.
    pub boxes: Field,
    /// What they are.
    pub box_form: BoxForm,
    /// The factors, for x and y, that bring the decoded box to input pixels.
    pub box_scale: [f32; 2],
    /// Class and confidence.
    pub scores: Scores,
    /// Overlapping boxes of one class must still be suppressed.
    pub needs_nms: bool,
    /// Each row's mask, key points or angle.
    pub extras: Option<Extras>,
}

impl Head {
    /// The shape that its objects get.
    pub fn shapes(&self) -> ShapeKind {
        self.extras.as_ref().map_or(ShapeKind::Plain, Extras::kind)
    }

    /// What its rows stand for.
    pub fn task(&self) -> Task {
        match self.box_form {
            BoxForm::Corners | BoxForm::CentreSize | BoxForm::Grid(_) => Task::Detection,
            BoxForm::Whole if matches!(self.scores, Scores::Anomaly(_)) => Task::Anomaly,
            BoxForm::Whole => Task::Classification,
        }
    }
}
