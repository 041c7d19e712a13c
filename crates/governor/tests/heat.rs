//! The temperature limit on dies that the governor is not told about.

use std::collections::VecDeque;

use linewatch_core::power::{Envelope, Load, PowerState};
use linewatch_governor::simulation::{Constants, Hardware, Policy, Scenario, Simulation};
use linewatch_governor::{Governor, Limits, Readings, TICK};

const LIMIT_C: f64 = 85.0;
const TOP_FPS: f64 = 100.0;
const FLOOR_FPS: f64 = 4.0;
const TOP_HZ: u64 = 1000;

fn envelope() -> Envelope {
    let gpu_steps_hz = (3..=10).map(|tenths| tenths * TOP_HZ / 10).collect();
    Envelope { idle_w: 5.0, full_w: 30.0, throttle_c: 99.0, default_max_temp_c: 95.0, gpu_steps_hz }
}

#[derive(Debug, Clone, Copy)]
struct Die {
    time_constant_s: f64,
    /// Over the heat sink, at full load.
    rise_c: f64,
    sensor_late_ticks: usize,
    sensor_step_c: f64,
    has_clocks: bool,
}

/// The ends of the range, and seeded dies inside it.
fn dies() -> Vec<Die> {
    let mut random = fastrand::Rng::with_seed(11);
    let inside = (0..36).map(|_| (0.5 * 10_f64.powf(random.f64()), 6.0 + 24.0 * random.f64()));
    let shapes: Vec<_> = [(0.5, 30.0), (5.0, 30.0), (0.5, 6.0), (5.0, 6.0)].into_iter().chain(inside).collect();
    let mut dies = Vec::new();
    for (time_constant_s, rise_c) in shapes {
        for has_clocks in [true, false] {
            let sensor_step_c = [0.03, 0.5, 1.0][random.usize(..3)];
            dies.push(Die {
                time_constant_s,
                rise_c,
                sensor_late_ticks: random.usize(..=3),
                sensor_step_c,
                has_clocks,
            });
        }
    }
    dies
}

/// A die on a heat sink whose temperature the test sets. Its voltage curve is not the one that the governor assumes.
struct Board {
    die: Die,
    governor: Governor,
    random: fastrand::Rng,
    ticks: u32,
    over_sink_c: f64,
    /// True temperatures, newest first.
    past_c: VecDeque<f64>,
    clock: f64,
    fps: f64,
    /// It reaches the worker a tick late.
    next_budget_fps: f64,
}

/// What one stretch of a test saw.
#[derive(Debug)]
struct Seen {
    lowest_c: f64,
    highest_c: f64,
    mean_fps: f64,
    worst_state: PowerState,
}

/// The share of full load's heat.
fn heat(clock: f64, fps: f64) -> f64 {
    fps / TOP_FPS * (0.6 + 0.4 * clock).powi(2)
}

impl Board {
    fn new(die: Die) -> Self {
        let gpu_steps_hz = if die.has_clocks { envelope().gpu_steps_hz } else { Vec::new() };
        let mut governor = Governor::new(Envelope { gpu_steps_hz, ..envelope() });
        governor.set_limits(Limits { budget_w: None, max_temp_c: Some(LIMIT_C) });
        Self {
            die,
            governor,
            random: fastrand::Rng::with_seed(3),
            ticks: 0,
            over_sink_c: 0.0,
            past_c: VecDeque::new(),
            clock: 1.0,
            fps: 0.0,
            next_budget_fps: f64::INFINITY,
        }
    }

    fn read(&mut self, true_c: f64) -> Readings {
        self.past_c.push_front(true_c);
        self.past_c.truncate(self.die.sensor_late_ticks + 1);
        let noisy_c = self.past_c.back().unwrap_or(&true_c) + self.random.f64() - 0.5;
        Readings {
            temperature_c: Some((noisy_c / self.die.sensor_step_c).round() * self.die.sensor_step_c),
            gpu_load: Some(self.fps / TOP_FPS / self.clock),
            gpu_hz: Some(self.clock * TOP_HZ as f64),
            ..Readings::default()
        }
    }

    fn run(&mut self, seconds: u32, sink_c: f64, wanted_fps: f64) -> Seen {
        let mut seen = Seen { lowest_c: f64::INFINITY, highest_c: 0.0, mean_fps: 0.0, worst_state: PowerState::Normal };
        let ticks = 2 * seconds;
        for _ in 0..ticks {
            self.ticks += 1;
            let readings = self.read(sink_c + self.over_sink_c);
            let load = Load { wanted_fps, essential_fps: FLOOR_FPS.min(wanted_fps), achieved_fps: self.fps };
            let decision = self.governor.step(TICK * self.ticks, readings, Some(load));
            self.clock = decision.caps.map_or(1.0, |caps| caps.gpu_hz as f64 / TOP_HZ as f64);
            self.fps = wanted_fps.min(self.clock * TOP_FPS).min(self.next_budget_fps);
            self.next_budget_fps = decision.load_budget_fps.unwrap_or(f64::INFINITY);

            let closed = 1.0 - (-TICK.as_secs_f64() / self.die.time_constant_s).exp();
            self.over_sink_c += (self.die.rise_c * heat(self.clock, self.fps) - self.over_sink_c) * closed;
            seen.lowest_c = seen.lowest_c.min(sink_c + self.over_sink_c);
            seen.highest_c = seen.highest_c.max(sink_c + self.over_sink_c);
            seen.mean_fps += self.fps / f64::from(ticks);
            seen.worst_state = seen.worst_state.max(self.governor.status().state);
        }
        seen
    }
}

#[test]
fn any_die_settles_under_the_limit_without_swinging() {
    for die in dies() {
        for sustainable in [0.4, 0.7] {
            let sink_c = LIMIT_C - 1.0 - sustainable * die.rise_c;
            let mut board = Board::new(die);
            board.run(90, sink_c, TOP_FPS);
            let seen = board.run(90, sink_c, TOP_FPS);
            assert!(seen.highest_c <= LIMIT_C + 0.5 && seen.highest_c - seen.lowest_c <= 5.0, "{die:?}: {seen:?}");
            assert!(seen.mean_fps >= 0.9 * sustainable * TOP_FPS, "{die:?} at {sustainable}: {seen:?}");
        }
    }
}

#[test]
fn load_that_first_meets_a_warm_board_is_not_stopped() {
    for die in dies() {
        for (idle_s, sink_c) in [(0, 60.0), (0, 80.0), (20, 70.0), (20, 82.0)] {
            let mut board = Board::new(die);
            board.run(idle_s, sink_c, 0.0);
            let seen = board.run(40, sink_c, TOP_FPS);
            assert!(seen.worst_state < PowerState::Stopped, "{die:?} at {sink_c} °C: {seen:?}");
            assert!(seen.mean_fps > FLOOR_FPS, "{die:?} at {sink_c} °C: {seen:?}");
            // Only clocks can be capped before the load comes.
            assert!(!die.has_clocks || seen.highest_c < LIMIT_C + 4.0, "{die:?} at {sink_c} °C: {seen:?}");
        }
    }
}

#[test]
fn stopped_inference_resumes_as_soon_as_the_floor_rates_can_be_held() {
    for die in dies() {
        let mut board = Board::new(die);
        board.run(20, 60.0, TOP_FPS);
        board.run(40, LIMIT_C + 3.0, TOP_FPS);
        assert_eq!(board.governor.status().state, PowerState::Stopped, "{die:?}");

        let floor_rise_c = die.rise_c * heat(if die.has_clocks { 0.3 } else { 1.0 }, FLOOR_FPS);
        let sink_c = LIMIT_C - 0.6 - floor_rise_c;
        board.run(60, sink_c, TOP_FPS);
        let seen = board.run(60, sink_c, TOP_FPS);
        assert!(seen.worst_state < PowerState::Stopped && seen.mean_fps >= 0.95 * FLOOR_FPS, "{die:?}: {seen:?}");
        assert!(seen.highest_c <= LIMIT_C, "{die:?}: {seen:?}");
    }
}

#[test]
fn seeded_models_never_throttle_or_swing_and_keep_their_frames() {
    let hardware = Hardware { envelope: envelope(), power_step_w: 0.04, lowest_mode_gpu_hz: 400 };
    let worst_dies = [0.5, 5.0].map(|time_constant_s| Constants::NOMINAL.with_die(time_constant_s, 30.0));
    let of_worst = worst_dies.into_iter().flat_map(|constants| Scenario::ALL.map(|scenario| (constants, scenario)));
    let of_seeded = (100..124).map(Constants::random).zip(Scenario::ALL.into_iter().cycle());
    let mut judged = 0;
    for (constants, scenario) in of_worst.chain(of_seeded) {
        let simulation = Simulation { hardware: &hardware, constants, scenario };
        let Some(best_fixed) = simulation.best_fixed() else { continue };
        let outcome = simulation.run(Policy::Governor, drop);
        let share = outcome.frames / simulation.run(best_fixed, drop).frames;
        let holds = outcome.throttled_s == 0.0 && outcome.swing_c <= 5.0 && share >= 0.9;
        assert!(holds, "{scenario:?} on {constants:?}: {outcome:?}, {share} of the frames");
        judged += 1;
    }
    assert!(judged >= 30, "only {judged} models could idle");
}

#[test]
fn a_warm_board_that_can_carry_a_step_in_the_load_soon_does() {
    for die in dies() {
        for before_fps in [0.0, 10.0] {
            let sink_c = LIMIT_C - 8.0 - die.rise_c;
            let mut board = Board::new(die);
            board.run(30, sink_c, before_fps);
            board.run(15, sink_c, TOP_FPS);
            let seen = board.run(10, sink_c, TOP_FPS);
            assert!(seen.mean_fps >= 0.95 * TOP_FPS, "{die:?} from {before_fps} fps: {seen:?}");
        }
    }
}

#[test]
fn load_that_starts_with_the_governor_is_not_stopped_for_its_overshoot() {
    for die in dies() {
        for sink_c in [60.0, 70.0] {
            let mut board = Board::new(die);
            board.fps = TOP_FPS;
            // A sensor's first value can be from long before.
            board.past_c.extend([30.0; 4]);
            let seen = board.run(25, sink_c, TOP_FPS);
            assert!(seen.worst_state < PowerState::Stopped, "{die:?} at {sink_c} °C: {seen:?}");
            assert!(seen.mean_fps > 0.4 * TOP_FPS, "{die:?} at {sink_c} °C: {seen:?}");
        }
    }
}
