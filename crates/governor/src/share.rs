//! Spends a load budget on cameras.

/// What one camera asks for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Demand {
    /// The rate it would have if nothing held it back. Finite; 0 for a camera that is down or paused.
    pub wanted_fps: f64,
    /// The rate it keeps until every other camera is down to its own floor.
    pub floor_fps: f64,
    /// Higher is slowed last.
    pub priority: i32,
}

impl Demand {
    /// The same in the unit of a budget, for a camera whose every frame takes this many passes of its detector.
    pub fn at_cost(self, passes: u32) -> Self {
        let passes = f64::from(passes);
        Self { wanted_fps: self.wanted_fps * passes, floor_fps: self.floor_fps * passes, ..self }
    }

    fn wanted(&self) -> f64 {
        if self.wanted_fps.is_finite() { self.wanted_fps.max(0.0) } else { 0.0 }
    }

    fn floor(&self) -> f64 {
        self.floor_fps.max(0.0).min(self.wanted())
    }
}

/// Writes each camera's rate into `rates`, which is as long as `demands`. The budget may be infinite.
///
/// Floors are met first, from the top priority down, and then the rest in the same order. Within the priority at
/// which the budget runs out, every camera gets the same share of what it still lacks.
pub fn share(budget_fps: f64, demands: &[Demand], rates: &mut [f64]) {
    rates.fill(0.0);
    let mut left = budget_fps.max(0.0);
    for goal in [Demand::floor, Demand::wanted] {
        let mut next = demands.iter().map(|demand| demand.priority).max();
        while let Some(priority) = next {
            let peers = demands.iter().zip(rates.iter()).filter(|(demand, _)| demand.priority == priority);
            let lacking: f64 = peers.map(|(demand, rate)| goal(demand) - rate).sum();
            for (demand, rate) in demands.iter().zip(rates.iter_mut()) {
                if demand.priority == priority {
                    *rate =
                        if left >= lacking { goal(demand) } else { *rate + (goal(demand) - *rate) * left / lacking };
                }
            }
            left = (left - lacking).max(0.0);
            next = demands.iter().map(|demand| demand.priority).filter(|lower| *lower < priority).max();
        }
    }
}

/// The smallest budget that gives the top priority its full rate.
pub fn essential_fps(demands: &[Demand]) -> f64 {
    let top = demands.iter().filter(|demand| demand.wanted() > 0.0).map(|demand| demand.priority).max();
    demands.iter().map(|demand| if Some(demand.priority) == top { demand.wanted() } else { demand.floor() }).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(budget_fps: f64, cameras: &[(f64, f64, i32)]) -> Vec<f64> {
        let demands: Vec<_> = cameras
            .iter()
            .map(|&(wanted_fps, floor_fps, priority)| Demand { wanted_fps, floor_fps, priority })
            .collect();
        let mut rates = vec![f64::NAN; demands.len()];
        share(budget_fps, &demands, &mut rates);
        rates
    }

    #[test]
    fn the_lowest_priority_is_slowed_first_and_floors_last() {
        let cameras = [(10.0, 2.0, 0), (30.0, 1.0, 5), (20.0, 4.0, 0)];
        assert_eq!(rates(f64::INFINITY, &cameras), [10.0, 30.0, 20.0]);
        assert_eq!(rates(48.0, &cameras), [6.0, 30.0, 12.0]);
        assert_eq!(rates(16.0, &cameras), [2.0, 10.0, 4.0]);
        assert_eq!(rates(4.0, &cameras), [1.0, 1.0, 2.0]);
        assert_eq!(rates(0.0, &cameras), [0.0; 3]);
    }

    #[test]
    fn nonsense_asks_for_nothing() {
        assert_eq!(rates(9.0, &[(f64::NAN, 1.0, 1), (-3.0, 1.0, 1), (5.0, f64::NAN, 0)]), [0.0, 0.0, 5.0]);
        assert_eq!(rates(f64::NAN, &[(5.0, 1.0, 0)]), [0.0]);
    }

    #[test]
    fn the_budget_is_spent_exactly_and_more_of_it_never_slows_a_camera() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let cameras: Vec<_> =
                (0..random.usize(0..9)).map(|_| (random.f64() * 30.0, random.f64() * 8.0, random.i32(-1..3))).collect();
            let budget = random.f64() * 150.0;
            let less = rates(budget, &cameras);
            let more = rates(budget + 5.0, &cameras);
            let wanted: f64 = cameras.iter().map(|camera| camera.0).sum();
            assert!((less.iter().sum::<f64>() - budget.min(wanted)).abs() < 1e-9);
            assert!(less.iter().zip(&more).zip(&cameras).all(|((a, b), c)| *a <= b + 1e-9 && *b <= c.0 + 1e-9));
        }
    }
}
