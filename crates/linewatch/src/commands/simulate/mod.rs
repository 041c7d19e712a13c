//! `linewatch simulate`.

mod chart;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use linewatch_governor::simulation::{Constants, Hardware, Outcome, Policy, Scenario, Simulation};
use linewatch_platform::Profile;
use serde::Serialize;

use crate::failure::Failure;
use crate::output;
use crate::services::power::hardware;

/// Odd, so that stepping by it visits every corner once, and large, so that the first few differ in every constant.
const CORNER_STRIDE: u32 = 157;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// orin-nano, orin-nx, agx-orin, thor, or the name of a file in board/
    #[arg(long, default_value = "orin-nx")]
    board: String,
    /// Run only this scenario
    #[arg(long, value_parser = scenario_parser())]
    scenario: Option<Scenario>,
    /// Also try this many models with every constant at an end of its range, and show the worst of each figure
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=512))]
    corners: u32,
    /// Also try this many models with constants drawn from inside their ranges, the same ones each time
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=10_000))]
    random: u32,
    /// Draw the nominal model's runs to this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print one JSON line per row
    #[arg(long)]
    json: bool,
}

fn scenario_parser() -> impl TypedValueParser<Value = Scenario> {
    let find =
        |name: String| Scenario::ALL.into_iter().find(|scenario| scenario.name() == name).ok_or("no such scenario");
    PossibleValuesParser::new(Scenario::ALL.map(Scenario::name)).try_map(find)
}

/// One policy in one scenario: the worst of each figure over the models tried.
#[derive(Debug, Serialize)]
struct Row {
    simulated: bool,
    scenario: &'static str,
    policy: &'static str,
    /// Those in which idling is sustainable.
    models: u32,
    frames_percent: f64,
    top_camera_percent: f64,
    throttled_s: f64,
    peak_c: f64,
    swing_c: f64,
    budget_percent: Option<f64>,
}

impl Row {
    fn new(scenario: Scenario, policy: &'static str) -> Self {
        Self {
            simulated: true,
            scenario: scenario.name(),
            policy,
            models: 0,
            frames_percent: f64::INFINITY,
            top_camera_percent: 100.0,
            throttled_s: 0.0,
            peak_c: 0.0,
            swing_c: 0.0,
            budget_percent: None,
        }
    }

    fn add(&mut self, outcome: Outcome, best_fixed: Outcome) {
        self.models += 1;
        self.frames_percent = self.frames_percent.min(100.0 * outcome.frames / best_fixed.frames);
        self.top_camera_percent = self.top_camera_percent.min(100.0 * outcome.top_camera_share);
        self.throttled_s = self.throttled_s.max(outcome.throttled_s);
        self.peak_c = self.peak_c.max(outcome.peak_c);
        self.swing_c = self.swing_c.max(outcome.swing_c);
        self.budget_percent =
            outcome.worst_budget_share.map(|share| (100.0 * share).max(self.budget_percent.unwrap_or(0.0)));
    }

    fn to_line(&self) -> String {
        let Self { scenario, policy, frames_percent, top_camera_percent, throttled_s, peak_c, swing_c, .. } = self;
        let budget = self.budget_percent.map_or("-".into(), |percent| format!("{percent:.1}%"));
        format!(
            "{scenario:<14}{policy:<13}{frames_percent:>7.1}%{top_camera_percent:>11.1}%{throttled_s:>9.0} s{peak_c:>7.1} °C{budget:>12}{swing_c:>7.1} °C"
        )
    }
}

/// The nominal model, and the others asked for.
fn models(args: &Args) -> Vec<Constants> {
    let corners =
        (0..args.corners).map(|index| Constants::wide_corner(index * CORNER_STRIDE % Constants::WIDE_CORNERS));
    let random = (0..u64::from(args.random)).map(Constants::random);
    std::iter::once(Constants::NOMINAL).chain(corners).chain(random).collect()
}

fn compare(hardware: &Hardware, scenario: Scenario, models: &[Constants]) -> [Row; 4] {
    let mut rows = ["governor", "best fixed", "no governor", "lowest mode"].map(|policy| Row::new(scenario, policy));
    for &constants in models {
        let simulation = Simulation { hardware, constants, scenario };
        let Some(best_fixed) = simulation.best_fixed() else { continue };
        let outcomes = [Policy::Governor, best_fixed, Policy::UNGOVERNED, simulation.lowest_mode()]
            .map(|policy| simulation.run(policy, drop));
        rows.iter_mut().zip(outcomes).for_each(|(row, outcome)| row.add(outcome, outcomes[1]));
    }
    rows
}

pub fn run(args: Args) -> Result<(), Failure> {
    let profile = Profile::named(&args.board).map_err(Failure::bad_input)?;
    let hardware = hardware(&profile);
    let scenarios: Vec<_> =
        Scenario::ALL.into_iter().filter(|it| args.scenario.is_none_or(|only| only == *it)).collect();
    if let Some(file) = &args.svg {
        std::fs::write(file, chart::draw(&profile.name, &hardware, &scenarios))
            .map_err(|error| Failure::bad_input(format!("cannot write {}: {error}", file.display())))?;
    }
    let models = models(&args);
    let rows = scenarios.iter().flat_map(|scenario| compare(&hardware, *scenario, &models));
    let lines: Vec<_> = if args.json {
        rows.map(|row| serde_json::to_string(&row)).collect::<Result<_, _>>().map_err(Failure::failed)?
    } else {
        let models = if models.len() > 1 { format!(", worst of {} models", models.len()) } else { String::new() };
        let heading = format!(
            "Simulated {}{models}: limit {} °C, firmware throttle {} °C. Frames are relative to the best fixed setting.\n\n\
             scenario      policy         frames  top camera  throttled      peak  10 s/budget     swing",
            profile.name, profile.max_temp_c, profile.throttle_c
        );
        std::iter::once(heading).chain(rows.map(|row| row.to_line())).collect()
    };
    output::print(lines.join("\n") + "\n")
}
