//! Turns a graph into a [`Program`].
//!
//! Convolutions, pools, attention, layer norms, matrix products and long reductions get kernels of their own and store
//! their results. Everything else stays lazy and is computed inside whichever kernel reads it (see [`crate::fuse`]),
//! unless `cost` finds that storing it is cheaper.

mod affine;
mod attention;
mod chains;
mod convolution;
mod cost;
mod epilogue;
mod feed;
mod integers;
mod located;
mod maps;
mod norm;
mod plain;
mod pooling;
mod rows;

use std::collections::{HashMap, HashSet};

use linewatch_model::graph::{Graph, Node, Op, ValueId};

use self::attention::AttentionPattern;
use self::cost::Cost;
use self::epilogue::Epilogue;
use self::integers::Integers;
use self::maps::Segment;
use self::norm::Norm;
use crate::CudaError;
use crate::encoding::{Encoding, Levels};
use crate::fuse::{Emitter, Scope, Source};
use crate::kernel::{Grid, Prelude, template};
use crate::program::{
    Buffer, BufferId, Part, Port, Program, Step, Stored, Word, Work, strides_in_order, strides_with_last,
};

/// Kernels index one image's tensor, and count a whole batch's threads, in 32 bits.
const MAX_ELEMENTS: usize = 1 << 27;
/// Threads in a block of the kernels that have no reason for another number.
const THREADS: usize = 128;

/// The width of a network's arithmetic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    /// Feature maps and weights are FP16, or INT8 where the model says so, and are multiplied on tensor cores.
    Half,
    /// The same, but the rows that a transformer adds to from layer to layer, and normalises, are FP32.
    Mixed,
    /// All but the input picture is FP32, in plain kernels that are many times slower.
    Single,
}

pub fn lower(graph: &Graph, precision: Precision) -> Result<Program, CudaError> {
    let mut lowering = Lowering::new(graph, precision);
    let mut absorbed = vec![false; graph.nodes.len()];
    if precision != Precision::Single {
        lowering.find_patterns(&mut absorbed);
        lowering.find_epilogues(&mut absorbed);
        lowering.find_integers();
        lowering.find_chains();
    }
    for (position, node) in graph.nodes.iter().enumerate() {
        if let Some(&output) = node.outputs.iter().find(|&&id| !(1..=MAX_ELEMENTS).contains(&lowering.volume(id))) {
            return Err(unsupported(node, &format!("tensors of {} elements", lowering.volume(output))));
        }
        let result = node.outputs[0];
        match lowering.patterns.remove(&result) {
            Some(Pattern::Norm(norm)) => lowering.normalise(norm, result),
            Some(Pattern::Attention(attention)) => lowering.attend(attention, result),
            None if absorbed[position] => lowering.convolve(result),
            None if lowering.scope.stored.contains_key(&result) => {}
            None => lowering.node(node)?,
        }
    }
    for &output in &graph.outputs {
        let stored = lowering.row_major(output);
        lowering.program.outputs.push(Port { shape: graph[output].shape.clone(), stored });
    }
    for node in graph.nodes.iter().filter(|node| matches!(node.op, Op::TopK { .. })) {
        let port = Port { shape: graph[node.outputs[1]].shape.clone(), stored: lowering.row_major(node.outputs[1]) };
        lowering.program.choices.push((node.name.clone(), port));
    }
    Ok(lowering.program)
}

fn unsupported(node: &Node, what: &str) -> CudaError {
    CudaError::Unsupported { what: what.to_owned(), node: node.name.clone() }
}

/// Several nodes that have one kernel between them.
enum Pattern {
    Norm(Norm),
    Attention(AttentionPattern),
}

struct Lowering<'g> {
    scope: Scope<'g>,
    precision: Precision,
    program: Program,
    /// The positions of the nodes that read each value, in order.
    readers: HashMap<ValueId, Vec<usize>>,
    /// The convolutions still to be lowered, by the value that their epilogue ends in.
    epilogues: HashMap<ValueId, Epilogue<'g>>,
    /// Those that run in their reader's kernel.
    chained: HashMap<ValueId, Epilogue<'g>>,
    /// The patterns still to be lowered, by their result.
    patterns: HashMap<ValueId, Pattern>,
    /// The layer norms that their readers compute, by their result.
    folded_norms: HashMap<ValueId, Norm>,
    /// The values whose numbers are all among 256 levels.
    levels: HashMap<ValueId, Levels>,
    /// The convolutions that multiply in INT8, by their epilogue's result.
    integers: HashMap<ValueId, Integers>,
    /// The values that those read, directly or through views.
    wanted_as_bytes: HashSet<ValueId>,
    /// Values held with the given axis last and padded to octets, once for each encoding.
    segments: HashMap<(ValueId, usize), Vec<Segment>>,
    costs: HashMap<ValueId, Cost>,
    constants: HashMap<ValueId, BufferId>,
}

impl<'g> Lowering<'g> {
    fn new(graph: &'g Graph, precision: Precision) -> Self {
        let mut readers: HashMap<ValueId, Vec<usize>> = HashMap::new();
        for (position, node) in graph.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|&input| readers.entry(input).or_default().push(position));
        }
        readers.values_mut().for_each(Vec::dedup);

        let shape = graph[graph.input].shape.clone();
        let mut padded = shape.clone();
        padded[1] = if shape[1] <= 4 { 4 } else { shape[1].next_multiple_of(8) };
        let strides = strides_with_last(&padded, 1);
        let image_pitch = padded.iter().product();
        let stored = Stored { buffer: BufferId(0), encoding: Encoding::Half, offset: 0, strides, image_pitch };
        let mut scope = Scope::new(graph);
        scope.stored.insert(graph.input, stored.clone());
        let buffers = vec![Buffer::Computed(2 * image_pitch)];
        let program = Program {
            buffers,
            steps: Vec::new(),
            input: Port { shape, stored },
            outputs: Vec::new(),
            choices: Vec::new(),
        };
        Self {
            scope,
            precision,
            program,
            readers,
            epilogues: Default::default(),
            chained: Default::default(),
            patterns: Default::default(),
            folded_norms: Default::default(),
            levels: Default::default(),
            integers: Default::default(),
            wanted_as_bytes: Default::default(),
            segments: Default::default(),
            costs: Default::default(),
            constants: Default::default(),
        }
    }

    /// Fills `self.patterns`, and marks the nodes that they cover.
    fn find_patterns(&mut self, absorbed: &mut [bool]) {
        let graph = self.scope.graph;
        let positions: HashMap<ValueId, usize> =
            graph.nodes.iter().enumerate().map(|(position, node)| (node.outputs[0], position)).collect();
        for node in &graph.nodes {
            let norm = || self.find_norm(node).filter(|_| self.precision == Precision::Half);
            let Some((pattern, nodes)) = self.find_attention(node).or_else(norm) else { continue };
            let Some((last, inner)) = nodes.split_last() else { continue };
            let own: Vec<usize> = nodes.iter().map(|node| positions[&node.outputs[0]]).collect();
            let stays_inside = |node: &&Node| {
                let value = node.outputs[0];
                !graph.outputs.contains(&value) && self.readers[&value].iter().all(|reader| own.contains(reader))
            };
            if inner.iter().all(stays_inside) && own.iter().all(|&position| !absorbed[position]) {
                own.iter().for_each(|&position| absorbed[position] = true);
                self.patterns.insert(last.outputs[0], pattern);
            }
        }
    }

    fn node(&mut self, node: &'g Node) -> Result<(), CudaError> {
        match &node.op {
            Op::Foreign { op_type } => return Err(unsupported(node, &format!("the operator {op_type}"))),
            Op::TopK { axis } => self.top_k(node, *axis)?,
            Op::Conv { .. } | Op::Pool { .. } | Op::MatMul
                if self.precision == Precision::Single && !self.is_inline(node) =>
            {
                self.plain_sum(node);
            }
            Op::Pool { kind, window } => self.pool(node, *kind, window),
            Op::Softmax { axis } if !self.is_inline(node) => self.softmax(node, *axis),
            Op::Reduce { kind, axes } if !self.is_inline(node) => self.reduce(node, *kind, axes),
            Op::MatMul if !self.is_inline(node) => self.matmul(node),
            _ => self.defer(node),
        }
        Ok(())
    }

    fn volume(&self, value: ValueId) -> usize {
        self.scope.shape(value).iter().product()
    }

    fn readers(&self, value: ValueId) -> impl Iterator<Item = &'g Node> {
        let nodes = &self.scope.graph.nodes;
        self.readers.get(&value).into_iter().flatten().map(move |&position| &nodes[position])
    }

    /// The one node that needs `value`, unless the host needs it too.
    fn only_reader(&self, value: ValueId) -> Option<&'g Node> {
        let graph = self.scope.graph;
        let &[only] = self.readers.get(&value)?.as_slice() else { return None };
        (!graph.outputs.contains(&value)).then(|| &graph.nodes[only])
    }

    fn name(&self, value: ValueId) -> &'g str {
        self.scope.producers.get(&value).map_or(&self.scope.graph[value].name, |node| &node.name)
    }

    /// New FP32 memory for `value`, laid out with these strides.
    fn allocate_floats(&mut self, value: ValueId, strides: Vec<usize>) -> Stored {
        let image_pitch = self.volume(value).next_multiple_of(4);
        let buffer = self.program.add_buffer(Buffer::Computed(4 * image_pitch));
        Stored { buffer, encoding: Encoding::Float, offset: 0, strides, image_pitch }
    }

    /// Stores `value` as row-major FP32, unless it already is.
    fn row_major(&mut self, value: ValueId) -> Stored {
        let shape = self.scope.shape(value);
        let strides = strides_in_order(shape, 0..shape.len());
        let is_row_major = |stored: &&Stored| stored.encoding == Encoding::Float && stored.strides == strides;
        if let Some(stored) = self.scope.stored.get(&value).filter(is_row_major) {
            return stored.clone();
        }
        let target = self.allocate_floats(value, strides);
        self.fill_by_parts(value, &target);
        self.scope.stored.insert(value, target.clone());
        target
    }

    /// Gives each part of a large concatenation its own kernel, so that each reads in the order that suits it.
    fn fill_by_parts(&mut self, value: ValueId, target: &Stored) {
        const WORTH_A_LAUNCH: usize = 1 << 14;
        match self.scope.lazy(value).map(|node| (&node.op, &node.inputs)) {
            Some((Op::Concat { axis }, parts)) if self.volume(value) >= parts.len() * WORTH_A_LAUNCH => {
                let mut place = target.clone();
                for &part in parts {
                    self.fill(part, &place);
                    place.offset += self.scope.shape(part)[*axis] * target.strides[*axis];
                }
            }
            Some((Op::Transpose { order }, inputs)) => {
                let mut place = target.clone();
                order.iter().zip(&target.strides).for_each(|(&axis, &stride)| place.strides[axis] = stride);
                self.fill_by_parts(inputs[0], &place);
            }
            _ => self.fill(value, target),
        }
    }

    fn fill(&mut self, value: ValueId, target: &Stored) {
        let mut emitter = Emitter::new(&self.scope, 1);
        let (code, items) = emitter.fill(value, target);
        let sources = emitter.into_sources();
        let words = self.words(&[target.buffer], &sources);
        let prelude = Prelude::default().ints(&[("ITEMS", items)]).code(&code);
        let kernel = prelude.kernel(template!("elementwise"), words.len(), THREADS, Grid::new(items, THREADS), 0);
        let last: usize =
            self.scope.shape(value).iter().zip(&target.strides).map(|(size, stride)| (size - 1) * stride).sum();
        let elements = target.offset..target.offset + last + 1;
        let part = Some(Part { elements, bytes: self.volume(value) * target.encoding.bytes() });
        self.program.steps.push(Step { part, ..Step::new(self.name(value), Work::Fixed(kernel), words) });
    }

    /// The words of a kernel with generated loaders.
    fn words(&mut self, results: &[BufferId], sources: &[Source]) -> Vec<Word> {
        let buffer = |source: &Source| match *source {
            Source::Buffer(buffer) => buffer,
            Source::Constant(value) => *self.constants.entry(value).or_insert_with(|| {
                let floats = self.scope.graph[value].constant.as_ref().map(|tensor| tensor.to_floats());
                self.program.add_floats(&floats.unwrap_or_default())
            }),
        };
        results.iter().copied().chain(sources.iter().map(buffer)).map(Word::start_of).collect()
    }
}
