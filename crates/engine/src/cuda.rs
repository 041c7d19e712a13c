//! The CUDA engine, checked against the CPU engine before it serves.

use std::path::Path;

use linewatch_core::detector::{Detector, Thresholds};
use linewatch_cuda::{CudaEngine, CudaError, Device, Gpu, Options, SelfTuning};
use linewatch_model::Model;

/// Gives the engine and a description of it. If FP16 fails, its reason is added to `refusals`.
pub(crate) fn open(
    model: &Model,
    thresholds: Thresholds,
    max_batch: usize,
    cache_dir: &Path,
    refusals: &mut Vec<String>,
) -> Result<(Box<dyn Detector>, String), CudaError> {
    let options = Options { thresholds, max_batch, cache_dir, tune: false };
    let engine = CudaEngine::open_gated(&Gpu::open(None)?, model, options)?;
    let description = describe(&engine);
    refusals.extend(engine.half_refused().map(Into::into));
    Ok((Box::new(SelfTuning::new(engine, model, options)), description))
}

/// The GPU and the precision, for people.
pub fn describe(engine: &CudaEngine) -> String {
    let Device { name, sms, .. } = engine.device();
    let precision = match (engine.half_refused(), engine.uses_int8()) {
        (Some(_), _) => "FP32",
        (None, true) => "INT8 and FP16",
        (None, false) => "FP16",
    };
    format!("{name}, {sms} SMs, {precision}")
}
