//! The dense convolution of `kernels/conv.cu`: its shapes, its tiles and the layout of its weights.

mod search;
mod tile;

use half::f16;
use linewatch_model::graph::Window;

pub use search::ranked_tiles;
pub use tile::Tile;

use crate::kernel::Prelude;

/// The most output channels that one block computes.
pub const MAX_BLOCK_CHANNELS: usize = 256;

/// One buffer's share of the input channels.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceShape {
    pub octets: usize,
    /// The buffer's octets per pixel.
    pub pitch: usize,
    /// It is read through [`ConvShape::upsample`].
    pub coarse: bool,
}

/// All that the kernel's source depends on besides the tile. Sizes are height, then width.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConvShape {
    pub input: [usize; 2],
    pub output: [usize; 2],
    pub window: Window,
    pub sources: Vec<SourceShape>,
    pub upsample: usize,
    /// Output channels, a multiple of eight.
    pub channels: usize,
    /// The residual's channels per pixel, or 0 without one.
    pub residual_pitch: usize,
    /// The C++ function `epilogue`.
    pub epilogue: String,
}

impl ConvShape {
    /// What decides the best tile. Layers that differ only in where their inputs lie, or in their epilogue, share it.
    pub fn key(&self) -> String {
        let Self { input, output, window, upsample, channels, .. } = self;
        format!("{input:?} {output:?} {window:?} {upsample} {} {channels} {}", self.octets(), self.residual_pitch > 0)
    }

    pub fn octets(&self) -> usize {
        self.sources.iter().map(|source| source.octets).sum()
    }

    pub fn taps(&self) -> usize {
        self.window.size[0] * self.window.size[1]
    }

    pub fn pixels(&self) -> usize {
        self.output[0] * self.output[1]
    }

    /// Each output pixel reads only its own input pixel, so tiles need not follow lines or images.
    pub fn is_flat(&self) -> bool {
        self.taps() == 1 && self.window.stride == [1, 1] && self.input == self.output
    }

    /// Floating-point operations for one image, padding included.
    pub fn flops(&self) -> usize {
        2 * self.pixels() * self.channels * self.taps() * 8 * self.octets()
    }

    /// The bytes of one image's input, residual and output.
    pub fn bytes(&self) -> usize {
        let shrink = |source: &SourceShape| if source.coarse { self.upsample * self.upsample } else { 1 };
        let input =
            self.sources.iter().map(|source| 16 * source.octets * self.input[0] * self.input[1] / shrink(source));
        input.sum::<usize>() + 2 * self.pixels() * self.channels * (1 + usize::from(self.residual_pitch > 0))
    }
}

#[derive(Debug)]
pub struct Conv {
    pub shape: ConvShape,
    /// By output channel, then tap, then input channel.
    pub weights: Vec<f16>,
}

/// The constants of every kernel with a sliding window.
pub fn window_prelude(input: [usize; 2], output: [usize; 2], window: &Window) -> Prelude {
    Prelude::default()
        .pair("IN", input)
        .pair("OUT", output)
        .pair("KERNEL", window.size)
        .pair("STRIDE", window.stride)
        .pair("DILATION", window.dilation)
        .pair("PAD", window.pad)
}

impl std::fmt::Display for ConvShape {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { window: Window { size, stride, .. }, output: [height, width], channels, .. } = self;
        write!(formatter, "{}x{}/{} {}>{channels} {height}x{width}", size[0], size[1], stride[0], 8 * self.octets())
    }
}
