//! ONNX Runtime, loaded at run time, with its CPU, CUDA or TensorRT provider.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use linewatch_core::config::model::{ModelConfig, Precision};
use linewatch_core::detector::Detector;
use linewatch_model::Model;
use linewatch_model::cpu::CpuEngine;
use linewatch_model::graph::Tensor;
use linewatch_model::probe::Reference;
use ort::environment::Environment;
use ort::ep::{self, ExecutionProviderDispatch};
use ort::session::Session;
use ort::value::TensorRef;
use sha2::{Digest, Sha256};

use crate::engine_cache;
use crate::error::StartError;
use crate::kind::EngineKind;

const LIBRARY_NAMES: [&str; 2] = ["libonnxruntime.so.1", "libonnxruntime.so"];

/// Starts a provider once it agrees with the CPU engine. TensorRT tries each wider precision before it gives up,
/// and each that fails adds its reason to `refusals`.
pub fn open(
    kind: EngineKind,
    model: &Model,
    config: &ModelConfig,
    cache_dir: &Path,
    refusals: &mut Vec<String>,
) -> Result<(Box<dyn Detector>, String), StartError> {
    let environment = environment(config)?;
    let reference = Reference::new(model).map_err(StartError::Cpu)?;
    for &precision in precisions(kind, config) {
        let name = match kind {
            EngineKind::Tensorrt => format!("TensorRT provider in {precision}"),
            EngineKind::OnnxruntimeCuda => "CUDA provider".into(),
            _ => "CPU provider".into(),
        };
        // TensorRT may build or load its engine only at the first run, so that is part of starting.
        let start = |providers: &[ExecutionProviderDispatch]| {
            let mut session = session(environment, providers, model).map_err(refused)?;
            let network = move |input: &Tensor| run(&mut session, input).map_err(one_line);
            let mut engine = CpuEngine::around(model, config.thresholds(), Box::new(network));
            let outputs = reference.frames().map(|frame| engine.outputs(&frame)).collect::<Result<Vec<_>, _>>()?;
            Ok::<_, StartError>((engine, outputs))
        };
        let (engine, outputs) = match kind {
            EngineKind::Tensorrt => {
                let (provider, folder) = tensorrt(model, config, precision, cache_dir)?;
                // CUDA takes the nodes that TensorRT declines.
                let providers = [provider.error_on_failure(), ep::CUDA::default().build()];
                match engine_cache::start_or_rebuild(&folder, || start(&providers)) {
                    Ok(started) => started,
                    Err(error) => {
                        refusals.push(format!("the {name} did not start: {error}"));
                        continue;
                    }
                }
            }
            EngineKind::OnnxruntimeCuda => start(&[ep::CUDA::default().build().error_on_failure()])?,
            _ => start(&[ep::CPU::default().with_arena_allocator(true).build().error_on_failure()])?,
        };
        let verdict =
            if precision == Precision::Int8 { reference.judge_calibrated(&outputs) } else { reference.judge(&outputs) };
        match verdict {
            Ok(()) => return Ok((Box::new(engine), format!("ONNX Runtime's {name}"))),
            Err(disagreement) => refusals.push(format!("the {name} failed the probe: {disagreement}")),
        }
    }
    Err(StartError::Disagrees(std::mem::take(refusals)))
}

/// The process's one environment. A library that is missing now may be named by a later configuration.
pub fn environment(config: &ModelConfig) -> Result<&'static Environment, StartError> {
    static ENVIRONMENT: OnceLock<Result<Environment, String>> = OnceLock::new();
    let named = config.onnxruntime_library.clone().or_else(|| std::env::var_os("ORT_DYLIB_PATH").map(PathBuf::from));
    let builder = match named {
        Some(path) => ort::init_from(std::path::absolute(&path).unwrap_or(path)).map_err(refused)?,
        None => LIBRARY_NAMES.iter().find_map(|name| ort::init_from(name).ok()).ok_or(StartError::NoOnnxRuntime)?,
    };
    ENVIRONMENT.get_or_init(|| builder.with_telemetry(false).build().map_err(one_line)).as_ref().map_err(refused)
}

fn precisions(kind: EngineKind, config: &ModelConfig) -> &'static [Precision] {
    match (kind, config.tensorrt.precision) {
        (EngineKind::Tensorrt, Some(Precision::Int8)) => &[Precision::Int8, Precision::Fp16, Precision::Fp32],
        (EngineKind::Tensorrt, Some(Precision::Fp16) | None) => &[Precision::Fp16, Precision::Fp32],
        _ => &[Precision::Fp32],
    }
}

/// The provider, and the folder in which it keeps its engines.
fn tensorrt(
    model: &Model,
    config: &ModelConfig,
    precision: Precision,
    cache_dir: &Path,
) -> Result<(ExecutionProviderDispatch, PathBuf), StartError> {
    let table = config.tensorrt.calibration_table.as_ref().filter(|_| precision == Precision::Int8);
    let table = table
        .map(|path| std::fs::read(path).map_err(|cause| StartError::File { path: path.clone(), cause }))
        .transpose()?;
    // The accelerator has no 32-bit arithmetic.
    let dla_core = config.tensorrt.dla_core.filter(|_| precision != Precision::Fp32);
    // The provider's own key leaves out the weights and its version, so whatever shapes the engine names the folder.
    let key = Sha256::new_with_prefix(model.onnx())
        .chain_update(table.as_deref().unwrap_or_default())
        .chain_update(format!("{precision} {dla_core:?} {}", ort::info()));
    let folder = cache_dir.join(format!("tensorrt-{:.32x}", key.finalize()));
    let unwritable = |cause| StartError::File { path: folder.clone(), cause };
    std::fs::create_dir_all(&folder).map_err(unwritable)?;
    let mut provider = ep::TensorRT::default()
        .with_fp16(precision != Precision::Fp32)
        .with_int8(precision == Precision::Int8)
        .with_layer_norm_fp32_fallback(precision != Precision::Fp32)
        .with_engine_cache(true)
        .with_engine_cache_path(folder.display());
    if let Some(core) = dla_core {
        provider = provider.with_dla(true).with_dla_core(core.into());
    }
    if let Some(table) = table {
        // The provider looks for the table in its cache folder. TensorRT's own tables are text that starts so.
        std::fs::write(folder.join("calibration"), &table).map_err(unwritable)?;
        provider = provider
            .with_int8_calibration_table_name("calibration")
            .with_int8_use_native_calibration_table(table.starts_with(b"TRT-"));
    }
    Ok((provider.build(), folder))
}

fn session(environment: &Environment, providers: &[ExecutionProviderDispatch], model: &Model) -> ort::Result<Session> {
    // Spinning threads would heat a fanless cabinet between frames.
    let builder = Session::builder(environment)?.with_intra_op_spinning(false)?.with_inter_op_spinning(false)?;
    builder.with_execution_providers(providers)?.commit_from_memory(model.onnx())
}

fn run(session: &mut Session, input: &Tensor) -> ort::Result<Vec<Tensor>> {
    let data = input.to_floats();
    let outputs = session.run(ort::inputs![TensorRef::from_array_view((input.shape.clone(), &data[..]))?])?;
    let convert = |value: ort::value::ValueRef<'_>| {
        let (shape, data) = value.try_extract_tensor::<f32>()?;
        Ok(Tensor::from_floats(&shape.iter().map(|&size| size as usize).collect::<Vec<_>>(), data))
    };
    outputs.values().map(convert).collect()
}

fn refused(error: impl std::fmt::Display) -> StartError {
    StartError::OnnxRuntime(one_line(error))
}

fn one_line(error: impl std::fmt::Display) -> String {
    error.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}
