//! Finds the maps that must share their levels, and the convolutions that read them.
//!
//! A map is rounded where it is computed, so that it can be stored as bytes. Concatenation, splitting, upsampling and
//! max pooling only move numbers about, and cost an engine nothing if all that they join has the same levels.

use std::collections::{BTreeSet, HashMap};

use rten_onnx::onnx::{DataType, GraphProto, NodeProto};

use crate::graph::{Graph, Op};
use crate::onnx::display_name;

/// A step of an INT8 tensor core takes 32 channels. Narrower layers are also the first, which suffer most.
pub const MIN_INPUT_CHANNELS: usize = 32;

/// A convolution of the file.
#[derive(Debug, Clone)]
pub struct Layer {
    pub name: String,
    pub input: String,
    pub output: String,
}

/// Maps with one set of levels. Either all of its layers multiply in INT8 or none does, so no map is held twice.
#[derive(Debug, Default)]
pub struct Group {
    /// Where its numbers are computed.
    pub sources: BTreeSet<String>,
    pub layers: Vec<Layer>,
    pub flops: u64,
    has_unsuited_layer: bool,
}

/// The groups whose layers can all be quantised. `lowered` is the static graph of `source`.
pub fn find(source: &GraphProto, lowered: &Graph) -> Vec<Group> {
    let producers: HashMap<&str, &NodeProto> =
        source.node.iter().flat_map(|node| node.output.iter().map(move |name| (name.as_str(), node))).collect();
    let is_fp32 = |name: &String| {
        source.initializer.iter().any(|at| at.name.as_ref() == Some(name) && at.data_type == Some(DataType::FLOAT))
    };
    let mut groups: Vec<Group> = Vec::new();
    for node in source.node.iter().filter(|node| node.op_type.as_deref() == Some("Conv")) {
        let name = display_name(node);
        let is_it = |other: &&crate::graph::Node| other.name == name && matches!(other.op, Op::Conv { .. });
        let (Some(convolution), [input, weights, ..]) = (lowered.nodes.iter().find(is_it), &node.input[..]) else {
            continue;
        };
        let filters = &lowered[convolution.inputs[1]].shape;
        // A depthwise layer uses no tensor core, and reads bytes as well as it does FP16.
        if filters[1] == 1 {
            continue;
        }
        let mut group = Group {
            sources: sources_of(input, &producers),
            layers: vec![Layer { name, input: input.clone(), output: node.output[0].clone() }],
            flops: 2 * (filters[1..].iter().product::<usize>() * lowered[convolution.outputs[0]].elements()) as u64,
            has_unsuited_layer: lowered[convolution.inputs[0]].shape[1] < MIN_INPUT_CHANNELS || !is_fp32(weights),
        };
        let own = group.sources.clone();
        for other in groups.extract_if(.., |other| !other.sources.is_disjoint(&own)) {
            group.sources.extend(other.sources);
            group.layers.extend(other.layers);
            group.flops += other.flops;
            group.has_unsuited_layer |= other.has_unsuited_layer;
        }
        groups.push(group);
    }
    groups.retain(|group| !group.has_unsuited_layer);
    groups
}

/// The computed values whose numbers reach `value` unchanged.
fn sources_of(value: &str, producers: &HashMap<&str, &NodeProto>) -> BTreeSet<String> {
    let mut sources = BTreeSet::new();
    let mut seen = BTreeSet::new();
    let mut unvisited = vec![value];
    while let Some(value) = unvisited.pop() {
        let moved = producers.get(value).map_or(&[][..], |node| moved_inputs(node));
        if moved.is_empty() {
            sources.insert(value.to_owned());
        }
        unvisited.extend(moved.iter().map(String::as_str).filter(|input| seen.insert(*input)));
    }
    sources
}

fn moved_inputs(node: &NodeProto) -> &[String] {
    let mode = node.attribute.iter().find(|attribute| attribute.name.as_deref() == Some("mode"));
    let is_nearest = mode.is_none_or(|mode| mode.s.as_deref() == Some("nearest"));
    match node.op_type.as_deref() {
        Some("Concat") => &node.input,
        Some("Split" | "Slice" | "MaxPool") => &node.input[..1],
        Some("Resize") if is_nearest => &node.input[..1],
        _ => &[],
    }
}
