//! What the agent is told about the models that have started.

use std::collections::BTreeMap;
use std::sync::Arc;

use linewatch_core::config::{Config, Problems};
use linewatch_core::health::ModelHealth;
use linewatch_core::shape::ShapeKind;
use serde::{Deserialize, Serialize};

use crate::kind::EngineKind;
use crate::open::Engine;

/// The models that have started, by the names of their tables.
pub type LoadedModels = BTreeMap<String, LoadedModel>;

/// What is known of a model that has started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoadedModel {
    /// Its SHA-256.
    pub digest: String,
    /// The engine that runs it.
    pub engine: EngineKind,
    /// Why a faster engine or a narrower precision was not taken.
    pub fallback: Option<String>,
    /// The names of its classes.
    pub labels: Vec<Arc<str>>,
    /// The shape that its objects get.
    #[serde(default)]
    pub shapes: ShapeKind,
    /// Whether frames can stay on the GPU for it.
    pub reads_gpu_frames: bool,
}

impl LoadedModel {
    pub(crate) fn of(engine: &Engine) -> Self {
        Self {
            digest: engine.digest.clone(),
            engine: engine.kind,
            fallback: engine.fallback.clone(),
            labels: engine.labels.clone(),
            shapes: engine.shapes,
            reads_gpu_frames: engine.detector.gpu_context().is_some(),
        }
    }

    /// What is published about it.
    pub fn health(&self) -> ModelHealth {
        ModelHealth { digest: self.digest.clone(), engine: self.engine.name().into(), fallback: self.fallback.clone() }
    }

    /// Whether it runs without a GPU.
    pub fn is_on_the_cpu(&self) -> bool {
        matches!(self.engine, EngineKind::Cpu | EngineKind::OnnxruntimeCpu)
    }
}

/// Reports each class, key point or measurement that a configuration asks of a model that does not give it.
pub fn check_rules(config: &Config, models: &LoadedModels, problems: &mut Problems) {
    config.check_labels(classes_in(models), problems);
    config.check_shapes(|name| Some(models.get(name)?.shapes), problems);
}

/// Looks a model's classes up, as `Config::check_labels` wants.
pub fn classes_in<'a>(models: &'a LoadedModels) -> impl Fn(&str) -> Option<&'a [Arc<str>]> {
    |name| Some(&models.get(name)?.labels[..])
}
