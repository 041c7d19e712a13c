//! Times an engine on the GPU's own clock, by stage and by layer.

use std::time::Duration;

use linewatch_core::frame::Frame;

use crate::driver::Timer;
use crate::program::Stage;
use crate::tune::time_alone;
use crate::{CudaEngine, CudaError};

/// One launch of a pass.
#[derive(Debug, Clone)]
pub struct Layer {
    /// The node that it stands for, or the first of them.
    pub name: String,
    /// The kernel, with the shape and tile of a convolution.
    pub kernel: String,
    /// Its time when it is launched repeatedly on its own.
    pub time: Duration,
    /// The tensor-core operations of a convolution or of attention, for the whole batch.
    pub flops: usize,
    /// The activations read and written, for the whole batch.
    pub bytes: usize,
}

impl CudaEngine {
    /// The time of each of `rounds` replays of one stage, on a batch of `frames`, which must fit one pass.
    pub fn time_stage(
        &mut self,
        frames: &[Frame<'_>],
        stage: Stage,
        rounds: usize,
    ) -> Result<Vec<Duration>, CudaError> {
        self.pass(frames)?;
        if self.network.program.steps.iter().all(|step| step.stage != stage) {
            return Ok(vec![Duration::ZERO; rounds]);
        }
        let replay = self.network.record(self.variant(frames.len()), frames.len(), Some(stage))?;
        Ok(Timer::new(&self.network.gpu).time(&replay, rounds)?)
    }

    /// The same for whole passes as they serve, with any work skipped that a gate finds needless.
    pub fn time_passes(&mut self, frames: &[Frame<'_>], rounds: usize) -> Result<Vec<Duration>, CudaError> {
        self.pass(frames)?;
        Ok(Timer::new(&self.network.gpu).time(&self.replays[frames.len() - 1], rounds)?)
    }

    /// The activations that the network's kernels read and write for one frame. Weights are left out.
    pub fn bytes_per_frame(&self) -> usize {
        let program = &self.network.program;
        program.steps.iter().filter(|step| step.stage == Stage::Network).map(|step| program.bytes_moved(step)).sum()
    }

    /// Every launch of the network, on a batch of `frames`, which must fit one pass.
    pub fn time_layers(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Layer>, CudaError> {
        self.pass(frames)?;
        let network = &self.network;
        let batch = frames.len();
        let variant = self.variant(batch);
        let mut layers = Vec::new();
        for (number, step) in network.program.steps.iter().enumerate().filter(|(_, step)| step.stage == Stage::Network)
        {
            let (kernel, flops) = match step.work.tiled() {
                Ok(layer) => {
                    let tile = variant.tiles[number].map(|tile| tile.to_string()).unwrap_or_default();
                    (format!("{layer} {tile}"), layer.flops() * step.maps)
                }
                Err(kernel) => (kernel.entry.to_owned(), 0),
            };
            let bytes = network.program.bytes_moved(step);
            let time = time_alone(&network.gpu, &network.step_launches(number, &variant.kernels[number], batch))?;
            layers.push(Layer { name: step.name.clone(), kernel, time, flops: flops * batch, bytes: bytes * batch });
        }
        Ok(layers)
    }
}
