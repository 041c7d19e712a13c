//! Operators that the plain ones do not cover.
//!
//! The CPU runtime runs such a node alone, once. On constants that folds it away, and otherwise it tells the shapes.

use rten_onnx::onnx::{self, GraphProto, NodeProto};

use super::call::Call;
use super::{Lowered, Lowering, LoweringError};
use crate::graph::{DataType, Op, Tensor, ValueId};
use crate::onnx::tensor::encode;
use crate::onnx::writer::serialize;
use crate::onnx::{checked_elements, tensor_info};
use crate::runtime::{Precomputed, Runtime, RuntimeError};

impl Lowering {
    pub(super) fn foreign(&mut self, call: &Call, variant: &'static str) -> Lowered<Vec<ValueId>> {
        // A loop's length is up to the file, and it would run while loading.
        if call.node.attribute.iter().any(|attribute| attribute.g.is_some()) {
            return Err(LoweringError::Unsupported(variant));
        }
        if call.operator.starts_with("QLinear") || matches!(call.operator, "QGemm" | "QAttention") {
            return Err(LoweringError::Unsupported(
                "of the QOperator form. Quantise the model in the QDQ form instead (`quant_format=QuantFormat.QDQ`)",
            ));
        }
        if call.text("auto_pad", "") == "SAME_LOWER" {
            return Err(LoweringError::Unsupported("in this form with `auto_pad` SAME_LOWER"));
        }
        let alone = self.single_node_model(call);
        let results = Runtime::load(&alone, &Precomputed::default(), false)
            .and_then(|runtime| runtime.run(None))
            .map_err(|error| match error {
                RuntimeError::Operator(_) => LoweringError::Unsupported(variant),
                RuntimeError::Other(problem) => LoweringError::Invalid(problem),
            })?;
        let inputs = call.present_inputs();
        let is_constant = self.all_constant(&inputs);
        let mut outputs = Vec::new();
        for (tensor, element) in results {
            checked_elements(&tensor.shape)?;
            let output = self.builder.value(&tensor.shape.clone(), tensor.data_type(), is_constant.then_some(tensor));
            if matches!(element, onnx::DataType::INT8 | onnx::DataType::UINT8) {
                self.bytes.insert(output, element);
            }
            outputs.push(output);
        }
        if !is_constant {
            let op_type = format!("{} {variant}", call.operator).trim_end().to_owned();
            self.builder.push(Op::Foreign { op_type }, &inputs, &outputs);
            self.name_last_node();
        }
        Ok(outputs)
    }

    /// A model of this node, with zeros for whatever depends on the picture.
    fn single_node_model(&self, call: &Call) -> Vec<u8> {
        let mut node = NodeProto { name: None, ..call.node.clone() };
        let mut graph = GraphProto::default();
        for (index, (name, input)) in node.input.iter_mut().zip(&call.inputs).enumerate() {
            let &Some(input) = input else { continue };
            let value = &self[input];
            let zeros = || Tensor::from_floats(&value.shape, vec![0.0; value.elements()]);
            let element = match value.data_type {
                DataType::Float => onnx::DataType::FLOAT,
                DataType::Int => self.bytes.get(&input).copied().unwrap_or(onnx::DataType::INT64),
            };
            *name = format!("input{index}");
            graph.initializer.push(encode(name, &value.constant.clone().unwrap_or_else(zeros), element));
        }
        for (index, name) in node.output.iter_mut().enumerate() {
            *name = format!("output{index}");
            graph.output.push(tensor_info(name, None));
        }
        graph.node.push(node);
        serialize(graph, self.opset, Vec::new())
    }
}
