//! The constants and functions that make `kernels/conv.cu` one layer's kernel.

use std::fmt::Write;

use linewatch_model::graph::Window;

use super::layout::{Halo, Layout, LeadLayout};
use super::{ConvShape, ConvWord, TEMPLATE, Written};
use crate::driver::Device;
use crate::encoding::Encoding;
use crate::kernel::{Kernel, Prelude, literal};
use crate::tiled::Tile;

/// Weights up to this size are fetched through L1, where the blocks of an SM share them.
const CACHED_WEIGHT_BYTES: usize = 20 * 1024;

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

pub fn epilogue_function(name: &str, body: &str) -> String {
    format!("DEVICE float {name}(float x0, float residual) {{\n{body}}}\n")
}

pub fn kernel(shape: &ConvShape, tile: &Tile, device: &Device) -> Kernel {
    let layout = Layout::new(shape, tile);
    let mut prelude = with_halo(window_prelude(shape.input, shape.output, &shape.window), "HALO", layout.halo)
        .pair("TILE", tile.size)
        .ints(&[
            ("FLAT", shape.is_flat().into()),
            ("IN_OCTETS", shape.octets()),
            ("UPSAMPLE", shape.first().upsample),
            ("CHANNELS", shape.channels),
            ("WARPS_M", tile.warps_m),
            ("WARPS_N", tile.warps_n),
            ("WARPS_K", tile.warps_k),
            ("M_TILES", tile.m_tiles),
            ("N_TILES", tile.n_tiles),
            ("CHUNK_OCTETS", tile.chunk_octets),
            ("CHUNKS", layout.chunks),
            ("STAGES", tile.stages),
            ("RESIDENT_BLOCKS", layout.resident_blocks(tile, device).max(1)),
            ("CACHED_WEIGHT_BYTES", CACHED_WEIGHT_BYTES),
        ])
        .flag("INTEGERS", shape.is_integer)
        .flag("LEAD", shape.lead.is_some())
        .flag("GATED", shape.gate.is_some())
        .flag("NORMALISED", shape.norm_epsilon.is_some())
        .code(&find_source(shape.first()));
    if let Some(gate) = shape.gate {
        prelude = prelude.ints(&[("GATE_MARGIN", gate.margin), ("GATE_ROWS", gate.rows)]);
    }
    if let Some(epsilon) = shape.norm_epsilon {
        prelude = prelude.ints(&[("MOMENTS_AT", layout.moments_at)]).text("EPSILON", literal(epsilon));
    }
    if let Some((lead, lead_layout)) = shape.lead.as_deref().zip(layout.lead) {
        prelude = with_lead(prelude, lead, lead_layout);
    }
    let words = ConvWord::FirstSource as usize + shape.first().sources.len();
    with_writer(prelude, shape).kernel(TEMPLATE, words, 32 * tile.warps(), layout.grid, layout.shared_bytes)
}

fn with_halo(prelude: Prelude, name: &str, halo: Halo) -> Prelude {
    let [plane, pitch, skew] = ["PLANE", "PITCH", "SKEW"].map(|part| format!("{name}_{part}"));
    prelude.pair(name, halo.size).ints(&[(&plane, halo.plane), (&pitch, halo.pitch), (&skew, halo.skew)])
}

fn with_lead(prelude: Prelude, lead: &ConvShape, layout: LeadLayout) -> Prelude {
    with_halo(prelude, "LEAD_HALO", layout.halo)
        .pair("LEAD_IN", lead.input)
        .pair("LEAD_KERNEL", lead.window.size)
        .pair("LEAD_STRIDE", lead.window.stride)
        .pair("LEAD_PAD", lead.window.pad)
        .ints(&[
            ("LEAD_OCTETS", lead.octets()),
            ("LEAD_M_TILES", layout.m_tiles),
            ("LEAD_HOLDS_WEIGHTS", layout.holds_weights.into()),
        ])
        .flag("LEAD_IS_DEPTHWISE", lead.is_depthwise)
        .code(&epilogue_function("lead_epilogue", &lead.epilogue))
}

fn with_writer(prelude: Prelude, shape: &ConvShape) -> Prelude {
    let (encoding, extreme, real_channels) = match shape.written {
        Written::Map(encoding) => (encoding, 0, shape.last_channels()),
        Written::Extreme { sign, channels } => (Encoding::Float, sign, channels),
    };
    let epilogues = match &shape.tail {
        Some(tail) => {
            epilogue_function("inner_epilogue", &shape.epilogue) + &epilogue_function("epilogue", &tail.epilogue)
        }
        None => epilogue_function("epilogue", &shape.epilogue),
    };
    let residual = shape.residual;
    prelude
        .ints(&[
            ("OUT_PITCH", shape.last_channels()),
            ("REAL_CHANNELS", real_channels),
            ("RESIDUAL_PITCH", residual.map_or(0, |residual| residual.pitch)),
            ("RESIDUAL_CHANNELS", residual.map_or(0, |residual| residual.channels.next_multiple_of(8))),
        ])
        .text("OUT_CODING", encoding.coding())
        .text("RESIDUAL_CODING", residual.map_or(Encoding::Half, |residual| residual.encoding).coding())
        .text("EXTREME", format!("({extreme})"))
        .flag("SCALED", shape.is_scaled)
        .flag("TAIL", shape.tail.is_some())
        .flag("RESIDUAL_IN_LEAD", residual.is_some_and(|residual| residual.is_in_lead))
        .code(&epilogues)
}

fn find_source(shape: &ConvShape) -> String {
    let mut code =
        "DEVICE void find_source(const Args& args, int octet, const uint4*& source, int& pitch, bool& coarse) {\n"
            .to_owned();
    let mut first = 0;
    for (number, source) in shape.sources.iter().enumerate() {
        let test = if number == 0 { String::new() } else { format!("if (octet >= {first}) ") };
        let word = ConvWord::FirstSource as usize + number;
        let pitch = source.pitch;
        let coarse = source.coarse;
        let address = format!("args.at<const uint4>({word}) + (octet - {first})");
        let _ = writeln!(code, "    {test}source = {address}, pitch = {pitch}, coarse = {coarse};");
        first += source.octets;
    }
    code + "}\n"
}
