//! What happens to the simulated board, second by second.

use linewatch_core::power::Envelope;

use super::plant::Environment;
use crate::share::Demand;

pub(super) const CAMERAS: usize = 8;
/// What the simulated board infers at full clocks. The cameras want all of it.
pub(super) const CAPACITY_FPS: f64 = 120.0;
/// When the fan fails, the load steps or the budget is cut.
const CHANGE_AT_S: f64 = 600.0;

/// One sequence of conditions. Each has eight cameras at 15 fps: one of priority 2, three of priority 1 and four of priority 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scenario {
    /// The cabinet goes from 25 to 60 °C in 30 minutes and stays there.
    AmbientRamp,
    /// At 35 °C the fan stops.
    FanFailure,
    /// At 45 °C, under a budget halfway from idle to full power, two cameras become eight.
    LoadStep,
    /// At 25 °C the budget falls from 80% to 30% of the way from idle to full power.
    BudgetCut,
}

/// The conditions at one moment.
pub(super) struct Conditions {
    pub environment: Environment,
    pub budget_w: Option<f64>,
    pub demands: [Demand; CAMERAS],
}

impl Scenario {
    /// Every scenario.
    pub const ALL: [Self; 4] = [Self::AmbientRamp, Self::FanFailure, Self::LoadStep, Self::BudgetCut];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::AmbientRamp => "ambient-ramp",
            Self::FanFailure => "fan-failure",
            Self::LoadStep => "load-step",
            Self::BudgetCut => "budget-cut",
        }
    }

    pub(super) fn duration_s(self) -> f64 {
        match self {
            Self::AmbientRamp | Self::FanFailure => 2400.0,
            Self::LoadStep | Self::BudgetCut => 1500.0,
        }
    }

    pub(super) fn at(self, time_s: f64, envelope: &Envelope) -> Conditions {
        let has_changed = time_s >= CHANGE_AT_S;
        let budget =
            |share: f64| Some((10.0 * (envelope.idle_w + share * (envelope.full_w - envelope.idle_w))).round() / 10.0);
        let (ambient_c, budget_w) = match self {
            Self::AmbientRamp => (25.0 + 35.0 * (time_s / 1800.0).min(1.0), None),
            Self::FanFailure => (35.0, None),
            Self::LoadStep => (45.0, budget(0.5)),
            Self::BudgetCut => (25.0, budget(if has_changed { 0.3 } else { 0.8 })),
        };
        let cameras = if self == Self::LoadStep && !has_changed { 2 } else { CAMERAS };
        let demands = std::array::from_fn(|camera| Demand {
            wanted_fps: if camera < cameras { CAPACITY_FPS / CAMERAS as f64 } else { 0.0 },
            floor_fps: 0.0,
            priority: [2, 1, 1, 1, 0, 0, 0, 0][camera],
        });
        Conditions {
            environment: Environment { ambient_c, fan_works: !(self == Self::FanFailure && has_changed) },
            budget_w,
            demands,
        }
    }
}
