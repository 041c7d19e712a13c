//! What follows from a convolution and a tile: its use of shared memory and registers, and its blocks.

use super::ConvShape;
use crate::driver::Device;
use crate::kernel::Grid;
use crate::tiled::Tile;

/// A lead with no more than this many registers of weights a lane holds them there.
const MAX_HELD_REGISTERS: usize = 36;

/// The input pixels of one block, as they lie in shared memory: `Halo` in `kernels/conv_halo.cuh`.
#[derive(Debug, Clone, Copy)]
pub struct Halo {
    pub size: [usize; 2],
    /// The pixels from one plane of columns to the next.
    pub plane: usize,
    /// The octets from one line to the next.
    pub pitch: usize,
    /// What a line adds to the phase of the swizzle.
    pub skew: usize,
}

impl Halo {
    /// The halo of `tile` output pixels, with `octets` for each of its own. A strip is `strip` pixels high.
    fn new(shape: &ConvShape, tile: [usize; 2], strip: usize, octets: usize) -> Self {
        let window = &shape.window;
        let size = [0, 1]
            .map(|axis| (tile[axis] - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1);
        let stride = window.stride[1];
        let columns = size[1].div_ceil(stride);
        // Even and odd columns are written together, so they should start half the banks apart.
        let plane = (columns..columns + 4).find(|plane| stride == 2 && plane * octets % 8 == 4).unwrap_or(columns);
        // Eight consecutive strips must start in eight different groups of banks, also across a line's end.
        let band = strip * window.stride[0];
        let group = 1 << octets.trailing_zeros().min(3);
        let tight = ((stride - 1) * plane + size[1] / stride) * octets;
        let is_one_band = tile[1].is_multiple_of(8) || tile[0] <= strip;
        let continues = |pitch: &usize| is_one_band || band * pitch % 8 == tile[1] * octets % 8;
        let pitch = (tight..tight + 8).step_by(group).find(continues).unwrap_or(tight);
        let skew = (0..8).find(|skew| is_one_band || band * skew % 8 == tile[1] % 8).unwrap_or(0);
        Self { size, plane, pitch, skew }
    }

    pub fn pixels(&self) -> usize {
        self.size[0] * self.size[1]
    }

    fn octets(&self) -> usize {
        (self.size[0] * self.pitch).next_multiple_of(8)
    }
}

/// How a block computes its lead.
#[derive(Debug, Clone, Copy)]
pub struct LeadLayout {
    pub halo: Halo,
    /// The pixels of a strip.
    pub m_tiles: usize,
    /// How often the busiest warp takes new strips.
    pub rounds: usize,
    pub steps: usize,
    pub holds_weights: bool,
    octets: usize,
    registers: usize,
}

impl LeadLayout {
    fn new(lead: &ConvShape, pixels: [usize; 2], warps: usize) -> Self {
        // A thread of a depthwise lead takes one octet of a strip, and a warp of a dense one takes 16 strips.
        let (items, per_round, tallest) =
            if lead.is_depthwise { (lead.octets(), 32 * warps, 4) } else { (1, 16 * warps, 128 / lead.channels) };
        let rounds = |m_tiles: usize| (pixels[0].div_ceil(m_tiles) * pixels[1] * items).div_ceil(per_round);
        // A round costs about as much to set up as one more pixel in each strip.
        let work = |&m_tiles: &usize| rounds(m_tiles) * (m_tiles + 1);
        let m_tiles = (1..=tallest.min(pixels[0])).min_by_key(work).unwrap_or(1);
        let rounds = rounds(m_tiles);
        let halo = Halo::new(lead, pixels, m_tiles, lead.octets());
        if lead.is_depthwise {
            let registers = 72 + 14 * m_tiles;
            return Self { halo, m_tiles, rounds, steps: 0, holds_weights: false, octets: halo.octets(), registers };
        }
        let steps = (lead.taps() * lead.octets()).div_ceil(2);
        let weight_registers = steps * lead.channels / 4;
        let holds_weights = weight_registers <= MAX_HELD_REGISTERS;
        let (weight_octets, held) = if holds_weights { (0, weight_registers) } else { (8 * weight_registers, 8) };
        let registers = 36 + held + lead.channels / 4 + m_tiles * (lead.channels / 2 + 4);
        Self { halo, m_tiles, rounds, steps, holds_weights, octets: halo.octets() + weight_octets, registers }
    }
}

/// A tile applied to a shape. Sizes in shared memory are in octets.
pub struct Layout {
    pub halo: Halo,
    pub lead: Option<LeadLayout>,
    pub chunks: usize,
    /// A warp's steps in one chunk.
    pub steps: usize,
    pub chunk_weights: usize,
    /// The halo copies of one thread in one chunk.
    pub passes: usize,
    /// Where a layer norm's moments lie.
    pub moments_at: usize,
    pub shared_bytes: usize,
    /// An estimate of a thread's registers.
    pub registers: usize,
    pub grid: Grid,
}

impl Layout {
    pub fn new(shape: &ConvShape, tile: &Tile) -> Self {
        let halo = Halo::new(shape, tile.size, tile.m_tiles, tile.chunk_octets);
        let lead = shape.lead.as_ref().map(|lead| LeadLayout::new(lead, halo.size, tile.warps()));
        let steps = (shape.taps() * tile.chunk_octets / tile.warps_k).div_ceil(2);
        let chunk_weights = tile.warps_k * steps * tile.channels() * 2;
        let partial_sums = (tile.warps_k - 1) * tile.warps_m * tile.warps_n * tile.m_tiles * tile.n_tiles * 32;
        let chunks = shape.octets().div_ceil(tile.chunk_octets);
        let staged = tile.stages * (halo.octets() + chunk_weights) + lead.map_or(0, |lead| lead.octets);
        let moments_at = staged.max(partial_sums);
        let row_tiles = tile.warps_m * tile.m_tiles;
        let moments = if shape.norm_epsilon.is_some() { 8 * row_tiles.max(tile.warps()) } else { 0 };
        let shared_bytes = 16 * (moments_at + moments);
        let passes = if lead.is_some() { 0 } else { halo.pixels().div_ceil(32 * tile.warps() / tile.chunk_octets) };

        let kept_addresses = if chunks > tile.stages { passes * if shape.upsample > 1 { 3 } else { 2 } } else { 0 };
        let sums = 4 * tile.m_tiles * tile.n_tiles;
        let residual = if shape.residual.is_some() { sums / 2 } else { 0 };
        let writing =
            residual + 8 * usize::from(shape.is_scaled) + 12 * tile.m_tiles * usize::from(shape.tail.is_some());
        let operands = (8 * tile.m_tiles).min(4 * tile.m_tiles + 20);
        let registers = 32 + sums + (operands + kept_addresses + moments / tile.warps()).max(writing);
        let registers = registers.max(lead.map_or(0, |lead| lead.registers));

        let tiles = if shape.is_flat() {
            Grid::new(shape.pixels(), tile.size[1])
        } else {
            Grid::new(shape.output[0].div_ceil(tile.size[0]) * shape.output[1].div_ceil(tile.size[1]), 1)
        };
        let grid = Grid { repeat: shape.channels.div_ceil(tile.channels()), ..tiles };
        Self { halo, lead, chunks, steps, chunk_weights, passes, moments_at, shared_bytes, registers, grid }
    }

    pub fn resident_blocks(&self, tile: &Tile, device: &Device) -> usize {
        tile.resident_blocks(self.registers, self.shared_bytes, device)
    }
}
