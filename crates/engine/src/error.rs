//! Why a model does not start.

use std::path::PathBuf;

use linewatch_core::config::model::BUILTIN_CONVEYOR;
use linewatch_core::detector::DetectError;
use linewatch_model::LoadError;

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
    #[error("model {}: {}", path.display(), refusals.join("; "))]
    NoEngine {
        /// The model's path.
        path: PathBuf,
        /// Each engine's reason.
        refusals: Vec<String>,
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
