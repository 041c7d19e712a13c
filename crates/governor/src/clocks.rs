//! Chooses clock caps. A frame costs least at the lowest clock that keeps up, since the voltage falls with it.

use linewatch_core::power::Caps;

use crate::workload::Work;
use crate::{Streak, low_pass};

/// With no limit near, the GPU is left this busy: the rest absorbs bursts and keeps latency down.
const TARGET_GPU_LOAD: f64 = 0.8;
const TARGET_CPU_LOAD: f64 = 0.8;
/// Load must have been spare this long before the first step down, and this long between steps.
const SPARE_S: f64 = 60.0;
const BETWEEN_STEPS_S: f64 = 10.0;
/// Missing the rate this long means that a capped clock other than the GPU's may be at fault.
const BEHIND_S: f64 = 4.0;
const BEHIND_PENALTY_S: f64 = 600.0;
/// The CPU also decodes and reports, so it never goes below this.
pub(crate) const MIN_CPU_SHARE: f64 = 0.5;
/// Both families have a memory clock at about two thirds of the top one, and nothing usable below it.
pub(crate) const LOW_MEMORY_SHARE: f64 = 0.64;
/// The share of the GPU's clock that the low memory clock can feed. If it cannot, the GPU's load shows it.
const LOW_MEMORY_UP_TO: f64 = 0.8;
/// The memory's share of a frame's energy.
const MEMORY_COST: f64 = 0.26;
/// A change of clock moves a quick die by degrees, so the present one is kept until a lower one gives this much more.
const STAY_ADVANTAGE: f64 = 1.03;

/// The lowest clocks that hold the frame rate, as shares of the top clock.
#[derive(Debug)]
pub(crate) struct ClockScaler {
    share: f64,
    spare: Streak,
    behind: Streak,
    hold_s: f64,
    cpu_work: f64,
    cpu_share: f64,
}

impl Default for ClockScaler {
    fn default() -> Self {
        Self {
            share: 1.0,
            spare: Streak::default(),
            behind: Streak::default(),
            hold_s: 0.0,
            cpu_work: 0.0,
            cpu_share: 1.0,
        }
    }
}

impl ClockScaler {
    /// The share of the GPU's top clock to run at if no limit asks for less. It rises at once and falls slowly.
    pub fn update(&mut self, dt_s: f64, work: Work, limited: bool, cpu_load: Option<f64>) -> f64 {
        low_pass(&mut self.cpu_work, cpu_load.unwrap_or(0.0) * self.cpu_share, dt_s, 3.0);
        let needed = if work.measured { (work.wanted / work.capacity / TARGET_GPU_LOAD).min(1.0) } else { 1.0 };
        self.share = self.share.max(needed);
        self.hold_s = (self.hold_s - dt_s).max(0.0);
        if self.behind.seconds(!limited && self.share < 1.0 && work.done < 0.95 * work.wanted, dt_s) >= BEHIND_S {
            self.share = (self.share + 0.2).min(1.0);
            self.hold_s = BEHIND_PENALTY_S;
            self.behind = Streak::default();
        }
        if self.spare.seconds(self.hold_s == 0.0 && needed < self.share - 0.02, dt_s) >= SPARE_S {
            self.share = needed.max(self.share - 0.1);
            self.spare = Streak(SPARE_S - BETWEEN_STEPS_S);
        }
        self.share
    }

    /// The caps that go with one GPU clock. `spare_cpu` lets a busy CPU keep its speed.
    pub fn caps(&mut self, gpu_hz: u64, top_hz: u64, spare_cpu: bool) -> Caps {
        let gpu_share = gpu_hz as f64 / top_hz as f64;
        // A mean load hides one busy thread, so the CPU never falls far behind the GPU.
        let for_cpu_load = if spare_cpu { self.cpu_work / TARGET_CPU_LOAD } else { 0.0 };
        self.cpu_share = (((gpu_share * 0.7).max(for_cpu_load) * 10.0).ceil() / 10.0).clamp(MIN_CPU_SHARE, 1.0);
        Caps { gpu_hz, cpu_share: self.cpu_share, memory_share: memory_share(gpu_share) }
    }
}

fn memory_share(gpu_share: f64) -> f64 {
    if gpu_share > LOW_MEMORY_UP_TO { 1.0 } else { LOW_MEMORY_SHARE }
}

/// Voltage squared at this share of the top clock, relative to the top clock's.
pub(crate) fn voltage_squared(clock: f64) -> f64 {
    let voltage = 0.48 + 0.52 * clock;
    voltage * voltage
}

/// About what a frame costs under the caps that go with this share of the GPU's top clock, relative to no caps.
pub(crate) fn frame_cost(gpu_share: f64) -> f64 {
    (1.0 - MEMORY_COST) * voltage_squared(gpu_share) + MEMORY_COST * voltage_squared(memory_share(gpu_share))
}

/// Each of the rising `steps` as a share of the top one.
fn clock_shares(steps: &[u64]) -> impl Iterator<Item = f64> {
    let top = steps.last().map_or(1.0, |hz| *hz as f64);
    steps.iter().map(move |hz| *hz as f64 / top)
}

/// The clock that gives the most frames for this share of full heat. A clock is thus taken only once the heat covers
/// its higher voltage.
pub(crate) fn clock_for_heat(steps: &[u64], heat_share: f64, present: f64) -> f64 {
    let merit = |clock: f64| {
        let frames = clock.min(heat_share.max(0.0) / frame_cost(clock));
        if clock == present && frames < clock { frames * STAY_ADVANTAGE } else { frames }
    };
    clock_shares(steps).reduce(|best, clock| if merit(clock) > merit(best) { clock } else { best }).unwrap_or(1.0)
}

/// A share that was computed from a step must find that step again.
const ROUNDING: f64 = 1e-9;

/// The lowest of the rising `steps` that gives this share of the top one.
pub(crate) fn step_at_least(steps: &[u64], share: f64) -> Option<u64> {
    let top = *steps.last()?;
    Some(steps.iter().copied().find(|step| *step as f64 >= (share - ROUNDING) * top as f64).unwrap_or(top))
}

/// The highest of the rising `steps` that stays within this share of the top one, or else the lowest.
pub(crate) fn step_at_most(steps: &[u64], share: f64) -> Option<u64> {
    let top = *steps.last()? as f64;
    steps.iter().rev().find(|step| **step as f64 <= (share + ROUNDING) * top).or(steps.first()).copied()
}
