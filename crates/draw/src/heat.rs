//! Where an anomaly model found a picture or an object defective.

use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use linewatch_core::anomaly::{HeatMap, LIMIT};
use linewatch_core::detection::FrameDetections;

use crate::canvas::Canvas;

/// The tint begins this far under the limit, or under the map's peak if that is lower.
const MARGIN: f32 = 0.05;
/// The tint at the peak, which still lets the defect be seen through it.
const MOST_OPAQUE: f32 = 0.6;
const GOOD: Rgb888 = Rgb888::new(80, 220, 100);
const DEFECTIVE: Rgb888 = Rgb888::new(255, 130, 120);

impl Canvas {
    /// Tints what is defective, from yellow at the limit to red at the worst, and writes a whole picture's score.
    /// Draw it first, so that boxes lie on top.
    pub fn mark_anomalies(&mut self, found: &FrameDetections) {
        for map in &found.heat_maps {
            self.tint(found, map);
        }
        if let Some(anomaly) = found.anomaly {
            let words = format!("{} {:.2}", anomaly.verdict().label, anomaly.score);
            self.caption(&words, Point::zero(), if anomaly.ok { GOOD } else { DEFECTIVE });
        }
    }

    fn tint(&mut self, found: &FrameDetections, map: &HeatMap) {
        let peak = map.peak();
        let lowest = peak.min(LIMIT) - MARGIN;
        let across = found.width as f32 / self.width as f32;
        let down = found.height as f32 / self.rows().count() as f32;
        let first_column = (map.bounds.x1 / across) as usize;
        let last_column = (map.bounds.x2 / across) as usize;
        for (y, row) in self.rgb.chunks_exact_mut(self.width * 3).enumerate() {
            let y = (y as f32 + 0.5) * down;
            if !(map.bounds.y1..=map.bounds.y2).contains(&y) {
                continue;
            }
            let pixels = row.chunks_exact_mut(3).enumerate().take(last_column.saturating_add(1)).skip(first_column);
            for (x, pixel) in pixels {
                let Some(score) = map.score_at((x as f32 + 0.5) * across, y).filter(|score| *score > lowest) else {
                    continue;
                };
                let heat = (score - lowest) / (peak - lowest);
                let opacity = MOST_OPAQUE * heat.sqrt();
                for (sample, tint) in pixel.iter_mut().zip([255.0, 220.0 * (1.0 - heat), 0.0]) {
                    *sample = (f32::from(*sample) * (1.0 - opacity) + tint * opacity) as u8;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use linewatch_core::time::Timestamp;

    use super::*;

    #[test]
    fn only_the_place_above_the_limit_turns_red_at_any_size() {
        let mut scores = [0.3; 25];
        scores[5 + 3] = 0.7;
        let mut found = FrameDetections::new(Timestamp::default(), 0, (1000, 1000), Vec::new());
        found.heat_maps.push(HeatMap::new([500.0, 0.0, 1000.0, 500.0].into(), &scores, 5));
        for side in [100, 700] {
            let mut canvas = Canvas::black((side, side));
            canvas.mark(&found);
            let at = |x: usize, y: usize| canvas.pixel(x * side / 100, y * side / 100);
            assert!(at(85, 15).r() > 120 && at(85, 15).g() < 40, "{:?}", at(85, 15));
            assert_eq!([at(55, 45), at(35, 15), at(85, 65)], [Rgb888::BLACK; 3]);
        }
    }
}
