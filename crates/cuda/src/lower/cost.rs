//! Decides which operators stay lazy, and when a lazy value is better stored.

use linewatch_model::graph::{Node, Op, ValueId};

use super::{Lowering, Precision};
use crate::encoding::Encoding;

/// The longest reduction that is written out in place.
const MAX_INLINE_TERMS: usize = 40;
/// A value that takes more operations than this per element is stored.
const MAX_OPERATIONS: usize = 64;
/// A value that is read many times over is stored if it takes more than this.
const MAX_REPEATED_OPERATIONS: usize = 8;
/// Bounds the recursion of code generation.
const MAX_DEPTH: usize = 32;

/// What one element of a value takes.
#[derive(Debug, Clone, Copy)]
pub struct Cost {
    operations: usize,
    depth: usize,
    /// It only moves stored elements about.
    view: bool,
}

const LOAD: Cost = Cost { operations: 1, depth: 0, view: true };

impl<'g> Lowering<'g> {
    /// Whether a reduction or product is short enough to be computed by its reader.
    pub(super) fn is_inline(&self, node: &Node) -> bool {
        let shape = |input: usize| self.scope.shape(node.inputs[input]);
        let terms = match &node.op {
            Op::Softmax { axis } => shape(0)[*axis],
            Op::Reduce { axes, .. } => shape(0)[axes.clone()].iter().product(),
            Op::MatMul => shape(1).iter().rev().take(2).product(),
            Op::Conv { window, groups: 1 }
                if window.size == [1, 1]
                    && window.stride == [1, 1]
                    && shape(0)[2..] == self.scope.shape(node.outputs[0])[2..] =>
            {
                self.volume(node.inputs[1])
            }
            _ => usize::MAX,
        };
        terms <= MAX_INLINE_TERMS
    }

    fn cost(&self, value: ValueId) -> Cost {
        self.scope.lazy(value).and_then(|_| self.costs.get(&value)).copied().unwrap_or(LOAD)
    }

    /// Leaves `node` to its readers, or stores its result if that would cost more.
    pub(super) fn defer(&mut self, node: &'g Node) {
        let output = node.outputs[0];
        let first = node.inputs[0];
        let last_axis = self.scope.shape(first).last().copied().unwrap_or(1);
        let (reads, own) = match &node.op {
            Op::Reshape | Op::Transpose { .. } | Op::Slice { .. } | Op::Concat { .. } | Op::Repeat => (1, 0),
            Op::Resize { linear: false, .. } => (1, 0),
            Op::Resize { .. } | Op::GridSample { .. } => (4, 8),
            Op::Reduce { .. } => (self.volume(first) / self.volume(output), 1),
            Op::Conv { .. } => (self.scope.shape(first)[1], 1),
            Op::MatMul => (last_axis, 1),
            // The elements of a line share its maximum and sum. Its own cost keeps a softmax out of another.
            Op::Softmax { .. } => (1, MAX_REPEATED_OPERATIONS),
            _ => (1, 1),
        };
        for &input in &node.inputs {
            let spread = !matches!(node.op, Op::Concat { .. }) && self.volume(output) >= 4 * self.volume(input);
            if spread || matches!(node.op, Op::Softmax { .. } | Op::GridSample { .. } | Op::MatMul) {
                self.cheapen(input);
            } else if self.cost(input).operations * reads > 8 * MAX_OPERATIONS {
                self.store(input);
            }
        }
        let inputs = || node.inputs.iter().map(|&input| self.cost(input));
        let cost = Cost {
            operations: own + reads * inputs().map(|cost| cost.operations).sum::<usize>(),
            depth: 1 + inputs().map(|cost| cost.depth).max().unwrap_or(0),
            view: own == 0 && inputs().all(|cost| cost.view),
        };
        self.costs.insert(output, cost);
        if cost.operations > MAX_OPERATIONS || cost.depth > MAX_DEPTH {
            self.store(output);
        } else if self.readers(output).count() > 1 {
            self.cheapen(output);
        }
    }

    /// Prepares `value` for a reader that takes each element several times.
    pub(super) fn cheapen(&mut self, value: ValueId) {
        let cost = self.cost(value);
        if !cost.view && cost.operations > MAX_REPEATED_OPERATIONS {
            self.store(value);
        }
    }

    fn store(&mut self, value: ValueId) {
        let reads_a_map =
            |reader: &Node| matches!(reader.op, Op::Conv { .. } | Op::Pool { .. }) && !self.is_inline(reader);
        if self.precision != Precision::Single && self.readers(value).any(reads_a_map) {
            self.pack(value, 1, Encoding::Half);
        } else {
            self.row_major(value);
        }
    }
}
