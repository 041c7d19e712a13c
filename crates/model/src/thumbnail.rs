//! A picture's mean colours in a grid of cells, from which it is cheap to tell whether anything has moved.
//!
//! It is a tiny network, so that a GPU can make it of a frame that never leaves it.

use linewatch_core::detector::DetectError;
use linewatch_core::frame::Frame;

use crate::contract::{Fit, Input};
use crate::cpu::preprocess;
use crate::graph::{Graph, GraphBuilder, Op, PoolKind, Window};

/// Cells along each side.
const CELLS: usize = 96;
/// Samples along each side of a cell. Their mean has a fifth of a pixel's noise.
const SAMPLES: usize = 5;
const SIDE: usize = CELLS * SAMPLES;

/// How the frame is sampled.
pub const INPUT: Input =
    Input { width: SIDE, height: SIDE, bgr: false, scale: [1.0; 3], offset: [0.0; 3], fit: Fit::Stretch, padding: 0.0 };

/// From the samples to the cells: red, then green, then blue, from 0 to 255.
pub fn graph() -> Graph {
    let mut builder = GraphBuilder::new(&[1, 3, SIDE, SIDE]);
    let window = Window { size: [SAMPLES; 2], stride: [SAMPLES; 2], dilation: [1; 2], pad: [0; 2] };
    let cells = builder.node(Op::Pool { kind: PoolKind::Mean, window }, &[builder.input()], &[1, 3, CELLS, CELLS]);
    builder.finish(&[cells])
}

/// What [`graph`] gives, for a frame in host memory.
pub fn on_cpu(frame: &Frame<'_>) -> Result<Vec<f32>, DetectError> {
    let mut cells = vec![0.0; 3 * CELLS * CELLS];
    let samples = preprocess(frame, &INPUT)?.to_floats();
    for (number, line) in samples.chunks(SIDE).enumerate() {
        for (cell, run) in cells[number / SAMPLES * CELLS..].iter_mut().zip(line.chunks(SAMPLES)) {
            *cell += run.iter().sum::<f32>() / (SAMPLES * SAMPLES) as f32;
        }
    }
    Ok(cells)
}
