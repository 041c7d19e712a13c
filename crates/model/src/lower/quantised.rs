//! The pairs of QuantizeLinear and DequantizeLinear that mark a quantised model's activations.

use rten_onnx::onnx::DataType;

use super::call::Call;
use super::{Lowered, Lowering, LoweringError};
use crate::graph::{Op, UnaryOp, ValueId};

impl Lowering {
    /// Joins the node with the QuantizeLinear before it, if both have the same levels for the whole tensor.
    pub(super) fn dequantise(&mut self, call: &Call) -> Lowered {
        let bytes = call.input(0)?;
        let quantise = self.producers.get(&bytes).map(|&index| &self.builder.graph.nodes[index]);
        let pair = quantise.and_then(|node| {
            let rounding = self.rounding(bytes, &call.present_inputs()[1..])?;
            let is_quantise = matches!(&node.op, Op::Foreign { op_type } if op_type == "QuantizeLinear");
            (is_quantise && self.rounding(bytes, &node.inputs[1..])? == rounding).then_some((rounding, node.inputs[0]))
        });
        let (rounding, floats) = pair.ok_or(LoweringError::Unsupported(""))?;
        self.unary(rounding, floats)
    }

    /// `levels` are a node's scale and, if it has one, its zero point.
    fn rounding(&self, bytes: ValueId, levels: &[ValueId]) -> Option<UnaryOp> {
        let number = |&value: &ValueId| {
            let tensor = self[value].constant.as_ref().filter(|_| self[value].elements() == 1)?;
            Some(tensor.to_floats()[0])
        };
        let scale = number(levels.first()?).filter(|scale| scale.is_normal() && *scale > 0.0)?;
        let zero = levels.get(1).map_or(Some(0.0), number)?;
        let offset = if *self.bytes.get(&bytes)? == DataType::UINT8 { 128.0 } else { 0.0 };
        Some(UnaryOp::Quantise { scale, zero: (zero - offset) as i8 })
    }
}
