//! Sums and products with one constant for each channel, gathered into one factor and one shift.

use std::sync::Arc;

use linewatch_model::graph::{BinaryOp, DataType, Node, Op, ValueId};

use super::Lowering;

/// `x * factors[channel] + shifts[channel]`.
#[derive(Debug, Clone)]
pub struct Affine {
    pub factors: Vec<f32>,
    pub shifts: Vec<f32>,
}

impl Affine {
    pub fn identity(channels: usize) -> Self {
        Self { factors: vec![1.0; channels], shifts: vec![0.0; channels] }
    }

    pub fn scales(&self) -> bool {
        self.factors.iter().any(|&factor| factor != 1.0)
    }
}

impl Lowering<'_> {
    /// `affine` followed by `node`, if that applies constants to the channels along `axis` of `value`.
    pub(super) fn extend_affine(&self, affine: &Affine, node: &Node, value: ValueId, axis: usize) -> Option<Affine> {
        let (Op::Binary(op), &[left, right]) = (&node.op, node.inputs.as_slice()) else { return None };
        let output = &self.scope.graph[node.outputs[0]];
        if output.shape != self.scope.shape(value) || output.data_type != DataType::Float {
            return None;
        }
        let is_left = left == value;
        let constants = self.per_channel(if is_left { right } else { left }, &output.shape, axis)?;
        let mut extended = affine.clone();
        for ((factor, shift), &constant) in
            extended.factors.iter_mut().zip(&mut extended.shifts).zip(constants.iter().cycle())
        {
            let (times, plus) = match op {
                BinaryOp::Add => (1.0, constant),
                BinaryOp::Sub if is_left => (1.0, -constant),
                BinaryOp::Sub => (-1.0, constant),
                BinaryOp::Mul => (constant, 0.0),
                BinaryOp::Div if is_left => (constant.recip(), 0.0),
                _ => return None,
            };
            *factor *= times;
            *shift = *shift * times + plus;
        }
        extended.factors.iter().chain(&extended.shifts).all(|number| number.is_finite()).then_some(extended)
    }

    /// The numbers of a constant that has one for all of `shape`, or one for each place along `axis`.
    fn per_channel(&self, value: ValueId, shape: &[usize], axis: usize) -> Option<Arc<[f32]>> {
        let own = self.scope.shape(value);
        let along_axis = (axis + own.len()).checked_sub(shape.len()).map_or(1, |axis| own[axis]);
        let tensor = self.scope.graph[value].constant.as_ref()?;
        (along_axis == self.volume(value)).then(|| tensor.to_floats())
    }

    pub(super) fn scalar(&self, value: ValueId) -> Option<f32> {
        let tensor = self.scope.graph[value].constant.as_ref().filter(|_| self.volume(value) == 1)?;
        Some(tensor.to_floats()[0])
    }

    /// The value and the positive number whose product `node` is.
    pub(super) fn scaling(&self, node: &Node) -> Option<(ValueId, f32)> {
        let (value, factor) = match (&node.op, node.inputs.as_slice()) {
            (Op::Binary(BinaryOp::Mul), &[a, b]) => {
                [(a, b), (b, a)].into_iter().find_map(|(value, factor)| Some((value, self.scalar(factor)?)))?
            }
            (Op::Binary(BinaryOp::Div), &[value, divisor]) => (value, self.scalar(divisor)?.recip()),
            _ => return None,
        };
        let output = &self.scope.graph[node.outputs[0]];
        let is_plain = output.shape == self.scope.shape(value) && output.data_type == DataType::Float;
        (is_plain && factor.is_normal() && factor > 0.0).then_some((value, factor))
    }
}
