//! A network with every shape known and every constant folded.
//!
//! The graph describes **one picture**: its input is `[1, 3, height, width]`. An engine runs a batch by giving each
//! picture its own copy of every computed value, so a batch-1 export runs at any batch size.

mod builder;
mod evaluate;
mod op;
mod spatial;
mod tensor;

pub use builder::GraphBuilder;
pub use evaluate::EvaluateError;
pub(crate) use evaluate::evaluate_op;
pub use op::*;
pub use tensor::{DataType, Tensor, TensorData};

/// An index into [`Graph::values`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub usize);

/// A tensor that the graph is given, holds or computes.
#[derive(Debug, Clone)]
pub struct Value {
    /// The name in the file.
    pub name: String,
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The kind of number.
    pub data_type: DataType,
    /// The contents, when they do not depend on the picture.
    pub constant: Option<Tensor>,
}

/// One operation. At least one of its inputs depends on the picture.
#[derive(Debug, Clone)]
pub struct Node {
    /// The name of the file's node that this came from.
    pub name: String,
    /// What it does.
    pub op: Op,
    /// What it reads.
    pub inputs: Vec<ValueId>,
    /// What it computes.
    pub outputs: Vec<ValueId>,
}

/// The network.
#[derive(Debug, Clone)]
pub struct Graph {
    /// Every tensor.
    pub values: Vec<Value>,
    /// The operations, each after those it reads from. All of them lead to an output.
    pub nodes: Vec<Node>,
    /// The picture.
    pub input: ValueId,
    /// The results.
    pub outputs: Vec<ValueId>,
}

impl std::ops::Index<ValueId> for Graph {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.0]
    }
}

impl Graph {
    /// The floating-point operations in the convolutions and matrix products of one picture.
    pub fn flops(&self) -> u64 {
        self.nodes
            .iter()
            .map(|node| {
                2 * node.op.products_per_output(|at| &self[node.inputs[at]].shape)
                    * self[node.outputs[0]].elements() as u64
            })
            .sum()
    }

    /// Whether any of its activations is rounded to 8 bits.
    pub fn is_quantised(&self) -> bool {
        self.nodes.iter().any(|node| match &node.op {
            Op::Unary(UnaryOp::Quantise { .. }) => true,
            Op::Foreign { op_type } => op_type.contains("Quantize"),
            _ => false,
        })
    }

    /// The node that computes a value.
    pub fn producer(&self, value: ValueId) -> Option<&Node> {
        self.nodes.iter().rfind(|node| node.outputs.contains(&value))
    }
}

impl Value {
    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

impl Op {
    /// The multiplications behind each output element of a convolution or matrix product, given each input's shape.
    pub(crate) fn products_per_output<'a>(&self, input_shape: impl Fn(usize) -> &'a [usize]) -> u64 {
        match self {
            Self::Conv { .. } => input_shape(1)[1..].iter().product::<usize>() as u64,
            Self::MatMul => input_shape(0).last().map_or(0, |&depth| depth as u64),
            _ => 0,
        }
    }
}
