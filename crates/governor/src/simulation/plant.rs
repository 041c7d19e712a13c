//! The model: dynamic power follows clock times voltage squared, leakage grows with heat, and the die sits on a heat sink.
//!
//! The shares below are fitted to an Orin NX 16 GB under CPU and GPU stress, which drew 29.4 W at 1984/1173 MHz, 27.6 W
//! at 1498/1173 MHz and 16.9 W at 1498/408 MHz. Other boards keep the shares and scale to their own idle and full power.

use heapless::Deque;
use linewatch_core::power::{Caps, Envelope};

use crate::clocks::{LOW_MEMORY_SHARE, MIN_CPU_SHARE, voltage_squared};
use crate::governor::{Readings, TICK};
use crate::thermal::WORST_DIE_RISE_C;

/// Shares of the span from idle to full power.
const GPU_SHARE: f64 = 0.45;
const CPU_SHARE: f64 = 0.17;
const MEMORY_SHARE: f64 = 0.3;
const LEAKAGE_SHARE: f64 = 0.08;
/// Leakage is part of idle power at the first temperature, has grown by its share at the second, and doubles in the third.
const COOL_C: f64 = 45.0;
const HOT_C: f64 = 85.0;
const LEAKAGE_DOUBLES_C: f64 = 30.0;
/// How busy the vision load keeps the CPU and the memory bus when it fills the GPU at full clocks.
const CPU_AT_FULL_LOAD: f64 = 0.5;
const MEMORY_AT_FULL_LOAD: f64 = 0.8;
const FULL_LOAD_RISE_C: f64 = 60.0;
/// The part of the thermal resistance that lies between the die and the heat sink.
const DIE_SHARE: f64 = 0.2;
const DIE_S: f64 = 3.0;
/// The dies that the governor is meant for: their time constants, and how far full load lifts them over the heat sink.
const DIE_RANGE_S: [f64; 2] = [0.5, 5.0];
const DIE_RISE_RANGE_C: [f64; 2] = [6.0, WORST_DIE_RISE_C];
/// How far the other constants may be from nominal.
const SPREAD: f64 = 0.3;
const SINK_S: f64 = 300.0;
const SENSOR_DELAY_S: f64 = 1.0;
const SENSOR_NOISE_C: f64 = 0.5;
/// The firmware halves the clocks from the throttle point until the die is this much cooler.
const THROTTLE_HYSTERESIS_C: f64 = 1.0;

/// The board to model.
#[derive(Debug, Clone)]
pub struct Hardware {
    /// What the governor is told.
    pub envelope: Envelope,
    /// The step of its power sensor.
    pub power_step_w: f64,
    /// The GPU's cap in the lowest power mode.
    pub lowest_mode_gpu_hz: u64,
}

/// Factors on the model's constants, which the governor is not told.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Constants {
    resistance: f64,
    die_time: f64,
    /// At full load. `None` leaves the die its nominal share of the resistance.
    die_rise_c: Option<f64>,
    sink_time: f64,
    idle_power: f64,
    dynamic_power: f64,
    leakage: f64,
    sensor_delay: f64,
    sensor_noise: f64,
}

impl Constants {
    /// The model as fitted.
    pub const NOMINAL: Self = Self::corner(0, 0.0);
    /// How many corners [`Self::corner`] has.
    pub const CORNERS: u32 = 256;
    /// How many corners [`Self::wide_corner`] has.
    pub const WIDE_CORNERS: u32 = 512;

    /// Every constant off by `spread`, upward where its bit of `corner` is set and downward elsewhere.
    pub const fn corner(corner: u32, spread: f64) -> Self {
        const fn factor(bit: u32, spread: f64) -> f64 {
            if bit & 1 == 1 { 1.0 + spread } else { 1.0 - spread }
        }
        Self {
            resistance: factor(corner, spread),
            die_time: factor(corner >> 1, spread),
            die_rise_c: None,
            sink_time: factor(corner >> 2, spread),
            idle_power: factor(corner >> 3, spread),
            dynamic_power: factor(corner >> 4, spread),
            leakage: factor(corner >> 5, spread),
            sensor_delay: factor(corner >> 6, spread),
            sensor_noise: factor(corner >> 7, spread),
        }
    }

    /// A corner of the range that the governor is meant for: a die of 0.5 or 5 s that full load lifts 6 or 30 °C over the
    /// heat sink, and every other constant 30% off.
    pub fn wide_corner(corner: u32) -> Self {
        let end = |bit: u32| (corner >> bit & 1) as usize;
        Self::corner(corner, SPREAD).with_die(DIE_RANGE_S[end(1)], DIE_RISE_RANGE_C[end(8)])
    }

    /// A model inside the range of [`Self::wide_corner`]. The same seed gives the same one.
    pub fn random(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut within = |[low, high]: [f64; 2]| low + (high - low) * random.f64();
        let factors = [1.0 - SPREAD, 1.0 + SPREAD];
        Self {
            resistance: within(factors),
            // Evenly in its logarithm, or few dies would be quicker than the sensor.
            die_time: within(DIE_RANGE_S.map(f64::ln)).exp() / DIE_S,
            die_rise_c: Some(within(DIE_RISE_RANGE_C)),
            sink_time: within(factors),
            idle_power: within(factors),
            dynamic_power: within(factors),
            leakage: within(factors),
            sensor_delay: within(factors),
            sensor_noise: within(factors),
        }
    }

    /// The same model with a die of this time constant, which full load lifts `rise_c` over the heat sink.
    #[must_use]
    pub fn with_die(self, time_constant_s: f64, rise_c: f64) -> Self {
        Self { die_time: time_constant_s / DIE_S, die_rise_c: Some(rise_c), ..self }
    }
}

/// The board's surroundings.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Environment {
    /// The air in the cabinet.
    pub ambient_c: f64,
    /// A failed fan doubles the thermal resistance.
    pub fan_works: bool,
}

/// The clocks, as shares of the top ones.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ClockShares {
    /// The GPU's.
    pub gpu: f64,
    /// The CPU's.
    pub cpu: f64,
    /// The memory controller's.
    pub memory: f64,
}

impl ClockShares {
    /// No caps.
    pub const FULL: Self = Self { gpu: 1.0, cpu: 1.0, memory: 1.0 };

    /// The lowest CPU and memory clocks that the governor would set and that do not hold back this GPU clock.
    pub(super) fn lowest_for(gpu: f64) -> Self {
        let memory = if gpu * MEMORY_AT_FULL_LOAD <= LOW_MEMORY_SHARE { LOW_MEMORY_SHARE } else { 1.0 };
        Self { gpu, cpu: MIN_CPU_SHARE, memory }
    }

    pub(super) fn under(caps: Caps, top_hz: f64) -> Self {
        Self { gpu: caps.gpu_hz as f64 / top_hz, cpu: caps.cpu_share, memory: caps.memory_share }
    }

    fn cycles_for(load: f64) -> Self {
        Self { gpu: load, cpu: load * CPU_AT_FULL_LOAD, memory: load * MEMORY_AT_FULL_LOAD }
    }

    /// The share of full load that these clocks can carry.
    pub(super) fn capacity(self) -> f64 {
        self.gpu.min(self.cpu / CPU_AT_FULL_LOAD).min(self.memory / MEMORY_AT_FULL_LOAD)
    }
}

/// A simulated board. Load is a share of what it can infer at full clocks.
#[derive(Debug, Clone)]
pub struct Plant {
    idle_w: f64,
    span_w: f64,
    throttle_c: f64,
    top_hz: f64,
    power_step_w: f64,
    constants: Constants,
    resistance_c_per_w: f64,
    die_share: f64,
    sink_c: f64,
    die_rise_c: f64,
    power_w: f64,
    load: f64,
    clocks: ClockShares,
    throttled: bool,
    in_flight: Deque<Readings, 8>,
    random: fastrand::Rng,
}

impl Plant {
    /// A board that has idled at this ambient temperature for a long time.
    pub fn new(hardware: &Hardware, constants: Constants, ambient_c: f64) -> Self {
        let Envelope { idle_w, full_w, throttle_c, .. } = hardware.envelope;
        let mut plant = Self {
            idle_w,
            span_w: full_w - idle_w,
            throttle_c,
            top_hz: hardware.envelope.gpu_steps_hz.last().map_or(1.0, |hz| *hz as f64),
            power_step_w: hardware.power_step_w,
            constants,
            resistance_c_per_w: 0.0,
            die_share: DIE_SHARE,
            sink_c: ambient_c,
            die_rise_c: 0.0,
            power_w: idle_w,
            load: 0.0,
            clocks: ClockShares::FULL,
            throttled: false,
            in_flight: Deque::new(),
            random: fastrand::Rng::with_seed(7),
        };
        let full_load_w =
            full_w - plant.span_w * (CPU_SHARE * (1.0 - CPU_AT_FULL_LOAD) + MEMORY_SHARE * (1.0 - MEMORY_AT_FULL_LOAD));
        plant.resistance_c_per_w = FULL_LOAD_RISE_C / full_load_w * constants.resistance;
        if let Some(die_rise_c) = constants.die_rise_c {
            let hot_w = plant.draw_w(ClockShares::FULL, ClockShares::cycles_for(1.0), HOT_C);
            plant.die_share = (die_rise_c / (hot_w * plant.resistance_c_per_w)).min(1.0);
        }
        plant.settle(Environment { ambient_c, fan_works: true }, ClockShares::FULL, 0.0);
        plant
    }

    /// Jumps to the steady state under this load.
    pub fn settle(&mut self, environment: Environment, caps: ClockShares, offered: f64) {
        for _ in 0..12 {
            self.advance(100.0 * SINK_S, environment, caps, offered);
        }
    }

    /// The true temperature of the die.
    pub fn temperature_c(&self) -> f64 {
        self.sink_c + self.die_rise_c
    }

    /// The true draw.
    pub fn power_w(&self) -> f64 {
        self.power_w
    }

    /// Whether the firmware is throttling.
    pub fn throttled(&self) -> bool {
        self.throttled
    }

    /// `cycles` is how fast each part really switches, as a share of its top clock.
    fn draw_w(&self, clocks: ClockShares, cycles: ClockShares, die_c: f64) -> f64 {
        let dynamic = GPU_SHARE * cycles.gpu * voltage_squared(clocks.gpu)
            + CPU_SHARE * cycles.cpu * voltage_squared(clocks.cpu)
            + MEMORY_SHARE * cycles.memory * voltage_squared(clocks.memory);
        let growth = |celsius: f64| ((celsius.min(130.0) - COOL_C) / LEAKAGE_DOUBLES_C).exp2() - 1.0;
        let leakage = LEAKAGE_SHARE * growth(die_c) / growth(HOT_C);
        self.idle_w * self.constants.idle_power
            + self.span_w * (dynamic * self.constants.dynamic_power + leakage * self.constants.leakage)
    }

    /// Runs for `dt_s` with this much load offered, and gives the load that was carried.
    pub fn advance(&mut self, dt_s: f64, environment: Environment, caps: ClockShares, offered: f64) -> f64 {
        let release_c = self.throttle_c - if self.throttled { THROTTLE_HYSTERESIS_C } else { 0.0 };
        self.throttled = self.temperature_c() >= release_c;
        self.clocks =
            if self.throttled { ClockShares { gpu: caps.gpu / 2.0, cpu: caps.cpu / 2.0, ..caps } } else { caps };
        self.load = offered.min(self.clocks.capacity());
        self.power_w = self.draw_w(self.clocks, ClockShares::cycles_for(self.load), self.temperature_c());

        let rise_c = self.power_w * self.resistance_c_per_w;
        let sink_share = if environment.fan_works { 1.0 } else { 2.0 } - self.die_share;
        let closes = |time_constant_s: f64| 1.0 - (-dt_s / time_constant_s).exp();
        self.die_rise_c += (rise_c * self.die_share - self.die_rise_c) * closes(DIE_S * self.constants.die_time);
        self.sink_c +=
            (environment.ambient_c + rise_c * sink_share - self.sink_c) * closes(SINK_S * self.constants.sink_time);
        self.load
    }

    /// What the sensors say: late, noisy and in steps. Call it once per [`TICK`].
    pub fn sense(&mut self) -> Readings {
        // Twelve uniform numbers sum to a fair normal one.
        let normal = (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0;
        let now = Readings {
            temperature_c: Some(self.temperature_c() + normal * SENSOR_NOISE_C * self.constants.sensor_noise),
            power_w: Some((self.power_w / self.power_step_w).round() * self.power_step_w),
            gpu_load: Some(self.load / self.clocks.gpu),
            gpu_hz: Some(self.clocks.gpu * self.top_hz),
            cpu_load: Some(self.load * CPU_AT_FULL_LOAD / self.clocks.cpu),
            overcurrent_events: Some(0),
            has_zones: true,
            has_silent_rail: false,
        };
        let delay_ticks = (SENSOR_DELAY_S * self.constants.sensor_delay / TICK.as_secs_f64()).round() as usize;
        if self.in_flight.len() > delay_ticks.min(self.in_flight.capacity() - 1) {
            self.in_flight.pop_front();
        }
        self.in_flight.push_back(now).ok();
        self.in_flight.front().copied().unwrap_or(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn orin_nx() -> Plant {
        let envelope =
            Envelope { idle_w: 5.5, full_w: 29.4, throttle_c: 99.0, default_max_temp_c: 95.0, gpu_steps_hz: vec![1] };
        Plant::new(&Hardware { envelope, power_step_w: 0.04, lowest_mode_gpu_hz: 1 }, Constants::NOMINAL, 25.0)
    }

    #[test]
    fn the_model_draws_what_an_orin_nx_was_measured_to_draw() {
        for (cpu_mhz, gpu_mhz, measured_w) in [(1984.0, 1173.0, 29.4), (1498.0, 1173.0, 27.6), (1498.0, 408.0, 16.9)] {
            let clocks = ClockShares { gpu: gpu_mhz / 1173.0, cpu: cpu_mhz / 1984.0, memory: 1.0 };
            let model_w = orin_nx().draw_w(clocks, clocks, 25.0 + 60.0 * measured_w / 29.4);
            assert!((model_w / measured_w - 1.0).abs() < 0.02, "{model_w} W against {measured_w} W");
        }
    }

    #[test]
    fn full_load_settles_sixty_degrees_above_ambient_and_throttles_without_the_fan() {
        let mut plant = orin_nx();
        let mut settle = |fan_works| {
            (0..4000).for_each(|_| {
                _ = plant.advance(1.0, Environment { ambient_c: 25.0, fan_works }, ClockShares::FULL, 1.0)
            });
            plant.temperature_c()
        };
        assert!((settle(true) - 85.0).abs() < 0.1);
        assert!(settle(false) > 97.0);
    }
}
