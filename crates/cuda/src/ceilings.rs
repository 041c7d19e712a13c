//! Measures how fast this GPU can possibly move and multiply.

use std::sync::Arc;
use std::time::Duration;

use crate::driver::{DeviceMemory, Gpu, Launch};
use crate::kernel::{Grid, Kernel, Prelude, template};
use crate::tune::time_alone;
use crate::{CudaError, Layer, compile};

const THREADS: usize = 256;
const PIECES: usize = 8;
const BLOCK_BYTES: usize = 16 * PIECES * THREADS;
/// More than any supported GPU's cache holds.
const COPY_BYTES: usize = 128 << 20;
const ROUNDS: usize = 512;

/// The rates that no kernel passes.
#[derive(Debug, Clone, Copy)]
pub struct Ceilings {
    /// Bytes read plus bytes written, each second.
    pub bytes_per_s: f64,
    /// FP16 `mma.sync` operations with FP32 sums, each second.
    pub flops_per_s: f64,
}

/// The kernel that copies, and the one that multiplies.
pub(crate) fn kernels(sms: usize) -> [Kernel; 2] {
    [(0, COPY_BYTES / BLOCK_BYTES), (ROUNDS, 4 * sms)].map(|(rounds, blocks)| {
        let prelude = Prelude::default().ints(&[("PIECES", PIECES), ("ROUNDS", rounds)]);
        prelude.kernel(template!("ceiling"), 2, THREADS, Grid::new(blocks, 1), 0)
    })
}

impl Ceilings {
    /// Takes well under a second, and 256 MB of GPU memory meanwhile.
    pub fn measure(gpu: &Arc<Gpu>) -> Result<Self, CudaError> {
        let kernels = kernels(gpu.device().sms);
        let functions = compile::load(gpu, None, &kernels)?;
        let from = DeviceMemory::new(gpu, COPY_BYTES)?;
        let to = DeviceMemory::new(gpu, COPY_BYTES)?;
        // Varied numbers near 1, since tensor cores draw less power and so clock higher on zeros.
        let varied =
            (0..kernels[1].grid.blocks(1) * BLOCK_BYTES).map(|at| if at % 2 == 0 { (at * 37) as u8 } else { 0x3b });
        from.write(0, &varied.collect::<Vec<_>>())?;
        let seconds = |which: usize| {
            let function = functions[which].clone();
            let blocks = kernels[which].grid.blocks(1);
            let launch =
                Launch { function, blocks, parameter: vec![1, to.address(), from.address()], after: Vec::new() };
            time_alone(gpu, &[launch]).map(|time| time.as_secs_f64().max(1e-9))
        };
        let flops = kernels[1].grid.blocks(1) * THREADS / 32 * PIECES * ROUNDS * (2 * 16 * 8 * 16);
        Ok(Self { bytes_per_s: 2.0 * COPY_BYTES as f64 / seconds(0)?, flops_per_s: flops as f64 / seconds(1)? })
    }

    /// The least time that a layer could take if its data came from memory rather than the cache.
    pub fn floor(&self, layer: &Layer) -> Duration {
        Duration::from_secs_f64((layer.bytes as f64 / self.bytes_per_s).max(layer.flops as f64 / self.flops_per_s))
    }
}
