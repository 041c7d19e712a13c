//! A generated conveyor scene that knows its own truth, and the detector trained on it.
//!
//! A frame is a function of the seed and the time alone, so frames can be drawn in any order and at any rate.

mod accuracy;
mod backdrop;
mod exposure;
mod layout;
mod random;
mod shape;
mod sprite;

use std::collections::HashMap;
use std::time::Duration;

use linewatch_core::detection::BoundingBox;

pub use crate::accuracy::Accuracy;
use crate::backdrop::Backdrop;
use crate::exposure::Exposure;
use crate::sprite::Sprite;

/// What a configuration calls this scene, and this model.
pub const NAME: &str = "builtin:conveyor";
/// The width of a frame in pixels.
pub const WIDTH: u32 = 640;
/// The height of a frame in pixels.
pub const HEIGHT: u32 = 360;
/// The length of a frame: rows of R, G, B with no padding.
pub const FRAME_BYTES: usize = ROW_BYTES * HEIGHT as usize;
/// The model's classes. A part with any flaw is `defective`, whatever its kind.
pub const LABELS: [&str; 6] = ["gear", "nut", "washer", "bolt", "bracket", "defective"];
/// The detector, as an ONNX file. `tools/train_conveyor.py` makes it.
pub static MODEL: &[u8] = include_bytes!("../conveyor.onnx");

const ROW_BYTES: usize = WIDTH as usize * 3;

/// The former name of [`Accuracy`].
#[deprecated(note = "renamed to `Accuracy`")]
pub type Marks = Accuracy;

/// The ground truth of one part in one frame.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Part {
    /// The same in every frame, and never used for another part.
    pub id: u64,
    /// One of [`LABELS`].
    pub label: &'static str,
    /// Its box, clipped to the frame.
    pub bounds: BoundingBox,
    /// The share of its box that is inside the frame.
    pub visible: f32,
}

/// An endless belt that carries about three parts a second from left to right.
pub struct Conveyor {
    seed: u64,
    backdrop: Backdrop,
    exposure: Exposure,
    /// The parts of the last frame. Shading a part costs more than all the rest of a frame.
    sprites: HashMap<u64, Sprite>,
}

impl Conveyor {
    /// The seed chooses the belt, the light and every part.
    pub fn new(seed: u64) -> Self {
        Self { seed, backdrop: Backdrop::new(seed), exposure: Exposure::new(seed), sprites: HashMap::new() }
    }

    /// Draws the frame at `time`.
    pub fn render(&mut self, time: Duration, rgb: &mut [u8; FRAME_BYTES]) {
        let travel = layout::travel(time);
        self.backdrop.draw(travel, rgb);
        let mut previous = std::mem::take(&mut self.sprites);
        for placed in layout::near_view(self.seed, travel) {
            let sprite = previous.remove(&placed.id).unwrap_or_else(|| Sprite::new(&placed.shape));
            sprite.draw(placed.x(travel), placed.y, rgb);
            self.sprites.insert(placed.id, sprite);
        }
        self.exposure.apply(time, rgb);
    }

    /// The frame at `time`, in a new buffer.
    pub fn frame(&mut self, time: Duration) -> Vec<u8> {
        let mut rgb = vec![0; FRAME_BYTES];
        if let Some(whole) = rgb.first_chunk_mut() {
            self.render(time, whole);
        }
        rgb
    }

    /// Every part that shows in the frame at `time`.
    pub fn parts(&self, time: Duration) -> Vec<Part> {
        let travel = layout::travel(time);
        layout::near_view(self.seed, travel)
            .filter_map(|placed| {
                let x = placed.x(travel) as f32;
                let y = placed.y as f32;
                let [reach_x, reach_y] = placed.shape.half_size;
                let x1 = (x - reach_x).max(0.0);
                let x2 = (x + reach_x).min(WIDTH as f32);
                let whole = x >= reach_x && x + reach_x <= WIDTH as f32;
                (x1 < x2).then(|| Part {
                    id: placed.id,
                    label: placed.shape.label(),
                    bounds: BoundingBox { x1, y1: y - reach_y, x2, y2: y + reach_y },
                    visible: if whole { 1.0 } else { (x2 - x1) / (2.0 * reach_x) },
                })
            })
            .collect()
    }

    /// How many parts' centres have reached the pixel column `x` since time zero.
    pub fn crossed(&self, x: f32, time: Duration) -> u64 {
        let travel = layout::travel(time);
        layout::up_to(self.seed, travel)
            .filter(|placed| (placed.x(0) as f32) < x && x <= placed.x(travel) as f32)
            .count() as u64
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;

    #[test]
    fn a_frame_depends_on_seed_and_time_alone() {
        let time = Duration::from_millis(4321);
        let mut used = Conveyor::new(1);
        used.frame(Duration::from_secs(4));
        used.frame(Duration::MAX);
        assert!(used.frame(time) == Conveyor::new(1).frame(time));
        assert!(used.frame(time) != Conveyor::new(2).frame(time));
    }

    #[test]
    fn the_count_agrees_with_the_boxes() {
        let conveyor = Conveyor::new(3);
        let mut last_x = HashMap::new();
        let mut counted = 0;
        for time in (0..1200).map(|tenth| Duration::from_millis(tenth * 100)) {
            for part in conveyor.parts(time) {
                let x = (part.bounds.x1 + part.bounds.x2) / 2.0;
                counted += u64::from(last_x.insert(part.id, x).is_some_and(|before| before < 300.5 && x >= 300.5));
            }
            assert_eq!(conveyor.crossed(300.5, time), counted);
        }
        assert!((340..410).contains(&counted), "{counted} parts in two minutes");
    }

    #[test]
    fn every_label_occurs_and_no_parts_touch() {
        let conveyor = Conveyor::new(4);
        let mut labels = HashSet::new();
        for second in 0..600 {
            let parts = conveyor.parts(Duration::from_secs(second));
            for (index, part) in parts.iter().enumerate() {
                labels.insert(part.label);
                assert!(parts[..index].iter().all(|other| other.bounds.iou(&part.bounds) == 0.0));
            }
        }
        assert_eq!(labels, HashSet::from(LABELS));
    }
}
