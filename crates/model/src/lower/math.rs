//! The operators of arithmetic, logic, activation and normalisation.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use rten_onnx::onnx;

use super::call::{Call, axis_set, position};
use super::{Lowered, Lowering, LoweringError};
use crate::graph::BinaryOp::{Add, Div, Equal, Less, LessOrEqual, Max, Min, Mod, Mul, Pow, Sub};
use crate::graph::{BinaryOp, DataType, Op, ReduceKind, UnaryOp, ValueId};
use crate::onnx::tensor::is_float;

fn plain_unary(call: &Call) -> Option<UnaryOp> {
    Some(match call.operator {
        "Abs" => UnaryOp::Abs,
        "Ceil" => UnaryOp::Ceil,
        "Cos" => UnaryOp::Cos,
        "Erf" => UnaryOp::Erf,
        "Exp" => UnaryOp::Exp,
        "Floor" => UnaryOp::Floor,
        "HardSigmoid" => UnaryOp::HardSigmoid { alpha: call.float("alpha", 0.2), beta: call.float("beta", 0.5) },
        "LeakyRelu" => UnaryOp::LeakyRelu { alpha: call.float("alpha", 0.01) },
        "Log" => UnaryOp::Log,
        "Neg" => UnaryOp::Neg,
        "Relu" => UnaryOp::Relu,
        "Round" => UnaryOp::Round,
        "Sigmoid" => UnaryOp::Sigmoid,
        "Sign" => UnaryOp::Sign,
        "Sin" => UnaryOp::Sin,
        "Softplus" => UnaryOp::Softplus,
        "Sqrt" => UnaryOp::Sqrt,
        "Tanh" => UnaryOp::Tanh,
        _ => return None,
    })
}

fn plain_binary(call: &Call) -> Option<BinaryOp> {
    Some(match call.operator {
        "Add" | "Sum" => Add,
        "Sub" => Sub,
        "Mul" => Mul,
        "Div" => Div,
        "Mod" if !call.flag("fmod", false) => Mod,
        "Pow" => Pow,
        "Min" | "And" => Min,
        "Max" | "Or" => Max,
        "Equal" => Equal,
        "Less" => Less,
        "LessOrEqual" => LessOrEqual,
        _ => return None,
    })
}

impl Lowering {
    pub(super) fn math(&mut self, call: &Call) -> Lowered {
        let x = call.optional(0).ok_or(LoweringError::Unsupported(""))?;
        if let Some(function) = plain_unary(call) {
            return self.unary(function, x);
        }
        if call.operator == "Mod" && !call.flag("fmod", false) && self[x].data_type == DataType::Float {
            return Err(LoweringError::Unsupported("of floats without fmod"));
        }
        if let Some(function) = plain_binary(call) {
            return call.present_inputs()[1..].iter().try_fold(x, |left, &right| self.binary(function, left, right));
        }
        match call.operator {
            "Greater" => self.binary(Less, call.input(1)?, x),
            "GreaterOrEqual" => self.binary(LessOrEqual, call.input(1)?, x),
            "Not" => self.not(x),
            "Xor" => self.binary(Equal, x, call.input(1)?).and_then(|same| self.not(same)),
            "IsNaN" => self.binary(Equal, x, x).and_then(|same| self.not(same)),
            "Where" => self.select(x, call.input(1)?, call.input(2)?),
            "Cast" => match onnx::DataType(call.int("to", 0) as i32) {
                onnx::DataType::BOOL => self.not(x).and_then(|is_zero| self.not(is_zero)),
                element @ (onnx::DataType::INT8 | onnx::DataType::UINT8) => self.cast_to_bytes(x, element),
                element => self.cast(x, if is_float(element) { DataType::Float } else { DataType::Int }),
            },
            "CastLike" => self.cast(x, self[call.input(1)?].data_type),
            "Clip" => self.clip(call),
            "Reciprocal" => self.with_number(Pow, x, -1.0),
            "Mod" => {
                let size = self.unary(UnaryOp::Abs, x)?;
                let divisor = self.unary(UnaryOp::Abs, call.input(1)?)?;
                let rest = self.binary(Mod, size, divisor)?;
                self.gated(rest, UnaryOp::Sign, x)
            }
            "HardSwish" => self.gated(x, UnaryOp::HardSigmoid { alpha: 1.0 / 6.0, beta: 0.5 }, x),
            "Mish" => self.unary(UnaryOp::Softplus, x).and_then(|soft| self.gated(x, UnaryOp::Tanh, soft)),
            "Gelu" => self.gelu(x, call.text("approximate", "none") == "tanh"),
            "PRelu" => {
                let is_negative = self.with_number(Less, x, 0.0)?;
                let scaled = self.binary(Mul, x, call.input(1)?)?;
                self.select(is_negative, scaled, x)
            }
            "Softmax" => self.softmax(call),
            "MatMul" => self.matrix_product(x, call.input(1)?),
            "Gemm" => self.gemm(call),
            "Einsum" => self.einsum(call),
            "BatchNormalization" => self.batch_norm(call),
            "LayerNormalization" => {
                let standard = self.standardise(call, self.axis(call, -1)?)?;
                let scaled = self.binary(Mul, standard, call.input(1)?)?;
                call.optional(2).map_or(Ok(scaled), |bias| self.binary(Add, scaled, bias))
            }
            "InstanceNormalization" => {
                let standard = self.standardise(call, 2)?;
                self.scale_channels(standard, call.input(1)?, call.input(2)?)
            }
            "GlobalAveragePool" => self.reduce(ReduceKind::Mean, x, &self.axes_from(x, 2)),
            "GlobalMaxPool" => self.reduce(ReduceKind::Max, x, &self.axes_from(x, 2)),
            "ReduceSum" => self.reduction(call, ReduceKind::Sum, x),
            "ReduceMean" => self.reduction(call, ReduceKind::Mean, x),
            "ReduceMax" => self.reduction(call, ReduceKind::Max, x),
            "ReduceMin" => self.reduction(call, ReduceKind::Min, x),
            "ReduceL2" => {
                let squares = self.binary(Mul, x, x)?;
                self.reduction(call, ReduceKind::Sum, squares).and_then(|sum| self.unary(UnaryOp::Sqrt, sum))
            }
            "ArgMax" | "ArgMin" if call.flag("select_last_index", false) => {
                Err(LoweringError::Unsupported("of the last index"))
            }
            "ArgMax" => self.reduction(call, ReduceKind::ArgMax, x),
            "ArgMin" => {
                self.unary(UnaryOp::Neg, x).and_then(|negated| self.reduction(call, ReduceKind::ArgMax, negated))
            }
            _ => Err(LoweringError::Unsupported("")),
        }
    }

    /// Floats stop at the ends of a byte's range, as in the CPU runtime. Wider integers would wrap around.
    fn cast_to_bytes(&mut self, x: ValueId, element: onnx::DataType) -> Lowered {
        if self.bytes.get(&x) == Some(&element) {
            return Ok(x);
        }
        if self[x].data_type == DataType::Int {
            return Err(LoweringError::Unsupported("from integers to bytes"));
        }
        let min = if element == onnx::DataType::INT8 { -128.0 } else { 0.0 };
        let clipped = self.unary(UnaryOp::Clip { min, max: min + 255.0 }, x)?;
        let bytes = self.cast(clipped, DataType::Int)?;
        self.bytes.insert(bytes, element);
        Ok(bytes)
    }

    fn not(&mut self, x: ValueId) -> Lowered {
        self.with_number(Equal, x, 0.0)
    }

    /// `x * function(gate)`.
    fn gated(&mut self, x: ValueId, function: UnaryOp, gate: ValueId) -> Lowered {
        let factor = self.unary(function, gate)?;
        self.binary(Mul, x, factor)
    }

    fn axes_from(&self, x: ValueId, first: usize) -> Vec<usize> {
        (first..self[x].shape.len()).collect()
    }

    fn clip(&mut self, call: &Call) -> Lowered {
        let x = call.input(0)?;
        if self[x].data_type == DataType::Int || !self.all_constant(&call.present_inputs()[1..]) {
            let raised = call.optional(1).map_or(Ok(x), |min| self.binary(Max, x, min))?;
            return call.optional(2).map_or(Ok(raised), |max| self.binary(Min, raised, max));
        }
        let bound =
            |input, name, open| call.optional(input).map_or(Ok(call.float(name, open)), |bound| self.scalar(bound));
        let min = bound(1, "min", f32::MIN)?.max(f32::MIN);
        let max = bound(2, "max", f32::MAX)?.min(f32::MAX);
        self.unary(UnaryOp::Clip { min, max }, x)
    }

    fn gelu(&mut self, x: ValueId, by_tanh: bool) -> Lowered {
        let curve = if by_tanh {
            let square = self.binary(Mul, x, x)?;
            let bend = self.with_number(Mul, square, 0.044_715 * FRAC_2_PI.sqrt())?;
            let slope = self.with_number(Add, bend, FRAC_2_PI.sqrt())?;
            self.binary(Mul, x, slope).and_then(|inner| self.unary(UnaryOp::Tanh, inner))?
        } else {
            self.with_number(Mul, x, FRAC_1_SQRT_2).and_then(|inner| self.unary(UnaryOp::Erf, inner))?
        };
        let raised = self.with_number(Add, curve, 1.0)?;
        self.binary(Mul, x, raised).and_then(|twice| self.with_number(Mul, twice, 0.5))
    }

    fn softmax(&mut self, call: &Call) -> Lowered {
        let x = call.input(0)?;
        let shape = self.shape(x);
        let axis = self.axis(call, if self.opset < 13 { 1 } else { -1 })?;
        // Before opset 13 it ran over the axis and all later ones together.
        let viewed =
            if self.opset < 13 { [&shape[..axis], &[shape[axis..].iter().product()]].concat() } else { shape.clone() };
        let view = self.reshape(x, &viewed)?;
        self.emit(Op::Softmax { axis }, &[view], &viewed).and_then(|result| self.reshape(result, &shape))
    }

    fn gemm(&mut self, call: &Call) -> Lowered {
        let mut side =
            |index, flag| self.transpose(call.input(index)?, if call.flag(flag, false) { &[1, 0] } else { &[0, 1] });
        let left = side(0, "transA")?;
        let right = side(1, "transB")?;
        let product = self.matrix_product(left, right)?;
        let mut weighted = |value, name| match call.float(name, 1.0) {
            1.0 => Ok(value),
            factor => self.with_number(Mul, value, factor),
        };
        let product = weighted(product, "alpha")?;
        let bias = call.optional(2).map(|bias| weighted(bias, "beta")).transpose()?;
        bias.map_or(Ok(product), |bias| self.binary(Add, product, bias))
    }

    /// Two operands with plain subscripts, as one matrix product.
    fn einsum(&mut self, call: &Call) -> Lowered {
        let unsupported = || LoweringError::Unsupported("with this equation");
        let equation = call.text("equation", "").replace(' ', "");
        let (operands, result) = equation.split_once("->").ok_or_else(unsupported)?;
        let (left, right) = operands.split_once(',').ok_or_else(unsupported)?;
        let [left, right, result] = [left, right, result].map(str::as_bytes);
        let group = |from: &[u8], other: &[u8], shared: bool, kept: bool| -> Vec<u8> {
            from.iter()
                .copied()
                .filter(|name| other.contains(name) == shared && result.contains(name) == kept)
                .collect()
        };
        let batch = group(left, right, true, true);
        let summed = group(left, right, true, false);
        let rows = group(left, right, false, true);
        let columns = group(right, left, false, true);
        let order = |from: &[u8], to: &[u8]| {
            let order: Vec<usize> = to.iter().filter_map(|name| from.iter().position(|other| other == name)).collect();
            let is_plain =
                from.iter().all(u8::is_ascii_alphabetic) && (0..from.len()).all(|axis| order.contains(&axis));
            if is_plain && to.len() == from.len() { Ok(order) } else { Err(unsupported()) }
        };
        let mut matrices = |input: usize, names: &[u8], first: &[u8], second: &[u8]| -> Lowered<_> {
            let moved = self.transpose(call.input(input)?, &order(names, &[&batch, first, second].concat())?)?;
            let shape = self.shape(moved);
            let (leading, rest) = shape.split_at(batch.len());
            let (first, second) = rest.split_at(first.len());
            let matrix =
                self.reshape(moved, &[leading, &[first.iter().product(), second.iter().product()]].concat())?;
            Ok((matrix, first.to_vec(), second.to_vec()))
        };
        let (left, row_sizes, _) = matrices(0, left, &rows, &summed)?;
        let (right, _, column_sizes) = matrices(1, right, &summed, &columns)?;
        let product = self.matrix_product(left, right)?;
        let spread =
            self.reshape(product, &[&self[product].shape[..batch.len()], &row_sizes, &column_sizes].concat())?;
        self.transpose(spread, &order(&[batch, rows, columns].concat(), result)?)
    }

    fn batch_norm(&mut self, call: &Call) -> Lowered {
        let deviation = self.deviation(call, call.input(4)?)?;
        let factor = self.binary(Div, call.input(1)?, deviation)?;
        let shift = self.binary(Mul, call.input(3)?, factor)?;
        let bias = self.binary(Sub, call.input(2)?, shift)?;
        self.scale_channels(call.input(0)?, factor, bias)
    }

    fn deviation(&mut self, call: &Call, variance: ValueId) -> Lowered {
        let raised = self.with_number(Add, variance, call.float("epsilon", 1e-5))?;
        self.unary(UnaryOp::Sqrt, raised)
    }

    /// Brings the axes from `first` on to a mean of 0 and a variance of 1.
    fn standardise(&mut self, call: &Call, first: usize) -> Lowered {
        let x = call.input(0)?;
        let axes = self.axes_from(x, first);
        let mean = self.reduce(ReduceKind::Mean, x, &axes)?;
        let centred = self.binary(Sub, x, mean)?;
        let squares = self.binary(Mul, centred, centred)?;
        let variance = self.reduce(ReduceKind::Mean, squares, &axes)?;
        let deviation = self.deviation(call, variance)?;
        self.binary(Div, centred, deviation)
    }

    fn scale_channels(&mut self, x: ValueId, factor: ValueId, bias: ValueId) -> Lowered {
        let channels = self[x].shape[position(1, self[x].shape.len())?];
        let shape = [vec![channels], vec![1; self[x].shape.len() - 2]].concat();
        let factor = self.reshape(factor, &shape)?;
        let bias = self.reshape(bias, &shape)?;
        self.binary(Mul, x, factor).and_then(|scaled| self.binary(Add, scaled, bias))
    }

    fn reduction(&mut self, call: &Call, kind: ReduceKind, x: ValueId) -> Lowered {
        let shape = self.shape(x);
        let axes = match self.setting(call, "axes", 1)?.filter(|axes| !axes.is_empty()) {
            _ if kind == ReduceKind::ArgMax => vec![self.axis(call, 0)?],
            Some(axes) => axis_set(&axes, shape.len())?,
            None if call.flag("noop_with_empty_axes", false) => Vec::new(),
            None => self.axes_from(x, 0),
        };
        let reduced = self.reduce(kind, x, &axes)?;
        if call.flag("keepdims", true) {
            return Ok(reduced);
        }
        let kept: Vec<usize> = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
        self.reshape(reduced, &kept)
    }
}
