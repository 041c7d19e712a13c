//! A Jetson's NVMM buffers, whose bytes are an `NvBufSurface` that describes the pixels.
//!
//! Thor's driver maps a surface straight into CUDA, and Orin's goes through an EGL image. Either is slow, so the
//! result is kept on the buffer's memory: a pool's few buffers are each mapped once, and unmapped as they are freed.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::sys::{self as cuda, CUgraphicsResource, CUresult};
use gstreamer as gst;
use gstreamer::glib::translate::IntoGlib;
use gstreamer_video::VideoInfo;
use linewatch_core::detector::GpuContext;
use linewatch_core::frame::Plane;

use super::{GpuError, check, function, in_context, open_library};

const MEMORY_CUDA: std::ops::RangeInclusive<c_int> = 1..=3;
const MEMORY_SURFACE_ARRAY: c_int = 4;
const LAYOUT_PITCH: c_int = 0;
const EGL_FRAME_PITCH: c_int = 1;
const REGISTER_READ_ONLY: c_uint = 1;

/// How `NvBufSurface` begins.
#[repr(C)]
struct Surface {
    gpu_id: u32,
    batch_size: u32,
    filled: u32,
    is_contiguous: u8,
    memory_type: c_int,
    list: *mut Parameters,
}

/// How `NvBufSurfaceParams` begins, with its plane parameters and mapped addresses written out.
#[repr(C)]
struct Parameters {
    width: u32,
    height: u32,
    pitch: u32,
    color_format: c_int,
    layout: c_int,
    descriptor: u64,
    data_size: u32,
    data: *mut c_void,
    planes: u32,
    plane_widths: [u32; 4],
    plane_heights: [u32; 4],
    plane_pitches: [u32; 4],
    plane_offsets: [u32; 4],
    plane_sizes: [u32; 4],
    plane_pixel_bytes: [u32; 4],
    plane_reserved: [usize; 16],
    host_addresses: [usize; 4],
    egl_image: *mut c_void,
    nvmm_buffer: *mut c_void,
    /// An `NvBufSurfaceCudaBuffer`, which begins with the allocation's address and then the pixels'.
    cuda_buffer: *const [u64; 2],
}

/// `CUeglFrame`.
#[repr(C)]
#[derive(Default)]
struct EglFrame {
    planes: [u64; 3],
    width: c_uint,
    height: c_uint,
    depth: c_uint,
    pitch: c_uint,
    plane_count: c_uint,
    channels: c_uint,
    frame_type: c_int,
    color_format: c_int,
    array_format: c_int,
}

type SurfaceFunction = unsafe extern "C" fn(*mut Surface, c_int) -> c_int;

/// Calls a function on a surface, and gives its status. Tests have a stand-in that needs no driver.
type Caller = unsafe fn(SurfaceFunction, *mut Surface, GpuContext) -> c_int;

/// On Thor, mapping imports memory into CUDA, which needs a current context.
///
/// # Safety
/// The surface must be alive.
unsafe fn call_in_context(function: SurfaceFunction, surface: *mut Surface, context: GpuContext) -> c_int {
    // SAFETY: the caller vouches for the surface.
    in_context(context, || Ok(unsafe { function(surface, 0) })).unwrap_or(-1)
}

/// A way to map a surface, and to undo that.
#[derive(Clone, Copy)]
struct Mapper {
    map: SurfaceFunction,
    unmap: SurfaceFunction,
}

pub(super) struct Nvmm {
    /// Absent before JetPack 7.
    to_cuda: Option<Mapper>,
    to_egl: Mapper,
    /// Orin can have the CUDA mapping and refuse it, with a printed error each time.
    needs_egl: AtomicBool,
    call: Caller,
}

/// One surface's place in CUDA.
struct Registration {
    plane: Plane<u64>,
    surface: *mut Surface,
    context: GpuContext,
    cuda_unmap: Option<(Caller, SurfaceFunction)>,
    egl_unmap: Option<SurfaceFunction>,
    egl_resource: Option<CUgraphicsResource>,
}

impl Nvmm {
    /// `None` anywhere but on a Jetson.
    pub fn open() -> Option<&'static Self> {
        static NVMM: OnceLock<Option<Nvmm>> = OnceLock::new();
        let open = || {
            let library =
                open_library("libnvbufsurface.so.1.0.0").or_else(|_| open_library("libnvbufsurface.so")).ok()?;
            // SAFETY: in nvbufsurface.h each of these takes a surface and an index, and gives a status.
            let find = |name: String| unsafe { function(library, &name) }.ok();
            let mapper = |to: &str| {
                Some(Mapper {
                    map: find(format!("NvBufSurfaceMap{to}"))?,
                    unmap: find(format!("NvBufSurfaceUnMap{to}"))?,
                })
            };
            Some(Self {
                to_cuda: mapper("CudaBuffer"),
                to_egl: mapper("EglImage")?,
                needs_egl: AtomicBool::new(false),
                call: call_in_context,
            })
        };
        NVMM.get_or_init(open).as_ref()
    }

    /// The one plane of an RGBA surface.
    pub fn plane(
        &self,
        memory: &gst::MemoryRef,
        info: &VideoInfo,
        context: GpuContext,
    ) -> Result<Plane<u64>, GpuError> {
        unsafe extern "C" fn release(registration: *mut c_void) {
            // SAFETY: this is the box stored below, which GStreamer hands back once, before it frees the surface.
            drop(unsafe { Box::from_raw(registration.cast::<Registration>()) });
        }

        let bytes = memory.map_readable().map_err(|_| GpuError::Unmappable)?;
        let surface = bytes.as_ptr().cast::<Surface>().cast_mut();
        if bytes.len() < size_of::<Surface>() || !surface.is_aligned() {
            return Err(GpuError::NoSurface);
        }
        let key = gst::glib::Quark::from_static_str(gst::glib::gstr!("linewatch-registration")).into_glib();
        let owner = memory.as_mut_ptr().cast();
        // SAFETY: NVMM memory maps to a surface that lives as long as it does, and only this function uses the key.
        unsafe {
            let known = gst::ffi::gst_mini_object_get_qdata(owner, key).cast::<Registration>().as_ref();
            if let Some(known) = known.filter(|known| known.surface == surface) {
                return Ok(known.plane);
            }
            let registration = Box::new(self.register(surface, info, context)?);
            let plane = registration.plane;
            gst::ffi::gst_mini_object_set_qdata(owner, key, Box::into_raw(registration).cast(), Some(release));
            Ok(plane)
        }
    }

    /// # Safety
    /// The surface must outlive the registration.
    unsafe fn register(
        &self,
        surface: *mut Surface,
        info: &VideoInfo,
        context: GpuContext,
    ) -> Result<Registration, GpuError> {
        // SAFETY: the caller vouches for the surface, which owns its list. Mapping writes to the list, so no
        // reference to it is held across a call.
        unsafe {
            let Surface { list, memory_type, .. } = *surface;
            let stride = row_pitch(list.as_ref().ok_or(GpuError::EmptySurface)?, info)?;
            let plane = Plane { data: (*list).data.addr() as u64, stride };
            let mut registration =
                Registration { plane, surface, context, cuda_unmap: None, egl_unmap: None, egl_resource: None };
            if MEMORY_CUDA.contains(&memory_type) {
                return Ok(registration);
            }
            if memory_type != MEMORY_SURFACE_ARRAY {
                return Err(GpuError::MemoryType(memory_type));
            }
            let to_cuda = self.to_cuda.filter(|_| !self.needs_egl.load(Ordering::Relaxed));
            if let Some(mapper) = to_cuda.filter(|mapper| (self.call)(mapper.map, surface, context) == 0) {
                registration.cuda_unmap = Some((self.call, mapper.unmap));
                let [_, pixels] = (*list).cuda_buffer.as_ref().ok_or(GpuError::EmptyMapping)?;
                registration.plane.data = pixels + u64::from((*list).plane_offsets[0]);
                return Ok(registration);
            }
            if (self.to_egl.map)(surface, 0) != 0 {
                return Err(GpuError::NoEglImage);
            }
            registration.egl_unmap = Some(self.to_egl.unmap);
            // The context is made current only now, because EGL calls may change it.
            in_context(context, || registration.import_egl_image((*list).egl_image))?;
            // Only now, so that a passing failure does not turn off the one way that works.
            self.needs_egl.store(true, Ordering::Relaxed);
            Ok(registration)
        }
    }
}

/// The stride of a surface that holds the picture that the caps describe, as RGBA in rows.
fn row_pitch(parameters: &Parameters, info: &VideoInfo) -> Result<usize, GpuError> {
    if parameters.layout != LAYOUT_PITCH {
        return Err(GpuError::BlockLinear);
    }
    let is_rgba = parameters.planes == 1 && parameters.plane_pixel_bytes[0] == 4;
    if !is_rgba || parameters.width < info.width() || parameters.height < info.height() {
        return Err(GpuError::CapsMismatch);
    }
    Ok(parameters.plane_pitches[0] as usize)
}

impl Registration {
    /// # Safety
    /// The image must be this surface's, and the context current.
    unsafe fn import_egl_image(&mut self, image: *mut c_void) -> Result<(), GpuError> {
        let mut resource = null_mut();
        let mut frame = EglFrame::default();
        // SAFETY: the signatures are those of cudaEGL.h, which cudarc does not bind. Both write only to locals.
        unsafe {
            let register: unsafe extern "C" fn(*mut CUgraphicsResource, *mut c_void, c_uint) -> CUresult =
                function(cuda::culib(), "cuGraphicsEGLRegisterImage")?;
            let describe: unsafe extern "C" fn(*mut EglFrame, CUgraphicsResource, c_uint, c_uint) -> CUresult =
                function(cuda::culib(), "cuGraphicsResourceGetMappedEglFrame")?;
            check(register(&mut resource, image, REGISTER_READ_ONLY))?;
            self.egl_resource = Some(resource);
            check(describe(&mut frame, resource, 0, 0))?;
        }
        if frame.frame_type != EGL_FRAME_PITCH {
            return Err(GpuError::ArrayFrame);
        }
        self.plane = Plane { data: frame.planes[0], stride: frame.pitch as usize };
        Ok(())
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(resource) = self.egl_resource {
            // SAFETY: the resource was registered in this context, and no frame refers to the buffer any more.
            let _ = in_context(self.context, || check(unsafe { cuda::cuGraphicsUnregisterResource(resource) }));
        }
        if let Some((call, unmap)) = self.cuda_unmap {
            // SAFETY: the surface outlives its registration, and was mapped by this function's partner.
            unsafe { call(unmap, self.surface, self.context) };
        }
        if let Some(unmap) = self.egl_unmap {
            // SAFETY: the surface outlives its registration, and was mapped by this function's partner.
            unsafe { unmap(self.surface, 0) };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use gstreamer_video::VideoFormat;

    use super::*;

    static MAPS: AtomicU32 = AtomicU32::new(0);
    static UNMAPS: AtomicU32 = AtomicU32::new(0);

    unsafe extern "C" fn map(surface: *mut Surface, _: c_int) -> c_int {
        static BUFFER: [u64; 2] = [0x7000, 0x8000];
        MAPS.fetch_add(1, SeqCst);
        // SAFETY: the surfaces of these tests are never freed.
        unsafe { (*(*surface).list).cuda_buffer = &BUFFER };
        0
    }

    unsafe extern "C" fn unmap(_: *mut Surface, _: c_int) -> c_int {
        UNMAPS.fetch_add(1, SeqCst);
        0
    }

    unsafe extern "C" fn refuse(_: *mut Surface, _: c_int) -> c_int {
        -1
    }

    /// A stand-in for a 1080x720 surface whose rows are padded.
    fn memory(memory_type: c_int, layout: c_int) -> gst::Memory {
        gst::init().unwrap();
        // SAFETY: zero is a valid value for each of its numbers and pointers.
        let zero: Parameters = unsafe { std::mem::zeroed() };
        let parameters = Parameters {
            width: 1080,
            height: 720,
            layout,
            planes: 1,
            plane_pitches: [4352; 4],
            plane_pixel_bytes: [4; 4],
            ..zero
        };
        let list = Box::into_raw(Box::new(parameters));
        let surface = Box::new(Surface { gpu_id: 0, batch_size: 1, filled: 1, is_contiguous: 0, memory_type, list });
        // SAFETY: the surface is leaked, so its bytes live for ever.
        gst::Memory::from_slice(unsafe {
            std::slice::from_raw_parts(Box::into_raw(surface).cast::<u8>(), size_of::<Surface>())
        })
    }

    fn plane(map: SurfaceFunction, memory: &gst::Memory) -> Result<(u64, usize), GpuError> {
        // SAFETY: the functions of these tests take any of their surfaces.
        let call: Caller = |function, surface, _| unsafe { function(surface, 0) };
        let to_egl = Mapper { map: refuse, unmap };
        let nvmm = Nvmm { to_cuda: Some(Mapper { map, unmap }), to_egl, needs_egl: AtomicBool::new(false), call };
        let info = VideoInfo::builder(VideoFormat::Rgba, 1080, 720).build().unwrap();
        nvmm.plane(memory, &info, GpuContext { handle: 0, device: 0 }).map(|plane| (plane.data, plane.stride))
    }

    #[test]
    fn the_structures_have_the_offsets_of_nvidias_header() {
        assert_eq!(
            [offset_of!(Surface, filled), offset_of!(Surface, memory_type), offset_of!(Surface, list)],
            [8, 16, 24]
        );
        assert_eq!(
            [offset_of!(Parameters, layout), offset_of!(Parameters, data), offset_of!(Parameters, planes)],
            [16, 40, 48]
        );
        assert_eq!([offset_of!(Parameters, egl_image), offset_of!(Parameters, cuda_buffer)], [312, 328]);
    }

    #[test]
    fn a_surface_is_mapped_once_read_at_its_own_pitch_and_unmapped_with_its_memory() {
        let memory = memory(MEMORY_SURFACE_ARRAY, LAYOUT_PITCH);
        for _ in 0..3 {
            assert_eq!(plane(map, &memory), Ok((0x8000, 4352)));
        }
        assert_eq!((MAPS.load(SeqCst), UNMAPS.load(SeqCst)), (1, 0));
        drop(memory);
        assert_eq!(UNMAPS.load(SeqCst), 1);
    }

    #[test]
    fn a_surface_that_cuda_cannot_address_is_refused_with_the_reason() {
        for (memory_type, layout, reason) in [(4, 1, "block-linear"), (6, 0, "type 6"), (4, 0, "EGL image")] {
            assert!(plane(refuse, &memory(memory_type, layout)).unwrap_err().to_string().contains(reason));
        }
    }
}
