//! What can go wrong between a model and the GPU.

use cudarc::driver::DriverError;
use linewatch_core::detector::DetectError;

/// Why the CUDA engine cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum CudaError {
    /// There is no GPU that the engine can use.
    #[error("no usable NVIDIA GPU: {0}")]
    NoGpu(String),
    /// The run-time compiler is absent.
    #[error("NVRTC was not found ({0}); install the package cuda-nvrtc, or name the library in LINEWATCH_NVRTC")]
    NoCompiler(String),
    /// The model needs something that the engine lacks.
    #[error("the CUDA engine lacks {what}, which node {node:?} needs")]
    Unsupported {
        /// The operator or size.
        what: String,
        /// The node in the ONNX file.
        node: String,
    },
    /// NVRTC refused a kernel.
    #[error("the {entry} kernel did not compile: {log}")]
    Compile {
        /// The kernel's entry point.
        entry: &'static str,
        /// The compiler's output.
        log: String,
    },
    /// The driver refused a call.
    #[error("the CUDA driver failed: {0}")]
    Driver(#[from] DriverError),
    /// The engine gave another answer than the CPU engine on the probe picture.
    #[error("the CUDA engine failed its probe: {0}")]
    Probe(String),
    /// A frame could not be used.
    #[error(transparent)]
    Frame(#[from] linewatch_core::frame::FrameError),
}

impl From<CudaError> for DetectError {
    fn from(error: CudaError) -> Self {
        match error {
            CudaError::Frame(cause) => Self::Frame(cause),
            other => Self::Engine(other.to_string()),
        }
    }
}
