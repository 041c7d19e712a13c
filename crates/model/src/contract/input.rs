//! The input side of the contract: size, colour and how a frame is fitted in.
//!
//! Every engine samples alike. Input pixel `x` reads the upright frame at
//! `(x - left + 0.5) * frame width / placed width - 0.5`, clamped to the frame, and blends the four neighbours.
//! Each neighbour is first turned into RGB, with the chroma sample that covers it, and clamped to 0..=255.

use linewatch_core::detection::BoundingBox;

/// The mean and the deviation of each colour in ImageNet, by which many networks have their pictures normalised.
pub(crate) const IMAGENET: [[f32; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];

/// How a frame of another shape is fitted to the input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// Keeps the proportions, rounds the size and centres it, as Ultralytics does.
    Centre,
    /// Keeps the proportions, truncates the size and pads right and below, as YOLOX does.
    TopLeft,
    /// Fills the input.
    Stretch,
}

/// How a frame becomes the network's input.
#[derive(Debug, Clone, PartialEq)]
pub struct Input {
    /// Width in pixels.
    pub width: usize,
    /// Height in pixels.
    pub height: usize,
    /// The channels are blue, green, red rather than red, green, blue.
    pub bgr: bool,
    /// For each input channel, the factor applied to a sample of 0 to 255.
    pub scale: [f32; 3],
    /// For each input channel, what is then added.
    pub offset: [f32; 3],
    /// How the frame is fitted in.
    pub fit: Fit,
    /// The sample, from 0 to 255, that fills what the frame leaves free.
    pub padding: f32,
}

/// Where one frame lies in the input, in whole input pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placement {
    /// Columns of padding to its left.
    pub left: u32,
    /// Rows of padding above it.
    pub top: u32,
    /// Its width in the input.
    pub width: u32,
    /// Its height in the input.
    pub height: u32,
    /// The upright frame's own width and height.
    pub frame_size: (u32, u32),
}

impl Input {
    /// Fits an upright frame of this width and height.
    pub fn place(&self, frame_size: (u32, u32)) -> Placement {
        let full_width = self.width as u32;
        let full_height = self.height as u32;
        let frame_width = f64::from(frame_size.0);
        let frame_height = f64::from(frame_size.1);
        let ratio = (f64::from(full_width) / frame_width).min(f64::from(full_height) / frame_height);
        let scaled = |whole: fn(f64) -> f64| {
            let side = |length: f64, full: u32| (whole(length * ratio) as u32).clamp(1, full);
            (side(frame_width, full_width), side(frame_height, full_height))
        };
        let (width, height) = match self.fit {
            Fit::Centre => scaled(f64::round_ties_even),
            Fit::TopLeft => scaled(f64::trunc),
            Fit::Stretch => (full_width, full_height),
        };
        let (left, top) =
            if self.fit == Fit::Centre { ((full_width - width) / 2, (full_height - height) / 2) } else { (0, 0) };
        Placement { left, top, width, height, frame_size }
    }
}

impl Placement {
    /// Takes a box from input pixels to the frame's, and clips it to the frame.
    pub fn to_frame(&self, bounds: BoundingBox) -> BoundingBox {
        let back = |at: f32, start: u32, placed: u32, frame: u32| {
            ((at - start as f32) * frame as f32 / placed as f32).clamp(0.0, frame as f32)
        };
        let x = |at| back(at, self.left, self.width, self.frame_size.0);
        let y = |at| back(at, self.top, self.height, self.frame_size.1);
        BoundingBox { x1: x(bounds.x1), y1: y(bounds.y1), x2: x(bounds.x2), y2: y(bounds.y2) }
    }
}
