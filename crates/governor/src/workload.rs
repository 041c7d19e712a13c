//! Learns how much work the board is doing and how much it could do.

use heapless::HistoryBuf;
use linewatch_core::power::Load;

use crate::low_pass;

/// Below this the GPU is not what infers the frames, or the reading is too coarse to divide by.
const MIN_USABLE_LOAD: f64 = 0.02;
/// Long against the second or so by which the GPU's load and the frame count are out of step.
const CAPACITY_MEMORY_S: f64 = 10.0;

/// The current work, in frames a second. With no agent the unit is the GPU's top clock, taken to be always busy.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Work {
    /// The rate that produced the present sensor readings.
    pub done: f64,
    /// The rate last reported, with no smoothing.
    pub latest: f64,
    /// The GPU's cap since the last step, as a share of its top clock.
    pub gpu_share: f64,
    /// The rate at full clocks.
    pub capacity: f64,
    /// Whether `capacity` comes from the GPU's load. If not, it is just the highest rate seen lately.
    pub measured: bool,
    pub wanted: f64,
    pub essential: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Workload {
    /// About three seconds, which straddles the delay of the power sensors.
    recent: HistoryBuf<f64, 5>,
    frames: f64,
    gpu_work: f64,
    measured: Option<f64>,
    peak: f64,
}

impl Workload {
    /// `gpu_work` is the GPU's load times its share of the top clock. `shedding` says that we are what limits the rate.
    pub fn update(&mut self, dt_s: f64, load: Load, gpu_work: Option<f64>, gpu_share: f64, shedding: bool) -> Work {
        self.recent.write(load.achieved_fps);
        let done = self.recent.iter().sum::<f64>() / self.recent.len() as f64;
        if let Some(gpu_work) = gpu_work.filter(|_| done > 0.0) {
            low_pass(&mut self.frames, load.achieved_fps, dt_s, CAPACITY_MEMORY_S);
            low_pass(&mut self.gpu_work, gpu_work, dt_s, CAPACITY_MEMORY_S);
            if self.gpu_work > MIN_USABLE_LOAD && self.frames > 0.0 {
                self.measured = Some(self.frames / self.gpu_work);
            }
        }
        if !shedding && done > 0.0 {
            low_pass(&mut self.peak, done, dt_s, CAPACITY_MEMORY_S);
        }
        self.peak = self.peak.max(done).max(load.achieved_fps);
        let guess = if self.peak > 0.0 { self.peak } else { load.wanted_fps };
        let capacity = self.measured.unwrap_or(guess).max(0.01);
        Work {
            done: done.min(capacity),
            latest: load.achieved_fps,
            gpu_share,
            capacity,
            measured: self.measured.is_some(),
            wanted: load.wanted_fps,
            essential: load.essential_fps.min(load.wanted_fps),
        }
    }
}

/// Learns what share of its load budget the worker really delivers. The limiters build on what was achieved, so a
/// steady shortfall would otherwise hold the board well under its limits.
#[derive(Debug, Default)]
pub(crate) struct Shortfall {
    /// The last rates that were asked for and within reach, which span the frames just counted.
    asked_fps: HistoryBuf<f64, 3>,
    shortfall: f64,
}

impl Shortfall {
    const MEMORY_S: f64 = 4.0;
    /// More than this is overload, which a larger budget would not fix.
    const MAX_SHORTFALL: f64 = 0.25;

    pub fn observe(&mut self, dt_s: f64, achieved_fps: f64) {
        // Against the least that was asked for, so that a budget on the move is not mistaken for one that is missed.
        let asked_fps = self.asked_fps.iter().copied().fold(f64::INFINITY, f64::min);
        let shortfall = 1.0 - achieved_fps / asked_fps;
        let is_usable = self.asked_fps.is_full() && shortfall.abs() <= Self::MAX_SHORTFALL;
        low_pass(&mut self.shortfall, if is_usable { shortfall } else { 0.0 }, dt_s, Self::MEMORY_S);
    }

    /// The budget to give so that `fps` comes out. The clocks can carry `reach_fps`.
    pub fn budget_for(&mut self, fps: Option<f64>, reach_fps: f64) -> Option<f64> {
        let budget_fps = fps.map(|fps| fps / (1.0 - self.shortfall.max(0.0)));
        match budget_fps {
            Some(budget_fps) => self.asked_fps.write(budget_fps.min(reach_fps)),
            None => self.asked_fps.clear(),
        }
        budget_fps
    }
}
