//! Runs the backbone.

use std::path::Path;

use half::f16;
use half::slice::HalfFloatSliceExt;
use half::vec::HalfFloatVecExt;
use linewatch_core::config::model::{Device, ModelConfig};
use linewatch_core::detector::{DetectError, Thresholds};
use linewatch_core::frame::Frame;
use linewatch_cuda::{CudaEngine, CudaError, Gpu, Options};
use linewatch_model::Model;
use linewatch_model::cpu::CpuEngine;
use linewatch_model::graph::Tensor;

use crate::error::TeachError;

/// The patches of one tile at one depth, each a row of length 1. They are FP16, so that a thousand pictures fit.
pub struct Patches {
    pub channels: usize,
    numbers: Vec<f16>,
}

impl Patches {
    pub fn new(numbers: &[f32], channels: usize) -> Self {
        Self { channels, numbers: Vec::from_f32_slice(numbers) }
    }

    pub fn count(&self) -> usize {
        self.numbers.len() / self.channels
    }

    pub fn all(&self) -> Vec<f32> {
        self.numbers.to_f32_vec()
    }

    pub fn one(&self, index: usize) -> Vec<f32> {
        self.numbers[index * self.channels..][..self.channels].to_f32_vec()
    }
}

pub enum Extractor {
    Cuda(Box<CudaEngine>),
    Cpu(Box<CpuEngine>),
}

impl Extractor {
    /// Takes the file of [`crate::network::backbone_alone`]. Any device but the CPU and `cuda` counts as `auto`.
    pub fn open(onnx: &[u8], device: Device, cache_dir: &Path) -> Result<Self, TeachError> {
        let model = Model::from_bytes(onnx, &ModelConfig::new(""))?;
        let thresholds = Thresholds::default();
        let on_the_gpu = || -> Result<_, CudaError> {
            CudaEngine::open(&Gpu::open(None)?, &model, Options { thresholds, max_batch: 1, cache_dir, tune: false })
        };
        match (device != Device::Cpu).then(on_the_gpu) {
            Some(Ok(engine)) => return Ok(Self::Cuda(Box::new(engine))),
            Some(Err(cause)) if device == Device::Cuda => {
                return Err(TeachError::Setting(format!("the device cuda cannot be used: {cause}")));
            }
            Some(Err(cause)) => tracing::info!("teaching on the CPU, since the device cuda cannot be used: {cause}"),
            None => {}
        }
        Ok(Self::Cpu(Box::new(CpuEngine::new(&model, thresholds).map_err(DetectError::Engine)?)))
    }

    pub fn device(&self) -> Device {
        match self {
            Self::Cuda(_) => Device::Cuda,
            Self::Cpu(_) => Device::Cpu,
        }
    }

    /// The frame's patches at both depths.
    pub fn patches(&mut self, frame: Frame<'_>) -> Result<[Patches; 2], TeachError> {
        let outputs = match self {
            Self::Cuda(engine) => engine.outputs(&[frame]).map_err(DetectError::from)?.concat(),
            Self::Cpu(engine) => engine.outputs(&frame)?,
        };
        let read = |output: &Tensor| {
            let numbers = output.to_floats();
            let is_sound = !numbers.is_empty() && numbers.iter().all(|number| number.is_finite());
            is_sound.then(|| Patches::new(&numbers, output.shape[2])).ok_or(TeachError::NotFinite)
        };
        Ok([read(&outputs[1])?, read(&outputs[2])?])
    }
}
