//! Previews and snapshots: the only pixels that leave the worker.

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use linewatch_core::frame::{Frame, PixelFormat};

use crate::error::CaptureError;
use crate::picture::Picture;

const QUALITY: u8 = 80;

/// Packed RGB as a JPEG.
pub fn encode_jpeg(rgb: &[u8], width: u16, height: u16) -> Result<Vec<u8>, CaptureError> {
    let mut jpeg = Vec::new();
    let mut encoder = Encoder::new(&mut jpeg, QUALITY);
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.encode(rgb, width, height, ColorType::Rgb).map_err(CaptureError::bad_stream)?;
    Ok(jpeg)
}

impl Picture {
    /// The upright picture as a JPEG, shrunk until neither side is over `max_side`.
    pub fn jpeg(&self, max_side: u32) -> Result<Vec<u8>, CaptureError> {
        let size = self.size_within(max_side);
        encode_jpeg(&self.rgb(size)?, size.0 as u16, size.1 as u16)
    }

    /// The upright picture's width and height, shrunk until neither is over `max_side`.
    pub fn size_within(&self, max_side: u32) -> (usize, usize) {
        let (width, height) = self.frame().upright_size();
        let longest = width.max(height);
        let shrink = |side: u32| (side * max_side.min(longest) / longest).max(1) as usize;
        (shrink(width), shrink(height))
    }

    /// The upright picture as packed RGB, scaled to this width and height.
    pub fn rgb(&self, size: (usize, usize)) -> Result<Vec<u8>, CaptureError> {
        let frame = self.frame();
        let mut planes: [PlaneRows; 3] = Default::default();
        for (index, plane) in planes.iter_mut().enumerate().take(frame.format.plane_sizes(1, 1).count()) {
            plane.row_bytes = self.copy_rows(index, 1, &mut plane.bytes)?;
        }
        Ok(upright_rgb(&frame, &planes, size))
    }
}

#[derive(Default)]
struct PlaneRows {
    bytes: Vec<u8>,
    row_bytes: usize,
}

impl PlaneRows {
    fn at(&self, byte: usize, row: usize) -> f32 {
        f32::from(self.bytes[row * self.row_bytes + byte])
    }
}

fn upright_rgb(frame: &Frame<'_>, planes: &[PlaneRows; 3], (out_width, out_height): (usize, usize)) -> Vec<u8> {
    let (width, height) = frame.upright_size();
    let width = width as usize;
    let height = height as usize;
    let turn = frame.orientation;
    let is_yuv = matches!(frame.format, PixelFormat::Nv12 | PixelFormat::P010 | PixelFormat::I420);
    let matrix = frame.colorimetry.yuv_to_rgb();
    let mut rgb = Vec::with_capacity(out_width * out_height * 3);
    for row in 0..out_height {
        for column in 0..out_width {
            // Two points on the output pixel's diagonal, which removes the worst aliasing of a large reduction.
            let [near, far] = [1, 3].map(|quarter| {
                let x = (4 * column + quarter) * width / (4 * out_width);
                let y = (4 * row + quarter) * height / (4 * out_height);
                let x = if turn.mirror_x { width - 1 - x } else { x };
                let y = if turn.mirror_y { height - 1 - y } else { y };
                if turn.transpose { samples(frame.format, planes, y, x) } else { samples(frame.format, planes, x, y) }
            });
            let mean = [(near[0] + far[0]) / 2.0, (near[1] + far[1]) / 2.0, (near[2] + far[2]) / 2.0];
            for (channel, [y, u, v, constant]) in matrix.iter().enumerate() {
                let value = if is_yuv { y * mean[0] + u * mean[1] + v * mean[2] + constant } else { mean[channel] };
                rgb.push((value + 0.5) as u8);
            }
        }
    }
    rgb
}

/// A stored pixel's Y, U and V, or its R, G and B.
fn samples(format: PixelFormat, [first, second, third]: &[PlaneRows; 3], x: usize, y: usize) -> [f32; 3] {
    let half_x = x / 2;
    let half_y = y / 2;
    let packed = |start: usize| [first.at(start, y), first.at(start + 1, y), first.at(start + 2, y)];
    match format {
        PixelFormat::Nv12 => [first.at(x, y), second.at(2 * half_x, half_y), second.at(2 * half_x + 1, half_y)],
        PixelFormat::P010 => {
            [first.at(2 * x + 1, y), second.at(4 * half_x + 1, half_y), second.at(4 * half_x + 3, half_y)]
        }
        PixelFormat::I420 => [first.at(x, y), second.at(half_x, half_y), third.at(half_x, half_y)],
        PixelFormat::Rgb => packed(3 * x),
        PixelFormat::Rgba => packed(4 * x),
        PixelFormat::Gray => [first.at(x, y); 3],
    }
}
