//! Three limiters. Each answers one question: how many frames a second may be inferred now?
//!
//! Each starts from the rate that is really being achieved and adds what its headroom is worth. So none winds up while
//! another, or a lack of work, is what holds the rate down, and the lowest answer can simply be taken.

use heapless::HistoryBuf;
use linewatch_core::power::{Envelope, PowerCause};

use crate::low_pass;
use crate::workload::Work;

/// A sensor that has been silent for this long is stale. Thor's zones miss single samples under load.
const STALE_AFTER_S: f64 = 3.0;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Ceiling {
    pub fps: f64,
    pub cause: PowerCause,
}

/// Holds the temperature: a PI controller on where the trend says that it will be.
#[derive(Debug, Default)]
pub(crate) struct ThermalLimiter {
    /// Time and temperature over the last 16 s.
    history: HistoryBuf<(f64, f64), 32>,
    smoothed_c: Option<f64>,
    /// The integral term: a slow mean of the share of capacity in use.
    base_fps: Option<f64>,
}

impl ThermalLimiter {
    /// The share of capacity that one degree is worth. The die answers full load with 10 to 20 °C in seconds, so
    /// this keeps the fast loop's gain near 1.
    const SHARE_PER_C: f64 = 0.06;
    /// Headroom beyond this counts threefold, so that a warm board takes a load step without shedding.
    const AMPLE_C: f64 = 4.0;
    const INTEGRAL_S: f64 = 8.0;
    const LOOK_AHEAD_S: f64 = 8.0;
    /// Ordinary work aims this far under the limit. Essential work may use nearly all of it.
    const MARGIN_C: f64 = 1.0;
    const ESSENTIAL_MARGIN_C: f64 = 0.2;
    /// How fast a silent sensor is assumed to heat: faster than any heat sink can.
    const ASSUMED_C_PER_S: f64 = 2.0;

    pub fn update(
        &mut self,
        now_s: f64,
        dt_s: f64,
        reading_c: Option<f64>,
        limit_c: f64,
        work: Work,
    ) -> Option<Ceiling> {
        if let Some(reading_c) = reading_c {
            self.history.write((now_s, reading_c));
            low_pass(self.smoothed_c.get_or_insert(reading_c), reading_c, dt_s, 1.0);
        }
        let base = self.base_fps.get_or_insert(work.done);
        low_pass(base, work.done, dt_s, Self::INTEGRAL_S);
        let base = base.min(work.capacity);
        let (assumed_c, stale) = self.assumed_c(now_s)?;
        let headroom_c = limit_c - assumed_c - self.rise_c_per_s() * Self::LOOK_AHEAD_S;
        let share_at =
            |margin_c: f64| (headroom_c - margin_c + 2.0 * (headroom_c - Self::AMPLE_C).max(0.0)) * Self::SHARE_PER_C;
        let at = |margin_c: f64| base + share_at(margin_c) * work.capacity;
        let fps = at(Self::MARGIN_C).max(at(Self::ESSENTIAL_MARGIN_C).min(work.essential));
        let cause = if stale { PowerCause::StaleSensor } else { PowerCause::Temperature };
        (share_at(Self::MARGIN_C) < 1.0).then_some(Ceiling { fps, cause })
    }

    /// The temperature to act on, and whether it is a guess. `None` on a machine that never had a sensor.
    pub fn assumed_c(&self, now_s: f64) -> Option<(f64, bool)> {
        let overdue_s = (now_s - self.history.recent()?.0 - STALE_AFTER_S).max(0.0);
        Some((self.smoothed_c? + overdue_s * Self::ASSUMED_C_PER_S, overdue_s > 0.0))
    }

    /// Starts the staleness timer on a board whose sensors should answer but never have.
    pub fn expect_sensor(&mut self, now_s: f64, assumed_c: f64) {
        if self.history.is_empty() {
            self.history.write((now_s, assumed_c));
            self.smoothed_c = Some(assumed_c);
        }
    }

    /// Forgets what was learnt in another unit of work.
    pub fn forget_work(&mut self) {
        self.base_fps = None;
    }

    /// The least-squares slope, if it is upward. A fall is not anticipated.
    fn rise_c_per_s(&self) -> f64 {
        let count = self.history.len() as f64;
        let mean_s = self.history.iter().map(|sample| sample.0).sum::<f64>() / count;
        let spread: f64 = self.history.iter().map(|sample| (sample.0 - mean_s).powi(2)).sum();
        let moment: f64 = self.history.iter().map(|sample| (sample.0 - mean_s) * sample.1).sum();
        // The constant keeps the noise of the first few samples from passing for a trend.
        (moment / (spread + 20.0)).max(0.0)
    }
}

/// Holds the power budget as a ten-second mean: what is overdrawn is paid back.
#[derive(Debug, Default)]
pub(crate) struct PowerLimiter {
    recent_w: HistoryBuf<f64, 3>,
    read_at_s: Option<f64>,
    /// The draw seen with no work, which is better than the board's file for judging what a frame costs.
    measured_idle_w: Option<f64>,
    debt_j: f64,
}

impl PowerLimiter {
    /// Leaves room for the steps of the sensors.
    const TARGET_SHARE: f64 = 0.992;
    const PAYBACK_S: f64 = 3.4;
    /// Debt that this many seconds of rest could not repay is dropped: it would have left the ten-second window first.
    const MAX_DEBT_S: f64 = 4.0;
    /// The next frame costs more than the mean one, since clock and voltage rise together.
    const MARGINAL_COST: f64 = 2.2;
    /// Where the clocks are not ours it costs about the same, or less as batches fill.
    const MARGINAL_COST_AT_FIXED_CLOCKS: f64 = 1.0;
    /// A little assumed work at the board's nominal cost, which keeps the estimate finite at rest.
    const PRIOR_SHARE: f64 = 0.015;

    pub fn update(
        &mut self,
        now_s: f64,
        dt_s: f64,
        reading_w: Option<f64>,
        budget_w: Option<f64>,
        envelope: &Envelope,
        work: Work,
    ) -> Option<Ceiling> {
        if let Some(reading_w) = reading_w {
            self.recent_w.write(reading_w);
            self.read_at_s = Some(now_s);
            let measured_idle_w =
                self.measured_idle_w.get_or_insert(if work.done > 0.0 { envelope.idle_w } else { reading_w });
            if work.done == 0.0 {
                low_pass(measured_idle_w, reading_w, dt_s, 3.0);
            }
            *measured_idle_w = measured_idle_w.min(reading_w);
        }
        let Some(budget_w) = budget_w else {
            self.debt_j = 0.0;
            return None;
        };
        let span_w = envelope.full_w - envelope.idle_w;
        // A board that has no meter will never show that a cap can be lifted, so it gets none.
        let read_at_s = self.read_at_s?;
        if now_s - read_at_s > STALE_AFTER_S {
            // With no reading, trust only the board's file, and not all of it.
            let fps = work.capacity * 0.7 * (budget_w - envelope.idle_w) / span_w;
            return (span_w > 0.0).then_some(Ceiling { fps, cause: PowerCause::StaleSensor });
        }
        let power_w = self.recent_w.iter().sum::<f64>() / self.recent_w.len() as f64;
        let overdrawn_j = (reading_w.unwrap_or(power_w) - budget_w * Self::TARGET_SHARE) * dt_s;
        let measured_idle_w = self.measured_idle_w.unwrap_or(envelope.idle_w);
        let max_debt_j = (budget_w - measured_idle_w).max(0.02 * budget_w) * Self::MAX_DEBT_S;
        self.debt_j = (self.debt_j + overdrawn_j).clamp(0.0, max_debt_j);
        let working_w = power_w - measured_idle_w;
        let marginal_cost =
            if envelope.gpu_steps_hz.is_empty() { Self::MARGINAL_COST_AT_FIXED_CLOCKS } else { Self::MARGINAL_COST };
        let joules_per_frame = marginal_cost * (working_w.max(0.0) + Self::PRIOR_SHARE * span_w.max(power_w).max(1.0))
            / (work.done + Self::PRIOR_SHARE * work.capacity);
        let target_w = budget_w * Self::TARGET_SHARE - self.debt_j / Self::PAYBACK_S;
        Some(Ceiling { fps: work.done + (target_w - power_w) / joules_per_frame, cause: PowerCause::PowerBudget })
    }

    /// Counts a meter that is there but has never answered as stale.
    pub fn expect_meter(&mut self) {
        self.read_at_s.get_or_insert(f64::NEG_INFINITY);
    }
}

/// Backs off in steps while over-current events come, and recovers slowly once they stop. The spikes behind them are too
/// short for the power sensors to see.
#[derive(Debug, Default)]
pub(crate) struct OvercurrentLimiter {
    count: Option<u64>,
    /// The share of capacity allowed, and when it was last cut.
    cut: Option<(f64, f64)>,
}

impl OvercurrentLimiter {
    const BACK_OFF: f64 = 0.85;
    /// About the lowest clock. A supply that trips below that is faulty, and stopping inference would not fix it.
    const MIN_SHARE: f64 = 0.25;
    /// A cut needs this long to show.
    const SETTLE_S: f64 = 2.0;
    const QUIET_S: f64 = 30.0;
    const SHARE_PER_S: f64 = 0.005;

    pub fn update(&mut self, now_s: f64, dt_s: f64, count: Option<u64>, work: Work) -> Option<Ceiling> {
        let tripped = matches!((self.count, count), (Some(before), Some(now)) if now > before);
        self.count = count.or(self.count);
        let (share, cut_at_s) = self.cut.unwrap_or((1.0, f64::NEG_INFINITY));
        if tripped && now_s - cut_at_s >= Self::SETTLE_S {
            let in_use = share.min(work.done / work.capacity);
            self.cut = Some(((in_use * Self::BACK_OFF).max(Self::MIN_SHARE), now_s));
        } else if now_s - cut_at_s >= Self::QUIET_S {
            self.cut = Some((share + Self::SHARE_PER_S * dt_s, cut_at_s)).filter(|(share, _)| *share < 1.0);
        }
        self.cut.map(|(share, _)| Ceiling { fps: share * work.capacity, cause: PowerCause::Overcurrent })
    }
}
