//! ONNX to the static graph.
//!
//! Nodes are taken in order. Each becomes a few plain operations, whose shapes are checked as they are emitted, and
//! an operation on constants is computed at once. Shape arithmetic therefore disappears without a pass of its own.

mod call;
mod cubic;
mod emit;
mod fold;
mod foreign;
mod index;
mod layout;
mod math;
mod quantised;
mod spatial;
#[cfg(test)]
mod tests;
mod transposed;

use std::collections::{HashMap, HashSet};

use call::Call;
use rten_onnx::onnx::{DataType, GraphProto, NodeProto, TensorProto};

use crate::LoadError;
use crate::graph::{Graph, GraphBuilder, Op, Tensor, Value, ValueId};
use crate::onnx::{self, Port, TensorError, display_name, is_standard};
use crate::runtime::Precomputed;

/// Operators whose output's shape depends on the picture. They begin a suppression tail.
const DATA_DEPENDENT: [&str; 5] = ["NonZero", "NonMaxSuppression", "EfficientNMS_TRT", "Compress", "Unique"];
/// Operators whose output has the type of their first input, and that run on bytes.
const TYPE_KEEPING: &str =
    "Concat Expand Flatten Gather MaxPool Pad Reshape Resize Slice Split Squeeze Tile Transpose Unsqueeze";
/// Elements that folding may create, beyond those it needs to rearrange the weights.
const FOLDING_BUDGET: usize = 1 << 25;

/// Why one node cannot be lowered.
enum LoweringError {
    /// It is wrong, or too large.
    Invalid(String),
    /// The plain operations do not cover it. This names the variant, if others are covered.
    Unsupported(&'static str),
}

impl From<String> for LoweringError {
    fn from(problem: String) -> Self {
        Self::Invalid(problem)
    }
}

impl From<&str> for LoweringError {
    fn from(problem: &str) -> Self {
        Self::Invalid(problem.into())
    }
}

impl From<TensorError> for LoweringError {
    fn from(error: TensorError) -> Self {
        Self::Invalid(error.to_string())
    }
}

type Lowered<T = ValueId> = Result<T, LoweringError>;

/// A network as a static graph.
pub(crate) struct LoweredNetwork {
    pub graph: Graph,
    /// The file's own suppression was cut off, and the output is the head that fed it.
    pub tail_removed: bool,
    /// What each of the file's names stands for.
    pub values: HashMap<String, NamedValue>,
    pub precomputed: Precomputed,
}

/// What is known of one of the file's values.
pub(crate) struct NamedValue {
    pub shape: Vec<usize>,
    /// It does not depend on the picture.
    pub is_constant: bool,
}

pub(crate) fn lower(
    source: &GraphProto,
    opset: i64,
    picture: &str,
    input_shape: &[usize],
) -> Result<LoweredNetwork, LoadError> {
    let builder = GraphBuilder::new(input_shape);
    let mut lowering = Lowering {
        names: HashMap::from([(picture.to_owned(), builder.input())]),
        builder,
        opset,
        producers: HashMap::new(),
        bytes: HashMap::new(),
        precomputed: Precomputed::default(),
        tail: HashSet::new(),
        tail_start: None,
        node_name: String::new(),
        folding_left: FOLDING_BUDGET,
    };
    lowering.builder.graph.values[0].name = picture.into();
    let mut names = lowering.run(source)?;
    let tail_removed = names.iter().any(|name| lowering.tail.contains(name));
    if tail_removed {
        // A segmentation export has its prototypes beside the rows that it suppresses.
        let is_map = |name: &&String| lowering.names.get(*name).is_some_and(|&value| lowering[value].shape.len() == 4);
        let prototypes = names.iter().find(is_map).filter(|_| names.len() == 2).cloned();
        names = [lowering.head_before_tail()?].into_iter().chain(prototypes).collect();
    }
    let outputs: Result<Vec<_>, _> = names.iter().map(|name| lowering.output(name)).collect();
    let describe = |value: &Value| NamedValue { shape: value.shape.clone(), is_constant: value.constant.is_some() };
    let values = lowering.names.iter().map(|(name, &value)| (name.clone(), describe(&lowering[value]))).collect();
    let graph = fold::scales_into_convolutions(lowering.builder.finish(&outputs?));
    Ok(LoweredNetwork { graph, tail_removed, values, precomputed: lowering.precomputed })
}

struct Lowering {
    builder: GraphBuilder,
    opset: i64,
    names: HashMap<String, ValueId>,
    /// The index of the node behind each computed value.
    producers: HashMap<ValueId, usize>,
    /// The values that are 8-bit integers, which quantised operators tell from wider ones.
    bytes: HashMap<ValueId, DataType>,
    precomputed: Precomputed,
    /// The names that have no static shape.
    tail: HashSet<String>,
    /// The first node without one.
    tail_start: Option<NodeProto>,
    node_name: String,
    folding_left: usize,
}

impl std::ops::Index<ValueId> for Lowering {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.builder.graph[id]
    }
}

impl Lowering {
    /// Lowers a graph or a branch, and gives the names of its outputs.
    fn run(&mut self, source: &GraphProto) -> Result<Vec<String>, LoadError> {
        for proto in &source.initializer {
            let name = proto.name.clone().unwrap_or_default();
            let value =
                self.stored(proto).map_err(|problem| LoadError::NotOnnx(format!("weights {name:?}: {problem}")))?;
            self.bind(&name, value);
        }
        let outputs: Vec<String> = source.output.iter().map(|output| Port::new(output).name).collect();
        for index in onnx::needed_nodes(source, &outputs)? {
            let node = &source.node[index];
            self.node(node).map_err(|error| match error {
                LoweringError::Invalid(problem) => node_error(node, problem),
                LoweringError::Unsupported(variant) => {
                    node_error(node, format!("no engine has this operator {variant}"))
                }
            })?;
        }
        Ok(outputs)
    }

    fn stored(&mut self, proto: &TensorProto) -> Result<ValueId, TensorError> {
        let value = self.builder.constant(onnx::tensor::decode(proto)?);
        self.folding_left += 3 * self[value].elements();
        if let Some(element @ (DataType::INT8 | DataType::UINT8)) = proto.data_type {
            self.bytes.insert(value, element);
        }
        Ok(value)
    }

    fn bind(&mut self, name: &str, value: ValueId) {
        if value != self.builder.input() {
            self.builder.graph.values[value.0].name = name.into();
        }
        self.names.insert(name.into(), value);
    }

    fn node(&mut self, node: &NodeProto) -> Lowered<()> {
        if node.input.iter().any(|name| self.tail.contains(name)) {
            self.tail.extend(node.output.iter().cloned());
            return Ok(());
        }
        let call = Call::new(node, &self.names)?;
        if DATA_DEPENDENT.contains(&call.operator) && !self.all_constant(&call.present_inputs()) {
            self.tail.extend(node.output.iter().cloned());
            self.tail_start.get_or_insert_with(|| node.clone());
            return Ok(());
        }
        self.node_name = display_name(node);
        let results = match self.supported(&call) {
            Err(LoweringError::Unsupported(variant)) => self.foreign(&call, variant),
            results => results,
        }?;
        if let Some(&element) = call.optional(0).and_then(|input| self.bytes.get(&input))
            && TYPE_KEEPING.split(' ').any(|operator| operator == call.operator)
        {
            self.bytes.extend(results.iter().take(node.output.len()).map(|&result| (result, element)));
        }
        for (index, name) in node.output.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            // An extra output, such as a dropout mask, is an error only for a node that reads it.
            if let Some(&value) = results.get(index) {
                self.bind(name, value);
            }
        }
        Ok(())
    }

    fn supported(&mut self, call: &Call) -> Lowered<Vec<ValueId>> {
        let result = match call.operator {
            _ if !is_standard(call.node.domain.as_deref()) => Err(LoweringError::Unsupported("")),
            "If" => return self.branch(call),
            "Split" => return self.split(call),
            "TopK" => return self.top_k(call),
            "Constant" => self.constant_node(call),
            "Conv" => self.convolution(call),
            "ConvTranspose" => self.transposed_convolution(call),
            "MaxPool" | "AveragePool" => self.pool(call),
            "Resize" | "Upsample" => self.resize(call),
            "GridSample" => self.grid_sample(call),
            "Gather" => self.gather(call.input(0)?, call.input(1)?, self.axis(call, 0)?),
            "GatherElements" => self.gather_elements(call),
            "GatherND" => self.gather_nd(call),
            "ScatterND" => self.scatter_nd(call),
            "Pad" => self.pad(call),
            "DequantizeLinear" => self.dequantise(call),
            _ => match self.layout(call) {
                Err(LoweringError::Unsupported("")) => self.math(call),
                result => result,
            },
        };
        Ok(vec![result?])
    }

    fn constant_node(&mut self, call: &Call) -> Lowered {
        let attribute = call.node.attribute.first().ok_or("it has no value")?;
        let tensor = match (attribute.name.as_deref(), &attribute.t) {
            (_, Some(proto)) => return Ok(self.stored(proto)?),
            (Some("value_int"), _) => Tensor::from_ints(&[], [attribute.i.unwrap_or(0)]),
            (Some("value_float"), _) => Tensor::from_floats(&[], [attribute.f.unwrap_or(0.0)]),
            (Some("value_ints"), _) => Tensor::from_ints(&[attribute.ints.len()], &attribute.ints[..]),
            (Some("value_floats"), _) => Tensor::from_floats(&[attribute.floats.len()], &attribute.floats[..]),
            _ => return Err("its value is not a dense tensor of numbers".into()),
        };
        Ok(self.builder.constant(tensor))
    }

    /// Exporters branch on shapes, which are known here, so one side is simply taken.
    fn branch(&mut self, call: &Call) -> Lowered<Vec<ValueId>> {
        let side = if self.scalar(call.input(0)?)? == 0.0 { "else_branch" } else { "then_branch" };
        let branch = call.attribute(side).and_then(|side| side.g.as_ref()).ok_or("a branch is missing")?;
        let names = self.run(branch).map_err(|error| error.to_string())?;
        names.iter().map(|name| self.names.get(name).copied().ok_or("a branch has no static result".into())).collect()
    }

    /// The raw YOLO head that feeds a suppression tail: four box numbers joined to the scores, or three levels of rows.
    /// The numbers of a shape may then be joined to the first kind.
    fn head_before_tail(&self) -> Result<String, LoadError> {
        let is_head = |node: &&crate::graph::Node| {
            let head = &self[node.outputs[0]];
            let first = &self[node.inputs[0]];
            let is_joined = node.op == Op::Concat { axis: 1 } && self.names.get(&head.name) == Some(&node.outputs[0]);
            is_joined
                && matches!(first.shape[..], [_, count, items] if items > 5 && (count == 4 || (count > items && count % 3 == 0)))
        };
        let nodes = &self.builder.graph.nodes;
        let with_shapes = |head: ValueId| {
            let extends = |node: &&crate::graph::Node| node.op == Op::Concat { axis: 1 } && node.inputs[0] == head;
            let whole = nodes.iter().rfind(extends).map(|node| node.outputs[0]);
            whole.filter(|whole| self.names.get(&self[*whole].name) == Some(whole)).unwrap_or(head)
        };
        let head = nodes.iter().rfind(is_head).map(|node| self[with_shapes(node.outputs[0])].name.clone());
        head.ok_or_else(|| {
            let problem =
                "its output's size depends on the picture, and no known head feeds it. Export the model without NMS";
            node_error(&self.tail_start.clone().unwrap_or_default(), problem.into())
        })
    }

    /// A value of its own that bears an output's name.
    fn output(&mut self, name: &str) -> Result<ValueId, LoadError> {
        let &value =
            self.names.get(name).ok_or_else(|| LoadError::damaged(format_args!("nothing computes {name:?}")))?;
        if self[value].constant.is_some() {
            return Err(LoadError::NotDetector(format!("the output {name:?} does not depend on the picture")));
        }
        if self[value].name == name {
            return Ok(value);
        }
        let copy = self.builder.node(Op::Reshape, &[value], &self[value].shape.clone());
        self.bind(name, copy);
        Ok(copy)
    }
}

fn node_error(node: &NodeProto, problem: String) -> LoadError {
    let operator = node.op_type.as_deref().unwrap_or_default().escape_debug().to_string();
    LoadError::Node { node: display_name(node), operator, problem: problem.trim_end().into() }
}
