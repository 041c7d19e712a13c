//! Rewrites the operators on which rten departs from ONNX into others on which it does not.
//!
//! Only rten sees the result. ONNX Runtime is given the file's own nodes, so the probe compares independent readings.

use std::collections::HashMap;

use rten_onnx::onnx::{AttributeProto, DataType, GraphProto, NodeProto, TensorProto};

use crate::Attribute::{Int, Ints};
use crate::graph::Tensor;
use crate::onnx::writer::attribute;
use crate::onnx::{Splice, is_standard};

/// An index beyond the end of any axis, which Slice clamps.
const FAR: i64 = 1 << 30;

/// An operator that rten would run, and get wrong, and that cannot be rewritten.
#[derive(Debug, thiserror::Error)]
#[error("it has no faithful {0}")]
pub(super) struct NoWorkaround(String);

/// What the CPU runtime would get wrong by itself, and is told instead. Nodes are known by their first output.
#[derive(Clone, Default)]
pub(crate) struct Precomputed {
    /// The matrices that multiply a cubic Resize's input from the left and from the right.
    pub cubic: HashMap<String, [Tensor; 2]>,
    /// The `pads` that `auto_pad = SAME_LOWER` comes to.
    pub pads: HashMap<String, [i64; 4]>,
}

/// Rewrites a graph and its branches, and tells whether anything changed.
pub(super) fn apply(graph: &mut GraphProto, precomputed: &Precomputed) -> Result<bool, NoWorkaround> {
    let mut is_changed = false;
    for mut node in std::mem::take(&mut graph.node) {
        for branch in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut()) {
            is_changed |= apply(branch, precomputed)?;
        }
        is_changed |= state_defaults(&mut node, graph);
        is_changed |= state_padding(&mut node, precomputed)?;
        match replacement(&node, &graph.initializer, precomputed)? {
            Some(nodes) => {
                graph.node.extend(nodes);
                is_changed = true;
            }
            None => graph.node.push(node),
        }
    }
    Ok(is_changed)
}

fn find<'a>(node: &'a NodeProto, name: &str) -> Option<&'a AttributeProto> {
    node.attribute.iter().find(|attribute| attribute.name.as_deref() == Some(name))
}

fn int(node: &NodeProto, name: &str, default: i64) -> i64 {
    find(node, name).map_or(default, |attribute| attribute.i.unwrap_or(0))
}

fn stored<'a>(weights: &'a [TensorProto], name: &str) -> Option<&'a TensorProto> {
    weights.iter().find(|tensor| tensor.name.as_deref() == Some(name))
}

fn stored_or_dequantised<'a>(graph: &'a GraphProto, name: &str) -> Option<&'a TensorProto> {
    stored(&graph.initializer, name).or_else(|| {
        let producer = graph.node.iter().find(|node| node.output.iter().any(|output| output == name))?;
        let bytes = producer.input.first().filter(|_| producer.op_type.as_deref() == Some("DequantizeLinear"))?;
        stored(&graph.initializer, bytes)
    })
}

/// States the optional attributes for which rten has no default, or another one.
fn state_defaults(node: &mut NodeProto, graph: &GraphProto) -> bool {
    let stated = node.attribute.len();
    match node.op_type.as_deref() {
        Some("Conv" | "ConvTranspose" | "ConvInteger") if find(node, "kernel_shape").is_none() => {
            let size = node.input.get(1).and_then(|name| stored_or_dequantised(graph, name)?.dims.get(2..));
            node.attribute.extend(size.map(|size| attribute("kernel_shape", Ints(size))));
        }
        Some("MaxPool" | "AveragePool") if find(node, "strides").is_none() => {
            let ones = find(node, "kernel_shape").map(|size| vec![1; size.ints.len()]);
            node.attribute.extend(ones.map(|ones| attribute("strides", Ints(&ones))));
        }
        Some("QuantizeLinear") if find(node, "axis").is_none() => node.attribute.push(attribute("axis", Int(1))),
        _ => {}
    }
    node.attribute.len() > stated
}

/// rten takes SAME_LOWER for SAME_UPPER.
fn state_padding(node: &mut NodeProto, precomputed: &Precomputed) -> Result<bool, NoWorkaround> {
    if find(node, "auto_pad").is_none_or(|mode| mode.s.as_deref() != Some("SAME_LOWER")) {
        return Ok(false);
    }
    let pads = node.output.first().and_then(|name| precomputed.pads.get(name));
    let pads = pads.ok_or_else(|| NoWorkaround("SAME_LOWER padding for this operator".into()))?;
    node.attribute.retain(|attribute| !matches!(attribute.name.as_deref(), Some("auto_pad" | "pads")));
    node.attribute.push(attribute("pads", Ints(pads)));
    Ok(true)
}

fn replacement(
    node: &NodeProto,
    weights: &[TensorProto],
    precomputed: &Precomputed,
) -> Result<Option<Vec<NodeProto>>, NoWorkaround> {
    let operator = node.op_type.as_deref().filter(|_| is_standard(node.domain.as_deref())).unwrap_or_default();
    let inputs: Vec<&str> = node.input.iter().map(String::as_str).collect();
    let Some(name) = node.output.first() else { return Ok(None) };
    let mut splice = Splice::new(&format!("{name}/workaround"));
    let results = match (operator, &inputs[..]) {
        // rten narrows 64-bit numbers, and suppresses boxes across classes and pictures.
        ("BitCast" | "NonMaxSuppression", _) => return Err(NoWorkaround(operator.into())),
        // rten would blend linearly.
        ("Resize", [x, ..]) if find(node, "mode").is_some_and(|mode| mode.s.as_deref() == Some("cubic")) => {
            let matrices =
                precomputed.cubic.get(name).ok_or_else(|| NoWorkaround("cubic Resize of this kind".into()))?;
            let [down, across] = matrices.each_ref().map(|matrix| splice.constant(matrix));
            let widened = splice.node("MatMul", &[x, &across], &[]);
            vec![splice.node("MatMul", &[&down, &widened], &[])]
        }
        ("ArgMax" | "ArgMin", [x]) if int(node, "select_last_index", 0) == 0 => {
            vec![first_among_equals(&mut splice, node, operator, x)]
        }
        // rten gives 0 the sign 1.
        ("Sign", [x]) => {
            let zeros = splice.node("Sub", &[x, x], &[]);
            let is_zero = splice.node("Equal", &[x, &zeros], &[]);
            let signs = splice.node("Sign", &[x], &[]);
            vec![splice.node("Where", &[&is_zero, &zeros, &signs], &[])]
        }
        // rten makes an integer of it, so 0.5 would be false and 5 would stay 5.
        ("Cast", [x]) if int(node, "to", 0) == i64::from(DataType::BOOL.0) => {
            let zero = splice.float(0.0);
            let floats = splice.cast(x, DataType::FLOAT);
            let is_zero = splice.node("Equal", &[&floats, &zero], &[]);
            vec![splice.node("Not", &[&is_zero], &[])]
        }
        // rten lacks these two.
        ("Dropout", [x] | [x, _]) if node.output.len() == 1 => vec![splice.node("Identity", &[x], &[])],
        ("Mish", [x]) => {
            let soft = splice.node("Softplus", &[x], &[]);
            let gate = splice.node("Tanh", &[&soft], &[]);
            vec![splice.node("Mul", &[x, &gate], &[])]
        }
        ("ConvInteger" | "MatMulInteger", [_, _, ..]) => vec![integer_product(&mut splice, node, weights)],
        ("QuantizeLinear", [x, scale, rest @ ..]) if int(node, "block_size", 0) == 0 => {
            let quotient = divide_along(&mut splice, x, scale, int(node, "axis", 1));
            let ones = splice.node("Equal", &[scale, scale], &[]);
            let ones = splice.cast(&ones, DataType::FLOAT);
            vec![splice.node_like(operator, &[&[quotient.as_str(), &ones], rest].concat(), node)]
        }
        ("DynamicQuantizeLinear", [x]) => quantise_dynamically(&mut splice, x).into(),
        _ => return Ok(None),
    };
    for (result, name) in results.iter().zip(&node.output).filter(|(_, name)| !name.is_empty()) {
        splice.rename(result, name);
    }
    Ok(Some(splice.nodes))
}

/// rten picks the last among equals, so it is given the axis backward.
fn first_among_equals(splice: &mut Splice, node: &NodeProto, operator: &str, x: &str) -> String {
    let axis = int(node, "axis", 0);
    let [back, end, axes] = [-1, -FAR, axis].map(|number| splice.ints(&[number]));
    let [axis, one] = [axis, 1].map(|number| splice.int(number));
    let reversed = splice.node("Slice", &[x, &back, &end, &axes, &back], &[]);
    let from_end = splice.node_like(operator, &[&reversed], node);
    let shape = splice.node("Shape", &[x], &[]);
    let length = splice.node("Gather", &[&shape, &axis], &[]);
    let last = splice.node("Sub", &[&length, &one], &[]);
    splice.node("Sub", &[&last, &from_end], &[])
}

/// The same product in floats. rten's own pads with the byte 0 rather than with the zero point, and what it makes of
/// large bytes depends on the processor.
fn integer_product(splice: &mut Splice, node: &NodeProto, weights: &[TensorProto]) -> String {
    let is_convolution = node.op_type.as_deref() == Some("ConvInteger");
    let [left, right] = [0, 1].map(|side| {
        let floats = splice.cast(&node.input[side], DataType::FLOAT);
        let Some(name) = node.input.get(side + 2).filter(|name| !name.is_empty()) else { return floats };
        let zero = splice.cast(name, DataType::FLOAT);
        if is_convolution && side == 1 {
            // There may be a zero point for each filter, and broadcasting starts at the last axis.
            let turned = splice.node("Transpose", &[&floats], &[]);
            let centred = splice.node("Sub", &[&turned, &zero], &[]);
            splice.node("Transpose", &[&centred], &[])
        } else if side == 0 && stored(weights, name).is_some_and(|zero| matches!(zero.dims[..], [rows] if rows > 1)) {
            let column = splice.ints(&[-1, 1]);
            let for_each_row = splice.node("Reshape", &[&zero, &column], &[]);
            splice.node("Sub", &[&floats, &for_each_row], &[])
        } else {
            splice.node("Sub", &[&floats, &zero], &[])
        }
    });
    let product = splice.node_like(if is_convolution { "Conv" } else { "MatMul" }, &[&left, &right], node);
    splice.cast(&product, DataType::INT32)
}

/// Divides by one scale, or by one for each index of an axis. rten's quantisation multiplies by the inverse, which
/// rounds some values to the other side.
fn divide_along(splice: &mut Splice, x: &str, scale: &str, axis: i64) -> String {
    let next = if axis == -1 { FAR } else { axis.saturating_add(1) };
    let [next, end, free] = [next, FAR, -1].map(|number| splice.ints(&[number]));
    let shape = splice.node("Shape", &[x], &[]);
    let later = splice.node("Slice", &[&shape, &next, &end], &[]);
    let ones = splice.node("Equal", &[&later, &later], &[]);
    let column = splice.node("Concat", &[&free, &ones], &[("axis", Int(0))]);
    let divisor = splice.node("Reshape", &[scale, &column], &[]);
    // Its Div does the same with a single divisor.
    let divisors = splice.node("Expand", &[&divisor, &shape], &[]);
    let quotient = splice.node("Div", &[x, &divisors], &[]);
    splice.node("Reshape", &[&quotient, &shape], &[])
}

/// The bytes, their scale and their zero point. rten's own gives a tensor of zeros the scale 0.
fn quantise_dynamically(splice: &mut Splice, x: &str) -> [String; 3] {
    let [zero, one, steps] = [0.0, 1.0, 255.0].map(|number| splice.float(number));
    let [low, high] = [("ReduceMin", "Min"), ("ReduceMax", "Max")].map(|(reduction, bound)| {
        let extreme = splice.node(reduction, &[x], &[("keepdims", Int(0))]);
        splice.node(bound, &[&extreme, &zero], &[])
    });
    let range = splice.node("Sub", &[&high, &low], &[]);
    let step = splice.node("Div", &[&range, &steps], &[]);
    let is_flat = splice.node("Equal", &[&range, &zero], &[]);
    let scale = splice.node("Where", &[&is_flat, &one, &step], &[]);
    let depth = splice.node("Neg", &[&low], &[]);
    let offset = splice.node("Div", &[&depth, &scale], &[]);
    let zero_point = splice.node("Round", &[&offset], &[]);
    let zero_point = splice.cast(&zero_point, DataType::UINT8);
    let quotient = divide_along(splice, x, &scale, -1);
    [splice.node("QuantizeLinear", &[&quotient, &one, &zero_point], &[]), scale, zero_point]
}
