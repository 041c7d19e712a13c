//! The attention of `kernels/attention.cu`: its shapes and its tiles.
//!
//! In a [`Tile`], queries take the place of pixels and keys that of channels. A chunk is `8 * chunk_octets` keys.

use std::fmt;

use crate::driver::Device;
use crate::kernel::{Grid, Kernel, Prelude, Template, template};
use crate::tiled::{Tile, Tiled, busiest_share, fastest_first};

/// The longest query or value that a warp's registers hold.
pub const MAX_DEPTH: usize = 128;

#[derive(Debug)]
pub struct Attention {
    /// The independent products in one image: heads, times windows.
    pub matrices: usize,
    pub queries: usize,
    pub keys: usize,
    pub depth_octets: usize,
    pub value_octets: usize,
    pub is_biased: bool,
    /// What the kernel needs to find its operands.
    pub addressing: Prelude,
    pub words: usize,
}

impl Attention {
    fn depth_steps(&self) -> usize {
        self.depth_octets.div_ceil(2)
    }

    fn out_tiles(&self) -> usize {
        self.value_octets.next_multiple_of(2)
    }

    fn shared_bytes(&self, tile: &Tile) -> usize {
        let chunks = tile.stages * 8 * tile.chunk_octets * (2 * self.depth_steps() + self.out_tiles());
        let partial_results = (tile.warps_k - 1) * tile.warps_m * tile.m_tiles * (self.out_tiles() + 1) * 32;
        16 * chunks.max(partial_results)
    }

    fn resident_blocks(&self, tile: &Tile, device: &Device) -> usize {
        let per_row_tile = 4 * (self.depth_steps() + self.out_tiles() + tile.n_tiles) + 6;
        let registers = 32 + tile.m_tiles * per_row_tile + 16 * usize::from(self.is_biased);
        tile.resident_blocks(registers, self.shared_bytes(tile), device)
    }

    fn grid(&self, tile: &Tile) -> Grid {
        Grid::new(self.matrices * self.queries.div_ceil(tile.size[1]), 1)
    }

    fn tiles(&self) -> Vec<Tile> {
        let mut tiles = Vec::new();
        for (warps_m, warps_k) in
            [(1, 2), (1, 4), (1, 8), (2, 1), (2, 2), (2, 4), (4, 1), (4, 2), (4, 4), (8, 1), (8, 2)]
        {
            for (m_tiles, n_tiles) in [(1, 2), (1, 4), (1, 8), (2, 4), (2, 8)] {
                for chunk_octets in [1, 2, 4].map(|steps| steps * warps_k * n_tiles) {
                    let chunks = self.keys.div_ceil(8 * chunk_octets);
                    let size = [1, 16 * warps_m * m_tiles];
                    let stages = (chunks.min(2)..=chunks.min(5)).filter(|&stages| stages <= 3 || stages == chunks);
                    let tile = Tile { size, warps_m, warps_n: 1, warps_k, m_tiles, n_tiles, chunk_octets, stages: 1 };
                    tiles.extend(stages.map(|stages| Tile { stages, ..tile }));
                }
            }
        }
        tiles
    }

    /// The clock cycles that the busiest SM needs. The factors are fitted to timed tiles on an H200.
    fn clocks(&self, tile: &Tile, resident: usize, batch: usize, device: &Device) -> f64 {
        let blocks = busiest_share(self.grid(tile), batch, device);
        let together = blocks.ceil().min(resident as f64);
        let warps = tile.warps() as f64;
        let steps = self.keys.div_ceil(8 * tile.n_tiles * tile.warps_k) as f64;
        let chunks = self.keys.div_ceil(8 * tile.chunk_octets) as f64;
        let fragments = (tile.n_tiles * (2 * self.depth_steps() + self.out_tiles())) as f64 / 4.0;
        let products = 2.0 * fragments * tile.m_tiles as f64;
        let scores = 4.0 * (tile.m_tiles * tile.n_tiles) as f64;
        let copied = 16.0 * (self.keys * (self.depth_octets + self.value_octets)) as f64;

        let partition = (warps * together / 4.0).ceil() / together * steps * (8.0 * products + 4.4 * scores + 30.0);
        let shared = warps * steps * 4.0 * fragments + copied / 128.0;
        let busy = (partition.powi(2) + shared.powi(2) + (copied / 50.0).powi(2)).sqrt();

        let merge = 380.0 * ((tile.warps_k - 1) * tile.m_tiles) as f64;
        let waits = if tile.stages as f64 >= chunks { 0.0 } else { 600.0 * chunks / (tile.stages - 1) as f64 };
        let alone = 3400.0 + waits.max(steps * (3.7 * products + 5.4 * scores + 400.0)) + 53.0 * chunks + merge;
        let rounds = if batch > 1 { (blocks / together).max(1.0) } else { (blocks / together).ceil() };
        (blocks * busy).hypot(rounds * alone)
    }
}

impl Tiled for Attention {
    fn template(&self) -> Template {
        template!("attention")
    }

    fn key(&self) -> String {
        format!("{self} {}", self.is_biased)
    }

    fn ranked_tiles(&self, batch: usize, device: &Device) -> Vec<Tile> {
        let timed = |tile: Tile| {
            let resident = self.resident_blocks(&tile, device);
            (resident > 0).then(|| (self.clocks(&tile, resident, batch, device), tile))
        };
        fastest_first(self.tiles().into_iter().filter_map(timed).collect())
    }

    fn kernel(&self, tile: &Tile, device: &Device) -> Kernel {
        let prelude = self.addressing.clone().flag("BIASED", self.is_biased).ints(&[
            ("MATRICES", self.matrices),
            ("QUERIES", self.queries),
            ("KEYS", self.keys),
            ("DEPTH_OCTETS", self.depth_octets),
            ("VALUE_OCTETS", self.value_octets),
            ("WARPS_M", tile.warps_m),
            ("WARPS_K", tile.warps_k),
            ("M_TILES", tile.m_tiles),
            ("N_TILES", tile.n_tiles),
            ("CHUNK_KEYS", 8 * tile.chunk_octets),
            ("STAGES", tile.stages),
            ("RESIDENT_BLOCKS", self.resident_blocks(tile, device).max(1)),
        ]);
        prelude.kernel(self.template(), self.words, 32 * tile.warps(), self.grid(tile), self.shared_bytes(tile))
    }

    fn weights(&self, _: &Tile) -> Vec<u8> {
        Vec::new()
    }

    fn flops(&self) -> usize {
        2 * self.matrices * self.queries * self.keys * 8 * (self.depth_octets + self.value_octets)
    }

    fn bytes(&self) -> usize {
        16 * self.matrices * (self.queries + self.keys) * (self.depth_octets + self.value_octets)
    }
}

impl fmt::Display for Attention {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { matrices, queries, keys, depth_octets, value_octets, .. } = self;
        write!(formatter, "attention {matrices} of {queries}x{keys} {}>{}", 8 * depth_octets, 8 * value_octets)
    }
}
