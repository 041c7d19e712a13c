//! Picks whole frames from a video.

use linewatch_core::frame::Frame;

use crate::error::TeachError;
use crate::limit::ADVISED_PARTS;
use crate::sample::{Part, Rgb, Sample};
use crate::teacher::Teacher;

/// Frames are compared by this many cells along each side, each the mean of [`CELL_SAMPLES`] squared pixels.
const CELLS: usize = 16;
const CELL_SAMPLES: usize = 6;
/// A frame repeats the last view unless some cell differs by this much, of 255.
const LEAST_CHANGE: u8 = 6;
/// The fewest frames in a stretch of a video that has plenty, so that most lie beside none of another stretch.
const FRAMES_IN_A_STRETCH: usize = 8;
/// The fewest stretches, so that each is scored against most of the video.
const LEAST_STRETCHES: usize = ADVISED_PARTS / 2;

/// Frames that differ from the one before, spread evenly over all that it is given.
pub struct Views<'a> {
    teacher: &'a Teacher<'a>,
    most: usize,
    last: Option<Rgb>,
    /// How many views there have been, and one in how many is kept.
    seen: usize,
    step: usize,
    samples: Vec<Sample>,
}

impl<'a> Views<'a> {
    /// Keeps no more than `most`, and no more than can be taught.
    pub fn new(teacher: &'a Teacher<'a>, most: usize) -> Self {
        Self { teacher, most: most.max(1), last: None, seen: 0, step: 1, samples: Vec::new() }
    }

    /// Takes the next frame.
    pub fn add(&mut self, name: String, frame: &Frame<'_>) -> Result<(), TeachError> {
        let cells = Rgb::sampled(&self.teacher.cut(frame)?[0], [CELLS; 2], CELL_SAMPLES)?;
        let is_like = |last: &Rgb| last.bytes.iter().zip(&cells.bytes).all(|(a, b)| a.abs_diff(*b) < LEAST_CHANGE);
        if self.last.as_ref().is_some_and(is_like) {
            return Ok(());
        }
        self.last = Some(cells);
        if self.seen.is_multiple_of(self.step) {
            let sample = self.teacher.sample(name, frame)?;
            self.most = self.teacher.samples_to_collect(&sample, self.most);
            self.samples.push(sample);
        }
        self.seen += 1;
        if self.samples.len() > 2 * self.most {
            self.samples = std::mem::take(&mut self.samples).into_iter().step_by(2).collect();
            self.step *= 2;
        }
        Ok(())
    }

    /// How many it has, and how many it wants.
    pub fn count(&self) -> (usize, usize) {
        (self.samples.len().min(self.most), self.most)
    }

    /// The frames in stretches of time. Neighbours probably show the same part, so each stretch counts as one.
    pub fn finish(self) -> Vec<Part> {
        let (count, _) = self.count();
        let stretches = (count / FRAMES_IN_A_STRETCH).max(LEAST_STRETCHES).min(count);
        let total = self.samples.len();
        let mut parts = vec![Part::new(); stretches];
        for (index, sample) in self.samples.into_iter().enumerate() {
            if index * count % total < count {
                parts[index * count / total * stretches / count].push(sample);
            }
        }
        parts
    }
}
