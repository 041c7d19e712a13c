//! Graphs whose activations and weights lie on 256 levels.

use linewatch_model::graph::{BinaryOp, Op, PoolKind, UnaryOp};

use super::cases::Case;
use super::fusion::kernels;
use super::net::{Net, V, graph, slid, square};
use crate::lower::Precision::Half;
use crate::lower::lower;
use crate::program::Work;

/// From about -0.3 to 4.8, as suits the output of SiLU.
const SKEWED: UnaryOp = UnaryOp::Quantise { scale: 0.02, zero: -113 };
const EVEN: UnaryOp = UnaryOp::Quantise { scale: 0.0078125, zero: 0 };

pub fn all() -> Vec<Case> {
    vec![
        ("an INT8 block", graph([8, 10, 12], block)),
        ("INT8 around FP16 layers", graph([21, 6, 7], mixed)),
        ("an INT8 product", graph([2, 9, 44], product)),
    ]
}

fn integer_conv(net: &mut Net, x: &V, channels: usize, size: usize, stride: usize) -> V {
    let scale = 2.0 / ((x.1[1] * size * size) as f32).sqrt();
    let weights = net.stepped_weights(&[channels, x.1[1], size, size], 0, scale);
    let bias = net.weights(&[channels], 0.5);
    let window = square(size, stride);
    net.op(Op::Conv { window, groups: 1 }, &[x, &weights, &bias], &slid(x, channels, window))
}

fn rounded_silu(net: &mut Net, x: &V) -> V {
    let active = net.silu(x);
    net.unary(SKEWED, &active)
}

fn block(net: &mut Net, x: V) -> Vec<V> {
    let first = net.conv(&x, 48, 3, 1);
    let first = rounded_silu(net, &first);
    let half = net.slice(&first, 1, 24, 1, 24);
    let inner = integer_conv(net, &half, 24, 3, 1);
    let active = net.silu(&inner);
    let sum = net.binary(BinaryOp::Add, &half, &active);
    let sum = net.unary(SKEWED, &sum);
    let coarse = integer_conv(net, &sum, 19, 3, 2);
    let coarse = rounded_silu(net, &coarse);
    let fine = net.resize(&coarse, false, [10, 12]);
    let joined = net.concat(&[&fine, &first, &sum], 1);
    let joined = net.unary(SKEWED, &joined);
    vec![integer_conv(net, &joined, 20, 1, 1)]
}

fn mixed(net: &mut Net, x: V) -> Vec<V> {
    let input = net.unary(EVEN, &x);
    let first = integer_conv(net, &input, 21, 3, 1);
    let first = rounded_silu(net, &first);
    let pooled = net.pool(&first, PoolKind::Max, square(3, 1));
    let each = net.grouped(&first, 21, square(3, 1), 21);
    let each = net.binary(BinaryOp::Add, &each, &first);
    let each = rounded_silu(net, &each);
    let joined = net.concat(&[&first, &pooled, &each], 1);
    let both = net.binary(BinaryOp::Add, &first, &x);
    vec![integer_conv(net, &joined, 9, 3, 1), net.conv(&first, 8, 3, 1), net.conv(&both, 8, 3, 1)]
}

fn product(net: &mut Net, x: V) -> Vec<V> {
    let rows = net.unary(EVEN, &x);
    let weights = net.stepped_weights(&[44, 35], 1, 0.3);
    vec![net.matmul(&rows, &weights)]
}

#[test]
fn a_quantised_block_multiplies_in_int8_and_needs_no_copy_between_its_layers() {
    let (_, block) = &all()[0];
    assert_eq!(kernels(block), ["conv", "conv", "conv", "conv", "elementwise"]);
    let program = lower(block, Half).unwrap();
    let is_integer = program.steps.iter().map(|step| matches!(&step.work, Work::Conv(conv) if conv.shape.is_integer));
    assert_eq!(is_integer.collect::<Vec<_>>(), [false, true, true, true, false]);
}
