//! Tells the families of detector apart.

use linewatch_core::config::model::Family;

use super::hints::{Hints, misplaced_classifier, not_detector};
use super::survey;
use crate::LoadError;
use crate::graph::Graph;

/// Hugging Face's architectures whose last class means "nothing".
const SOFTMAX_MODEL_TYPES: [&str; 3] = ["detr", "yolos", "table-transformer"];

/// An output of the form `[1, rows, items]`, or its transpose.
#[derive(Debug, Clone, Copy)]
pub(super) struct Table {
    pub output: usize,
    pub rows: usize,
    pub items: usize,
    pub transposed: bool,
}

/// How the outputs are laid out, whatever they mean.
#[derive(Debug, Clone, Copy)]
pub(super) enum Layout {
    /// Each row holds a box and its scores.
    Joined(Table),
    /// Boxes, and a number for each class.
    Queries { boxes: Table, classes: Table },
    /// Boxes, and the outputs with each one's score and class.
    Final { boxes: Table, scores: usize, classes: usize },
}

pub(super) fn layout(graph: &Graph, hints: &Hints) -> Result<Layout, LoadError> {
    let outputs: Vec<_> = graph.outputs.iter().map(|&output| &graph[output]).collect();
    let table = |output: usize| match outputs[output].shape[..] {
        [1, rows, items] => Some(Table { output, rows, items, transposed: false }),
        _ => None,
    };
    let named = |words: &[&str]| outputs.iter().position(|output| words.iter().any(|word| output.name.contains(word)));
    let has_rank = |rank| outputs.iter().any(|output| output.shape.len() == rank);
    if named(&["mask"]).is_some() || (outputs.len() == 2 && has_rank(3) && has_rank(4)) {
        return Err(not_detector("a segmentation model"));
    }
    if let [output] = outputs[..]
        && matches!(output.shape[..], [_, _] | [_, _, 1, 1])
    {
        return Err(misplaced_classifier());
    }
    let apart = || {
        let boxes = table(named(&["box", "dets"])?).filter(|boxes| boxes.items == 4)?;
        let per_row = |words| named(words).filter(|&output| outputs[output].elements() == boxes.rows);
        match (per_row(&["score"]), per_row(&["label", "class"])) {
            (Some(scores), Some(classes)) => Some(Layout::Final { boxes, scores, classes }),
            _ => {
                let classes =
                    table(named(&["logits", "labels", "scores"])?).filter(|classes| classes.rows == boxes.rows)?;
                Some(Layout::Queries { boxes, classes })
            }
        }
    };
    // Old YOLOv5 exports add their three raw maps after the decoded rows.
    let is_alone = outputs.iter().skip(1).all(|output| output.shape.len() == 5);
    let joined = || table(outputs.first().filter(|_| is_alone).map(|_| 0)?).map(|table| orient(graph, table, hints));
    apart().or_else(|| joined().filter(|table| table.items > 4).map(Layout::Joined)).ok_or_else(|| {
        let list: Vec<_> =
            outputs.iter().take(6).map(|output| format!("{:?} {:?}", output.name, output.shape)).collect();
        LoadError::NotDetector(format!("this is no detector of a known kind: its outputs are {}", list.join(", ")))
    })
}

/// Decides which axis holds the rows.
fn orient(graph: &Graph, table: Table, hints: &Hints) -> Table {
    let Table { rows: first, items: second, .. } = table;
    let is_rows = |count| survey::grid(graph, count).is_some() || survey::is_anchored(graph, count);
    let is_items =
        |count: usize| hints.names.as_ref().is_some_and(|names| [4, 5].contains(&count.wrapping_sub(names.list.len())));
    let transposed = if second == 6 && survey::holds_index(graph, graph.outputs[0]) || survey::is_transformer(graph) {
        false
    } else if is_items(first) != is_items(second) {
        is_items(first)
    } else if is_rows(first) != is_rows(second) {
        is_rows(second)
    } else {
        first < second
    };
    if transposed { Table { rows: second, items: first, transposed, ..table } } else { table }
}

pub(super) fn identify(graph: &Graph, layout: Layout, hints: &Hints) -> Result<Family, LoadError> {
    let table = match layout {
        Layout::Joined(table) => table,
        Layout::Final { boxes, .. } if survey::grid(graph, boxes.rows).is_some() && !survey::is_transformer(graph) => {
            return Ok(Family::DeepstreamYolo);
        }
        Layout::Final { .. } => return Ok(Family::RtDetr),
        Layout::Queries { classes, .. } => return identify_queries(graph, classes, hints),
    };
    let output = graph.outputs[table.output];
    let is_chosen = table.items == 6 && survey::holds_index(graph, output);
    let is_dense = survey::grid(graph, table.rows).is_some();
    let classes = hints.names.as_ref().map_or(80, |names| names.list.len());
    Ok(match () {
        () if survey::is_transformer(graph) => Family::UltralyticsRtDetr,
        () if is_chosen && (is_dense || survey::is_anchored(graph, table.rows)) && !survey::ranks(graph) => {
            Family::DeepstreamYolo
        }
        () if is_chosen => Family::YoloEndToEnd,
        () if table.transposed => Family::Yolov8,
        () if is_dense && survey::is_undecoded(graph, output) => Family::Yolox,
        () if is_dense && survey::has_exponential(graph) => Family::YoloxDecoded,
        () if survey::is_anchored(graph, table.rows) || table.items == classes + 5 => Family::Yolov5,
        () if table.items == classes + 4 => Family::Yolov8,
        () => {
            let rows = table.rows;
            let items = table.items;
            let final_boxes = if items == 6 { ", or final boxes with score and class (yolo-end-to-end)" } else { "" };
            return Err(LoadError::Setting(format!(
                "its output [1, {rows}, {items}] could be boxes with {} class scores (yolov8), or with an objectness and {} \
                 class scores (yolov5){final_boxes}. The setting `family` (--family) decides",
                items - 4,
                items - 5,
            )));
        }
    })
}

fn identify_queries(graph: &Graph, classes: Table, hints: &Hints) -> Result<Family, LoadError> {
    let has_background = hints.names.as_ref().is_some_and(|names| names.list.len() + 1 == classes.items);
    Ok(match (graph[graph.outputs[classes.output]].name.as_str(), hints.model_type.as_deref()) {
        ("labels", _) | (_, Some("rf_detr")) => Family::RfDetr,
        (_, Some(model_type)) if SOFTMAX_MODEL_TYPES.contains(&model_type) => Family::Detr,
        (_, Some(_)) => Family::RtDetr,
        _ if survey::is_transformer(graph) => Family::RtDetr,
        (name, None) if name.contains("logits") && (has_background || classes.items == 92) => Family::Detr,
        _ => {
            return Err(LoadError::Setting(
                "its class scores could be a softmax with a background class (detr) or one sigmoid each (rt-detr). Put its \
                 config.json beside it, or else the setting `family` (--family) decides"
                    .into(),
            ));
        }
    })
}
