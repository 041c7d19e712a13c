//! Lowers pooling, and finds the pyramids of max pools that one kernel can compute.

use linewatch_model::graph::{Node, Op, PoolKind, ValueId, Window};

use super::{Lowering, THREADS};
use crate::conv::window_prelude;
use crate::encoding::Encoding;
use crate::kernel::{Grid, PORTABLE_SHARED_BYTES, Prelude, braces, template};
use crate::program::{Step, Work};

const MAX_LEVELS: usize = 8;

impl<'g> Lowering<'g> {
    pub(super) fn pool(&mut self, node: &'g Node, kind: PoolKind, window: &Window) {
        let from = self.scope.shape(node.inputs[0]);
        let to = self.scope.shape(node.outputs[0]);
        let pyramid_bytes = 2 * 16 * from[2] * (from[3] | 1);
        if self.radius(node).is_some() && pyramid_bytes <= PORTABLE_SHARED_BYTES {
            return self.pyramid(node, pyramid_bytes);
        }
        let input = self.single_segment(node.inputs[0]);
        let output = self.allocate_map(node.outputs[0], 1, 8 * input.octets(), Encoding::Half);
        let prelude = window_prelude([from[2], from[3]], [to[2], to[3]], window).ints(&[
            ("OCTETS", input.octets()),
            ("IN_PITCH", input.pitch / 8),
            ("MAXIMUM", (kind == PoolKind::Max).into()),
            ("COUNT_PADDING", (kind == PoolKind::MeanWithPadding).into()),
        ]);
        let grid = Grid::new(to[2] * to[3] * input.octets(), THREADS);
        let kernel = prelude.kernel(template!("pool"), 2, THREADS, grid, 0);
        let step = Step::new(&node.name, Work::Fixed(kernel), vec![output.first_octet(), input.first_octet()]);
        self.program.steps.push(Step { maps: from[0], ..step });
        self.record(node.outputs[0], 1, output);
    }

    /// The radius of a centred, square max pool that keeps the map's size and is not yet lowered.
    fn radius(&self, node: &Node) -> Option<usize> {
        let Op::Pool { kind: PoolKind::Max, window } = node.op else { return None };
        let radius = window.pad[0];
        let centred = Window { size: [2 * radius + 1; 2], stride: [1; 2], dilation: [1; 2], pad: [radius; 2] };
        let same_size = self.scope.shape(node.inputs[0]) == self.scope.shape(node.outputs[0]);
        (window == centred && same_size && self.scope.lazy(node.outputs[0]).is_some()).then_some(radius)
    }

    /// Every such pool of `source` or of another of them, with its radius in terms of `source`, smallest first.
    fn levels(&self, source: ValueId) -> Vec<(usize, ValueId)> {
        let mut levels = vec![(0, source)];
        let mut next = 0;
        while let Some(&(base, value)) = levels.get(next).filter(|_| levels.len() <= MAX_LEVELS) {
            levels.extend(self.readers(value).filter_map(|pool| Some((base + self.radius(pool)?, pool.outputs[0]))));
            next += 1;
        }
        levels.remove(0);
        levels.sort();
        levels
    }

    fn pyramid(&mut self, node: &'g Node, bytes_per_octet: usize) {
        let source = node.inputs[0];
        let shape = self.scope.shape(source);
        let levels = self.levels(source);
        let input = self.single_segment(source);
        let mut place = self.allocate_map(source, 1, 8 * input.octets() * levels.len(), Encoding::Half);
        let growth = levels.iter().scan(0, |reached, &(radius, _)| Some(radius - std::mem::replace(reached, radius)));
        // Two octets are a whole sector of memory.
        let is_paired = input.octets().is_multiple_of(2) && 2 * bytes_per_octet <= PORTABLE_SHARED_BYTES;
        let depth = if is_paired { 2 } else { 1 };
        let prelude = Prelude::default()
            .ints(&[("HEIGHT", shape[2]), ("WIDTH", shape[3]), ("LEVELS", levels.len())])
            .ints(&[("OCTETS", input.octets()), ("IN_PITCH", input.pitch / 8), ("DEPTH", depth)])
            .text("GROWTH", braces(growth));
        let threads = (shape[2] * shape[3].div_ceil(4) * depth).next_multiple_of(32).min(512);
        let grid = Grid::new(input.octets(), depth);
        let kernel = prelude.kernel(template!("pool_pyramid"), 2, threads, grid, depth * bytes_per_octet);
        let step = Step::new(&node.name, Work::Fixed(kernel), vec![place.first_octet(), input.first_octet()]);
        self.program.steps.push(Step { maps: shape[0], ..step });
        for (_, level) in levels {
            self.record(level, 1, place);
            place.first += 8 * input.octets();
        }
    }
}
