//! The dense convolution of `kernels/conv.cu`: its shapes, its tiles and the layout of its weights.

mod layout;
mod search;
mod source;
mod weights;

use std::fmt;

use linewatch_model::graph::{ValueId, Window};

pub use source::{epilogue_function, window_prelude};
pub use weights::{pack_lead, pack_tail};

use crate::driver::Device;
use crate::encoding::Encoding;
use crate::kernel::{Kernel, Template, template};
use crate::tiled::{Tile, Tiled};

/// The most output channels that one block computes.
pub const MAX_BLOCK_CHANNELS: usize = 256;

pub const POINTWISE: Window = Window { size: [1, 1], stride: [1, 1], dilation: [1, 1], pad: [0, 0] };

/// The kernel's words ahead of its sources: `Word` in `kernels/conv_tile.cuh`.
#[derive(Debug, Clone, Copy)]
pub enum ConvWord {
    Output,
    Weights,
    Bias,
    Factors,
    Padding,
    Residual,
    LeadWeights,
    LeadBias,
    TailWeights,
    TailBias,
    Gate,
    FirstSource,
}

/// One buffer's share of the input channels.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceShape {
    pub octets: usize,
    /// The buffer's octets per pixel.
    pub pitch: usize,
    /// It is read through [`ConvShape::upsample`].
    pub coarse: bool,
}

/// A map that the epilogue reads at the output's position.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Residual {
    /// The buffer's channels per pixel.
    pub pitch: usize,
    pub channels: usize,
    pub encoding: Encoding,
    /// It is the lead's input, and is read from shared memory.
    pub is_in_lead: bool,
}

/// A 1x1 convolution that takes the results straight from the registers.
#[derive(Debug, Clone, PartialEq)]
pub struct Tail {
    pub channels: usize,
    pub epilogue: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Written {
    Map(Encoding),
    /// Only the largest, or with a `sign` of -1 the least, of each pixel's first `channels` results.
    Extreme {
        sign: i32,
        channels: usize,
    },
}

/// A block returns at once unless a row passes whose pixel is in its tile or no more than `margin` away.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Gate {
    pub margin: usize,
    /// The rows of one image.
    pub rows: usize,
}

/// All that the kernel's source depends on besides the tile. Sizes are height, then width.
#[derive(Debug, Clone, PartialEq)]
pub struct ConvShape {
    pub input: [usize; 2],
    pub output: [usize; 2],
    pub window: Window,
    pub sources: Vec<SourceShape>,
    pub upsample: usize,
    /// Output channels, in whole octets.
    pub channels: usize,
    /// Input and weights are INT8.
    pub is_integer: bool,
    /// Each channel reads only itself. Only a lead can be.
    pub is_depthwise: bool,
    /// Each pixel's sums are divided by the deviation of its input, whose square is raised by this much.
    pub norm_epsilon: Option<f32>,
    /// Each channel's sum has a factor.
    pub is_scaled: bool,
    /// The body of the C++ function of sum and residual.
    pub epilogue: String,
    /// The convolution that computes the input in shared memory. The words' sources are then its own.
    pub lead: Option<Box<ConvShape>>,
    pub tail: Option<Tail>,
    /// This and `written` belong to the tail, if there is one.
    pub residual: Option<Residual>,
    pub written: Written,
    pub gate: Option<Gate>,
}

impl ConvShape {
    /// An FP16 convolution of one buffer, with nothing before or after it.
    pub fn plain(input: [usize; 2], output: [usize; 2], window: Window, octets: usize, channels: usize) -> Self {
        Self {
            input,
            output,
            window,
            sources: vec![SourceShape { octets, pitch: octets, coarse: false }],
            upsample: 1,
            channels,
            is_integer: false,
            is_depthwise: false,
            norm_epsilon: None,
            is_scaled: false,
            epilogue: String::new(),
            lead: None,
            tail: None,
            residual: None,
            written: Written::Map(Encoding::Half),
            gate: None,
        }
    }

    /// Layers that differ only in where their inputs lie, or in their epilogue, have the same.
    fn key(&self) -> String {
        let Self { input, window, upsample, is_integer, is_scaled, .. } = self;
        let lead = self.lead.as_ref().map(|lead| lead.key());
        format!("{self} {input:?} {window:?} {upsample} {is_integer} {is_scaled} {} {lead:?}", self.residual.is_some())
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

    /// The channels that reach the epilogue that writes.
    pub fn last_channels(&self) -> usize {
        self.tail.as_ref().map_or(self.channels, |tail| tail.channels)
    }

    /// The convolution that reads the sources.
    fn first(&self) -> &Self {
        self.lead.as_deref().unwrap_or(self)
    }

    /// Each output pixel reads only its own input pixel, so tiles need not follow lines or images.
    pub fn is_flat(&self) -> bool {
        self.taps() == 1 && self.window.stride == [1, 1] && self.input == self.output && self.lead.is_none()
    }

    fn flops(&self) -> usize {
        let tail = self.tail.as_ref().map_or(0, |tail| tail.channels);
        let lead = self.lead.as_ref().map_or(0, |lead| if lead.is_depthwise { 0 } else { lead.flops() });
        2 * self.pixels() * self.channels * (self.taps() * 8 * self.octets() + tail) + lead
    }

    fn bytes(&self) -> usize {
        let first = self.first();
        let shrink = |source: &SourceShape| if source.coarse { first.upsample * first.upsample } else { 1 };
        let columns = first.input[1].min(first.output[1] * first.window.stride[1] + first.window.size[1] - 1);
        let input = |source: &SourceShape| 16 * source.octets * first.input[0] * columns / shrink(source);
        let residual = self.residual.filter(|residual| !residual.is_in_lead);
        let residual = residual.map_or(0, |residual| residual.channels * residual.encoding.bytes());
        let output = match self.written {
            Written::Map(encoding) => self.last_channels() * encoding.bytes(),
            Written::Extreme { .. } => Encoding::Float.bytes(),
        };
        first.sources.iter().map(input).sum::<usize>() + self.pixels() * (residual + output)
    }
}

#[derive(Debug)]
pub struct Conv {
    pub shape: ConvShape,
    /// FP16 or INT8, by output channel, then tap, then input channel.
    pub weights: Vec<u8>,
    /// The value that it stores, if that is one map.
    pub result: Option<ValueId>,
}

const TEMPLATE: Template =
    template!("conv", after "conv_halo", "conv_tile", "conv_load", "conv_lead", "conv_norm", "conv_write");

impl Tiled for Conv {
    fn template(&self) -> Template {
        TEMPLATE
    }

    fn key(&self) -> String {
        self.shape.key()
    }

    fn ranked_tiles(&self, batch: usize, device: &Device) -> Vec<Tile> {
        search::ranked_tiles(&self.shape, batch, device)
    }

    fn kernel(&self, tile: &Tile, device: &Device) -> Kernel {
        source::kernel(&self.shape, tile, device)
    }

    fn weights(&self, tile: &Tile) -> Vec<u8> {
        weights::pack(self, tile)
    }

    fn flops(&self) -> usize {
        self.shape.flops()
    }

    fn bytes(&self) -> usize {
        self.shape.bytes()
    }
}

impl fmt::Display for ConvShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { window: Window { size, stride, .. }, output: [height, width], channels, .. } = self;
        if let Some(lead) = &self.lead {
            write!(formatter, "{lead}, ")?;
        }
        let kinds =
            [(self.is_integer, "int8 "), (self.is_depthwise, "depthwise "), (self.norm_epsilon.is_some(), "norm ")];
        let kind: String = kinds.iter().filter(|(is_so, _)| *is_so).map(|(_, word)| *word).collect();
        let inputs = self.octets() * if self.is_integer { 16 } else { 8 };
        let tail = self.tail.as_ref().map(|tail| format!(">{}", tail.channels)).unwrap_or_default();
        write!(formatter, "{kind}{}x{}/{} {inputs}>{channels}{tail} {height}x{width}", size[0], size[1], stride[0])
    }
}

impl fmt::Display for Conv {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "conv {}", self.shape)
    }
}
