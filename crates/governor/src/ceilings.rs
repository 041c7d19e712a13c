//! The limiters for power and over-current events. Like the thermal one, each answers one question: how many frames a
//! second may be inferred now?
//!
//! Each starts from the rate that is really being achieved and adds what its headroom is worth. So none winds up while
//! another, or a lack of work, is what holds the rate down, and the lowest answer can simply be taken.

use heapless::HistoryBuf;
use linewatch_core::power::{Envelope, PowerCause};

use crate::clocks::{clock_for_heat, frame_cost};
use crate::low_pass;
use crate::workload::Work;

/// A sensor that has been silent for this long is stale. Thor's zones miss single samples under load.
pub(crate) const STALE_AFTER_S: f64 = 3.0;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Ceiling {
    pub fps: f64,
    pub cause: PowerCause,
    /// The share of the GPU's top clock that `fps` was worked out for.
    clock: Option<f64>,
}

impl Ceiling {
    fn for_frames(fps: f64, cause: PowerCause) -> Self {
        Self { fps, cause, clock: None }
    }

    /// The most frames for this much heat. Heat is counted in frames a second at the top clocks, and a frame at lower
    /// clocks counts for less. Temperature and power are about linear in it, which they are not in frames.
    pub fn for_heat(heat: f64, cause: PowerCause, work: Work, steps_hz: &[u64]) -> Self {
        let clock = clock_for_heat(steps_hz, heat / work.capacity, work.gpu_share);
        let reach_fps = if clock < 1.0 { clock * work.capacity } else { f64::INFINITY };
        Self { fps: reach_fps.min(heat / frame_cost(clock)), cause, clock: Some(clock) }
    }

    /// The share of the GPU's top clock that goes with this ceiling.
    pub fn gpu_share(self, work: Work) -> f64 {
        self.clock.unwrap_or(self.fps / work.capacity)
    }
}

/// Holds the power budget as a ten-second mean: what is overdrawn is paid back.
#[derive(Debug, Default)]
pub(crate) struct PowerLimiter {
    recent_w: HistoryBuf<f64, 3>,
    /// As long as the mean in `Work::done`, which straddles the delay of the sensors.
    recent_heat: HistoryBuf<f64, 5>,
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
    /// What a frame costs at another clock is only an estimate, so heat is priced above its mean cost.
    const MARGINAL_COST: f64 = 1.45;
    /// Where the clocks are not ours the next frame costs about as much as the mean one, or less as batches fill.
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
        self.recent_heat.write(work.latest * frame_cost(work.gpu_share));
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
            return (span_w > 0.0).then_some(Ceiling::for_frames(fps, PowerCause::StaleSensor));
        }
        let power_w = self.recent_w.iter().sum::<f64>() / self.recent_w.len() as f64;
        let overdrawn_j = (reading_w.unwrap_or(power_w) - budget_w * Self::TARGET_SHARE) * dt_s;
        let measured_idle_w = self.measured_idle_w.unwrap_or(envelope.idle_w);
        let max_debt_j = (budget_w - measured_idle_w).max(0.02 * budget_w) * Self::MAX_DEBT_S;
        self.debt_j = (self.debt_j + overdrawn_j).clamp(0.0, max_debt_j);
        let working_w = power_w - measured_idle_w;
        let marginal_cost =
            if envelope.gpu_steps_hz.is_empty() { Self::MARGINAL_COST_AT_FIXED_CLOCKS } else { Self::MARGINAL_COST };
        let heat = (self.recent_heat.iter().sum::<f64>() / self.recent_heat.len() as f64).min(work.capacity);
        let joules_per_heat = marginal_cost * (working_w.max(0.0) + Self::PRIOR_SHARE * span_w.max(power_w).max(1.0))
            / (heat + Self::PRIOR_SHARE * work.capacity);
        let target_w = budget_w * Self::TARGET_SHARE - self.debt_j / Self::PAYBACK_S;
        let allowed_heat = heat + (target_w - power_w) / joules_per_heat;
        Some(Ceiling::for_heat(allowed_heat, PowerCause::PowerBudget, work, &envelope.gpu_steps_hz))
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
        self.cut.map(|(share, _)| Ceiling::for_frames(share * work.capacity, PowerCause::Overcurrent))
    }
}
