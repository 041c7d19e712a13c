//! Convolutions that share a kernel with their neighbours.

use linewatch_model::graph::{BinaryOp, UnaryOp, Window};

use super::cases::Case;
use super::fusion::{kernels, orin};
use super::net::{Net, V, graph, square};
use crate::lower::Precision::Half;
use crate::lower::lower;

pub fn all() -> Vec<Case> {
    vec![
        ("a stem of three layers", graph([3, 46, 54], stem)),
        ("a bottleneck of 16 channels", graph([32, 9, 21], |net, x| bottleneck(net, x, 16))),
        ("a bottleneck of 32 channels", graph([64, 13, 10], |net, x| bottleneck(net, x, 32))),
        ("a depthwise lead with its input as the residual", graph([48, 11, 14], separable)),
        ("a strided depthwise lead and a tail", graph([32, 21, 18], strided_separable)),
        ("a tail with odd channels and a residual", graph([21, 11, 13], odd_tail)),
        ("a lead of several sources", graph([8, 4, 6], lead_of_several_sources)),
    ]
}

fn stem(net: &mut Net, x: V) -> Vec<V> {
    let first = net.conv_silu(&x, 16, 3, 2);
    let second = net.conv_silu(&first, 32, 3, 2);
    vec![net.conv_silu(&second, 32, 1, 1)]
}

fn bottleneck(net: &mut Net, x: V, channels: usize) -> Vec<V> {
    let half = net.slice(&x, 1, channels, 1, channels);
    let inner = net.conv_silu(&half, channels, 3, 1);
    let outer = net.conv_silu(&inner, channels, 3, 1);
    vec![net.binary(BinaryOp::Add, &half, &outer)]
}

fn separable(net: &mut Net, x: V) -> Vec<V> {
    let spread = net.grouped(&x, 48, square(3, 1), 48);
    let active = net.silu(&spread);
    let mixed = net.conv_silu(&active, 48, 1, 1);
    vec![net.binary(BinaryOp::Add, &mixed, &x)]
}

fn strided_separable(net: &mut Net, x: V) -> Vec<V> {
    let spread = net.grouped(&x, 32, square(3, 2), 32);
    let mixed = net.conv_silu(&spread, 48, 1, 1);
    vec![net.conv(&mixed, 10, 1, 1)]
}

fn odd_tail(net: &mut Net, x: V) -> Vec<V> {
    let wide = net.conv_silu(&x, 80, 3, 1);
    let narrow = net.conv(&wide, 21, 1, 1);
    vec![net.binary(BinaryOp::Add, &narrow, &x)]
}

fn lead_of_several_sources(net: &mut Net, x: V) -> Vec<V> {
    let coarse = net.conv(&x, 12, 3, 2);
    let fine = net.resize(&coarse, false, [4, 6]);
    let joined = net.concat(&[&fine, &x], 1);
    let mixed = net.conv(&joined, 16, 1, 1);
    let active = net.unary(UnaryOp::Sigmoid, &mixed);
    vec![net.grouped(&active, 20, Window { size: [2, 3], ..square(3, 1) }, 1)]
}

#[test]
fn a_chain_reads_its_input_once_and_writes_only_its_result() {
    let moved = [
        2 * (4 * 46 * 54 + 32 * 12 * 14),
        2 * 2 * 16 * 9 * 21,
        2 * 2 * 32 * 13 * 10,
        2 * 2 * 48 * 11 * 14,
        2 * (32 * 21 * 18 + 16 * 11 * 9),
    ];
    for ((name, graph), bytes) in all().into_iter().zip(moved) {
        assert_eq!(kernels(&graph), ["conv", "elementwise"], "{name}");
        let program = lower(&graph, Half).unwrap();
        assert_eq!(program.bytes_moved(&program.steps[0]), bytes, "{name}");
    }
}

#[test]
fn a_map_that_two_layers_read_is_stored() {
    let shared = graph([16, 20, 20], |net, x| {
        let first = net.conv_silu(&x, 16, 3, 1);
        vec![net.conv(&first, 16, 1, 1), net.conv(&first, 16, 3, 1)]
    });
    assert_eq!(kernels(&shared)[..3], ["conv"; 3]);
}

#[test]
fn a_1x1_layer_leads_only_a_convolution_without_a_stride() {
    let pair = |stride: usize| {
        graph([48, 20, 20], |net, x| {
            let first = net.conv_silu(&x, 32, 1, 1);
            vec![net.conv_silu(&first, 64, 3, stride)]
        })
    };
    assert_eq!(kernels(&pair(1)), ["conv", "elementwise"]);
    assert_eq!(kernels(&pair(2)), ["conv", "conv", "elementwise"]);
}

#[test]
fn every_chain_has_a_tile_that_fits_the_least_shared_memory() {
    let desktop = crate::Device { shared_per_sm: 100 * 1024, ..orin() };
    let mut rng = fastrand::Rng::with_seed(9);
    for _ in 0..150 {
        let chain = graph([rng.usize(1..70), rng.usize(30..90), rng.usize(30..90)], |net, x| {
            let first = net.conv(&x, 16 * rng.usize(1..3), [1, 3, 5, 7][rng.usize(..4)], rng.usize(1..3));
            let second = net.conv(&first, 8 * rng.usize(1..17), 3, rng.usize(1..3));
            vec![net.conv(&second, rng.usize(1..140), 1, 1)]
        });
        for layer in lower(&chain, Half).unwrap().steps.iter().filter_map(|step| step.work.tiled().ok()) {
            assert!(!layer.ranked_tiles(1, &desktop).is_empty(), "{layer}");
        }
    }
}
