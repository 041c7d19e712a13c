//! Finds the device addresses of frames that a decoder left on the GPU.

#![allow(unsafe_code, reason = "CUDA, GStreamer's CUDA library and NvBufSurface are C interfaces opened at run time")]

mod cuda_memory;
mod error;
mod nvmm;

use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self as cuda, CUmemorytype, CUresult};
use gstreamer as gst;
use gstreamer_video::VideoInfo;
use linewatch_core::detector::GpuContext;
use linewatch_core::frame::Plane;

use self::cuda_memory::CudaMemory;
use self::error::GpuError;
use self::nvmm::Nvmm;

pub(crate) const CUDA_FEATURE: &str = "memory:CUDAMemory";
pub(crate) const NVMM_FEATURE: &str = "memory:NVMM";

/// `CU_STREAM_PER_THREAD`: a copy on it waits for no decoder and no engine, as one on the default stream would.
const THREAD_STREAM: cuda::CUstream = std::ptr::without_provenance_mut(2);

/// Where a stream's buffers live.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MemoryKind {
    Host,
    /// GStreamer's CUDA memory, on a discrete GPU.
    Cuda,
    /// A Jetson's `NvBufSurface`.
    Nvmm,
}

impl MemoryKind {
    pub fn of(caps: &gst::Caps) -> Self {
        match caps.features(0) {
            Some(features) if features.contains(CUDA_FEATURE) => Self::Cuda,
            Some(features) if features.contains(NVMM_FEATURE) => Self::Nvmm,
            _ => Self::Host,
        }
    }
}

/// The engine's context, and the libraries that can put frames in it.
pub(crate) struct Gpu {
    context: GpuContext,
    cuda_memory: Option<CudaMemory>,
    nvmm: Option<&'static Nvmm>,
}

impl Gpu {
    pub fn share(context: GpuContext) -> Self {
        // Each decoder waits on its stream once a frame, and by default a wait spins on a core.
        let blocking = cuda::CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC as u32;
        // SAFETY: takes plain values, and an engine has a context, so the driver is loaded.
        if let Err(error) = check(unsafe { cuda::cuDevicePrimaryCtxSetFlags_v2(context.device, blocking) }) {
            tracing::warn!("waits for the GPU will spin: {error}");
        }
        let cuda_memory =
            CudaMemory::open(context).inspect_err(|error| tracing::debug!("no CUDA memory: {error}")).ok();
        Self { context, cuda_memory, nvmm: Nvmm::open() }
    }

    pub fn device(&self) -> i32 {
        self.context.device
    }

    /// What makes a pipeline's CUDA elements work in the engine's context.
    pub fn gstreamer_context(&self) -> Option<&gst::Context> {
        self.cuda_memory.as_ref().map(CudaMemory::context)
    }

    pub fn can_read(&self, memory: MemoryKind) -> bool {
        match memory {
            MemoryKind::Host => false,
            MemoryKind::Cuda => self.cuda_memory.is_some(),
            MemoryKind::Nvmm => self.nvmm.is_some(),
        }
    }

    /// The buffer's planes, complete, and valid for as long as the buffer is held.
    pub fn planes(
        &self,
        buffer: &gst::BufferRef,
        memory: MemoryKind,
        info: &VideoInfo,
    ) -> Result<[Plane<u64>; 3], GpuError> {
        if buffer.n_memory() != 1 {
            return Err(GpuError::Fragmented);
        }
        match (memory, &self.cuda_memory, self.nvmm) {
            (MemoryKind::Cuda, Some(cuda_memory), _) => cuda_memory.planes(buffer, info),
            (MemoryKind::Nvmm, _, Some(nvmm)) => {
                let plane = nvmm.plane(buffer.peek_memory(0), info, self.context)?;
                Ok([plane, Plane::default(), Plane::default()])
            }
            _ => Err(GpuError::Unmappable),
        }
    }

    /// Fills `out` with rows of `row_bytes` from a plane that [`Self::planes`] gave.
    pub fn download(&self, plane: Plane<u64>, row_bytes: usize, out: &mut [u8]) -> Result<(), GpuError> {
        let copy = cuda::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
            srcHost: null(),
            srcDevice: plane.data,
            srcArray: null_mut(),
            srcPitch: plane.stride,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: CUmemorytype::CU_MEMORYTYPE_HOST,
            dstHost: out.as_mut_ptr().cast(),
            dstDevice: 0,
            dstArray: null_mut(),
            dstPitch: row_bytes,
            WidthInBytes: row_bytes,
            Height: out.len() / row_bytes,
        };
        // SAFETY: the rows written fit in `out`, which is borrowed until the stream has finished with it.
        in_context(self.context, || unsafe {
            check(cuda::cuMemcpy2DAsync_v2(&copy, THREAD_STREAM))?;
            check(cuda::cuStreamSynchronize(THREAD_STREAM))
        })
    }
}

pub(crate) fn is_jetson() -> bool {
    Nvmm::open().is_some()
}

/// Runs driver calls with the engine's context current on this thread.
fn in_context<T>(context: GpuContext, calls: impl FnOnce() -> Result<T, GpuError>) -> Result<T, GpuError> {
    // SAFETY: a `GpuContext` lives as long as the process.
    check(unsafe { cuda::cuCtxPushCurrent_v2(context.handle as cuda::CUcontext) })?;
    let outcome = calls();
    // SAFETY: pops what was pushed above, into a local.
    check(unsafe { cuda::cuCtxPopCurrent_v2(&mut null_mut()) })?;
    outcome
}

fn check(result: CUresult) -> Result<(), GpuError> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(GpuError::Driver(result)) }
}

/// Opens a library for the rest of the process, so that its functions can be kept as plain pointers.
fn open_library(name: &'static str) -> Result<&'static libloading::Library, GpuError> {
    // SAFETY: the libraries named here are system ones whose initialisers have no preconditions.
    let library = unsafe { libloading::Library::new(name) }
        .map_err(|error| GpuError::Library { name, cause: error.to_string() })?;
    Ok(Box::leak(Box::new(library)))
}

pub(crate) fn can_open_library(name: &str) -> bool {
    // SAFETY: as in `open_library`. It stays loaded, since not every such library survives being closed.
    unsafe { libloading::Library::new(name) }.map(std::mem::forget).is_ok()
}

/// # Safety
/// `F` must be the function's C signature.
unsafe fn function<F: Copy>(library: &'static libloading::Library, name: &str) -> Result<F, GpuError> {
    // SAFETY: the caller vouches for the type, and the library is never closed.
    unsafe { library.get::<F>(name.as_bytes()) }
        .map(|symbol| *symbol)
        .map_err(|_| GpuError::MissingFunction(name.into()))
}
