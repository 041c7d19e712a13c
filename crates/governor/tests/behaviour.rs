//! The governor on scripted readings, and on a simulated discrete GPU.

use std::collections::VecDeque;

use linewatch_core::board::{Board, Rail};
use linewatch_core::power::{Envelope, Load, PowerCause, PowerState};
use linewatch_governor::{Decision, Governor, Limits, Readings, TICK};

const TOP_HZ: u64 = 1000;

fn jetson() -> Governor {
    let gpu_steps_hz = (3..=10).map(|tenths| tenths * 100).collect();
    Governor::new(Envelope { idle_w: 5.0, full_w: 30.0, throttle_c: 99.0, default_max_temp_c: 95.0, gpu_steps_hz })
}

/// A board that infers 100 fps at its top clock and obeys at once.
struct Bench {
    governor: Governor,
    ticks: u32,
    decision: Decision,
    states: Vec<PowerState>,
    wanted_fps: f64,
}

impl Bench {
    fn new(wanted_fps: f64) -> Self {
        let decision = Decision { caps: None, load_budget_fps: None, change: None };
        Self { governor: jetson(), ticks: 0, decision, states: Vec::new(), wanted_fps }
    }

    fn gpu_hz(&self) -> u64 {
        self.decision.caps.map_or(TOP_HZ, |caps| caps.gpu_hz)
    }

    fn achieved_fps(&self) -> f64 {
        self.wanted_fps.min(self.gpu_hz() as f64 / 10.0).min(self.decision.load_budget_fps.unwrap_or(f64::INFINITY))
    }

    fn run(&mut self, seconds: u32, readings: impl Fn(f64) -> Readings) {
        for tick in 0..2 * seconds {
            let gpu_hz = self.gpu_hz() as f64;
            let achieved_fps = self.achieved_fps();
            let gpu_load = Some(10.0 * achieved_fps / gpu_hz);
            let readings = Readings { gpu_hz: Some(gpu_hz), gpu_load, ..readings(f64::from(tick) / 2.0) };
            let load = Load { wanted_fps: self.wanted_fps, essential_fps: 0.0, achieved_fps };
            self.ticks += 1;
            self.decision = self.governor.step(TICK * self.ticks, readings, Some(load));
            self.states.extend(self.decision.change.map(|change| change.state));
        }
    }
}

fn at(celsius: f64) -> Readings {
    Readings { temperature_c: Some(celsius), overcurrent_events: Some(0), ..Readings::default() }
}

#[test]
fn with_load_to_spare_it_finds_the_lowest_clock_that_holds_the_rate_and_leaves_it_at_once() {
    let mut bench = Bench::new(35.0);
    bench.run(300, |_| at(50.0));
    assert_eq!((bench.gpu_hz(), bench.achieved_fps()), (500, 35.0));
    bench.wanted_fps = 90.0;
    bench.run(1, |_| at(50.0));
    assert_eq!((bench.achieved_fps(), bench.states), (90.0, vec![]));
}

#[test]
fn it_acts_on_the_trend_and_gives_up_clocks_then_frames_then_inference() {
    let mut bench = Bench::new(30.0);
    bench.run(42, |seconds| at(70.0 + 0.5 * seconds));
    assert!(bench.gpu_hz() < TOP_HZ, "nothing was done by 91 °C");
    bench.run(40, |seconds| at(91.0 + 0.2 * seconds));
    assert_eq!(bench.states, [PowerState::Capped, PowerState::Shedding, PowerState::Stopped]);

    bench.run(120, |_| at(93.0));
    assert_eq!(bench.achieved_fps(), 0.0, "it resumed just under the limit");
    bench.run(30, |_| at(70.0));
    assert_eq!((bench.achieved_fps(), bench.governor.status().state), (30.0, PowerState::Normal));
}

#[test]
fn a_warm_board_takes_a_load_step_without_shedding() {
    let mut bench = Bench::new(0.0);
    bench.run(30, |_| at(70.0));
    bench.wanted_fps = 95.0;
    bench.run(30, |seconds| at(82.0 - 12.0 * (-seconds / 3.0).exp()));
    assert_eq!(bench.states, []);
}

#[test]
fn a_missed_sample_costs_nothing_and_a_stale_sensor_counts_as_hot() {
    let mut bench = Bench::new(90.0);
    bench.run(60, |seconds| if seconds % 3.0 < 1.0 { at(85.0) } else { Readings::default() });
    assert_eq!(bench.states, []);
    bench.run(60, |_| Readings::default());
    let status = bench.governor.status();
    assert_eq!((status.state, status.cause), (PowerState::Stopped, Some(PowerCause::StaleSensor)));
}

#[test]
fn a_budget_on_a_board_with_no_power_rail_is_reported_and_caps_nothing() {
    let mut bench = Bench::new(90.0);
    let board = Board { temperature_c: Some(50.0), ..Board::default() };
    assert_eq!(bench.governor.budget_problem(&board), None);
    bench.governor.set_limits(Limits { budget_w: Some(20.0), max_temp_c: None });
    bench.run(120, |_| (&board).into());
    assert!(bench.governor.budget_problem(&board).is_some());
    assert_eq!((bench.gpu_hz(), bench.achieved_fps(), bench.states), (TOP_HZ, 90.0, vec![]));
}

#[test]
fn a_power_rail_that_is_silent_or_has_vanished_is_made_up_for_with_caution_until_it_answers() {
    let with_rail = |power_w| {
        let rails = vec![Rail { name: "VDD_IN".into(), power_w }];
        Readings::from(&Board { temperature_c: Some(50.0), power_w, rails, ..Board::default() })
    };
    let mut bench = Bench::new(90.0);
    bench.governor.set_limits(Limits { budget_w: Some(20.0), max_temp_c: None });
    for blind in [with_rail(None), at(50.0)] {
        bench.run(30, |_| blind);
        assert_eq!((bench.gpu_hz(), bench.governor.status().cause), (500, Some(PowerCause::StaleSensor)));
        bench.run(60, |_| with_rail(Some(10.0)));
        assert_eq!((bench.achieved_fps(), bench.governor.status().state), (90.0, PowerState::Normal));
    }
}

#[test]
fn it_backs_off_while_overcurrent_events_come_and_returns_when_they_stop() {
    let mut bench = Bench::new(90.0);
    bench.run(10, |_| at(50.0));
    bench.run(60, |seconds| Readings { overcurrent_events: Some(seconds as u64), ..at(50.0) });
    assert_eq!((bench.gpu_hz(), bench.governor.status().cause), (300, Some(PowerCause::Overcurrent)));
    assert!((20.0..30.0).contains(&bench.achieved_fps()));
    bench.run(240, |_| Readings { overcurrent_events: Some(59), ..at(50.0) });
    assert_eq!((bench.achieved_fps(), bench.governor.status().state), (90.0, PowerState::Normal));
}

#[test]
fn wild_inputs_give_only_real_clocks_and_budgets_and_no_agent_can_talk_a_hot_board_out_of_its_caps() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut wild = || random.choice([f64::NAN, f64::INFINITY, -1.0, 0.0, 1e-9, 0.5, 20.0, 90.0, 1e300]).unwrap_or(0.0);
    let mut governor = jetson();
    for tick in 0..20_000 {
        let hot = tick % 200 >= 100;
        governor.set_limits(Limits { budget_w: Some(wild()), max_temp_c: Some(wild()) });
        let readings =
            Readings { gpu_load: Some(wild()), power_w: Some(wild().min(1e3)), ..at(if hot { 120.0 } else { 30.0 }) };
        let load = Load { wanted_fps: wild(), essential_fps: wild(), achieved_fps: wild() };
        let decision = governor.step(TICK * tick, readings, (tick % 1000 < 800).then_some(load));
        assert!(decision.load_budget_fps.is_none_or(|fps| fps.is_finite() && fps >= 0.0), "{decision:?}");
        assert!(tick % 200 < 140 || decision.caps.is_some_and(|caps| caps.gpu_hz == 300), "{tick}: {decision:?}");
    }
}

/// The mean draw from 14 to 26 s after a budget is set, as a share of it, on a card whose power reading is the mean of
/// the last second, `late` ticks late. Its draw grows with the load to the power `shape`.
fn settled_share(full_w: f64, shape: f64, late: usize, budget_share: f64) -> f64 {
    const IDLE_W: f64 = 120.0;
    const FULL_FPS: f64 = 3000.0;
    let envelope =
        Envelope { idle_w: 70.0, full_w: 700.0, throttle_c: 87.0, default_max_temp_c: 83.0, gpu_steps_hz: vec![] };
    let mut governor = Governor::new(envelope);
    let mut random = fastrand::Rng::with_seed(5);
    let budget_w = IDLE_W + budget_share * (full_w - IDLE_W);
    let mut past = VecDeque::from([(0.0, IDLE_W); 8]);
    let mut budget_fps = f64::INFINITY;
    let mut sum_w = 0.0;
    for tick in 0..82 {
        let wanted_fps = if tick < 14 { 0.0 } else { 1e5 };
        let fps = budget_fps.min(wanted_fps).min(FULL_FPS) * (0.9 + 0.1 * random.f64());
        let watts = IDLE_W + (full_w - IDLE_W) * (fps / FULL_FPS).powf(shape) + 4.0 * (random.f64() - 0.5);
        past.push_front((fps, watts));
        governor.set_limits(Limits { budget_w: (tick >= 30).then_some(budget_w), max_temp_c: None });
        let readings = Readings { power_w: Some(f64::midpoint(past[late].1, past[late + 1].1)), ..at(45.0) };
        let load = Load { wanted_fps, essential_fps: wanted_fps, achieved_fps: f64::midpoint(past[0].0, past[1].0) };
        let decision = governor.step(TICK * tick, readings, Some(load));
        assert_eq!(decision.caps, None);
        budget_fps = decision.load_budget_fps.unwrap_or(f64::INFINITY);
        sum_w += if tick >= 58 { watts } else { 0.0 };
    }
    sum_w / 24.0 / budget_w
}

#[test]
fn a_discrete_gpu_with_a_lagging_meter_settles_at_its_budget_by_shedding_alone() {
    for (full_w, shape) in [(160.0, 1.0), (300.0, 0.5), (300.0, 1.0), (650.0, 1.0), (450.0, 1.5)] {
        for (late, budget_share) in [(0, 0.5), (2, 0.5), (1, 0.25), (1, 0.8)] {
            let share = settled_share(full_w, shape, late, budget_share);
            assert!((0.95..1.02).contains(&share), "{share} at {full_w} W, shape {shape}, {late} late, {budget_share}");
        }
    }
}
