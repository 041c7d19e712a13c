//! Adds the QuantizeLinear and DequantizeLinear nodes to a graph.

use std::collections::{HashMap, HashSet};

use rten_onnx::onnx::{DataType, GraphProto, NodeProto, TensorProto};

use super::groups::Group;
use crate::Attribute::Int;
use crate::LoadError;
use crate::graph::Tensor;
use crate::onnx::tensor::{decode, encode};
use crate::onnx::{Splice, names_read};

/// A byte from -128 to 127 stands for `(byte - zero) * scale`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Levels {
    scale: f32,
    zero: i8,
}

impl Levels {
    /// The finest that reach from `low`, which is not above 0, to `high`, which is not below it.
    pub fn covering([low, high]: [f32; 2], is_symmetric: bool) -> Option<Self> {
        let scale = if is_symmetric { high.max(-low) / 127.0 } else { (high - low) / 255.0 };
        let zero = if is_symmetric { 0 } else { (-128.0 - low / scale).round() as i8 };
        scale.is_normal().then_some(Self { scale, zero })
    }
}

/// Rounds each group's maps to its levels, and its layers' weights to 8 bits.
pub fn round(graph: &mut GraphProto, groups: &[(&Group, Levels)]) -> Result<(), LoadError> {
    let mut waiting: HashMap<&str, Levels> = HashMap::new();
    let mut layers = HashSet::new();
    for (group, levels) in groups {
        // Runtimes look for the rounding just before a layer, so there it is repeated after a concatenation.
        let inputs = group.layers.iter().map(|layer| &layer.input);
        waiting.extend(group.sources.iter().chain(inputs).map(|value| (value.as_str(), *levels)));
        layers.extend(group.layers.iter().map(|layer| &layer.output));
    }
    let mut rounded: HashMap<String, String> = HashMap::new();
    for mut node in std::mem::take(&mut graph.node) {
        for input in &mut node.input {
            if let Some(levels) = waiting.remove(input.as_str()) {
                rounded.insert(input.clone(), round_map(graph, input, levels));
            }
            if let Some(name) = rounded.get(input) {
                input.clone_from(name);
            }
        }
        if node.output.first().is_some_and(|output| layers.contains(output)) {
            node.input[1] = round_weights(graph, &node)?;
        }
        graph.node.push(node);
    }

    let read: HashSet<&str> = graph.node.iter().flat_map(names_read).collect();
    let is_unread = |tensor: &mut TensorProto| !read.contains(tensor.name.as_deref().unwrap_or_default());
    let replaced: HashSet<_> = graph.initializer.extract_if(.., is_unread).map(|tensor| tensor.name).collect();
    // Some exporters list weights among the inputs.
    graph.input.retain(|input| !replaced.contains(&input.name));
    Ok(())
}

fn round_map(graph: &mut GraphProto, value: &str, levels: Levels) -> String {
    let scale = store(graph, value, "scale", &Tensor::from_floats(&[], [levels.scale]), DataType::FLOAT);
    let zero = store(graph, value, "zero", &Tensor::from_ints(&[], [i64::from(levels.zero)]), DataType::INT8);
    let mut splice = Splice::new(&format!("{value}/int8"));
    let bytes = splice.node("QuantizeLinear", &[value, &scale, &zero], &[]);
    let result = splice.node("DequantizeLinear", &[&bytes, &scale, &zero], &[]);
    graph.node.extend(splice.nodes);
    result
}

/// Gives each filter a scale of its own.
fn round_weights(graph: &mut GraphProto, layer: &NodeProto) -> Result<String, LoadError> {
    let stored = graph.initializer.iter().find(|tensor| tensor.name.as_ref() == Some(&layer.input[1]));
    let weights =
        decode(stored.ok_or_else(|| LoadError::damaged("weights are missing"))?).map_err(LoadError::damaged)?;
    let filters = weights.shape[0];
    let floats = weights.to_floats();
    let mut scales = Vec::new();
    let mut steps = Vec::new();
    for filter in floats.chunks(floats.len() / filters) {
        let largest = filter.iter().fold(0.0, |largest: f32, weight| largest.max(weight.abs()));
        let scale = Some(largest / 127.0).filter(|scale| scale.is_normal()).unwrap_or(1.0);
        steps.extend(filter.iter().map(|weight| (weight / scale).round() as i64));
        scales.push(scale);
    }
    let owner = format!("{}/weights", layer.output[0]);
    let bytes = store(graph, &owner, "bytes", &Tensor::from_ints(&weights.shape, steps), DataType::INT8);
    let scale = store(graph, &owner, "scale", &Tensor::from_floats(&[filters], scales), DataType::FLOAT);
    let zero = store(graph, &owner, "zero", &Tensor::from_ints(&[filters], vec![0; filters]), DataType::INT8);
    let mut splice = Splice::new(&owner);
    let result = splice.node("DequantizeLinear", &[&bytes, &scale, &zero], &[("axis", Int(0))]);
    graph.node.extend(splice.nodes);
    Ok(result)
}

fn store(graph: &mut GraphProto, owner: &str, role: &str, tensor: &Tensor, element: DataType) -> String {
    let name = format!("{owner}/linewatch_{role}");
    graph.initializer.push(encode(&name, tensor, element));
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_reach_both_ends_of_any_range_to_within_half_a_step() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..1000 {
            let range = [-1.0, 1.0].map(|sign| sign * 10_f32.powf(8.0 * rng.f32() - 4.0));
            let Levels { scale, zero } = Levels::covering(range, rng.bool()).unwrap();
            let [lowest, highest] = [-128.0, 127.0].map(|byte| (byte - f32::from(zero)) * scale);
            assert!(lowest <= range[0] + 0.501 * scale && highest >= range[1] - 0.501 * scale, "{range:?}");
        }
        assert_eq!(Levels::covering([0.0, 0.0], false), None);
        assert_eq!(Levels::covering([0.0, f32::INFINITY], false), None);
    }
}
