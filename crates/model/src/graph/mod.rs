//! A network with every shape known and every constant folded.
//!
//! The graph describes **one picture**: its input is `[1, 3, height, width]`. An engine runs a batch by giving each
//! picture its own copy of every computed value, so a batch-1 export runs at any batch size.

mod op;
mod tensor;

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
