//! The plain operations, each with its shape rule. Whatever passes here, an engine can run without further checks.

use super::{Lowered, Lowering};
use crate::graph::{BinaryOp, DataType, Op, ReduceKind, Tensor, UnaryOp, ValueId, evaluate_op};
use crate::onnx::{MAX_NODES, checked_elements};

/// The most elements in one constant that folding creates.
const MAX_FOLDED_ELEMENTS: usize = 1 << 24;
/// Multiplications that cost as much of the folding budget as one element does.
const PRODUCTS_PER_ELEMENT: u64 = 64;

pub(super) fn broadcast(left: &[usize], right: &[usize]) -> Lowered<Vec<usize>> {
    let rank = left.len().max(right.len());
    let size = |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis]);
    let merge = |axis| match (size(left, axis), size(right, axis)) {
        (1, size) | (size, 1) => Ok(size),
        (one, other) if one == other => Ok(one),
        _ => Err(format!("the shapes {left:?} and {right:?} do not fit together").into()),
    };
    (0..rank).map(merge).collect()
}

impl Lowering {
    pub(super) fn shape(&self, value: ValueId) -> Vec<usize> {
        self[value].shape.clone()
    }

    /// Takes from the budget for constants, before they are made.
    pub(super) fn reserve(&mut self, shape: &[usize], products_each: u64) -> Lowered<usize> {
        let count = checked_elements(shape)?;
        let cost = count as u64 + (count as u64).saturating_mul(products_each) / PRODUCTS_PER_ELEMENT;
        if count > MAX_FOLDED_ELEMENTS || cost > self.folding_left as u64 {
            return Err(format!("a constant of shape {shape:?} is over the limit for computed constants").into());
        }
        self.folding_left -= cost as usize;
        Ok(count)
    }

    /// Adds an operation, or computes it if its inputs are constant.
    pub(super) fn emit_all(&mut self, op: Op, inputs: &[ValueId], shape: &[usize]) -> Lowered<Vec<ValueId>> {
        let data_type = self.builder.output_type(&op, inputs);
        let is_empty = checked_elements(shape)? == 0;
        if !is_empty && inputs.iter().any(|&input| self[input].elements() == 0) {
            return Err("an input is empty".into());
        }
        if self.builder.graph.values.len() > 8 * MAX_NODES {
            return Err(format!("the graph is over the limit of {} values", 8 * MAX_NODES).into());
        }
        if is_empty {
            let empty = match data_type {
                DataType::Float => Tensor::from_floats(shape, []),
                DataType::Int => Tensor::from_ints(shape, []),
            };
            return Ok(vec![self.builder.constant(empty); 2]);
        }
        if self.all_constant(inputs) {
            if op != Op::Reshape {
                let products = match &op {
                    Op::Pool { window, .. } => (window.size[0] * window.size[1]) as u64,
                    _ => op.products_per_output(|at| &self[inputs[at]].shape),
                };
                let read: usize = inputs.iter().map(|&input| self[input].elements()).sum();
                self.reserve(shape, products + (read / shape.iter().product::<usize>()) as u64)?;
            }
            let tensors: Vec<_> = inputs.iter().filter_map(|&input| self[input].constant.clone()).collect();
            let results = evaluate_op(&op, &tensors, shape, data_type).map_err(|error| error.to_string())?;
            return Ok(results.into_iter().map(|result| self.builder.constant(result)).collect());
        }
        let outputs = match op {
            Op::TopK { .. } => self.builder.node_pair(op, inputs, shape).to_vec(),
            _ => vec![self.builder.node(op, inputs, shape)],
        };
        self.name_last_node();
        Ok(outputs)
    }

    pub(super) fn name_last_node(&mut self) {
        let nodes = &mut self.builder.graph.nodes;
        let index = nodes.len() - 1;
        nodes[index].name.clone_from(&self.node_name);
        self.producers.extend(nodes[index].outputs.iter().map(|&output| (output, index)));
    }

    pub(super) fn emit(&mut self, op: Op, inputs: &[ValueId], shape: &[usize]) -> Lowered {
        Ok(self.emit_all(op, inputs, shape)?[0])
    }

    pub(super) fn ints(&mut self, shape: &[usize], data: Vec<i64>) -> ValueId {
        self.builder.constant(Tensor::from_ints(shape, data))
    }

    pub(super) fn cast(&mut self, value: ValueId, to: DataType) -> Lowered {
        if self[value].data_type == to { Ok(value) } else { self.emit(Op::Cast, &[value], &self.shape(value)) }
    }

    pub(super) fn unary(&mut self, function: UnaryOp, value: ValueId) -> Lowered {
        self.emit(Op::Unary(function), &[value], &self.shape(value))
    }

    /// The right operand takes the left one's type, as Pow's exponent may need to.
    pub(super) fn binary(&mut self, function: BinaryOp, left: ValueId, right: ValueId) -> Lowered {
        let right = self.cast(right, self[left].data_type)?;
        self.emit(Op::Binary(function), &[left, right], &broadcast(&self[left].shape, &self[right].shape)?)
    }

    pub(super) fn with_number(&mut self, function: BinaryOp, left: ValueId, number: f32) -> Lowered {
        let right = self.builder.constant(Tensor::from_floats(&[], [number]));
        self.binary(function, left, right)
    }

    pub(super) fn select(&mut self, condition: ValueId, chosen: ValueId, other: ValueId) -> Lowered {
        let other = self.cast(other, self[chosen].data_type)?;
        let shape = broadcast(&self[condition].shape, &broadcast(&self[chosen].shape, &self[other].shape)?)?;
        self.emit(Op::Where, &[condition, chosen, other], &shape)
    }

    pub(super) fn reshape(&mut self, value: ValueId, shape: &[usize]) -> Lowered {
        if checked_elements(shape)? != self[value].elements() {
            return Err(format!("a tensor of shape {:?} cannot take the shape {shape:?}", self[value].shape).into());
        }
        let producer = self.producers.get(&value).map(|&index| &self.builder.graph.nodes[index]);
        let source = producer.filter(|node| node.op == Op::Reshape).map_or(value, |node| node.inputs[0]);
        match [value, source].into_iter().find(|&candidate| self[candidate].shape == shape) {
            Some(same) => Ok(same),
            None => self.emit(Op::Reshape, &[source], shape),
        }
    }

    pub(super) fn transpose(&mut self, value: ValueId, order: &[usize]) -> Lowered {
        let from = self.shape(value);
        if order.len() != from.len() || (0..from.len()).any(|axis| !order.contains(&axis)) {
            return Err(format!("{order:?} is no order of {} axes", from.len()).into());
        }
        let shape: Vec<usize> = order.iter().map(|&axis| from[axis]).collect();
        if order.iter().filter(|&&axis| from[axis] != 1).is_sorted() {
            return self.reshape(value, &shape);
        }
        // A file with its channels last starts by undoing what the loader did to the picture.
        if let Some(node) = self.producers.get(&value).map(|&index| &self.builder.graph.nodes[index])
            && let Op::Transpose { order: earlier } = &node.op
            && order.iter().map(|&axis| earlier[axis]).is_sorted()
        {
            return Ok(node.inputs[0]);
        }
        self.emit(Op::Transpose { order: order.to_vec() }, &[value], &shape)
    }

    /// A run of indices along one axis, which the caller has checked.
    pub(super) fn narrow(&mut self, value: ValueId, axis: usize, start: usize, length: usize) -> Lowered {
        let mut shape = self.shape(value);
        let mut starts = vec![0; shape.len()];
        starts[axis] = start;
        shape[axis] = length;
        self.slice(value, starts, vec![1; shape.len()], &shape)
    }

    pub(super) fn slice(&mut self, value: ValueId, starts: Vec<usize>, steps: Vec<isize>, shape: &[usize]) -> Lowered {
        if self[value].shape == shape && steps.iter().all(|&step| step == 1) {
            return Ok(value);
        }
        self.emit(Op::Slice { starts, steps }, &[value], shape)
    }

    pub(super) fn concat(&mut self, parts: &[ValueId], axis: usize) -> Lowered {
        let mut filled: Vec<ValueId> = parts.iter().copied().filter(|&part| self[part].elements() > 0).collect();
        let &first = filled.first().or(parts.first()).ok_or("it has no inputs")?;
        let mut shape = self.shape(first);
        let mut total = 0;
        for part in &mut filled {
            let sizes = &self[*part].shape;
            if axis >= shape.len()
                || sizes.len() != shape.len()
                || (0..shape.len()).any(|at| at != axis && sizes[at] != shape[at])
            {
                return Err(format!("the shapes {shape:?} and {sizes:?} cannot be joined along axis {axis}").into());
            }
            total += sizes[axis];
            *part = self.cast(*part, self[first].data_type)?;
        }
        if filled.len() < 2 {
            return Ok(first);
        }
        shape[axis] = total;
        self.emit(Op::Concat { axis }, &filled, &shape)
    }

    pub(super) fn repeat(&mut self, value: ValueId, shape: &[usize]) -> Lowered {
        if checked_elements(shape)? == self[value].elements() {
            return self.reshape(value, shape);
        }
        self.emit(Op::Repeat, &[value], shape)
    }

    /// Collapses distinct, rising axes, which stay with size 1.
    pub(super) fn reduce(&mut self, kind: ReduceKind, mut value: ValueId, axes: &[usize]) -> Lowered {
        for run in axes.chunk_by(|axis, next| axis + 1 == *next) {
            let axes = run[0]..run[0] + run.len();
            let mut shape = self.shape(value);
            shape[axes.clone()].fill(1);
            value = self.emit(Op::Reduce { kind, axes }, &[value], &shape)?;
        }
        Ok(value)
    }

    /// NumPy's matrix product, in which a vector stands for a row on the left and a column on the right.
    pub(super) fn matrix_product(&mut self, left: ValueId, right: ValueId) -> Lowered {
        let left_shape = self.shape(left);
        let right_shape = self.shape(right);
        let (left, right, dropped) = match (&left_shape[..], &right_shape[..]) {
            (&[depth], [_, ..]) => (self.reshape(left, &[1, depth])?, right, right_shape.len().min(2)),
            ([_, _, ..], &[depth]) => (left, self.reshape(right, &[depth, 1])?, 1),
            ([left_batch @ .., rows, depth], [right_batch @ .., right_depth, columns]) if depth == right_depth => {
                let shape = [broadcast(left_batch, right_batch)?, vec![*rows, *columns]].concat();
                return self.emit(Op::MatMul, &[left, right], &shape);
            }
            _ => return Err(format!("the shapes {left_shape:?} and {right_shape:?} cannot be multiplied").into()),
        };
        let product = self.matrix_product(left, right)?;
        let mut shape = self.shape(product);
        shape.remove(shape.len() - dropped);
        self.reshape(product, &shape)
    }
}
