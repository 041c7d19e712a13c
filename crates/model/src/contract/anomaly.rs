//! An anomaly model's head: one score for the picture and a map of scores, under the names that anomalib gives them.

use std::collections::HashMap;

use linewatch_core::anomaly::{Anomaly, HeatMap};
use linewatch_core::detection::BoundingBox;
use linewatch_core::detector::Output;
use linewatch_core::frame::Frame;
use rten_onnx::onnx::{GraphProto, NodeProto};

use super::{BoxForm, Field, Head, Input, Scores};
use crate::LoadError;
use crate::graph::{Graph, Op};
use crate::onnx::tensor_info;

/// The name of the output that holds the picture's score.
pub const SCORE_OUTPUT: &str = "pred_score";
/// The name of the output that holds the map.
pub const MAP_OUTPUT: &str = "anomaly_map";
/// These only repeat the score and the map, compared with the limit.
const UNUSED_OUTPUTS: [&str; 2] = ["pred_label", "pred_mask"];
/// How many nodes may lie between an output and the clamp that keeps it from 0 to 1.
const NODES_AFTER_A_CLAMP: usize = 4;

/// Which of the graph's outputs hold the score and the map.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AnomalyOutputs {
    /// The output with the score.
    pub score: usize,
    /// The output with the map, which covers the whole input, and the length of its rows.
    pub map: Option<(usize, usize)>,
}

impl AnomalyOutputs {
    /// What they say of one frame, and whether its score was a finite number.
    ///
    /// `read` gives an output by its index. The map is read only for a defective frame, as it may be on the GPU.
    pub fn judge<Floats: AsRef<[f32]>, Error>(
        self,
        input: &Input,
        frame: &Frame<'_>,
        mut read: impl FnMut(usize) -> Result<Floats, Error>,
    ) -> Result<(Output, bool), Error> {
        let score = read(self.score)?.as_ref().first().copied().unwrap_or(f32::NAN);
        let anomaly = Anomaly::new(score);
        let heat_map = match self.map.filter(|_| !anomaly.ok) {
            Some((map, columns)) => Some(HeatMap::new(covered_by(input, frame), read(map)?.as_ref(), columns)),
            None => None,
        };
        Ok((Output::Anomaly(anomaly, heat_map), score.is_finite()))
    }
}

/// The whole input in the frame's pixels. Any padding lies outside the frame.
fn covered_by(input: &Input, frame: &Frame<'_>) -> BoundingBox {
    let placed = input.place(frame.upright_size());
    let x = |at: usize| ((at as f32 - placed.left as f32) * placed.frame_size.0 as f32 / placed.width as f32).round();
    let y = |at: usize| ((at as f32 - placed.top as f32) * placed.frame_size.1 as f32 / placed.height as f32).round();
    [x(0), y(0), x(input.width), y(input.height)].into()
}

/// Whether the file is an anomaly model.
pub(crate) fn has_score_output(source: &GraphProto) -> bool {
    source.output.iter().any(|output| output.name.as_deref() == Some(SCORE_OUTPUT))
}

/// Drops the outputs that nothing reads, and adds the scores as they were before they were clamped.
///
/// The probe picture is far from any good one, so its clamped scores are all 1, even on an engine that computes wrongly.
pub(crate) fn choose_outputs(source: &mut GraphProto) {
    source.output.retain(|output| !UNUSED_OUTPUTS.contains(&output.name.as_deref().unwrap_or_default()));
    let producers: HashMap<&str, &NodeProto> =
        source.node.iter().flat_map(|node| node.output.iter().map(move |name| (name.as_str(), node))).collect();
    let before_clamp = |output: &str| {
        let mut nodes = vec![*producers.get(output)?];
        for _ in 0..NODES_AFTER_A_CLAMP {
            if let Some(clamp) = nodes.iter().find(|node| node.op_type.as_deref() == Some("Clip")) {
                return clamp.input.first().cloned();
            }
            let inputs = nodes.iter().flat_map(|node| node.input.iter().take(3));
            nodes = inputs.filter_map(|name| producers.get(name.as_str()).copied()).collect();
        }
        None
    };
    for name in [SCORE_OUTPUT, MAP_OUTPUT].map(before_clamp).into_iter().flatten() {
        if source.output.iter().all(|output| output.name.as_ref() != Some(&name)) {
            source.output.push(tensor_info(&name, None));
        }
    }
}

/// The width and height to which the network itself scales its picture, if it does.
pub(crate) fn inner_size(graph: &Graph) -> Option<[usize; 2]> {
    let first = graph.nodes.iter().find(|node| matches!(node.op, Op::Resize { .. } | Op::Conv { .. }))?;
    match (&first.op, &graph[first.outputs[0]].shape[..]) {
        (Op::Resize { .. }, &[1, 3, height, width]) => Some([width, height]),
        _ => None,
    }
}

pub(super) fn head(graph: &Graph) -> Result<Head, LoadError> {
    let named = |name: &str| {
        let index = graph.outputs.iter().position(|&output| graph[output].name == name)?;
        Some((index, &graph[graph.outputs[index]]))
    };
    let refuse = |problem: String| LoadError::NotDetector(format!("this is no anomaly model: {problem}"));
    let score = match named(SCORE_OUTPUT) {
        Some((index, value)) if value.elements() == 1 => index,
        Some((_, value)) => return Err(refuse(format!("its `{SCORE_OUTPUT}` is {:?}, not one number", value.shape))),
        None => {
            let advice = "Make one with `linewatch teach`, or export one from anomalib 2 or later";
            return Err(refuse(format!("it has no output named `{SCORE_OUTPUT}`. {advice}")));
        }
    };
    let map = match named(MAP_OUTPUT).map(|(index, value)| (index, &value.shape[..])) {
        Some((index, &[1, 1, _, columns] | &[1, _, columns])) => Some((index, columns)),
        Some((_, shape)) => return Err(refuse(format!("its `{MAP_OUTPUT}` is {shape:?}, not [1, 1, height, width]"))),
        None => None,
    };
    Ok(Head {
        rows: 1,
        boxes: Field { output: score, offset: 0, row_stride: 1, item_stride: 1 },
        box_form: BoxForm::Whole,
        box_scale: [1.0; 2],
        scores: Scores::Anomaly(AnomalyOutputs { score, map }),
        needs_nms: false,
        extras: None,
    })
}
