//! Holds the temperature on a board whose thermal constants are not known.
//!
//! The die follows the load within seconds, and the heat sink under it within minutes. The die may be faster than the
//! sensor is late, so feedback alone cannot hold it. The limiter therefore bounds the die's gain, and never allows more
//! heat than would reach the limit on the worst die:
//!
//! ```text
//! allowed heat = recent heat + headroom / WORST_DIE_RISE_C
//! ```
//!
//! On the worst die that is right in one step. On any other it falls short, and the next steps close the rest: the
//! recent heat is the integral term of a PI controller whose loop gain is at most 1, half of what would make it swing.
//!
//! [`Ceiling::for_heat`] says how heat is counted.

use heapless::HistoryBuf;
use linewatch_core::power::PowerCause;

use crate::ceilings::{Ceiling, STALE_AFTER_S};
use crate::clocks::frame_cost;
use crate::workload::Work;
use crate::{Streak, low_pass};

/// The most that full load lifts a die over its heat sink.
pub(crate) const WORST_DIE_RISE_C: f64 = 30.0;
/// Cuts the sensor's noise and steps to about a third.
const SENSOR_SMOOTHING_S: f64 = 1.5;
/// The sensor's smoothing and the lag of a quick die, so that the recent heat is what the smoothed reading shows.
const HEAT_SMOOTHING_S: f64 = 3.5;
/// A slow die swings from about twice this.
const LOOK_AHEAD_S: f64 = 10.0;
/// A quicker rise is the die's or the sensor's, whatever the load was thought to be.
const FASTEST_SINK_C_PER_S: f64 = 0.4;
/// The first degree over the limit counts this much more against ordinary work, so that it is gone before essential
/// work has to give way.
const OVER_LIMIT_WEIGHT: f64 = 3.0;
/// Ordinary work aims this far under the limit. Essential work may use nearly all of it.
const MARGIN_C: f64 = 1.0;
const ESSENTIAL_MARGIN_C: f64 = 0.2;
/// Stopped inference resumes this far under the limit.
const RESUME_MARGIN_C: f64 = 3.0;
const ESSENTIAL_RESUME_MARGIN_C: f64 = 0.5;
/// A slow die needs this long to show a cut. Until then a share of the recent heat is kept, and inference goes on.
const COOLING_S: f64 = 8.0;
const KEPT_WHILE_COOLING: f64 = 0.25;
/// How far the reported work may exceed what the clocks can carry, since the capacity is only an estimate.
const CAPACITY_TOLERANCE: f64 = 1.25;
/// How fast a silent sensor is assumed to heat: faster than any heat sink can.
const ASSUMED_C_PER_S: f64 = 2.0;

#[derive(Debug, Default)]
pub(crate) struct ThermalLimiter {
    read_at_s: Option<f64>,
    smoothed_c: Option<f64>,
    recent_heat: Option<f64>,
    /// The share of full heat that the recent caps allowed. No agent is believed beyond it.
    possible_share: Option<f64>,
    temperature_trend: Trend,
    /// Of the heat sink, if the die is the worst.
    sink_trend: Trend,
    without_headroom: Streak,
}

impl ThermalLimiter {
    pub fn update(
        &mut self,
        now_s: f64,
        dt_s: f64,
        reading_c: Option<f64>,
        limit_c: f64,
        work: Work,
        steps_hz: &[u64],
    ) -> Option<Ceiling> {
        let recent_heat = self.measure_heat(dt_s, work);
        if let Some(reading_c) = reading_c {
            let smoothed_c = self.smoothed_c.get_or_insert(reading_c);
            low_pass(smoothed_c, reading_c, dt_s, SENSOR_SMOOTHING_S);
            self.read_at_s = Some(now_s);
            self.temperature_trend.add(now_s, *smoothed_c);
            self.sink_trend.add(now_s, *smoothed_c - WORST_DIE_RISE_C * recent_heat / work.capacity);
        }
        let (assumed_c, stale) = self.assumed_c(now_s)?;
        // A rise that the load may explain is the die's, and soon ends. Only the rest is anticipated, and no fall is.
        let rise_c_per_s =
            self.temperature_trend.per_second().min(self.sink_trend.per_second()).clamp(0.0, FASTEST_SINK_C_PER_S);
        let headroom_c = limit_c - assumed_c - rise_c_per_s * LOOK_AHEAD_S;
        let heat_at = |margin_c: f64| recent_heat + (headroom_c - margin_c) / WORST_DIE_RISE_C * work.capacity;
        let ordinary_heat = heat_at(MARGIN_C + OVER_LIMIT_WEIGHT * (assumed_c - limit_c).clamp(0.0, 1.0));
        let essential_heat = work.essential * frame_cost(work.gpu_share);
        let mut heat = ordinary_heat.max(heat_at(ESSENTIAL_MARGIN_C).min(essential_heat));
        if self.without_headroom.seconds(heat <= 0.0 && assumed_c > limit_c - MARGIN_C, dt_s) < COOLING_S {
            heat = heat.max(KEPT_WHILE_COOLING * recent_heat);
        }

        let cause = if stale { PowerCause::StaleSensor } else { PowerCause::Temperature };
        (headroom_c - MARGIN_C < WORST_DIE_RISE_C).then(|| Ceiling::for_heat(heat, cause, work, steps_hz))
    }

    /// Whether stopped inference may resume. Essential work does not wait for more than a little headroom: the floors
    /// come first in any budget, so they are met whenever the board can sustain them.
    pub fn has_cooled(&self, now_s: f64, limit_c: f64, work: Work) -> bool {
        let margin_c = if work.essential > 0.0 { ESSENTIAL_RESUME_MARGIN_C } else { RESUME_MARGIN_C };
        self.assumed_c(now_s).is_none_or(|(assumed_c, _)| assumed_c <= limit_c - margin_c)
    }

    /// Starts the staleness timer on a board whose sensors should answer but never have.
    pub fn expect_sensor(&mut self, now_s: f64, assumed_c: f64) {
        self.read_at_s.get_or_insert(now_s);
        self.smoothed_c.get_or_insert(assumed_c);
    }

    /// Forgets what was learnt in another unit of work.
    pub fn forget_work(&mut self) {
        self.recent_heat = None;
        self.sink_trend = Trend::default();
    }

    fn measure_heat(&mut self, dt_s: f64, work: Work) -> f64 {
        let cost = frame_cost(work.gpu_share);
        let possible_share = self.possible_share.get_or_insert(1.0);
        low_pass(possible_share, work.gpu_share * cost, dt_s, HEAT_SMOOTHING_S);
        let recent_heat = self.recent_heat.get_or_insert(work.latest * cost);
        low_pass(recent_heat, work.latest * cost, dt_s, HEAT_SMOOTHING_S);
        recent_heat.min((*possible_share * CAPACITY_TOLERANCE).min(1.0) * work.capacity)
    }

    /// The temperature to act on, and whether it is a guess. `None` on a machine that never had a sensor.
    fn assumed_c(&self, now_s: f64) -> Option<(f64, bool)> {
        let overdue_s = (now_s - self.read_at_s? - STALE_AFTER_S).max(0.0);
        Some((self.smoothed_c? + overdue_s * ASSUMED_C_PER_S, overdue_s > 0.0))
    }
}

/// The least-squares slope of the last 16 s of a value.
#[derive(Debug, Default)]
struct Trend {
    samples: HistoryBuf<(f64, f64), 32>,
}

impl Trend {
    fn add(&mut self, now_s: f64, value: f64) {
        self.samples.write((now_s, value));
    }

    fn per_second(&self) -> f64 {
        let count = self.samples.len() as f64;
        let mean_s = self.samples.iter().map(|sample| sample.0).sum::<f64>() / count;
        let spread: f64 = self.samples.iter().map(|sample| (sample.0 - mean_s).powi(2)).sum();
        let moment: f64 = self.samples.iter().map(|sample| (sample.0 - mean_s) * sample.1).sum();
        // The constant keeps the noise of the first few samples from passing for a trend.
        moment / (spread + 20.0)
    }
}
