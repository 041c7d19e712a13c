//! A decoded frame, and how its buffer is read.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer_video::prelude::*;
use gstreamer_video::video_frame::Readable;
use gstreamer_video::{VideoColorMatrix, VideoColorRange, VideoFormat, VideoFrame, VideoInfo};
use linewatch_core::camera::PictureFault;
use linewatch_core::config::camera::{CaptureSpec, ColorRange, MatrixName};
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::frame::{ColorMatrix, Colorimetry, Frame, Orientation, PixelFormat, Pixels, Plane};
use linewatch_core::time::Timestamp;

use crate::error::CaptureError;
use crate::gpu::{self, Gpu};
use crate::source_clock::SourceClock;

/// The formats that engines read, so that nothing has to convert them.
pub(crate) const FORMATS: [(VideoFormat, PixelFormat); 7] = [
    (VideoFormat::Nv12, PixelFormat::Nv12),
    (VideoFormat::I420, PixelFormat::I420),
    (VideoFormat::Rgb, PixelFormat::Rgb),
    (VideoFormat::Rgbx, PixelFormat::Rgba),
    (VideoFormat::Rgba, PixelFormat::Rgba),
    (VideoFormat::Gray8, PixelFormat::Gray),
    (VideoFormat::P01010le, PixelFormat::P010),
];

/// What the caps say about every buffer that follows them.
pub(crate) struct BufferLayout {
    pub caps: gst::Caps,
    pub info: VideoInfo,
    pub memory: gpu::MemoryKind,
    format: PixelFormat,
    colorimetry: Colorimetry,
    /// A recording has none: its timestamps say nothing about the present.
    clock: Option<RefCell<SourceClock>>,
}

impl BufferLayout {
    pub fn new(caps: gst::Caps, spec: &CaptureSpec) -> Result<Self, CaptureError> {
        let info = VideoInfo::from_caps(&caps)?;
        let known = FORMATS.iter().find(|(name, _)| *name == info.format());
        let &(_, format) =
            known.ok_or_else(|| CaptureError::bad_stream(format!("{} is unsupported", info.format())))?;
        let colorimetry = colorimetry(&info, spec);
        let is_recording = spec.unpaced || spec.source.is_recording();
        let clock = (!is_recording).then(RefCell::default);
        Ok(Self { memory: gpu::MemoryKind::of(&caps), caps, info, format, colorimetry, clock })
    }
}

/// The stream's own colour description, under the user's overrides.
pub(crate) fn colorimetry(info: &VideoInfo, spec: &CaptureSpec) -> Colorimetry {
    let matrix = match (spec.color_matrix, info.colorimetry().matrix()) {
        (Some(MatrixName::Bt709), _) | (None, VideoColorMatrix::Bt709) => ColorMatrix::Bt709,
        (Some(MatrixName::Bt2020), _) | (None, VideoColorMatrix::Bt2020) => ColorMatrix::Bt2020,
        (None, VideoColorMatrix::Unknown) if info.height() > 576 => ColorMatrix::Bt709,
        _ => ColorMatrix::Bt601,
    };
    let tagged_full = info.colorimetry().range() == VideoColorRange::Range0_255;
    Colorimetry { matrix, full_range: spec.color_range.map_or(tagged_full, |range| range == ColorRange::Full) }
}

#[allow(clippy::large_enum_variant, reason = "boxing would allocate for every frame")]
enum Storage {
    Host(VideoFrame<Readable>),
    /// The buffer keeps the addresses valid and out of the decoder's pool.
    Device {
        _buffer: gst::Buffer,
        planes: [Plane<u64>; 3],
        gpu: Arc<Gpu>,
    },
}

/// A picture that has looked frozen or blank, though perhaps not for long enough to be a fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PictureDoubt {
    /// The last moment at which it is known to have been sound.
    pub since: Instant,
    /// What it looks like.
    pub fault: PictureFault,
    /// Whether it is known to be frozen, and not a still scene.
    pub is_frozen: bool,
}

/// One decoded frame. It holds its decoder's buffer, so keep few.
pub struct Picture {
    storage: Storage,
    size: (u32, u32),
    format: PixelFormat,
    colorimetry: Colorimetry,
    orientation: Orientation,
    has_fixed_pool: bool,
    /// From its capture to `decoded_at`.
    age: Duration,
    pub(crate) doubt: Option<PictureDoubt>,
    pub(crate) fault: Option<PictureFault>,
    pub(crate) is_stale: bool,
    pub(crate) number: u64,
    /// The source's own, by which its coded frame is found.
    pub(crate) timestamp: Option<Duration>,
    pub(crate) position: Duration,
    pub(crate) decoded_at: Instant,
    pub(crate) time: Timestamp,
}

impl Picture {
    pub(crate) fn map(
        buffer: gst::Buffer,
        layout: &BufferLayout,
        orientation: Orientation,
        gpu: Option<&Arc<Gpu>>,
    ) -> Result<Self, CaptureError> {
        let timestamp = buffer.pts().map(Duration::from);
        let storage = match gpu.filter(|_| layout.memory != gpu::MemoryKind::Host) {
            Some(gpu) => {
                let planes = gpu.planes(&buffer, layout.memory, &layout.info).map_err(CaptureError::bad_stream)?;
                Storage::Device { _buffer: buffer, planes, gpu: Arc::clone(gpu) }
            }
            None => Storage::Host(
                VideoFrame::from_buffer_readable(buffer, &layout.info)
                    .map_err(|_| CaptureError::bad_stream("a frame is smaller than its stated size"))?,
            ),
        };
        let decoded_at = Instant::now();
        let picture = Self {
            storage,
            size: (layout.info.width(), layout.info.height()),
            format: layout.format,
            colorimetry: layout.colorimetry,
            orientation,
            has_fixed_pool: layout.memory == gpu::MemoryKind::Nvmm,
            age: layout.clock.as_ref().map_or(Duration::ZERO, |clock| clock.borrow_mut().age(timestamp, decoded_at)),
            doubt: None,
            fault: None,
            is_stale: false,
            number: 0,
            timestamp,
            position: Duration::ZERO,
            decoded_at,
            time: Timestamp::now(),
        };
        picture.frame().validate().map_err(CaptureError::bad_stream)?;
        Ok(picture)
    }

    /// The pixels, as an engine takes them.
    pub fn frame(&self) -> Frame<'_> {
        let pixels = match &self.storage {
            Storage::Device { planes, .. } => Pixels::Device(*planes),
            Storage::Host(mapped) => Pixels::Host(std::array::from_fn(|index| {
                let stride = mapped.plane_stride().get(index).and_then(|stride| usize::try_from(*stride).ok());
                let data = stride.and_then(|_| mapped.plane_data(index as u32).ok());
                Plane { data: data.unwrap_or_default(), stride: stride.unwrap_or_default() }
            })),
        };
        let Self { size: (width, height), format, colorimetry, orientation, .. } = *self;
        Frame { width, height, format, colorimetry, orientation, pixels }
    }

    /// Its number in the source, counted from 0.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Its time in the stream since the first frame. It never goes backwards, whatever the source's timestamps do.
    pub fn position(&self) -> Duration {
        self.position
    }

    /// What a live camera's check of its picture suspects.
    pub fn doubt(&self) -> Option<PictureDoubt> {
        self.doubt
    }

    /// Whether this very frame shows nothing, if its camera checks every frame.
    pub fn fault(&self) -> Option<PictureFault> {
        self.fault
    }

    /// Whether it may show an earlier moment than [`Self::captured_at`], if its camera checks every frame.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// When it left the decoder, or for a file played in real time, when it was due.
    pub fn decoded_at(&self) -> Instant {
        self.decoded_at
    }

    /// When it was taken, by a live source's own timestamps, and never later than [`Self::decoded_at`].
    ///
    /// It is late by the source's least delay, which is the same for every frame.
    pub fn captured_at(&self) -> Instant {
        self.decoded_at - self.age
    }

    /// Whether its buffer is one of a fixed few, as on a Jetson, so that holding many would stop the camera.
    pub fn has_fixed_pool(&self) -> bool {
        self.has_fixed_pool
    }

    /// What is published about it.
    pub fn with_detections(&self, detections: Vec<Detection>) -> FrameDetections {
        FrameDetections::new(self.time, self.number, self.frame().upright_size(), detections)
    }

    /// Appends every `step`th row of a plane to `out`, without padding, and gives the length of a row.
    pub(crate) fn copy_rows(&self, plane: usize, step: usize, out: &mut Vec<u8>) -> Result<usize, CaptureError> {
        let (row_bytes, rows) = self.format.plane_sizes(self.size.0, self.size.1).nth(plane).unwrap_or_default();
        let rows = rows.div_ceil(step);
        if let Storage::Device { planes, gpu, .. } = &self.storage {
            let Plane { data, stride } = planes[plane];
            let start = out.len();
            out.resize(start + row_bytes * rows, 0);
            let source = Plane { data, stride: stride * step };
            gpu.download(source, row_bytes, &mut out[start..]).map_err(CaptureError::bad_stream)?;
        } else if let Pixels::Host(planes) = self.frame().pixels {
            let Plane { data, stride } = planes[plane];
            (0..rows).for_each(|row| out.extend_from_slice(&data[row * step * stride..][..row_bytes]));
        }
        Ok(row_bytes)
    }
}

/// The turn that a `rotate` setting or an `image-orientation` tag asks for.
pub(crate) fn orientation(degrees: u16, flipped: bool) -> Orientation {
    let (transpose, mirror_x, mirror_y) = match (degrees, flipped) {
        (90, false) => (true, true, false),
        (180, false) => (false, true, true),
        (270, false) => (true, false, true),
        (0, true) => (false, true, false),
        (90, true) => (true, true, true),
        (180, true) => (false, false, true),
        (270, true) => (true, false, false),
        _ => (false, false, false),
    };
    Orientation { transpose, mirror_x, mirror_y }
}
