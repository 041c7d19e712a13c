//! The CUDA engine, checked against the CPU engine before it serves.

use std::path::Path;

use linewatch_core::detector::{Detector, Thresholds};
use linewatch_model::Model;

/// Gives the engine and a description of it.
pub fn open(
    _: &Model,
    _: Thresholds,
    _max_batch: usize,
    _cache_dir: &Path,
) -> Result<(Box<dyn Detector>, String), String> {
    Err("this build has no CUDA engine".into())
}
