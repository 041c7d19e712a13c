//! Owned, checked handles on the CUDA driver, through cudarc's thin layer.
//!
//! cudarc's safe layer tracks every buffer with events and its graphs are not `Send`; a pass that is planned once
//! needs neither, so this module holds the few raw calls and the rest of the crate stays safe.

#![allow(unsafe_code, reason = "the CUDA driver is a C interface")]

mod launch;
mod memory;

use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::{DriverError, result, sys};
use linewatch_core::detector::GpuContext;

pub use launch::{Function, Launch, Replay, Timer};
pub use memory::{DeviceMemory, PinnedMemory};

use crate::CudaError;

/// Loading and freeing may wait for the whole context, which breaks a graph that another thread is recording.
fn exclusively() -> MutexGuard<'static, ()> {
    static CONTEXT: Mutex<()> = Mutex::new(());
    CONTEXT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the compiler must know of a GPU.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Device {
    /// The product name.
    pub name: String,
    /// The compute capability without its point: 87 on Orin.
    pub architecture: u32,
    /// The multiprocessors at this process's disposal.
    pub sms: usize,
    /// Bytes of shared memory on each.
    pub shared_per_sm: usize,
    /// The driver's CUDA version: 12060 for 12.6.
    pub driver: u32,
}

/// The first GPU, with one stream of our own on which all work is queued.
#[derive(Debug)]
pub struct Gpu {
    device: Device,
    ordinal: i32,
    context: sys::CUcontext,
    stream: sys::CUstream,
    done: sys::CUevent,
}

// SAFETY: the driver's handles may be used from any thread to which the context is bound, and `bind` precedes each use.
unsafe impl Send for Gpu {}
// SAFETY: the driver's entry points are thread-safe.
unsafe impl Sync for Gpu {}

impl Gpu {
    /// Opens the GPU. With `sms`, this process's work is held to that many multiprocessors; the card is not touched.
    pub fn open(sms: Option<u32>) -> Result<Arc<Self>, CudaError> {
        // SAFETY: this only tries to open the library, whose absence would make any other call panic.
        if !unsafe { sys::is_culib_present() } {
            return Err(CudaError::NoGpu("the NVIDIA driver (libcuda.so.1) is not installed".into()));
        }
        let ordinal = result::init().and_then(|()| result::device::get(0));
        let ordinal = ordinal.map_err(|cause| CudaError::NoGpu(cause.to_string()))?;
        let mut device = describe(ordinal)?;
        if device.architecture < 80 || device.driver < 12040 {
            let Device { name, architecture, driver, .. } = device;
            return Err(CudaError::NoGpu(format!(
                "{name} has compute capability {}.{} and a CUDA {}.{} driver; 8.0 and 12.4 are the least",
                architecture / 10,
                architecture % 10,
                driver / 1000,
                driver % 1000 / 10
            )));
        }
        // SAFETY: `ordinal` is a device. The primary context is never released, as decoders may outlive the engine.
        let primary = unsafe {
            // Threads that wait for the GPU sleep instead of spinning.
            let flags = sys::CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC as u32;
            sys::cuDevicePrimaryCtxSetFlags_v2(ordinal, flags).result()?;
            let primary = result::primary_ctx::retain(ordinal)?;
            result::ctx::set_current(primary)?;
            primary
        };
        let (context, stream) = match sms {
            Some(count) => partition(ordinal, count, &mut device)?,
            None => (primary, result::stream::create(result::stream::StreamKind::NonBlocking)?),
        };
        let done = result::event::create(sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC)?;
        Ok(Arc::new(Self { device, ordinal, context, stream, done }))
    }

    /// What it is.
    pub fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn context(&self) -> GpuContext {
        GpuContext { handle: self.context as usize, device: self.ordinal }
    }

    fn bind(&self) -> Result<(), DriverError> {
        // SAFETY: the context lives as long as the process.
        unsafe { result::ctx::set_current(self.context) }
    }

    /// Sleeps until everything queued so far is done. Other streams, such as the decoders', are not waited for.
    pub(crate) fn wait(&self) -> Result<(), DriverError> {
        self.bind()?;
        // SAFETY: both handles live as long as `self`.
        unsafe { result::event::record(self.done, self.stream).and_then(|()| result::event::synchronize(self.done)) }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if self.bind().is_ok() {
            // SAFETY: everything that used the handles held an `Arc` of `self`.
            let _ = unsafe { result::event::destroy(self.done).and(result::stream::destroy(self.stream)) };
        }
    }
}

fn describe(ordinal: i32) -> Result<Device, DriverError> {
    use sys::CUdevice_attribute::*;
    // SAFETY: `ordinal` is a device.
    let attribute = |which| unsafe { result::device::get_attribute(ordinal, which) }.map(i32::unsigned_abs);
    let mut driver = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&raw mut driver) }.result()?;
    Ok(Device {
        name: result::device::get_name(ordinal)?,
        architecture: 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        sms: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        shared_per_sm: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)? as usize,
        driver: driver.unsigned_abs(),
    })
}

/// Makes current a green context of at least `count` multiprocessors, and notes in `device` how many it got.
fn partition(ordinal: i32, count: u32, device: &mut Device) -> Result<(sys::CUcontext, sys::CUstream), CudaError> {
    if count as usize > device.sms {
        return Err(CudaError::NoGpu(format!("{} has {} multiprocessors, not {count}", device.name, device.sms)));
    }
    let mut description = null_mut();
    let mut green = null_mut();
    let mut context = null_mut();
    let mut stream = null_mut();
    // SAFETY: every pointer is to a live local. A resource starts with its type, for which zero means "invalid",
    // and the split fills in the `sm` member of the union.
    unsafe {
        let mut whole: sys::CUdevResource = std::mem::zeroed();
        let mut part: sys::CUdevResource = std::mem::zeroed();
        sys::cuDeviceGetDevResource(ordinal, &raw mut whole, sys::CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM)
            .result()?;
        sys::cuDevSmResourceSplitByCount(&raw mut part, &mut 1, &raw const whole, null_mut(), 0, count).result()?;
        sys::cuDevResourceGenerateDesc(&raw mut description, &raw mut part, 1).result()?;
        let flags = sys::CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM as u32;
        sys::cuGreenCtxCreate(&raw mut green, description, ordinal, flags).result()?;
        sys::cuCtxFromGreenCtx(&raw mut context, green).result()?;
        result::ctx::set_current(context)?;
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        sys::cuGreenCtxStreamCreate(&raw mut stream, green, flags, 0).result()?;
        device.sms = part.__bindgen_anon_1.sm.smCount as usize;
    }
    Ok((context, stream))
}
