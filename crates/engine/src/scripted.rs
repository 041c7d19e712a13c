//! An engine whose answers a test writes.

use std::sync::{Arc, Mutex};

use linewatch_core::detection::Detection;
use linewatch_core::detector::{DetectError, Detector, Output, Thresholds};
use linewatch_core::frame::Frame;

use crate::{Engine, EngineKind, ModelSet};

pub struct Scripted {
    answer: Box<dyn Fn(&Frame<'_>) -> Output + Send>,
    passes: Arc<Mutex<Vec<usize>>>,
    pub non_finite: u64,
}

impl Scripted {
    pub fn new(answer: impl Fn(&Frame<'_>) -> Output + Send + 'static) -> Self {
        Self { answer: Box::new(answer), passes: Arc::default(), non_finite: 0 }
    }

    /// The number of frames in each call so far.
    pub fn passes(&self) -> Arc<Mutex<Vec<usize>>> {
        Arc::clone(&self.passes)
    }
}

impl Detector for Scripted {
    fn detect(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Vec<Detection>>, DetectError> {
        Ok(frames.iter().map(|frame| (self.answer)(frame).into_detections(frame)).collect())
    }

    fn infer(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Output>, DetectError> {
        self.passes.lock().unwrap().push(frames.len());
        Ok(frames.iter().map(&self.answer).collect())
    }

    fn max_batch(&self) -> usize {
        8
    }

    fn non_finite_candidates(&self) -> u64 {
        self.non_finite
    }
}

/// Models by their names, with the default thresholds.
pub fn model_set<const COUNT: usize>(models: [(&str, Scripted); COUNT]) -> ModelSet {
    let mut set = ModelSet::default();
    for (name, scripted) in models {
        let engine = Engine {
            detector: Box::new(scripted),
            labels: Vec::new(),
            shapes: Default::default(),
            kind: EngineKind::Cpu,
            description: String::new(),
            fallback: None,
            digest: String::new(),
        };
        set.insert(name, engine, Thresholds::default());
    }
    set
}
