//! GStreamer's CUDA memory, which `nvh264dec` and its relatives write on a discrete GPU.
//!
//! The library appeared in GStreamer 1.22 and has no stable interface, so it is opened at run time.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use gstreamer as gst;
use gstreamer::ffi::{GST_MAP_FLAG_LAST, GST_MAP_READ, GstContext, GstMemory, gst_memory_map, gst_memory_unmap};
use gstreamer::glib::translate::from_glib_full;
use gstreamer_video::{VideoInfo, VideoMeta};
use linewatch_core::detector::GpuContext;
use linewatch_core::frame::Plane;

use super::{GpuError, function, open_library};

/// `GST_MAP_CUDA`. Without it, mapping copies the frame to the host.
const MAP_CUDA: u32 = GST_MAP_FLAG_LAST << 1;

/// How every version's `GstCudaMemory` begins.
#[repr(C)]
struct MemoryHeader {
    memory: GstMemory,
    context: *mut c_void,
}

type MemoryFunction<Output> = unsafe extern "C" fn(*mut GstMemory) -> Output;

pub(super) struct CudaMemory {
    context: gst::Context,
    /// The address of the `GstCudaContext` around the engine's context. It is never released, and does not own it.
    wrapper: usize,
    is_cuda_memory: MemoryFunction<c_int>,
    /// Before 1.24 a decoder waits for its own stream. Since then it may leave that to the reader, through this.
    wait_until_written: Option<MemoryFunction<()>>,
}

impl CudaMemory {
    pub fn open(engine: GpuContext) -> Result<Self, GpuError> {
        let library = open_library("libgstcuda-1.0.so.0")?;
        // SAFETY: the signatures are those of gstcudaloader.h, gstcudacontext.h, gstcudautils.h and gstcudamemory.h.
        // The driver's functions are loaded before the wrapper calls them, and the new `GstContext` is ours to own.
        unsafe {
            let load_driver: unsafe extern "C" fn() -> c_int = function(library, "gst_cuda_load_library")?;
            let wrap: unsafe extern "C" fn(*mut c_void, c_int) -> *mut c_void =
                function(library, "gst_cuda_context_new_wrapped")?;
            let announce: unsafe extern "C" fn(*mut c_void) -> *mut GstContext =
                function(library, "gst_context_new_cuda_context")?;
            if load_driver() == 0 {
                return Err(GpuError::NoDriver);
            }
            let wrapper = wrap(engine.handle as *mut c_void, engine.device);
            if wrapper.is_null() {
                return Err(GpuError::ContextNotShared);
            }
            Ok(Self {
                context: from_glib_full(announce(wrapper)),
                wrapper: wrapper.addr(),
                is_cuda_memory: function(library, "gst_is_cuda_memory")?,
                wait_until_written: function(library, "gst_cuda_memory_sync").ok(),
            })
        }
    }

    pub fn context(&self) -> &gst::Context {
        &self.context
    }

    pub fn planes(&self, buffer: &gst::BufferRef, info: &VideoInfo) -> Result<[Plane<u64>; 3], GpuError> {
        let base = self.address(buffer.peek_memory(0))?;
        let meta = buffer.meta::<VideoMeta>();
        let (offsets, strides) =
            meta.as_ref().map_or((info.offset(), info.stride()), |meta| (meta.offset(), meta.stride()));
        let mut planes = [Plane::default(); 3];
        for (plane, (offset, stride)) in planes.iter_mut().zip(offsets.iter().zip(strides)) {
            *plane = Plane { data: base + *offset as u64, stride: usize::try_from(*stride).unwrap_or(0) };
        }
        Ok(planes)
    }

    /// The address belongs to the memory, not to the mapping, so it stays valid after the unmap.
    fn address(&self, memory: &gst::MemoryRef) -> Result<u64, GpuError> {
        let memory = memory.as_mut_ptr();
        let mut mapping = MaybeUninit::uninit();
        // SAFETY: the memory is borrowed, its header is read only once it is known to be CUDA memory,
        // and the mapping is read only after it succeeded.
        unsafe {
            if (self.is_cuda_memory)(memory) == 0 || (*memory.cast::<MemoryHeader>()).context.addr() != self.wrapper {
                return Err(GpuError::OtherContext);
            }
            if gst_memory_map(memory, mapping.as_mut_ptr(), GST_MAP_READ | MAP_CUDA) == 0 {
                return Err(GpuError::Unmappable);
            }
            let address = mapping.assume_init_ref().data.addr() as u64;
            gst_memory_unmap(memory, mapping.as_mut_ptr());
            if let Some(wait) = self.wait_until_written {
                wait(memory);
            }
            Ok(address)
        }
    }
}
