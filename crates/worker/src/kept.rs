//! Copies of frames from when the line ran, on which a new model can be tried while it stands still.

use std::collections::BTreeMap;
use std::sync::Arc;

use linewatch_capture::{CaptureError, Picture};
use linewatch_core::frame::{Frame, PixelFormat};
use linewatch_core::tiling::Tiling;

use crate::protocol::KEPT_FRAMES;

/// For all cameras together. With eight of them, each keeps eight frames.
const MAX_BYTES: usize = 48_000_000;
/// The longer side of what a model sees of a frame. Few detectors take more.
const SIDE: f32 = 640.0;

/// An upright picture in host memory, which holds no buffer of a decoder.
pub(crate) struct FrameCopy {
    rgb: Vec<u8>,
    width: u32,
    height: u32,
}

impl FrameCopy {
    /// Tiles are measured in the source's pixels, so a picture in tiles is not shrunk.
    pub fn of(picture: &Picture, tiling: Tiling) -> Result<Self, CaptureError> {
        let part = tiling.region.map_or(1.0, |[left, top, right, bottom]| (right - left).max(bottom - top));
        let (width, height) = picture.size_within(if tiling.tile.is_some() { u32::MAX } else { (SIDE / part) as u32 });
        Ok(Self { rgb: picture.rgb((width, height))?, width: width as u32, height: height as u32 })
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame::packed(PixelFormat::Rgb, self.width, self.height, &self.rgb)
    }
}

/// Each camera's, the oldest first.
#[derive(Default)]
pub(crate) struct KeptFrames(BTreeMap<String, Vec<Arc<FrameCopy>>>);

impl KeptFrames {
    /// Room is made at the cost of the camera that takes the most.
    pub fn add(&mut self, camera: String, copy: FrameCopy) {
        let own = self.0.entry(camera).or_default();
        own.push(Arc::new(copy));
        own.drain(..own.len().saturating_sub(KEPT_FRAMES));
        while self.0.values().map(|copies| bytes(copies)).sum::<usize>() > MAX_BYTES
            && let Some(largest) = self.0.values_mut().max_by_key(|copies| bytes(copies))
        {
            largest.remove(0);
        }
    }

    pub fn forget(&mut self, camera: &str) {
        self.0.remove(camera);
    }

    pub fn of(&self, camera: &str) -> &[Arc<FrameCopy>] {
        self.0.get(camera).map(Vec::as_slice).unwrap_or_default()
    }
}

fn bytes(copies: &[Arc<FrameCopy>]) -> usize {
    copies.iter().map(|copy| copy.rgb.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_frames_stay_and_a_camera_with_large_ones_crowds_out_no_other() {
        let mut copies = KeptFrames::default();
        for number in 0..20 {
            copies.add("small".into(), FrameCopy { rgb: vec![0; 1000], width: number, height: 1 });
            copies.add("large".into(), FrameCopy { rgb: vec![0; MAX_BYTES / 4], width: number, height: 1 });
        }
        let numbers = |camera| copies.of(camera).iter().map(|copy| copy.width).collect::<Vec<_>>();
        assert_eq!(numbers("small"), Vec::from_iter(4..20));
        assert_eq!(numbers("large"), [17, 18, 19]);
    }
}
