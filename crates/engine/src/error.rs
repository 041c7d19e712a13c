//! Why a model does not start.

use std::path::PathBuf;

use linewatch_core::config::model::{BUILTIN_CONVEYOR, Family};
use linewatch_core::detector::DetectError;
use linewatch_cuda::CudaError;
use linewatch_model::LoadError;

use crate::kind::EngineKind;

/// Why a model cannot serve.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    /// The path names a built-in model that does not exist.
    #[error("model {}: the only built-in model is {BUILTIN_CONVEYOR}", .0.display())]
    UnknownBuiltin(PathBuf),
    /// The file was refused.
    #[error("model {}: {cause}", path.display())]
    Load {
        /// The model's path.
        path: PathBuf,
        /// What is wrong with it.
        cause: LoadError,
    },
    /// No engine that was tried can run it.
    #[error("model {}: {}", path.display(), list(refusals))]
    NoEngine {
        /// The model's path.
        path: PathBuf,
        /// Each engine's reason.
        refusals: Vec<(EngineKind, StartError)>,
    },
    /// An engine that had passed its checks failed.
    #[error(transparent)]
    Detect(#[from] DetectError),
}

impl EngineError {
    /// Whether the model or its settings are at fault, so that trying again would not help.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Detect(_))
    }
}

/// Why one engine cannot run a model.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The CUDA engine refused it.
    #[error(transparent)]
    Cuda(#[from] CudaError),
    /// The CPU engine, which every other is checked against, refused it.
    #[error("{0}")]
    Cpu(String),
    /// No ONNX Runtime was found.
    #[error(
        "ONNX Runtime 1.17 or later is not installed. Name its libonnxruntime.so in `onnxruntime_library` or ORT_DYLIB_PATH"
    )]
    NoOnnxRuntime,
    /// ONNX Runtime could not be loaded, or refused it.
    #[error("{0}")]
    OnnxRuntime(String),
    /// TensorRT's calibration table or cache cannot be used.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// In each precision that was tried, it did not start or its outputs were not the CPU engine's.
    #[error("{}", .0.join("; "))]
    Disagrees(Vec<String>),
    /// It failed on the probe picture.
    #[error(transparent)]
    Detect(#[from] DetectError),
    /// An anomaly model has no limit.
    #[error(
        "the anomaly model gives a score of {0}, not one from 0 to 1, so it has no limit. In anomalib, validate it \
         with normalisation on before you export it"
    )]
    RawAnomalyScore(f32),
    /// The model is being read in the wrong way.
    #[error(
        "read as the family {family}, the model gives a score of {score}, which is no probability. The settings \
         `family` and `activation` decide how it is read"
    )]
    NotAProbability {
        /// How it was read.
        family: Family,
        /// Its best score on the probe picture.
        score: f32,
    },
}

/// Says why each engine was not taken.
pub(crate) fn list(refusals: &[(EngineKind, StartError)]) -> String {
    let reasons: Vec<_> =
        refusals.iter().map(|(kind, cause)| format!("the device {kind} cannot be used: {cause}")).collect();
    reasons.join("; ")
}
