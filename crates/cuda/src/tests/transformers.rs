//! Attention, layer norm and the layers around them, in the forms that exporters give them.

use linewatch_model::graph::{BinaryOp, Op, ReduceKind, Tensor, UnaryOp, Window};

use super::cases::Case;
use super::fusion::{epilogues, kernels};
use super::net::{Net, V, graph, square};

pub fn tiled() -> Vec<Case> {
    vec![
        ("attention over many keys", graph([24, 10, 15], |net, x| vec![self_attention(net, x, 1, 64)])),
        ("masked attention to other keys", graph([24, 7, 10], masked_attention)),
        ("the nearest of many rows", graph([24, 5, 7], nearest_rows)),
        ("patches, and a layer norm inside a product", graph([3, 30, 42], patches)),
    ]
}

pub fn layers() -> Vec<Case> {
    vec![
        ("an encoder layer", graph([48, 3, 11], encoder_layer)),
        ("a ConvNeXt block", graph([40, 5, 6], convnext_block)),
        ("a product of two computed matrices", graph([24, 5, 7], likenesses)),
        ("layer norm across odd channels", graph([37, 3, 5], |net, x| vec![layer_norm(net, &x, 1)])),
    ]
}

fn tokens(net: &mut Net, map: &V) -> V {
    let flat = net.reshape(map, &[1, map.1[1], map.1[2] * map.1[3]]);
    net.transpose(&flat, &[0, 2, 1])
}

fn layer_norm(net: &mut Net, x: &V, axis: usize) -> V {
    let mean = net.reduce(ReduceKind::Mean, x, axis);
    let centred = net.binary(BinaryOp::Sub, x, &mean);
    let squares = net.binary(BinaryOp::Mul, &centred, &centred);
    let variance = net.reduce(ReduceKind::Mean, &squares, axis);
    let raised = net.with_number(BinaryOp::Add, &variance, 1e-5);
    let deviation = net.unary(UnaryOp::Sqrt, &raised);
    let standard = net.binary(BinaryOp::Div, &centred, &deviation);
    let mut shape = vec![1; x.1.len() - axis];
    shape[0] = x.1[axis];
    let [factors, bias] = [1.5, 0.5].map(|scale| net.weights(&shape, scale));
    let scaled = net.binary(BinaryOp::Mul, &standard, &factors);
    net.binary(BinaryOp::Add, &scaled, &bias)
}

fn split_heads(net: &mut Net, x: &V, heads: usize, depth: usize, order: &[usize]) -> V {
    let rows = net.linear(x, heads * depth);
    let split = net.reshape(&rows, &[1, x.1[1], heads, depth]);
    net.transpose(&split, order)
}

fn self_attention(net: &mut Net, x: V, heads: usize, depth: usize) -> V {
    let x = if x.1.len() == 4 { tokens(net, &x) } else { x };
    let [queries, keys, values] =
        [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|order| split_heads(net, &x, heads, depth, &order));
    let [queries, keys] = [queries, keys].map(|side| net.with_number(BinaryOp::Mul, &side, 0.6));
    let scores = net.matmul(&queries, &keys);
    let shares = net.op(Op::Softmax { axis: 3 }, &[&scores], &scores.1);
    let attended = net.matmul(&shares, &values);
    let turned = net.transpose(&attended, &[0, 2, 1, 3]);
    net.reshape(&turned, &[1, x.1[1], heads * depth])
}

/// The first keys are masked as PyTorch masks them, and the last score so high that the earlier sums must shrink.
fn masked_attention(net: &mut Net, x: V) -> Vec<V> {
    let all = tokens(net, &x);
    let few = net.slice(&all, 1, 3, 1, 19);
    let queries = split_heads(net, &few, 3, 24, &[0, 2, 1, 3]);
    let keys = split_heads(net, &all, 1, 24, &[0, 2, 3, 1]);
    let values = split_heads(net, &all, 3, 8, &[0, 2, 1, 3]);
    let scores = net.matmul(&queries, &keys);
    let scores = net.with_number(BinaryOp::Div, &scores, 3.0);
    let bias = (0..19 * 70).map(|at| if at % 70 < 35 + at / 70 { f32::MIN } else { (at % 70) as f32 * 0.8 });
    let bias = net.constant(Tensor::from_floats(&[19, 70], bias.collect::<Vec<_>>()));
    let scores = net.binary(BinaryOp::Add, &scores, &bias);
    let [scores, values] = [scores, values].map(|matrices| net.reshape(&matrices, &matrices.1[1..]));
    let shares = net.op(Op::Softmax { axis: 2 }, &[&scores], &scores.1);
    vec![net.matmul(&shares, &values)]
}

fn likenesses(net: &mut Net, x: V) -> Vec<V> {
    let rows = tokens(net, &x);
    let [left, right] = [[0, 2, 1, 3], [0, 2, 3, 1]].map(|order| split_heads(net, &rows, 2, 20, &order));
    vec![net.matmul(&left, &right)]
}

fn nearest_rows(net: &mut Net, x: V) -> Vec<V> {
    let rows = tokens(net, &x);
    let [near, far] = [301, 75].map(|count| net.linear(&rows, count));
    let near = net.with_number(BinaryOp::Sub, &near, 2.0);
    let far = net.with_number(BinaryOp::Add, &far, 1.7);
    vec![net.reduce(ReduceKind::Max, &near, 2), net.reduce(ReduceKind::Min, &far, 2)]
}

/// With a GELU, and a scale for each channel after it.
fn perceptron(net: &mut Net, x: &V) -> V {
    let channels = x.1[x.1.len() - 1];
    let hidden = net.linear(x, 2 * channels);
    let inner = net.with_number(BinaryOp::Div, &hidden, std::f32::consts::SQRT_2);
    let curve = net.unary(UnaryOp::Erf, &inner);
    let raised = net.with_number(BinaryOp::Add, &curve, 1.0);
    let twice = net.binary(BinaryOp::Mul, &hidden, &raised);
    let active = net.with_number(BinaryOp::Mul, &twice, 0.5);
    let output = net.linear(&active, channels);
    let factors = net.weights(&[channels], 1.0);
    net.binary(BinaryOp::Mul, &output, &factors)
}

fn encoder_layer(net: &mut Net, x: V) -> Vec<V> {
    let x = tokens(net, &x);
    let normal = layer_norm(net, &x, 2);
    let attended = self_attention(net, normal, 3, 16);
    let projected = net.linear(&attended, 48);
    let x = net.binary(BinaryOp::Add, &x, &projected);
    let normal = layer_norm(net, &x, 2);
    let change = perceptron(net, &normal);
    vec![net.binary(BinaryOp::Add, &change, &x)]
}

fn convnext_block(net: &mut Net, x: V) -> Vec<V> {
    let spread = net.grouped(&x, 40, square(7, 1), 40);
    let last = net.transpose(&spread, &[0, 2, 3, 1]);
    let normal = layer_norm(net, &last, 3);
    let change = perceptron(net, &normal);
    let back = net.transpose(&change, &[0, 3, 1, 2]);
    vec![net.binary(BinaryOp::Add, &back, &x)]
}

/// The rows' mean is as large as their deviation, so the norm must really remove it.
fn patches(net: &mut Net, x: V) -> Vec<V> {
    let embedded = net.grouped(&x, 80, Window { pad: [0, 0], ..square(6, 6) }, 1);
    let raised = net.with_number(BinaryOp::Add, &embedded, 1.0);
    let rows = tokens(net, &raised);
    let normal = layer_norm(net, &rows, 2);
    vec![net.linear(&normal, 50)]
}

#[test]
fn an_encoder_layer_takes_five_launches_and_a_convnext_block_four() {
    let encoder = ["conv", "attention", "conv", "conv", "conv", "elementwise"];
    assert_eq!(kernels(&layers()[0].1), encoder);
    assert_eq!(kernels(&layers()[1].1), ["depthwise", "layer_norm", "conv", "conv", "elementwise"]);
    assert_eq!(kernels(&tiled()[3].1), ["conv", "conv", "elementwise"]);
}

#[test]
fn a_gelu_spelt_out_in_five_operators_becomes_one_function() {
    assert!(epilogues(&layers()[0].1).iter().any(|code| code.contains("gelu_from_half(x0)")));
}

#[test]
fn neither_masked_scores_nor_distances_to_a_memory_are_stored() {
    let masked = kernels(&tiled()[1].1);
    assert!(masked.contains(&"attention") && !masked.contains(&"matmul"), "{masked:?}");
    assert_eq!(kernels(&tiled()[2].1), ["elementwise", "conv", "elementwise", "conv"]);
}
