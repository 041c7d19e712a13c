//! Loads a model, and chooses, checks and starts its engine.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use linewatch_core::config::model::{BUILTIN_CONVEYOR, Family, ModelConfig};
use linewatch_core::detector::{DetectError, Detector, Output};
use linewatch_core::shape::ShapeKind;
use linewatch_model::Model;
use linewatch_model::cpu::CpuEngine;
use linewatch_model::probe::ProbePicture;

use crate::error::{self, EngineError, StartError};
use crate::kind::EngineKind;
use crate::{cuda, onnxruntime};

/// What `auto` tries, fastest first. TensorRT is left out, as its first start can take an hour.
const AUTOMATIC: [EngineKind; 3] = [EngineKind::Cuda, EngineKind::OnnxruntimeCuda, EngineKind::Cpu];
/// The number of scores in a fingerprint.
const FINGERPRINT_SCORES: usize = 32;

/// A model that has passed its checks on one engine.
pub struct Engine {
    /// Runs the model.
    pub detector: Box<dyn Detector>,
    /// The names of its classes.
    pub labels: Vec<Arc<str>>,
    /// The shape that its objects get.
    pub shapes: ShapeKind,
    /// The engine that was taken.
    pub kind: EngineKind,
    /// The same for people.
    pub description: String,
    /// Why a faster engine or a narrower precision was not taken.
    pub fallback: Option<String>,
    /// The model's SHA-256.
    pub digest: String,
}

/// Loads the model and starts its engine, which may take many seconds.
pub fn open(config: &ModelConfig, cache_dir: &Path) -> Result<Engine, EngineError> {
    open_loaded(&load_model(config)?, config, cache_dir)
}

/// Reads the model that `config` names, without starting an engine.
pub fn load_model(config: &ModelConfig) -> Result<Model, EngineError> {
    let loaded = if config.path == Path::new(BUILTIN_CONVEYOR) {
        Model::from_bytes(linewatch_conveyor::MODEL, config)
    } else if config.is_builtin() {
        return Err(EngineError::UnknownBuiltin(config.path.clone()));
    } else {
        Model::load(config)
    };
    loaded.map_err(|cause| EngineError::Load { path: config.path.clone(), cause })
}

/// Starts the device that `config` names, or for `auto`, the first that works.
pub fn open_loaded(model: &Model, config: &ModelConfig, cache_dir: &Path) -> Result<Engine, EngineError> {
    let named = EngineKind::named_by(config.device);
    let kinds = if named.is_some() { named.as_slice() } else { &AUTOMATIC };
    let mut refusals = Vec::new();
    for &kind in kinds {
        let is_optional = named.is_none() && kind == EngineKind::OnnxruntimeCuda;
        if is_optional && config.onnxruntime_library.is_none() && onnxruntime::environment(config).is_err() {
            continue;
        }
        match start(kind, model, config, cache_dir) {
            Ok(engine) => {
                let mut reasons = Vec::from_iter((!refusals.is_empty()).then(|| error::list(&refusals)));
                reasons.extend(engine.fallback);
                let fallback = (!reasons.is_empty()).then(|| reasons.join("; "));
                let reason = fallback.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
                tracing::info!("using the {kind} engine: {}{reason}", engine.description);
                return Ok(Engine { fallback, ..engine });
            }
            Err(cause) => refusals.push((kind, cause)),
        }
    }
    Err(EngineError::NoEngine { path: config.path.clone(), refusals })
}

/// Starts one engine and runs it once, so that a model that cannot work fails now rather than on the first frame.
pub fn start(kind: EngineKind, model: &Model, config: &ModelConfig, cache_dir: &Path) -> Result<Engine, StartError> {
    let mut refused_precisions = Vec::new();
    let (mut detector, description): (Box<dyn Detector>, _) = match kind {
        EngineKind::Cuda => cuda::open(model, config.thresholds(), config.batch, cache_dir, &mut refused_precisions)?,
        EngineKind::Cpu => {
            (Box::new(CpuEngine::new(model, config.thresholds()).map_err(StartError::Cpu)?), "rten, FP32".into())
        }
        _ => onnxruntime::open(kind, model, config, cache_dir, &mut refused_precisions)?,
    };
    if let Some(&score) = probe_scores(detector.as_mut(), model)?.first().filter(|best| **best > 1.01) {
        return Err(match model.family {
            Family::Anomaly => StartError::RawAnomalyScore(score),
            family => StartError::NotAProbability { family, score },
        });
    }
    let fallback = (!refused_precisions.is_empty()).then(|| refused_precisions.join("; "));
    let labels = model.contract.labels.clone();
    Ok(Engine {
        detector,
        labels,
        shapes: model.contract.head.shapes(),
        kind,
        description,
        fallback,
        digest: model.digest.clone(),
    })
}

/// The engine that `config` gives here, and its best scores on the probe picture: a summary that another start of
/// the same model on the same kind of engine repeats to within rounding.
pub fn fingerprint(config: &ModelConfig, cache_dir: &Path) -> Result<(Engine, Vec<f32>), EngineError> {
    let config = ModelConfig { score: 0.0, iou: 1.0, ..config.clone() };
    let model = load_model(&config)?;
    let mut engine = open_loaded(&model, &config, cache_dir)?;
    let mut scores = probe_scores(engine.detector.as_mut(), &model)?;
    scores.truncate(FINGERPRINT_SCORES);
    Ok((engine, scores))
}

/// Where commands without a state folder keep compiled kernels.
pub fn default_cache_dir() -> PathBuf {
    let folder = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    match folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache"))) {
        Some(cache) => cache.join("linewatch"),
        None => "/var/cache/linewatch".into(),
    }
}

/// The model's scores on the probe picture, best first.
fn probe_scores(detector: &mut dyn Detector, model: &Model) -> Result<Vec<f32>, DetectError> {
    let picture = ProbePicture::new(&model.contract.input);
    Ok(match detector.infer(&[picture.frame()])?.pop() {
        Some(Output::Objects(objects)) => objects.iter().map(|object| object.score).collect(),
        Some(Output::Class(Some(verdict))) => vec![verdict.score],
        Some(Output::Anomaly(anomaly, _)) => vec![anomaly.score],
        Some(Output::Class(None)) | None => Vec::new(),
    })
}
