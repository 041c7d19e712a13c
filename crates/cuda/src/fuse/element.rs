//! How each lazy operator computes one element from elements of its inputs.

use std::ops::Range;

use linewatch_model::graph::{AxisMap, DataType, Node, Op, ReduceKind, ValueId};

use super::emitter::{Emitter, Guard, Source};
use super::index::Index;
use super::scalar::{binary, unary};
use crate::encoding::Encoding;
use crate::kernel::literal;
use crate::program::strides_in_order;

/// The factor by which `map` merely repeats each of `from` pixels, if that is all it does.
pub fn repeat_factor(map: AxisMap, from: usize, to: usize) -> Option<usize> {
    let factor = to / from;
    let source = |at: usize| ((at as f32 * map.scale + map.offset).max(0.0) as usize).min(from - 1);
    (factor * from == to && (0..to).all(|at| source(at) == at / factor)).then_some(factor)
}

fn row_major(shape: &[usize]) -> Vec<usize> {
    strides_in_order(shape, 0..shape.len())
}

fn replaced(at: &[Index], axis: usize, index: Index) -> Vec<Index> {
    let mut at = at.to_vec();
    at[axis] = index;
    at
}

/// The coordinates in an operand of this shape that broadcasting pairs with `at`.
pub(super) fn broadcast(at: &[Index], shape: &[usize]) -> Vec<Index> {
    let aligned = at[at.len() - shape.len()..].iter().zip(shape);
    aligned.map(|(index, &size)| if size == 1 { Index::default() } else { index.clone() }).collect()
}

impl Emitter<'_, '_> {
    /// An operand that holds the element of `value` at these coordinates.
    pub(super) fn element(&mut self, value: ValueId, at: &[Index], guard: &Guard) -> String {
        let key = (value, at.to_vec(), guard.clone());
        if let Some(known) = self.elements.get(&key) {
            return known.clone();
        }
        let scope = self.scope;
        let operand = if let Some(stored) = scope.stored.get(&value) {
            let position = self.atoms.ravel(at, &stored.strides) + stored.offset as i64;
            self.load(Source::Buffer(stored.buffer), stored.encoding, stored.image_pitch, position, guard)
        } else if let Some(node) = scope.lazy(value) {
            self.compute(node, at, guard)
        } else {
            self.constant(value, at, guard)
        };
        self.elements.insert(key, operand.clone());
        operand
    }

    fn constant(&mut self, value: ValueId, at: &[Index], guard: &Guard) -> String {
        let position = self.atoms.ravel(at, &row_major(self.scope.shape(value)));
        match (position.as_fixed(), &self.scope.graph[value].constant) {
            (Some(fixed), Some(tensor)) => literal(tensor.to_floats().get(fixed as usize).copied().unwrap_or(0.0)),
            _ => self.load(Source::Constant(value), Encoding::Float, 0, position, guard),
        }
    }

    fn operand(&mut self, value: ValueId, at: &[Index], guard: &Guard) -> String {
        self.element(value, &broadcast(at, self.scope.shape(value)), guard)
    }

    fn compute(&mut self, node: &Node, at: &[Index], guard: &Guard) -> String {
        let scope = self.scope;
        let input = node.inputs[0];
        let output = &scope.graph[node.outputs[0]];
        let shape = scope.shape(input);
        let moved = match &node.op {
            Op::Reshape => self.reshaped(at, &output.shape, shape),
            Op::Transpose { order } => {
                let mut moved = at.to_vec();
                order.iter().zip(at).for_each(|(&axis, index)| moved[axis] = index.clone());
                moved
            }
            Op::Slice { starts, steps } => {
                (0..at.len()).map(|axis| self.sliced(&at[axis], starts[axis], steps[axis])).collect()
            }
            Op::Repeat => {
                let lead = at.len() - shape.len();
                let wrap = |(axis, &size): (usize, &usize)| {
                    let index = &at[lead + axis];
                    if size == output.shape[lead + axis] { index.clone() } else { self.atoms.div_mod(index, size).1 }
                };
                shape.iter().enumerate().map(wrap).collect()
            }
            Op::Gather { axis } => {
                let picked = *axis..axis + scope.shape(node.inputs[1]).len();
                let index = self.picked(node.inputs[1], &at[picked.clone()], shape[*axis], guard);
                [&at[..picked.start], &[index], &at[picked.end..]].concat()
            }
            Op::GatherElements { axis } => replaced(at, *axis, self.picked(node.inputs[1], at, shape[*axis], guard)),
            Op::Resize { linear: false, source } => {
                let mut nearest =
                    |axis: usize| self.nearest(&at[axis], source[axis - 2], shape[axis], output.shape[axis]);
                vec![at[0].clone(), at[1].clone(), nearest(2), nearest(3)]
            }
            _ => {
                let expression = self.arithmetic(node, at, guard);
                return self.float(expression);
            }
        };
        self.element(input, &moved, guard)
    }

    fn arithmetic(&mut self, node: &Node, at: &[Index], guard: &Guard) -> String {
        let scope = self.scope;
        let input = node.inputs[0];
        let is_int = |value: ValueId| scope.graph[value].data_type == DataType::Int;
        let mut operand = |which: usize| self.operand(node.inputs[which], at, guard);
        match &node.op {
            Op::Unary(op) => unary(*op, &operand(0)),
            Op::Binary(op) => binary(*op, &operand(0), &operand(1), is_int(input)),
            Op::Where => format!("{} != 0.0f ? {} : {}", operand(0), operand(1), operand(2)),
            Op::Cast if is_int(node.outputs[0]) => format!("truncf({})", operand(0)),
            Op::Cast => format!("+{}", operand(0)),
            Op::Concat { axis } => self.concatenated(node, *axis, at, guard),
            Op::Pad { before, value } => self.padded(input, before, *value, at, guard),
            Op::Softmax { axis } => self.softmax(input, *axis, at, guard),
            Op::Reduce { kind, axes } => self.reduced(input, *kind, axes, at, guard),
            Op::Conv { .. } => self.pointwise_conv(node, at, guard),
            Op::MatMul => self.dot_product(node, at, guard),
            Op::Resize { source, .. } => self.blended(input, source, at, guard),
            Op::GridSample { align_corners } => self.grid_sample(node, *align_corners, at, guard),
            // Lowering stores the result of every other operator; a slip must fail to compile, not compute nonsense.
            _ => "operator_has_no_lazy_form".to_owned(),
        }
    }

    /// Axes are matched in groups of equal size, so that an index never mixes with one it need not.
    fn reshaped(&mut self, at: &[Index], from: &[usize], to: &[usize]) -> Vec<Index> {
        let mut moved = Vec::new();
        let mut from_start = 0;
        let mut from_end = 0;
        let volume = |sizes: &[usize]| sizes.iter().product::<usize>();
        for to_end in 1..=to.len() {
            let group = &to[moved.len()..to_end];
            while volume(&from[from_start..from_end]) < volume(group) {
                from_end += 1;
            }
            if volume(&from[from_start..from_end]) == volume(group) {
                let position = self.atoms.ravel(&at[from_start..from_end], &row_major(&from[from_start..from_end]));
                moved.extend(self.atoms.unravel(&position, group));
                from_start = from_end;
            }
        }
        moved
    }

    fn sliced(&mut self, index: &Index, start: usize, step: isize) -> Index {
        let stride = step.unsigned_abs();
        if step > 0 {
            return index * stride + start as i64;
        }
        // Factors must stay positive, so a backward walk counts down from the index's largest value.
        let max = self.atoms.max(index);
        let countdown = format!("({max} - {})", self.atoms.text(index));
        &self.atoms.given(&countdown, (max - index.constant + 1) as usize) * stride
            + (start as i64 - max * stride as i64)
    }

    fn picked(&mut self, indices: ValueId, at: &[Index], size: usize, guard: &Guard) -> Index {
        let index = self.element(indices, at, guard);
        self.computed_index(&format!("(int){index} + ({index} < 0.0f ? {size} : 0)"), size)
    }

    fn source_coordinate(&mut self, index: &Index, map: AxisMap, size: usize) -> String {
        let index = self.atoms.text(index);
        let scale = literal(map.scale);
        let offset = literal(map.offset);
        // Rounded twice like the reference, since a fused multiply-add could land on the other side of a whole number.
        self.float(format!("clamp(__fmul_rn({index}, {scale}) + {offset}, 0.0f, {}.0f)", size - 1))
    }

    fn nearest(&mut self, index: &Index, map: AxisMap, from: usize, to: usize) -> Index {
        if let Some(factor) = repeat_factor(map, from, to) {
            return self.atoms.div_mod(index, factor).0;
        }
        let coordinate = self.source_coordinate(index, map, from);
        self.computed_index(&format!("(int){coordinate}"), from)
    }

    fn blended(&mut self, input: ValueId, source: &[AxisMap; 2], at: &[Index], guard: &Guard) -> String {
        let shape = self.scope.shape(input);
        let point = [2, 3].map(|axis| self.source_coordinate(&at[axis], source[axis - 2], shape[axis]));
        self.bilinear(input, &point, at, guard)
    }

    fn grid_sample(&mut self, node: &Node, align_corners: bool, at: &[Index], guard: &Guard) -> String {
        let shape = self.scope.shape(node.inputs[0]);
        let point = [2, 3].map(|axis| {
            let grid_at = [at[0].clone(), at[2].clone(), at[3].clone(), Index::fixed(3 - axis)];
            let unit = self.element(node.inputs[1], &grid_at, guard);
            let size = shape[axis];
            let pixel = if align_corners {
                format!("({unit} + 1.0f) * 0.5f * {}", size - 1)
            } else {
                format!("({unit} + 1.0f) * 0.5f * {size} - 0.5f")
            };
            self.float(format!("clamp({pixel}, -2.0f, {}.0f)", size + 1))
        });
        self.bilinear(node.inputs[0], &point, at, guard)
    }

    /// Blends the four pixels around `point` (y, x). Those outside the map count as zero.
    fn bilinear(&mut self, input: ValueId, point: &[String; 2], at: &[Index], guard: &Guard) -> String {
        let shape = self.scope.shape(input);
        let [rows, columns] = [0, 1].map(|axis| {
            let coordinate = &point[axis];
            let size = shape[2 + axis];
            [0, 1].map(|side| {
                let pixel = self.bind("int", format!("(int)floorf({coordinate}) + {side}"));
                let inside = Guard::of(format!("(unsigned){pixel} < {size}"));
                let weight = self.float(inside.select(&format!("1.0f - fabsf({coordinate} - {pixel})"), "0.0f"));
                (self.computed_index(&pixel, size), weight)
            })
        });
        let mut terms = Vec::new();
        for (y, y_weight) in &rows {
            for (x, x_weight) in &columns {
                let pixel = self.element(input, &[at[0].clone(), at[1].clone(), y.clone(), x.clone()], guard);
                terms.push(format!("{y_weight} * {x_weight} * {pixel}"));
            }
        }
        terms.join(" + ")
    }

    fn concatenated(&mut self, node: &Node, axis: usize, at: &[Index], guard: &Guard) -> String {
        let mut start = 0;
        let mut choices = Vec::new();
        for &part in &node.inputs {
            let size = self.scope.shape(part)[axis];
            let index = at[axis].clone() + -start;
            start += size as i64;
            if let Some(inside) = self.within(&index, size) {
                choices.push((self.element(part, &replaced(at, axis, index), &guard.and(&inside)), inside));
            }
        }
        let last = choices.pop().map_or_else(|| literal(0.0), |(operand, _)| operand);
        choices.iter().rfold(format!("+{last}"), |later, (operand, inside)| inside.select(operand, &later))
    }

    fn padded(&mut self, input: ValueId, before: &[usize], value: f32, at: &[Index], guard: &Guard) -> String {
        let moved: Vec<_> = at.iter().zip(before).map(|(index, &pad)| index.clone() + -(pad as i64)).collect();
        let mut axes = moved.iter().zip(self.scope.shape(input));
        match axes.try_fold(Guard::default(), |all, (index, &size)| Some(all.and(&self.within(index, size)?))) {
            Some(inside) => inside.select(&self.element(input, &moved, &guard.and(&inside)), &literal(value)),
            None => literal(value),
        }
    }

    /// Every element along `axes`, at the other coordinates of `at`.
    fn line(&mut self, input: ValueId, axes: &Range<usize>, at: &[Index], guard: &Guard) -> Vec<String> {
        let sizes = &self.scope.shape(input)[axes.clone()];
        let element = |position: usize| {
            let along = self.atoms.unravel(&Index::fixed(position), sizes);
            self.element(input, &[&at[..axes.start], &along, &at[axes.end..]].concat(), guard)
        };
        (0..sizes.iter().product()).map(element).collect()
    }

    fn fold(&mut self, function: &str, operands: &[String]) -> String {
        let first = operands[0].clone();
        operands[1..].iter().fold(first, |all, next| self.float(format!("{function}({all}, {next})")))
    }

    fn softmax(&mut self, input: ValueId, axis: usize, at: &[Index], guard: &Guard) -> String {
        let line = self.line(input, &(axis..axis + 1), at, guard);
        let largest = self.fold("fmaxf", &line);
        let own = self.element(input, at, guard);
        let mut raise = |operand: &String| self.float(format!("__expf({operand} - {largest})"));
        let own = raise(&own);
        let all = line.iter().map(&mut raise).collect::<Vec<_>>();
        format!("{own} * {}", self.float(format!("__fdividef(1.0f, {})", all.join(" + "))))
    }

    fn reduced(
        &mut self,
        input: ValueId,
        kind: ReduceKind,
        axes: &Range<usize>,
        at: &[Index],
        guard: &Guard,
    ) -> String {
        let line = self.line(input, axes, at, guard);
        match kind {
            ReduceKind::Sum => line.join(" + "),
            ReduceKind::Mean => format!("({}) / {}", line.join(" + "), line.len()),
            ReduceKind::Max => self.fold("fmaxf", &line),
            ReduceKind::Min => self.fold("fminf", &line),
            ReduceKind::ArgMax => {
                let largest = self.fold("fmaxf", &line);
                let tests = line.iter().enumerate().map(|(at, operand)| format!("{operand} == {largest} ? {at}.0f : "));
                tests.collect::<String>() + "0.0f"
            }
        }
    }

    fn pointwise_conv(&mut self, node: &Node, at: &[Index], guard: &Guard) -> String {
        let mut terms: Vec<_> =
            node.inputs.get(2).map(|&bias| self.element(bias, &at[1..2], guard)).into_iter().collect();
        for (channel, pixel) in self.line(node.inputs[0], &(1..2), at, guard).iter().enumerate() {
            let weight_at = [at[1].clone(), Index::fixed(channel), Index::default(), Index::default()];
            terms.push(format!("{pixel} * {}", self.element(node.inputs[1], &weight_at, guard)));
        }
        terms.join(" + ")
    }

    fn dot_product(&mut self, node: &Node, at: &[Index], guard: &Guard) -> String {
        let a = node.inputs[0];
        let b = node.inputs[1];
        let depth = self.scope.shape(a).last().copied().unwrap_or(1);
        let term = |k: usize| {
            let left = self.operand(a, &replaced(at, at.len() - 1, Index::fixed(k)), guard);
            format!("{left} * {}", self.operand(b, &replaced(at, at.len() - 2, Index::fixed(k)), guard))
        };
        (0..depth).map(term).collect::<Vec<_>>().join(" + ")
    }
}
