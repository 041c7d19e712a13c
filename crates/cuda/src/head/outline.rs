//! The step that makes the masks of the objects kept, and the layout in which their outlines come back.

use linewatch_core::detector::MAX_DETECTIONS;
use linewatch_core::shape::Shape;
use linewatch_model::contract::{Contract, Field, Input, Masks};
use linewatch_model::decode::MASK_LIMIT;

use super::{FoundLayout, reader, word};
use crate::kernel::{Grid, Prelude, literal, template};
use crate::program::{Buffer, Program, Stage, Step, Word, Work};

/// The most points of an outline that come back: enough for every cell around an object of 512 input pixels.
const MAX_POINTS: usize = 512;
/// The words of an `Outline` in `kernels/outline.cu`.
pub const OUTLINE_WORDS: usize = 2 + MAX_POINTS;
/// `sizeof(Kept)` in `kernels/found.cuh`.
pub const KEPT_BYTES: usize = 4 + MAX_DETECTIONS * 20;
/// The blocks that share an image's objects. Each needs room for one mask.
const WORKERS: usize = 16;
const THREADS: usize = 128;

/// An `Outline`, in input pixels.
pub fn read_outline(bytes: &[u8], input: &Input) -> Shape {
    let point = |index| {
        let both = word(bytes, 2 + index);
        [(both & 0xffff) as f32 * input.width as f32 / 65535.0, (both >> 16) as f32 * input.height as f32 / 65535.0]
    };
    let count = (word(bytes, 0) as usize).min(MAX_POINTS);
    Shape::Mask { outline: (0..count).map(point).collect(), area: f32::from_bits(word(bytes, 1)) }
}

/// Appends the step that gives each object in the buffer `kept` its outline, in the table `found`.
pub fn add_outline_step(program: &mut Program, contract: &Contract, masks: Masks, kept: Word, found: Word) {
    let cells = masks.lines * masks.columns;
    let room = Word::start_of(program.add_buffer(Buffer::Computed(WORKERS * 4 * cells)));
    let maps = Field { output: masks.output, offset: 0, row_stride: cells, item_stride: 1 };
    let coefficients = if masks.coefficients.is_some() { masks.maps } else { 1 };
    let shared_bytes = 16 * THREADS + 4 * (coefficients + OUTLINE_WORDS);
    let mut words = vec![found, room, kept];
    let prelude = FoundLayout::of(contract)
        .declare(Prelude::default())
        .ints(&[("WORKERS", WORKERS), ("MAX_POINTS", MAX_POINTS), ("SHARED_BYTES", shared_bytes)])
        .ints(&[("MAPS", masks.maps), ("MIXED", masks.coefficients.is_some().into())])
        .pair("MAP", [masks.lines, masks.columns])
        .pair("INPUT", [contract.input.height, contract.input.width])
        .text("MASK_LIMIT", literal(MASK_LIMIT))
        .code(&reader("read_map", Some(maps), program, &mut words))
        .code(&reader("read_coefficient", masks.coefficients, program, &mut words));
    let kernel = prelude.kernel(template!("outline"), words.len(), THREADS, Grid::new(WORKERS, 1), shared_bytes);
    program.steps.push(Step { stage: Stage::Decode, results: 2, ..Step::new("outline", Work::Fixed(kernel), words) });
}
