//! What a graph's structure tells about its outputs, where names and shapes leave doubt.

use std::collections::HashSet;

use super::GridLevel;
use crate::graph::{BinaryOp, DataType, Graph, Node, Op, ReduceKind, UnaryOp, ValueId};

/// The strides of the usual sets of maps.
const PYRAMIDS: [&[usize]; 5] = [&[8, 16, 32], &[8, 16, 32, 64], &[4, 8, 16, 32], &[16, 32], &[4, 8, 16]];

/// The maps that have this many cells in all.
pub(super) fn grid(graph: &Graph, cells: usize) -> Option<Vec<GridLevel>> {
    let &[_, _, height, width] = &graph[graph.input].shape[..] else { return None };
    let level = |&stride: &usize| GridLevel { stride, columns: width.div_ceil(stride), lines: height.div_ceil(stride) };
    let mut pyramids = PYRAMIDS.iter().map(|strides| strides.iter().map(level).collect::<Vec<_>>());
    pyramids.find(|levels| levels.iter().map(|level| level.columns * level.lines).sum::<usize>() == cells)
}

/// Whether the rows are three anchors for every cell, as in classic YOLOv5.
pub(super) fn is_anchored(graph: &Graph, rows: usize) -> bool {
    rows.is_multiple_of(3) && grid(graph, rows / 3).is_some()
}

/// The nodes that computed a value's elements, behind any that only moved them.
fn origins(graph: &Graph, value: ValueId) -> Vec<&Node> {
    let mut wanted = HashSet::from([value]);
    let mut found = Vec::new();
    for node in graph.nodes.iter().rev() {
        match node.op {
            _ if !node.outputs.iter().any(|output| wanted.contains(output)) => {}
            Op::Concat { .. } => wanted.extend(&node.inputs),
            Op::Reshape
            | Op::Transpose { .. }
            | Op::Slice { .. }
            | Op::Repeat
            | Op::Gather { .. }
            | Op::GatherElements { .. } => {
                wanted.insert(node.inputs[0]);
            }
            _ => found.push(node),
        }
    }
    found
}

/// Whether part of an output is an index turned into a float: the class that the graph chose.
pub(super) fn holds_index(graph: &Graph, output: ValueId) -> bool {
    origins(graph, output).iter().any(|node| node.op == Op::Cast && graph[node.inputs[0]].data_type == DataType::Int)
}

/// Whether an output is straight from convolutions and sigmoids, with no arithmetic that could have made pixels of it.
pub(super) fn is_undecoded(graph: &Graph, output: ValueId) -> bool {
    origins(graph, output).iter().all(|node| matches!(node.op, Op::Conv { .. } | Op::Unary(UnaryOp::Sigmoid)))
}

/// Whether an output is straight from a softmax or a sigmoid.
pub(super) fn gives_probabilities(graph: &Graph, output: ValueId) -> bool {
    origins(graph, output).iter().all(|node| matches!(node.op, Op::Softmax { .. } | Op::Unary(UnaryOp::Sigmoid)))
}

/// Whether the graph samples its maps at learned points, as the real-time transformers do.
pub(super) fn is_transformer(graph: &Graph) -> bool {
    graph.nodes.iter().any(|node| matches!(node.op, Op::GridSample { .. }))
}

pub(super) fn ranks(graph: &Graph) -> bool {
    graph.nodes.iter().any(|node| matches!(node.op, Op::TopK { .. }))
}

pub(super) fn has_exponential(graph: &Graph) -> bool {
    graph.nodes.iter().any(|node| node.op == Op::Unary(UnaryOp::Exp))
}

/// Whether a raw Ultralytics head gives corners, as it does ahead of suppression: the anchor minus one distance,
/// joined to the anchor plus another, times the stride.
pub(super) fn gives_corners(graph: &Graph, output: ValueId) -> bool {
    let is = |value, function| graph.producer(value).is_some_and(|node| node.op == Op::Binary(function));
    let scaled = origins(graph, output).into_iter().filter(|node| node.op == Op::Binary(BinaryOp::Mul));
    scaled.take(4).filter_map(|node| graph.producer(node.inputs[0])).any(|node| {
        matches!((&node.op, &node.inputs[..]), (Op::Concat { .. }, &[near, far]) if is(near, BinaryOp::Sub) && is(far, BinaryOp::Add))
    })
}

/// The number of classes among which the graph chooses: the axis of its last arg-max, or the divisor that turns
/// the indices of its last top-k into rows and classes.
pub(super) fn chosen_among(graph: &Graph) -> Option<usize> {
    let mut indices = HashSet::new();
    let mut count = None;
    for node in &graph.nodes {
        let reads_indices = indices.contains(&node.inputs[0]);
        match &node.op {
            Op::Reduce { kind: ReduceKind::ArgMax, axes } => count = Some(graph[node.inputs[0]].shape[axes.start]),
            Op::TopK { .. } => indices = HashSet::from([node.outputs[1]]),
            Op::Reshape | Op::Cast if reads_indices => indices.extend(&node.outputs),
            Op::Binary(BinaryOp::Div | BinaryOp::Mod) if reads_indices => {
                count =
                    graph[node.inputs[1]].constant.as_ref().and_then(|divisor| divisor.to_ints()[0].try_into().ok());
            }
            _ => {}
        }
    }
    count
}
