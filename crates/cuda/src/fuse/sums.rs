//! The generated functions of `kernels/plain_sum.cu`.

use linewatch_model::graph::{Node, Op, PoolKind, Window};

use super::element::broadcast;
use super::emitter::{Emitter, Guard};
use super::index::Index;
use crate::kernel::literal;

/// A window up to this size is written out, so that its tests for padding leave the loop.
const MAX_UNROLLED_TAPS: usize = 25;

impl Emitter<'_, '_> {
    /// `begin` and `take` for a convolution, a pool or a matrix product, and the number of rounds.
    pub fn plain_sum(&mut self, node: &Node) -> (String, usize) {
        let at = self.own_element(node);
        let first = match (&node.op, node.inputs.get(2)) {
            (Op::Conv { .. }, Some(&bias)) => self.element(bias, &at[1..2], &Guard::default()),
            (Op::Pool { kind: PoolKind::Max, .. }, _) => "-INFINITE".into(),
            _ => literal(0.0),
        };
        self.statement(&format!("return {first};"));
        let begin = self.finish("float begin(const Args& args, unsigned image, int item)");

        let rounds = match &node.op {
            Op::Conv { window, .. } => self.take_window(node, window, self.scope.shape(node.inputs[1])[1]),
            Op::Pool { window, .. } => self.take_window(node, window, 1),
            _ => self.take_product(node),
        };
        let take = "void take(const Args& args, unsigned image, int item, int round, float& total, float& taps)";
        (begin + &self.finish(take), rounds)
    }

    fn own_element(&mut self, node: &Node) -> Vec<Index> {
        let shape = self.scope.shape(node.outputs[0]);
        let item = self.atoms.given("item", shape.iter().product());
        self.atoms.unravel(&item, shape)
    }

    /// `depth` is the number of input channels that one output reads.
    fn take_window(&mut self, node: &Node, window: &Window, depth: usize) -> usize {
        let from = self.scope.shape(node.inputs[0]);
        let to = self.scope.shape(node.outputs[0]);
        let taps = window.size[0] * window.size[1];
        let unrolled = if taps <= MAX_UNROLLED_TAPS { taps } else { 1 };
        let rounds = depth * taps / unrolled;
        let at = self.own_element(node);
        let round = self.atoms.given("round", rounds);
        let group = self.atoms.div_mod(&at[1], to[1] / (from[1] / depth)).0;
        for step in 0..unrolled {
            let tap = self.atoms.unravel(&(&round * unrolled + step as i64), &[depth, window.size[0], window.size[1]]);
            let [y, x] = [0, 1].map(|axis| {
                &at[2 + axis] * window.stride[axis]
                    + &(&tap[1 + axis] * window.dilation[axis])
                    + -(window.pad[axis] as i64)
            });
            let inside =
                self.within(&y, from[2]).zip(self.within(&x, from[3])).map(|(rows, columns)| rows.and(&columns));
            if matches!(node.op, Op::Pool { kind: PoolKind::MeanWithPadding, .. }) {
                self.statement("taps += 1.0f;");
            }
            let Some(inside) = inside else { continue };
            let sample = self.element(node.inputs[0], &[at[0].clone(), &group * depth + &tap[0], y, x], &inside);
            let action = match node.op {
                Op::Pool { kind: PoolKind::Max, .. } => format!("total = fmaxf(total, {sample})"),
                Op::Pool { kind: PoolKind::Mean, .. } => format!("total += {sample}, taps += 1.0f"),
                Op::Pool { .. } => format!("total += {sample}"),
                _ => {
                    let weight = self.element(node.inputs[1], &[&at[1..2], &tap].concat(), &Guard::default());
                    format!("total += {sample} * {weight}")
                }
            };
            self.statement(&format!("if ({}) {action};", inside.text()));
        }
        rounds
    }

    fn take_product(&mut self, node: &Node) -> usize {
        let depth = self.scope.shape(node.inputs[0]).last().copied().unwrap_or(1);
        let at = self.own_element(node);
        let round = self.atoms.given("round", depth);
        let [left, right] = [0, 1].map(|side| {
            let operand = node.inputs[side];
            let mut moved = at.clone();
            moved[at.len() - 1 - side] = round.clone();
            self.element(operand, &broadcast(&moved, self.scope.shape(operand)), &Guard::default())
        });
        self.statement(&format!("total += {left} * {right};"));
        depth
    }
}
