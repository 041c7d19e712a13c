//! The good patches that a model keeps, and the search for the nearest of them.

use std::ops::Range;

use linewatch_model::graph::Tensor;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::Matrix;

use crate::features::Patches;

/// The farthest patches, among which each round of the selection chooses.
const CANDIDATES: usize = 1024;
/// A round ends when its best candidate is this much nearer than a patch outside the candidates may be.
const SLACK: f32 = 0.8;
/// A round costs a pass over every patch, so it takes this many at the least.
const LEAST_IN_A_ROUND: usize = 32;
/// Numbers that are handled side by side, so that the compiler can use vector instructions.
const LANES: usize = 16;

pub struct Memory {
    channels: usize,
    /// One patch after another.
    numbers: Vec<f32>,
    /// The part that each patch is from, in rising order.
    parts: Vec<usize>,
}

/// A patch's tile, and its place in that.
type Origin = (usize, usize);

impl Memory {
    /// Takes tiles with the numbers of their parts, in the order of those. If they have more than `most` patches, it
    /// keeps those that leave no other far from its nearest. `progress` is told how many it has so far.
    pub fn new(tiles: &[(usize, &Patches)], most: usize, progress: impl FnMut(usize)) -> Self {
        let places = |(tile, (_, patches)): (usize, &(usize, &Patches))| (0..patches.count()).map(move |at| (tile, at));
        let mut kept: Vec<Origin> = tiles.iter().enumerate().flat_map(places).collect();
        if kept.len() > most {
            kept = farthest_first(tiles, &kept, most, progress);
            kept.sort_unstable();
        }
        Self {
            channels: tiles[0].1.channels,
            numbers: kept.iter().flat_map(|&(tile, at)| tiles[tile].1.one(at)).collect(),
            parts: kept.iter().map(|&(tile, _)| tiles[tile].0).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.parts.len()
    }

    /// Each patch's distance to its nearest in the memory that is not from the part `left_out`: 1 less their cosine.
    pub fn distances(&self, patches: &Patches, left_out: Option<usize>) -> Vec<f32> {
        let start_of = |part: usize| self.parts.partition_point(|other| *other < part);
        distances(patches, &self.numbers, left_out.map_or(0..0, |part| start_of(part)..start_of(part + 1)))
    }

    /// `[channels, patches]`.
    pub fn as_columns(&self) -> Tensor {
        let channel = |first: usize| self.numbers[first..].iter().step_by(self.channels).copied();
        Tensor::from_floats(&[self.channels, self.count()], (0..self.channels).flat_map(channel).collect::<Vec<_>>())
    }
}

/// The greedy k-centre selection of PatchCore, in rounds, so that nearly all of its work is matrix products.
fn farthest_first(
    tiles: &[(usize, &Patches)],
    origins: &[Origin],
    most: usize,
    mut progress: impl FnMut(usize),
) -> Vec<Origin> {
    let mut gaps = vec![f32::MAX; origins.len()];
    let mut order: Vec<usize> = (0..origins.len()).collect();
    let mut kept = Vec::new();
    // Nothing is far yet, so the first round takes one patch.
    let mut round = 1;
    while kept.len() < most {
        let count = round.min(order.len());
        order.select_nth_unstable_by(count - 1, |&a, &b| gaps[b].total_cmp(&gaps[a]).then(a.cmp(&b)));
        let outside = gaps[order[count - 1]];
        let candidate = |&index: &usize| (index, tiles[origins[index].0].1.one(origins[index].1));
        let mut candidates: Vec<_> = order[..count].iter().map(candidate).collect();
        let mut added = Vec::new();
        for taken in 0..count.min(most - kept.len()) {
            let gap_of = |at: usize| gaps[candidates[at].0];
            let best = (0..candidates.len()).max_by(|&a, &b| gap_of(a).total_cmp(&gap_of(b))).unwrap_or(0);
            if taken >= LEAST_IN_A_ROUND && gap_of(best) < SLACK * outside {
                break;
            }
            let (index, patch) = candidates.swap_remove(best);
            for (other, numbers) in &candidates {
                gaps[*other] = gaps[*other].min(1.0 - dot(&patch, numbers));
            }
            gaps[index] = f32::MIN;
            kept.push(origins[index]);
            added.extend(patch);
        }
        order.retain(|&index| gaps[index] > f32::MIN);
        let to_added = tiles.iter().flat_map(|(_, patches)| distances(patches, &added, 0..0));
        gaps.iter_mut().zip(to_added).for_each(|(gap, distance)| *gap = gap.min(distance));
        round = CANDIDATES;
        progress(kept.len());
    }
    kept
}

/// Each patch's distance to the nearest of `others`, but for those in `skipped`.
fn distances(patches: &Patches, others: &[f32], skipped: Range<usize>) -> Vec<f32> {
    let count = others.len() / patches.channels;
    let numbers = patches.all();
    let rows = GemmInputA::Unpacked(Matrix::from_data([patches.count(), patches.channels], &numbers[..]));
    let others = Matrix::from_data([count, patches.channels], others);
    let mut cosines = vec![0.0; patches.count() * count];
    GemmExecutor::<f32, f32, f32>::default()
        .gemm(&mut cosines, rows, GemmInputB::Unpacked(others.transposed()), GemmOptions::default())
        .expect("the matrices fit each other");
    cosines.chunks(count).map(|row| 1.0 - highest(&row[..skipped.start]).max(highest(&row[skipped.end..]))).collect()
}

fn highest(cosines: &[f32]) -> f32 {
    let (blocks, rest) = cosines.as_chunks::<LANES>();
    let mut best = [-1.0; LANES];
    for block in blocks {
        best = std::array::from_fn(|lane| if block[lane] > best[lane] { block[lane] } else { best[lane] });
    }
    best.iter().chain(rest).copied().fold(-1.0, f32::max)
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    let [(a, rest_of_a), (b, rest_of_b)] = [a, b].map(|numbers| numbers.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum::<f32>() + rest_of_a.iter().zip(rest_of_b).map(|(a, b)| a * b).sum::<f32>()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANNELS: usize = 40;

    /// One patch near each of these axes.
    fn near(axes: impl IntoIterator<Item = usize>, random: &mut fastrand::Rng) -> Patches {
        let patch = |axis: usize| {
            let raw: Vec<_> = (0..CHANNELS).map(|at| f32::from(at == axis) + 0.03 * random.f32()).collect();
            let length = dot(&raw, &raw).sqrt();
            raw.into_iter().map(move |number| number / length)
        };
        Patches::new(&axes.into_iter().flat_map(patch).collect::<Vec<_>>(), CHANNELS)
    }

    #[test]
    fn a_part_that_is_left_out_is_not_its_own_nearest() {
        let mut random = fastrand::Rng::with_seed(1);
        let tiles = [[0, 1], [0, 2], [0, 2], [0, 1]].map(|axes| near(axes, &mut random));
        let memory = Memory::new(&[(0, &tiles[0]), (1, &tiles[1]), (1, &tiles[2]), (2, &tiles[3])], 100, drop);
        let is_far = |left_out| memory.distances(&tiles[1], left_out).iter().map(|it| *it > 0.5).collect::<Vec<_>>();
        assert_eq!([is_far(None), is_far(Some(0)), is_far(Some(1))], [[false, false], [false, false], [false, true]]);
    }

    #[test]
    fn a_bounded_memory_keeps_every_rare_patch() {
        let mut random = fastrand::Rng::with_seed(2);
        let tile = |rare: usize| near(std::iter::repeat_n(0, 99).chain([rare % CHANNELS]), &mut random);
        let tiles: Vec<_> = (0..50).map(tile).collect();
        for most in [70, 2000, 4999] {
            let memory = Memory::new(&tiles.iter().enumerate().collect::<Vec<_>>(), most, drop);
            assert_eq!(memory.as_columns().shape, [CHANNELS, most]);
            let worst = tiles.iter().flat_map(|tile| memory.distances(tile, None)).fold(0.0, f32::max);
            assert!(worst < 0.02, "{worst} with {most}");
        }
    }
}
