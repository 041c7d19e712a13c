//! The CUDA engine behind the [`Detector`] trait.

use std::path::Path;
use std::sync::Arc;

use linewatch_core::detection::Detection;
use linewatch_core::detector::{DetectError, Detector, GpuContext, Output, Thresholds};
use linewatch_core::frame::Frame;
use linewatch_model::contract::{Contract, Scores};
use linewatch_model::cpu::CpuEngine;
use linewatch_model::decode::to_output;
use linewatch_model::graph::{Graph, Tensor};
use linewatch_model::{Model, probe};

use crate::compile::Cache;
use crate::driver::{Device, Gpu, PinnedMemory, Replay};
use crate::frames::{Frames, preprocess_step};
use crate::head::{FoundLayout, add_decode_steps, read_found};
use crate::lower::{Precision, lower};
use crate::network::{Network, Variant};
use crate::program::Program;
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

/// A model compiled for the GPU, from frames to final boxes.
pub struct CudaEngine {
    /// One for each batch size from 1. They are dropped first, as they point into what follows.
    replays: Vec<Replay>,
    variants: Vec<Variant>,
    pub(crate) network: Network,
    frames: Frames,
    found: PinnedMemory,
    contract: Contract,
    non_finite: u64,
    half_refused: Option<String>,
}

/// The whole pass, given the addresses of the table of frames and of the results.
pub(crate) fn detector_program(
    graph: &Graph,
    contract: &Contract,
    thresholds: Thresholds,
    precision: Precision,
    [table, found]: [u64; 2],
) -> Result<Program, CudaError> {
    let mut program = lower(graph, precision)?;
    program.steps.insert(0, preprocess_step(&contract.input, program.input.stored.buffer, table));
    add_decode_steps(&mut program, contract, thresholds, found);
    Ok(program)
}

impl CudaEngine {
    /// Compiles the model, and returns only once the result has agreed with the CPU engine on the probe picture.
    /// If FP16 does not, FP32 is tried.
    pub fn open(gpu: &Arc<Gpu>, model: &Model, options: Options<'_>) -> Result<Self, CudaError> {
        match Self::open_in(Precision::Half, gpu, model, options) {
            Err(CudaError::Probe(cause)) => {
                let engine = Self::open_in(Precision::Single, gpu, model, options)?;
                Ok(Self { half_refused: Some(format!("FP16 failed the probe: {cause}")), ..engine })
            }
            opened => opened,
        }
    }

    fn open_in(precision: Precision, gpu: &Arc<Gpu>, model: &Model, options: Options<'_>) -> Result<Self, CudaError> {
        let mut engine = Self::build(gpu, &model.graph, &model.contract, precision, options)?;
        let kernels: Vec<_> = engine.variants.iter().map(|variant| &variant.fingerprint).collect();
        let verdict = format!("probe {} {:?} {:?} {kernels:?}", model.digest, model.contract, gpu.device());
        let cache = Cache::new(options.cache_dir);
        if cache.get(&verdict).is_none() {
            let picture = probe::ProbePicture::new(&model.contract.input);
            let mut reference = CpuEngine::new(model, options.thresholds).map_err(CudaError::Probe)?;
            let expected = reference.outputs(&picture.frame()).map_err(|cause| CudaError::Probe(cause.to_string()))?;
            engine.probe(picture.frame(), &expected)?;
            cache.put(&verdict, b"agreed");
        }
        Ok(engine)
    }

    pub(crate) fn build(
        gpu: &Arc<Gpu>,
        graph: &Graph,
        contract: &Contract,
        precision: Precision,
        options: Options<'_>,
    ) -> Result<Self, CudaError> {
        let max_batch = options.max_batch.max(1);
        let frames = Frames::new(gpu, max_batch)?;
        let found = PinnedMemory::new(gpu, max_batch * FoundLayout::of(contract).bytes())?;
        let program = detector_program(
            graph,
            contract,
            options.thresholds,
            precision,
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
            non_finite: 0,
            half_refused: None,
        };
        let cache = Cache::new(options.cache_dir);
        engine.load_kernels(max_batch, &cache)?;
        if options.tune {
            // Tensor cores run faster on zeros, so the arena gets real activations first.
            engine.pass(&vec![probe::ProbePicture::new(&engine.contract.input).frame(); max_batch])?;
            engine.variants.iter().try_for_each(|variant| tune::tune(&engine.network, variant.batch, &cache))?;
            engine.load_kernels(max_batch, &cache)?;
        }
        Ok(engine)
    }

    /// Tiles are chosen for the smallest and the largest batch; each size between uses the nearer.
    fn load_kernels(&mut self, max_batch: usize, cache: &Cache) -> Result<(), CudaError> {
        let batches = if max_batch == 1 { &[1][..] } else { &[1, max_batch] };
        let device = self.network.gpu.device();
        self.replays.clear();
        self.variants = self
            .network
            .variants(batches, Some(cache), |shape, batch| tune::best_known_tile(shape, batch, device, cache))?;
        let record = |batch| self.network.record(self.variant(batch), batch, None);
        self.replays = (1..=max_batch).map(record).collect::<Result<_, _>>()?;
        Ok(())
    }

    pub(crate) fn variant(&self, batch: usize) -> &Variant {
        let largest = &self.variants[self.variants.len() - 1];
        if batch * batch >= largest.batch { largest } else { &self.variants[0] }
    }

    /// Checks the last image of a full batch of each variant against the outputs that `frame` should give.
    pub(crate) fn probe(&mut self, frame: Frame<'_>, expected: &[Tensor]) -> Result<(), CudaError> {
        for batch in self.variants.iter().map(|variant| variant.batch).collect::<Vec<_>>() {
            self.pass(&vec![frame; batch])?;
            let outputs = self.network.read_outputs(batch - 1)?;
            probe::compare(&self.contract, expected, &outputs).map_err(|cause| CudaError::Probe(cause.to_string()))?;
        }
        Ok(())
    }

    /// Runs between one frame and a full batch, and sleeps until it is done.
    pub(crate) fn pass(&mut self, frames: &[Frame<'_>]) -> Result<(), CudaError> {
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
