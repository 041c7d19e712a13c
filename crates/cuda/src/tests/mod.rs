//! Tests of the whole compiler. Those named `gpu_*` run kernels; `tools/gpu-test` says how.

mod cases;
mod chains;
mod compiles;
mod detection;
mod fusion;
mod net;
mod operators;
mod quantised;
mod random;
mod serving;
mod shapes;
mod transformers;

use linewatch_core::detector::Thresholds;

use crate::Options;
use crate::engine::Setup;
use crate::lower::Precision;

const PLAIN: Setup = Setup { precision: Precision::Half, is_gated: false };

fn options(cache_dir: &std::path::Path, max_batch: usize) -> Options<'_> {
    Options { thresholds: Thresholds::default(), max_batch, cache_dir, tune: false }
}
