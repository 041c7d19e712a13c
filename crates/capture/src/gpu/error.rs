//! Why a frame cannot be used where it lies on the GPU.

use std::ffi::c_int;

use cudarc::driver::sys::CUresult;

/// Its message becomes the reason that a camera gives for falling back to a slower route.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum GpuError {
    #[error("{name}: {cause}")]
    Library { name: &'static str, cause: String },
    #[error("{0} is missing")]
    MissingFunction(String),
    #[error("{0:?}")]
    Driver(CUresult),
    #[error("GStreamer cannot load the CUDA driver")]
    NoDriver,
    #[error("GStreamer cannot share the CUDA context")]
    ContextNotShared,
    #[error("the frame is not in the engine's CUDA context")]
    OtherContext,
    #[error("a GPU frame is not in one piece")]
    Fragmented,
    #[error("a GPU frame is in memory that cannot be mapped")]
    Unmappable,
    #[error("the buffer holds no NvBufSurface")]
    NoSurface,
    #[error("the surface is empty")]
    EmptySurface,
    #[error("the surface is block-linear")]
    BlockLinear,
    #[error("the surface does not match its caps")]
    CapsMismatch,
    #[error("NVMM memory of type {0} cannot be mapped")]
    MemoryType(c_int),
    #[error("the surface's CUDA mapping is empty")]
    EmptyMapping,
    #[error("the surface cannot be mapped to an EGL image")]
    NoEglImage,
    #[error("CUDA sees the surface as an array")]
    ArrayFrame,
}
