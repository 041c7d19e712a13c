//! Lists the tiles that can run a convolution, fastest first by a model of the GPU.

use super::tile::{Layout, Tile};
use super::{ConvShape, MAX_BLOCK_CHANNELS};
use crate::driver::Device;
use crate::kernel::MAX_SHARED_BYTES;

const MAX_REGISTERS: usize = 232;
const MAX_PASSES: usize = 24;

/// The tiles for this shape. There are none only if a single pixel's window overflows shared memory.
pub fn ranked_tiles(shape: &ConvShape, batch: usize, device: &Device) -> Vec<Tile> {
    let mut scored = Vec::new();
    for rows in warp_shapes(shape) {
        for warps_k in [1, 2, 4, 8].into_iter().filter(|warps_k| (2..=16).contains(&(rows.warps() * warps_k))) {
            for chunk_octets in chunk_sizes(shape).filter(|octets| octets % warps_k == 0) {
                let chunks = shape.octets().div_ceil(chunk_octets);
                for stages in (chunks.min(2)..=chunks.min(8)).filter(|&stages| stages <= 4 || stages == chunks) {
                    let tile = Tile { warps_k, chunk_octets, stages, ..rows };
                    let layout = tile.layout(shape);
                    let resident = tile.resident_blocks(&layout, device.shared_per_sm);
                    let fits = layout.shared_bytes <= MAX_SHARED_BYTES.min(device.shared_per_sm - 1024);
                    if fits && resident > 0 && layout.registers <= MAX_REGISTERS {
                        scored.push((clocks(shape, &tile, &layout, resident, batch, device), tile));
                    }
                }
            }
        }
    }
    scored.sort_by(|a, b| a.0.total_cmp(&b.0));
    scored.into_iter().map(|(_, tile)| tile).collect()
}

/// Chunk sizes that leave little padding in the last chunk.
fn chunk_sizes(shape: &ConvShape) -> impl Iterator<Item = usize> {
    let octets = shape.octets();
    let taps = shape.taps();
    [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 32].into_iter().filter(move |&chunk| {
        let tight = octets.next_multiple_of(chunk) * 4 <= octets * 5 || chunk == 2 && octets > 1;
        tight && (chunk % 2 == 0 || chunk == octets || chunk == 1 && taps > 9)
    })
}

/// Every split of a block's pixels and channels among warps that wastes little of either.
fn warp_shapes(shape: &ConvShape) -> Vec<Tile> {
    let mut tiles = Vec::new();
    for (warps_m, m_tiles) in [1, 2, 4, 5, 8].into_iter().flat_map(|warps| [1, 2, 4, 5].map(|tiles| (warps, tiles))) {
        let size = pixel_block(shape, 16 * warps_m * m_tiles);
        for (warps_n, n_tiles) in (1..=5).flat_map(|warps| [2, 4, 6, 8, 10].map(|tiles| (warps, tiles))) {
            let tile = Tile { size, warps_m, warps_n, warps_k: 1, m_tiles, n_tiles, chunk_octets: 1, stages: 1 };
            let tight = shape.channels.next_multiple_of(tile.channels()) * 5 <= shape.channels.next_multiple_of(16) * 6;
            if tight && m_tiles * n_tiles <= 40 && tile.channels() <= MAX_BLOCK_CHANNELS {
                tiles.push(tile);
            }
        }
    }
    tiles
}

/// The rectangle of at most `pixels` that covers the map in the fewest blocks, and then has the smallest halo.
fn pixel_block(shape: &ConvShape, pixels: usize) -> [usize; 2] {
    if shape.is_flat() {
        return [1, pixels];
    }
    let [height, width] = shape.output;
    let sizes = (1..=pixels.min(width)).map(|across| [height.div_ceil(height.div_ceil(pixels / across)), across]);
    let merit = |size: &[usize; 2]| {
        let blocks = height.div_ceil(size[0]) * width.div_ceil(size[1]);
        let halo: usize =
            (0..2).map(|axis| (size[axis] - 1) * shape.window.stride[axis] + shape.window.size[axis]).product();
        (blocks * (4 * pixels + halo), size[0])
    };
    sizes.min_by_key(merit).unwrap_or([1, 1])
}

/// The clock cycles that the busiest SM needs.
fn clocks(shape: &ConvShape, tile: &Tile, layout: &Layout, resident: usize, batch: usize, device: &Device) -> f64 {
    let blocks_per_sm = layout.grid.blocks(batch).div_ceil(device.sms);
    let together = resident.min(blocks_per_sm) as f64;
    let warps = tile.warps() as f64;
    let chunks = layout.chunks as f64;
    let blocks = blocks_per_sm as f64;
    let m_tiles = tile.m_tiles as f64;
    let n_tiles = tile.n_tiles as f64;
    let steps = chunks * layout.steps as f64;
    let copied = 16.0 * chunks * (layout.halo[0] * layout.halo[1] * tile.chunk_octets + layout.chunk_weights) as f64;

    // What one block asks of each unit of the SM.
    let tensor = 1.7 * 4.0 * (warps * together / 4.0).ceil() / together * steps * m_tiles * n_tiles;
    let shared = warps * steps * (4.0 * m_tiles + 2.0 * n_tiles) + copied / 128.0;
    let fetch = copied / 48.0 + chunks * (layout.halo[0] * layout.halo[1]) as f64 * 0.7;
    let outside_loop = 100.0 + 25.0 * layout.passes as f64 + 20.0 * m_tiles * n_tiles;
    let issue = warps * (outside_loop + chunks * (20.0 + 6.0 * layout.passes as f64)) / 4.0;
    let busy = (tensor.powi(2) + shared.powi(2) + fetch.powi(2) + issue.powi(2)).sqrt();

    // What one block takes when it has the SM to itself.
    let waits = if tile.stages >= layout.chunks { 1.0 } else { chunks / (tile.stages - 1) as f64 };
    let arithmetic = steps * (7.0 * m_tiles * n_tiles).max(36.0) + 60.0 * chunks;
    let reduction = if tile.warps_k > 1 { 100.0 + 10.0 * (tile.warps_k as f64) * m_tiles * n_tiles } else { 0.0 };
    let alone = 700.0 + 3.0 * outside_loop + arithmetic.max(600.0 * (waits - 1.0)) + reduction + fetch / waits;

    let memory = (shape.bytes() * batch) as f64 / (13.0 * device.sms as f64);
    let unrolled_too_far = if layout.passes > MAX_PASSES { 4.0 } else { 1.0 };
    unrolled_too_far * ((blocks * busy).powi(2) + ((blocks / together).ceil() * alone).powi(2) + memory.powi(2)).sqrt()
}
