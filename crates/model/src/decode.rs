//! A network's numbers to objects, or to a class.

mod shapes;

use std::sync::Arc;

use linewatch_core::anomaly::Anomaly;
use linewatch_core::detection::{BoundingBox, Detection, Verdict};
use linewatch_core::detector::{MAX_DETECTIONS, Output, Task, Thresholds};
use linewatch_core::frame::Frame;
use linewatch_core::shape::Shape;

pub use self::shapes::MASK_LIMIT;
use crate::contract::{BoxForm, Contract, Field, MAX_CANDIDATES, Placement, ScoreActivation, Scores};
use crate::graph::Tensor;

/// An object as the network sees it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Candidate {
    /// An index into the contract's labels.
    pub class: usize,
    /// The probability.
    pub score: f32,
    /// Where it is, in input pixels. A rotated box is given as it lies before it is turned.
    pub bounds: BoundingBox,
    /// The row of the head that gave it.
    pub row: usize,
}

impl Candidate {
    /// The object as it is published: clipped to the frame, and rounded to 0.1 pixels and a score of 0.001.
    ///
    /// Gives nothing for a class without a label, or a box of which no part is in the frame.
    pub fn to_detection(&self, labels: &[Arc<str>], placement: &Placement) -> Option<Detection> {
        let bounds =
            BoundingBox::from(<[f32; 4]>::from(placement.to_frame(self.bounds)).map(|at| (at * 10.0).round() / 10.0));
        let label = labels.get(self.class)?.clone();
        (bounds.area() > 0.0).then(|| Detection::new(label, round_score(self.score), bounds))
    }

    /// The same with its shape, which is given in input pixels.
    fn to_shaped_detection(
        self,
        shape: Option<Shape>,
        labels: &[Arc<str>],
        placement: &Placement,
    ) -> Option<Detection> {
        let object = match shape {
            // Its corners decide whether it is in the frame, and what its box is.
            Some(Shape::Rotated { .. }) if self.bounds.area() > 0.0 => {
                Detection::new(labels.get(self.class)?.clone(), round_score(self.score), self.bounds)
            }
            _ => self.to_detection(labels, placement)?,
        };
        match shape {
            Some(shape) => shapes::attach(object, shape, placement),
            None => Some(object),
        }
    }

    fn to_verdict(self, labels: &[Arc<str>]) -> Option<Verdict> {
        Some(Verdict { label: labels.get(self.class)?.clone(), score: round_score(self.score) })
    }
}

fn round_score(score: f32) -> f32 {
    (score * 1000.0).round() / 1000.0
}

/// What a frame's candidates, best first and each with its shape, mean for the model's task. Every engine ends with this.
pub fn to_output(
    contract: &Contract,
    candidates: impl IntoIterator<Item = (Candidate, Option<Shape>)>,
    frame: &Frame<'_>,
) -> Output {
    let mut candidates = candidates.into_iter();
    match contract.head.task() {
        Task::Detection => {
            let placement = contract.input.place(frame.upright_size());
            let objects =
                candidates.filter_map(|(found, shape)| found.to_shaped_detection(shape, &contract.labels, &placement));
            Output::Objects(objects.collect())
        }
        Task::Classification => {
            Output::Class(candidates.next().and_then(|(best, _)| best.to_verdict(&contract.labels)))
        }
        Task::Anomaly => {
            Output::Anomaly(Anomaly::new(candidates.next().map_or(f32::NAN, |(only, _)| only.score)), None)
        }
    }
}

/// What one frame's outputs hold.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Decoded {
    /// The objects that passed the thresholds, best first.
    pub candidates: Vec<Candidate>,
    /// The rows left out because a score, or the box of a passing score, was not a finite number.
    pub non_finite: u64,
}

impl Decoded {
    /// Makes the shapes of its candidates from the `outputs` that it was decoded from, and ends with [`to_output`].
    pub fn to_output(&self, contract: &Contract, outputs: &[Tensor], frame: &Frame<'_>) -> Output {
        let rows = Rows::new(contract, outputs);
        to_output(contract, self.candidates.iter().map(|found| (*found, rows.shape(found))), frame)
    }
}

/// Thresholds, ranks and suppresses the rows of outputs that have the graph's shapes.
pub fn decode(contract: &Contract, outputs: &[Tensor], thresholds: Thresholds) -> Decoded {
    let rows = Rows::new(contract, outputs);
    let every_class = matches!(contract.head.scores, Scores::PerClass { every_class: true, .. });
    let mut ranked = Vec::new();
    let mut scores = Vec::new();
    let mut non_finite = 0;
    for row in 0..contract.head.rows {
        rows.scores(row, &mut scores);
        let mut is_finite = scores.iter().all(|(_, score)| score.is_finite());
        scores.retain(|&(_, score)| score >= thresholds.score);
        if !every_class
            && let Some(&best) = scores.iter().reduce(|best, next| if next.1 > best.1 { next } else { best })
        {
            scores.clear();
            scores.push(best);
        }
        if is_finite && !scores.is_empty() {
            let corners = rows.corners(row);
            is_finite = corners.iter().all(|at| at.is_finite()) && rows.angle(row).is_none_or(f32::is_finite);
            let candidates =
                scores.iter().map(|&(class, score)| Candidate { class, score, bounds: corners.into(), row });
            ranked.extend(candidates.filter(|_| is_finite));
        }
        non_finite += u64::from(!is_finite);
    }
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut candidates: Vec<Candidate> = Vec::new();
    for next in ranked.into_iter().take(MAX_CANDIDATES) {
        if candidates.len() == MAX_DETECTIONS {
            break;
        }
        let hides_it = |kept: &Candidate| kept.class == next.class && rows.overlap(kept, &next) > thresholds.iou;
        if !(contract.head.needs_nms && candidates.iter().any(hides_it)) {
            candidates.push(next);
        }
    }
    Decoded { candidates, non_finite }
}

/// The outputs, read as the head describes.
pub(crate) struct Rows<'a> {
    contract: &'a Contract,
    outputs: Vec<Arc<[f32]>>,
}

impl<'a> Rows<'a> {
    pub fn new(contract: &'a Contract, outputs: &[Tensor]) -> Self {
        Self { contract, outputs: outputs.iter().map(Tensor::to_floats).collect() }
    }

    fn overlap(&self, one: &Candidate, other: &Candidate) -> f32 {
        match self.angle(one.row).zip(self.angle(other.row)) {
            Some((angle, other_angle)) => shapes::probabilistic_iou((one.bounds, angle), (other.bounds, other_angle)),
            None => one.bounds.iou(&other.bounds),
        }
    }

    pub fn item(&self, field: Field, row: usize, item: usize) -> f32 {
        self.outputs[field.output][field.offset + row * field.row_stride + item * field.item_stride]
    }

    /// A row's x1, y1, x2 and y2 in input pixels.
    pub fn corners(&self, row: usize) -> [f32; 4] {
        let head = &self.contract.head;
        let [a, b, c, d] = match head.box_form {
            BoxForm::Whole => [0.0, 0.0, 1.0, 1.0],
            _ => [0, 1, 2, 3].map(|item| self.item(head.boxes, row, item)),
        };
        let around = |x: f32, y: f32, width: f32, height: f32| {
            [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]
        };
        let [x1, y1, x2, y2] = match &head.box_form {
            BoxForm::Corners | BoxForm::Whole => [a, b, c, d],
            BoxForm::CentreSize => around(a, b, c, d),
            BoxForm::Grid(levels) => {
                let mut cells = levels.iter().scan(row, |rest, level| {
                    let cell = *rest;
                    *rest = rest.saturating_sub(level.columns * level.lines);
                    Some((level, cell))
                });
                cells.find(|(level, cell)| *cell < level.columns * level.lines).map_or(
                    [f32::NAN; 4],
                    |(level, cell)| {
                        let x = a + (cell % level.columns) as f32;
                        let y = b + (cell / level.columns) as f32;
                        around(x, y, c.exp(), d.exp()).map(|at| at * level.stride as f32)
                    },
                )
            }
        };
        let [across, down] = head.box_scale;
        [x1 * across, y1 * down, x2 * across, y2 * down]
    }

    /// Replaces `scores` with each class that a row speaks of, and its probability.
    pub fn scores(&self, row: usize, scores: &mut Vec<(usize, f32)>) {
        let count = self.contract.labels.len();
        scores.clear();
        match self.contract.head.scores {
            Scores::Anomaly(outputs) => scores.push((0, self.outputs[outputs.score][0])),
            Scores::Chosen { score, class } => match (self.item(class, row, 0).round(), self.item(score, row, 0)) {
                (class, score) if (0.0..count as f32).contains(&class) => scores.push((class as usize, score)),
                (class, score) if !(class + score).is_finite() => scores.push((0, f32::NAN)),
                _ => {}
            },
            Scores::PerClass { classes, objectness, activation, .. } => {
                let raw = |class: usize| self.item(classes, row, class);
                let factor = objectness.map_or(1.0, |field| self.item(field, row, 0));
                match activation {
                    ScoreActivation::None => scores.extend((0..count).map(|class| (class, factor * raw(class)))),
                    ScoreActivation::Sigmoid => {
                        scores.extend((0..count).map(|class| (class, factor / (1.0 + (-raw(class)).exp()))));
                    }
                    ScoreActivation::Softmax | ScoreActivation::SoftmaxWithBackground => {
                        let items = count + usize::from(activation == ScoreActivation::SoftmaxWithBackground);
                        let largest = (0..items).map(raw).fold(f32::NEG_INFINITY, f32::max);
                        let sum: f32 = (0..items).map(|class| (raw(class) - largest).exp()).sum();
                        scores.extend((0..count).map(|class| (class, factor * (raw(class) - largest).exp() / sum)));
                    }
                }
            }
        }
    }
}
