//! Kernels that can be cut into blocks in many ways, of which the best depends on the GPU and the batch size.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::driver::Device;
use crate::kernel::{Grid, Kernel, MAX_SHARED_BYTES, Template};

/// The most registers that a tile may need by its estimate, which leaves the compiler a few.
const MAX_REGISTERS: usize = 232;

/// One way to cut a product into blocks and warps. The names follow `kernels/conv.cu`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tile {
    /// The block's output pixels, down and across.
    pub size: [usize; 2],
    pub warps_m: usize,
    pub warps_n: usize,
    pub warps_k: usize,
    /// A warp's pixels, in sixteens.
    pub m_tiles: usize,
    /// A warp's channels, in eights. It is even.
    pub n_tiles: usize,
    pub chunk_octets: usize,
    pub stages: usize,
}

/// A layer that becomes a kernel once a [`Tile`] is chosen.
pub trait Tiled: Display {
    fn template(&self) -> Template;

    /// What decides the best tile. Layers with one key share theirs.
    fn key(&self) -> String;

    /// The tiles that can run it, fastest first by a model of the GPU.
    fn ranked_tiles(&self, batch: usize, device: &Device) -> Vec<Tile>;

    fn kernel(&self, tile: &Tile, device: &Device) -> Kernel;

    /// Its weights in the order in which the kernel's lanes read them.
    fn weights(&self, tile: &Tile) -> Vec<u8>;

    /// Operations on tensor cores for one image, padding included. An INT8 one counts as half.
    fn flops(&self) -> usize;

    /// The activations that it reads and writes for one image.
    fn bytes(&self) -> usize;
}

impl Tile {
    pub fn warps(&self) -> usize {
        self.warps_m * self.warps_n * self.warps_k
    }

    pub fn channels(&self) -> usize {
        8 * self.warps_n * self.n_tiles
    }

    /// How many blocks fit on an SM, if each thread has these registers and each block this shared memory.
    pub fn resident_blocks(&self, registers: usize, shared_bytes: usize, device: &Device) -> usize {
        /// An SM has four partitions, each with its own warps, registers and tensor core.
        const REGISTERS_PER_PARTITION: usize = 16384;
        const WARPS_PER_SM: usize = 48;
        const RESERVED_PER_BLOCK: usize = 1024;
        if registers > MAX_REGISTERS || shared_bytes > MAX_SHARED_BYTES {
            return 0;
        }
        let by_registers = 4 * (REGISTERS_PER_PARTITION / (32 * registers.next_multiple_of(8))) / self.warps();
        let by_memory = device.shared_per_sm / (shared_bytes + RESERVED_PER_BLOCK);
        by_registers.min(by_memory).min(WARPS_PER_SM / self.warps()).min(16)
    }
}

impl Display for Tile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size: [height, width], warps_m, warps_n, warps_k, chunk_octets, stages, .. } = self;
        let channels = self.channels();
        let chunk = 8 * chunk_octets;
        write!(formatter, "[{height}x{width}x{channels} warps {warps_m}x{warps_n}x{warps_k} k {chunk}x{stages}]")
    }
}

/// The blocks that the busiest SM takes. In a batch, the other half's kernels fill about half of a last round's gaps.
/// The maps of a single image pass for a batch here, which can cost them the best tile.
pub fn busiest_share(grid: Grid, batch: usize, device: &Device) -> f64 {
    let blocks = grid.blocks(batch / 2) + grid.blocks(batch.div_ceil(2));
    let whole = blocks.div_ceil(device.sms) as f64;
    if batch > 1 { whole.midpoint(blocks as f64 / device.sms as f64).max(1.0) } else { whole }
}

/// The tiles in rising order of their estimated times.
pub fn fastest_first(mut timed: Vec<(f64, Tile)>) -> Vec<Tile> {
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    timed.into_iter().map(|(_, tile)| tile).collect()
}
