//! Chooses, checks and starts the engine for each model, and takes a camera's frames through its [`Plan`].

pub mod cuda;
mod engine_cache;
mod error;
mod kind;
mod loaded;
mod model_set;
mod onnxruntime;
mod open;
mod plan;
#[cfg(test)]
mod scripted;
mod seams;
mod single;
mod still;

pub use self::error::{EngineError, StartError};
pub use self::kind::EngineKind;
pub use self::loaded::{LoadedModel, LoadedModels, check_rules, classes_in};
pub use self::model_set::ModelSet;
pub use self::open::{Engine, default_cache_dir, fingerprint, load_model, open, open_loaded, start};
pub use self::plan::{Analysis, PartOutputs, Plan};
pub use self::single::analyse_with;
pub use self::still::{Stillness, Thumbnail};
