//! A classifier's head: one row of class scores, and no box.

use linewatch_core::config::model::{Activation, ModelConfig};

use super::{BoxForm, Field, Head, Input, ScoreActivation, Scores, structure};
use crate::LoadError;
use crate::graph::Graph;

/// Its head, and the number of its classes.
pub(super) fn head(graph: &Graph, input: &Input, config: &ModelConfig) -> Result<(Head, usize), LoadError> {
    // Ultralytics' exports may repeat their output before the softmax.
    let output = graph.outputs.first().map(|&output| (output, &graph[output].shape[..]));
    let Some((output, &[1, count @ (2..)] | &[1, count @ (2..), 1, 1])) = output else {
        return Err(LoadError::NotDetector(format!(
            "this is no classifier: its first output is {:?}, not [1, classes] with two classes or more",
            output.map(|(_, shape)| shape).unwrap_or_default()
        )));
    };
    let activation = match config.activation {
        Some(Activation::None) => ScoreActivation::None,
        Some(Activation::Sigmoid) => ScoreActivation::Sigmoid,
        None if structure::gives_probabilities(graph, output) => ScoreActivation::None,
        Some(Activation::Softmax) | None => ScoreActivation::Softmax,
    };
    let classes = Field { output: 0, offset: 0, row_stride: count, item_stride: 1 };
    let head = Head {
        rows: 1,
        boxes: classes,
        box_form: BoxForm::Whole,
        box_scale: [input.width as f32, input.height as f32],
        scores: Scores::PerClass { classes, objectness: None, activation, every_class: false },
        needs_nms: false,
        extras: None,
    };
    Ok((head, count))
}
