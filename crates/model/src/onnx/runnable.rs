//! The user's network as the general runtimes are given it.
//!
//! Its nodes are the file's own, so that the CPU engine is a check on the lowering too. Only the edges change: one
//! 32-bit picture goes in, and the static graph's outputs come out, as 32-bit floats.

use std::collections::HashSet;

use rten_onnx::onnx::{
    DataType, Dimension, GraphProto, ModelProto, NodeProto, TensorShapeProto, TypeProto, TypeProtoTensor,
    ValueInfoProto,
};

use super::order::{names_read, needed_nodes};
use super::writer::{Attribute, node};
use crate::LoadError;
use crate::graph::Graph;

/// The one input that every engine feeds.
pub(crate) const INPUT_NAME: &str = "linewatch_input";

pub(crate) fn runnable(header: &ModelProto, mut source: GraphProto, graph: &Graph) -> Result<Vec<u8>, LoadError> {
    let outputs: Vec<String> = graph.outputs.iter().map(|&output| graph[output].name.clone()).collect();
    let order = needed_nodes(&source, &outputs)?;
    let mut nodes: Vec<_> = order.into_iter().map(|index| std::mem::take(&mut source.node[index])).collect();
    let mut declared = Vec::new();
    for (index, (name, &output)) in outputs.iter().zip(&graph.outputs).enumerate() {
        let alias = format!("linewatch_output_{index}");
        nodes.push(cast(name, &alias, DataType::FLOAT));
        declared.push(tensor_info(&alias, Some(&graph[output].shape)));
    }
    let read: HashSet<&str> = nodes.iter().flat_map(names_read).collect();
    source.initializer.retain(|tensor| read.contains(tensor.name.as_deref().unwrap_or_default()));
    let edited = GraphProto {
        node: nodes,
        initializer: source.initializer,
        input: vec![tensor_info(INPUT_NAME, Some(&graph[graph.input].shape))],
        output: declared,
        value_info: Vec::new(),
    };
    // Before version 4, weights had to be listed among the inputs.
    let ir_version = header.ir_version.max(Some(4));
    let opset_import = header.opset_import.clone();
    let model = ModelProto { graph: Some(edited), ir_version, opset_import, ..Default::default() };
    model.write_buf().map_err(LoadError::damaged)
}

fn cast(from: &str, to: &str, element: DataType) -> NodeProto {
    node(format!("linewatch_cast_{to}"), "Cast", &[from], &[to.into()], &[("to", Attribute::Int(element.0.into()))])
}

/// Declares a tensor of 32-bit floats in whose shape 0 is a free axis, or without a shape, a value of any type.
pub(crate) fn tensor_info(name: &str, shape: Option<&[usize]>) -> ValueInfoProto {
    let kind = shape.map(|shape| {
        let dim = shape
            .iter()
            .map(|&size| Dimension { dim_value: (size > 0).then_some(size as i64), dim_param: None })
            .collect();
        let tensor = TypeProtoTensor { elem_type: Some(DataType::FLOAT), shape: Some(TensorShapeProto { dim }) };
        TypeProto { tensor_type: Some(tensor), sequence: None }
    });
    ValueInfoProto { name: Some(name.into()), r#type: kind }
}
