//! Runs one policy through one scenario, and scores it on the model's true values.

use std::time::Duration;

use heapless::HistoryBuf;
use linewatch_core::power::Load;

use super::plant::{ClockShares, Constants, Hardware, Plant};
use super::scenario::{CAMERAS, CAPACITY_FPS, Conditions, Scenario};
use crate::governor::{Governor, Limits, TICK};
use crate::share::{essential_fps, share};

/// The budget is judged as a mean over this long, from this long after it was set.
const WINDOW_S: f64 = 10.0;

/// A fixed setting has no fast dynamics, so the search for the best one takes long steps.
const SEARCH_STEP_S: f64 = 5.0;

/// A run has settled by this long before its end.
const SETTLED_S: f64 = 300.0;

/// What sets the clocks and the load.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Policy {
    /// The governor, with the board's default temperature limit.
    Governor,
    /// Clocks and a load budget that never change.
    Fixed {
        /// The clocks.
        clocks: ClockShares,
        /// The load budget.
        fps: f64,
    },
}

impl Policy {
    /// Full clocks, and only the firmware's throttle.
    pub const UNGOVERNED: Self = Self::Fixed { clocks: ClockShares::FULL, fps: f64::INFINITY };
}

/// The true state at one moment.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "the names carry the units")]
pub struct Point {
    pub time_s: f64,
    pub ambient_c: f64,
    pub temperature_c: f64,
    pub power_w: f64,
    pub budget_w: Option<f64>,
    pub fps: f64,
    pub top_camera_fps: f64,
}

/// How a run went.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Outcome {
    /// Frames inferred.
    pub frames: f64,
    /// The share of its frames that the top-priority camera had inferred, while the limits left room for that camera alone.
    pub top_camera_share: f64,
    /// Time under the firmware's throttle.
    pub throttled_s: f64,
    /// The hottest moment.
    pub peak_c: f64,
    /// The most that the temperature both rose and fell in the last five minutes.
    pub swing_c: f64,
    /// The worst ten-second mean as a share of the budget, if there is one.
    pub worst_budget_share: Option<f64>,
    /// The governor's changes of state.
    pub changes: u32,
}

impl Outcome {
    /// Whether the firmware never throttled and the budget was held.
    fn is_safe(&self) -> bool {
        self.throttled_s == 0.0 && self.worst_budget_share.is_none_or(|share| share <= 1.0)
    }
}

/// One board in one scenario.
#[derive(Debug, Clone, Copy)]
pub struct Simulation<'a> {
    /// The board.
    pub hardware: &'a Hardware,
    /// How far the model is from nominal.
    pub constants: Constants,
    /// What happens.
    pub scenario: Scenario,
}

impl Simulation<'_> {
    /// Runs the whole scenario, and shows every step to `watch`.
    pub fn run(&self, policy: Policy, watch: impl FnMut(Point)) -> Outcome {
        self.run_in_steps(policy, TICK.as_secs_f64(), watch)
    }

    /// The lowest power mode with no governor.
    pub fn lowest_mode(&self) -> Policy {
        Policy::Fixed { clocks: self.lowest_for(self.hardware.lowest_mode_gpu_hz), fps: f64::INFINITY }
    }

    /// The safe fixed setting that infers the most frames, found with hindsight. It may run right up to the throttle
    /// point, which the governor does not allow itself. `None` if not even idling is safe.
    pub fn best_fixed(&self) -> Option<Policy> {
        if self.idling_throttles() {
            return None;
        }
        let is_safe = |clocks, fps| self.run_in_steps(Policy::Fixed { clocks, fps }, SEARCH_STEP_S, |_| ()).is_safe();
        let mut best = None;
        // Lower clocks are cheaper for any rate that they can carry, so only the first that cannot be filled is searched.
        let mut safe_fps = 0.0;
        for clocks in self.hardware.envelope.gpu_steps_hz.iter().map(|hz| self.lowest_for(*hz)) {
            let mut unsafe_fps = clocks.capacity() * CAPACITY_FPS;
            if is_safe(clocks, unsafe_fps) {
                best = Some(Policy::Fixed { clocks, fps: unsafe_fps });
                safe_fps = unsafe_fps;
                continue;
            }
            if !is_safe(clocks, safe_fps) {
                return best;
            }
            for _ in 0..8 {
                let middle = f64::midpoint(safe_fps, unsafe_fps);
                if is_safe(clocks, middle) {
                    safe_fps = middle;
                } else {
                    unsafe_fps = middle;
                }
            }
            return Some(Policy::Fixed { clocks, fps: safe_fps });
        }
        best
    }

    /// Whether the scenario ends in conditions in which a board that does nothing would throttle, however late.
    fn idling_throttles(&self) -> bool {
        let environment = self.scenario.at(self.scenario.duration_s(), &self.hardware.envelope).environment;
        let mut plant = Plant::new(self.hardware, self.constants, environment.ambient_c);
        plant.settle(environment, ClockShares::FULL, 0.0);
        plant.temperature_c() >= self.hardware.envelope.throttle_c
    }

    /// Whether the top-priority camera alone, at the lowest clocks, could go on like this within the governor's limits.
    fn top_camera_is_possible(&self, plant: &Plant, now: &Conditions) -> bool {
        let envelope = &self.hardware.envelope;
        let clocks = self.lowest_for(envelope.gpu_steps_hz.first().copied().unwrap_or(1));
        let mut alone = plant.clone();
        alone.settle(now.environment, clocks, now.demands[0].wanted_fps / CAPACITY_FPS);
        alone.temperature_c() <= envelope.default_max_temp_c
            && now.budget_w.is_none_or(|watts| alone.power_w() <= watts)
    }

    fn top_hz(&self) -> f64 {
        self.hardware.envelope.gpu_steps_hz.last().map_or(1.0, |hz| *hz as f64)
    }

    fn lowest_for(&self, gpu_hz: u64) -> ClockShares {
        ClockShares::lowest_for(gpu_hz as f64 / self.top_hz())
    }

    fn run_in_steps(&self, policy: Policy, dt_s: f64, mut watch: impl FnMut(Point)) -> Outcome {
        let envelope = &self.hardware.envelope;
        let mut plant =
            Plant::new(self.hardware, self.constants, self.scenario.at(0.0, envelope).environment.ambient_c);
        let mut governor = Governor::new(envelope.clone());
        let mut window = BudgetWindow::default();
        let mut outcome = Outcome::default();
        let (mut clocks, mut budget_fps) = match policy {
            Policy::Governor => (ClockShares::FULL, f64::INFINITY),
            Policy::Fixed { clocks, fps } => (clocks, fps),
        };
        let mut rates = [0.0; CAMERAS];
        let mut swing = Swing::default();
        let mut top_wanted = 0.0;
        let mut top_inferred = 0.0;
        // The agent counts frames over a second, and its report and the answer each wait for the next tick.
        let mut counted_fps = [0.0; 2];
        let mut budget_in_transit = budget_fps;
        for step in 0..(self.scenario.duration_s() / dt_s) as u32 {
            let time_s = f64::from(step) * dt_s;
            let now = self.scenario.at(time_s, envelope);
            let wanted_fps = now.demands.iter().map(|demand| demand.wanted_fps).sum();
            if policy == Policy::Governor {
                let achieved_fps = f64::midpoint(counted_fps[0], counted_fps[1]);
                let load = Load { wanted_fps, essential_fps: essential_fps(&now.demands), achieved_fps };
                governor.set_limits(Limits { budget_w: now.budget_w, max_temp_c: None });
                let decision = governor.step(Duration::from_secs_f64(time_s), plant.sense(), Some(load));
                clocks = decision.caps.map_or(ClockShares::FULL, |caps| ClockShares::under(caps, self.top_hz()));
                budget_fps =
                    std::mem::replace(&mut budget_in_transit, decision.load_budget_fps.unwrap_or(f64::INFINITY));
                outcome.changes += u32::from(decision.change.is_some());
            }
            let fps =
                plant.advance(dt_s, now.environment, clocks, budget_fps.min(wanted_fps) / CAPACITY_FPS) * CAPACITY_FPS;
            share(fps, &now.demands, &mut rates);
            counted_fps = [counted_fps[1], fps];

            let temperature_c = plant.temperature_c();
            let power_w = plant.power_w();
            let judged = dt_s < SEARCH_STEP_S;
            if rates[0] >= now.demands[0].wanted_fps || (judged && self.top_camera_is_possible(&plant, &now)) {
                top_wanted += now.demands[0].wanted_fps;
                top_inferred += rates[0];
            }
            outcome.frames += fps * dt_s;
            outcome.throttled_s += if plant.throttled() { dt_s } else { 0.0 };
            outcome.peak_c = outcome.peak_c.max(temperature_c);
            if time_s >= self.scenario.duration_s() - SETTLED_S {
                outcome.swing_c = swing.add(temperature_c);
            }
            if let Some(share) = window.share_of_budget(dt_s, power_w, now.budget_w) {
                outcome.worst_budget_share = Some(share.max(outcome.worst_budget_share.unwrap_or(0.0)));
            }
            let ambient_c = now.environment.ambient_c;
            let budget_w = now.budget_w;
            watch(Point { time_s, ambient_c, temperature_c, power_w, budget_w, fps, top_camera_fps: rates[0] });
        }
        Outcome { top_camera_share: if top_wanted > 0.0 { top_inferred / top_wanted } else { 1.0 }, ..outcome }
    }
}

/// How far a temperature goes both up and down. A heat sink that still drifts one way does not count.
#[derive(Default)]
struct Swing {
    lowest_c: Option<f64>,
    highest_c: Option<f64>,
    rise_c: f64,
    fall_c: f64,
}

impl Swing {
    /// Gives the swing so far.
    fn add(&mut self, celsius: f64) -> f64 {
        let lowest_c = self.lowest_c.unwrap_or(celsius).min(celsius);
        let highest_c = self.highest_c.unwrap_or(celsius).max(celsius);
        self.lowest_c = Some(lowest_c);
        self.highest_c = Some(highest_c);
        self.rise_c = self.rise_c.max(celsius - lowest_c);
        self.fall_c = self.fall_c.max(highest_c - celsius);
        self.rise_c.min(self.fall_c)
    }
}

/// The mean draw over the last ten seconds, once the present budget is that old.
#[derive(Default)]
struct BudgetWindow {
    budget_w: Option<f64>,
    recent_w: HistoryBuf<f64, 20>,
}

impl BudgetWindow {
    fn share_of_budget(&mut self, dt_s: f64, power_w: f64, budget_w: Option<f64>) -> Option<f64> {
        if std::mem::replace(&mut self.budget_w, budget_w) != budget_w {
            self.recent_w.clear();
        }
        let budget_w = budget_w?;
        self.recent_w.write(power_w);
        let count = (WINDOW_S / dt_s) as usize;
        let older = self.recent_w.len().checked_sub(count)?;
        Some(self.recent_w.oldest_ordered().skip(older).sum::<f64>() / count as f64 / budget_w)
    }
}
