//! Zones, lines and masks, and the table of their counts.

use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use linewatch_core::config::rules::{self, LineConfig, MaskConfig, ZoneConfig};

use crate::canvas::{CAPTION_HEIGHT, Canvas};

const ZONE: Rgb888 = Rgb888::new(255, 235, 0);
const LINE: Rgb888 = Rgb888::new(0, 255, 255);
const MASK: Rgb888 = Rgb888::new(170, 170, 170);
/// From a line to the tip of its arrow, in dots.
const ARROW: f32 = 12.0;

impl Canvas {
    /// Draws a zone with its name.
    pub fn mark_zone(&mut self, zone: &ZoneConfig) {
        self.mark_area(&zone.points, &zone.name, ZONE);
    }

    /// Draws a mask, with its name if it has one.
    pub fn mark_mask(&mut self, mask: &MaskConfig) {
        self.mark_area(&mask.points, mask.name.as_deref().unwrap_or("mask"), MASK);
    }

    /// Draws the edge of the part that is analysed, which is given in fractions of the picture.
    pub fn mark_region(&mut self, [left, top, right, bottom]: [f32; 4]) {
        self.mark_area(&[[left, top], [right, top], [right, bottom], [left, bottom]], "region", MASK);
    }

    /// Draws a line with its name, and an arrow that points the way that counts as forward.
    pub fn mark_line(&mut self, line: &LineConfig) {
        let [from, to] = line.points[..] else { return };
        let from = self.place(from);
        let to = self.place(to);
        self.line(from, to, LINE);

        let span = to - from;
        let scale = ARROW / (span.x as f32).hypot(span.y as f32).max(1.0);
        let along = Point::new((span.x as f32 * scale) as i32, (span.y as f32 * scale) as i32);
        let middle = from + span / 2;
        let tip = middle + Point::new(along.y, -along.x);
        self.polygon(&[middle - along / 2, tip, middle + along / 2], LINE);
        self.caption(&line.name, from, LINE);
    }

    /// Writes rows of text in the bottom left corner. Rules have their names at their tops.
    pub fn write_table(&mut self, rows: &[String]) {
        let longest = rows.iter().map(|row| row.chars().count()).max().unwrap_or_default();
        let mut corner = self.place([0.0, 1.0]);
        for row in rows.iter().rev() {
            if corner.y < CAPTION_HEIGHT {
                break;
            }
            self.caption(&format!("{row:longest$}"), corner, Rgb888::WHITE);
            corner.y -= CAPTION_HEIGHT;
        }
    }

    fn mark_area(&mut self, points: &[rules::Point], name: &str, colour: Rgb888) {
        let corners: Vec<_> = points.iter().map(|point| self.place(*point)).collect();
        self.captioned_polygon(&corners, name, colour);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(points: Vec<rules::Point>) -> LineConfig {
        LineConfig { name: "gate".into(), points, ..LineConfig::default() }
    }

    #[test]
    fn the_arrow_of_a_line_points_forward() {
        for (points, tip, behind) in [([[0.5, 0.0], [0.5, 1.0]], 110, 90), ([[0.5, 1.0], [0.5, 0.0]], 90, 110)] {
            let mut canvas = Canvas::black((200, 200));
            canvas.mark_line(&line(points.into()));
            let is_drawn = |x| (97..=103).any(|y| canvas.pixel(x, y) == LINE);
            assert!(is_drawn(100) && is_drawn(tip) && !is_drawn(behind), "{points:?}");
        }
    }

    #[test]
    fn a_zone_is_closed_and_hollow() {
        let points = vec![[0.2, 0.2], [0.8, 0.2], [0.8, 0.8], [0.2, 0.8]];
        let mut canvas = Canvas::black((100, 100));
        canvas.mark_zone(&ZoneConfig { name: "a".into(), points, ..ZoneConfig::default() });
        let colours = [(50, 20), (80, 50), (50, 80), (20, 50), (50, 50)].map(|(x, y)| canvas.pixel(x, y));
        assert_eq!(colours, [ZONE, ZONE, ZONE, ZONE, Rgb888::BLACK]);
    }

    #[test]
    fn a_region_is_drawn_along_its_edges() {
        let mut canvas = Canvas::black((100, 100));
        canvas.mark_region([0.1, 0.3, 0.9, 0.6]);
        let colours = [(10, 45), (90, 45), (50, 60), (50, 45)].map(|(x, y)| canvas.pixel(x, y));
        assert_eq!(colours, [MASK, MASK, MASK, Rgb888::BLACK]);
    }

    #[test]
    fn a_line_shows_on_a_picture_of_any_shape() {
        for size in [(1, 1), (8192, 3), (2, 8192), (8192, 540)] {
            let mut canvas = Canvas::black(size);
            canvas.write_table(&vec!["gate: 1 forward".to_owned(); 70]);
            canvas.mark_line(&line(vec![[0.0, 0.0], [1.0, 1.0]]));
            assert_eq!(canvas.pixel(0, 0), LINE, "{size:?}");
        }
    }
}
