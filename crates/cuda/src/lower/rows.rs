//! Lowers the operators that need a whole row at once: long reductions, softmax, top-k and matrix products.

use std::ops::Range;

use linewatch_model::graph::{Node, ReduceKind};

use super::{Lowering, THREADS, unsupported};
use crate::CudaError;
use crate::fuse::Emitter;
use crate::kernel::{Grid, Prelude, RANKING, ranking_bytes, template};
use crate::program::{Step, Word, Work, strides_in_order, strides_with_last};

/// The most that top-k keeps, which must fit in shared memory.
const MAX_K: usize = 4096;

/// What the kernels that take a row at a time have in common.
struct Rows {
    prelude: Prelude,
    words: Vec<Word>,
    count: usize,
}

impl<'g> Lowering<'g> {
    /// Allocates the node's outputs row after row, and generates the loader of its input.
    fn rows(&mut self, node: &'g Node, axes: &Range<usize>) -> Rows {
        let input = node.inputs[0];
        let mut emitter = Emitter::new(&self.scope, node.outputs.len());
        let code = emitter.row_loader(input, axes);
        let sources = emitter.into_sources();
        let mut results = Vec::new();
        let mut image_pitch = 0;
        for &output in &node.outputs {
            let stored = self.allocate_floats(output, strides_with_last(self.scope.shape(output), axes.start));
            results.push(stored.buffer);
            image_pitch = stored.image_pitch;
            self.scope.stored.insert(output, stored);
        }
        let length: usize = self.scope.shape(input)[axes.clone()].iter().product();
        let count = self.volume(input) / length;
        let prelude = Prelude::default().ints(&[("ROWS", count), ("LENGTH", length), ("IMAGE_PITCH", image_pitch)]);
        Rows { prelude: prelude.code(&code), words: self.words(&results, &sources), count }
    }

    pub(super) fn softmax(&mut self, node: &'g Node, axis: usize) {
        self.cheapen(node.inputs[0]);
        let Rows { prelude, words, count } = self.rows(node, &(axis..axis + 1));
        let kernel = prelude.kernel(template!("softmax"), words.len(), THREADS, Grid::new(32 * count, THREADS), 0);
        self.program.steps.push(Step::new(&node.name, Work::Fixed(kernel), words));
    }

    pub(super) fn reduce(&mut self, node: &'g Node, kind: ReduceKind, axes: &Range<usize>) {
        let Rows { prelude, words, count } = self.rows(node, axes);
        let prelude = prelude.text("KIND", format!("{kind:?}"));
        let kernel = prelude.kernel(template!("reduce"), words.len(), THREADS, Grid::new(32 * count, THREADS), 0);
        self.program.steps.push(Step::new(&node.name, Work::Fixed(kernel), words));
    }

    pub(super) fn top_k(&mut self, node: &'g Node, axis: usize) -> Result<(), CudaError> {
        let length = self.scope.shape(node.inputs[0])[axis];
        let k = self.scope.shape(node.outputs[0])[axis];
        if k > MAX_K {
            return Err(unsupported(node, &format!("TopK of more than {MAX_K}")));
        }
        self.cheapen(node.inputs[0]);
        let Rows { prelude, words, count } = self.rows(node, &(axis..axis + 1));
        let threads = length.next_multiple_of(32).min(512);
        let prelude = prelude.ints(&[("K", k)]).code(RANKING);
        let shared_bytes = ranking_bytes(k) + 8 * k;
        let kernel = prelude.kernel(template!("top_k"), words.len(), threads, Grid::new(count, 1), shared_bytes);
        self.program.steps.push(Step { results: 2, ..Step::new(&node.name, Work::Fixed(kernel), words) });
        Ok(())
    }

    pub(super) fn matmul(&mut self, node: &'g Node) {
        const TILE: usize = 32;
        let a = node.inputs[0];
        let b = node.inputs[1];
        let output = node.outputs[0];
        self.cheapen(a);
        self.cheapen(b);
        let a_rank = self.scope.shape(a).len();
        let b_rank = self.scope.shape(b).len();
        let shape = self.scope.shape(output);
        let (matrices, sides) = shape.split_at(shape.len() - 2);
        let depth = self.scope.shape(a)[a_rank - 1];
        let tile_k = depth.next_multiple_of(TILE).min(4 * TILE);

        let mut emitter = Emitter::new(&self.scope, 1);
        let (load_a, a_along_k) = emitter.matrix_loader("load_a", a, a_rank - 1, matrices, tile_k);
        let (load_b, b_along_k) = emitter.matrix_loader("load_b", b, b_rank - 2, matrices, tile_k);
        let sources = emitter.into_sources();
        let stored = self.allocate_floats(output, strides_in_order(shape, 0..shape.len()));
        let words = self.words(&[stored.buffer], &sources);
        let count = matrices.iter().product();
        let prelude = Prelude::default()
            .ints(&[("M", sides[0]), ("N", sides[1]), ("K", depth), ("MATRICES", count), ("TILE_K", tile_k)])
            .ints(&[
                ("A_ALONG_K", a_along_k.into()),
                ("B_ALONG_K", b_along_k.into()),
                ("IMAGE_PITCH", stored.image_pitch),
            ])
            .code(&load_a)
            .code(&load_b);
        let grid = Grid::new(count * sides[0].div_ceil(TILE) * sides[1].div_ceil(TILE), 1);
        let kernel = prelude.kernel(template!("matmul"), words.len(), 4 * 32, grid, 2 * 2 * TILE * (tile_k + 8));
        self.program.steps.push(Step::new(&node.name, Work::Fixed(kernel), words));
        self.scope.stored.insert(output, stored);
    }
}
