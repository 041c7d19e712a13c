//! Graphs of awkward shapes that between them reach every kernel, operator and fusion.

use linewatch_model::graph::{BinaryOp, Graph, Op, PoolKind, ReduceKind, Tensor, UnaryOp, Window};

use super::net::{Net, V, graph, square};

pub type Case = (&'static str, Graph);

pub fn all() -> Vec<Case> {
    [tiled(), windows(), lazy_operators(), rows(), super::transformers::layers()].into_iter().flatten().collect()
}

/// Those whose kernels have many tiles.
pub fn tiled() -> Vec<Case> {
    let groups = [convolutions(), super::chains::all(), super::quantised::all(), super::transformers::tiled()];
    groups.into_iter().flatten().collect()
}

fn convolutions() -> Vec<Case> {
    let skewed = Window { size: [2, 5], stride: [3, 1], dilation: [2, 2], pad: [1, 3] };
    let plain = |input, channels, size, stride| graph(input, |net, x| vec![net.conv_silu(&x, channels, size, stride)]);
    vec![
        ("first layer on pixel pairs", plain([3, 21, 38], 16, 3, 2)),
        ("first layer with an even kernel", plain([3, 18, 26], 24, 6, 2)),
        ("first layer of odd width", plain([3, 13, 17], 10, 7, 2)),
        ("pointwise", plain([136, 7, 11], 88, 1, 1)),
        ("pointwise with a stride", plain([24, 9, 7], 40, 1, 2)),
        ("3x3", plain([64, 11, 20], 80, 3, 1)),
        ("3x3 with a stride and odd channels", plain([21, 15, 13], 35, 3, 2)),
        ("a single pixel", plain([48, 1, 1], 3, 3, 1)),
        ("dilated groups", graph([12, 14, 9], |net, x| vec![net.grouped(&x, 18, skewed, 3)])),
        ("split, residual, upsampling and concatenation", graph([16, 6, 10], neck)),
    ]
}

pub fn neck(net: &mut Net, x: V) -> Vec<V> {
    let wide = net.conv_silu(&x, 45, 1, 1);
    let kept = net.slice(&wide, 1, 3, 1, 18);
    let passed = net.slice(&wide, 1, 24, 1, 21);
    let inner = net.conv_silu(&passed, 21, 3, 1);
    let sum = net.binary(BinaryOp::Add, &passed, &inner);
    let coarse = net.conv_silu(&sum, 16, 3, 2);
    let fine = net.resize(&coarse, false, [6, 10]);
    let joined = net.concat(&[&fine, &kept, &passed, &sum], 1);
    vec![net.conv_silu(&joined, 20, 3, 1), net.conv_silu(&joined, 12, 3, 1), net.conv(&joined, 32, 1, 1)]
}

pub fn pyramid(net: &mut Net, x: V) -> Vec<V> {
    let base = net.conv(&x, 20, 1, 1);
    let near = net.pool(&base, PoolKind::Max, square(5, 1));
    let far = net.pool(&near, PoolKind::Max, square(5, 1));
    let side = net.pool(&base, PoolKind::Max, square(7, 1));
    let joined = net.concat(&[&base, &near, &side, &far], 1);
    vec![net.conv(&joined, 8, 1, 1)]
}

fn windows() -> Vec<Case> {
    let depthwise = |net: &mut Net, x: V| {
        let first = net.grouped(&x, 21, square(3, 1), 21);
        let sum = net.binary(BinaryOp::Add, &first, &x);
        let active = net.unary(UnaryOp::Relu, &sum);
        vec![net.grouped(&active, 21, Window { dilation: [1, 2], ..square(7, 2) }, 21)]
    };
    let pools = |net: &mut Net, x: V| {
        [PoolKind::Max, PoolKind::Mean, PoolKind::MeanWithPadding].map(|kind| net.pool(&x, kind, square(3, 2))).to_vec()
    };
    vec![
        ("depthwise with a residual", graph([21, 9, 13], depthwise)),
        ("depthwise on a large map", graph([40, 58, 59], |net, x| vec![net.grouped(&x, 40, square(3, 1), 40)])),
        ("pools", graph([13, 8, 11], pools)),
        ("pool pyramid", graph([8, 11, 14], pyramid)),
        (
            "a pool pyramid of paired octets",
            graph([32, 8, 5], |net, x| vec![net.pool(&x, PoolKind::Max, square(13, 1))]),
        ),
        ("a sum that is read again after its SiLU", graph([16, 5, 6], sum_read_after_silu)),
        ("several maps to an image", graph([30, 6, 7], several_maps)),
        ("an activation with a pole at zero", graph([16, 5, 6], pole_at_zero)),
    ]
}

/// As in networks that fold windows, heads or groups into the first axis.
fn several_maps(net: &mut Net, x: V) -> Vec<V> {
    let maps = net.reshape(&x, &[3, 10, 6, 7]);
    let spread = net.conv_silu(&maps, 12, 3, 1);
    let mixed = net.conv(&maps, 9, 1, 1);
    let each = net.grouped(&spread, 12, square(3, 2), 12);
    vec![each, net.pool(&mixed, PoolKind::Mean, square(3, 2)), net.pool(&spread, PoolKind::Max, square(3, 1))]
}

pub fn sum_read_after_silu(net: &mut Net, x: V) -> Vec<V> {
    let sum = net.conv(&x, 16, 3, 1);
    let active = net.silu(&sum);
    vec![net.binary(BinaryOp::Sub, &active, &sum)]
}

fn pole_at_zero(net: &mut Net, x: V) -> Vec<V> {
    let weights = net.weights(&[11, 16, 1, 1], 0.1);
    let bias = net.constant(Tensor::from_floats(&[11], [3.0; 11]));
    let positive = net.op(Op::Conv { window: square(1, 1), groups: 1 }, &[&x, &weights, &bias], &[1, 11, 5, 6]);
    let logarithm = net.unary(UnaryOp::Log, &positive);
    vec![net.conv(&logarithm, 8, 3, 1)]
}

/// The distribution-focal box head of the YOLO family, over two maps.
pub fn box_head(net: &mut Net, x: V) -> Vec<V> {
    let coarse = net.conv_silu(&x, 16, 3, 2);
    let levels = [x, coarse].map(|map| {
        let raw = net.conv(&map, 64 + 19, 1, 1);
        net.reshape(&raw, &[1, 83, map.1[2] * map.1[3]])
    });
    let all = net.concat(&[&levels[0], &levels[1]], 2);
    let rows = all.1[2];
    let bins = net.slice(&all, 1, 0, 1, 64);
    let classes = net.slice(&all, 1, 64, 1, 19);
    let sides = net.reshape(&bins, &[1, 4, 16, rows]);
    let turned = net.transpose(&sides, &[0, 2, 1, 3]);
    let shares = net.op(Op::Softmax { axis: 1 }, &[&turned], &turned.1);
    let distances = net.conv(&shares, 1, 1, 1);
    let flat = net.reshape(&distances, &[1, 4, rows]);
    let anchors = net.weights(&[1, 1, rows], 3.0);
    let boxes = net.binary(BinaryOp::Add, &flat, &anchors);
    let scores = net.unary(UnaryOp::Sigmoid, &classes);
    vec![net.concat(&[&boxes, &scores], 1)]
}

fn arithmetic(net: &mut Net, x: V) -> Vec<V> {
    use BinaryOp::*;
    use UnaryOp::*;
    let four = net.scalar(4.0);
    let other = net.weights(&[3, 1, 7], 2.0);
    let wide = net.binary(Mul, &x, &four);
    let positive = net.unary(Exp, &x);
    let any = [Abs, Ceil, Cos, Erf, Floor, Neg, Relu, Round, Sigmoid, Sign, Sin, Softplus, Tanh];
    let shaped =
        [Clip { min: -1.0, max: f32::INFINITY }, HardSigmoid { alpha: 0.2, beta: 0.5 }, LeakyRelu { alpha: 0.1 }];
    let mut parts: Vec<V> = any.into_iter().chain(shaped).map(|op| net.unary(op, &wide)).collect();
    parts.extend([Log, Sqrt].map(|op| net.unary(op, &positive)));
    parts.extend([Add, Sub, Mod, Pow, Min, Max].map(|op| net.binary(op, &positive, &other)));
    parts.push(net.binary(Div, &wide, &positive));
    let whole = net.op(Op::Cast, &[&wide], &x.1);
    let three = net.constant(Tensor::from_ints(&[], [3]));
    let integers = [Div, Mod, Equal, Less, LessOrEqual].map(|op| net.binary(op, &whole, &three));
    parts.extend(integers.iter().map(|integer| net.op(Op::Cast, &[integer], &x.1)));
    parts.push(net.op(Op::Where, &[&integers[1], &wide, &other], &x.1));
    parts.chunks(8).map(|some| net.concat(&some.iter().collect::<Vec<_>>(), 1)).collect()
}

fn views(net: &mut Net, x: V) -> Vec<V> {
    let backward = net.slice(&x, 3, 8, -3, 3);
    let padded = net.op(Op::Pad { before: vec![0, 1, 0, 2], value: 0.5 }, &[&backward], &[1, 12, 7, 6]);
    let shuffled = net.reshape(&padded, &[1, 3, 4, 42]);
    let turned = net.transpose(&shuffled, &[3, 0, 2, 1]);
    let regrouped = net.reshape(&turned, &[7, 1, 72]);
    let indices = net.constant(Tensor::from_ints(&[2, 2], [0, -1, 4, 4]));
    let grid = net.slice(&x, 1, 0, 1, 2);
    let grid = net.transpose(&grid, &[0, 2, 3, 1]);
    let reach = net.scalar(1.5);
    let grid = net.binary(BinaryOp::Mul, &grid, &reach);
    vec![
        net.op(Op::Repeat, &[&regrouped], &[2, 14, 3, 72]),
        net.op(Op::Gather { axis: 2 }, &[&x, &indices], &[1, 10, 2, 2, 9]),
        net.resize(&x, false, [11, 4]),
        net.resize(&x, true, [13, 7]),
        net.op(Op::GridSample { align_corners: false }, &[&x, &grid], &x.1),
        net.op(Op::GridSample { align_corners: true }, &[&x, &grid], &x.1),
    ]
}

fn space_to_depth(net: &mut Net, x: V) -> Vec<V> {
    let corners = [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(top, left)| {
        let lines = net.slice(&x, 2, top, 2, 7);
        net.slice(&lines, 3, left, 2, 9)
    });
    let stacked = net.concat(&corners.each_ref(), 1);
    vec![net.conv_silu(&stacked, 16, 3, 1)]
}

fn lazy_operators() -> Vec<Case> {
    vec![
        ("arithmetic", graph([3, 5, 7], arithmetic)),
        ("views and samplers", graph([10, 6, 9], views)),
        ("space to depth", graph([3, 14, 18], space_to_depth)),
        ("box head", graph([8, 36, 34], box_head)),
    ]
}

fn reductions(net: &mut Net, x: V) -> Vec<V> {
    use ReduceKind::*;
    let mut outputs = Vec::new();
    for kind in [Sum, Mean, Max, Min, ArgMax] {
        outputs.push(net.op(Op::Reduce { kind, axes: 1..2 }, &[&x], &[1, 1, 5, 6]));
        outputs.push(net.op(Op::Reduce { kind, axes: 3..4 }, &[&x], &[1, 45, 5, 1]));
    }
    let flat = net.reshape(&x, &[1, 1350]);
    outputs.push(net.op(Op::Reduce { kind: Mean, axes: 1..3 }, &[&x], &[1, 1, 1, 6]));
    outputs.extend([&x, &flat].map(|input| net.op(Op::Softmax { axis: 1 }, &[input], &input.1)));
    outputs
}

fn selection(net: &mut Net, x: V) -> Vec<V> {
    // FP16 input repeats many values, so ties are common.
    let flat = net.reshape(&x, &[1, 2, 2700]);
    let [best, positions] = net.top_k(&flat, 2, 300);
    let negated = net.unary(UnaryOp::Neg, &flat);
    let picked = net.op(Op::GatherElements { axis: 2 }, &[&negated, &positions], &best.1);
    let [sorted, order] = net.top_k(&x, 1, 6);
    vec![best, positions, picked, sorted, order]
}

fn attention(net: &mut Net, x: V) -> Vec<V> {
    let mixed = net.conv(&x, 2 * 44, 1, 1);
    let heads = net.reshape(&mixed, &[1, 2, 44, 143]);
    let [query, key, value] =
        [(0, 12), (12, 12), (24, 20)].map(|(start, length)| net.slice(&heads, 2, start, 1, length));
    let query = net.transpose(&query, &[0, 1, 3, 2]);
    let scores = net.matmul(&query, &key);
    let shares = net.op(Op::Softmax { axis: 3 }, &[&scores], &scores.1);
    let shares = net.transpose(&shares, &[0, 1, 3, 2]);
    let attended = net.matmul(&value, &shares);
    let tokens = net.transpose(&attended, &[0, 1, 3, 2]);
    let weights = net.weights(&[20, 37], 0.5);
    let bias = net.weights(&[37], 0.5);
    let few = net.weights(&[37, 1], 0.5);
    let product = net.matmul(&tokens, &weights);
    let biased = net.binary(BinaryOp::Add, &product, &bias);
    let hidden = net.unary(UnaryOp::Relu, &biased);
    vec![net.matmul(&hidden, &few), attended]
}

fn rows() -> Vec<Case> {
    vec![
        ("reductions and softmax", graph([45, 5, 6], reductions)),
        ("top-k and gather", graph([6, 30, 30], selection)),
        ("attention and linear layers", graph([16, 11, 13], attention)),
    ]
}
