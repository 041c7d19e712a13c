//! The operators that pick elements by index.

use super::call::{Call, position, sizes};
use super::{Lowered, Lowering, LoweringError};
use crate::graph::{BinaryOp, DataType, Op, ReduceKind, UnaryOp, ValueId};

impl Lowering {
    pub(super) fn gather(&mut self, data: ValueId, indices: ValueId, axis: usize) -> Lowered {
        let from = self.shape(data);
        let shape = [&from[..axis], &self[indices].shape, &from[axis + 1..]].concat();
        if let Some(run) = self.checked_indices(indices, from[axis])?.filter(|list| is_run(list)) {
            let part = self.narrow(data, axis, run[0], run.len())?;
            return self.reshape(part, &shape);
        }
        self.emit(Op::Gather { axis }, &[data, indices], &shape)
    }

    /// The indices, if they are constant.
    fn checked_indices(&self, indices: ValueId, length: usize) -> Lowered<Option<Vec<usize>>> {
        if self[indices].data_type != DataType::Int {
            return Err("its indices are not integers".into());
        }
        let list = self[indices].constant.as_ref().map(|tensor| tensor.to_ints());
        list.map(|list| list.iter().map(|&index| position(index, length)).collect()).transpose()
    }

    pub(super) fn gather_elements(&mut self, call: &Call) -> Lowered {
        let data = call.input(0)?;
        let indices = call.input(1)?;
        let axis = self.axis(call, 0)?;
        let from = self.shape(data);
        let shape = self.shape(indices);
        if from.len() != shape.len() || (0..from.len()).any(|other| other != axis && shape[other] > from[other]) {
            return Err(format!("indices of shape {shape:?} do not fit data of shape {from:?}").into());
        }
        self.checked_indices(indices, from[axis])?;
        self.emit(Op::GatherElements { axis }, &[data, indices], &shape)
    }

    /// Views the axes that the index tuples cover as one, and gives that view and an index into it for each tuple.
    fn flatten_tuples(&mut self, data: ValueId, tuples: ValueId) -> Lowered<[ValueId; 2]> {
        let from = self.shape(data);
        let tuple_shape = self.shape(tuples);
        let Some((&depth, outer)) = tuple_shape.split_last().filter(|&(depth, _)| (1..=from.len()).contains(depth))
        else {
            return Err(format!("indices of shape {tuple_shape:?} do not fit data of shape {from:?}").into());
        };
        let (covered, rest) = from.split_at(depth);
        let lengths = self.ints(&[depth], covered.iter().map(|&size| size as i64).collect());
        let strides = (1..=depth).map(|next| covered[next..].iter().product::<usize>() as i64).collect();
        let strides = self.ints(&[depth], strides);
        let from_start = self.binary(BinaryOp::Mod, tuples, lengths)?;
        let parts = self.binary(BinaryOp::Mul, from_start, strides)?;
        let sums = self.reduce(ReduceKind::Sum, parts, &[outer.len()])?;
        Ok([self.reshape(data, &[&[covered.iter().product()], rest].concat())?, self.reshape(sums, outer)?])
    }

    pub(super) fn gather_nd(&mut self, call: &Call) -> Lowered {
        if call.int("batch_dims", 0) != 0 {
            return Err(LoweringError::Unsupported("with batch axes"));
        }
        let [rows, indices] = self.flatten_tuples(call.input(0)?, call.input(1)?)?;
        self.gather(rows, indices, 0)
    }

    /// Assignment to a fixed slice is a gather from the old rows and the new ones together.
    pub(super) fn scatter_nd(&mut self, call: &Call) -> Lowered {
        let data = call.input(0)?;
        let tuples = call.input(1)?;
        if call.text("reduction", "none") != "none" || !self.all_constant(&[tuples]) {
            return Err(LoweringError::Unsupported("with computed indices or a reduction"));
        }
        let [rows, targets] = self.flatten_tuples(data, tuples)?;
        let mut shape = self.shape(rows);
        let count = self.reserve(&shape[..1], 0)?;
        let targets = self.checked_indices(targets, count)?.unwrap_or_default();
        let mut sources: Vec<i64> = (0..count as i64).collect();
        targets.iter().enumerate().for_each(|(update, &target)| sources[target] = (count + update) as i64);
        shape[0] = targets.len();
        let updates = self.reshape(call.input(2)?, &shape)?;
        let both = self.concat(&[rows, updates], 0)?;
        let sources = self.ints(&[count], sources);
        let result = self.gather(both, sources, 0)?;
        self.reshape(result, &self.shape(data))
    }

    pub(super) fn top_k(&mut self, call: &Call) -> Lowered<Vec<ValueId>> {
        let input = call.input(0)?;
        let axis = self.axis(call, -1)?;
        let mut shape = self.shape(input);
        match sizes(&self.list(call.input(1)?)?)?[..] {
            [count] if count <= shape[axis] => shape[axis] = count,
            ref count => return Err(format!("it wants the best {count:?} of {}", shape[axis]).into()),
        }
        if call.flag("largest", true) {
            return self.emit_all(Op::TopK { axis }, &[input], &shape);
        }
        let negated = self.unary(UnaryOp::Neg, input)?;
        let results = self.emit_all(Op::TopK { axis }, &[negated], &shape)?;
        Ok(vec![self.unary(UnaryOp::Neg, results[0])?, results[1]])
    }

    pub(super) fn pad(&mut self, call: &Call) -> Lowered {
        let mut value = call.input(0)?;
        let rank = self[value].shape.len();
        let amounts = self.setting(call, "pads", 1)?.ok_or("it has no pads")?;
        let axes = self.setting(call, "axes", 3)?.unwrap_or_else(|| (0..rank as i64).collect());
        if amounts.len() != 2 * axes.len() {
            return Err(format!("it has {} pads for {} axes", amounts.len(), axes.len()).into());
        }
        let mut before = vec![0; rank];
        let mut after = vec![0; rank];
        for (index, &axis) in axes.iter().enumerate() {
            let axis = position(axis, rank)?;
            let ends = [amounts[index], amounts[axes.len() + index]];
            let added = sizes(&ends.map(|end| end.max(0)))?;
            let cut = sizes(&ends.map(|end| end.min(0).saturating_neg()))?;
            let kept = self[value].shape[axis].checked_sub(cut[0] + cut[1]).ok_or("it crops more than there is")?;
            value = self.narrow(value, axis, cut[0], kept)?;
            before[axis] = added[0];
            after[axis] = added[1];
        }
        let inner = self.shape(value);
        let shape: Vec<usize> = (0..rank).map(|axis| before[axis] + inner[axis] + after[axis]).collect();
        let source: fn(i64, i64) -> i64 = match call.text("mode", "constant") {
            _ if shape == inner => return Ok(value),
            "constant" => {
                let fill = call.optional(2).map_or(Ok(call.float("value", 0.0)), |fill| self.scalar(fill))?;
                return self.emit(Op::Pad { before, value: fill }, &[value], &shape);
            }
            "edge" => |at, last| at.min(last).max(0),
            "reflect" => |at, last| last - (at.rem_euclid((2 * last).max(1)) - last).abs(),
            _ => return Err(LoweringError::Unsupported("in this mode")),
        };
        for axis in (0..rank).filter(|&axis| shape[axis] != inner[axis]) {
            let count = self.reserve(&shape[axis..=axis], 0)? as i64;
            let indices = (0..count).map(|at| source(at - before[axis] as i64, inner[axis] as i64 - 1)).collect();
            let indices = self.ints(&shape[axis..=axis], indices);
            value = self.gather(value, indices, axis)?;
        }
        Ok(value)
    }
}

fn is_run(indices: &[usize]) -> bool {
    !indices.is_empty() && indices.windows(2).all(|pair| pair[0] + 1 == pair[1])
}
