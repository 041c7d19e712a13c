//! `linewatch self-test`.

use linewatch_conveyor::{Accuracy, Conveyor};
use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_core::config::model::{Device, ModelConfig};
use linewatch_engine::EngineKind;

use crate::failure::Failure;
use crate::output;

/// Few, because the test also runs under emulation.
const FRAMES: usize = 3;
/// Lets one part in each frame be wrong, which another engine's rounding could cause, but no more.
const PASS_MARK: f64 = 0.9;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The engine to test: auto, cpu, cuda, onnxruntime-cpu, onnxruntime-cuda or tensorrt
    #[arg(long, default_value = "auto")]
    device: Device,
}

/// Whatever goes wrong is the appliance's fault here, so every failure has exit status 1.
pub fn run(Args { device }: Args) -> Result<(), Failure> {
    let mut stdout = linewatch_worker::claim_stdout().map_err(Failure::failed)?;
    let (engine, accuracy) =
        detect_conveyor(device).map_err(|cause| Failure::failed(format!("the self-test failed: {cause}")))?;
    let Accuracy { found, missed, wrong } = accuracy;
    let result = format!("the {engine} engine found {found} parts, missed {missed} and reported {wrong} wrongly");
    if accuracy.precision() < PASS_MARK || accuracy.recall() < PASS_MARK {
        return Err(Failure::failed(format!("the self-test failed: {result}")));
    }
    output::write(&mut stdout, format!("passed: {result}\n")).map(drop)
}

fn detect_conveyor(device: Device) -> Result<(EngineKind, Accuracy), Failure> {
    let spec = CaptureSpec::new(Source::Conveyor);
    linewatch_capture::preflight(&spec)?;
    let model = ModelConfig { device, ..ModelConfig::new(linewatch_conveyor::NAME) };
    let (mut engine, capture) = linewatch_worker::open_engine(&model, &linewatch_engine::default_cache_dir())?;
    let mut reader = capture.read(&spec)?;
    let scene = Conveyor::new(0);
    let mut accuracy = Accuracy::default();
    for _ in 0..FRAMES {
        let picture = reader.next_picture()?.ok_or_else(|| Failure::failed("the built-in scene ended"))?;
        let detections = engine.detector.detect(&[picture.frame()]).map_err(Failure::failed)?.concat();
        accuracy.add(&scene.parts(picture.position()), &detections);
    }
    Ok((engine.kind, accuracy))
}
