//! Rewrites the raw frames that `videoconvert` would get wrong: those of 16 bits, and RGB that is labelled as YUV.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_video::prelude::*;
use gstreamer_video::{VideoColorMatrix, VideoFormat, VideoFrameRef, VideoInfo};

/// The depths at which sensors are made, short of 16.
const SENSOR_DEPTHS: [u32; 3] = [10, 12, 14];

/// The depth that a stream's first frame seems to have, if that is less than its samples hold and none is set.
pub(super) type SuspectedDepth = Arc<OnceLock<Option<u32>>>;

/// Rewrites what enters the converter. Every other format passes untouched.
pub(super) fn correct(converter: &gst::Element, bit_depth: Option<u8>, suspected: SuspectedDepth) {
    let Some(input) = converter.static_pad("sink") else { return };
    let rewriter = Mutex::new(None::<Rewriter>);
    input.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM | gst::PadProbeType::BUFFER, move |_, probe| {
        let mut rewriter = rewriter.lock().unwrap_or_else(PoisonError::into_inner);
        match &mut probe.data {
            Some(gst::PadProbeData::Event(event)) => {
                if let gst::EventView::Caps(announced) = event.view() {
                    *rewriter = Rewriter::new(announced.caps(), bit_depth.is_some());
                    if let Some(rewriter) = &*rewriter {
                        *event = gst::event::Caps::new(&rewriter.caps);
                    }
                }
            }
            Some(gst::PadProbeData::Buffer(buffer)) => {
                if let Some(rewriter) = &*rewriter {
                    // An empty buffer is refused further on, as a frame that is smaller than its stated size.
                    *buffer = rewriter.rewrite(buffer, bit_depth, &suspected).unwrap_or_default();
                }
            }
            _ => {}
        }
        gst::PadProbeReturn::Ok
    });
}

struct Rewriter {
    from: VideoInfo,
    to: VideoInfo,
    caps: gst::Caps,
}

impl Rewriter {
    fn new(caps: &gst::CapsRef, has_depth: bool) -> Option<Self> {
        let from = VideoInfo::from_caps(caps).ok()?;
        // `VideoInfo` replaces a matrix that does not suit the format.
        let stated = caps.structure(0)?.get::<&str>("colorimetry").ok().and_then(|text| text.parse().ok());
        let is_rgb = stated.is_some_and(|it: gstreamer_video::VideoColorimetry| it.matrix() == VideoColorMatrix::Rgb);
        let format = match from.format() {
            VideoFormat::Gray16Le | VideoFormat::Gray16Be => VideoFormat::Gray8,
            VideoFormat::Argb64 => VideoFormat::Rgb,
            // A decoder or an export may have kept only the top 8 bits.
            VideoFormat::Gray8 => return Some(Self { caps: caps.to_owned(), to: from.clone(), from }),
            VideoFormat::Rgb | VideoFormat::Rgba if has_depth => VideoFormat::Rgb,
            // How the AV1 decoder gives RGB.
            VideoFormat::Y444 if is_rgb => VideoFormat::Gbr,
            _ => return None,
        };
        let builder = VideoInfo::builder(format, from.width(), from.height());
        let to = builder.fps(from.fps()).par(from.par()).build().ok()?;
        Some(Self { caps: to.to_caps().ok()?, from, to })
    }

    fn rewrite(&self, buffer: &gst::Buffer, bit_depth: Option<u8>, suspected: &SuspectedDepth) -> Option<gst::Buffer> {
        if self.from.format() == VideoFormat::Gray8 && bit_depth.is_none() && suspected.get().is_some() {
            return Some(buffer.clone());
        }
        let frame = VideoFrameRef::from_buffer_ref_readable(buffer.as_ref(), &self.from).ok()?;
        let mut pixels = vec![0; self.to.size()];
        if self.to.format() == VideoFormat::Gbr {
            for plane in 0..3 {
                let out = pixels[self.to.offset()[plane]..].chunks_mut(self.to.stride()[plane] as usize);
                rows(&frame, plane)?.zip(out).for_each(|(row, out)| out[..row.len()].copy_from_slice(row));
            }
        } else {
            let depth = u32::from(bit_depth.unwrap_or(16).clamp(8, 16));
            let used_bits = self.narrow(&frame, depth, &mut pixels)?;
            let has_8_bits = self.from.comp_depth(0) == 8;
            // An 8-bit picture is the top half of 16-bit samples only if it is as dark as that would make it.
            if has_8_bits && used_bits > depth {
                self.narrow(&frame, 16, &mut pixels)?;
            }
            // Many a scene is as dark as 14 bits would make it.
            let likely = if has_8_bits { &SENSOR_DEPTHS[..2] } else { &SENSOR_DEPTHS };
            let fitting = likely.iter().copied().find(|depth| (1..=*depth).contains(&used_bits));
            suspected.get_or_init(|| fitting.filter(|_| bit_depth.is_none()));
        }
        let mut rewritten = gst::Buffer::from_mut_slice(pixels);
        buffer.copy_into(rewritten.make_mut(), gst::BufferCopyFlags::TIMESTAMPS, ..).ok()?;
        Some(rewritten)
    }

    /// Writes 16-bit samples, of which `depth` bits are in use, as 8-bit ones. Gives the bits that the largest has.
    fn narrow(&self, frame: &VideoFrameRef<&gst::BufferRef>, depth: u32, pixels: &mut [u8]) -> Option<u32> {
        let format = self.from.format();
        let channels = match format {
            VideoFormat::Argb64 => colour_channels(frame)?,
            _ if self.from.is_gray() => &[0],
            _ => &[0, 1, 2],
        };
        let data = frame.plane_data(0).ok()?;
        let sample = |pixel: usize, channel: usize| {
            Some(match format {
                VideoFormat::Gray16Be => u16::from_be_bytes(*data.get(pixel..)?.first_chunk()?),
                VideoFormat::Gray16Le | VideoFormat::Argb64 => {
                    u16::from_le_bytes(*data.get(pixel + 2 * channel..)?.first_chunk()?)
                }
                _ => u16::from(*data.get(pixel + channel)?) << 8,
            })
        };
        let stride = usize::try_from(frame.plane_stride()[0]).ok()?;
        let pixel_bytes = self.from.comp_pstride(0) as usize;
        let mut seen = 0;
        for (y, row) in pixels.chunks_mut(self.to.stride()[0] as usize).enumerate() {
            for (x, out) in row.chunks_exact_mut(channels.len()).take(frame.width() as usize).enumerate() {
                let pixel = y * stride + x * pixel_bytes;
                for (channel, out) in channels.iter().zip(out) {
                    // A shifted frame has lost its last sample, for which the neighbour's will do.
                    let sample =
                        sample(pixel, *channel).or_else(|| sample(pixel.checked_sub(pixel_bytes)?, *channel))?;
                    seen |= sample;
                    *out = u8::try_from(sample >> (depth - 8)).unwrap_or(u8::MAX);
                }
            }
        }
        Some(u16::BITS - seen.leading_zeros())
    }
}

/// Where red, green and blue are in an ARGB64 frame. GStreamer 1.22 writes a PNG file that has no alpha one sample
/// too late. The alpha that it adds shows this, so a release that has it right is left alone.
fn colour_channels(frame: &VideoFrameRef<&gst::BufferRef>) -> Option<&'static [usize]> {
    let is_opaque = |channel: usize| {
        // The frame's first sample may not have been written.
        let mut pixels = rows(frame, 0)?.flat_map(|row| row.chunks_exact(8)).skip(1);
        Some(pixels.all(|pixel| pixel[2 * channel..][..2] == [0xff; 2]))
    };
    Some(if is_opaque(1)? && !is_opaque(0)? { &[2, 3, 4] } else { &[1, 2, 3] })
}

/// A full-size plane's rows, without their padding.
fn rows<'a>(frame: &'a VideoFrameRef<&gst::BufferRef>, plane: usize) -> Option<impl Iterator<Item = &'a [u8]>> {
    let stride = usize::try_from(frame.plane_stride()[plane]).ok().filter(|stride| *stride > 0)?;
    let row_bytes = frame.width() as usize * frame.comp_pstride(0) as usize;
    let rows = frame.plane_data(plane as u32).ok()?.chunks(stride).take(frame.height() as usize);
    Some(rows.filter_map(move |row| row.get(..row_bytes)))
}
