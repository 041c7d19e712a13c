//! Writes an ONNX model, node by node.

use rten_onnx::onnx::{
    AttributeProto, AttributeType, DataType, GraphProto, ModelProto, NodeProto, OperatorSetIdProto,
    StringStringEntryProto,
};

use super::tensor::encode;
use super::tensor_info;
use crate::graph::{Tensor, TensorData};

/// The value of an attribute.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "the names are ONNX's")]
pub enum Attribute<'a> {
    Int(i64),
    Ints(&'a [i64]),
    Float(f32),
    Text(&'a str),
}

/// A model under construction. Values are known by their names.
pub struct OnnxWriter {
    graph: GraphProto,
    metadata: Vec<StringStringEntryProto>,
    opset: i64,
}

impl OnnxWriter {
    /// Starts with an input of floats, in whose shape 0 is a free axis.
    pub fn new(input: &str, shape: &[usize], opset: i64) -> Self {
        let graph = GraphProto { input: vec![tensor_info(input, Some(shape))], ..GraphProto::default() };
        Self { graph, metadata: Vec::new(), opset }
    }

    /// Makes the input one of unsigned bytes.
    pub fn take_bytes(&mut self) {
        if let Some(tensor) = self.graph.input[0].r#type.as_mut().and_then(|kind| kind.tensor_type.as_mut()) {
            tensor.elem_type = Some(DataType::UINT8);
        }
    }

    /// Adds a key of metadata.
    pub fn describe(&mut self, key: &str, value: &str) {
        self.metadata.push(StringStringEntryProto { key: Some(key.into()), value: Some(value.into()) });
    }

    /// Adds weights.
    pub fn constant(&mut self, tensor: &Tensor) -> String {
        let name = format!("constant{}", self.graph.initializer.len());
        let element = if matches!(tensor.data, TensorData::Float(_)) { DataType::FLOAT } else { DataType::INT64 };
        self.graph.initializer.push(encode(&name, tensor, element));
        name
    }

    /// Adds a list of integers.
    pub fn ints(&mut self, list: &[i64]) -> String {
        self.constant(&Tensor::from_ints(&[list.len()], list))
    }

    /// Adds a node with one output. An empty name leaves an optional input out.
    pub fn node(&mut self, operator: &str, inputs: &[&str], attributes: &[(&str, Attribute<'_>)]) -> String {
        let [output] = self.node_with_outputs(operator, inputs, attributes);
        output
    }

    /// Adds a node with any number of outputs.
    pub fn node_with_outputs<const COUNT: usize>(
        &mut self,
        operator: &str,
        inputs: &[&str],
        attributes: &[(&str, Attribute<'_>)],
    ) -> [String; COUNT] {
        let name = format!("{operator}_{}", self.graph.node.len());
        let outputs = std::array::from_fn(|index| format!("{name}:{index}"));
        self.graph.node.push(node(name, operator, inputs, &outputs, attributes));
        outputs
    }

    /// Makes a value an output.
    pub fn output(&mut self, value: &str, name: &str) {
        self.graph.node.push(node(format!("output_{name}"), "Identity", &[value], &[name.into()], &[]));
        self.graph.output.push(tensor_info(name, None));
    }

    /// The same with its shape stated, which ONNX's checker asks for.
    pub fn shaped_output(&mut self, value: &str, name: &str, shape: &[usize]) {
        self.output(value, name);
        self.graph.output.pop();
        self.graph.output.push(tensor_info(name, Some(shape)));
    }

    /// The file, with a name for its graph, which ONNX's checker asks for too.
    pub fn finish_named(self) -> Vec<u8> {
        // Our encoder has no such field, and protobuf merges messages. So the file starts with one that has only the
        // version (field 1), and a graph (7) with a name (2).
        [&b"\x08\x08\x3a\x06\x12\x04main"[..], &self.finish()].concat()
    }

    /// The file.
    pub fn finish(self) -> Vec<u8> {
        serialize(self.graph, self.opset, self.metadata)
    }
}

pub(crate) fn serialize(graph: GraphProto, opset: i64, metadata_props: Vec<StringStringEntryProto>) -> Vec<u8> {
    let opset_import = vec![OperatorSetIdProto { domain: Some(String::new()), version: Some(opset) }];
    let model =
        ModelProto { ir_version: Some(8), graph: Some(graph), opset_import, metadata_props, ..ModelProto::default() };
    model.write_buf().expect("writing to memory cannot fail")
}

pub(super) fn node(
    name: String,
    operator: &str,
    inputs: &[&str],
    outputs: &[String],
    attributes: &[(&str, Attribute<'_>)],
) -> NodeProto {
    NodeProto {
        domain: None,
        name: Some(name),
        op_type: Some(operator.into()),
        input: inputs.iter().map(|&input| input.into()).collect(),
        output: outputs.into(),
        attribute: attributes.iter().map(|&(name, value)| attribute(name, value)).collect(),
    }
}

pub(crate) fn attribute(name: &str, value: Attribute<'_>) -> AttributeProto {
    let typed = |kind| AttributeProto { name: Some(name.into()), r#type: Some(kind), ..AttributeProto::default() };
    match value {
        Attribute::Int(int) => AttributeProto { i: Some(int), ..typed(AttributeType::INT) },
        Attribute::Ints(ints) => AttributeProto { ints: ints.into(), ..typed(AttributeType::INTS) },
        Attribute::Float(float) => AttributeProto { f: Some(float), ..typed(AttributeType::FLOAT) },
        Attribute::Text(text) => AttributeProto { s: Some(text.into()), ..typed(AttributeType::STRING) },
    }
}
