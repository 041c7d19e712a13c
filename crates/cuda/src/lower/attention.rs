//! Finds attention, a softmax between two matrix products, and lowers it to one kernel.

use std::fmt::Write;

use linewatch_model::graph::{BinaryOp, Node, Op, ValueId};

use super::located::Located;
use super::{Lowering, Pattern};
use crate::attention::{Attention, MAX_DEPTH};
use crate::encoding::Encoding;
use crate::fuse::Emitter;
use crate::kernel::{Prelude, literal};
use crate::program::{Buffer, Step, Stored, Work, strides_in_order};

/// With fewer keys, a step of the tensor cores would be mostly padding.
const MIN_KEYS: usize = 16;
/// Exporters put only a few nodes between the first product and the softmax.
const MAX_BETWEEN: usize = 8;

/// The input of the softmax: `scale * product + factor * bias`.
#[derive(Debug, Clone)]
struct Scores {
    product: ValueId,
    operands: [ValueId; 2],
    scale: f32,
    bias: Option<Bias>,
}

#[derive(Debug, Clone, Copy)]
struct Bias {
    value: ValueId,
    /// The sum that it goes into, whose shape it is broadcast to.
    sum: ValueId,
    factor: f32,
}

#[derive(Debug)]
pub struct AttentionPattern {
    scores: Scores,
    values: ValueId,
    /// The second product is `values x shares'`, so its operand and result have their last two axes swapped.
    is_transposed: bool,
}

/// One of the kernel's operands: a matrix for each place along `leading`, with a row for each query or key.
struct Matrices<'g> {
    stored: Stored,
    shape: &'g [usize],
    row_axis: usize,
    leading: &'g [usize],
}

impl Matrices<'_> {
    fn row_octets(&self) -> usize {
        self.stored.strides[self.row_axis] / 8
    }

    /// The C++ expression of the octet at which a matrix starts.
    fn start(&self) -> String {
        let mut text = format!("(u64)image * {} + {}", self.stored.image_pitch / 8, self.stored.offset / 8);
        let mut inner = 1;
        for (size, axis) in self.leading.iter().rev().zip((0..self.shape.len() - 2).rev()) {
            if self.shape[axis] > 1 {
                let _ = write!(text, " + matrix / {inner} % {size} * {}", self.stored.strides[axis] / 8);
            }
            inner *= size;
        }
        text
    }
}

fn leading(shape: &[usize]) -> &[usize] {
    &shape[..shape.len() - 2]
}

impl<'g> Lowering<'g> {
    pub(super) fn find_attention(&self, softmax: &'g Node) -> Option<(Pattern, Vec<&'g Node>)> {
        let shape = self.scope.shape(softmax.outputs[0]);
        if shape.len() < 2 || softmax.op != (Op::Softmax { axis: shape.len() - 1 }) || shape[shape.len() - 1] < MIN_KEYS
        {
            return None;
        }
        let (scores, mut nodes) = self.find_scores(softmax.inputs[0], MAX_BETWEEN)?;
        nodes.push(softmax);
        let mut shares = softmax.outputs[0];
        let mut is_transposed = false;
        let product = loop {
            let reader = self.only_reader(shares)?;
            nodes.push(reader);
            match &reader.op {
                Op::MatMul => break reader,
                Op::Reshape if self.keeps_matrices(reader) => {}
                Op::Transpose { order } if leading(order).iter().copied().eq(0..order.len() - 2) => {
                    is_transposed ^= order[order.len() - 1] != order.len() - 1;
                }
                _ => return None,
            }
            shares = reader.outputs[0];
        };
        let own_side = usize::from(is_transposed);
        let values = product.inputs[1 - own_side];
        let result = self.scope.shape(product.outputs[0]);
        let matrices = |shape: &[usize]| leading(shape).iter().product::<usize>();
        let depths = [self.scope.shape(scores.operands[0]).last().copied()?, result[result.len() - 1 - own_side]];
        let fits = product.inputs[own_side] == shares
            && values != shares
            && matrices(result) == matrices(shape)
            && depths.iter().all(|&depth| depth <= MAX_DEPTH);
        fits.then_some((Pattern::Attention(AttentionPattern { scores, values, is_transposed }), nodes))
    }

    fn keeps_matrices(&self, reshape: &Node) -> bool {
        let [from, to] = [reshape.inputs[0], reshape.outputs[0]].map(|value| self.scope.shape(value));
        from.last_chunk::<2>().is_some_and(|sides| to.ends_with(sides))
    }

    fn find_scores(&self, value: ValueId, steps_left: usize) -> Option<(Scores, Vec<&'g Node>)> {
        let node = self.scope.lazy(value)?;
        let before = |input: ValueId| self.find_scores(input, steps_left.checked_sub(1)?);
        let (scores, mut nodes) = match (&node.op, self.scaling(node)) {
            (Op::MatMul, _) => {
                let operands = [node.inputs[0], node.inputs[1]];
                (Scores { product: value, operands, scale: 1.0, bias: None }, Vec::new())
            }
            (Op::Reshape, _) if self.keeps_matrices(node) => before(node.inputs[0])?,
            (_, Some((input, factor))) => {
                let (mut scores, nodes) = before(input)?;
                scores.scale *= factor;
                scores.bias.iter_mut().for_each(|bias| bias.factor *= factor);
                (scores, nodes)
            }
            (Op::Binary(BinaryOp::Add), _) if node.inputs[0] != node.inputs[1] => {
                [0, 1].into_iter().find_map(|side| {
                    let (mut scores, nodes) = before(node.inputs[side])?;
                    let bias = Bias { value: node.inputs[1 - side], sum: value, factor: 1.0 };
                    let is_whole = self.scope.shape(node.inputs[side]) == self.scope.shape(value);
                    (is_whole && scores.bias.replace(bias).is_none()).then_some((scores, nodes))
                })?
            }
            _ => return None,
        };
        self.only_reader(value)?;
        nodes.push(node);
        Some((scores, nodes))
    }

    /// `value` as FP16 in whole octets along `axis`: where it lies if that will do, and else as a copy.
    fn octet_rows(&mut self, value: ValueId, axis: usize, may_be_scaled: bool) -> Located {
        let shape = self.scope.shape(value);
        let will_do = |Located { stored, scale }: &Located| {
            let others = (0..shape.len()).filter(|&other| other != axis && shape[other] > 1);
            let mut sizes =
                others.map(|other| stored.strides[other]).chain([shape[axis], stored.offset, stored.image_pitch]);
            stored.strides[axis] == 1 && sizes.all(|size| size.is_multiple_of(8)) && (may_be_scaled || *scale == 1.0)
        };
        self.locate(value).filter(will_do).unwrap_or_else(|| {
            let segment = self.pack(value, axis, Encoding::Half);
            Located { stored: self.layout(value, axis, segment), scale: 1.0 }
        })
    }

    /// Memory for the result in which the heads of one query are neighbours, as the next layer wants them.
    fn allocate_attended(&mut self, result: ValueId, row_axis: usize, depth_axis: usize) -> Stored {
        let mut padded = self.scope.shape(result).to_vec();
        padded[depth_axis] = padded[depth_axis].next_multiple_of(8);
        let mut order: Vec<usize> = (0..padded.len() - 2).chain([depth_axis]).collect();
        order.insert(order.len().saturating_sub(2), row_axis);
        let image_pitch = padded.iter().product();
        let buffer = self.program.add_buffer(Buffer::Computed(2 * image_pitch));
        let strides = strides_in_order(&padded, order.into_iter());
        Stored { buffer, encoding: Encoding::Half, offset: 0, strides, image_pitch }
    }

    pub(super) fn attend(&mut self, pattern: AttentionPattern, result: ValueId) {
        let AttentionPattern { scores, values, is_transposed } = pattern;
        let [queries, keys] = scores.operands;
        // A value's axis of rows, and then that of depth.
        let axes = |value: ValueId, rows_are_last: bool| {
            let rank = self.scope.shape(value).len();
            if rows_are_last { [rank - 1, rank - 2] } else { [rank - 2, rank - 1] }
        };
        let [result_axes, query_axes, key_axes, value_axes] =
            [axes(result, is_transposed), axes(queries, false), axes(keys, true), axes(values, is_transposed)];
        let output = self.allocate_attended(result, result_axes[0], result_axes[1]);
        let query_rows = self.octet_rows(queries, query_axes[1], true);
        let key_rows = self.octet_rows(keys, key_axes[1], true);
        let value_rows = self.octet_rows(values, value_axes[1], false);
        let scale = scores.scale * query_rows.scale * key_rows.scale;
        scores.bias.inspect(|bias| self.cheapen(bias.value));

        let matrices = |stored: Stored, value: ValueId, row_axis: usize, product: ValueId| Matrices {
            stored,
            shape: self.scope.shape(value),
            row_axis,
            leading: leading(self.scope.shape(product)),
        };
        let operands = [
            matrices(output.clone(), result, result_axes[0], result),
            matrices(query_rows.stored, queries, query_axes[0], scores.product),
            matrices(key_rows.stored, keys, key_axes[0], scores.product),
            matrices(value_rows.stored, values, value_axes[0], result),
        ];
        let mut addressing = addressing(&operands).text("SCALE", literal(scale));
        let mut emitter = Emitter::new(&self.scope, operands.len());
        if let Some(bias) = scores.bias {
            let loader = emitter.bias_loader(bias.value, self.scope.shape(bias.sum));
            addressing = addressing.text("BIAS_FACTOR", literal(bias.factor / scale)).code(&loader);
        }
        let sources = emitter.into_sources();
        let words = self.words(&operands.each_ref().map(|operand| operand.stored.buffer), &sources);

        let attention = Attention {
            matrices: operands[0].leading.iter().product(),
            queries: self.scope.shape(queries)[query_axes[0]],
            keys: self.scope.shape(keys)[key_axes[0]],
            depth_octets: self.scope.shape(keys)[key_axes[1]].div_ceil(8),
            value_octets: self.scope.shape(values)[value_axes[1]].div_ceil(8),
            is_biased: scores.bias.is_some(),
            addressing,
            words: words.len(),
        };
        self.program.steps.push(Step::new(self.name(scores.product), Work::Attention(attention), words));
        self.scope.stored.insert(result, output);
    }
}

/// The pitches of the output, queries, keys and values, and the function `start_of`.
fn addressing(operands: &[Matrices<'_>; 4]) -> Prelude {
    let [output, queries, keys, values] = operands.each_ref().map(Matrices::row_octets);
    let mut code = "DEVICE u64 start_of(int operand, unsigned image, unsigned matrix) {\n".to_owned();
    for (number, operand) in operands.iter().enumerate() {
        let _ = writeln!(code, "    if (operand == {number}) return {};", operand.start());
    }
    Prelude::default()
        .ints(&[("OUTPUT_PITCH", output), ("QUERY_PITCH", queries), ("KEY_PITCH", keys), ("VALUE_PITCH", values)])
        .code(&(code + "    return 0;\n}\n"))
}
