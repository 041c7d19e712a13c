//! The plain meaning of every operator: slow, and simple enough to check the engines against.

use super::{BinaryOp, DataType, Graph, Op, ReduceKind, Tensor, TensorData, UnaryOp, spatial};

/// Why a graph gave no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EvaluateError {
    /// The input is not of the graph's shape.
    #[error("the input's shape is {0:?}, not the graph's")]
    InputShape(Vec<usize>),
    /// An index points outside its axis.
    #[error("index {0} is outside an axis of {1}")]
    Index(i64, usize),
    /// The graph holds an [`Op::Foreign`].
    #[error("the operator {0} needs a general runtime")]
    Foreign(String),
    /// A value is read before it is computed.
    #[error("{0} is read before it is computed")]
    Order(String),
}

impl Graph {
    /// Computes the outputs for one input.
    pub fn evaluate(&self, input: &Tensor) -> Result<Vec<Tensor>, EvaluateError> {
        if input.shape != self[self.input].shape {
            return Err(EvaluateError::InputShape(input.shape.clone()));
        }
        let mut known: Vec<_> = self.values.iter().map(|value| value.constant.clone()).collect();
        known[self.input.0] = Some(input.clone());
        let read = |known: &[Option<Tensor>], ids: &[super::ValueId]| -> Result<Vec<Tensor>, EvaluateError> {
            ids.iter()
                .map(|&id| known[id.0].clone().ok_or_else(|| EvaluateError::Order(self[id].name.clone())))
                .collect()
        };
        for node in &self.nodes {
            let first = &self[node.outputs[0]];
            let results = evaluate_op(&node.op, &read(&known, &node.inputs)?, &first.shape, first.data_type)?;
            for (output, result) in node.outputs.iter().zip(results) {
                known[output.0] = Some(result);
            }
        }
        read(&known, &self.outputs)
    }
}

/// Computes one operation, given the shape and type of its first output.
pub(crate) fn evaluate_op(
    op: &Op,
    inputs: &[Tensor],
    shape: &[usize],
    data_type: DataType,
) -> Result<Vec<Tensor>, EvaluateError> {
    let first = &inputs[0];
    let floats = |data: Vec<f32>| typed(Tensor::from_floats(shape, data), data_type);
    let result = match op {
        Op::Foreign { op_type } => return Err(EvaluateError::Foreign(op_type.clone())),
        Op::TopK { axis } => return Ok(top_k(first, *axis, shape)),
        _ if shape.contains(&0) => floats(Vec::new()),
        Op::Conv { window, groups } => floats(spatial::convolve(inputs, window, *groups, shape)),
        Op::Pool { kind, window } => floats(spatial::pool(first, *kind, window, shape)),
        Op::Resize { linear, source } => floats(spatial::resize(first, *linear, source, shape)),
        Op::GridSample { align_corners } => floats(spatial::grid_sample(first, &inputs[1], *align_corners, shape)),
        Op::Unary(function) => unary(*function, first),
        Op::Binary(function) => typed(binary(*function, first, &inputs[1], shape), data_type),
        Op::Where => {
            let [condition, chosen, other] = [0, 1, 2].map(|input| repeat(&inputs[input], shape));
            let condition = condition.to_floats();
            let at = (0..condition.len()).map(|at| if condition[at] == 0.0 { condition.len() + at } else { at });
            pick(&joined(&[chosen, other]), shape, at)
        }
        Op::Cast | Op::Reshape => typed(Tensor { shape: shape.to_vec(), data: first.data.clone() }, data_type),
        Op::Transpose { order } => {
            let strides = strides(&first.shape);
            pick(first, shape, offsets(shape, |axis, index| index * strides[order[axis]]))
        }
        Op::Slice { starts, steps } => {
            let strides = strides(&first.shape);
            let source = |axis: usize, index: usize| starts[axis].wrapping_add_signed(index as isize * steps[axis]);
            pick(first, shape, offsets(shape, |axis, index| source(axis, index) * strides[axis]))
        }
        Op::Concat { axis } => concat(inputs, *axis, shape),
        Op::Repeat => repeat(first, shape),
        Op::Pad { before, value } => pad(first, before, *value, shape),
        Op::Softmax { axis } => floats(softmax(first, *axis)),
        Op::Reduce { kind, axes } => reduce(*kind, first, axes.clone(), shape),
        Op::MatMul => floats(matrix_product(first, &inputs[1], shape)),
        Op::Gather { axis } => {
            let (outer, length, inner) = around(&first.shape, *axis..axis + 1);
            let indices = positions(&inputs[1], length)?;
            let starts = (0..outer).flat_map(|outer| indices.iter().map(move |index| (outer * length + index) * inner));
            pick(first, shape, starts.flat_map(|start| start..start + inner))
        }
        Op::GatherElements { axis } => {
            let strides = strides(&first.shape);
            let rest = offsets(shape, |other, index| if other == *axis { 0 } else { index * strides[other] });
            let indices = positions(&inputs[1], first.shape[*axis])?;
            pick(first, shape, rest.into_iter().zip(indices).map(|(rest, index)| rest + index * strides[*axis]))
        }
    };
    Ok(vec![result])
}

fn typed(tensor: Tensor, data_type: DataType) -> Tensor {
    match data_type {
        DataType::Float => Tensor::from_floats(&tensor.shape, tensor.to_floats()),
        DataType::Int => Tensor::from_ints(&tensor.shape, tensor.to_ints()),
    }
}

fn strides(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|next| shape[next..].iter().product()).collect()
}

/// The number of elements before, in and after some axes.
fn around(shape: &[usize], axes: std::ops::Range<usize>) -> (usize, usize, usize) {
    let count = |sizes: &[usize]| sizes.iter().product();
    (count(&shape[..axes.start]), count(&shape[axes.clone()]), count(&shape[axes.end..]))
}

/// For every element of `shape` in order, the sum over the axes of `part(axis, index)`.
fn offsets(shape: &[usize], part: impl Fn(usize, usize) -> usize) -> Vec<usize> {
    shape.iter().enumerate().fold(vec![0], |sums, (axis, &size)| {
        let parts: Vec<usize> = (0..size).map(|index| part(axis, index)).collect();
        sums.iter().flat_map(|sum| parts.iter().map(move |part| sum + part)).collect()
    })
}

/// Where each element of `to` comes from when `from` is repeated to fill it.
fn repeated_offsets(from: &[usize], to: &[usize]) -> Vec<usize> {
    let strides = strides(from);
    let added = to.len() - from.len();
    offsets(to, |axis, index| axis.checked_sub(added).map_or(0, |axis| index % from[axis] * strides[axis]))
}

fn pick(source: &Tensor, shape: &[usize], at: impl IntoIterator<Item = usize>) -> Tensor {
    match &source.data {
        TensorData::Float(data) => Tensor::from_floats(shape, at.into_iter().map(|at| data[at]).collect::<Vec<_>>()),
        TensorData::Int(data) => Tensor::from_ints(shape, at.into_iter().map(|at| data[at]).collect::<Vec<_>>()),
    }
}

/// All elements of all parts along one axis, in the first part's type.
fn joined(parts: &[Tensor]) -> Tensor {
    let shape = [parts.iter().map(|part| part.shape.iter().product::<usize>()).sum()];
    match parts[0].data_type() {
        DataType::Float => {
            Tensor::from_floats(&shape, parts.iter().map(Tensor::to_floats).collect::<Vec<_>>().concat())
        }
        DataType::Int => Tensor::from_ints(&shape, parts.iter().map(Tensor::to_ints).collect::<Vec<_>>().concat()),
    }
}

fn repeat(source: &Tensor, shape: &[usize]) -> Tensor {
    if source.shape == shape { source.clone() } else { pick(source, shape, repeated_offsets(&source.shape, shape)) }
}

fn concat(parts: &[Tensor], axis: usize, shape: &[usize]) -> Tensor {
    let outer: usize = shape[..axis].iter().product();
    let mut at = Vec::new();
    for line in 0..outer {
        let mut start = 0;
        for part in parts {
            let length: usize = part.shape[axis..].iter().product();
            at.extend(start + line * length..start + (line + 1) * length);
            start += outer * length;
        }
    }
    pick(&joined(parts), shape, at)
}

fn pad(source: &Tensor, before: &[usize], value: f32, shape: &[usize]) -> Tensor {
    let strides = strides(shape);
    let inside = offsets(&source.shape, |axis, index| (index + before[axis]) * strides[axis]);
    let mut at = vec![inside.len(); shape.iter().product()];
    inside.iter().enumerate().for_each(|(from, &to)| at[to] = from);
    pick(&joined(&[source.clone(), Tensor::from_floats(&[], [value])]), shape, at)
}

fn positions(indices: &Tensor, length: usize) -> Result<Vec<usize>, EvaluateError> {
    let position = |&index: &i64| {
        let from_start = if index < 0 { index + length as i64 } else { index };
        usize::try_from(from_start).ok().filter(|&at| at < length).ok_or(EvaluateError::Index(index, length))
    };
    indices.to_ints().iter().map(position).collect()
}

fn unary(function: UnaryOp, input: &Tensor) -> Tensor {
    let apply = |x: f64| match function {
        UnaryOp::Abs => x.abs(),
        UnaryOp::Ceil => x.ceil(),
        UnaryOp::Clip { .. } | UnaryOp::Relu | UnaryOp::HardSigmoid { .. } if x.is_nan() => x,
        UnaryOp::Clip { min, max } => x.max(min.into()).min(max.into()),
        UnaryOp::Cos => x.cos(),
        UnaryOp::Erf => erf(x),
        UnaryOp::Exp => x.exp(),
        UnaryOp::Floor => x.floor(),
        UnaryOp::HardSigmoid { alpha, beta } => (f64::from(alpha) * x + f64::from(beta)).clamp(0.0, 1.0),
        UnaryOp::LeakyRelu { alpha } => x * if x < 0.0 { alpha.into() } else { 1.0 },
        UnaryOp::Log => x.ln(),
        UnaryOp::Neg => -x,
        UnaryOp::Relu => x.max(0.0),
        UnaryOp::Round => x.round_ties_even(),
        UnaryOp::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        UnaryOp::Sign => f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)),
        UnaryOp::Sin => x.sin(),
        UnaryOp::Quantise { scale, zero } => {
            let zero = f32::from(zero);
            f64::from((x as f32 / scale).round_ties_even().clamp(-128.0 - zero, 127.0 - zero) * scale)
        }
        UnaryOp::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        UnaryOp::Sqrt => x.sqrt(),
        UnaryOp::Tanh => x.tanh(),
    };
    match &input.data {
        TensorData::Float(data) => {
            Tensor::from_floats(&input.shape, data.iter().map(|&x| apply(x.into()) as f32).collect::<Vec<_>>())
        }
        TensorData::Int(data) => {
            Tensor::from_ints(&input.shape, data.iter().map(|&x| apply(x as f64) as i64).collect::<Vec<_>>())
        }
    }
}

/// Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7.
fn erf(x: f64) -> f64 {
    let t = 1.0 / (1.0 + 0.327_591_1 * x.abs());
    let terms = [1.061_405_429, -1.453_152_027, 1.421_413_741, -0.284_496_736, 0.254_829_592];
    (1.0 - terms.iter().fold(0.0, |sum, term| (sum + term) * t) * (-x * x).exp()).copysign(x)
}

fn binary(function: BinaryOp, left: &Tensor, right: &Tensor, shape: &[usize]) -> Tensor {
    let left = repeat(left, shape);
    let right = repeat(right, shape);
    if let (TensorData::Int(left), TensorData::Int(right)) = (&left.data, &right.data) {
        let apply = |(&a, &b): (&i64, &i64)| match function {
            BinaryOp::Add => a.wrapping_add(b),
            BinaryOp::Sub => a.wrapping_sub(b),
            BinaryOp::Mul => a.wrapping_mul(b),
            BinaryOp::Div => a.checked_div(b).unwrap_or(0),
            BinaryOp::Mod => {
                a.checked_rem(b).map_or(0, |rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
            }
            BinaryOp::Pow => (a as f64).powf(b as f64) as i64,
            BinaryOp::Min => a.min(b),
            BinaryOp::Max => a.max(b),
            BinaryOp::Equal => (a == b).into(),
            BinaryOp::Less => (a < b).into(),
            BinaryOp::LessOrEqual => (a <= b).into(),
        };
        return Tensor::from_ints(shape, left.iter().zip(right.iter()).map(apply).collect::<Vec<_>>());
    }
    let apply = |(&a, &b): (&f32, &f32)| match function {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::Mod => a - (a / b).floor() * b,
        BinaryOp::Pow => a.powf(b),
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
        BinaryOp::Equal => (a == b).into(),
        BinaryOp::Less => (a < b).into(),
        BinaryOp::LessOrEqual => (a <= b).into(),
    };
    Tensor::from_floats(shape, left.to_floats().iter().zip(right.to_floats().iter()).map(apply).collect::<Vec<_>>())
}

/// The offsets of the elements of each line through some axes.
fn lines(shape: &[usize], axes: std::ops::Range<usize>) -> impl Iterator<Item = impl Iterator<Item = usize> + Clone> {
    let (outer, length, inner) = around(shape, axes);
    (0..outer * inner).map(move |line| (0..length).map(move |at| (line / inner * length + at) * inner + line % inner))
}

fn softmax(input: &Tensor, axis: usize) -> Vec<f32> {
    let mut data = input.to_floats().to_vec();
    for line in lines(&input.shape, axis..axis + 1) {
        let largest = line.clone().map(|at| data[at]).fold(f32::NEG_INFINITY, f32::max);
        line.clone().for_each(|at| data[at] = (data[at] - largest).exp());
        let sum: f64 = line.clone().map(|at| f64::from(data[at])).sum();
        line.for_each(|at| data[at] /= sum as f32);
    }
    data
}

/// Doubles hold every float, and every integer that a network computes, exactly.
fn doubles(input: &Tensor) -> Vec<f64> {
    match &input.data {
        TensorData::Float(data) => data.iter().map(|&x| x.into()).collect(),
        TensorData::Int(data) => data.iter().map(|&x| x as f64).collect(),
    }
}

fn reduce(kind: ReduceKind, input: &Tensor, axes: std::ops::Range<usize>, shape: &[usize]) -> Tensor {
    let data = doubles(input);
    let results = lines(&input.shape, axes).map(|line| {
        let items = line.map(|at| data[at]);
        let largest = || items.clone().fold(f64::NEG_INFINITY, f64::max);
        match kind {
            ReduceKind::Sum => items.sum(),
            ReduceKind::Mean => items.clone().sum::<f64>() / items.count() as f64,
            ReduceKind::Max => largest(),
            ReduceKind::Min => items.fold(f64::INFINITY, f64::min),
            ReduceKind::ArgMax => {
                let largest = largest();
                items.clone().position(|item| item == largest).unwrap_or(0) as f64
            }
        }
    });
    if kind == ReduceKind::ArgMax || input.data_type() == DataType::Int {
        Tensor::from_ints(shape, results.map(|x| x as i64).collect::<Vec<_>>())
    } else {
        Tensor::from_floats(shape, results.map(|x| x as f32).collect::<Vec<_>>())
    }
}

fn top_k(input: &Tensor, axis: usize, shape: &[usize]) -> Vec<Tensor> {
    let data = doubles(input);
    let count = shape.iter().product();
    let mut sources = vec![0; count];
    let mut indices = vec![0; count];
    for (from, to) in lines(&input.shape, axis..axis + 1).zip(lines(shape, axis..axis + 1)) {
        let mut ranked: Vec<_> = from.enumerate().collect();
        // Adding zero makes -0.0 equal to 0.0 in the total order.
        ranked.sort_by(|a, b| (data[b.1] + 0.0).total_cmp(&(data[a.1] + 0.0)));
        for (to, (index, source)) in to.zip(ranked) {
            sources[to] = source;
            indices[to] = index as i64;
        }
    }
    vec![pick(input, shape, sources), Tensor::from_ints(shape, indices)]
}

fn matrix_product(left: &Tensor, right: &Tensor, shape: &[usize]) -> Vec<f32> {
    let leading = |shape: &[usize]| shape[..shape.len() - 2].to_vec();
    let rows = shape[shape.len() - 2];
    let columns = shape[shape.len() - 1];
    let depth = left.shape[left.shape.len() - 1];
    let [left_at, right_at] = [left, right].map(|side| repeated_offsets(&leading(&side.shape), &leading(shape)));
    let left = left.to_floats();
    let right = right.to_floats();
    let mut output = vec![0.0; shape.iter().product()];
    for (line, sums) in output.chunks_mut(columns).enumerate() {
        let matrix = line / rows;
        let row = line % rows;
        for (step, factor) in left[(left_at[matrix] * rows + row) * depth..][..depth].iter().enumerate() {
            add_scaled(sums, &right[(right_at[matrix] * depth + step) * columns..][..columns], *factor);
        }
    }
    output
}

pub(super) fn add_scaled(sums: &mut [f32], items: &[f32], factor: f32) {
    sums.iter_mut().zip(items).for_each(|(sum, item)| *sum += item * factor);
}
