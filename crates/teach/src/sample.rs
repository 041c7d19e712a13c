//! A picture as it is kept until it is taught.

use linewatch_core::detector::DetectError;
use linewatch_core::frame::{Frame, PixelFormat};
use linewatch_model::contract::{Fit, Input};
use linewatch_model::cpu::preprocess;

use crate::error::TeachError;
use crate::layout::Sizing;

/// How many times as elongated as the median a picture may be.
const SHAPE_TOLERANCE: f32 = 1.1;

/// Pictures that may look alike because they show the same part. None is ever scored against another of them.
pub type Part = Vec<Sample>;

/// One picture, no larger than the backbone will see it.
#[derive(Debug, Clone)]
pub struct Sample {
    pub(crate) name: String,
    /// Of the whole picture.
    pub(crate) size: (u32, u32),
    /// Of each tile in the picture.
    pub(crate) tile_size: (u32, u32),
    /// The picture or its region, unless that is cut into several.
    pub(crate) tiles: Vec<Rgb>,
}

/// Upright, packed pixels.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Rgb {
    size: [usize; 2],
    pub bytes: Vec<u8>,
}

impl Rgb {
    /// Reads a frame as every engine does for an input of `oversampling` times this size, and averages that down.
    pub fn sampled(frame: &Frame<'_>, size: [usize; 2], oversampling: usize) -> Result<Self, DetectError> {
        let [width, height] = size.map(|side| side * oversampling);
        let scale = [(oversampling.pow(2) as f32).recip(); 3];
        let input = Input { width, height, bgr: false, scale, offset: [0.0; 3], fit: Fit::Stretch, padding: 0.0 };
        let mut sums = vec![0.0; 3 * size[0] * size[1]];
        for (line, samples) in preprocess(frame, &input)?.to_floats().chunks(width).enumerate() {
            let start = 3 * (line % height / oversampling) * size[0] + line / height;
            for (sum, block) in sums[start..].iter_mut().step_by(3).zip(samples.chunks(oversampling)) {
                *sum += block.iter().sum::<f32>();
            }
        }
        Ok(Self { size, bytes: sums.into_iter().map(|mean: f32| mean.round() as u8).collect() })
    }

    /// A large frame as the model will reduce it. A small one is copied, to be enlarged as the model will.
    pub fn reduced(frame: &Frame<'_>, sizing: Sizing) -> Result<Self, DetectError> {
        let own @ (width, height) = frame.upright_size();
        let layout = sizing.layout(own);
        if width as usize * height as usize > layout.size[0] * layout.size[1] {
            Self::sampled(frame, layout.size, layout.oversampling)
        } else {
            Self::sampled(frame, [width as usize, height as usize], 1)
        }
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame::packed(PixelFormat::Rgb, self.size[0] as u32, self.size[1] as u32, &self.bytes)
    }
}

/// Refuses any of `samples` whose proportions are not those of the median of `good`, which must not be empty.
pub(crate) fn check_shapes<'a>(good: &[&Sample], samples: impl Iterator<Item = &'a Sample>) -> Result<(), TeachError> {
    let elongation = |(width, height): (u32, u32)| (width as f32 / height as f32).ln();
    let mut sizes: Vec<_> = good.iter().map(|sample| sample.size).collect();
    sizes.sort_by(|a, b| elongation(*a).total_cmp(&elongation(*b)));
    let usual = sizes[sizes.len() / 2];
    let mut differing = samples.filter(|it| (elongation(it.size) - elongation(usual)).abs() > SHAPE_TOLERANCE.ln());
    match differing.next() {
        Some(Sample { name, size, .. }) => {
            Err(TeachError::MixedShapes { usual, name: name.clone(), size: *size, others: differing.count() })
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pixel_counts_in_a_reduced_picture() {
        let pixels: Vec<u8> = (0..6 * 3).flat_map(|at| [if at == 0 { 90 } else { 0 }, at % 6 / 3 * 50, 7]).collect();
        let reduced = Rgb::sampled(&Frame::packed(PixelFormat::Rgb, 6, 3, &pixels), [2, 1], 3).unwrap();
        assert_eq!(reduced.bytes, [10, 0, 7, 0, 50, 7]);
    }
}
