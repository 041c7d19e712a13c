//! Kernel sources to loaded functions, through the cache or NVRTC.

mod cache;
mod nvrtc;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use cache::Cache;
pub use nvrtc::Nvrtc;

use crate::CudaError;
use crate::driver::{Function, Gpu};
use crate::kernel::Kernel;

/// Loads each kernel. Those that the cache lacks are compiled and added to it.
pub fn load(gpu: &Arc<Gpu>, cache: Option<&Cache>, kernels: &[Kernel]) -> Result<Vec<Arc<Function>>, CudaError> {
    let device = gpu.device();
    // A newer driver loads any cubin, but after a rollback an older one may not.
    let key =
        |kernel: &Kernel| format!("cubin sm_{} cuda {}\n{}", device.architecture, device.driver / 1000, kernel.source);
    let distinct: HashMap<&str, &Kernel> = kernels.iter().map(|kernel| (kernel.source.as_str(), kernel)).collect();
    let mut functions = HashMap::new();
    let mut missing = Vec::new();
    for (source, kernel) in distinct {
        match cache.and_then(|cache| cache.get(&key(kernel))) {
            Some(cubin) => drop(functions.insert(source, Arc::new(Function::load(gpu, kernel, &cubin)?))),
            None => missing.push(kernel),
        }
    }
    if !missing.is_empty() {
        // Tuning keeps nothing in the cache, and would fill the log.
        if cache.is_some() {
            tracing::info!("compiling {} kernels for {}", missing.len(), device.name);
        }
        let cubins = compile_all(&Nvrtc::open(device.driver)?, &missing, device.architecture)?;
        for (kernel, cubin) in missing.into_iter().zip(cubins) {
            functions.insert(&kernel.source, Arc::new(Function::load(gpu, kernel, &cubin)?));
            cache.inspect(|cache| cache.put(&key(kernel), &cubin));
        }
        cache.inspect(|cache| cache.trim());
    }
    Ok(kernels.iter().map(|kernel| functions[kernel.source.as_str()].clone()).collect())
}

/// Compiles on every core.
pub fn compile_all(nvrtc: &Nvrtc, kernels: &[&Kernel], architecture: u32) -> Result<Vec<Vec<u8>>, CudaError> {
    // The compiler recurses over long generated expressions.
    const STACK_BYTES: usize = 32 << 20;
    let next = AtomicUsize::new(0);
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        numbers
            .map_while(|number| Some((number, nvrtc.compile(kernels.get(number)?, architecture))))
            .collect::<Vec<_>>()
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(kernels.len());
    let mut results = std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
        let threads: Vec<_> = (0..cores).filter_map(spawn).collect();
        let joined = threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.collect::<Vec<_>>()
    });
    // Only if no thread could be started is anything left.
    results.extend(work());
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, cubin)| cubin).collect()
}
