//! Tests of the whole compiler. Those named `gpu_*` run kernels; `tools/gpu-test` says how.

mod cases;
mod compiles;
mod detection;
mod fusion;
mod net;
mod operators;
mod random;
mod shapes;

use linewatch_core::detector::Thresholds;

use crate::Options;

fn options(cache_dir: &std::path::Path, max_batch: usize) -> Options<'_> {
    Options { thresholds: Thresholds::default(), max_batch, cache_dir, tune: false }
}
