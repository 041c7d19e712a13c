//! Finds layer normalisation among the plain operators that make it up, and lowers it to one kernel or into
//! the products that read it.

use linewatch_model::graph::{BinaryOp, Node, Op, ReduceKind, UnaryOp, ValueId};

use super::affine::Affine;
use super::{Lowering, Pattern, THREADS};
use crate::encoding::Encoding;
use crate::fuse::Emitter;
use crate::kernel::{Grid, Prelude, literal, template};
use crate::program::{Step, Word, Work};

/// Shorter rows are as well computed by their reader, and longer ones do not fit a warp's registers.
const LENGTHS: std::ops::RangeInclusive<usize> = 32..=2048;
/// A row is spread over enough lanes that each holds about this many octets.
const OCTETS_PER_LANE: usize = 3;

#[derive(Debug)]
pub struct Norm {
    pub input: ValueId,
    axis: usize,
    pub epsilon: f32,
    affine: Affine,
}

impl Norm {
    /// Makes one output's weights apply to the norm's input, but for its deviation. Gives what that adds to the bias.
    pub fn fold_into(&self, weights: &mut [f32]) -> f32 {
        let bias = weights.iter().zip(&self.affine.shifts).map(|(weight, shift)| weight * shift).sum();
        weights.iter_mut().zip(&self.affine.factors).for_each(|(weight, factor)| *weight *= factor);
        // Weights that add up to 0 give the same sum whatever the input's mean.
        let mean = weights.iter().sum::<f32>() / weights.len() as f32;
        weights.iter_mut().for_each(|weight| *weight -= mean);
        bias
    }
}

impl<'g> Lowering<'g> {
    /// Matches `(x - mean) / sqrt(variance + epsilon)` that ends in `division`, and any scale and bias after it.
    pub(super) fn find_norm(&self, division: &'g Node) -> Option<(Pattern, Vec<&'g Node>)> {
        let made_by = |value: ValueId, op: &Op| self.scope.lazy(value).filter(|node| node.op == *op);
        let (Op::Binary(BinaryOp::Div), &[centred, deviation]) = (&division.op, division.inputs.as_slice()) else {
            return None;
        };
        let root = made_by(deviation, &Op::Unary(UnaryOp::Sqrt))?;
        let sum = made_by(root.inputs[0], &Op::Binary(BinaryOp::Add))?;
        let (variance, epsilon) = [0, 1]
            .into_iter()
            .find_map(|side| Some((self.scope.lazy(sum.inputs[side])?, self.scalar(sum.inputs[1 - side])?)))?;
        let Op::Reduce { kind: ReduceKind::Mean, axes } = &variance.op else { return None };
        let square = self.scope.lazy(variance.inputs[0]).filter(|node| match node.op {
            Op::Binary(BinaryOp::Mul) => node.inputs[0] == node.inputs[1],
            Op::Binary(BinaryOp::Pow) => self.scalar(node.inputs[1]) == Some(2.0),
            _ => false,
        })?;

        let mut nodes = vec![root, sum, variance, square];
        let input = made_by(centred, &Op::Binary(BinaryOp::Sub))?.inputs[0];
        // Some networks subtract the mean twice over.
        for difference in [centred, square.inputs[0]] {
            let subtraction = made_by(difference, &Op::Binary(BinaryOp::Sub)).filter(|node| node.inputs[0] == input)?;
            let mean = made_by(subtraction.inputs[1], &variance.op).filter(|node| node.inputs[0] == input)?;
            nodes.extend([subtraction, mean]);
        }
        let shape = self.scope.shape(input);
        let axis = axes.start;
        let keeps_shape = [division, square].iter().all(|node| self.scope.shape(node.outputs[0]) == shape);
        if axes.len() != 1 || !LENGTHS.contains(&shape[axis]) || !keeps_shape {
            return None;
        }

        let mut affine = Affine::identity(shape[axis]);
        let mut last = division;
        while let Some(reader) = self.only_reader(last.outputs[0])
            && let Some(extended) = self.extend_affine(&affine, reader, last.outputs[0], axis)
        {
            affine = extended;
            nodes.push(last);
            last = reader;
        }
        nodes.push(last);
        Some((Pattern::Norm(Norm { input, axis, epsilon, affine }), nodes))
    }

    /// Whether only products with constant weights read the result, and can read the input where it lies.
    fn can_fold(&self, norm: &Norm, result: ValueId) -> bool {
        let is_product = |reader: &Node| {
            let own = self.epilogues.values().find(|epilogue| std::ptr::eq(epilogue.node, reader));
            own.is_some_and(|own| own.window().is_none() && own.axis == norm.axis)
        };
        self.readers(result).all(is_product)
            && !self.scope.graph.outputs.contains(&result)
            && self.scope.shape(result)[norm.axis].is_multiple_of(16)
            && self.in_place(norm.input, norm.axis, Encoding::Half).is_some()
    }

    pub(super) fn normalise(&mut self, norm: Norm, result: ValueId) {
        if self.can_fold(&norm, result) {
            self.folded_norms.insert(result, norm);
            return;
        }
        let Norm { input, axis, epsilon, affine } = norm;
        let length = self.scope.shape(input)[axis];
        let pitch = length.next_multiple_of(8);
        let rows = self.volume(input) / length;
        let lanes = (pitch / 8).div_ceil(OCTETS_PER_LANE).next_power_of_two().min(32);

        let mut emitter = Emitter::new(&self.scope, 2);
        let code = emitter.octet_loader(input, axis);
        let sources = emitter.into_sources();
        let mut table = affine.factors;
        table.resize(pitch, 0.0);
        table.extend(affine.shifts);
        table.resize(2 * pitch, 0.0);
        let output = self.allocate_map(result, axis, pitch, Encoding::Half);
        let mut words = self.words(&[output.buffer], &sources);
        words.insert(1, Word::start_of(self.program.add_floats(&table)));
        let kernel = Prelude::default()
            .ints(&[("ROWS", rows), ("LENGTH", length), ("LANES", lanes)])
            .text("EPSILON", literal(epsilon))
            .code(&code)
            .kernel(template!("layer_norm"), words.len(), THREADS, Grid::new(lanes * rows, THREADS), 0);
        self.program.steps.push(Step::new(self.name(result), Work::Fixed(kernel), words));
        self.record(result, axis, output);
    }
}
