//! Opens engines together with the capture that feeds them, for the worker and for the commands that do its job.

use std::path::Path;

use linewatch_capture::{Capture, Generator};
use linewatch_conveyor::Conveyor;
use linewatch_core::config::Models;
use linewatch_core::config::model::{Device, ModelConfig};
use linewatch_core::detector::GpuContext;
use linewatch_engine::{Engine, ModelSet};

use crate::error::WorkerError;

const CONVEYOR_FPS: u16 = 30;

/// Opens sources for an engine, with `builtin:conveyor` among them.
pub fn capture(gpu: Option<GpuContext>) -> Result<Capture, WorkerError> {
    let conveyor = Generator::new(linewatch_conveyor::WIDTH, linewatch_conveyor::HEIGHT, CONVEYOR_FPS, || {
        let mut scene = Conveyor::new(0);
        move |time, pixels: &mut [u8]| {
            if let Ok(pixels) = pixels.try_into() {
                scene.render(time, pixels);
            }
        }
    });
    Ok(Capture::new(gpu, conveyor)?)
}

/// Starts one model, and a capture whose frames it can read.
pub fn open_engine(model: &ModelConfig, cache_dir: &Path) -> Result<(Engine, Capture), WorkerError> {
    let engine = while_gstreamer_starts([model], || linewatch_engine::open(model, cache_dir))?;
    let capture = capture(engine.detector.gpu_context())?;
    Ok((engine, capture))
}

/// Starts a set of models, and a capture whose frames all of them can read.
pub fn open_models(models: &Models, cache_dir: &Path) -> Result<(ModelSet, Capture), WorkerError> {
    let model_set = while_gstreamer_starts(models.values(), || ModelSet::open(models, cache_dir))?;
    let capture = capture(model_set.gpu_context())?;
    Ok((model_set, capture))
}

/// Starts engines and GStreamer side by side, since each takes a good part of the time to the first detection.
fn while_gstreamer_starts<'a, T>(models: impl IntoIterator<Item = &'a ModelConfig>, open: impl FnOnce() -> T) -> T {
    let gpu_decoders = models.into_iter().all(|model| matches!(model.device, Device::Auto | Device::Cuda));
    std::thread::scope(|scope| {
        scope.spawn(|| linewatch_capture::warm_up(gpu_decoders));
        open()
    })
}
