//! Loaded kernels, the CUDA graphs that replay them, and their timing.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{DriverError, result, sys};

use super::{Gpu, exclusively};
use crate::kernel::Kernel;

#[derive(Debug)]
pub struct Function {
    gpu: Arc<Gpu>,
    module: sys::CUmodule,
    handle: sys::CUfunction,
    threads: u32,
    shared_bytes: u32,
}

// SAFETY: the handles never change, and the driver's entry points are thread-safe.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

impl Function {
    /// `cubin` must be what NVRTC made of `kernel`.
    pub fn load(gpu: &Arc<Gpu>, kernel: &Kernel, cubin: &[u8]) -> Result<Self, DriverError> {
        gpu.bind()?;
        let threads = kernel.threads as u32;
        let shared_bytes = kernel.shared_bytes as u32;
        // SAFETY: the image is whole, since the cache checks what it reads, and the module outlives its function.
        unsafe {
            let module = {
                let _turn = exclusively();
                result::module::load_data(cubin.as_ptr().cast())?
            };
            let mut function = Self { gpu: gpu.clone(), module, handle: null_mut(), threads, shared_bytes };
            function.handle = result::module::get_function(module, CString::new(kernel.entry).unwrap_or_default())?;
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            result::function::set_function_attribute(function.handle, limit, shared_bytes as i32)?;
            if shared_bytes > 0 {
                // Kernels run side by side on a multiprocessor only if they divide its L1 memory alike.
                let percent = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
                result::function::set_function_attribute(function.handle, percent, 100)?;
            }
            Ok(function)
        }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        let _turn = exclusively();
        // SAFETY: every graph that launches the function holds an `Arc` of it.
        let _ = self.gpu.bind().and_then(|()| unsafe { result::module::unload(self.module) });
    }
}

/// A kernel with its arguments. The addresses among them must stay valid while it can be replayed.
#[derive(Debug, Clone)]
pub struct Launch {
    pub function: Arc<Function>,
    pub blocks: usize,
    /// The batch size, then the words.
    pub parameter: Vec<u64>,
    /// The earlier launches that must finish first.
    pub after: Vec<usize>,
}

/// An instantiated CUDA graph.
#[derive(Debug)]
pub struct Replay {
    gpu: Arc<Gpu>,
    graph: sys::CUgraphExec,
    _functions: Vec<Arc<Function>>,
}

// SAFETY: a graph may be launched from any one thread at a time, and `Replay` is not `Sync`.
unsafe impl Send for Replay {}

impl Replay {
    /// Records the launches by stream capture, which alone carries a green context's limits into the graph.
    /// A decoder's context-wide wait would break it. A change of model is then refused, or tuning stops.
    pub fn record(gpu: &Arc<Gpu>, launches: &[Launch]) -> Result<Self, DriverError> {
        gpu.bind()?;
        let _turn = exclusively();
        let mut graph = null_mut();
        // SAFETY: the capture is ended on every path, and the template is destroyed once it has been instantiated.
        unsafe {
            result::stream::begin_capture(gpu.stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
            let captured = capture(gpu.stream, launches);
            let template = result::stream::end_capture(gpu.stream)?;
            let made = captured.and_then(|()| sys::cuGraphInstantiateWithFlags(&raw mut graph, template, 0).result());
            made.and(result::graph::destroy(template))?;
        }
        Ok(Self {
            gpu: gpu.clone(),
            graph,
            _functions: launches.iter().map(|launch| launch.function.clone()).collect(),
        })
    }

    /// Queues one pass.
    pub fn queue(&self) -> Result<(), DriverError> {
        self.gpu.bind()?;
        // SAFETY: the graph and its kernels are alive, and its owner keeps the memory alive.
        unsafe { result::graph::launch(self.graph, self.gpu.stream) }
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and the driver lets a running graph finish.
        let _ = self.gpu.bind().and_then(|()| unsafe { result::graph::exec_destroy(self.graph) });
    }
}

/// Setting each launch's dependencies by hand gives a branching graph from one stream.
///
/// # Safety
/// The stream must be capturing, and each parameter must be the size that its kernel declares.
unsafe fn capture(stream: sys::CUstream, launches: &[Launch]) -> Result<(), DriverError> {
    const REPLACE: u32 = sys::CUstreamUpdateCaptureDependencies_flags::CU_STREAM_SET_CAPTURE_DEPENDENCIES as u32;
    let mut nodes: Vec<sys::CUgraphNode> = Vec::with_capacity(launches.len());
    for Launch { function, blocks, parameter, after } in launches {
        let mut before: Vec<_> = after.iter().map(|&earlier| nodes[earlier]).collect();
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let mut last = null();
        let mut count = 0;
        // SAFETY: the caller's promises. The driver copies the parameter, and after a launch its node is the
        // stream's only dependency.
        unsafe {
            sys::cuStreamUpdateCaptureDependencies(stream, before.as_mut_ptr(), before.len(), REPLACE).result()?;
            let grid = (*blocks as u32, 1, 1);
            let block = (function.threads, 1, 1);
            let parameters = &mut [parameter.as_ptr().cast_mut().cast()];
            result::launch_kernel(function.handle, grid, block, function.shared_bytes, stream, parameters)?;
            sys::cuStreamGetCaptureInfo_v2(
                stream,
                &raw mut status,
                null_mut(),
                null_mut(),
                &raw mut last,
                &raw mut count,
            )
            .result()?;
            nodes.push(*last.as_ref().ok_or(DriverError(sys::CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED))?);
        }
    }
    Ok(())
}

/// Times replays on the GPU's own clock.
pub struct Timer {
    gpu: Arc<Gpu>,
    marks: Vec<sys::CUevent>,
}

impl Timer {
    pub fn new(gpu: &Arc<Gpu>) -> Self {
        Self { gpu: gpu.clone(), marks: Vec::new() }
    }

    /// Queues `rounds` passes back to back, after one that is not counted, and gives the time of each.
    pub fn time(&mut self, replay: &Replay, rounds: usize) -> Result<Vec<Duration>, DriverError> {
        self.gpu.bind()?;
        while self.marks.len() <= rounds {
            self.marks.push(result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT)?);
        }
        let marks = &self.marks[..=rounds];
        for &mark in marks {
            replay.queue()?;
            // SAFETY: the event and the stream are alive.
            unsafe { result::event::record(mark, self.gpu.stream) }?;
        }
        self.gpu.wait()?;
        // SAFETY: both events are alive and have completed.
        let between = |pair: &[sys::CUevent]| unsafe { result::event::elapsed(pair[0], pair[1]) };
        marks.windows(2).map(|pair| Ok(Duration::from_secs_f32(between(pair)?.max(0.0) / 1000.0))).collect()
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        for &mark in &self.marks {
            // SAFETY: the event is ours.
            let _ = self.gpu.bind().and_then(|()| unsafe { result::event::destroy(mark) });
        }
    }
}
