//! Orders a program's steps as loosely as their data allow, and lays its buffers out in one arena.

use crate::program::{Buffer, Program};

const ALIGNMENT: usize = 256;

#[derive(Debug)]
pub struct Plan {
    /// For each step, the earlier ones that it waits for, less those that the others imply.
    pub waits_for: Vec<Vec<usize>>,
    /// Each computed buffer's place in the arena of one image. Multiply by the images of a sub-batch.
    pub offsets: Vec<usize>,
    pub arena_bytes: usize,
}

/// The steps that touch one buffer.
#[derive(Clone, Default)]
struct Uses {
    writers: Vec<usize>,
    all: Vec<usize>,
    /// The host reads it or writes it once, so nothing may take its place later.
    kept: bool,
}

impl Plan {
    pub fn new(program: &Program) -> Self {
        let mut uses = vec![Uses::default(); program.buffers.len()];
        let ports = program.outputs.iter().chain([&program.input]).chain(program.choices.iter().map(|(_, port)| port));
        ports.for_each(|port| uses[port.stored.buffer.0].kept = true);
        let mut ancestors: Vec<Vec<bool>> = Vec::new();
        let mut waits_for = Vec::new();
        for (number, step) in program.steps.iter().enumerate() {
            let mut writers: Vec<usize> = step.reads().flat_map(|buffer| uses[buffer.0].writers.clone()).collect();
            writers.sort_unstable();
            let mut own = vec![false; program.steps.len()];
            let mut direct = Vec::new();
            for writer in writers.into_iter().rev() {
                if !std::mem::replace(&mut own[writer], true) {
                    own.iter_mut().zip(&ancestors[writer]).for_each(|(own, inherited)| *own |= inherited);
                    direct.push(writer);
                }
            }
            ancestors.push(own);
            waits_for.push(direct);
            step.writes().for_each(|buffer| uses[buffer.0].writers.push(number));
            step.writes().chain(step.reads()).for_each(|buffer| uses[buffer.0].all.push(number));
        }

        // Two buffers share memory only if the data already order them, so sharing never holds a branch back.
        let ends_before = |early: &Uses, late: &Uses| {
            let ordered = |writer: &usize| early.all.iter().all(|&user| ancestors[*writer][user]);
            !early.kept && !late.writers.is_empty() && late.writers.iter().all(ordered)
        };
        let size = |buffer: usize| match program.buffers[buffer] {
            Buffer::Computed(bytes) => bytes.next_multiple_of(ALIGNMENT),
            Buffer::Constant(_) => 0,
        };
        let mut order: Vec<usize> = (0..uses.len()).filter(|&buffer| size(buffer) > 0).collect();
        order.sort_by_key(|&buffer| std::cmp::Reverse(size(buffer)));
        let mut offsets = vec![0; uses.len()];
        let mut arena_bytes = 0;
        for (placed, &buffer) in order.iter().enumerate() {
            let clashes = |&&other: &&usize| {
                !ends_before(&uses[other], &uses[buffer]) && !ends_before(&uses[buffer], &uses[other])
            };
            let mut taken: Vec<_> =
                order[..placed].iter().filter(clashes).map(|&other| (offsets[other], size(other))).collect();
            taken.sort_unstable();
            let past = |start: usize, &(at, length): &(usize, usize)| {
                if start + size(buffer) <= at { start } else { start.max(at + length) }
            };
            offsets[buffer] = taken.iter().fold(0, past);
            arena_bytes = arena_bytes.max(offsets[buffer] + size(buffer));
        }
        Self { waits_for, offsets, arena_bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::Encoding;
    use crate::kernel::{Grid, Prelude, template};
    use crate::program::{BufferId, Port, Step, Stored, Word, Work};

    /// Step `n` writes buffer `n + 1`.
    fn program(sizes: &[usize], reads: &[Vec<usize>]) -> Program {
        let port = |buffer| Port {
            shape: vec![],
            stored: Stored {
                buffer: BufferId(buffer),
                encoding: Encoding::Float,
                offset: 0,
                strides: vec![],
                image_pitch: 0,
            },
        };
        let step = |(number, reads): (usize, &Vec<usize>)| {
            let words = [number + 1].iter().chain(reads).map(|&buffer| Word::start_of(BufferId(buffer))).collect();
            Step::new("", Work::Fixed(Prelude::default().kernel(template!("pool"), 1, 1, Grid::new(1, 1), 0)), words)
        };
        Program {
            buffers: sizes.iter().map(|&bytes| Buffer::Computed(bytes)).collect(),
            steps: reads.iter().enumerate().map(step).collect(),
            input: port(0),
            outputs: vec![port(reads.len())],
            choices: Vec::new(),
        }
    }

    #[test]
    fn a_chain_alternates_between_two_places() {
        let plan = Plan::new(&program(&[256; 7], &(0..6).map(|buffer| vec![buffer]).collect::<Vec<_>>()));
        assert_eq!(plan.arena_bytes, 3 * 256);
    }

    #[test]
    fn no_order_that_the_plan_allows_overwrites_a_buffer_still_needed() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let steps = rng.usize(1..25);
            let sizes: Vec<_> = (0..=steps).map(|_| 256 * rng.usize(1..6)).collect();
            let reads: Vec<Vec<_>> =
                (0..steps).map(|step| (0..2).map(|_| rng.usize(step.saturating_sub(3)..=step)).collect()).collect();
            let plan = Plan::new(&program(&sizes, &reads));
            let cells = |buffer: usize| plan.offsets[buffer] / 256..(plan.offsets[buffer] + sizes[buffer]) / 256;
            let mut arena = vec![usize::MAX; plan.arena_bytes / 256];
            arena[cells(0)].fill(0);
            let mut done = vec![false; steps];
            for _ in 0..steps {
                let ready = |&step: &usize| !done[step] && plan.waits_for[step].iter().all(|&earlier| done[earlier]);
                let step = rng.choice((0..steps).filter(ready).collect::<Vec<_>>()).unwrap();
                arena[cells(step + 1)].fill(step + 1);
                assert!(reads[step].iter().all(|&buffer| arena[cells(buffer)].iter().all(|&owner| owner == buffer)));
                done[step] = true;
            }
            assert!(arena[cells(steps)].iter().all(|&owner| owner == steps));
        }
    }
}
