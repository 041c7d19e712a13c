//! The governor: from readings and load to clock caps and a load budget.
//!
//! One number is controlled, the *ceiling*: the frames a second that heat, power and over-current events allow. The
//! clocks are about the lowest that deliver it, so clocks are lowered first, and frames shed only when the ceiling falls
//! below demand.
//!
//! ```text
//! Normal ──ceiling under the clocks──► Capped ──under demand──► Shedding ──at zero──► Stopped
//!        ◄──────── clear by a margin, for five seconds ────────          ◄── and under the limit ──
//! ```

use std::fmt;
use std::time::Duration;

use linewatch_core::board::Board;
use linewatch_core::power::{Caps, Envelope, Load, PowerCause, PowerEvent, PowerState, PowerStatus};

use crate::Streak;
use crate::ceilings::{Ceiling, OvercurrentLimiter, PowerLimiter};
use crate::clocks::{ClockScaler, step_at_least, step_at_most};
use crate::thermal::ThermalLimiter;
use crate::workload::{Shortfall, Work, Workload};

/// How often [`Governor::step`] expects to be called.
pub const TICK: Duration = Duration::from_millis(500);

/// However high the limit is set, control aims this far under the throttle point.
const THROTTLE_MARGIN_C: f64 = 2.0;
/// A worse state is announced after this long, so that a load step's first instants raise no event.
const WORSEN_S: f64 = 1.5;
const RECOVER_S: f64 = 5.0;
const RECOVER_MARGIN: f64 = 1.1;
/// A ceiling of this many times the wanted rate only guards against a step in the load, and is not announced.
const AMPLE_CEILING: f64 = 2.0;
/// Until inference is stopped outright, the budget stays above this share of capacity.
const MIN_BUDGET_SHARE: f64 = 0.005;

/// What to hold. `None` takes the board's default.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Limits {
    /// The ten-second mean of the draw.
    pub budget_w: Option<f64>,
    /// The hottest zone.
    pub max_temp_c: Option<f64>,
}

/// The readings that the governor acts on.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Readings {
    /// The hottest zone.
    pub temperature_c: Option<f64>,
    /// The whole module's draw.
    pub power_w: Option<f64>,
    /// The GPU's busy share, 0 to 1.
    pub gpu_load: Option<f64>,
    /// The GPU's present clock.
    pub gpu_hz: Option<f64>,
    /// The CPU's busy share, 0 to 1.
    pub cpu_load: Option<f64>,
    /// Over-current events since boot.
    pub overcurrent_events: Option<u64>,
    /// Whether this board is known to have a temperature sensor, so that silence is a fault.
    pub has_zones: bool,
    /// Whether a power rail is there and gives no reading, which tells a broken meter from none.
    pub has_silent_rail: bool,
}

impl From<&Board> for Readings {
    fn from(board: &Board) -> Self {
        Self {
            temperature_c: board.temperature_c,
            power_w: board.power_w,
            gpu_load: board.gpu_load_percent.map(|percent| percent / 100.0),
            gpu_hz: board.gpu_clock.mhz.map(|mhz| mhz * 1e6),
            cpu_load: board.cpu_load_percent.map(|percent| percent / 100.0),
            overcurrent_events: board.overcurrent_events,
            has_zones: board.part.is_some() && !board.zones.is_empty(),
            has_silent_rail: board.rails.iter().any(|rail| rail.power_w.is_none()),
        }
    }
}

/// What to do until the next step.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Decision {
    /// `None` leaves the clocks as the power mode has them.
    pub caps: Option<Caps>,
    /// The frames a second for all cameras together. `None` is no limit.
    pub load_budget_fps: Option<f64>,
    /// Set when the state, or its cause, has just changed.
    pub change: Option<Change>,
}

/// A change of state. Its `Display` is the reason in words.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Change {
    /// The new state.
    pub state: PowerState,
    /// What drove it. `None` on the return to normal.
    pub cause: Option<PowerCause>,
    readings: Readings,
    limits: Limits,
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.state {
            PowerState::Normal => "running freely: ",
            PowerState::Capped => "clocks capped: ",
            PowerState::Shedding => "cameras slowed by priority: ",
            PowerState::Stopped => "inference stopped: ",
        })?;
        let temperature = self.readings.temperature_c.zip(self.limits.max_temp_c);
        match (self.cause, temperature, self.readings.power_w.zip(self.limits.budget_w)) {
            (None, ..) => formatter.write_str("no limit is near"),
            (Some(PowerCause::Temperature), Some((now, limit)), _) => {
                write!(formatter, "the hottest zone is at {now:.1} °C and the limit is {limit} °C")
            }
            (Some(PowerCause::PowerBudget), _, Some((now, budget))) => {
                write!(formatter, "the draw is {now:.1} W and the budget is {budget} W")
            }
            (Some(PowerCause::Overcurrent), ..) => formatter.write_str("the board counted over-current events"),
            _ => formatter.write_str("a sensor has stopped answering, so the worst is assumed"),
        }
    }
}

impl From<Change> for PowerEvent {
    fn from(change: Change) -> Self {
        Self::PowerState { state: change.state, cause: change.cause, reason: change.to_string() }
    }
}

/// The governor of one board. It allocates nothing after `new`.
#[derive(Debug)]
pub struct Governor {
    envelope: Envelope,
    limits: Limits,
    stepped_at: Option<Duration>,
    had_agent: bool,
    workload: Workload,
    shortfall: Shortfall,
    thermal: ThermalLimiter,
    power: PowerLimiter,
    overcurrent: OvercurrentLimiter,
    clock_scaler: ClockScaler,
    gpu_share: f64,
    load_budget_fps: Option<f64>,
    state: PowerState,
    cause: Option<PowerCause>,
    worse: Streak,
    better: Streak,
    other_cause: Streak,
}

impl Governor {
    /// A governor at rest, with the board's default limits.
    pub fn new(envelope: Envelope) -> Self {
        Self {
            limits: Limits { budget_w: None, max_temp_c: Some(envelope.default_max_temp_c) },
            envelope,
            stepped_at: None,
            had_agent: false,
            workload: Workload::default(),
            shortfall: Shortfall::default(),
            thermal: ThermalLimiter::default(),
            power: PowerLimiter::default(),
            overcurrent: OvercurrentLimiter::default(),
            clock_scaler: ClockScaler::default(),
            gpu_share: 1.0,
            load_budget_fps: None,
            state: PowerState::Normal,
            cause: None,
            worse: Streak::default(),
            better: Streak::default(),
            other_cause: Streak::default(),
        }
    }

    /// Sets the limits, clamped to what the board can hold.
    pub fn set_limits(&mut self, limits: Limits) {
        let Envelope { idle_w, throttle_c, default_max_temp_c, .. } = self.envelope;
        let max_temp_c = limits.max_temp_c.filter(|limit| limit.is_finite()).unwrap_or(default_max_temp_c);
        self.limits = Limits {
            budget_w: limits.budget_w.filter(|watts| watts.is_finite()).map(|watts| watts.max(idle_w).max(0.1)),
            max_temp_c: Some(max_temp_c.max(Envelope::LOWEST_LIMIT_C).min(throttle_c)),
        };
    }

    /// Replaces the GPU clocks that can be set, as after a change of power mode.
    pub fn set_gpu_steps(&mut self, steps_hz: Vec<u64>) {
        self.envelope.gpu_steps_hz = steps_hz;
        self.workload = Workload::default();
    }

    /// The governor's part of the health message.
    pub fn status(&self) -> PowerStatus {
        PowerStatus {
            state: self.state,
            cause: self.cause,
            budget_w: self.limits.budget_w,
            max_temp_c: self.limits.max_temp_c,
            load_budget_fps: self.load_budget_fps.map(|fps| (fps * 1000.0).ceil() / 1000.0),
            ..PowerStatus::default()
        }
    }

    /// The problem to report while a budget is set and `board` has no power reading.
    pub fn budget_problem(&self, board: &Board) -> Option<&'static str> {
        (self.limits.budget_w.is_some() && board.power_w.is_none())
            .then_some("budget_w is set, but there is no power reading to hold it by")
    }

    /// Decides, about every [`TICK`] of monotonic time. With no agent to report `load`, only clocks are used.
    pub fn step(&mut self, now: Duration, readings: Readings, load: Option<Load>) -> Decision {
        let since = self.stepped_at.replace(now).map_or(TICK, |before| now.saturating_sub(before));
        let now_s = now.as_secs_f64();
        let dt_s = since.min(4 * TICK).as_secs_f64();
        let readings = sane_readings(readings);
        let work = self.measure_work(dt_s, readings, load);

        let limit_c = self.limits.max_temp_c.unwrap_or(f64::INFINITY).min(self.envelope.throttle_c - THROTTLE_MARGIN_C);
        if readings.has_zones && readings.temperature_c.is_none() {
            self.thermal.expect_sensor(now_s, limit_c - 25.0);
        }
        if readings.has_silent_rail && readings.power_w.is_none() {
            self.power.expect_meter();
        }
        let ceilings = [
            self.thermal.update(now_s, dt_s, readings.temperature_c, limit_c, work, &self.envelope.gpu_steps_hz),
            self.power.update(now_s, dt_s, readings.power_w, self.limits.budget_w, &self.envelope, work),
            self.overcurrent.update(now_s, dt_s, readings.overcurrent_events, work),
        ];
        let ceiling = ceilings.into_iter().flatten().min_by(|a, b| a.fps.total_cmp(&b.fps));
        let allowed_fps = ceiling.map_or(f64::INFINITY, |ceiling| ceiling.fps);

        let unlimited_share = self.clock_scaler.update(dt_s, work, allowed_fps < work.wanted, readings.cpu_load);
        let cooled = self.thermal.has_cooled(now_s, limit_c, work);
        let changed = self.advance_state(dt_s, ceiling, work, unlimited_share, cooled);

        let stopped = self.state == PowerState::Stopped;
        let budget_fps = if stopped { 0.0 } else { allowed_fps.max(MIN_BUDGET_SHARE * work.capacity) };

        // With no agent the GPU may always be full, so only a clock that the budget covers whole will do.
        let clocks = ceilings.into_iter().flatten().map(|ceiling| ceiling.gpu_share(work));
        let limited_share =
            if self.had_agent && !stopped { clocks.fold(1.0, f64::min) } else { budget_fps / work.capacity };
        let caps = self.choose_caps(unlimited_share.min(limited_share));
        let reach_fps = if work.measured { self.gpu_share * work.capacity } else { f64::INFINITY };
        let binding_fps = Some(budget_fps).filter(|fps| self.had_agent && (stopped || *fps < work.wanted));
        self.load_budget_fps = self.shortfall.budget_for(binding_fps, reach_fps);
        Decision {
            caps,
            load_budget_fps: self.load_budget_fps,
            change: changed.then_some(Change { state: self.state, cause: self.cause, readings, limits: self.limits }),
        }
    }

    fn measure_work(&mut self, dt_s: f64, readings: Readings, load: Option<Load>) -> Work {
        if load.is_some() != std::mem::replace(&mut self.had_agent, load.is_some()) {
            self.workload = Workload::default();
            self.clock_scaler = ClockScaler::default();
            self.thermal.forget_work();
        }
        let Some(load) = load else {
            let done = self.gpu_share;
            return Work {
                done,
                latest: done,
                gpu_share: done,
                capacity: 1.0,
                measured: false,
                wanted: 0.0,
                essential: 0.0,
            };
        };
        // Where clocks are not ours, as on a discrete GPU, batching makes the load a poor guide to what is left.
        let gpu_work = self.envelope.gpu_steps_hz.last().zip(readings.gpu_load).map(|(top_hz, gpu_load)| {
            gpu_load * readings.gpu_hz.map_or(self.gpu_share, |hz| (hz / *top_hz as f64).min(1.0))
        });
        let rate = |fps: f64| if fps.is_finite() { fps.clamp(0.0, 1e6) } else { 0.0 };
        let load = Load {
            wanted_fps: rate(load.wanted_fps),
            essential_fps: rate(load.essential_fps),
            achieved_fps: rate(load.achieved_fps),
        };
        self.shortfall.observe(dt_s, load.achieved_fps);
        self.workload.update(dt_s, load, gpu_work, self.gpu_share, self.load_budget_fps.is_some())
    }

    fn choose_caps(&mut self, share: f64) -> Option<Caps> {
        let steps = &self.envelope.gpu_steps_hz;
        // With an agent, the load budget fills the gap between two steps.
        let gpu_hz = if self.had_agent { step_at_least(steps, share) } else { step_at_most(steps, share) }?;
        let top_hz = *steps.last()?;
        self.gpu_share = gpu_hz as f64 / top_hz as f64;
        let caps = self.clock_scaler.caps(gpu_hz, top_hz, self.had_agent && self.state != PowerState::Stopped);
        (gpu_hz < top_hz).then_some(caps)
    }

    /// The state that a ceiling calls for, before any hysteresis.
    fn state_for(&self, allowed_fps: f64, work: Work, unlimited_share: f64) -> PowerState {
        // Under plain overload, a budget that the board could not reach anyway sheds nothing.
        let reachable_fps = work.wanted.min(if work.measured { work.capacity } else { 1.2 * work.capacity });
        let is_ample = self.had_agent && allowed_fps >= AMPLE_CEILING * work.wanted;
        if self.had_agent && allowed_fps <= 0.0 {
            PowerState::Stopped
        } else if self.had_agent && allowed_fps < reachable_fps {
            PowerState::Shedding
        } else if self.envelope.gpu_steps_hz.len() > 1 && !is_ample && allowed_fps < unlimited_share * work.capacity {
            PowerState::Capped
        } else {
            PowerState::Normal
        }
    }

    fn advance_state(
        &mut self,
        dt_s: f64,
        ceiling: Option<Ceiling>,
        work: Work,
        unlimited_share: f64,
        cooled: bool,
    ) -> bool {
        let (allowed_fps, cause) = ceiling.map_or((f64::INFINITY, None), |ceiling| (ceiling.fps, Some(ceiling.cause)));
        let called_for = self.state_for(allowed_fps, work, unlimited_share);
        let with_margin = self.state_for(allowed_fps / RECOVER_MARGIN, work, unlimited_share);
        let may_leave = self.state != PowerState::Stopped || cooled || !self.had_agent;
        let worse_s = self.worse.seconds(called_for > self.state, dt_s);
        let better_s = self.better.seconds(with_margin < self.state && may_leave, dt_s);
        let other_cause_s =
            self.other_cause.seconds(self.cause.is_some() && cause.is_some() && cause != self.cause, dt_s);
        self.state = if worse_s >= WORSEN_S {
            called_for
        } else if better_s >= RECOVER_S {
            with_margin
        } else if other_cause_s >= 2.0 * RECOVER_S {
            self.state
        } else {
            return false;
        };
        self.cause = cause.filter(|_| self.state != PowerState::Normal);
        self.worse = Streak::default();
        self.better = Streak::default();
        self.other_cause = Streak::default();
        true
    }
}

fn sane_readings(readings: Readings) -> Readings {
    let finite = |reading: Option<f64>| reading.filter(|value| value.is_finite());
    let share = |reading: Option<f64>| finite(reading).map(|value| value.clamp(0.0, 1.0));
    Readings {
        temperature_c: finite(readings.temperature_c),
        power_w: finite(readings.power_w),
        gpu_load: share(readings.gpu_load),
        gpu_hz: finite(readings.gpu_hz).filter(|hz| *hz > 0.0),
        cpu_load: share(readings.cpu_load),
        ..readings
    }
}
