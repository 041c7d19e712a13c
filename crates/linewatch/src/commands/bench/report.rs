//! The figures of a benchmark, as JSON and as text.

use std::fmt;
use std::time::Duration;

use linewatch_core::config::model::ModelConfig;
use linewatch_cuda::{Ceilings, Layer};
use linewatch_model::Model;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Percentiles {
    pub median_ms: f64,
    pub p99_ms: f64,
}

impl Percentiles {
    pub fn of(mut times: Vec<Duration>) -> Self {
        times.sort();
        let at = |percent: usize| {
            let rank = (times.len() * percent).div_ceil(100).saturating_sub(1);
            times.get(rank).map_or(0.0, |time| time.as_nanos() as f64 / 1e6)
        };
        Self { median_ms: at(50), p99_ms: at(99) }
    }
}

#[derive(Debug, Serialize)]
pub struct LayerReport {
    name: String,
    kernel: String,
    time_us: f64,
    floor_us: f64,
}

impl LayerReport {
    pub fn new(layer: Layer, ceilings: &Ceilings) -> Self {
        let [time_us, floor_us] = [layer.time, ceilings.floor(&layer)].map(|time| time.as_nanos() as f64 / 1e3);
        Self { name: layer.name, kernel: layer.kernel, time_us, floor_us }
    }
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct CeilingsReport {
    memory_gb_per_s: f64,
    mma_tflops: f64,
}

impl From<Ceilings> for CeilingsReport {
    fn from(ceilings: Ceilings) -> Self {
        Self { memory_gb_per_s: ceilings.bytes_per_s / 1e9, mma_tflops: ceilings.flops_per_s / 1e12 }
    }
}

/// One batch size. The stages are on the GPU's clock, and only the CUDA engine has them.
#[derive(Debug, Serialize)]
pub struct BatchReport {
    pub batch: usize,
    pub preprocess: Option<Percentiles>,
    pub network: Option<Percentiles>,
    pub decode: Option<Percentiles>,
    /// All three as they serve, with no boxes computed where no score passes.
    pub served: Option<Percentiles>,
    /// The whole call on the wall clock, with the copy of the frames from the host.
    pub detect: Percentiles,
    pub frames_per_s: f64,
    joules_per_frame: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<LayerReport>,
}

impl BatchReport {
    pub fn new(batch: usize, detect: Percentiles, frames_per_s: f64, watts: Option<f64>) -> Self {
        let joules_per_frame = watts.map(|watts| watts / frames_per_s);
        Self {
            batch,
            preprocess: None,
            network: None,
            decode: None,
            served: None,
            detect,
            frames_per_s,
            joules_per_frame,
            layers: Vec::new(),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct BenchReport {
    model: String,
    /// Width and height.
    input: [usize; 2],
    gflop: f64,
    pub engine: String,
    pub batches: Vec<BatchReport>,
    /// One frame on the CPU engine, when another was measured.
    pub cpu_detect: Option<Percentiles>,
    pub ceilings: Option<CeilingsReport>,
    pub gpu_bytes: Option<usize>,
    /// The activations that the network's kernels read and write for one frame.
    pub bytes_per_frame: Option<usize>,
    pub peak_resident_bytes: Option<u64>,
}

impl BenchReport {
    pub fn new(config: &ModelConfig, model: &Model) -> Self {
        Self {
            model: config.path.display().to_string(),
            input: [model.contract.input.width, model.contract.input.height],
            gflop: model.graph.flops() as f64 / 1e9,
            engine: String::new(),
            batches: Vec::new(),
            cpu_detect: None,
            ceilings: None,
            gpu_bytes: None,
            bytes_per_frame: None,
            peak_resident_bytes: None,
        }
    }
}

impl fmt::Display for BatchReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "\n{:<34}{:>10}{:>10}", format!("Batch {}", self.batch), "median ms", "p99 ms")?;
        let stages = [
            ("preprocess", self.preprocess),
            ("network", self.network),
            ("decode and NMS", self.decode),
            ("all three, skipping empty boxes", self.served),
            ("host 1080p frames to boxes", Some(self.detect)),
        ];
        for (name, Percentiles { median_ms, p99_ms }) in
            stages.into_iter().filter_map(|(name, times)| Some((name, times?)))
        {
            writeln!(out, "  {name:<32}{median_ms:>10.3}{p99_ms:>10.3}")?;
        }
        let energy = self.joules_per_frame.map(|joules| format!(", {joules:.3} J each")).unwrap_or_default();
        writeln!(out, "  {:.0} frames a second{energy}", self.frames_per_s)?;
        if !self.layers.is_empty() {
            writeln!(out, "  {:>8}{:>9}  kernel and layer", "us", "floor us")?;
        }
        self.layers.iter().try_for_each(|LayerReport { name, kernel, time_us, floor_us }| {
            writeln!(out, "  {time_us:>8.1}{floor_us:>9.1}  {kernel}  {}", name.escape_debug())
        })
    }
}

impl fmt::Display for BenchReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, input: [width, height], gflop, engine, .. } = self;
        writeln!(out, "{model}: {width}x{height}, {gflop:.1} GFLOP a frame\nEngine: {engine}")?;
        if let Some(CeilingsReport { memory_gb_per_s, mma_tflops }) = self.ceilings {
            writeln!(out, "Ceilings: {memory_gb_per_s:.0} GB/s, {mma_tflops:.0} TFLOP/s")?;
        }
        self.batches.iter().try_for_each(|batch| batch.fmt(out))?;
        writeln!(out)?;
        if let (Some(cpu), Some(first)) = (self.cpu_detect, self.batches.first()) {
            let ratio = cpu.median_ms / first.detect.median_ms;
            writeln!(out, "CPU engine: {:.1} ms a frame, {ratio:.0} times as long", cpu.median_ms)?;
        }
        if let Some(bytes) = self.bytes_per_frame {
            writeln!(out, "Activations read and written for a frame: {:.1} MB", bytes as f64 / 1e6)?;
        }
        if let Some(bytes) = self.gpu_bytes {
            writeln!(out, "GPU memory for weights and activations: {} MB", bytes / 1_000_000)?;
        }
        self.peak_resident_bytes.map_or(Ok(()), |bytes| writeln!(out, "Peak host memory: {} MB", bytes / 1_000_000))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let times = (1..=200).rev().map(Duration::from_millis).collect();
        assert_eq!(Percentiles::of(times), Percentiles { median_ms: 100.0, p99_ms: 198.0 });
        assert_eq!(Percentiles::of(vec![Duration::from_millis(3)]), Percentiles { median_ms: 3.0, p99_ms: 3.0 });
    }
}
