//! The patch tokens of DINOv2 (Oquab and others, arXiv 2304.07193), from weights under Transformers' names.

use std::f32::consts::SQRT_2;

use super::WeightsError;
use super::layers::{Layers, NodeResult};
use crate::Attribute::*;

pub(super) const PATCH_SIDE: usize = 14;
pub(super) const CLASS_TOKEN: &str = "embeddings.cls_token";
const HEAD_DEPTH: i64 = 64;
const EPSILON: f32 = 1e-6;

/// The tokens after a half and after five sixths of the blocks. The last blocks tell more of what a thing is than of
/// how it looks.
pub(super) fn features(net: &mut Layers<'_>, picture: &str, grid: [usize; 2]) -> Result<[String; 2], WeightsError> {
    let width = net.weights.get(CLASS_TOKEN, 3)?.shape[2] as i64;
    let blocks = (0..).take_while(|block| net.weights.has(&format!("encoder.layer.{block}.norm1.weight"))).count();
    let mut tokens = embed(net, picture, grid, width)?;
    let mut after = |range: std::ops::Range<usize>| -> NodeResult {
        for index in range {
            tokens = block(net, &format!("encoder.layer.{index}"), &tokens, width)?;
        }
        let normalised = net.layer_norm("layernorm", &tokens, EPSILON)?;
        let [start, end, axis] = [1, 1 + (grid[0] * grid[1]) as i64, 1].map(|at| net.onnx.ints(&[at]));
        Ok(net.node("Slice", &[&normalised, &start, &end, &axis]))
    };
    Ok([after(0..blocks / 2)?, after(blocks / 2..(5 * blocks).div_ceil(6))?])
}

/// The class token, and then each patch with its position.
fn embed(net: &mut Layers<'_>, picture: &str, grid: [usize; 2], width: i64) -> NodeResult {
    let [columns, rows] = grid.map(|cells| cells as i64);
    let side = PATCH_SIDE as i64;
    // As a convolution, its window would be too large for a GPU's shared memory.
    let cut = net.reshape(picture, &[3, rows, side, columns, side]);
    let patches = net.transpose(&cut, &[1, 3, 0, 2, 4]);
    let patches = net.reshape(&patches, &[1, rows * columns, 3 * side * side]);
    let patches = net.flattened_linear("embeddings.patch_embeddings.projection", 4, &patches)?;

    let name = "embeddings.position_embeddings";
    let stored = net.weights.get(name, 3)?;
    let [class, positions] = [net.weights.get(CLASS_TOKEN, 3)?.to_floats(), stored.to_floats()];
    let learned_side = stored.shape[1].saturating_sub(1).isqrt();
    let learned = learned_side * learned_side;
    if learned == 0 || stored.shape != [1, 1 + learned, class.len()] {
        return Err(WeightsError::Missing(name.into()));
    }
    let shape = [1, class.len(), learned_side, learned_side];
    let map = net.floats(&shape, |at| positions[(1 + at % learned) * class.len() + at / learned]);
    let size = net.onnx.ints(&[1, width, rows, columns]);
    let map = net.onnx.node("Resize", &[&map, "", "", &size], &[("mode", Text("cubic"))]);
    let places = net.tokens(&map);
    let patches = net.node("Add", &[&patches, &places]);
    let class = net.floats(&[1, 1, class.len()], |at| class[at] + positions[at]);
    Ok(net.onnx.node("Concat", &[&class, &patches], &[("axis", Int(1))]))
}

fn block(net: &mut Layers<'_>, name: &str, tokens: &str, width: i64) -> NodeResult {
    let normalised = net.layer_norm(&format!("{name}.norm1"), tokens, EPSILON)?;
    let [queries, keys, values] =
        ["query", "key", "value"].map(|part| net.linear(&format!("{name}.attention.attention.{part}"), &normalised));
    let mixed = net.attention([&queries?, &keys?, &values?], [width / HEAD_DEPTH, HEAD_DEPTH]);
    let change = net.linear(&format!("{name}.attention.output.dense"), &mixed)?;
    let tokens = add_scaled(net, &format!("{name}.layer_scale1"), tokens, &change)?;

    let normalised = net.layer_norm(&format!("{name}.norm2"), &tokens, EPSILON)?;
    let wide = net.linear(&format!("{name}.mlp.fc1"), &normalised)?;
    let wide = gelu(net, &wide);
    let change = net.linear(&format!("{name}.mlp.fc2"), &wide)?;
    add_scaled(net, &format!("{name}.layer_scale2"), &tokens, &change)
}

fn add_scaled(net: &mut Layers<'_>, name: &str, tokens: &str, change: &str) -> NodeResult {
    let scale = net.stored(name, "lambda1", 1)?;
    let change = net.node("Mul", &[change, &scale]);
    Ok(net.node("Add", &[tokens, &change]))
}

/// Spelt out, since ONNX has the operator only from opset 20.
fn gelu(net: &mut Layers<'_>, input: &str) -> String {
    let [root_of_two, one, half] = [SQRT_2, 1.0, 0.5].map(|number| net.floats(&[], |_| number));
    let scaled = net.node("Div", &[input, &root_of_two]);
    let error = net.node("Erf", &[&scaled]);
    let gate = net.node("Add", &[&error, &one]);
    let gated = net.node("Mul", &[input, &gate]);
    net.node("Mul", &[&gated, &half])
}
