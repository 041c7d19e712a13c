//! A borrowed picture, in host or GPU memory, as capture hands it to an engine.

use crate::geometry::BoundingBox;
pub use crate::geometry::MAX_FRAME_SIDE;
use crate::tiling::TilingError;

/// How pixels are laid out. Every sample has 8 bits unless stated; capture converts anything else.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PixelFormat {
    /// A luma plane, then a plane of interleaved U and V at half size.
    Nv12,
    /// [`Self::Nv12`] with little-endian 16-bit samples whose high bits hold the value, as 10-bit decoders write.
    P010,
    /// Luma, U and V planes, the last two at half size.
    I420,
    /// One plane of R, G, B.
    Rgb,
    /// One plane of R, G, B and an ignored byte.
    Rgba,
    /// One plane of full-range grey.
    Gray,
}

impl PixelFormat {
    /// The bytes in a row and the number of rows, for each plane of a picture this size.
    pub fn plane_sizes(self, width: u32, height: u32) -> impl Iterator<Item = (usize, usize)> {
        let width = width as usize;
        let height = height as usize;
        let half_width = width.div_ceil(2);
        let half_height = height.div_ceil(2);
        let (first, chroma, chroma_planes) = match self {
            Self::Nv12 => (width, half_width * 2, 1),
            Self::P010 => (width * 2, half_width * 4, 1),
            Self::I420 => (width, half_width, 2),
            Self::Rgb => (width * 3, 0, 0),
            Self::Rgba => (width * 4, 0, 0),
            Self::Gray => (width, 0, 0),
        };
        std::iter::once((first, height)).chain(std::iter::repeat_n((chroma, half_height), chroma_planes))
    }
}

/// The weights that relate YUV to RGB.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum ColorMatrix {
    /// Standard definition and JPEG.
    #[default]
    Bt601,
    /// High definition.
    Bt709,
    /// Ultra-high definition.
    Bt2020,
}

/// How to read YUV samples. RGB and grey frames ignore it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Colorimetry {
    /// The stream's matrix.
    pub matrix: ColorMatrix,
    /// Luma spans 0 to 255 rather than 16 to 235.
    pub full_range: bool,
}

impl Colorimetry {
    /// For each of R, G and B (0 to 255, before clamping): the factors of 8-bit Y, U and V, then a constant.
    pub fn yuv_to_rgb(self) -> [[f32; 4]; 3] {
        let (red, blue) = match self.matrix {
            ColorMatrix::Bt601 => (0.299, 0.114),
            ColorMatrix::Bt709 => (0.2126, 0.0722),
            ColorMatrix::Bt2020 => (0.2627, 0.0593),
        };
        let green = 1.0 - red - blue;
        let (black, luma, chroma) =
            if self.full_range { (0.0, 1.0, 1.0) } else { (16.0, 255.0 / 219.0, 255.0 / 224.0) };
        let from_u = 2.0 * (1.0 - blue) * chroma;
        let from_v = 2.0 * (1.0 - red) * chroma;
        [(0.0, from_v), (-from_u * blue / green, -from_v * red / green), (from_u, 0.0)]
            .map(|(u, v): (f32, f32)| [luma, u, v, -black * luma - 128.0 * (u + v)])
    }
}

/// What turns the stored picture upright: an optional swap of the axes, then optional mirrors.
///
/// A quarter turn clockwise is `transpose` with `mirror_x`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Orientation {
    /// Rows become columns.
    pub transpose: bool,
    /// Left and right then change places.
    pub mirror_x: bool,
    /// Top and bottom then change places.
    pub mirror_y: bool,
}

/// The rows of one plane.
#[derive(Debug, Clone, Copy, Default)]
pub struct Plane<Data> {
    /// The first row.
    pub data: Data,
    /// Bytes from one row to the next.
    pub stride: usize,
}

/// Where a frame's planes live. Planes that the format lacks are left at their default.
#[derive(Debug, Clone, Copy)]
pub enum Pixels<'a> {
    /// Ordinary memory.
    Host([Plane<&'a [u8]>; 3]),
    /// Device addresses in the engine's [`GpuContext`](crate::detector::GpuContext), complete and valid while borrowed.
    Device([Plane<u64>; 3]),
}

/// One picture.
#[derive(Debug, Clone, Copy)]
pub struct Frame<'a> {
    /// The stored width in pixels.
    pub width: u32,
    /// The stored height in pixels.
    pub height: u32,
    /// The layout of the planes.
    pub format: PixelFormat,
    /// How to read YUV.
    pub colorimetry: Colorimetry,
    /// What turns it upright.
    pub orientation: Orientation,
    /// The planes.
    pub pixels: Pixels<'a>,
}

/// A part of a frame.
#[derive(Debug, Clone, Copy)]
pub struct Crop<'a> {
    /// Its pixels.
    pub frame: Frame<'a>,
    /// Exactly where it lies in the upright picture that it was taken from.
    pub bounds: BoundingBox,
}

/// A frame whose description does not fit its memory, or that cannot be cut as asked.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    /// A side is zero or beyond the limit.
    #[error("a frame of {0}x{1} is outside the limit of 1 to {MAX_FRAME_SIDE} pixels a side")]
    Size(u32, u32),
    /// A plane cannot hold its rows.
    #[error("plane {0} is too small for the frame's size and format")]
    ShortPlane(usize),
    /// Its region or tiles do not suit it.
    #[error(transparent)]
    Tiling(#[from] TilingError),
}

impl<'a> Frame<'a> {
    /// An upright host frame whose planes follow one another in `bytes` with no padding.
    pub fn packed(format: PixelFormat, width: u32, height: u32, bytes: &'a [u8]) -> Self {
        let mut planes = [Plane::default(); 3];
        let mut rest = bytes;
        for (plane, (stride, rows)) in planes.iter_mut().zip(format.plane_sizes(width, height)) {
            let (data, later) = rest.split_at((stride * rows).min(rest.len()));
            *plane = Plane { data, stride };
            rest = later;
        }
        Self {
            width,
            height,
            format,
            colorimetry: Colorimetry::default(),
            orientation: Orientation::default(),
            pixels: Pixels::Host(planes),
        }
    }

    /// Width and height once upright. Boxes are given in this picture.
    pub fn upright_size(&self) -> (u32, u32) {
        if self.orientation.transpose { (self.height, self.width) } else { (self.width, self.height) }
    }

    /// The box around the whole upright picture.
    pub fn bounds(&self) -> BoundingBox {
        let (width, height) = self.upright_size();
        [0.0, 0.0, width as f32, height as f32].into()
    }

    /// A view of the part under a box of the upright picture, or `None` if no part is. No pixel is copied or read.
    ///
    /// It may begin a pixel early, since two pixels share their colour.
    pub fn crop(&self, bounds: BoundingBox) -> Option<Self> {
        self.crop_with_bounds(bounds).map(|crop| crop.frame)
    }

    /// [`Self::crop`], with the rectangle that was really taken.
    pub fn crop_with_bounds(&self, bounds: BoundingBox) -> Option<Crop<'a>> {
        // Along one axis: the first stored pixel, and the number of pixels.
        let span = |from: f32, to: f32, length: u32, is_mirrored: bool| {
            let from = from.floor() as u32;
            let to = (to.ceil() as u32).min(length);
            let size = to.checked_sub(from).filter(|size| *size > 0)?;
            let start = if is_mirrored { length - to } else { from };
            Some((start & !1, size + (start & 1)))
        };
        let upright = self.upright_size();
        let turn = self.orientation;
        let across = span(bounds.x1, bounds.x2, upright.0, turn.mirror_x)?;
        let down = span(bounds.y1, bounds.y2, upright.1, turn.mirror_y)?;
        let ((left, width), (top, height)) = if turn.transpose { (down, across) } else { (across, down) };
        let mut pixels = self.pixels;
        for (plane, (bytes, rows)) in self.format.plane_sizes(left, top).enumerate() {
            match &mut pixels {
                Pixels::Host(planes) => {
                    let Plane { data, stride } = &mut planes[plane];
                    *data = data.get(rows * *stride + bytes..)?;
                }
                Pixels::Device(planes) => planes[plane].data += (rows * planes[plane].stride + bytes) as u64,
            }
        }
        let edges = |(start, size): (u32, u32), length: u32, is_mirrored: bool| {
            let from = if is_mirrored { length - start - size } else { start };
            [from as f32, (from + size) as f32]
        };
        let [x1, x2] = edges(across, upright.0, turn.mirror_x);
        let [y1, y2] = edges(down, upright.1, turn.mirror_y);
        Some(Crop { frame: Self { width, height, pixels, ..*self }, bounds: BoundingBox { x1, y1, x2, y2 } })
    }

    /// Checks that every pixel can be read. Engines call this before they touch a plane.
    pub fn validate(&self) -> Result<(), FrameError> {
        if [self.width, self.height].iter().any(|side| !(1..=MAX_FRAME_SIDE).contains(side)) {
            return Err(FrameError::Size(self.width, self.height));
        }
        for (index, (row_bytes, rows)) in self.format.plane_sizes(self.width, self.height).enumerate() {
            let fits = match &self.pixels {
                Pixels::Host(planes) => {
                    let Plane { data, stride } = planes[index];
                    stride >= row_bytes && stride.saturating_mul(rows - 1).saturating_add(row_bytes) <= data.len()
                }
                Pixels::Device(planes) => planes[index].stride >= row_bytes && planes[index].data != 0,
            };
            if !fits {
                return Err(FrameError::ShortPlane(index));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rgb(colorimetry: Colorimetry, [y, u, v]: [f32; 3]) -> [f32; 3] {
        colorimetry.yuv_to_rgb().map(|row| (row[0] * y + row[1] * u + row[2] * v + row[3]).round().clamp(0.0, 255.0))
    }

    #[test]
    fn colour_bars_come_out_right_in_each_matrix_and_range() {
        let hd = Colorimetry { matrix: ColorMatrix::Bt709, full_range: false };
        let jpeg = Colorimetry { matrix: ColorMatrix::Bt601, full_range: true };
        assert_eq!(rgb(hd, [235.0, 128.0, 128.0]), [255.0; 3]);
        assert_eq!(rgb(hd, [62.56, 102.34, 240.0]), [255.0, 0.0, 0.0]);
        assert_eq!(rgb(Colorimetry::default(), [144.55, 53.8, 34.21]), [0.0, 255.0, 0.0]);
        assert_eq!(rgb(jpeg, [29.07, 255.5, 107.27]), [0.0, 0.0, 255.0]);
    }

    #[test]
    fn a_crop_says_exactly_which_pixels_it_shows_in_every_orientation() {
        fn upright_pixel(frame: &Frame<'_>, x: u32, y: u32) -> u8 {
            let (width, height) = frame.upright_size();
            let x = if frame.orientation.mirror_x { width - 1 - x } else { x };
            let y = if frame.orientation.mirror_y { height - 1 - y } else { y };
            let [column, row] = if frame.orientation.transpose { [y, x] } else { [x, y] };
            let Pixels::Host([plane, ..]) = frame.pixels else { unreachable!() };
            plane.data[row as usize * plane.stride + column as usize]
        }
        let bytes: Vec<u8> = (0..13 * 10).collect();
        for bits in 0..8 {
            let orientation = Orientation { transpose: bits & 1 > 0, mirror_x: bits & 2 > 0, mirror_y: bits & 4 > 0 };
            let whole = Frame { orientation, ..Frame::packed(PixelFormat::Gray, 13, 10, &bytes) };
            let Crop { frame, bounds } = whole.crop_with_bounds([3.5, 1.0, 7.0, 5.5].into()).unwrap();
            assert!(bounds.x1 <= 3.0 && bounds.y1 <= 1.0 && bounds.x2 >= 7.0 && bounds.y2 >= 6.0, "{bounds:?}");
            let (width, height) = frame.upright_size();
            assert_eq!([width as f32, height as f32], [bounds.x2 - bounds.x1, bounds.y2 - bounds.y1]);
            for [x, y] in [[0, 0], [width - 1, height - 1]] {
                let wanted = upright_pixel(&whole, bounds.x1 as u32 + x, bounds.y1 as u32 + y);
                assert_eq!(upright_pixel(&frame, x, y), wanted, "{orientation:?}");
            }
        }
    }

    #[test]
    fn odd_sizes_round_chroma_up_and_short_planes_are_refused() {
        let bytes = [0; 15 + 2 * 6];
        assert_eq!(Frame::packed(PixelFormat::I420, 5, 3, &bytes).validate(), Ok(()));
        assert_eq!(Frame::packed(PixelFormat::I420, 5, 3, &bytes[1..]).validate(), Err(FrameError::ShortPlane(2)));
        assert_eq!(Frame::packed(PixelFormat::Gray, 0, 3, &bytes).validate(), Err(FrameError::Size(0, 3)));
    }
}
