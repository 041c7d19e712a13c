//! The engines that there are.

use std::fmt;

use linewatch_core::config::model::Device;
use serde::{Deserialize, Serialize};

/// An engine that can run a model: any [`Device`] but `auto`, and spelt the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EngineKind {
    /// The built-in CPU engine.
    Cpu,
    /// The built-in CUDA engine.
    Cuda,
    /// ONNX Runtime's CPU provider.
    OnnxruntimeCpu,
    /// ONNX Runtime's CUDA provider.
    OnnxruntimeCuda,
    /// ONNX Runtime's TensorRT provider.
    Tensorrt,
}

impl EngineKind {
    /// The engine that a `device` setting asks for, or `None` if it leaves the choice open.
    pub fn named_by(device: Device) -> Option<Self> {
        match device {
            Device::Auto => None,
            Device::Cpu => Some(Self::Cpu),
            Device::Cuda => Some(Self::Cuda),
            Device::OnnxruntimeCpu => Some(Self::OnnxruntimeCpu),
            Device::OnnxruntimeCuda => Some(Self::OnnxruntimeCuda),
            Device::Tensorrt => Some(Self::Tensorrt),
        }
    }

    /// The word for it in the configuration and in health.
    pub fn name(self) -> &'static str {
        let device = match self {
            Self::Cpu => Device::Cpu,
            Self::Cuda => Device::Cuda,
            Self::OnnxruntimeCpu => Device::OnnxruntimeCpu,
            Self::OnnxruntimeCuda => Device::OnnxruntimeCuda,
            Self::Tensorrt => Device::Tensorrt,
        };
        device.name()
    }
}

impl fmt::Display for EngineKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
