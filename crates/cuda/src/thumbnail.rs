//! Makes the thumbnails of frames that lie on the GPU.

use std::path::Path;
use std::sync::Arc;

use linewatch_core::frame::Frame;
use linewatch_model::thumbnail;

use crate::CudaError;
use crate::compile::Cache;
use crate::driver::{Gpu, Replay};
use crate::frames::{Frames, preprocess_step};
use crate::lower::{Precision, lower};
use crate::network::{Network, Variant};

/// [`thumbnail::graph`], compiled.
pub struct Thumbnailer {
    /// It is dropped first, as it points into what follows.
    replay: Replay,
    _variant: Variant,
    network: Network,
    frames: Frames,
}

impl Thumbnailer {
    /// Compiles its kernels, or takes them from the cache.
    pub fn open(gpu: &Arc<Gpu>, cache_dir: &Path) -> Result<Self, CudaError> {
        let frames = Frames::new(gpu, 1)?;
        let mut program = lower(&thumbnail::graph(), Precision::Half)?;
        program
            .steps
            .insert(0, preprocess_step(&thumbnail::INPUT, program.input.stored.buffer, frames.table_address()));
        let network = Network::new(gpu, program, 1)?;
        let variant = network.variants(&[1], Some(&Cache::new(cache_dir)), |_, _| None)?.remove(0);
        Ok(Self { replay: network.record(&variant, 1, None)?, _variant: variant, network, frames })
    }

    /// The same as [`thumbnail::on_cpu`].
    pub fn make(&mut self, frame: &Frame<'_>) -> Result<Vec<f32>, CudaError> {
        self.frames.queue(std::slice::from_ref(frame), &thumbnail::INPUT)?;
        self.replay.queue()?;
        Ok(self.network.read_output(0, 0)?.to_floats().to_vec())
    }
}
