//! The CUDA engine behind the [`Detector`] trait.

use std::path::Path;
use std::sync::Arc;

use linewatch_core::detection::Detection;
use linewatch_core::detector::{DetectError, Detector, GpuContext, Output, Thresholds};
use linewatch_core::frame::Frame;
use linewatch_model::contract::{Contract, Scores};
use linewatch_model::decode::to_output;
use linewatch_model::graph::{Graph, Tensor};
use linewatch_model::{Model, probe};

use crate::compile::Cache;
use crate::driver::{Device, Gpu, PinnedMemory, Replay};
use crate::frames::{Frames, preprocess_step};
use crate::gate::gate_box_branch;
use crate::head::{FoundLayout, add_decode_steps, read_found};
use crate::lower::{Precision, lower};
use crate::network::{Network, Variant};
use crate::program::{Program, Work};
use crate::tiled::Tiled;
use crate::{CudaError, tune};

/// How to set an engine up.
#[derive(Debug, Clone, Copy)]
pub struct Options<'a> {
    /// Which candidates count.
    pub thresholds: Thresholds,
    /// The most frames in one pass.
    pub max_batch: usize,
    /// Where compiled kernels, tuned tiles and probe verdicts are kept.
    pub cache_dir: &'a Path,
    /// Time several tiles for each convolution that has not been tuned yet. Later starts use the result unasked.
    pub tune: bool,
}

/// What a model is compiled into.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Setup {
    pub precision: Precision,
    /// The box branch runs only where a score passes.
    pub is_gated: bool,
}

/// A model compiled for the GPU, from frames to final boxes.
pub struct CudaEngine {
    /// One for each batch size from 1. They are dropped first, as they point into what follows.
    pub(crate) replays: Vec<Replay>,
    variants: Vec<Variant>,
    pub(crate) network: Network,
    frames: Frames,
    found: PinnedMemory,
    contract: Contract,
    pub(crate) setup: Setup,
    non_finite: u64,
    half_refused: Option<String>,
}

/// The whole pass, given the addresses of the table of frames and of the results.
pub(crate) fn detector_program(
    graph: &Graph,
    contract: &Contract,
    thresholds: Thresholds,
    setup: Setup,
    [table, found]: [u64; 2],
) -> Result<Program, CudaError> {
    let mut program = lower(graph, setup.precision)?;
    program.steps.insert(0, preprocess_step(&contract.input, program.input.stored.buffer, table));
    add_decode_steps(&mut program, contract, thresholds, found);
    if setup.is_gated {
        gate_box_branch(&mut program, graph, contract);
    }
    Ok(program)
}

impl CudaEngine {
    /// Compiles the model, and returns only once the result has agreed with the CPU engine on the probe picture.
    /// If FP16 does not, FP32 is tried: first between the layers, and then everywhere.
    pub fn open(gpu: &Arc<Gpu>, model: &Model, options: Options<'_>) -> Result<Self, CudaError> {
        Self::open_narrowest(gpu, model, options, false)
    }

    /// The same, but it computes boxes only where a score passes, so [`Self::outputs`] are right only in those rows.
    pub fn open_gated(gpu: &Arc<Gpu>, model: &Model, options: Options<'_>) -> Result<Self, CudaError> {
        Self::open_narrowest(gpu, model, options, true)
    }

    fn open_narrowest(gpu: &Arc<Gpu>, model: &Model, options: Options<'_>, is_gated: bool) -> Result<Self, CudaError> {
        let open_in = |precision| {
            let mut engine = Self::build(gpu, &model.graph, &model.contract, Setup { precision, is_gated }, options)?;
            engine.verify(model, &Cache::new(options.cache_dir))?;
            Ok(engine)
        };
        let mut opened = open_in(Precision::Half);
        if let Err(CudaError::Probe(cause)) = &opened {
            tracing::info!("trying FP32 between the layers, since FP16 failed the probe: {cause}");
            opened = open_in(Precision::Mixed);
        }
        match opened {
            Err(CudaError::Probe(cause)) => {
                let engine = open_in(Precision::Single)?;
                Ok(Self { half_refused: Some(format!("FP16 failed the probe: {cause}")), ..engine })
            }
            opened => opened,
        }
    }

    /// Runs the probe, unless the cache says that these very kernels have passed it.
    pub(crate) fn verify(&mut self, model: &Model, cache: &Cache) -> Result<(), CudaError> {
        let kernels: Vec<_> = self.variants.iter().map(|variant| &variant.fingerprint).collect();
        let verdict = format!("probe {} {:?} {:?} {kernels:?}", model.digest, model.contract, self.device());
        if cache.get(&verdict).is_some() {
            return Ok(());
        }
        let reference = probe::Reference::new(model).map_err(CudaError::Probe)?;
        for batch in self.batches() {
            match self.probe(&reference, batch) {
                Err(CudaError::Probe(_)) if !self.network.program.choices.is_empty() => {
                    let told = probe::Reference::with_choices(model, &self.network.read_choices(batch - 1)?);
                    self.probe(&told.map_err(CudaError::Probe)?, batch)?;
                }
                outcome => outcome?,
            }
        }
        cache.put(&verdict, b"agreed");
        Ok(())
    }

    pub(crate) fn build(
        gpu: &Arc<Gpu>,
        graph: &Graph,
        contract: &Contract,
        setup: Setup,
        options: Options<'_>,
    ) -> Result<Self, CudaError> {
        let max_batch = options.max_batch.max(1);
        let frames = Frames::new(gpu, max_batch)?;
        let found = PinnedMemory::new(gpu, max_batch * FoundLayout::of(contract).bytes())?;
        let program = detector_program(
            graph,
            contract,
            options.thresholds,
            setup,
            [frames.table_address(), found.device_address()],
        )?;
        let network = Network::new(gpu, program, max_batch)?;
        let contract = contract.clone();
        let mut engine = Self {
            replays: Vec::new(),
            variants: Vec::new(),
            network,
            frames,
            found,
            contract,
            setup,
            non_finite: 0,
            half_refused: None,
        };
        let cache = Cache::new(options.cache_dir);
        engine.load_kernels(&cache)?;
        if options.tune {
            engine.fill_arena()?;
            engine.batches().into_iter().try_for_each(|batch| tune::tune(&engine.network, batch, &cache))?;
            engine.load_kernels(&cache)?;
        }
        Ok(engine)
    }

    /// Tensor cores run faster on zeros, so timing needs real activations.
    pub(crate) fn fill_arena(&mut self) -> Result<(), CudaError> {
        self.full_pass(probe::ProbePicture::new(&self.contract.input).frame(), self.network.max_batch)
    }

    /// Tiles are chosen for the smallest and the largest batch; each size between uses the nearer.
    pub(crate) fn batches(&self) -> Vec<usize> {
        let largest = self.network.max_batch;
        if largest == 1 { vec![1] } else { vec![1, largest] }
    }

    pub(crate) fn load_kernels(&mut self, cache: &Cache) -> Result<(), CudaError> {
        let device = self.network.gpu.device();
        self.replays.clear();
        let choose = |layer: &dyn Tiled, batch| tune::best_known_tile(layer, batch, device, cache);
        self.variants = self.network.variants(&self.batches(), Some(cache), choose)?;
        let record = |batch| self.network.record_gated(self.variant(batch), batch);
        self.replays = (1..=self.network.max_batch).map(record).collect::<Result<_, _>>()?;
        Ok(())
    }

    pub(crate) fn variant(&self, batch: usize) -> &Variant {
        let largest = &self.variants[self.variants.len() - 1];
        if batch * batch >= largest.batch { largest } else { &self.variants[0] }
    }

    /// Checks the last image of a batch against the reference.
    pub(crate) fn probe(&mut self, reference: &probe::Reference, batch: usize) -> Result<(), CudaError> {
        let mut outputs = Vec::new();
        for frame in reference.frames() {
            self.full_pass(frame, batch)?;
            outputs.push(self.network.read_outputs(batch - 1)?);
        }
        tracing::debug!("the probe at batch {batch} gives {:?}", reference.measure(&outputs));
        reference.judge(&outputs).map_err(|cause| CudaError::Probe(cause.to_string()))
    }

    /// Computes every output for a batch of copies of one frame.
    fn full_pass(&mut self, frame: Frame<'_>, batch: usize) -> Result<(), CudaError> {
        let replay = self.network.record(self.variant(batch), batch, None)?;
        let queued = self.frames.queue(&vec![frame; batch], &self.contract.input).and_then(|()| Ok(replay.queue()?));
        queued.and(self.network.gpu.wait().map_err(CudaError::from))
    }

    /// Runs between one frame and a full batch, and sleeps until it is done.
    pub(crate) fn pass(&mut self, frames: &[Frame<'_>]) -> Result<(), CudaError> {
        let _busy = tune::Pass::begin();
        let queued =
            self.frames.queue(frames, &self.contract.input).and_then(|()| Ok(self.replays[frames.len() - 1].queue()?));
        queued.and(self.network.gpu.wait().map_err(CudaError::from))
    }

    /// The graph's outputs for each frame, all as floats.
    pub fn outputs(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Vec<Tensor>>, CudaError> {
        let mut outputs = Vec::with_capacity(frames.len());
        for batch in frames.chunks(self.max_batch()) {
            self.pass(batch)?;
            for image in 0..batch.len() {
                outputs.push(self.network.read_outputs(image)?);
            }
        }
        Ok(outputs)
    }

    /// The GPU that it runs on.
    pub fn device(&self) -> &Device {
        self.network.gpu.device()
    }

    /// Whether any of its layers multiplies in INT8.
    pub fn uses_int8(&self) -> bool {
        self.network.program.steps.iter().any(|step| matches!(&step.work, Work::Conv(conv) if conv.shape.is_integer))
    }

    /// Why it computes in FP32, if it does.
    pub fn half_refused(&self) -> Option<&str> {
        self.half_refused.as_deref()
    }

    /// The GPU memory taken by weights and activations.
    pub fn gpu_bytes(&self) -> usize {
        self.network.bytes() + self.variants.iter().map(Variant::bytes).sum::<usize>()
    }
}

impl Detector for CudaEngine {
    fn detect(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Vec<Detection>>, DetectError> {
        let outputs = self.infer(frames)?;
        Ok(outputs.into_iter().zip(frames).map(|(output, frame)| output.into_detections(frame)).collect())
    }

    fn infer(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Output>, DetectError> {
        let mut results = Vec::with_capacity(frames.len());
        for batch in frames.chunks(self.max_batch()) {
            self.pass(batch)?;
            if let Scores::Anomaly(head) = self.contract.head.scores {
                for (image, frame) in batch.iter().enumerate() {
                    let read = |output| self.network.read_output(image, output).map(|tensor| tensor.to_floats());
                    let (output, is_finite) = head.judge(&self.contract.input, frame, read)?;
                    results.push(output);
                    self.non_finite += u64::from(!is_finite);
                }
                continue;
            }
            for (frame, found) in batch.iter().zip(self.found.bytes().chunks(FoundLayout::of(&self.contract).bytes())) {
                let (candidates, non_finite) = read_found(found, &self.contract);
                results.push(to_output(&self.contract, candidates, frame));
                self.non_finite += u64::from(non_finite);
            }
        }
        Ok(results)
    }

    fn max_batch(&self) -> usize {
        self.replays.len()
    }

    fn gpu_context(&self) -> Option<GpuContext> {
        Some(self.network.gpu.context())
    }

    fn non_finite_candidates(&self) -> u64 {
        self.non_finite
    }
}
