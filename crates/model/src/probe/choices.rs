//! The reference for an engine whose TopK picked other rows among near-ties.
//!
//! A decoder may pair each pick with weights of its rank, as RF-DETR's does. Two picks that swap places then give other
//! results altogether, though both are right. So the CPU repeats its run with the engine's picks, once it has seen that
//! they are as good as its own.

use linewatch_core::frame::Frame;

use crate::Attribute::Int;
use crate::Model;
use crate::cpu::preprocess;
use crate::graph::Tensor;
use crate::onnx::{self, Splice, display_name};
use crate::runtime::Runtime;

/// How far a pick's score may lie from the one of its rank: these shares of the scores' spread and of their size.
const OF_SPREAD: f32 = 0.05;
const OF_SIZE: f32 = 0.01;

/// What one TopK node picked.
#[derive(Debug, Clone, PartialEq)]
pub struct Choice {
    /// The node's name.
    pub node: String,
    /// Its second output.
    pub indices: Tensor,
}

/// The model's outputs if its TopK nodes pick as they are told, or why those picks cannot be right.
pub(super) fn outputs_with(model: &Model, frame: &Frame<'_>, choices: &[Choice]) -> Result<Vec<Tensor>, String> {
    let mut file = onnx::parse(model.onnx()).map_err(|error| error.to_string())?;
    let graph = file.graph.get_or_insert_default();
    for mut node in std::mem::take(&mut graph.node) {
        let is_told = |choice: &&Choice| node.op_type.as_deref() == Some("TopK") && choice.node == display_name(&node);
        let (Some(choice), [values, indices]) = (choices.iter().find(is_told), &node.output.clone()[..]) else {
            graph.node.push(node);
            continue;
        };
        let axis =
            node.attribute.iter().find(|it| it.name.as_deref() == Some("axis")).map_or(-1, |it| it.i.unwrap_or(0));
        let mut splice = Splice::new(&format!("{indices}/told"));
        let told = splice.constant(&Tensor::from_ints(&choice.indices.shape, choice.indices.to_ints()));
        let picked = splice.node("GatherElements", &[&node.input[0], &told], &[("axis", Int(axis))]);
        let same = splice.node("Identity", &[&picked], &[]);
        splice.rename(&told, indices);
        splice.rename(&same, values);
        node.output = ["values", "indices"].map(|role| format!("{indices}/linewatch_own_{role}")).into();
        graph.output.extend([&node.output[0], &picked].map(|name| onnx::tensor_info(name, None)));
        graph.node.push(node);
        graph.node.extend(splice.nodes);
    }

    let bytes = file.write_buf().map_err(|error| error.to_string())?;
    let input = preprocess(frame, &model.contract.input).map_err(|error| error.to_string())?;
    let results = Runtime::load(&bytes, &model.precomputed, false).and_then(|runtime| runtime.run(Some(&input)));
    let mut outputs: Vec<_> =
        results.map_err(|error| error.to_string())?.into_iter().map(|(tensor, _)| tensor).collect();
    let scores = outputs.split_off(model.graph.outputs.len());
    if scores.chunks(2).all(|pair| are_as_good(&pair[0].to_floats(), &pair[1].to_floats())) {
        Ok(outputs)
    } else {
        Err("the rows that it picks are not the CPU engine's best".into())
    }
}

fn are_as_good(best: &[f32], picked: &[f32]) -> bool {
    let finite = || best.iter().copied().filter(|score| score.is_finite());
    let high = finite().fold(f32::MIN, f32::max);
    let low = finite().fold(high, f32::min);
    let tolerance = OF_SPREAD * (high - low) + OF_SIZE * high.abs().max(low.abs());
    best.iter().zip(picked).all(|(best, picked)| best == picked || (best - picked).abs() <= tolerance)
}
