//! Tells the families of detector apart.

use linewatch_core::config::model::Family;

use super::extras::Expected;
use super::hints::{Hints, misplaced_classifier};
use super::structure;
use crate::LoadError;
use crate::graph::{DataType, Graph};

/// Hugging Face's architectures whose last class means "nothing".
const SOFTMAX_MODEL_TYPES: [&str; 3] = ["detr", "yolos", "table-transformer"];

/// An output of the form `[1, rows, items]`, or its transpose.
#[derive(Debug, Clone, Copy)]
pub(super) struct OutputTable {
    pub output: usize,
    pub rows: usize,
    /// The numbers of box and scores in each row.
    pub items: usize,
    /// The numbers of its shape, which follow those.
    pub extras: usize,
    pub transposed: bool,
}

/// How the outputs are laid out, whatever they mean.
#[derive(Debug, Clone, Copy)]
pub(super) enum OutputLayout {
    /// Each row holds a box and its scores.
    Joined(OutputTable),
    /// Boxes, and a number for each class.
    Queries { boxes: OutputTable, classes: OutputTable },
    /// Boxes, and the outputs with each one's score and class.
    Final { boxes: OutputTable, scores: usize, classes: usize },
}

pub(super) fn layout(graph: &Graph, hints: &Hints, expected: Expected) -> Result<OutputLayout, LoadError> {
    let outputs: Vec<_> = graph.outputs.iter().map(|&output| &graph[output]).collect();
    let table = |output: usize| match outputs[output].shape[..] {
        [1, rows, items] => Some(OutputTable { output, rows, items, extras: 0, transposed: false }),
        _ => None,
    };
    let named = |words: &[&str]| outputs.iter().position(|output| words.iter().any(|word| output.name.contains(word)));
    if let Some(layout) = boxes_and_scores(graph) {
        return Ok(layout);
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
            (Some(scores), Some(classes)) => Some(OutputLayout::Final { boxes, scores, classes }),
            _ => {
                let classes =
                    table(named(&["logits", "labels", "scores"])?).filter(|classes| classes.rows == boxes.rows)?;
                Some(OutputLayout::Queries { boxes, classes })
            }
        }
    };
    // Old YOLOv5 exports add their three raw maps after the decoded rows.
    let joined = || {
        let mut tables = (0..outputs.len()).filter(|&output| Some(output) != expected.mask_output());
        let first = tables.next().filter(|_| tables.all(|output| outputs[output].shape.len() == 5))?;
        let extras = expected.items();
        let table = orient(graph, table(first)?, extras, hints);
        Some(OutputTable { items: table.items.checked_sub(extras).filter(|items| *items > 4)?, extras, ..table })
    };
    apart().or_else(|| joined().map(OutputLayout::Joined)).ok_or_else(|| unknown_outputs(graph))
}

pub(super) fn unknown_outputs(graph: &Graph) -> LoadError {
    LoadError::NotDetector(format!("this is no detector of a known kind: its outputs are {}", list_outputs(graph)))
}

pub(super) fn list_outputs(graph: &Graph) -> String {
    let outputs = graph.outputs.iter().take(6).map(|&output| &graph[output]);
    outputs.map(|output| format!("{:?} {:?}", output.name, output.shape)).collect::<Vec<_>>().join(", ")
}

/// Two outputs with the same rows, one of four numbers and one of a score for each class, whatever their names.
fn boxes_and_scores(graph: &Graph) -> Option<OutputLayout> {
    let &[first, second] = &graph.outputs[..] else { return None };
    let values = [&graph[first], &graph[second]];
    let readings = |output: usize| {
        let upright = |rows, items| OutputTable { output, rows, items, extras: 0, transposed: false };
        match values[output].shape[..] {
            [1, rows] => vec![upright(rows, 1)],
            [1, rows, 1, 4] => vec![upright(rows, 4)],
            [1, rows, items] => vec![upright(rows, items), OutputTable { transposed: true, ..upright(items, rows) }],
            _ => Vec::new(),
        }
    };
    let with_boxes_in = |output: usize| {
        let boxes = readings(output).into_iter().find(|boxes| boxes.items == 4)?;
        let classes = readings(1 - output).into_iter().find(|classes| classes.rows == boxes.rows)?;
        let are_numbers = values.iter().all(|value| value.data_type == DataType::Float);
        are_numbers.then_some(OutputLayout::Queries { boxes, classes })
    };
    let looks_like_scores = |output: usize| {
        ["score", "logits", "conf", "labels"].iter().any(|word| values[output].name.contains(word))
            || ["box", "dets"].iter().any(|word| values[1 - output].name.contains(word))
    };
    let gives_probabilities = |output: usize| structure::gives_probabilities(graph, graph.outputs[output]);
    match (with_boxes_in(0), with_boxes_in(1)) {
        // With four classes or four rows, the shapes fit both ways.
        (Some(layout), Some(swapped)) => {
            let signs = |output| (looks_like_scores(output), gives_probabilities(output));
            (signs(0) != signs(1)).then(|| if signs(1) > signs(0) { layout } else { swapped })
        }
        (layout, swapped) => layout.or(swapped),
    }
}

/// Decides which axis holds the rows, each of which ends in `extras` numbers of its shape.
fn orient(graph: &Graph, table: OutputTable, extras: usize, hints: &Hints) -> OutputTable {
    let OutputTable { rows: first, items: second, .. } = table;
    let is_rows = |count| structure::grid(graph, count).is_some() || structure::is_anchored(graph, count);
    let is_items = |count: usize| {
        hints.names.as_ref().is_some_and(|names| [4, 5].contains(&count.wrapping_sub(names.list.len() + extras)))
    };
    let transposed = if second == 6 + extras && structure::holds_index(graph, graph.outputs[table.output])
        || structure::is_transformer(graph)
    {
        false
    } else if is_items(first) != is_items(second) {
        is_items(first)
    } else if is_rows(first) != is_rows(second) {
        is_rows(second)
    } else {
        first < second
    };
    if transposed { OutputTable { rows: second, items: first, transposed, ..table } } else { table }
}

pub(super) fn identify(graph: &Graph, layout: OutputLayout, hints: &Hints) -> Result<Family, LoadError> {
    let table = match layout {
        OutputLayout::Joined(table) => table,
        OutputLayout::Final { boxes, .. }
            if structure::grid(graph, boxes.rows).is_some() && !structure::is_transformer(graph) =>
        {
            return Ok(Family::DeepstreamYolo);
        }
        OutputLayout::Final { .. } => return Ok(Family::RtDetr),
        OutputLayout::Queries { classes, .. } => return identify_queries(graph, classes, hints),
    };
    let output = graph.outputs[table.output];
    let is_chosen = table.items == 6 && structure::holds_index(graph, output);
    let is_dense = structure::grid(graph, table.rows).is_some();
    let classes = hints.names.as_ref().map_or(80, |names| names.list.len());
    Ok(match () {
        () if structure::is_transformer(graph) => Family::UltralyticsRtDetr,
        () if is_chosen && (is_dense || structure::is_anchored(graph, table.rows)) && !structure::ranks(graph) => {
            Family::DeepstreamYolo
        }
        () if is_chosen => Family::YoloEndToEnd,
        () if table.transposed => Family::Yolov8,
        () if is_dense && structure::is_undecoded(graph, output) => Family::Yolox,
        () if is_dense && structure::has_exponential(graph) => Family::YoloxDecoded,
        () if structure::is_anchored(graph, table.rows) || table.items == classes + 5 => Family::Yolov5,
        () if table.items == classes + 4 => Family::Yolov8,
        () => {
            let rows = table.rows;
            let items = table.items;
            let final_boxes = if items == 6 { ", or final boxes with score and class (yolo-end-to-end)" } else { "" };
            return Err(LoadError::Setting(format!(
                "its output [1, {rows}, {}] could be boxes with {} class scores (yolov8), or with an objectness and {} \
                 class scores (yolov5){final_boxes}. The setting `family` (--family) decides",
                items + table.extras,
                items - 4,
                items - 5,
            )));
        }
    })
}

fn identify_queries(graph: &Graph, classes: OutputTable, hints: &Hints) -> Result<Family, LoadError> {
    let has_background = hints.names.as_ref().is_some_and(|names| names.list.len() + 1 == classes.items);
    Ok(match (graph[graph.outputs[classes.output]].name.as_str(), hints.model_type.as_deref()) {
        ("labels", _) | (_, Some("rf_detr")) => Family::RfDetr,
        (_, Some(model_type)) if SOFTMAX_MODEL_TYPES.contains(&model_type) => Family::Detr,
        (_, Some(_)) => Family::RtDetr,
        _ if structure::is_transformer(graph) => Family::RtDetr,
        (name, None) if !name.contains("logits") || structure::grid(graph, classes.rows).is_some() => Family::Yolov8,
        _ if has_background || classes.items == 92 => Family::Detr,
        _ => {
            return Err(LoadError::Setting(
                "its class scores could be a softmax with a background class (detr) or one sigmoid each (rt-detr). Put its \
                 config.json beside it, or else the setting `family` (--family) decides"
                    .into(),
            ));
        }
    })
}
