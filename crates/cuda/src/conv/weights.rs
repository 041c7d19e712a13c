//! Puts a convolution's weights in the order in which the kernel's lanes read them.

use super::layout::Layout;
use super::{Conv, ConvShape};
use crate::tiled::Tile;

pub fn pack(conv: &Conv, tile: &Tile) -> Vec<u8> {
    let shape = &conv.shape;
    let layout = Layout::new(shape, tile);
    let octets = shape.octets();
    let warp_octets = tile.chunk_octets / tile.warps_k;
    let mut packed = Vec::with_capacity(16 * layout.grid.repeat * layout.chunks * layout.chunk_weights);
    for block in 0..layout.grid.repeat {
        for first_octet in (0..layout.chunks * tile.chunk_octets).step_by(warp_octets) {
            for step in 0..layout.steps {
                let units = [2 * step, 2 * step + 1].map(|unit| {
                    let tap = unit / warp_octets;
                    let octet = first_octet + unit % warp_octets;
                    (tap < shape.taps() && octet < octets).then_some(16 * (tap * octets + octet))
                });
                pack_step(conv, tile, block * tile.channels(), units, &mut packed);
            }
        }
    }
    packed
}

/// One warp computes all channels of a lead, whatever the tile.
pub fn pack_lead(lead: &Conv) -> Vec<u8> {
    pack(lead, &one_warp(&lead.shape))
}

/// So it does for a tail, whose input channels come in the order of the main convolution's columns.
pub fn pack_tail(mut tail: Conv) -> Vec<u8> {
    let tiles = tail.shape.octets();
    for row in tail.weights.chunks_mut(16 * tiles) {
        let halves = row.as_chunks::<2>().0;
        let moved: Vec<u8> = (0..8 * tiles).flat_map(|at| halves[channel_of(tiles, at / 8, at % 8)]).collect();
        row.copy_from_slice(&moved);
    }
    pack(&tail, &one_warp(&tail.shape))
}

fn one_warp(shape: &ConvShape) -> Tile {
    let n_tiles = shape.channels.div_ceil(16) * 2;
    let chunk_octets = shape.octets();
    Tile { size: [1, 16], warps_m: 1, warps_n: 1, warps_k: 1, m_tiles: 1, n_tiles, chunk_octets, stages: 1 }
}

/// `units` are where the step's two octets start in a row of the weights.
fn pack_step(conv: &Conv, tile: &Tile, first_channel: usize, units: [Option<usize>; 2], packed: &mut Vec<u8>) {
    let row_length = conv.weights.len() / conv.shape.channels;
    for pair in (0..tile.warps_n * tile.n_tiles).step_by(2) {
        for lane in 0..32 {
            for column_tile in [pair, pair + 1] {
                let channel = first_channel + channel_of(tile.n_tiles, column_tile, lane / 4);
                for unit in units {
                    let start = unit.map(|unit| channel * row_length + unit + lane % 4 * 4);
                    let word = start.and_then(|start| conv.weights.get(start..)?.first_chunk::<4>());
                    packed.extend_from_slice(word.unwrap_or(&[0; 4]));
                }
            }
        }
    }
}

/// The block's channel behind a column of one of its tiles: the inverse of `group_channel` in the kernel.
fn channel_of(tiles_per_warp: usize, tile: usize, column: usize) -> usize {
    let in_warp = tile % tiles_per_warp;
    let group_tiles = (tiles_per_warp - in_warp / 4 * 4).min(4);
    8 * (tile - in_warp % 4) + column / 2 * 2 * group_tiles + in_warp % 4 * 2 + column % 2
}
