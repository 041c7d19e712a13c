//! Random graphs, in which operators meet in ways that no written case has.

use linewatch_model::graph::{BinaryOp, Graph, Op, PoolKind, ReduceKind, UnaryOp};

use super::net::{Net, V, graph, square};
use crate::lower::Precision::Half;
use crate::lower::lower;
use crate::plan::Plan;
use crate::program::{Buffer, BufferId};

const STEPS: usize = 14;

/// Every value that nothing reads is an output.
pub fn network(seed: u64) -> Graph {
    let rng = &mut fastrand::Rng::with_seed(seed);
    graph([[3, 8, 12, 20][rng.usize(..4)], 2 * rng.usize(1..5), 2 * rng.usize(1..5)], |net, x| {
        let mut values = vec![x];
        let mut read = Vec::new();
        for _ in 0..STEPS {
            let x = values[rng.usize(values.len().saturating_sub(3)..values.len())].clone();
            let same_map = |other: &&V| other.1[0] == x.1[0] && other.1[2..] == x.1[2..];
            let other = rng.choice(values.iter().filter(same_map).collect::<Vec<_>>()).unwrap().clone();
            values.push(step(net, rng, &x, &other));
            read.push(x.0);
        }
        values.retain(|value| !read.contains(&value.0));
        values
    })
}

/// `other` differs from `x` in its channels at most.
fn step(net: &mut Net, rng: &mut fastrand::Rng, x: &V, other: &V) -> V {
    let [maps, channels, height, width] = x.1[..] else { unreachable!("every step keeps four axes") };
    let axis = rng.usize(1..4);
    let size = [1, 3][rng.usize(..2)];
    match rng.usize(..16) {
        0 => net.conv_silu(x, rng.usize(1..30), size, rng.usize(1..3)),
        1 => net.conv(x, other.1[1], size, 1),
        2 => net.grouped(x, channels, square(3, 1), channels),
        3 => net.pool(x, [PoolKind::Max, PoolKind::Mean][rng.usize(..2)], square(3, 1)),
        4 | 5 if other.1 == x.1 => net.binary([BinaryOp::Add, BinaryOp::Max][rng.usize(..2)], x, other),
        4..=6 => net.concat(&[other, x], 1),
        7 | 8 => {
            let start = rng.usize(..x.1[axis].div_ceil(2));
            let step = [1, 1, 2][rng.usize(..3)];
            match rng.usize(..4) {
                0 => net.slice(x, axis, x.1[axis] - 1, -(step as isize), x.1[axis].div_ceil(step)),
                _ => net.slice(x, axis, start, step as isize, (x.1[axis] - start).div_ceil(step)),
            }
        }
        9 if height * width < 100 => net.resize(x, rng.usize(..3) == 0, [2 * height, 2 * width]),
        10 => net.transpose(x, &[[0, 2, 1, 3], [0, 3, 2, 1], [0, 1, 3, 2]][rng.usize(..3)]),
        11 if channels % 2 == 0 => net.reshape(x, &[2 * maps, channels / 2, height, width]),
        11 => net.reshape(x, &[1, maps * width, channels, height]),
        12 => {
            let weights = net.weights(&[width, rng.usize(1..20)], 1.0 / (width as f32).sqrt());
            net.matmul(x, &weights)
        }
        13 => {
            let mut shape = x.1.clone();
            shape[axis] = 1;
            let mean = net.op(Op::Reduce { kind: ReduceKind::Mean, axes: axis..axis + 1 }, &[x], &shape);
            let gate = net.unary(UnaryOp::Sigmoid, &mean);
            net.binary(BinaryOp::Mul, x, &gate)
        }
        14 => net.op(
            Op::Pad { before: vec![0, 1, 0, 2], value: 0.25 },
            &[x],
            &[maps, channels + 1, height + 1, width + 2],
        ),
        _ => {
            let bias = net.weights(&[channels, 1, 1], 0.5);
            net.binary(BinaryOp::Add, x, &bias)
        }
    }
}

#[test]
fn any_graph_is_lowered_and_reads_only_what_is_written() {
    for seed in 0..300 {
        let program = lower(&network(seed), Half).unwrap();
        let mut written = vec![program.input.stored.buffer];
        for step in &program.steps {
            let is_ready = |buffer: BufferId| {
                written.contains(&buffer) || matches!(program.buffers[buffer.0], Buffer::Constant(_))
            };
            assert!(step.reads().all(is_ready), "seed {seed}, {}", step.name);
            written.extend(step.writes());
        }
        assert!(Plan::new(&program).arena_bytes > 0);
    }
}
