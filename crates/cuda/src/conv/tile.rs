//! One way to cut a convolution into blocks and warps, and what follows from it.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::{Conv, ConvShape, window_prelude};
use crate::kernel::{Grid, Kernel, MAX_SHARED_BYTES, template};

/// Weights up to this size are fetched through L1, where the blocks of an SM share them.
const CACHED_WEIGHT_BYTES: usize = 20 * 1024;

/// The names follow `kernels/conv.cu`.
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

/// A tile applied to a shape. Sizes in shared memory are in octets.
pub struct Layout {
    pub halo: [usize; 2],
    pub pixel_pitch: usize,
    pub row_pitch: usize,
    pub chunks: usize,
    /// A warp's steps in one chunk.
    pub steps: usize,
    pub chunk_weights: usize,
    /// The halo copies of one thread in one chunk.
    pub passes: usize,
    pub shared_bytes: usize,
    /// An estimate of a thread's registers.
    pub registers: usize,
    pub grid: Grid,
}

impl Tile {
    pub fn warps(&self) -> usize {
        self.warps_m * self.warps_n * self.warps_k
    }

    pub fn channels(&self) -> usize {
        8 * self.warps_n * self.n_tiles
    }

    pub fn layout(&self, shape: &ConvShape) -> Layout {
        let window = &shape.window;
        let halo = [0, 1].map(|axis| {
            (self.size[axis] - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1
        });
        // Eight consecutive output pixels must start in eight different groups of banks, also across a line's end.
        let pixel_pitch = self.chunk_octets | 1;
        let tight = halo[1].next_multiple_of(window.stride[1]) * pixel_pitch;
        let continues = |pitch: &usize| (window.stride[0] * pitch) % 8 == (self.size[1] * pixel_pitch) % 8;
        let row_pitch =
            if self.size[1].is_multiple_of(8) { tight } else { (tight..tight + 8).find(continues).unwrap_or(tight) };

        let steps = (shape.taps() * self.chunk_octets / self.warps_k).div_ceil(2);
        let chunk_weights = self.warps_k * steps * self.channels() * 2;
        let partial_sums = (self.warps_k - 1) * self.warps_m * self.warps_n * self.m_tiles * self.n_tiles * 32;
        let shared_bytes = 16 * (self.stages * (halo[0] * row_pitch + chunk_weights)).max(partial_sums);
        let chunks = shape.octets().div_ceil(self.chunk_octets);
        let passes = (halo[0] * halo[1]).div_ceil(32 * self.warps() / self.chunk_octets);
        let kept_addresses = if chunks > self.stages { passes * if shape.upsample > 1 { 3 } else { 2 } } else { 0 };
        let sums = 4 * self.m_tiles * self.n_tiles;
        let residual = if shape.residual_pitch > 0 { sums / 2 } else { 0 };
        let registers = 32 + sums + (8 * self.m_tiles + kept_addresses).max(residual);

        let tiles = if shape.is_flat() {
            Grid::new(shape.pixels(), self.size[1])
        } else {
            Grid::new(shape.output[0].div_ceil(self.size[0]) * shape.output[1].div_ceil(self.size[1]), 1)
        };
        let grid = Grid { repeat: shape.channels.div_ceil(self.channels()), ..tiles };
        Layout { halo, pixel_pitch, row_pitch, chunks, steps, chunk_weights, passes, shared_bytes, registers, grid }
    }

    /// How many blocks fit on an SM that has this much shared memory.
    pub fn resident_blocks(&self, layout: &Layout, shared_per_sm: usize) -> usize {
        /// An SM has four partitions, each with its own warps, registers and tensor core.
        const REGISTERS_PER_PARTITION: usize = 16384;
        const WARPS_PER_SM: usize = 48;
        const RESERVED_PER_BLOCK: usize = 1024;
        let by_registers = 4 * (REGISTERS_PER_PARTITION / (32 * layout.registers.next_multiple_of(8))) / self.warps();
        by_registers
            .min(shared_per_sm / (layout.shared_bytes + RESERVED_PER_BLOCK))
            .min(WARPS_PER_SM / self.warps())
            .min(16)
    }

    pub fn kernel(&self, shape: &ConvShape, shared_per_sm: usize) -> Kernel {
        let layout = self.layout(shape);
        debug_assert!(layout.shared_bytes <= MAX_SHARED_BYTES);
        let prelude = window_prelude(shape.input, shape.output, &shape.window)
            .pair("TILE", self.size)
            .pair("HALO", layout.halo)
            .ints(&[
                ("FLAT", shape.is_flat().into()),
                ("IN_OCTETS", shape.octets()),
                ("UPSAMPLE", shape.upsample),
                ("OUT_PITCH", shape.channels),
                ("RESIDUAL_PITCH", shape.residual_pitch),
                ("WARPS_M", self.warps_m),
                ("WARPS_N", self.warps_n),
                ("WARPS_K", self.warps_k),
                ("M_TILES", self.m_tiles),
                ("N_TILES", self.n_tiles),
                ("CHUNK_OCTETS", self.chunk_octets),
                ("CHUNKS", layout.chunks),
                ("STAGES", self.stages),
                ("PIXEL_PITCH", layout.pixel_pitch),
                ("ROW_PITCH", layout.row_pitch),
                ("RESIDENT_BLOCKS", self.resident_blocks(&layout, shared_per_sm).max(1)),
                ("CACHED_WEIGHT_BYTES", CACHED_WEIGHT_BYTES),
            ])
            .code(&find_source(shape))
            .code(&shape.epilogue);
        prelude.kernel(template!("conv"), 4 + shape.sources.len(), 32 * self.warps(), layout.grid, layout.shared_bytes)
    }

    /// The weights in the order in which the kernel's lanes read them.
    pub fn pack(&self, conv: &Conv) -> Vec<u8> {
        let shape = &conv.shape;
        let layout = self.layout(shape);
        let octets = shape.octets();
        let warp_octets = self.chunk_octets / self.warps_k;
        let mut packed = Vec::with_capacity(16 * layout.grid.repeat * layout.chunks * layout.chunk_weights);
        for block in 0..layout.grid.repeat {
            for first_octet in (0..layout.chunks * self.chunk_octets).step_by(warp_octets) {
                for step in 0..layout.steps {
                    let units = [2 * step, 2 * step + 1].map(|unit| {
                        let tap = unit / warp_octets;
                        let octet = first_octet + unit % warp_octets;
                        (tap < shape.taps() && octet < octets).then_some(8 * (tap * octets + octet))
                    });
                    self.pack_step(conv, block * self.channels(), units, &mut packed);
                }
            }
        }
        packed
    }

    /// `units` are where the step's two octets start in a row of the weights.
    fn pack_step(&self, conv: &Conv, first_channel: usize, units: [Option<usize>; 2], packed: &mut Vec<u8>) {
        let row_length = conv.weights.len() / conv.shape.channels;
        for pair in (0..self.warps_n * self.n_tiles).step_by(2) {
            for lane in 0..32 {
                for tile in [pair, pair + 1] {
                    let channel = first_channel + self.channel_of(tile, lane / 4);
                    for unit in units {
                        let start = unit.map(|unit| channel * row_length + unit + lane % 4 * 2);
                        match start.and_then(|start| conv.weights.get(start..start + 2)) {
                            Some([low, high]) => {
                                packed.extend_from_slice([low.to_ne_bytes(), high.to_ne_bytes()].as_flattened())
                            }
                            _ => packed.extend_from_slice(&[0; 4]),
                        }
                    }
                }
            }
        }
    }

    /// The block's channel behind a column of one of its tiles: the inverse of `group_channel` in the kernel.
    fn channel_of(&self, tile: usize, column: usize) -> usize {
        let in_warp = tile % self.n_tiles;
        let group_tiles = (self.n_tiles - in_warp / 4 * 4).min(4);
        8 * (tile - in_warp % 4) + column / 2 * 2 * group_tiles + in_warp % 4 * 2 + column % 2
    }
}

fn find_source(shape: &ConvShape) -> String {
    let mut code =
        "DEVICE void find_source(const Args& args, int octet, const uint4*& source, int& pitch, bool& coarse) {\n"
            .to_owned();
    let mut first = 0;
    for (number, source) in shape.sources.iter().enumerate() {
        let test = if number == 0 { String::new() } else { format!("if (octet >= {first}) ") };
        let word = 4 + number;
        let pitch = source.pitch;
        let coarse = source.coarse;
        let address = format!("args.at<const uint4>({word}) + (octet - {first})");
        let _ = writeln!(code, "    {test}source = {address}, pitch = {pitch}, coarse = {coarse};");
        first += source.octets;
    }
    code + "}\n"
}

impl std::fmt::Display for Tile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { size: [height, width], warps_m, warps_n, warps_k, chunk_octets, stages, .. } = self;
        let channels = self.channels();
        let chunk = 8 * chunk_octets;
        write!(formatter, "[{height}x{width}x{channels} warps {warps_m}x{warps_n}x{warps_k} k {chunk}x{stages}]")
    }
}
