//! A program on the GPU: its memory, and its kernels for each batch size.

use std::collections::HashMap;
use std::sync::Arc;

use linewatch_model::graph::Tensor;
use linewatch_model::probe::Choice;
use sha2::{Digest, Sha256};

use crate::CudaError;
use crate::compile::{self, Cache};
use crate::driver::{DeviceMemory, Function, Gpu, Launch, Replay};
use crate::kernel::{Grid, Kernel};
use crate::plan::Plan;
use crate::program::{Buffer, BufferId, Port, Program, Stage, Step, Word};
use crate::tiled::{Tile, Tiled};

/// A step's kernel on the GPU.
pub struct Loaded {
    pub function: Arc<Function>,
    pub grid: Grid,
    /// The address of its packed weights.
    pub weights: u64,
}

/// The kernels of every step, tiled for one batch size. It can run any other.
pub struct Variant {
    pub batch: usize,
    pub tiles: Vec<Option<Tile>>,
    /// A hash of every kernel's source.
    pub fingerprint: String,
    pub kernels: Vec<Loaded>,
    weights: DeviceMemory,
}

impl Variant {
    pub fn bytes(&self) -> usize {
        self.weights.size()
    }
}

pub struct Network {
    pub gpu: Arc<Gpu>,
    pub program: Program,
    plan: Plan,
    pub max_batch: usize,
    /// A pass runs as sub-batches of up to this many images, each in its own part of the arena. If there are two, neither
    /// waits for the other, so each fills the multiprocessors that the other leaves idle at the end of a kernel.
    sub_batch: usize,
    arena: DeviceMemory,
    constants: DeviceMemory,
    constant_addresses: Vec<u64>,
}

impl Network {
    pub fn new(gpu: &Arc<Gpu>, program: Program, max_batch: usize) -> Result<Self, CudaError> {
        let plan = Plan::new(&program);
        let arena = DeviceMemory::new(gpu, plan.arena_bytes * max_batch)?;
        let contents = program.buffers.iter().map(|buffer| match buffer {
            Buffer::Constant(bytes) => bytes.as_slice(),
            Buffer::Computed(_) => &[],
        });
        let (constants, constant_addresses) = DeviceMemory::holding(gpu, contents)?;
        let sub_batch = max_batch.div_ceil(2);
        Ok(Self { gpu: gpu.clone(), program, plan, max_batch, sub_batch, arena, constants, constant_addresses })
    }

    pub fn bytes(&self) -> usize {
        self.arena.size() + self.constants.size()
    }

    /// Compiles or loads a variant for each batch size. `choose` gives a layer's tile for so many maps.
    pub fn variants(
        &self,
        batches: &[usize],
        cache: Option<&Cache>,
        mut choose: impl FnMut(&dyn Tiled, usize) -> Option<Tile>,
    ) -> Result<Vec<Variant>, CudaError> {
        let steps = &self.program.steps;
        let mut chosen = HashMap::new();
        let mut tiles = Vec::new();
        let mut kernels = Vec::<Kernel>::new();
        for (&batch, step) in batches.iter().flat_map(|batch| steps.iter().map(move |step| (batch, step))) {
            let (tile, kernel) = match step.work.tiled() {
                Err(kernel) => (None, kernel.clone()),
                Ok(layer) => {
                    let maps = batch * step.maps;
                    let tile = *chosen.entry((layer.key(), maps)).or_insert_with(|| choose(layer, maps));
                    let what = format!("a tile for {layer}");
                    let tile = tile.ok_or_else(|| CudaError::Unsupported { what, node: step.name.clone() })?;
                    (Some(tile), layer.kernel(&tile, self.gpu.device()))
                }
            };
            if kernel.grid.per_image * step.maps * self.max_batch > i32::MAX as usize {
                let what = format!("the index range for a batch of {}", self.max_batch);
                return Err(CudaError::Unsupported { what, node: step.name.clone() });
            }
            tiles.push(tile);
            kernels.push(kernel);
        }
        let functions = compile::load(&self.gpu, cache, &kernels)?;

        let variant = |(number, &batch): (usize, &usize)| {
            let own = number * steps.len()..(number + 1) * steps.len();
            let pack = |(step, tile): (&Step, &Option<Tile>)| match (step.work.tiled(), tile) {
                (Ok(layer), Some(tile)) => layer.weights(tile),
                _ => Vec::new(),
            };
            let packed: Vec<_> = steps.iter().zip(&tiles[own.clone()]).map(pack).collect();
            let (weights, weight_addresses) = DeviceMemory::holding(&self.gpu, packed.iter().map(Vec::as_slice))?;
            let hash =
                kernels[own.clone()].iter().fold(Sha256::new(), |hash, kernel| hash.chain_update(&kernel.source));
            let loaded = |(at, weights): (usize, u64)| Loaded {
                function: functions[at].clone(),
                grid: kernels[at].grid,
                weights,
            };
            Ok(Variant {
                batch,
                tiles: tiles[own.clone()].to_vec(),
                fingerprint: format!("{:x}", hash.finalize()),
                kernels: own.zip(weight_addresses).map(loaded).collect(),
                weights,
            })
        };
        batches.iter().enumerate().map(variant).collect()
    }

    /// One step of the sub-batch that starts at the image `first`.
    fn launch(&self, step: usize, kernel: &Loaded, first: usize, batch: usize, is_gated: bool) -> Launch {
        assert!(batch <= self.max_batch, "the arena holds no batch of {batch}");
        let step = &self.program.steps[step];
        let maps = self.sub_batch.min(batch - first) * step.maps;
        let address = |buffer: BufferId, offset: usize| match self.program.buffers[buffer.0] {
            Buffer::Computed(_) => self.arena.address() + (self.place(buffer, first) + offset) as u64,
            Buffer::Constant(_) => self.constant_addresses[buffer.0] + offset as u64,
        };
        let words = step.words.iter().map(|word| match *word {
            Word::Address(buffer, offset) => address(buffer, offset),
            Word::PackedWeights => kernel.weights,
            Word::Gate(buffer, offset) if is_gated => address(buffer, offset),
            Word::Gate(..) => 0,
            Word::Table(start, bytes) => start + (first * bytes) as u64,
            Word::Literal(value) => value,
        });
        let parameter = [maps as u64].into_iter().chain(words).collect();
        Launch { function: kernel.function.clone(), blocks: kernel.grid.blocks(maps), parameter, after: Vec::new() }
    }

    /// One step of each sub-batch, with a kernel of the caller's choice.
    pub fn step_launches(&self, step: usize, kernel: &Loaded, batch: usize) -> Vec<Launch> {
        (0..batch).step_by(self.sub_batch).map(|first| self.launch(step, kernel, first, batch, false)).collect()
    }

    /// The CUDA graph of one stage, or of all. It must be dropped before `self` and `variant`.
    pub fn record(&self, variant: &Variant, batch: usize, stage: Option<Stage>) -> Result<Replay, CudaError> {
        Ok(Replay::record(&self.gpu, &self.launches(variant, batch, stage, false))?)
    }

    /// The same for all stages, with the gates at work. Only the outputs of the rows that pass are then right.
    pub fn record_gated(&self, variant: &Variant, batch: usize) -> Result<Replay, CudaError> {
        Ok(Replay::record(&self.gpu, &self.launches(variant, batch, None, true))?)
    }

    fn launches(&self, variant: &Variant, batch: usize, stage: Option<Stage>, is_gated: bool) -> Vec<Launch> {
        let steps = &self.program.steps;
        let included: Vec<_> =
            (0..steps.len()).filter(|&step| stage.is_none_or(|stage| steps[step].stage == stage)).collect();
        let sub_batches = batch.div_ceil(self.sub_batch);
        let fills_gpu = |launch: &Launch| launch.blocks >= self.gpu.device().sms;
        let mut launches: Vec<Launch> = Vec::new();
        for (&step, number) in included.iter().flat_map(|step| (0..sub_batches).map(move |number| (step, number))) {
            let mut launch = self.launch(step, &variant.kernels[step], number * self.sub_batch, batch, is_gated);
            let earlier = self.plan.waits_for[step].iter().filter_map(|earlier| included.binary_search(earlier).ok());
            launch.after = earlier.map(|earlier| earlier * sub_batches + number).collect();
            // The other sub-batch already fills the gaps, and more unlike blocks on a multiprocessor only slow it.
            if let Some(previous) = launches.len().checked_sub(sub_batches).filter(|_| sub_batches > 1)
                && fills_gpu(&launches[previous])
                && fills_gpu(&launch)
                && !launch.after.contains(&previous)
            {
                launch.after.push(previous);
            }
            launches.push(launch);
        }
        launches
    }

    /// Where a buffer starts in the arena, for the sub-batch that starts at the image `first`.
    fn place(&self, buffer: BufferId, first: usize) -> usize {
        first * self.plan.arena_bytes + self.plan.offsets[buffer.0] * self.sub_batch.min(self.max_batch - first)
    }

    /// Where one image's copy of `port` starts in the arena, and its length.
    fn span(&self, port: &Port, image: usize) -> (usize, usize) {
        let length = port.stored.image_pitch * port.stored.encoding.bytes();
        let within = image % self.sub_batch;
        (self.place(port.stored.buffer, image - within) + within * length, length)
    }

    /// Puts a tensor where preprocessing would.
    #[cfg(test)]
    pub fn write_input(&self, image: usize, tensor: &Tensor) -> Result<(), CudaError> {
        use half::f16;
        let Port { shape, stored } = &self.program.input;
        let mut halves = vec![f16::ZERO.to_ne_bytes(); stored.image_pitch];
        for (at, &value) in tensor.to_floats().iter().enumerate() {
            let channel = at / (shape[2] * shape[3]);
            let pixel = at % (shape[2] * shape[3]);
            halves[pixel * stored.strides[3] + channel] = f16::from_f32(value).to_ne_bytes();
        }
        Ok(self.arena.write(self.span(&self.program.input, image).0, halves.as_flattened())?)
    }

    /// Fills the arena with NaN, so that a test sees any element that is read but never written.
    #[cfg(test)]
    pub fn poison(&self) -> Result<(), CudaError> {
        Ok(self.arena.write(0, &vec![0xff; self.arena.size()])?)
    }

    /// The network's outputs for one image of the last pass.
    pub fn read_outputs(&self, image: usize) -> Result<Vec<Tensor>, CudaError> {
        (0..self.program.outputs.len()).map(|output| self.read_output(image, output)).collect()
    }

    /// One of them.
    pub fn read_output(&self, image: usize, output: usize) -> Result<Tensor, CudaError> {
        self.read(&self.program.outputs[output], image)
    }

    /// What the TopK nodes picked for one image of the last pass.
    pub fn read_choices(&self, image: usize) -> Result<Vec<Choice>, CudaError> {
        let read = |(node, port): &(String, Port)| Ok(Choice { node: node.clone(), indices: self.read(port, image)? });
        self.program.choices.iter().map(read).collect()
    }

    fn read(&self, port: &Port, image: usize) -> Result<Tensor, CudaError> {
        let bytes = self.arena.read(self.span(port, image).0, 4 * port.shape.iter().product::<usize>())?;
        let floats: Vec<f32> = bytes.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes)).collect();
        Ok(Tensor::from_floats(&port.shape, floats))
    }
}
