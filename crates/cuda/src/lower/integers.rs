//! Finds the layers of a quantised graph that can multiply in INT8, and the maps that are best kept as bytes.
//!
//! Such a graph computes with floats that have been rounded to 256 levels. A layer whose input and weights both lie
//! on levels gives the same sums from the integers.

use linewatch_model::graph::{Op, PoolKind, UnaryOp, ValueId};

use super::Lowering;
use super::epilogue::Epilogue;
use crate::encoding::{Encoding, Levels};

/// How far from a whole number of steps a weight may lie. FP32's own rounding is a hundred times less.
const TOLERANCE: f32 = 2e-3;

/// The operands of an INT8 layer.
#[derive(Debug, Clone)]
pub struct Integers {
    pub input: Levels,
    /// Each output channel's weights are whole multiples of its step.
    pub steps: Vec<f32>,
}

/// A step of which all these weights are multiples, from -128 to 127 times.
fn common_step(weights: &[f32]) -> Option<f32> {
    let largest = weights.iter().fold(0.0, |largest: f32, weight| largest.max(weight.abs()));
    if largest == 0.0 {
        return Some(1.0);
    }
    let is_multiple = |steps: f32| (steps - steps.round()).abs() < TOLERANCE && steps < 127.5;
    (1..=128_u8)
        .rev()
        .map(|most| largest / f32::from(most))
        .find(|step| weights.iter().all(|weight| is_multiple(weight / step)))
}

impl<'g> Lowering<'g> {
    /// Fills `self.levels`, `self.integers` and `self.wanted_as_bytes`.
    pub(super) fn find_integers(&mut self) {
        let nodes = &self.scope.graph.nodes;
        for node in nodes {
            let mut inherited =
                self.levels_come_from(node.outputs[0]).iter().map(|input| self.levels.get(input).copied());
            let levels = match node.op {
                Op::Unary(UnaryOp::Quantise { scale, zero }) => Some(Levels { scale, zero }),
                _ => inherited.next().flatten().filter(|&first| inherited.all(|other| other == Some(first))),
            };
            self.levels.extend(levels.map(|levels| (node.outputs[0], levels)));
        }
        let operands = |epilogue: &Epilogue<'g>| {
            let input = *self.levels.get(&epilogue.input()).filter(|_| !self.is_depthwise(epilogue))?;
            let steps =
                self.weights_by_channel(epilogue).iter().map(|weights| common_step(weights)).collect::<Option<_>>()?;
            Some((epilogue.result, Integers { input, steps }))
        };
        self.integers = self.epilogues.values().filter_map(operands).collect();
        self.wanted_as_bytes = self.integers.keys().map(|result| self.epilogues[result].input()).collect();
        for output in nodes.iter().rev().map(|node| node.outputs[0]) {
            if self.wanted_as_bytes.contains(&output) {
                self.wanted_as_bytes.extend(self.levels_come_from(output));
                self.wanted_as_bytes.extend(self.before_needless_rounding(output));
            }
        }
    }

    /// The values whose numbers `value` only moves about or chooses among.
    fn levels_come_from(&self, value: ValueId) -> &'g [ValueId] {
        let Some(node) = self.scope.producers.get(&value) else { return &[] };
        match node.op {
            Op::Reshape | Op::Transpose { .. } | Op::Slice { .. } | Op::Concat { .. } => &node.inputs,
            Op::Resize { linear: false, .. } | Op::Pool { kind: PoolKind::Max, .. } => &node.inputs,
            _ => &[],
        }
    }

    /// The input of the rounding that gives `value`, if that already lies on the same levels.
    pub(super) fn before_needless_rounding(&self, value: ValueId) -> Option<ValueId> {
        let node =
            self.scope.producers.get(&value).filter(|node| matches!(node.op, Op::Unary(UnaryOp::Quantise { .. })))?;
        (self.levels.get(&node.inputs[0])? == self.levels.get(&value)?).then_some(node.inputs[0])
    }

    pub(super) fn input_encoding(&self, epilogue: &Epilogue<'g>) -> Encoding {
        self.integers.get(&epilogue.result).map_or(Encoding::Half, |integers| Encoding::Byte(integers.input))
    }

    pub(super) fn result_encoding(&self, epilogue: &Epilogue<'g>) -> Encoding {
        epilogue
            .levels
            .filter(|_| self.wanted_as_bytes.contains(&epilogue.result))
            .map_or(Encoding::Half, Encoding::Byte)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_step_of_quantised_weights_is_found_and_other_weights_have_none() {
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..200 {
            let step = 10_f32.powf(-6.0 * rng.f32());
            let limit = rng.i32(1..=127);
            let weights: Vec<_> = (0..50).map(|_| rng.i32(-limit - 1..=limit) as f32 * step).collect();
            let found = common_step(&weights).unwrap();
            assert!(
                weights
                    .iter()
                    .all(|weight| (f32::from((weight / found).round() as i8) * found - weight).abs() < step / 100.0)
            );
            assert_eq!(common_step(&(0..50).map(|_| rng.f32() - 0.5).collect::<Vec<_>>()), None);
        }
    }
}
