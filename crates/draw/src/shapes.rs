//! Outlines, key points and rotated boxes.

use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Circle, PrimitiveStyleBuilder};
use linewatch_core::detection::FrameDetections;
use linewatch_core::shape::Shape;

use crate::canvas::{CAPTION_HEIGHT, Canvas};

/// A key point's diameter, in dots.
const KEYPOINT: u32 = 7;
/// The most key points of an object that are numbered. More numbers would hide it.
const MOST_NUMBERED: usize = 8;

impl Canvas {
    /// Draws an outline or a rotated box, with its caption at its top.
    pub(crate) fn mark_polygon(&mut self, found: &FrameDetections, points: &[[f32; 2]], words: &str, colour: Rgb888) {
        let corners: Vec<_> = points.iter().map(|point| self.place_pixel(found, *point)).collect();
        self.captioned_polygon(&corners, words, colour);
    }

    /// Draws the key points that were seen, with the numbers by which rules know them.
    pub(crate) fn mark_keypoints(&mut self, found: &FrameDetections, shape: &Shape, colour: Rgb888) {
        let Shape::Pose { keypoints } = shape else { return };
        let style = PrimitiveStyleBuilder::new().fill_color(colour).stroke_color(Rgb888::BLACK).stroke_width(1).build();
        for (number, point) in (0..keypoints.len()).filter_map(|number| Some((number, shape.keypoint(number)?))) {
            let centre = self.place_pixel(found, point);
            let Ok(()) = Circle::with_center(centre, KEYPOINT).into_styled(style).draw(self);
            if keypoints.len() <= MOST_NUMBERED {
                self.caption(&number.to_string(), centre + Point::new(KEYPOINT as i32, CAPTION_HEIGHT / 2), colour);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use linewatch_core::detection::Detection;
    use linewatch_core::time::Timestamp;

    use super::*;

    /// Whether each of these pixels is drawn on, for an object whose box runs from 40 to 160.
    fn drawn<const COUNT: usize>(shape: Shape, pixels: [(usize, usize); COUNT]) -> [bool; COUNT] {
        let object = Detection { shape: Some(shape), ..Detection::new("nut", 0.9, [80.0, 80.0, 320.0, 320.0].into()) };
        let mut canvas = Canvas::black((200, 200));
        canvas.mark(&FrameDetections::new(Timestamp::now(), 0, (400, 400), vec![object]));
        pixels.map(|(x, y)| canvas.pixel(x, y) != Rgb888::BLACK)
    }

    #[test]
    fn an_outline_or_a_rotated_box_takes_the_place_of_the_box() {
        let corners = [[200.0, 80.0], [320.0, 200.0], [200.0, 320.0], [80.0, 200.0]];
        for shape in [Shape::Rotated { corners }, Shape::Mask { outline: corners.into(), area: 1.0 }] {
            assert_eq!(drawn(shape, [(70, 130), (130, 130), (100, 100), (160, 160)]), [true, true, false, false]);
        }
    }

    #[test]
    fn key_points_are_drawn_in_their_box_unless_they_are_hidden() {
        let keypoints = vec![[140.0, 200.0, 0.9], [260.0, 260.0, 0.1]];
        assert_eq!(drawn(Shape::Pose { keypoints }, [(70, 100), (130, 130), (160, 160)]), [true, false, true]);
    }
}
