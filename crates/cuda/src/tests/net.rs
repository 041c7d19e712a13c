//! Builds small graphs with random weights.

use half::f16;
use linewatch_model::graph::{
    AxisMap, BinaryOp, Graph, GraphBuilder, Op, PoolKind, ReduceKind, Tensor, UnaryOp, ValueId, Window,
};

/// A value and its shape.
#[derive(Clone)]
pub struct V(pub ValueId, pub Vec<usize>);

pub struct Net {
    builder: GraphBuilder,
    rng: fastrand::Rng,
}

/// Numbers in `-scale..scale` that FP16 holds exactly.
pub fn random(rng: &mut fastrand::Rng, shape: &[usize], scale: f32) -> Tensor {
    let numbers = (0..shape.iter().product()).map(|_| f16::from_f32((2.0 * rng.f32() - 1.0) * scale).to_f32());
    Tensor::from_floats(shape, numbers.collect::<Vec<_>>())
}

pub fn graph(input: [usize; 3], build: impl FnOnce(&mut Net, V) -> Vec<V>) -> Graph {
    let shape = vec![1, input[0], input[1], input[2]];
    let mut net = Net { builder: GraphBuilder::new(&shape), rng: fastrand::Rng::with_seed(7) };
    let input = V(net.builder.input(), shape);
    let outputs: Vec<_> = build(&mut net, input).iter().map(|value| value.0).collect();
    net.builder.finish(&outputs)
}

pub fn square(size: usize, stride: usize) -> Window {
    Window { size: [size; 2], stride: [stride; 2], dilation: [1; 2], pad: [(size - 1) / 2; 2] }
}

pub fn slid(x: &V, channels: usize, window: Window) -> Vec<usize> {
    let side = |axis: usize| {
        (x.1[2 + axis] + 2 * window.pad[axis] - (window.size[axis] - 1) * window.dilation[axis] - 1)
            / window.stride[axis]
            + 1
    };
    vec![x.1[0], channels, side(0), side(1)]
}

impl Net {
    pub fn op(&mut self, op: Op, inputs: &[&V], shape: &[usize]) -> V {
        let inputs: Vec<_> = inputs.iter().map(|value| value.0).collect();
        V(self.builder.node(op, &inputs, shape), shape.to_vec())
    }

    pub fn constant(&mut self, tensor: Tensor) -> V {
        let shape = tensor.shape.clone();
        V(self.builder.constant(tensor), shape)
    }

    pub fn weights(&mut self, shape: &[usize], scale: f32) -> V {
        let tensor = random(&mut self.rng, shape, scale);
        self.constant(tensor)
    }

    pub fn scalar(&mut self, value: f32) -> V {
        self.constant(Tensor::from_floats(&[], [value]))
    }

    pub fn grouped(&mut self, x: &V, channels: usize, window: Window, groups: usize) -> V {
        let depth = x.1[1] / groups * window.size[0] * window.size[1];
        let weights =
            self.weights(&[channels, x.1[1] / groups, window.size[0], window.size[1]], 2.5 / (depth as f32).sqrt());
        let bias = self.weights(&[channels], 0.5);
        self.op(Op::Conv { window, groups }, &[x, &weights, &bias], &slid(x, channels, window))
    }

    pub fn conv(&mut self, x: &V, channels: usize, size: usize, stride: usize) -> V {
        self.grouped(x, channels, square(size, stride), 1)
    }

    pub fn silu(&mut self, x: &V) -> V {
        let gate = self.unary(UnaryOp::Sigmoid, x);
        self.binary(BinaryOp::Mul, x, &gate)
    }

    pub fn conv_silu(&mut self, x: &V, channels: usize, size: usize, stride: usize) -> V {
        let sum = self.conv(x, channels, size, stride);
        self.silu(&sum)
    }

    pub fn pool(&mut self, x: &V, kind: PoolKind, window: Window) -> V {
        self.op(Op::Pool { kind, window }, &[x], &slid(x, x.1[1], window))
    }

    pub fn unary(&mut self, op: UnaryOp, x: &V) -> V {
        self.op(Op::Unary(op), &[x], &x.1)
    }

    /// `b` is broadcast to `a`.
    pub fn binary(&mut self, op: BinaryOp, a: &V, b: &V) -> V {
        self.op(Op::Binary(op), &[a, b], &a.1)
    }

    pub fn reshape(&mut self, x: &V, shape: &[usize]) -> V {
        self.op(Op::Reshape, &[x], shape)
    }

    pub fn transpose(&mut self, x: &V, order: &[usize]) -> V {
        self.op(Op::Transpose { order: order.to_vec() }, &[x], &order.iter().map(|&axis| x.1[axis]).collect::<Vec<_>>())
    }

    pub fn slice(&mut self, x: &V, axis: usize, start: usize, step: isize, length: usize) -> V {
        let mut starts = vec![0; x.1.len()];
        let mut steps = vec![1; x.1.len()];
        let mut shape = x.1.clone();
        starts[axis] = start;
        steps[axis] = step;
        shape[axis] = length;
        self.op(Op::Slice { starts, steps }, &[x], &shape)
    }

    pub fn concat(&mut self, parts: &[&V], axis: usize) -> V {
        let mut shape = parts[0].1.clone();
        shape[axis] = parts.iter().map(|part| part.1[axis]).sum();
        self.op(Op::Concat { axis }, parts, &shape)
    }

    pub fn resize(&mut self, x: &V, linear: bool, size: [usize; 2]) -> V {
        let source = [0, 1].map(|axis| {
            let scale = x.1[2 + axis] as f32 / size[axis] as f32;
            AxisMap { scale, offset: if linear { 0.5 * scale - 0.5 } else { 0.0 } }
        });
        self.op(Op::Resize { linear, source }, &[x], &[x.1[0], x.1[1], size[0], size[1]])
    }

    pub fn matmul(&mut self, a: &V, b: &V) -> V {
        let shape = [&a.1[..a.1.len() - 1], &b.1[b.1.len() - 1..]].concat();
        self.op(Op::MatMul, &[a, b], &shape)
    }

    pub fn linear(&mut self, x: &V, outputs: usize) -> V {
        let inputs = x.1[x.1.len() - 1];
        let weights = self.weights(&[inputs, outputs], 2.0 / (inputs as f32).sqrt());
        let bias = self.weights(&[outputs], 0.5);
        let product = self.matmul(x, &weights);
        self.binary(BinaryOp::Add, &product, &bias)
    }

    pub fn with_number(&mut self, op: BinaryOp, x: &V, number: f32) -> V {
        let number = self.scalar(number);
        self.binary(op, x, &number)
    }

    pub fn reduce(&mut self, kind: ReduceKind, x: &V, axis: usize) -> V {
        let mut shape = x.1.clone();
        shape[axis] = 1;
        self.op(Op::Reduce { kind, axes: axis..axis + 1 }, &[x], &shape)
    }

    /// Weights that are whole multiples of a step, which differs from one place along `axis` to the next.
    pub fn stepped_weights(&mut self, shape: &[usize], axis: usize, scale: f32) -> V {
        let inner: usize = shape[axis + 1..].iter().product();
        let step = |at: usize| scale / (127 + at / inner % shape[axis]) as f32;
        let numbers = (0..shape.iter().product()).map(|at| f32::from(self.rng.i8(-127..)) * step(at));
        let tensor = Tensor::from_floats(shape, numbers.collect::<Vec<_>>());
        self.constant(tensor)
    }

    pub fn top_k(&mut self, x: &V, axis: usize, k: usize) -> [V; 2] {
        let mut shape = x.1.clone();
        shape[axis] = k;
        self.builder.node_pair(Op::TopK { axis }, &[x.0], &shape).map(|id| V(id, shape.clone()))
    }
}
