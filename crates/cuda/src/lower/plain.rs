//! Lowers to FP32 the operators that otherwise store or multiply FP16.

use linewatch_model::graph::{Node, Op, PoolKind};

use super::{Lowering, THREADS};
use crate::fuse::Emitter;
use crate::kernel::{Grid, Prelude, template};
use crate::program::{Step, Work, strides_in_order};

impl<'g> Lowering<'g> {
    pub(super) fn plain_sum(&mut self, node: &'g Node) {
        for &input in &node.inputs {
            if self.scope.lazy(input).is_some() {
                self.row_major(input);
            }
        }
        let mut emitter = Emitter::new(&self.scope, 1);
        let (code, rounds) = emitter.plain_sum(node);
        let sources = emitter.into_sources();
        let output = node.outputs[0];
        let shape = self.scope.shape(output);
        let items = self.volume(output);
        let stored = self.allocate_floats(output, strides_in_order(shape, 0..shape.len()));
        let words = self.words(&[stored.buffer], &sources);
        let is_mean = matches!(node.op, Op::Pool { kind: PoolKind::Mean | PoolKind::MeanWithPadding, .. });
        let kernel = Prelude::default()
            .ints(&[
                ("ITEMS", items),
                ("ROUNDS", rounds),
                ("IMAGE_PITCH", stored.image_pitch),
                ("MEAN", is_mean.into()),
            ])
            .code(&code)
            .kernel(template!("plain_sum"), words.len(), THREADS, Grid::new(items, THREADS), 0);
        self.program.steps.push(Step::new(&node.name, Work::Fixed(kernel), words));
        self.scope.stored.insert(output, stored);
    }
}
