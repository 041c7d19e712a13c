//! Measures a model on this machine, for `linewatch bench` and `linewatch size`.

use std::path::Path;
use std::time::{Duration, Instant};

use linewatch_core::config::model::{Device, ModelConfig};
use linewatch_core::detector::Detector;
use linewatch_core::frame::{Frame, PixelFormat, Pixels};
use linewatch_cuda::{Ceilings, CudaEngine, CudaError, Gpu, Options, Stage};
use linewatch_model::{Model, probe};
use linewatch_platform::{Sensors, Tree};

use super::report::{BatchReport, BenchReport, LayerReport, Percentiles};
use crate::failure::Failure;

/// The frame that is timed: what a typical camera's decoder puts out.
const FRAME_SIZE: (u32, u32) = (1920, 1080);
/// Power sensors average over about a second, so a reading counts only after this long under load.
const POWER_SETTLES: Duration = Duration::from_millis(1200);
const MAX_ROUNDS: usize = 2000;

/// What to measure.
#[derive(Debug, Clone, Copy)]
pub struct BenchOptions<'a> {
    pub cache_dir: &'a Path,
    /// How long each figure is measured for.
    pub duration: Duration,
    pub sms: Option<u32>,
    pub tune: bool,
    pub layers: bool,
}

pub fn measure(config: &ModelConfig, options: BenchOptions<'_>) -> Result<BenchReport, Failure> {
    let model = linewatch_engine::load_model(config)?;
    let pixels = test_picture(&model);
    let frame = Frame::packed(PixelFormat::Nv12, FRAME_SIZE.0, FRAME_SIZE.1, &pixels);
    let mut report = BenchReport::new(config, &model);

    let BenchOptions { cache_dir, tune, .. } = options;
    let cuda_options = Options { thresholds: config.thresholds(), max_batch: config.batch, cache_dir, tune };
    let open = || Gpu::open(options.sms).and_then(|gpu| Ok((CudaEngine::open(&gpu, &model, cuda_options)?, gpu)));
    let opened = matches!(config.device, Device::Auto | Device::Cuda).then(open);
    let needs_cuda = config.device == Device::Cuda || options.sms.is_some() || options.tune || options.layers;
    match opened {
        Some(Ok((mut cuda, gpu))) => {
            report.engine = linewatch_engine::cuda::describe(&cuda);
            report.gpu_bytes = Some(cuda.gpu_bytes());
            report.bytes_per_frame = Some(cuda.bytes_per_frame());
            let ceilings = options.layers.then(|| Ceilings::measure(&gpu)).transpose().map_err(Failure::failed)?;
            report.ceilings = ceilings.map(Into::into);
            // The stages are timed with every output computed, as any other runtime would compute them.
            let mut serving = CudaEngine::open_gated(&gpu, &model, cuda_options).map_err(Failure::failed)?;
            for frames in batches(frame, config.batch) {
                let mut batch = whole_calls(&mut serving, &frames, options.duration)?;
                let passes = serving.time_passes(&frames, rounds(&batch, options.duration));
                batch.served = Some(Percentiles::of(passes.map_err(Failure::failed)?));
                add_gpu_detail(&mut batch, &mut cuda, &frames, options.duration, ceilings).map_err(Failure::failed)?;
                report.batches.push(batch);
            }
            let mut on_cpu = config.clone();
            on_cpu.device = Device::Cpu;
            let mut cpu = linewatch_engine::open_loaded(&model, &on_cpu, options.cache_dir)?;
            report.cpu_detect = Some(whole_calls(cpu.detector.as_mut(), &[frame], options.duration)?.detect);
        }
        Some(Err(cause)) if needs_cuda => return Err(Failure::bad_input(cause)),
        None if needs_cuda => return Err(Failure::bad_input("--sms, --tune and --layers need --device cuda")),
        // Also a model that the CUDA engine refuses: what counts is the engine that `run` would take.
        _ => {
            let mut other = linewatch_engine::open_loaded(&model, config, options.cache_dir)?;
            report.engine = other.description;
            for frames in batches(frame, other.detector.max_batch()) {
                report.batches.push(whole_calls(other.detector.as_mut(), &frames, options.duration)?);
            }
        }
    }
    report.peak_resident_bytes = peak_resident_bytes();
    Ok(report)
}

/// The probe picture as NV12: textured, so that the GPU is not timed on zeros.
fn test_picture(model: &Model) -> Vec<u8> {
    let mut input = model.contract.input.clone();
    input.width = FRAME_SIZE.0 as usize;
    input.height = FRAME_SIZE.1 as usize;
    let picture = probe::ProbePicture::new(&input);
    let Pixels::Host([rgb, ..]) = picture.frame().pixels else { return Vec::new() };
    let luma = rgb.data.iter().skip(1).step_by(3).copied();
    luma.chain(std::iter::repeat_n(128, input.width * input.height / 2)).collect()
}

fn batches(frame: Frame<'_>, largest: usize) -> impl Iterator<Item = Vec<Frame<'_>>> {
    std::iter::once(1).chain((largest > 1).then_some(largest)).map(move |size| vec![frame; size])
}

/// Times `detect` on the wall clock, from host frames to boxes.
fn whole_calls(detector: &mut dyn Detector, frames: &[Frame<'_>], duration: Duration) -> Result<BatchReport, Failure> {
    detector.detect(frames).map_err(Failure::failed)?;
    let root = Path::new("/");
    let sensors = Tree::open(root).ok().filter(|_| duration >= POWER_SETTLES).map(|tree| Sensors::open(&tree, root));
    let start = Instant::now();
    let mut times = Vec::new();
    while times.len() < 3 || start.elapsed() < duration {
        let call = Instant::now();
        detector.detect(frames).map_err(Failure::failed)?;
        times.push(call.elapsed());
    }
    let frames_per_s = (times.len() * frames.len()) as f64 / start.elapsed().as_secs_f64();
    let watts = sensors.and_then(|mut sensors| sensors.read().power_w);
    Ok(BatchReport::new(frames.len(), Percentiles::of(times), frames_per_s, watts))
}

fn rounds(report: &BatchReport, duration: Duration) -> usize {
    ((duration.as_secs_f64() * 1000.0 / report.detect.median_ms) as usize).clamp(100, MAX_ROUNDS)
}

fn add_gpu_detail(
    report: &mut BatchReport,
    cuda: &mut CudaEngine,
    frames: &[Frame<'_>],
    duration: Duration,
    ceilings: Option<Ceilings>,
) -> Result<(), CudaError> {
    let rounds = rounds(report, duration);
    let mut stage = |stage| cuda.time_stage(frames, stage, rounds).map(|times| Some(Percentiles::of(times)));
    report.preprocess = stage(Stage::Preprocess)?;
    report.network = stage(Stage::Network)?;
    report.decode = stage(Stage::Decode)?;
    if let Some(ceilings) = ceilings {
        report.layers = cuda.time_layers(frames)?.into_iter().map(|layer| LayerReport::new(layer, &ceilings)).collect();
    }
    Ok(())
}

fn peak_resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
    Some(kilobytes.parse::<u64>().ok()? * 1024)
}
