//! A picture, and the lines and letters that everything on it is made of.

use std::convert::Infallible;

use embedded_graphics::mono_font::MonoTextStyleBuilder;
use embedded_graphics::mono_font::iso_8859_1::FONT_7X13;
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Line, PrimitiveStyle};
use embedded_graphics::text::{Baseline, Text};

/// Lines and letters grow by a step for every this many pixels of the shorter side.
const SIDE_PER_STEP: usize = 540;
/// The width of a line, in dots.
pub(crate) const STROKE: u32 = 2;
/// The height of a caption, in dots.
pub(crate) const CAPTION_HEIGHT: i32 = FONT_7X13.character_size.height as i32;

/// A picture that is drawn on in square dots, which grow with its size.
pub struct Canvas {
    pub(crate) rgb: Vec<u8>,
    pub(crate) width: usize,
    height: usize,
    /// A dot's side in pixels.
    dot: usize,
}

impl Canvas {
    /// Takes packed RGB of this width and height, neither of which is zero.
    pub fn new(rgb: Vec<u8>, (width, height): (usize, usize)) -> Self {
        Self { rgb, width, height, dot: width.min(height).div_ceil(SIDE_PER_STEP) }
    }

    /// The pixels, as packed RGB.
    pub fn rgb(&self) -> &[u8] {
        &self.rgb
    }

    /// The same, row by row.
    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.rgb.chunks_exact(self.width * 3)
    }

    /// The dot at these fractions of the width and height. A point outside the picture gives the nearest edge.
    pub(crate) fn place(&self, [x, y]: [f32; 2]) -> Point {
        let Size { width, height } = self.size();
        let along = |fraction: f32, dots: u32| (fraction.clamp(0.0, 1.0) * dots as f32) as i32;
        Point::new(along(x, width), along(y, height))
    }

    pub(crate) fn line(&mut self, from: Point, to: Point, colour: Rgb888) {
        let Ok(()) = Line::new(from, to).into_styled(PrimitiveStyle::with_stroke(colour, STROKE)).draw(self);
    }

    pub(crate) fn polygon(&mut self, corners: &[Point], colour: Rgb888) {
        for (from, to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
            self.line(*from, *to, colour);
        }
    }

    /// The same with a caption at its top.
    pub(crate) fn captioned_polygon(&mut self, corners: &[Point], words: &str, colour: Rgb888) {
        self.polygon(corners, colour);
        if let Some(top) = corners.iter().min_by_key(|corner| (corner.y, corner.x)) {
            self.caption(words, *top, colour);
        }
    }

    /// Writes black words on a light colour above a point, and moves them as far as it takes to keep them inside.
    pub(crate) fn caption(&mut self, words: &str, point: Point, colour: Rgb888) {
        let words = words.replace(char::is_control, " ");
        let style = MonoTextStyleBuilder::new().font(&FONT_7X13).text_color(Rgb888::BLACK).background_color(colour);
        let caption = Text::with_baseline(&words, Point::zero(), style.build(), Baseline::Top);
        let above = point - Point::new(1, CAPTION_HEIGHT);
        let rightmost = self.size().width.saturating_sub(caption.bounding_box().size.width) as i32;
        let Ok(_) = caption.translate(Point::new(above.x.clamp(0, rightmost), above.y.max(0))).draw(self);
    }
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
impl Canvas {
    pub(crate) fn black((width, height): (usize, usize)) -> Self {
        Self::new(vec![0; width * height * 3], (width, height))
    }

    pub(crate) fn pixel(&self, x: usize, y: usize) -> Rgb888 {
        let start = (y * self.width + x) * 3;
        Rgb888::new(self.rgb[start], self.rgb[start + 1], self.rgb[start + 2])
    }
}
