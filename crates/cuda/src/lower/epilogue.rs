//! Finds the operators after each convolution that its kernel can compute before it stores.

use std::collections::HashMap;
use std::f32::consts::FRAC_1_SQRT_2;
use std::fmt::Write;

use linewatch_model::graph::{BinaryOp, DataType, Node, Op, ReduceKind, UnaryOp, ValueId, Window};

use super::affine::Affine;
use super::{Lowering, Precision};
use crate::encoding::{Encoding, Levels};
use crate::fuse::scalar::{binary, unary};
use crate::kernel::literal;

/// Activations are a few operators long. The bound keeps a hostile graph from making the search quadratic.
const MAX_NODES: usize = 20;
/// Narrower rows tend to be coordinates, which keep their FP32 when they are added to.
const MIN_RESIDUAL_ROW: usize = 32;

/// A convolution, or a product with constant weights, and what follows it.
#[derive(Debug, Clone)]
pub struct Epilogue<'g> {
    pub node: &'g Node,
    /// The axis of the node's input and output that holds the channels.
    pub axis: usize,
    /// What is done to the node's output first.
    pub affine: Affine,
    /// Another map that is read at the same position, and the axis of its channels.
    pub residual: Option<(ValueId, usize)>,
    pub result: ValueId,
    pub result_axis: usize,
    /// The last operator rounds to these.
    pub levels: Option<Levels>,
    /// The result is each pixel's largest channel, or with -1 its least.
    pub extreme: Option<i32>,
    /// The positions of the nodes taken over.
    taken: Vec<usize>,
    /// The C++ expressions of `x1`, `x2` and so on.
    expressions: Vec<String>,
}

impl Epilogue<'_> {
    pub fn input(&self) -> ValueId {
        self.node.inputs[0]
    }

    /// A product has none.
    pub fn window(&self) -> Option<Window> {
        if let Op::Conv { window, .. } = self.node.op { Some(window) } else { None }
    }

    /// The body of the C++ function of the sum and the residual, whose result is stored in this encoding.
    pub fn code(&self, encoding: Encoding) -> String {
        Self::body(&self.expressions, encoding)
    }

    /// The same as a function of half the sum, if that is shorter. SiLU and GELU are `half + half * tanh(..)`.
    pub fn code_from_half(&self, encoding: Encoding) -> Option<String> {
        let silu = vec![unary(UnaryOp::Sigmoid, "x0"), "silu(x0)".to_owned()];
        let gelu = vec![
            format!("x0 * {}", literal(FRAC_1_SQRT_2)),
            "rough_erf(x1)".to_owned(),
            binary(BinaryOp::Add, "x2", &literal(1.0), false),
            binary(BinaryOp::Mul, "x0", "x3", false),
            format!("x4 * {}", literal(0.5)),
        ];
        [("silu", silu), ("gelu", gelu)].into_iter().find_map(|(name, steps)| {
            let rest = self.expressions.strip_prefix(steps.as_slice())?;
            let is_read = |number: usize| rest.iter().any(|expression| expression.contains(&format!("x{number}")));
            // The later expressions keep their numbers.
            let activation = vec![format!("{name}_from_half(x0)"); steps.len()];
            (!(0..steps.len()).any(is_read)).then(|| Self::body(&[&activation, rest].concat(), encoding))
        })
    }

    fn body(expressions: &[String], encoding: Encoding) -> String {
        // Storing a byte does the last operator's rounding, which reads the value just before it.
        let count = expressions.len() - usize::from(matches!(encoding, Encoding::Byte(_)));
        let mut body = String::new();
        for (number, expression) in expressions[..count].iter().enumerate() {
            let _ = writeln!(body, "    const float x{} = {expression};", number + 1);
        }
        body + &format!("    return x{count};\n")
    }
}

impl<'g> Lowering<'g> {
    /// Fills `self.epilogues`, and marks the nodes that they cover.
    pub(super) fn find_epilogues(&mut self, absorbed: &mut [bool]) {
        let graph = self.scope.graph;
        // Backwards, so that the sum of two convolutions goes to the later one.
        for (position, node) in graph.nodes.iter().enumerate().rev() {
            let axis = match node.op {
                Op::Conv { .. } => 1,
                Op::MatMul if graph[node.inputs[1]].constant.is_some() && graph[node.inputs[1]].shape.len() == 2 => {
                    graph[node.outputs[0]].shape.len() - 1
                }
                _ => continue,
            };
            if !absorbed[position] && !self.is_inline(node) {
                let epilogue = self.longest_epilogue(node, axis, absorbed);
                epilogue.taken.iter().chain([&position]).for_each(|&taken| absorbed[taken] = true);
                self.epilogues.insert(epilogue.result, epilogue);
            }
        }
    }

    /// Takes readers in order for as long as they fit, and keeps the longest run from which only one value escapes.
    fn longest_epilogue(&self, node: &'g Node, axis: usize, absorbed: &[bool]) -> Epilogue<'g> {
        let graph = self.scope.graph;
        let result = node.outputs[0];
        let mut open = Epilogue {
            node,
            axis,
            affine: Affine::identity(graph[result].shape[axis]),
            residual: None,
            result,
            result_axis: axis,
            levels: None,
            extreme: None,
            taken: Vec::new(),
            expressions: Vec::new(),
        };
        let mut closed = open.clone();
        let mut names = HashMap::from([(result, "x0".to_owned())]);
        let mut only_result_escapes = true;
        let outside = |value: &ValueId, taken: &[usize]| {
            self.readers.get(value).into_iter().flatten().copied().find(|reader| !taken.contains(reader))
        };
        while let Some(next) = names.keys().filter_map(|value| outside(value, &open.taken)).min() {
            let reader = &graph.nodes[next];
            if absorbed[next] || open.taken.len() == MAX_NODES {
                break;
            }
            let ends_result = only_result_escapes && self.only_reader(open.result).is_some();
            let moved_axis = self.axis_after_view(&open, reader).filter(|_| ends_result);
            if let Some(axis) = moved_axis {
                open.result_axis = axis;
            } else if let Some(sign) = self.extreme_sign(&open, reader).filter(|_| ends_result) {
                open.taken.push(next);
                return Epilogue { extreme: Some(sign), levels: None, result: reader.outputs[0], ..open };
            } else if ends_result
                && open.expressions.is_empty()
                && let Some(affine) = self.extend_affine(&open.affine, reader, open.result, open.result_axis)
            {
                open.affine = affine;
            } else if self.extend(&mut open, reader, &names).is_none() {
                break;
            }
            open.taken.push(next);
            open.result = reader.outputs[0];
            only_result_escapes =
                names.keys().all(|value| outside(value, &open.taken).is_none() && !graph.outputs.contains(value));
            // A view is worth taking only for the sake of what follows it.
            if only_result_escapes && moved_axis.is_none() {
                closed = open.clone();
            }
            names.insert(open.result, format!("x{}", open.expressions.len()));
        }
        closed
    }

    /// The axis of the channels after `node`, if that is a view which leaves the pixels in their order.
    fn axis_after_view(&self, epilogue: &Epilogue<'g>, node: &Node) -> Option<usize> {
        let from = self.scope.shape(epilogue.result);
        let to = self.scope.shape(node.outputs[0]);
        let axis = epilogue.result_axis;
        match &node.op {
            Op::Transpose { order } => {
                let keeps_order = order.iter().filter(|&&other| other != axis && from[other] > 1).is_sorted();
                order.iter().position(|&other| other == axis).filter(|_| keeps_order)
            }
            Op::Reshape => {
                let before = from[..axis].iter().product::<usize>();
                (0..to.len()).find(|&at| to[at] == from[axis] && to[..at].iter().product::<usize>() == before)
            }
            _ => None,
        }
    }

    fn extreme_sign(&self, epilogue: &Epilogue<'g>, node: &Node) -> Option<i32> {
        let (sign, axes) = match &node.op {
            Op::Reduce { kind: ReduceKind::Max, axes } => (1, axes),
            Op::Reduce { kind: ReduceKind::Min, axes } => (-1, axes),
            _ => return None,
        };
        let is_one_dense_map = match epilogue.node.op {
            Op::Conv { groups, .. } => groups == 1 && self.scope.shape(epilogue.input())[0] == 1,
            _ => true,
        };
        let is_across_channels = *axes == (epilogue.result_axis..epilogue.result_axis + 1);
        (is_one_dense_map && is_across_channels && !self.is_inline(node)).then_some(sign)
    }

    fn extend(&self, epilogue: &mut Epilogue<'g>, node: &Node, names: &HashMap<ValueId, String>) -> Option<()> {
        let graph = self.scope.graph;
        let shape = self.scope.shape(epilogue.result);
        let output = &graph[node.outputs[0]];
        let axis = epilogue.result_axis;
        if output.shape != shape || output.data_type != DataType::Float {
            return None;
        }
        // The padding channels pass through the epilogue too, and the next convolution multiplies them by zero.
        if !shape[axis].is_multiple_of(8) && self.may_leave_the_finite(node) {
            return None;
        }
        let is_map = epilogue.window().is_some() && axis == 1 && shape == self.scope.shape(epilogue.node.outputs[0]);
        let takes_residual = is_map || self.precision == Precision::Half && shape[axis] >= MIN_RESIDUAL_ROW;
        let mut operand = |value: ValueId| match (names.get(&value), &graph[value].constant) {
            (Some(name), _) => Some(name.clone()),
            (None, Some(_)) => self.scalar(value).map(literal),
            (None, None) => {
                let fits = takes_residual && self.scope.shape(value) == shape;
                (fits && *epilogue.residual.get_or_insert((value, axis)) == (value, axis))
                    .then(|| "residual".to_owned())
            }
        };
        // The result is rounded to FP16, so the quick forms of these functions lose nothing.
        let expression = match (&node.op, self.silu_input(node), self.scaling(node)) {
            (_, Some(input), _) if names.contains_key(&input) => format!("silu({})", operand(input)?),
            (_, _, Some((input, factor))) => format!("{} * {}", operand(input)?, literal(factor)),
            (Op::Unary(UnaryOp::Erf), ..) => format!("rough_erf({})", operand(node.inputs[0])?),
            (Op::Unary(UnaryOp::Tanh), ..) => format!("rough_tanh({})", operand(node.inputs[0])?),
            // An exponential soon leaves the range of FP16.
            (Op::Unary(op), ..) if *op != UnaryOp::Exp => unary(*op, &operand(node.inputs[0])?),
            (Op::Binary(op), ..) => binary(*op, &operand(node.inputs[0])?, &operand(node.inputs[1])?, false),
            _ => return None,
        };
        epilogue.levels = match node.op {
            Op::Unary(UnaryOp::Quantise { scale, zero }) if node.inputs[0] == epilogue.result => {
                Some(Levels { scale, zero })
            }
            _ => None,
        };
        epilogue.expressions.push(expression);
        Some(())
    }

    /// Whether finite operands can give an infinity or a NaN without any overflow.
    fn may_leave_the_finite(&self, node: &Node) -> bool {
        match node.op {
            Op::Unary(UnaryOp::Log | UnaryOp::Sqrt) | Op::Binary(BinaryOp::Pow) => true,
            Op::Binary(BinaryOp::Div | BinaryOp::Mod) => self.scope.graph[node.inputs[1]].constant.is_none(),
            _ => false,
        }
    }

    /// `x`, if the node is `x * sigmoid(x)`.
    fn silu_input(&self, node: &Node) -> Option<ValueId> {
        let (Op::Binary(BinaryOp::Mul), &[a, b]) = (&node.op, node.inputs.as_slice()) else { return None };
        let gates = |&(x, gate): &(ValueId, ValueId)| {
            self.scope
                .producers
                .get(&gate)
                .is_some_and(|gate| gate.op == Op::Unary(UnaryOp::Sigmoid) && gate.inputs[0] == x)
        };
        [(a, b), (b, a)].into_iter().find(gates).map(|(x, _)| x)
    }
}
