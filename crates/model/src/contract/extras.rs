//! What a detector's rows tell beyond box and class: a mask, key points or an angle.

use linewatch_core::shape::{MAX_KEYPOINTS, ShapeKind};

use super::family::{OutputLayout, OutputTable};
use super::{Field, Hints};
use crate::LoadError;
use crate::graph::Graph;

/// The most prototypes from which a mask is mixed.
const MAX_PROTOTYPES: usize = 256;
/// The most cells of one mask: a quarter of the longest input, each way.
const MAX_MASK_CELLS: usize = 1024 * 1024;

/// Where each row's shape is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extras {
    /// A mask.
    Masks(Masks),
    /// x and y in input pixels for each point, and then its probability if it `has_scores`.
    Keypoints {
        /// Where they are.
        field: Field,
        /// The points of one object.
        count: usize,
        /// Each point has three numbers rather than two.
        has_scores: bool,
    },
    /// The radians by which the box is turned about its centre, clockwise.
    Angle(Field),
}

/// An output of the form `[1, maps, lines, columns]`. Each map covers the whole input, and a mask is where it is above 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Masks {
    /// An index into [`Graph::outputs`].
    pub output: usize,
    /// The number of maps.
    pub maps: usize,
    /// Cells down.
    pub lines: usize,
    /// Cells across.
    pub columns: usize,
    /// With these, a row's mask is the sum of the maps, each times its coefficient, and ends at the row's box.
    /// Without, each row has a map of its own.
    pub coefficients: Option<Field>,
}

impl Extras {
    /// The shape that objects get.
    pub fn kind(&self) -> ShapeKind {
        match *self {
            Self::Masks(_) => ShapeKind::Mask,
            Self::Keypoints { count, .. } => ShapeKind::Pose(count),
            Self::Angle(_) => ShapeKind::Rotated,
        }
    }

    /// The numbers in each row, and how many they are.
    pub fn in_rows(&self) -> Option<(Field, usize)> {
        match *self {
            Self::Masks(masks) => Some((masks.coefficients?, masks.maps)),
            Self::Keypoints { field, count, has_scores } => Some((field, count * (2 + usize::from(has_scores)))),
            Self::Angle(field) => Some((field, 1)),
        }
    }
}

/// What a file's metadata and outputs promise, before the rows have been found.
#[derive(Debug, Clone, Copy)]
pub(super) enum Expected {
    Nothing,
    /// Prototypes, whose coefficients end each row.
    Prototypes(Masks),
    /// A map for each row.
    RowMasks(Masks),
    Keypoints {
        count: usize,
        numbers: usize,
    },
    Angle,
}

impl Expected {
    /// Raw pose and oriented-box heads look like detectors with more classes, so only the metadata can tell them.
    pub fn of(graph: &Graph, hints: &Hints) -> Result<Self, LoadError> {
        match (hints.task.as_deref(), masks(graph)) {
            (Some("pose"), _) => match hints.keypoint_shape {
                Some([count @ 1..=MAX_KEYPOINTS, numbers @ (2 | 3)]) => Ok(Self::Keypoints { count, numbers }),
                _ => Err(LoadError::NotDetector(format!(
                    "this is a pose model, but `kpt_shape` in its metadata does not give 1 to {MAX_KEYPOINTS} points \
                     of 2 or 3 numbers. Export it again with `yolo export model=best.pt format=onnx`"
                ))),
            },
            (Some("obb"), _) => Ok(Self::Angle),
            (_, Some(masks)) if masks.lines * masks.columns > MAX_MASK_CELLS => Err(LoadError::TooLarge(format!(
                "its masks of {}x{} are over the limit of {MAX_MASK_CELLS} cells",
                masks.columns, masks.lines
            ))),
            (_, Some(masks)) if graph.outputs.len() > 2 => Ok(Self::RowMasks(masks)),
            (_, Some(masks)) if masks.maps <= MAX_PROTOTYPES => Ok(Self::Prototypes(masks)),
            (Some("segment"), _) | (_, Some(_)) => Err(unknown_masks(graph)),
            _ if graph.outputs.iter().any(|&output| graph[output].name.contains("mask")) => Err(unknown_masks(graph)),
            _ => Ok(Self::Nothing),
        }
    }

    /// The numbers at the end of each row of boxes and scores.
    pub fn items(self) -> usize {
        match self {
            Self::Nothing | Self::RowMasks(_) => 0,
            Self::Prototypes(masks) => masks.maps,
            Self::Keypoints { count, numbers } => count * numbers,
            Self::Angle => 1,
        }
    }

    /// The output that holds masks.
    pub fn mask_output(self) -> Option<usize> {
        match self {
            Self::Prototypes(masks) | Self::RowMasks(masks) => Some(masks.output),
            _ => None,
        }
    }

    /// Where they are, now that the rows are known.
    pub fn place(self, graph: &Graph, layout: OutputLayout) -> Result<Option<Extras>, LoadError> {
        let after = |table: OutputTable| table.field(table.items);
        Ok(Some(match (self, layout) {
            (Self::Nothing, _) => return Ok(None),
            (Self::Prototypes(masks), OutputLayout::Joined(table)) => {
                Extras::Masks(Masks { coefficients: Some(after(table)), ..masks })
            }
            (Self::RowMasks(masks), OutputLayout::Queries { boxes, .. }) if boxes.rows == masks.maps => {
                Extras::Masks(masks)
            }
            (Self::Prototypes(_) | Self::RowMasks(_), _) => return Err(unknown_masks(graph)),
            (Self::Keypoints { count, numbers }, OutputLayout::Joined(table)) => {
                Extras::Keypoints { field: after(table), count, has_scores: numbers == 3 }
            }
            (Self::Angle, OutputLayout::Joined(table)) => Extras::Angle(after(table)),
            (Self::Keypoints { .. } | Self::Angle, _) => return Err(super::family::unknown_outputs(graph)),
        }))
    }
}

/// The output that is a stack of maps: beside one table, or named for masks.
fn masks(graph: &Graph) -> Option<Masks> {
    let is_beside_a_table = graph.outputs.len() == 2 && graph.outputs.iter().any(|&it| graph[it].shape.len() == 3);
    graph.outputs.iter().enumerate().find_map(|(output, &value)| match graph[value].shape[..] {
        // Boxes in an output of their own may come as `[1, rows, 1, 4]`.
        [1, maps, lines @ (2..), columns] if is_beside_a_table || graph[value].name.contains("mask") => {
            Some(Masks { output, maps, lines, columns, coefficients: None })
        }
        _ => None,
    })
}

fn unknown_masks(graph: &Graph) -> LoadError {
    LoadError::NotDetector(format!(
        "this is a segmentation model of another kind than Ultralytics' and RF-DETR's: its outputs are {}",
        super::family::list_outputs(graph)
    ))
}
