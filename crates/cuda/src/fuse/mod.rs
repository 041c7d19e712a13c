//! Generates CUDA C++ for any chain of operators that needs no kernel of its own.
//!
//! Such operators stay lazy: a reader asks for one element by symbolic index, and the request is passed up through
//! views and arithmetic until it meets a stored tensor. Indices are kept as sums of bounded terms, so neighbouring
//! elements are recognised and fetched by one 16-byte load.

mod element;
mod emitter;
mod functions;
mod index;
pub mod scalar;
mod sums;

use std::collections::HashMap;

use linewatch_model::graph::{Graph, Node, ValueId};

pub use element::repeat_factor;
pub use emitter::{Emitter, Source};

use crate::program::Stored;

/// The graph, and which of its values are already in memory.
pub struct Scope<'g> {
    pub graph: &'g Graph,
    pub producers: HashMap<ValueId, &'g Node>,
    pub stored: HashMap<ValueId, Stored>,
}

impl<'g> Scope<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let producers = graph.nodes.iter().flat_map(|node| node.outputs.iter().map(move |&id| (id, node))).collect();
        Self { graph, producers, stored: HashMap::new() }
    }

    pub fn shape(&self, value: ValueId) -> &'g [usize] {
        &self.graph[value].shape
    }

    /// The node that computes `value` on demand, unless it is stored or constant.
    pub fn lazy(&self, value: ValueId) -> Option<&'g Node> {
        self.producers.get(&value).copied().filter(|_| !self.stored.contains_key(&value))
    }
}
