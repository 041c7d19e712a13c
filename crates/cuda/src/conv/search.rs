//! Lists the tiles that can run a convolution, fastest first by a model of the GPU.

use linewatch_model::graph::Window;

use super::layout::{Layout, LeadLayout};
use super::{ConvShape, MAX_BLOCK_CHANNELS};
use crate::driver::Device;
use crate::tiled::{Tile, busiest_share, fastest_first};

const MAX_PASSES: usize = 24;

/// The tiles for this shape. There are none only if a single pixel's window overflows shared memory.
pub fn ranked_tiles(shape: &ConvShape, batch: usize, device: &Device) -> Vec<Tile> {
    let mut timed = Vec::new();
    let most_along_k = if shape.lead.is_some() { 1 } else { 8 };
    for rows in warp_shapes(shape) {
        let fits = |warps_k: &usize| *warps_k <= most_along_k && (2..=16).contains(&(rows.warps() * warps_k));
        for warps_k in [1, 2, 4, 8].into_iter().filter(fits) {
            for chunk_octets in chunk_sizes(shape).filter(|octets| octets % warps_k == 0) {
                let chunks = shape.octets().div_ceil(chunk_octets);
                for stages in (chunks.min(2)..=chunks.min(8)).filter(|&stages| stages <= 4 || stages == chunks) {
                    let tile = Tile { warps_k, chunk_octets, stages, ..rows };
                    let layout = Layout::new(shape, &tile);
                    let resident = layout.resident_blocks(&tile, device);
                    if resident > 0 {
                        timed.push((clocks(shape, &tile, &layout, resident, batch, device), tile));
                    }
                }
            }
        }
    }
    fastest_first(timed)
}

/// Chunk sizes that leave little padding in the last chunk.
fn chunk_sizes(shape: &ConvShape) -> impl Iterator<Item = usize> {
    let octets = shape.octets();
    let taps = shape.taps();
    // A lead computes all channels at once.
    let may_split = shape.lead.is_none();
    let usual = [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 32];
    usual.into_iter().chain((!may_split && !usual.contains(&octets)).then_some(octets)).filter(move |&chunk| {
        let tight = octets.next_multiple_of(chunk) * 4 <= octets * 5 || chunk == 2 && octets > 1;
        tight && (may_split || chunk == octets) && (chunk % 2 == 0 || chunk == octets || chunk == 1 && taps > 9)
    })
}

/// Every split of a block's pixels and channels among warps that wastes little of either.
fn warp_shapes(shape: &ConvShape) -> Vec<Tile> {
    let mut tiles = Vec::new();
    let heights: &[usize] = if shape.is_flat() { &[1, 2, 3, 4, 5] } else { &[1, 2, 4, 5, 8, 10] };
    for (warps_m, &m_tiles) in [1, 2, 4, 5, 8].into_iter().flat_map(|warps| heights.iter().map(move |m| (warps, m))) {
        let size = pixel_block(shape, 16 * warps_m, m_tiles);
        for (warps_n, n_tiles) in (1..=5).flat_map(|warps| [2, 4, 6, 8, 10, 12, 14, 16].map(|tiles| (warps, tiles))) {
            let tile = Tile { size, warps_m, warps_n, warps_k: 1, m_tiles, n_tiles, chunk_octets: 1, stages: 1 };
            let tight = shape.channels.next_multiple_of(tile.channels()) * 5 <= shape.channels.next_multiple_of(16) * 6;
            let suits_chain = match (&shape.lead, &shape.tail) {
                (_, Some(_)) => 8 * n_tiles == shape.channels && warps_n == 1,
                (Some(_), None) => tile.channels() >= shape.channels,
                (None, None) => n_tiles <= 10,
            };
            if tight && suits_chain && m_tiles * n_tiles <= 40 && tile.channels() <= MAX_BLOCK_CHANNELS {
                tiles.push(tile);
            }
        }
    }
    tiles
}

/// The rectangle of at most `strips` strips that covers the map in the fewest blocks, and then has the smallest halo.
fn pixel_block(shape: &ConvShape, strips: usize, m_tiles: usize) -> [usize; 2] {
    let pixels = strips * m_tiles;
    if shape.is_flat() {
        return [1, pixels];
    }
    let [height, width] = shape.output;
    let bands = height.div_ceil(m_tiles);
    let size = |across: usize| [m_tiles * bands.div_ceil(bands.div_ceil(strips / across)), across];
    let merit = |size: &[usize; 2]| {
        let blocks = height.div_ceil(size[0]) * width.div_ceil(size[1]);
        let halo: usize =
            (0..2).map(|axis| (size[axis] - 1) * shape.window.stride[axis] + shape.window.size[axis]).product();
        // With a narrower power of two in its width, no pitch keeps strips of two bands out of each other's banks.
        let needed = (m_tiles * shape.window.stride[0]).trailing_zeros().min(3);
        let conflicts = if size[0] > m_tiles && size[1].trailing_zeros() < needed { pixels / 2 } else { 0 };
        (blocks * (4 * pixels + halo + conflicts), size[0])
    };
    (1..=strips.min(width)).map(size).min_by_key(merit).unwrap_or([m_tiles, 1])
}

/// The row tiles that a warp loads for each step, on average, as strips share them between the window's lines.
fn row_loads(shape: &ConvShape, m_tiles: usize, octets: usize) -> f64 {
    let Window { size, stride, dilation, .. } = shape.window;
    let span = (m_tiles - 1) * stride[0] + (size[0] - 1) * dilation[0] + 1;
    let shared = if (size[1] * octets).is_multiple_of(2) { span as f64 / size[0] as f64 } else { f64::MAX };
    shared.min(m_tiles as f64)
}

/// What a lead and a tail add to the work of one warp.
#[derive(Default)]
struct Chained {
    products: f64,
    /// Clock cycles of shared memory and L1.
    shared: f64,
    instructions: f64,
}

impl Chained {
    fn new(shape: &ConvShape, tile: &Tile, layout: &Layout) -> Self {
        let mut work = Self::default();
        let mut add = |rounds: usize, steps: usize, m_tiles: usize, n_tiles: usize, loads: f64| {
            work.products += (rounds * steps * m_tiles * n_tiles) as f64;
            work.shared += (rounds * steps * 4) as f64 * loads;
            work.instructions += (rounds * m_tiles * (20 * n_tiles + 30)) as f64;
        };
        if let Some(tail) = &shape.tail {
            let n_tiles = tail.channels.div_ceil(8);
            add(1, tile.n_tiles / 2, tile.m_tiles, n_tiles, n_tiles as f64 / 2.0);
        }
        if let Some((lead, lead_layout)) = shape.lead.as_ref().zip(layout.lead) {
            let LeadLayout { halo, m_tiles, rounds, steps, holds_weights, .. } = lead_layout;
            if lead.is_depthwise {
                work.shared += (rounds * (12 * m_tiles + 100)) as f64;
                work.instructions += (rounds * (140 * m_tiles + 110)) as f64;
            } else {
                let weight_loads = if holds_weights { 0 } else { lead.channels / 16 };
                add(
                    rounds,
                    steps,
                    m_tiles,
                    lead.channels / 8,
                    row_loads(lead, m_tiles, lead.octets()) + weight_loads as f64,
                );
            }
            work.instructions += (8 * (halo.pixels() * lead.octets()).div_ceil(32 * tile.warps())) as f64;
        }
        work
    }
}

/// The clock cycles that the busiest SM needs. The factors are fitted to timed tiles, on 8 and on 132 SMs of an H200.
fn clocks(shape: &ConvShape, tile: &Tile, layout: &Layout, resident: usize, batch: usize, device: &Device) -> f64 {
    let blocks = busiest_share(layout.grid, batch, device);
    let together = blocks.ceil().min(resident as f64);
    let [warps, warps_k, n_tiles] = [tile.warps(), tile.warps_k, tile.n_tiles].map(|count| count as f64);
    let [chunks, passes] = [layout.chunks, layout.passes].map(|count| count as f64);
    let sums = (tile.m_tiles * tile.n_tiles) as f64;
    let steps = chunks * layout.steps as f64;
    let input_octets = match layout.lead {
        Some(lead) => lead.halo.pixels() * shape.first().octets(),
        None => layout.chunks * layout.halo.pixels() * tile.chunk_octets,
    };
    let copied = 16.0 * (input_octets + layout.chunks * layout.chunk_weights) as f64;

    let chained = Chained::new(shape, tile, layout);
    let for_norm = if shape.norm_epsilon.is_some() { 11.6 * 8.0 / tile.channels() as f64 } else { 0.0 };
    let products = steps * sums * (1.0 + for_norm) + chained.products;

    // What one block asks of each unit of the SM.
    let tensor = 5.5 * (warps * together / 4.0).ceil() / together * products;
    let loads = steps * (4.0 * row_loads(shape, tile.m_tiles, tile.chunk_octets / tile.warps_k) + 2.0 * n_tiles);
    let shared = 0.78 * warps * (loads + chained.shared) + copied / 128.0;
    let fetch = copied / 760.0 + 0.6 * chunks * layout.halo.pixels() as f64;
    let epilogue = 20.0 * sums;
    let both_ends = 92.0 + 9.0 * passes + 0.35 * chained.instructions;
    let issue = warps * (both_ends + epilogue / warps_k + chunks * (20.0 + 16.0 * passes)) / 4.0;
    let busy = (tensor.powi(2) + shared.powi(2) + fetch.powi(2) + issue.powi(2)).sqrt();

    // What a round of resident blocks waits for besides.
    let waits = if tile.stages >= layout.chunks { 1.0 } else { chunks / (tile.stages - 1) as f64 };
    let main_loop = steps * (2.4 * sums).max(13.0) + 137.0 * chunks + 2.4 * chained.products;
    let reduction = if tile.warps_k > 1 { 10.0 * (10.0 + warps_k * sums) } else { 0.0 };
    let latency =
        435.0 + 2.6 * (both_ends + epilogue) + main_loop.max(350.0 * (waits - 1.0)) + reduction + 1.9 * fetch / waits;

    let unrolled_too_far = if layout.passes > MAX_PASSES { 4.0 } else { 1.0 };
    // A block that fills its SM leaves no room for the kernels of the batch's other half.
    let crowding = if resident == 1 && batch > 1 { 1.06 } else { 1.0 };
    // A block's warps all stop at each barrier.
    let in_step = 1.0 + 0.012 * warps;
    let straddles_lines = if layout.chunks > 1 && !tile.chunk_octets.is_power_of_two() { 1.04 } else { 1.0 };
    unrolled_too_far * crowding * in_step * straddles_lines * blocks * (busy + latency / together)
}
