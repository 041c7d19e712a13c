//! The size at which the backbone sees a picture.

use std::ops::RangeInclusive;

use linewatch_core::config::model::MAX_INPUT_SIDE;

/// The sizes that may be asked for, each as the side of a square of the same area.
pub const SIDES: RangeInclusive<usize> = 112..=672;
/// The size unless one is asked for, or the pictures are small.
const USUAL_SIDE: usize = 280;
/// A small picture is enlarged no further, which would cost time and show nothing more.
const MOST_ENLARGEMENT: f32 = 2.0;
/// A longer picture is squeezed.
const MOST_ELONGATION: f32 = 16.0;
/// The most input pixels along each side of one that the backbone sees.
const MOST_OVERSAMPLING: usize = 3;

/// What decides the layout for a picture of any size.
#[derive(Debug, Clone, Copy)]
pub struct Sizing {
    pub patch_side: usize,
    pub side: Option<usize>,
    pub is_square: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// Columns and rows of patches.
    pub grid: [usize; 2],
    /// The width and height that the backbone sees.
    pub size: [usize; 2],
    /// The input is this many times as large and is averaged down, since an engine's own scaling skips pixels.
    pub oversampling: usize,
}

impl Sizing {
    pub fn layout(self, (width, height): (u32, u32)) -> Layout {
        let own_side = (width as f32 * height as f32).sqrt();
        let natural = ((own_side * MOST_ENLARGEMENT) as usize).clamp(*SIDES.start(), USUAL_SIDE);
        let side = self.side.unwrap_or(natural) as f32;
        let elongation = if self.is_square { 1.0 } else { width as f32 / height as f32 };
        let stretch = elongation.clamp(MOST_ELONGATION.recip(), MOST_ELONGATION).sqrt();
        let grid = [side * stretch, side / stretch].map(|pixels| (pixels / self.patch_side as f32).round() as usize);
        let size = grid.map(|patches| patches * self.patch_side);
        let most = MOST_OVERSAMPLING.min(MAX_INPUT_SIDE / size[0].max(size[1]));
        Layout { grid, size, oversampling: ((own_side / side).round() as usize).clamp(1, most) }
    }
}

impl Layout {
    pub fn patches(self) -> usize {
        self.grid[0] * self.grid[1]
    }

    /// The model's own width and height.
    pub fn input(self) -> [usize; 2] {
        self.size.map(|side| side * self.oversampling)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_keeps_its_shape_and_a_small_one_is_at_most_doubled() {
        let sizing = Sizing { patch_side: 14, side: None, is_square: false };
        assert_eq!(sizing.layout((1920, 1080)), Layout { grid: [27, 15], size: [378, 210], oversampling: 3 });
        assert_eq!(sizing.layout((70, 70)), Layout { grid: [10, 10], size: [140, 140], oversampling: 1 });
        assert_eq!(Sizing { is_square: true, side: Some(448), ..sizing }.layout((90, 30)).grid, [32, 32]);
    }

    #[test]
    fn any_picture_gives_an_input_within_the_limits() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let side = random.bool().then(|| random.usize(SIDES));
            let sizing = Sizing { patch_side: [14, 16][random.usize(..2)], side, is_square: random.bool() };
            let [width, height] = [0; 2].map(|_| 2_f32.powf(13.0 * random.f32()) as u32);
            let layout = sizing.layout((width, height));
            assert!(layout.grid.iter().all(|patches| *patches >= 2), "{layout:?}");
            assert!(layout.input().iter().all(|side| *side <= MAX_INPUT_SIDE), "{layout:?}");
        }
    }
}
