//! The distance from which a picture is defective.

use crate::scoring::{distance_at, median};

/// The fewest parts from which a limit is set.
pub const LEAST_PARTS: usize = 4;
/// With fewer parts the limit is uncertain.
pub const ADVISED_PARTS: usize = 16;
/// Makes the median absolute deviation of normally distributed numbers their standard deviation.
const MAD_TO_DEVIATION: f32 = 1.4826;
const DEVIATIONS: f32 = 3.0;
/// The limit is at least this many times the median good distance, and at most this many times the worst.
const MARGIN: f32 = 1.1;
/// Good pictures give less only if they differ by nothing but noise.
const LEAST_LIMIT: f32 = 0.5;

/// How the limit is set.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Limit {
    /// From the good parts alone.
    #[default]
    Usual,
    /// At what would be this score under the usual limit. Under 0.5 is stricter.
    At(f32),
    /// Where it best tells the known defects from the good parts.
    FitDefects,
}

impl Limit {
    pub(crate) fn choose(self, usual: f32, good: &[f32], defective: &[f32]) -> f32 {
        match self {
            Self::Usual => usual,
            Self::At(score) => distance_at(score, usual),
            Self::FitDefects => fitted(usual, good, defective),
        }
    }
}

/// Medians are not moved by an odd picture among the good. But they overstate the spread of parts that are of several
/// kinds, so the worst good picture bounds the limit too.
pub(crate) fn usual(good: &[f32]) -> f32 {
    let middle = median(good.iter().copied());
    let deviation = MAD_TO_DEVIATION * median(good.iter().map(|distance| (distance - middle).abs()));
    let worst = good.iter().copied().fold(0.0, f32::max);
    (middle + DEVIATIONS * deviation).min(MARGIN * worst).max(MARGIN * middle).max(LEAST_LIMIT)
}

/// The limit with the least sum of the shares of good parts rejected and defects passed: the usual one if it is as good
/// as any, and else the strictest that lies midway between two pictures.
fn fitted(usual: f32, good: &[f32], defective: &[f32]) -> f32 {
    let mut all = [good, defective].concat();
    all.sort_by(f32::total_cmp);
    let errors = |limit: &f32| {
        let rejected = good.iter().filter(|distance| *distance >= limit).count();
        let passed = defective.iter().filter(|distance| *distance < limit).count();
        rejected * defective.len() + passed * good.len()
    };
    let between = all.windows(2).map(|pair| pair[0].midpoint(pair[1])).filter(|limit| *limit > 0.0);
    std::iter::once(usual).chain(between).min_by_key(errors).unwrap_or(usual)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scoring::score;

    const GOOD: [f32; 7] = [0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15];

    #[test]
    fn an_odd_picture_does_not_carry_the_limit_with_it() {
        let with = |odd: f32| usual(&[&GOOD[..], &[odd]].concat());
        assert_eq!(with(2.0), with(50.0));
        assert!((1.3..1.6).contains(&with(2.0)), "{}", with(2.0));
    }

    #[test]
    fn the_limit_stays_near_good_parts_of_two_kinds_and_clear_of_identical_ones() {
        assert_eq!(usual(&[0.5, 0.5, 0.6, 1.4, 1.5, 1.5]), 1.5 * MARGIN);
        assert_eq!([usual(&[1.0; 5]), usual(&[0.0; 5])], [MARGIN, LEAST_LIMIT]);
    }

    #[test]
    fn the_limit_moves_to_a_score_or_to_the_defects_that_it_missed() {
        assert!((score(Limit::At(0.4).choose(1.5, &GOOD, &[]), 1.5) - 0.4).abs() < 1e-6);
        assert_eq!(Limit::FitDefects.choose(1.5, &GOOD, &[1.6, 3.0]), 1.5);
        assert!((Limit::FitDefects.choose(1.5, &GOOD, &[1.25, 3.0]) - 1.2).abs() < 1e-6);
    }
}
