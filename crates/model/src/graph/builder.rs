//! Puts a graph together, node by node.

use super::{BinaryOp, DataType, Graph, Node, Op, ReduceKind, Tensor, Value, ValueId};

/// A graph under construction. It trusts the shapes that it is given.
#[derive(Debug, Clone)]
pub struct GraphBuilder {
    pub(crate) graph: Graph,
}

impl GraphBuilder {
    /// Starts with a floating-point input of this shape.
    pub fn new(input_shape: &[usize]) -> Self {
        let graph = Graph { values: Vec::new(), nodes: Vec::new(), input: ValueId(0), outputs: Vec::new() };
        let mut builder = Self { graph };
        builder.value(input_shape, DataType::Float, None);
        builder
    }

    /// The input.
    pub fn input(&self) -> ValueId {
        self.graph.input
    }

    /// Adds a constant.
    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.value(&tensor.shape.clone(), tensor.data_type(), Some(tensor))
    }

    /// Adds an operation with one output, whose type follows from it. [`Op::Cast`] gives the type its input lacks.
    pub fn node(&mut self, op: Op, inputs: &[ValueId], output_shape: &[usize]) -> ValueId {
        let output = self.value(output_shape, self.output_type(&op, inputs), None);
        self.push(op, inputs, &[output]);
        output
    }

    /// Adds an operation that gives values and their indices: [`Op::TopK`].
    pub fn node_pair(&mut self, op: Op, inputs: &[ValueId], output_shape: &[usize]) -> [ValueId; 2] {
        let outputs = [self.output_type(&op, inputs), DataType::Int].map(|kind| self.value(output_shape, kind, None));
        self.push(op, inputs, &outputs);
        outputs
    }

    /// Ends the graph, without the nodes and constants that lead to none of `outputs`.
    pub fn finish(self, outputs: &[ValueId]) -> Graph {
        let mut graph = Graph { outputs: outputs.to_vec(), ..self.graph };
        let mut needed = vec![false; graph.values.len()];
        outputs.iter().for_each(|output| needed[output.0] = true);
        graph.nodes.reverse();
        graph.nodes.retain(|node| {
            let is_live = node.outputs.iter().any(|output| needed[output.0]);
            node.inputs.iter().for_each(|input| needed[input.0] |= is_live);
            is_live
        });
        graph.nodes.reverse();
        for (value, _) in graph.values.iter_mut().zip(needed).filter(|(_, needed)| !needed) {
            value.constant = None;
        }
        graph
    }

    pub(crate) fn value(&mut self, shape: &[usize], data_type: DataType, constant: Option<Tensor>) -> ValueId {
        let id = self.graph.values.len();
        self.graph.values.push(Value { name: format!("value{id}"), shape: shape.to_vec(), data_type, constant });
        ValueId(id)
    }

    pub(crate) fn push(&mut self, op: Op, inputs: &[ValueId], outputs: &[ValueId]) {
        let name = format!("node{}", self.graph.nodes.len());
        self.graph.nodes.push(Node { name, op, inputs: inputs.to_vec(), outputs: outputs.to_vec() });
    }

    pub(crate) fn output_type(&self, op: &Op, inputs: &[ValueId]) -> DataType {
        let input_type = |index: usize| self.graph[inputs[index]].data_type;
        match op {
            Op::Binary(BinaryOp::Equal | BinaryOp::Less | BinaryOp::LessOrEqual)
            | Op::Reduce { kind: ReduceKind::ArgMax, .. } => DataType::Int,
            Op::Cast if input_type(0) == DataType::Int => DataType::Float,
            Op::Cast => DataType::Int,
            Op::Where => input_type(1),
            _ => input_type(0),
        }
    }
}
