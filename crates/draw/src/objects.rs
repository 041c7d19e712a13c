//! Detections, tracks and the objects of events.

use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{PrimitiveStyle, Rectangle};
use linewatch_core::detection::{BoundingBox, Detection, FrameDetections};
use linewatch_core::event::Object;
use linewatch_core::shape::Shape;
use linewatch_core::track::SceneFrame;

use crate::canvas::{Canvas, STROKE};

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
/// For a track that a rule has counted.
const COUNTED: Rgb888 = Rgb888::WHITE;
/// For a detection that no track follows.
const UNTRACKED: Rgb888 = Rgb888::new(150, 150, 150);

impl Canvas {
    /// Draws every detection, with its label and score.
    pub fn mark(&mut self, found: &FrameDetections) {
        self.mark_anomalies(found);
        // The best comes last, so that it lies on top.
        for detection in found.detections.iter().rev() {
            let words = format!("{} {:.2}", detection.label, detection.score);
            self.mark_detection(found, detection, &words, colour_of(&detection.label));
        }
    }

    /// Draws every track with its number, in white if it `is_counted`. A detection without a track gets a grey box.
    pub fn mark_tracks(&mut self, scene: &SceneFrame, is_counted: impl Fn(u64) -> bool) {
        let found = &scene.detections;
        self.mark_anomalies(found);
        let is_tracked = |detection: &&Detection| scene.tracks.iter().any(|track| track.bounds == detection.bounds);
        for detection in found.detections.iter().filter(|detection| !is_tracked(detection)) {
            self.mark_box(found, detection.bounds, "", UNTRACKED);
        }
        for track in &scene.tracks {
            let words = track_caption(&track.label, track.verdict.as_deref(), track.id);
            let colour = if is_counted(track.id) { COUNTED } else { colour_of(&track.label) };
            self.mark_at(found, track.bounds, &words, colour);
        }
    }

    /// Draws the object of an event that was raised in the frame `found`.
    pub fn mark_object(&mut self, found: &FrameDetections, object: &Object) {
        let Some(bounds) = object.bounds else { return };
        let mut words = track_caption(&object.label, object.verdict.as_deref(), object.track);
        words.extend(object.score.map(|score| format!(" {score:.2}")));
        self.mark_at(found, bounds, &words, colour_of(&object.label));
    }

    /// Draws the detection that has this box, or the box alone if the object was not seen in this frame.
    fn mark_at(&mut self, found: &FrameDetections, bounds: BoundingBox, words: &str, colour: Rgb888) {
        match found.detections.iter().find(|detection| detection.bounds == bounds) {
            Some(detection) => self.mark_detection(found, detection, words, colour),
            None => self.mark_box(found, bounds, words, colour),
        }
    }

    /// Draws all that the model says of one object. Detections, tracks and events all come here.
    fn mark_detection(&mut self, found: &FrameDetections, detection: &Detection, words: &str, colour: Rgb888) {
        match detection.shape.as_ref().and_then(Shape::polygon) {
            Some(points) => self.mark_polygon(found, points, words, colour),
            None => self.mark_box(found, detection.bounds, words, colour),
        }
        if let Some(shape) = &detection.shape {
            self.mark_keypoints(found, shape, colour);
        }
    }

    fn mark_box(&mut self, found: &FrameDetections, bounds: BoundingBox, words: &str, colour: Rgb888) {
        let top_left = self.place_pixel(found, [bounds.x1, bounds.y1]);
        let outline = Rectangle::with_corners(top_left, self.place_pixel(found, [bounds.x2, bounds.y2]));
        let Ok(()) = outline.into_styled(PrimitiveStyle::with_stroke(colour, STROKE)).draw(self);
        self.caption(words, outline.top_left, colour);
    }

    /// The dot that shows a pixel of the source, whose size may not be this picture's.
    pub(crate) fn place_pixel(&self, found: &FrameDetections, [x, y]: [f32; 2]) -> Point {
        self.place([x / found.width as f32, y / found.height as f32])
    }
}

fn track_caption(label: &str, verdict: Option<&str>, track: u64) -> String {
    match verdict {
        Some(verdict) => format!("#{track} {label}: {verdict}"),
        None => format!("#{track} {label}"),
    }
}

/// The same for a label in every frame and every run.
fn colour_of(label: &str) -> Rgb888 {
    let hash = label.bytes().fold(0, |hash, byte| (hash * 31 + usize::from(byte)) % 251);
    COLOURS[hash % COLOURS.len()]
}

#[cfg(test)]
mod tests {
    use linewatch_core::time::Timestamp;

    use super::*;

    fn frame(detections: Vec<Detection>) -> FrameDetections {
        FrameDetections::new(Timestamp::now(), 0, (1000, 1000), detections)
    }

    fn marked(size: (usize, usize), label: &str, bounds: [f32; 4]) -> Canvas {
        let mut canvas = Canvas::black(size);
        canvas.mark(&frame(vec![Detection::new(label, 0.9, bounds.into())]));
        canvas
    }

    #[test]
    fn a_box_is_outlined_where_it_lies_at_any_size() {
        for side in [200, 1200] {
            let canvas = marked((side, side), "nut", [250.0, 250.0, 750.0, 750.0]);
            let is_drawn = |x: usize, y: usize| canvas.pixel(x * side / 4, y * side / 4) != Rgb888::BLACK;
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

    #[test]
    fn an_event_marks_its_own_object_and_no_other() {
        let nut_at = |x: f32| Detection::new("nut", 0.9, [x, 400.0, x + 200.0, 600.0].into());
        let found = frame(vec![nut_at(100.0), nut_at(600.0)]);
        let object = Object { label: "nut".into(), bounds: Some(found.detections[1].bounds), ..Object::default() };
        let mut canvas = Canvas::black((100, 100));
        canvas.mark_object(&found, &object);
        assert_eq!([canvas.pixel(10, 50), canvas.pixel(60, 50)], [Rgb888::BLACK, colour_of("nut")]);
    }
}
