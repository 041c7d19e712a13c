//! What an anomaly model makes of a picture: how far it is from the good ones that it was taught, and where.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::geometry::BoundingBox;
use crate::verdict::Verdict;

/// The score from which a picture is defective.
pub const LIMIT: f32 = 0.5;
/// The verdict on an object whose crop scores under the limit.
pub const GOOD: &str = "good";
/// The verdict on any other.
pub const DEFECTIVE: &str = "defective";
/// A larger map is made coarser, so that it stays a few kilobytes on the way to a viewer.
const MAX_CELLS: usize = 1200;

/// An anomaly model's judgement of a whole picture.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Anomaly {
    /// From 0 to 1. The higher, the further the picture is from the good ones.
    pub score: f32,
    /// Whether the score is under the limit of 0.5.
    pub ok: bool,
}

impl Anomaly {
    /// Rounds the score to four places. One that is not a finite number counts as 1, so that a fault passes no part.
    pub fn new(score: f32) -> Self {
        let score = if score.is_finite() { rounded(score) } else { 1.0 };
        Self { score, ok: score < LIMIT }
    }

    /// The same as a classifier's answer, whose confidence runs from 0.5 at the limit to 1.
    pub fn verdict(self) -> Verdict {
        let (label, confidence) = if self.ok { (GOOD, 1.0 - self.score) } else { (DEFECTIVE, self.score) };
        Verdict { label: label.into(), score: rounded(confidence.min(1.0)) }
    }
}

fn rounded(score: f32) -> f32 {
    ((f64::from(score) * 1e4).round() / 1e4) as f32
}

/// Where a defective picture, region or crop differs from the good ones.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeatMap {
    /// What the cells cover.
    #[serde(rename = "box")]
    pub bounds: BoundingBox,
    /// Rows of cells from the top, each with its score in hundredths.
    pub cells: Vec<Vec<u8>>,
}

impl HeatMap {
    /// From rows of `columns` scores. Where cells are joined the highest counts, so that a small defect stays.
    pub fn new(bounds: BoundingBox, scores: &[f32], columns: usize) -> Self {
        let columns = columns.max(1);
        let lines = scores.len() / columns;
        let step = (1..).find(|&step| columns.div_ceil(step) * lines.div_ceil(step) <= MAX_CELLS).unwrap_or(1);
        let across = columns.div_ceil(step);
        let down = lines.div_ceil(step);
        let mut cells = vec![vec![0; across]; down];
        for (y, line) in scores.chunks_exact(columns).enumerate() {
            let row = &mut cells[y * down / lines];
            for (x, score) in line.iter().enumerate() {
                let cell = &mut row[x * across / columns];
                *cell = ((score.clamp(0.0, 1.0) * 100.0).round() as u8).max(*cell);
            }
        }
        Self { bounds, cells }
    }

    /// The same map of a crop, in the pixels of the picture that it was cut from at `place`.
    pub fn within(self, place: BoundingBox) -> Self {
        let BoundingBox { x1, y1, x2, y2 } = self.bounds;
        Self { bounds: [x1 + place.x1, y1 + place.y1, x2 + place.x1, y2 + place.y1].into(), ..self }
    }

    /// The highest score of any cell.
    pub fn peak(&self) -> f32 {
        self.cells.iter().flatten().max().map_or(0.0, |&cell| f32::from(cell) / 100.0)
    }

    /// The score at a point of the picture, blended from the four nearest cells. There is none outside the map.
    pub fn score_at(&self, x: f32, y: f32) -> Option<f32> {
        let BoundingBox { x1, y1, x2, y2 } = self.bounds;
        let (above, below, down) = neighbours((y - y1) / (y2 - y1), self.cells.len())?;
        let along = |row: &[u8]| {
            let (left, right, across) = neighbours((x - x1) / (x2 - x1), row.len())?;
            Some(f32::from(row[left]) * (1.0 - across) + f32::from(row[right]) * across)
        };
        Some((along(&self.cells[above])? * (1.0 - down) + along(&self.cells[below])? * down) / 100.0)
    }
}

/// The two of `count` cells whose centres lie around a fraction of the way, and the share of the second.
fn neighbours(fraction: f32, count: usize) -> Option<(usize, usize, f32)> {
    let last = count.checked_sub(1).filter(|_| (0.0..=1.0).contains(&fraction))?;
    let at = (fraction * count as f32 - 0.5).clamp(0.0, last as f32);
    Some((at as usize, (at as usize + 1).min(last), at.fract()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_and_a_score_that_is_no_number_are_defective() {
        let judged = [0.2, 0.49996, 0.62, f32::NAN, f32::NEG_INFINITY].map(Anomaly::new);
        assert_eq!(judged.map(|anomaly| anomaly.ok), [true, false, false, false, false]);
        assert_eq!(serde_json::to_string(&judged[2]).unwrap(), r#"{"score":0.62,"ok":false}"#);
        assert_eq!(judged[0].verdict(), Verdict { label: GOOD.into(), score: 0.8 });
        assert_eq!(judged[3].verdict(), Verdict { label: DEFECTIVE.into(), score: 1.0 });
    }

    #[test]
    fn one_hot_pixel_stays_in_its_place_in_a_map_of_any_size() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..50 {
            let columns = random.usize(1..200);
            let lines = random.usize(1..200);
            let hot = random.usize(..columns * lines);
            let scores: Vec<_> = (0..columns * lines).map(|at| if at == hot { 0.9 } else { 0.1 }).collect();
            let map = HeatMap::new([0.0, 0.0, columns as f32, lines as f32].into(), &scores, columns);
            let map = map.within([10.0, 20.0, 0.0, 0.0].into());
            assert!(map.cells.iter().flatten().count() <= MAX_CELLS);
            assert_eq!(map.peak(), 0.9);
            let there = map.score_at((hot % columns) as f32 + 10.5, (hot / columns) as f32 + 20.5).unwrap();
            assert!(there > 0.15, "{there} in {columns}x{lines}");
            assert_eq!(map.score_at(9.0, 20.5), None);
        }
    }
}
