//! Runs a detector's box branch only around the rows whose score passes.
//!
//! The steps that the scores do not need are moved behind the scoring. A convolution among them is *gated* if each
//! row of the outputs depends only on its pixels near that row's place: a block with no passing row near it returns
//! at once. What is computed from the pixels that it leaves unwritten is never read.

mod reach;

use std::collections::HashSet;
use std::ops::Range;

use linewatch_model::contract::{Contract, Field, Scores};
use linewatch_model::graph::Graph;

use crate::conv::{ConvWord, Gate};
use crate::program::{BufferId, Program, Stage, Step, Word, Work};

/// `program` must have its decoding steps. It stays as it is if nothing can be gated.
pub fn gate_box_branch(program: &mut Program, graph: &Graph, contract: &Contract) {
    let Scores::PerClass { classes, objectness, every_class: false, .. } = contract.head.scores else { return };
    let Some(scoring) = program.steps.iter().position(|step| step.stage == Stage::Decode) else { return };
    let Some(keys) = program.steps[scoring].writes().next() else { return };
    let span = |field: Field, items: usize| {
        let last =
            field.offset + (contract.head.rows - 1) * field.row_stride + items.saturating_sub(1) * field.item_stride;
        (program.outputs[field.output].stored.buffer, field.offset..last + 1)
    };
    // A softmax may take in one more item than there are labels.
    let scored: Vec<_> =
        [span(classes, contract.labels.len() + 1)].into_iter().chain(objectness.map(|it| span(it, 1))).collect();
    let is_needed = needed_for(&program.steps[..scoring], &scored);

    let mut gated = 0;
    for (step, _) in program.steps.iter_mut().zip(&is_needed).filter(|(step, needed)| !**needed && step.maps == 1) {
        let Work::Conv(conv) = &mut step.work else { continue };
        let reach = conv.result.and_then(|result| reach::to_rows(graph, &contract.head, result));
        if let Some(reach) = reach.filter(|reach| reach.margin == 0 || !conv.shape.is_flat()) {
            conv.shape.gate = Some(Gate { margin: reach.margin, rows: contract.head.rows });
            step.words[ConvWord::Gate as usize] = Word::Gate(keys, 8 * reach.first_row);
            gated += 1;
        }
    }
    if gated > 0 {
        let mut steps: Vec<_> = program.steps.drain(..).enumerate().collect();
        steps.sort_by_key(|(number, _)| !is_needed.get(*number).copied().unwrap_or(*number == scoring));
        program.steps = steps.into_iter().map(|(_, step)| step).collect();
    }
}

/// For each step, whether these elements of these buffers depend on it.
fn needed_for(steps: &[Step], spans: &[(BufferId, Range<usize>)]) -> Vec<bool> {
    let mut read = HashSet::new();
    let mut is_needed = vec![false; steps.len()];
    for (step, needed) in steps.iter().zip(&mut is_needed).rev() {
        let overlaps = |span: &Range<usize>| {
            step.part.as_ref().is_none_or(|part| part.elements.start < span.end && span.start < part.elements.end)
        };
        let is_wanted =
            |buffer| read.contains(&buffer) || spans.iter().any(|(own, span)| *own == buffer && overlaps(span));
        *needed = step.writes().any(is_wanted);
        if *needed {
            read.extend(step.reads());
        }
    }
    is_needed
}
