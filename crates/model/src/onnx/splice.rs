//! Nodes that the loader adds to a user's graph.

use rten_onnx::onnx::{AttributeProto, AttributeType, DataType, NodeProto};

use super::tensor::encode;
use super::writer::{Attribute, node};
use crate::graph::{Tensor, TensorData};

/// A run of new nodes. Their names start with that of a value which they compute or serve, so no two runs clash.
pub(crate) struct Splice {
    prefix: String,
    pub nodes: Vec<NodeProto>,
}

impl Splice {
    pub fn new(value: &str) -> Self {
        Self { prefix: format!("{value}/linewatch"), nodes: Vec::new() }
    }

    /// Adds a node with one output, and gives that output's name.
    pub fn node(&mut self, operator: &str, inputs: &[&str], attributes: &[(&str, Attribute<'_>)]) -> String {
        let name = format!("{}_{}", self.prefix, self.nodes.len());
        self.nodes.push(node(name.clone(), operator, inputs, std::slice::from_ref(&name), attributes));
        name
    }

    /// Adds a node that has the attributes of another.
    pub fn node_like(&mut self, operator: &str, inputs: &[&str], other: &NodeProto) -> String {
        self.node_with(operator, inputs, other.attribute.clone())
    }

    pub fn cast(&mut self, value: &str, to: DataType) -> String {
        self.node("Cast", &[value], &[("to", Attribute::Int(to.0.into()))])
    }

    /// Adds a constant of 32-bit floats or 64-bit integers.
    pub fn constant(&mut self, tensor: &Tensor) -> String {
        let element = if matches!(tensor.data, TensorData::Float(_)) { DataType::FLOAT } else { DataType::INT64 };
        let value = AttributeProto {
            name: Some("value".into()),
            r#type: Some(AttributeType::TENSOR),
            t: Some(encode("", tensor, element)),
            ..AttributeProto::default()
        };
        self.node_with("Constant", &[], vec![value])
    }

    pub fn float(&mut self, number: f32) -> String {
        self.constant(&Tensor::from_floats(&[], [number]))
    }

    pub fn int(&mut self, number: i64) -> String {
        self.constant(&Tensor::from_ints(&[], [number]))
    }

    pub fn ints(&mut self, list: &[i64]) -> String {
        self.constant(&Tensor::from_ints(&[list.len()], list))
    }

    /// Gives a new value the name by which the user's nodes read it.
    pub fn rename(&mut self, value: &str, name: &str) {
        rename(&mut self.nodes, value, name);
    }

    fn node_with(&mut self, operator: &str, inputs: &[&str], attributes: Vec<AttributeProto>) -> String {
        let name = self.node(operator, inputs, &[]);
        let last = self.nodes.len() - 1;
        self.nodes[last].attribute = attributes;
        name
    }
}

/// Changes a value's name wherever these nodes compute or read it.
pub(crate) fn rename(nodes: &mut [NodeProto], from: &str, to: &str) {
    let names = nodes.iter_mut().flat_map(|node| node.input.iter_mut().chain(&mut node.output));
    names.filter(|name| *name == from).for_each(|name| *name = to.into());
}
