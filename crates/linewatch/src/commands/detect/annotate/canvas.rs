//! Labelled boxes, drawn on RGB pixels.

use std::convert::Infallible;

use embedded_graphics::mono_font::MonoTextStyleBuilder;
use embedded_graphics::mono_font::iso_8859_1::FONT_7X13;
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{PrimitiveStyle, Rectangle};
use embedded_graphics::text::{Baseline, Text};
use linewatch_core::detection::FrameDetections;

/// All light, so that black text reads on each.
const COLOURS: [Rgb888; 8] = [
    Rgb888::new(80, 220, 100),
    Rgb888::new(255, 200, 40),
    Rgb888::new(70, 200, 255),
    Rgb888::new(255, 120, 200),
    Rgb888::new(255, 140, 70),
    Rgb888::new(190, 160, 255),
    Rgb888::new(60, 235, 210),
    Rgb888::new(220, 240, 90),
];
/// Lines and letters grow by a step for every this many pixels of the shorter side.
const SIDE_PER_STEP: usize = 540;

/// A picture that is drawn on in square dots of `dot` pixels a side.
pub struct Canvas {
    rgb: Vec<u8>,
    width: usize,
    height: usize,
    dot: usize,
}

impl Canvas {
    pub fn new(rgb: Vec<u8>, (width, height): (usize, usize)) -> Self {
        Self { rgb, width, height, dot: width.min(height).div_ceil(SIDE_PER_STEP) }
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.rgb.chunks_exact(self.width * 3)
    }

    pub fn mark(&mut self, found: &FrameDetections) {
        let Size { width, height } = self.size();
        let along = |value: f32, side: u32, dots: u32| ((value / side as f32).clamp(0.0, 1.0) * dots as f32) as i32;
        let point = |x, y| Point::new(along(x, found.width, width), along(y, found.height, height));
        // The best comes last, so that it lies on top.
        for detection in found.detections.iter().rev() {
            let bounds = detection.bounds;
            let colour = colour_of(&detection.label);
            let outline = Rectangle::with_corners(point(bounds.x1, bounds.y1), point(bounds.x2, bounds.y2));
            let Ok(()) = outline.into_styled(PrimitiveStyle::with_stroke(colour, 2)).draw(self);

            let words = format!("{} {:.2}", detection.label.replace(char::is_control, " "), detection.score);
            let style = MonoTextStyleBuilder::new().font(&FONT_7X13).text_color(Rgb888::BLACK).background_color(colour);
            let caption = Text::with_baseline(&words, Point::zero(), style.build(), Baseline::Top);
            let room = caption.bounding_box().size;
            let above = outline.top_left - Point::new(1, room.height as i32);
            let rightmost = width.saturating_sub(room.width) as i32;
            let Ok(_) = caption.translate(Point::new(above.x.clamp(0, rightmost), above.y.max(0))).draw(self);
        }
    }
}

/// The same for a label in every frame and every run.
fn colour_of(label: &str) -> Rgb888 {
    let hash = label.bytes().fold(0, |hash, byte| (hash * 31 + usize::from(byte)) % 251);
    COLOURS[hash % COLOURS.len()]
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        Size::new((self.width / self.dot) as u32, (self.height / self.dot) as u32)
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<Dots: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, dots: Dots) -> Result<(), Infallible> {
        let inside = self.bounding_box();
        for Pixel(at, colour) in dots.into_iter().filter(|Pixel(at, _)| inside.contains(*at)) {
            let left = at.x as usize * self.dot;
            let top = at.y as usize * self.dot;
            for row in top..top + self.dot {
                let pixels = self.rgb[(row * self.width + left) * 3..].chunks_exact_mut(3).take(self.dot);
                pixels.for_each(|pixel| pixel.copy_from_slice(&[colour.r(), colour.g(), colour.b()]));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use linewatch_core::detection::Detection;
    use linewatch_core::time::Timestamp;

    use super::*;

    fn marked((width, height): (usize, usize), label: &str, bounds: [f32; 4]) -> Canvas {
        let mut canvas = Canvas::new(vec![0; width * height * 3], (width, height));
        let detections = vec![Detection::new(label, 0.9, bounds.into())];
        canvas.mark(&FrameDetections { time: Timestamp::now(), frame: 0, width: 1000, height: 1000, detections });
        canvas
    }

    #[test]
    fn a_box_is_outlined_where_it_lies_at_any_size() {
        for side in [200, 1200] {
            let canvas = marked((side, side), "nut", [250.0, 250.0, 750.0, 750.0]);
            let is_drawn = |x: usize, y: usize| canvas.rgb[(y * side / 4 * side + x * side / 4) * 3..][..3] != [0; 3];
            assert!(is_drawn(1, 2) && is_drawn(3, 2) && is_drawn(2, 3) && !is_drawn(2, 2) && !is_drawn(0, 2));
        }
    }

    #[test]
    fn no_box_or_label_is_too_wild_for_any_picture() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let size = (random.usize(1..60), random.usize(1..60));
            let bounds = [(); 4].map(|()| [f32::NAN, f32::INFINITY, -1e30, 0.0, 500.0, 1000.0][random.usize(..6)]);
            let label: String = (0..random.usize(..40)).map(|_| random.char('\0'..'\u{500}')).collect();
            assert!(marked(size, &label, bounds).rgb.iter().any(|sample| *sample > 0) || size.0.min(size.1) < 13);
        }
    }
}
