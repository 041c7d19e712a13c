//! The operators that make or rearrange tensors without arithmetic.

use super::call::{Call, axis_set, position, sizes};
use super::emit::broadcast;
use super::{Lowered, Lowering, LoweringError};
use crate::graph::{DataType, Tensor, ValueId};
use crate::onnx::checked_elements;

impl Lowering {
    pub(super) fn layout(&mut self, call: &Call) -> Lowered {
        let input = call.optional(0).ok_or(LoweringError::Unsupported(""))?;
        let shape = self.shape(input);
        let rank = shape.len();
        match call.operator {
            "Identity" | "Dropout" => Ok(input),
            "Shape" => {
                let bound = |at: i64| (if at < 0 { at + rank as i64 } else { at }).clamp(0, rank as i64) as usize;
                let part = shape.get(bound(call.int("start", 0))..bound(call.int("end", i64::MAX))).unwrap_or_default();
                Ok(self.ints(&[part.len()], part.iter().map(|&size| size as i64).collect()))
            }
            "Size" => Ok(self.ints(&[], vec![self[input].elements() as i64])),
            "ConstantOfShape" => {
                let fill = match call.attribute("value").and_then(|value| value.t.as_ref()) {
                    Some(proto) => self.stored(proto)?,
                    None => self.builder.constant(Tensor::from_floats(&[], [0.0])),
                };
                let fill = self.reshape(fill, &[])?;
                self.repeat(fill, &sizes(&self.list(input)?)?)
            }
            "Range" => self.range(call),
            "Reshape" => {
                self.reshape(input, &new_shape(&shape, &self.list(call.input(1)?)?, call.flag("allowzero", false))?)
            }
            "Flatten" => {
                let axis = call.int("axis", 1);
                let (outer, inner) = shape.split_at(if axis == rank as i64 { rank } else { position(axis, rank)? });
                self.reshape(input, &[outer.iter().product(), inner.iter().product()])
            }
            "Squeeze" => {
                let axes = self.setting(call, "axes", 1)?.map(|axes| axis_set(&axes, rank)).transpose()?;
                let is_kept = |axis: &usize| axes.as_ref().map_or(shape[*axis] != 1, |axes| !axes.contains(axis));
                self.reshape(input, &(0..rank).filter(is_kept).map(|axis| shape[axis]).collect::<Vec<_>>())
            }
            "Unsqueeze" => {
                let axes = self.setting(call, "axes", 1)?.ok_or("it has no axes")?;
                let mut shape = shape;
                axis_set(&axes, rank + axes.len())?.into_iter().for_each(|axis| shape.insert(axis, 1));
                self.reshape(input, &shape)
            }
            "Transpose" => {
                let order = call.ints("perm").map_or_else(|| Ok((0..rank).rev().collect()), |order| sizes(&order))?;
                self.transpose(input, &order)
            }
            "Concat" => {
                let parts = call.present_inputs();
                let rank = parts.iter().map(|&part| self[part].shape.len()).max().unwrap_or(0);
                self.concat(&parts, position(call.int("axis", 0), rank)?)
            }
            "Slice" => self.strided_slice(call),
            "Expand" => self.repeat(input, &broadcast(&shape, &sizes(&self.list(call.input(1)?)?)?)?),
            "Tile" => {
                let counts = sizes(&self.list(call.input(1)?)?)?;
                if counts.len() != rank {
                    return Err(format!("it has {} counts for {rank} axes", counts.len()).into());
                }
                self.repeat(input, &shape.iter().zip(counts).map(|(size, count)| size * count).collect::<Vec<_>>())
            }
            "DepthToSpace" | "SpaceToDepth" => self.shuffle_blocks(call),
            _ => Err(LoweringError::Unsupported("")),
        }
    }

    fn range(&mut self, call: &Call) -> Lowered {
        let first = call.input(0)?;
        let start = self.scalar(first)?;
        let limit = self.scalar(call.input(1)?)?;
        let step = self.scalar(call.input(2)?)?;
        let count = self.reserve(&[((limit - start) / step).ceil() as usize], 0)?;
        let steps = (0..count).map(|index| f64::from(start) + index as f64 * f64::from(step));
        Ok(self.builder.constant(match self[first].data_type {
            DataType::Float => Tensor::from_floats(&[count], steps.map(|at| at as f32).collect::<Vec<_>>()),
            DataType::Int => Tensor::from_ints(&[count], steps.map(|at| at as i64).collect::<Vec<_>>()),
        }))
    }

    fn strided_slice(&mut self, call: &Call) -> Lowered {
        let input = call.input(0)?;
        let mut shape = self.shape(input);
        let firsts = self.setting(call, "starts", 1)?.ok_or("it has no starts")?;
        let ends = self.setting(call, "ends", 2)?.ok_or("it has no ends")?;
        let axes = self.setting(call, "axes", 3)?.unwrap_or_else(|| (0..firsts.len() as i64).collect());
        let strides = self.setting(call, "steps", 4)?.unwrap_or_else(|| vec![1; firsts.len()]);
        if [&ends, &axes, &strides].iter().any(|list| list.len() != firsts.len()) || strides.contains(&0) {
            return Err("its starts, ends, axes and steps do not fit together".into());
        }
        axis_set(&axes, shape.len())?;
        let mut starts = vec![0; shape.len()];
        let mut steps = vec![1; shape.len()];
        for (((first, end), axis), step) in firsts.into_iter().zip(ends).zip(axes).zip(strides) {
            let axis = position(axis, shape.len())?;
            let size = shape[axis] as i64;
            let (lowest, highest) = if step > 0 { (0, size) } else { (-1, size - 1) };
            let bound = |at: i64| (if at < 0 { at + size } else { at }).clamp(lowest, highest);
            let start = bound(first).max(0);
            let span = if size == 0 { 0 } else { ((bound(end) - start) * step.signum()).max(0) };
            shape[axis] = (span as u64).div_ceil(step.unsigned_abs()) as usize;
            starts[axis] = start as usize;
            steps[axis] = if shape[axis] > 1 { step as isize } else { 1 };
        }
        self.slice(input, starts, steps, &shape)
    }

    pub(super) fn split(&mut self, call: &Call) -> Lowered<Vec<ValueId>> {
        let input = call.input(0)?;
        let axis = self.axis(call, 0)?;
        let size = self[input].shape[axis];
        let count = call.node.output.len();
        let lengths = match self.setting(call, "split", 1)? {
            Some(lengths) => sizes(&lengths)?,
            None => {
                let each = size.div_ceil(count.max(1));
                (0..count).map(|part| each.min(size.saturating_sub(part * each))).collect()
            }
        };
        if lengths.len() != count || lengths.iter().sum::<usize>() != size {
            return Err(format!("an axis of {size} cannot be split into {count} parts of {lengths:?}").into());
        }
        let mut end = 0;
        let part = |length| {
            end += length;
            self.narrow(input, axis, end - length, length)
        };
        lengths.into_iter().map(part).collect()
    }

    fn shuffle_blocks(&mut self, call: &Call) -> Lowered {
        let input = call.input(0)?;
        let (&[n, c, h, w], &[block @ 1..=1024]) = (&self[input].shape[..], &sizes(&[call.int("blocksize", 0)])?[..])
        else {
            return Err("it needs four axes and a block size".into());
        };
        let depth = c / (block * block);
        let spread = [n, depth, h * block, w * block];
        let (split, order, joined) = match (call.operator, call.text("mode", "DCR")) {
            ("SpaceToDepth", _) => (
                [n, c, h / block, block, w / block, block],
                [0, 3, 5, 1, 2, 4],
                [n, c * block * block, h / block, w / block],
            ),
            (_, "DCR") => ([n, block, block, depth, h, w], [0, 3, 4, 1, 5, 2], spread),
            _ => ([n, depth, block, block, h, w], [0, 1, 4, 2, 5, 3], spread),
        };
        let blocks = self.reshape(input, &split)?;
        let moved = self.transpose(blocks, &order)?;
        self.reshape(moved, &joined)
    }
}

/// Reshape's target, in which 0 copies a size and -1 takes what is left.
fn new_shape(from: &[usize], wanted: &[i64], allow_zero: bool) -> Lowered<Vec<usize>> {
    let size = |(axis, &size): (usize, &i64)| match size {
        0 if !allow_zero => from.get(axis).map_or(0, |&size| size as i64),
        -1 => 1,
        _ => size,
    };
    let mut shape = sizes(&wanted.iter().enumerate().map(size).collect::<Vec<_>>())?;
    if let Some(free) = wanted.iter().position(|&size| size == -1) {
        shape[free] = from.iter().product::<usize>() / checked_elements(&shape)?.max(1);
    }
    Ok(shape)
}
