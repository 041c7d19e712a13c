//! Folds batch normalisation, frozen or not, into the convolution before it.

use std::collections::HashMap;

use crate::graph::{BinaryOp, Graph, GraphBuilder, Node, Op, Tensor, Value, ValueId};

/// Merges each product or sum of a convolution and one constant per channel into that convolution.
pub(super) fn scales_into_convolutions(graph: Graph) -> Graph {
    let mut readers = vec![0_usize; graph.values.len()];
    graph.nodes.iter().flat_map(|node| &node.inputs).chain(&graph.outputs).for_each(|value| readers[value.0] += 1);
    // Each merge may copy weights, and a file could chain or share them without end.
    let mut copies_left =
        4 * graph.values.iter().filter(|value| value.constant.is_some()).map(Value::elements).sum::<usize>();
    let mut builder = GraphBuilder { graph };
    let mut convolutions: HashMap<ValueId, Node> = HashMap::new();
    for index in 0..builder.graph.nodes.len() {
        let node = builder.graph.nodes[index].clone();
        let merged = node.inputs.iter().enumerate().find_map(|(side, input)| {
            let convolution = convolutions.get(input).filter(|_| readers[input.0] == 1)?;
            let left = copies_left.checked_sub(builder.graph[convolution.inputs[1]].elements())?;
            merge(&mut builder, convolution, &node, side).inspect(|_| copies_left = left)
        });
        let node = merged.unwrap_or(node);
        if matches!(node.op, Op::Conv { .. }) {
            convolutions.insert(node.outputs[0], node.clone());
        }
        builder.graph.nodes[index] = node;
    }
    let outputs = builder.graph.outputs.clone();
    builder.finish(&outputs)
}

fn merge(builder: &mut GraphBuilder, convolution: &Node, node: &Node, side: usize) -> Option<Node> {
    let Op::Binary(function @ (BinaryOp::Mul | BinaryOp::Add)) = node.op else { return None };
    let graph = &builder.graph;
    let weights = graph[convolution.inputs[1]].constant.clone()?;
    let channels = weights.shape[0];
    let operand = graph[node.inputs[1 - side]].constant.as_ref()?;
    let numbers = operand.to_floats();
    let is_per_channel =
        numbers.len() == 1 || (numbers.len() == channels && operand.shape.ends_with(&[channels, 1, 1]));
    if !is_per_channel || graph[node.outputs[0]].shape != graph[convolution.outputs[0]].shape {
        return None;
    }
    let number = |channel: usize| numbers[channel % numbers.len()];
    let old_bias = convolution.inputs.get(2).and_then(|&bias| graph[bias].constant.as_ref()).map(Tensor::to_floats);
    let bias = |channel: usize| {
        let old = old_bias.as_ref().map_or(0.0, |bias| bias[channel]);
        if function == BinaryOp::Mul { old * number(channel) } else { old + number(channel) }
    };
    let bias = builder.constant(Tensor::from_floats(&[channels], (0..channels).map(bias).collect::<Vec<_>>()));
    let mut inputs = vec![convolution.inputs[0], convolution.inputs[1], bias];
    if function == BinaryOp::Mul {
        let mut scaled = weights.to_floats().to_vec();
        for (channel, filter) in scaled.chunks_mut(weights.shape[1..].iter().product()).enumerate() {
            let factor = number(channel);
            filter.iter_mut().for_each(|weight| *weight *= factor);
        }
        inputs[1] = builder.constant(Tensor::from_floats(&weights.shape, scaled));
    }
    Some(Node { inputs, outputs: node.outputs.clone(), ..convolution.clone() })
}
