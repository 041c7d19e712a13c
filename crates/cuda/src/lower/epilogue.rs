//! Finds the element-wise operators after each convolution that its kernel can compute before it stores.

use std::collections::HashMap;
use std::fmt::Write;

use linewatch_model::graph::{BinaryOp, DataType, Node, Op, UnaryOp, ValueId};

use super::Lowering;
use crate::fuse::scalar::{binary, literal, unary};

/// Activations are a few operators long. The bound keeps a hostile graph from making the search quadratic.
const MAX_NODES: usize = 16;

/// A convolution, or a product with constant weights, and what follows it.
#[derive(Debug, Clone)]
pub struct Epilogue<'g> {
    pub node: &'g Node,
    /// The axis of input and output that holds the channels.
    pub axis: usize,
    /// A constant with one value per channel that is added first.
    pub extra_bias: Option<ValueId>,
    /// Another map that is read at the same position.
    pub residual: Option<ValueId>,
    pub result: ValueId,
    /// The positions of the nodes taken over.
    taken: Vec<usize>,
    body: String,
}

impl Epilogue<'_> {
    /// The C++ function of the sum and the residual.
    pub fn code(&self) -> String {
        let last = self.body.lines().count();
        format!("DEVICE float epilogue(float x0, float residual) {{\n{}    return x{last};\n}}\n", self.body)
    }
}

impl<'g> Lowering<'g> {
    /// Fills `self.epilogues`, and tells for each node whether one of them covers it.
    pub(super) fn find_epilogues(&mut self) -> Vec<bool> {
        let graph = self.scope.graph;
        let mut absorbed = vec![false; graph.nodes.len()];
        // Backwards, so that the sum of two convolutions goes to the later one.
        for (position, node) in graph.nodes.iter().enumerate().rev() {
            let axis = match node.op {
                Op::Conv { .. } => 1,
                Op::MatMul if graph[node.inputs[1]].constant.is_some() && graph[node.inputs[1]].shape.len() == 2 => {
                    graph[node.outputs[0]].shape.len() - 1
                }
                _ => continue,
            };
            if !self.is_inline(node) {
                let epilogue = self.longest_epilogue(node, axis, &absorbed);
                epilogue.taken.iter().chain([&position]).for_each(|&taken| absorbed[taken] = true);
                self.epilogues.insert(epilogue.result, epilogue);
            }
        }
        absorbed
    }

    /// Takes readers in order for as long as they fit, and keeps the longest run from which only one value escapes.
    fn longest_epilogue(&self, node: &'g Node, axis: usize, absorbed: &[bool]) -> Epilogue<'g> {
        let graph = self.scope.graph;
        let result = node.outputs[0];
        let mut open = Epilogue {
            node,
            axis,
            extra_bias: None,
            residual: None,
            result,
            taken: Default::default(),
            body: Default::default(),
        };
        let mut closed = open.clone();
        let mut names = HashMap::from([(result, "x0".to_owned())]);
        let outside = |value: &ValueId, taken: &[usize]| {
            self.readers.get(value).into_iter().flatten().copied().find(|reader| !taken.contains(reader))
        };
        while let Some(next) = names.keys().filter_map(|value| outside(value, &open.taken)).min() {
            let reader = &graph.nodes[next];
            if absorbed[next] || open.taken.len() == MAX_NODES || self.extend(&mut open, reader, &names).is_none() {
                break;
            }
            open.taken.push(next);
            open.result = reader.outputs[0];
            if names.keys().all(|value| outside(value, &open.taken).is_none() && !graph.outputs.contains(value)) {
                closed = open.clone();
            }
            if open.body.is_empty() {
                // The bias went into the sum, so the value before it is gone.
                if closed.result != open.result {
                    break;
                }
                names.clear();
            }
            names.insert(open.result, format!("x{}", open.body.lines().count()));
        }
        closed
    }

    fn extend(&self, epilogue: &mut Epilogue<'g>, node: &Node, names: &HashMap<ValueId, String>) -> Option<()> {
        let graph = self.scope.graph;
        let shape = self.scope.shape(epilogue.result);
        let output = &graph[node.outputs[0]];
        if output.shape != shape || output.data_type != DataType::Float {
            return None;
        }
        // The padding channels pass through the epilogue too, and the next convolution multiplies them by zero.
        if !shape[epilogue.axis].is_multiple_of(8) && self.may_leave_the_finite(node) {
            return None;
        }
        let is_bias = |&&value: &&ValueId| {
            let own = self.scope.shape(value);
            let channels = (epilogue.axis + own.len()).checked_sub(shape.len()).map(|axis| own[axis]);
            graph[value].constant.is_some()
                && channels == Some(shape[epilogue.axis])
                && channels == Some(self.volume(value))
        };
        let first_sum = node.op == Op::Binary(BinaryOp::Add) && epilogue.taken.is_empty();
        if let Some(&bias) = node.inputs.iter().find(is_bias).filter(|_| first_sum) {
            epilogue.extra_bias = Some(bias);
            return Some(());
        }

        let takes_residual = matches!(epilogue.node.op, Op::Conv { .. });
        let mut operand = |value: ValueId| match (names.get(&value), &graph[value].constant) {
            (Some(name), _) => Some(name.clone()),
            (None, Some(tensor)) => (self.volume(value) == 1).then(|| literal(tensor.to_floats()[0])),
            (None, None) => {
                let fits = takes_residual && self.scope.shape(value) == shape;
                (fits && *epilogue.residual.get_or_insert(value) == value).then(|| "residual".to_owned())
            }
        };
        let expression = match (&node.op, self.silu_input(node)) {
            (_, Some(input)) if names.contains_key(&input) => format!("silu({})", operand(input)?),
            // An exponential soon leaves the range of FP16.
            (Op::Unary(op), _) if *op != UnaryOp::Exp => unary(*op, &operand(node.inputs[0])?),
            (Op::Binary(op), _) => binary(*op, &operand(node.inputs[0])?, &operand(node.inputs[1])?, false),
            _ => return None,
        };
        let number = epilogue.body.lines().count() + 1;
        writeln!(epilogue.body, "    const float x{number} = {expression};").ok()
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
