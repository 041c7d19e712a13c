//! Follows a map's pixels through the rest of a graph, to the rows of a detector's head.

use std::collections::HashMap;
use std::ops::Range;

use linewatch_model::contract::Head;
use linewatch_model::graph::{Graph, Node, Op, ValueId};

/// Pixel `n` of a map matters only to row `first_row + n`, and to the rows of pixels no more than `margin` away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reach {
    pub first_row: usize,
    pub margin: usize,
}

/// Where the pixels lie in a value that is computed from the map: along these axes, read as one.
#[derive(Debug, Clone, PartialEq)]
struct Trace {
    axes: Range<usize>,
    reach: Reach,
}

/// `None` unless every path from `map` keeps the pixels apart, and ends in a table with the head's rows.
pub fn to_rows(graph: &Graph, head: &Head, map: ValueId) -> Option<Reach> {
    let &[1, _, height, width] = graph[map].shape.as_slice() else { return None };
    let mut traces = HashMap::from([(map, Trace { axes: 2..4, reach: Reach { first_row: 0, margin: 0 } })]);
    for node in &graph.nodes {
        let traced = node.inputs.iter().enumerate().filter_map(|(place, input)| Some((place, traces.get(input)?)));
        let followed = traced.map(|(place, trace)| through(graph, node, place, trace, [height, width]));
        let followed: Vec<Trace> = followed.collect::<Option<_>>()?;
        if let Some(first) = followed.first() {
            let reach = widest(followed.iter().map(|trace| trace.reach))?;
            followed.iter().all(|trace| trace.axes == first.axes).then_some(())?;
            traces.insert(node.outputs[0], Trace { axes: first.axes.clone(), reach });
        }
    }
    let mut ends = Vec::new();
    for (number, output) in graph.outputs.iter().enumerate() {
        let Some(Trace { axes, reach }) = traces.get(output) else { continue };
        let shape = &graph[*output].shape;
        let is_rows = number == head.boxes.output
            && shape[axes.clone()] == [head.rows]
            && shape[axes.end..].iter().product::<usize>() == head.boxes.row_stride;
        ends.push(is_rows.then_some(*reach)?);
    }
    widest(ends.into_iter())
}

/// What covers several paths, if they agree on the rows.
fn widest(mut paths: impl Iterator<Item = Reach>) -> Option<Reach> {
    let first = paths.next()?;
    paths.try_fold(first, |all, next| {
        (next.first_row == all.first_row).then_some(Reach { margin: all.margin.max(next.margin), ..all })
    })
}

/// The trace in the node's result, given that in its input number `place`.
fn through(graph: &Graph, node: &Node, place: usize, trace: &Trace, map_size: [usize; 2]) -> Option<Trace> {
    let from = &graph[node.inputs[place]].shape;
    let to = &graph[node.outputs[0]].shape;
    let Trace { mut axes, mut reach } = trace.clone();
    let sizes = &from[axes.clone()];
    match &node.op {
        Op::Unary(_) | Op::Binary(_) | Op::Where | Op::Cast => {
            let added = to.len() - from.len();
            axes = axes.start + added..axes.end + added;
        }
        Op::Reshape => {
            let product = |sizes: &[usize]| sizes.iter().product::<usize>();
            let is_it =
                |&axis: &usize| to[axis] == product(sizes) && product(&to[axis + 1..]) == product(&from[axes.end..]);
            return (0..to.len()).find(is_it).map(|axis| Trace { axes: axis..axis + 1, reach });
        }
        Op::Transpose { order } => {
            let start = order.iter().position(|&axis| axis == axes.start)?;
            order[start..].iter().copied().take(axes.len()).eq(axes.clone()).then_some(())?;
            axes = start..start + axes.len();
        }
        Op::Concat { axis } if axes == (*axis..axis + 1) => {
            reach.first_row += node.inputs[..place].iter().map(|&part| graph[part].shape[*axis]).sum::<usize>();
            return Some(Trace { axes, reach });
        }
        Op::Concat { axis } | Op::Softmax { axis } if !axes.contains(axis) => {}
        Op::Reduce { axes: reduced, .. }
            if to.len() == from.len() && axes.clone().all(|axis| !reduced.contains(&axis)) => {}
        Op::Slice { steps, .. } if steps[axes.clone()].iter().all(|&step| step == 1) => {}
        Op::MatMul if place == 0 && to.len() == from.len() && axes.end < from.len() => {}
        Op::Conv { window, .. } if place == 0 && axes.start >= 2 && window.stride == [1, 1] => {
            let spans = [0, 1].map(|axis| (window.size[axis] - 1) * window.dilation[axis]);
            let margin = (0..2).map(|axis| window.pad[axis].max(spans[axis].saturating_sub(window.pad[axis]))).max()?;
            (margin == 0 || sizes == map_size).then_some(())?;
            reach.margin += margin;
        }
        _ => return None,
    }
    (to[axes.clone()] == *sizes).then_some(Trace { axes, reach })
}
