//! The back of a pipeline: chooses the decoder, and what stands between it and the sink.

use std::sync::{Arc, Mutex, PoisonError};

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_video::{VideoColorMatrix, VideoColorRange, VideoColorimetry, VideoInfo};
use linewatch_core::camera::CameraFault;
use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_core::frame::{ColorMatrix, FrameError, MAX_FRAME_SIDE};

use super::codec::{describe, no_decoder};
use super::samples::{self, SuspectedDepth};
use super::{PipelineSpec, Route, aspect, jetson};
use crate::elements::{filter, make, rewrite_caps, set_if_present};
use crate::error::CaptureError;
use crate::gpu::{CUDA_FEATURE, MemoryKind, NVMM_FEATURE};
use crate::picture::{FORMATS, colorimetry};

/// More buffers than capture and the scheduler ever hold together, so that the converter never waits for one.
const JETSON_BUFFERS: &str = "8";
const MAX_DECODER_THREADS: usize = 4;
/// What these refuse is broken. The other decoders of their codecs would make wrong pictures of it, or crash.
const LAST_RESORTS: [&str; 4] = ["avdec_h264", "avdec_h265", "jpegdec", "vp9dec"];

/// The elements that turn a stream into frames.
#[derive(Default)]
pub(super) struct Chain {
    pub elements: Vec<gst::Element>,
    pub decoder: Option<gst::Element>,
    /// What to try if these fail.
    pub fallback_route: Option<Route>,
    /// Another decoder on the CPU takes the stream too.
    pub has_spare_decoder: bool,
    pub suspected_depth: SuspectedDepth,
}

/// Who does a decoder's work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Decoder {
    Jetson,
    /// A discrete GPU, by its ordinal.
    Nvdec(i32),
    OtherHardware,
    Software,
}

impl Decoder {
    fn of(element: &str, plugin: &str, class: &str) -> Self {
        match plugin {
            // The first GPU's is nvh264dec, the second's nvh264device1dec.
            "nvcodec" => {
                let ordinal = element.split_once("device").map(|(_, rest)| rest.trim_end_matches(char::is_alphabetic));
                Self::Nvdec(ordinal.and_then(|digits| digits.parse().ok()).unwrap_or(0))
            }
            _ if element == "nvv4l2decoder" => Self::Jetson,
            _ if class.contains("Hardware") || element.starts_with("nv") => Self::OtherHardware,
            _ => Self::Software,
        }
    }

    /// Lower is better. Hardware that we have no fast path for serves only where nothing else can.
    fn preference(self, wanted: WantedHardware) -> u8 {
        match self {
            Self::Jetson if wanted.jetson => 0,
            Self::Nvdec(device) if wanted.nvdec == Some(device) => 0,
            Self::Software => 1,
            _ => 2,
        }
    }
}

/// The hardware that is worth using for a stream.
#[derive(Clone, Copy)]
struct WantedHardware {
    jetson: bool,
    nvdec: Option<i32>,
}

/// Whether the parser should leave a stream as it is.
pub(super) fn is_final(media_type: &str) -> bool {
    matches!(media_type, "video/x-raw" | "video/x-bayer" | "image/jpeg") || media_type.starts_with("audio/")
}

pub(super) fn chain(caps: &gst::Caps, plan: &PipelineSpec) -> Result<Chain, CaptureError> {
    let structure = caps.structure(0).ok_or_else(|| CaptureError::bad_stream("the stream has no format"))?;
    let [width, height] = ["width", "height"].map(|side| structure.get::<i32>(side).unwrap_or(1).unsigned_abs());
    if width.max(height) > MAX_FRAME_SIDE {
        return Err(CaptureError::bad_stream(FrameError::Size(width, height)));
    }
    // Only frames in host memory can be stretched.
    let is_anamorphic = aspect::is_anamorphic(structure);
    let route = if is_anamorphic && plan.route == Route::Gpu { Route::Copy } else { plan.route };
    let plan = &PipelineSpec { route, ..plan.clone() };
    let mut chain = Chain::default();
    let memory = match structure.name().as_str() {
        "video/x-raw" => MemoryKind::of(caps),
        "video/x-bayer" => {
            chain.elements.push(make("bayer2rgb")?);
            MemoryKind::Host
        }
        _ => chain.add_decoder(structure, plan)?,
    };
    chain.add_output(memory, caps, plan)?;
    // Some decoders are the first to learn the pixels' shape.
    if is_anamorphic || (memory == MemoryKind::Host && chain.decoder.is_some()) {
        chain.elements.extend(aspect::square_pixels()?);
    }
    Ok(chain)
}

impl Chain {
    fn add_decoder(&mut self, stream: &gst::StructureRef, plan: &PipelineSpec) -> Result<MemoryKind, CaptureError> {
        let media_type = stream.name().as_str();
        let is_jpeg = media_type == "image/jpeg";
        let is_file = matches!(plan.spec.source, Source::File(_));
        let allow_hardware = plan.route != Route::Software;
        let gpu = plan.capture.gpu.as_ref();
        let wanted = WantedHardware {
            // A Jetson's converter would change the pixels by the very label that an override corrects.
            jetson: allow_hardware && !(is_jpeg && is_file) && !overrides_colour(&plan.spec),
            // NVDEC's JPEG decoder takes few kinds of JPEG, and mislabels their range.
            nvdec: gpu.filter(|_| allow_hardware && !is_jpeg).map(|gpu| gpu.device()),
        };
        let mut decoders = decoders(stream, wanted, plan).into_iter();
        let (factory, kind) = decoders.next().ok_or_else(|| no_decoder(stream))?;
        if factory.name() == "avdec_h265" && is_deep_monochrome(stream) {
            let cause = format!("GStreamer has no pixel format for {}: use 8 bits, or colour", describe(stream));
            return Err(CaptureError::new(CameraFault::NoDecoder, cause));
        }
        self.has_spare_decoder =
            !LAST_RESORTS.contains(&factory.name().as_str()) && decoders.any(|(_, kind)| kind == Decoder::Software);
        if kind.preference(wanted) == 0 {
            self.fallback_route = Some(Route::Software);
        }
        match media_type {
            "video/x-h264" => self.elements.push(repacker("h264parse")?),
            "video/x-h265" => self.elements.push(repacker("h265parse")?),
            // This parser reads a photograph's orientation, but refuses some files that the decoder takes.
            "image/jpeg" if is_file && allow_hardware => {
                self.elements.extend(make("jpegparse"));
                self.fallback_route = Some(Route::Software);
            }
            _ => {}
        }
        let decoder = make(&factory.name())?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_DECODER_THREADS);
        set_if_present(&decoder, "max-threads", &threads.to_string());
        set_if_present(&decoder, "output-corrupt", "false");
        if is_jpeg {
            set_if_present(&decoder, "mjpeg", "true");
        }
        if !has_common_pixel_format(stream) {
            set_if_present(&decoder, "direct-rendering", "false");
        }
        self.elements.push(decoder.clone());
        self.decoder = Some(decoder);
        Ok(match kind {
            Decoder::Jetson => MemoryKind::Nvmm,
            Decoder::Nvdec(_) if kind.preference(wanted) == 0 && keeps_on_gpu(MemoryKind::Cuda, plan) => {
                MemoryKind::Cuda
            }
            _ => MemoryKind::Host,
        })
    }

    fn add_output(&mut self, memory: MemoryKind, stream: &gst::Caps, plan: &PipelineSpec) -> Result<(), CaptureError> {
        let is_monochrome = memory == MemoryKind::Nvmm && jetson::is_monochrome(stream);
        let on_gpu = keeps_on_gpu(memory, plan) && !is_monochrome;
        match memory {
            MemoryKind::Nvmm => {
                let converter = make("nvvidconv")?;
                set_if_present(&converter, "bl-output", "false");
                set_if_present(&converter, "output-buffers", JETSON_BUFFERS);
                self.elements.push(converter);
                if !on_gpu {
                    let format = jetson::copied_format(is_monochrome, overrides_colour(&plan.spec));
                    self.elements.push(filter(&raw_caps(None, &[format]))?);
                }
            }
            MemoryKind::Cuda if !on_gpu => self.elements.push(make("cudadownload")?),
            _ => {}
        }
        let caps = match memory {
            // Decoders write block-linear NV12, which CUDA cannot address. Asking for RGBA makes the video
            // compositor, not the GPU, rewrite it in rows.
            MemoryKind::Nvmm if on_gpu => raw_caps(Some(NVMM_FEATURE), &["RGBA"]),
            MemoryKind::Cuda if on_gpu => raw_caps(Some(CUDA_FEATURE), &format_names()),
            _ => {
                let converter = converter(&plan.spec)?;
                samples::correct(&converter, plan.spec.bit_depth, Arc::clone(&self.suspected_depth));
                self.elements.push(converter);
                raw_caps(None, &format_names())
            }
        };
        if on_gpu {
            self.fallback_route = Some(Route::Copy);
        }
        self.elements.push(filter(&caps)?);
        Ok(())
    }
}

/// The stream was parsed before its decoder was known, so a second parser packs it as that decoder wants.
///
/// It also puts the stream's own colour label before the container's, since GStreamer 1.22 reads every MP4 file
/// as limited range.
fn repacker(parser: &str) -> Result<gst::Element, CaptureError> {
    let parser = make(parser)?;
    let container_colorimetry = Arc::new(Mutex::new(None::<String>));
    let kept = Arc::clone(&container_colorimetry);
    rewrite_caps(&parser, "sink", move |structure| {
        *kept.lock().unwrap_or_else(PoisonError::into_inner) = structure.get("colorimetry").ok();
        structure.remove_field("colorimetry");
        // The parser would repeat the container's size, and it is the stream's own that the decoder allocates.
        structure.remove_fields(["width", "height"]);
    });
    rewrite_caps(&parser, "src", move |structure| {
        let label = container_colorimetry.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some(label) = label.filter(|_| !structure.has_field("colorimetry")) {
            structure.set("colorimetry", label);
        }
    });
    Ok(parser)
}

fn keeps_on_gpu(memory: MemoryKind, plan: &PipelineSpec) -> bool {
    // A Jetson's compositor converts to RGB by the stream's own label, which an override says is wrong.
    let relabelled = memory == MemoryKind::Nvmm && overrides_colour(&plan.spec);
    plan.route == Route::Gpu && !relabelled && plan.capture.gpu.as_ref().is_some_and(|gpu| gpu.can_read(memory))
}

fn overrides_colour(spec: &CaptureSpec) -> bool {
    spec.color_matrix.is_some() || spec.color_range.is_some()
}

/// The decoders that take a stream and have not failed on it, best first.
fn decoders(
    stream: &gst::StructureRef,
    wanted: WantedHardware,
    plan: &PipelineSpec,
) -> Vec<(gst::ElementFactory, Decoder)> {
    let media_type = stream.name().as_str();
    let mut codec = stream.to_owned();
    match media_type {
        "video/x-h264" | "video/x-h265" | "image/jpeg" => codec.remove_all_fields(),
        // Other media types stand for several codecs, which their fields tell apart. A parser can change the packing.
        _ => codec.remove_fields(["stream-format", "alignment"]),
    }
    let caps = gst::Caps::from(codec);
    let factories = gst::ElementFactory::factories_with_type(gst::ElementFactoryType::DECODER, gst::Rank::MARGINAL);
    // This has no rank, but alone reads these at 1 or 48 bits a pixel.
    let has_rare_depths = matches!(media_type, "image/tiff" | "image/x-portable-pixmap");
    let unranked = gst::ElementFactory::find("gdkpixbufdec").filter(|_| has_rare_depths);
    let makes_pictures = |factory: &gst::ElementFactory| {
        ["Video", "Image"].iter().any(|medium| factory.klass().contains(medium)) && factory.can_sink_any_caps(&caps)
    };
    // The alpha decoders are bins around the plain ones, for streams that cameras never send.
    let is_usable = |factory: &gst::ElementFactory| {
        !factory.name().contains("alpha") && !plan.failed_decoders.contains(&factory.name().into())
    };
    let candidates = factories.into_iter().chain(unranked).filter(makes_pictures).filter(is_usable);
    let mut classified: Vec<_> = candidates
        .map(|factory| {
            let kind = Decoder::of(&factory.name(), &factory.plugin_name().unwrap_or_default(), factory.klass());
            (factory, kind)
        })
        .collect();
    classified.sort_by_key(|(factory, kind)| {
        // One that asks for a field which the stream lacks is likely meant for a related codec.
        let asks_for_more = !factory.can_sink_all_caps(&caps);
        (kind.preference(wanted), asks_for_more, std::cmp::Reverse(factory.rank()), factory.name())
    });
    classified
}

/// Whether libav can give no pixel format that GStreamer lacks. If it does while it writes straight into GStreamer's
/// buffers, the process crashes.
fn has_common_pixel_format(stream: &gst::StructureRef) -> bool {
    match stream.name().as_str() {
        "video/x-h264" | "video/x-h265" => matches!(stream.get::<u32>("bit-depth-luma"), Ok(8 | 10) | Err(_)),
        "video/mpeg" => true,
        _ => false,
    }
}

fn is_deep_monochrome(stream: &gst::StructureRef) -> bool {
    stream.get("chroma-format") == Ok("4:0:0") && stream.get::<u32>("bit-depth-luma").is_ok_and(|depth| depth > 8)
}

fn format_names() -> [&'static str; FORMATS.len()] {
    FORMATS.map(|(format, _)| format.to_str().as_str())
}

fn raw_caps(feature: Option<&str>, formats: &[&str]) -> gst::Caps {
    let builder = gst::Caps::builder("video/x-raw").field("format", gst::List::new(formats.iter().copied()));
    match feature {
        Some(feature) => builder.features([feature]).build(),
        None => builder.build(),
    }
}

/// Converts what engines cannot read, and passes the rest through untouched.
fn converter(spec: &CaptureSpec) -> Result<gst::Element, CaptureError> {
    let converter = make("videoconvert")?;
    set_if_present(&converter, "dither", "none");
    if overrides_colour(spec) {
        // The converter may leave YUV behind, so it too must see the corrected label.
        let spec = spec.clone();
        rewrite_caps(&converter, "sink", move |structure| relabel(structure, &spec));
    }
    Ok(converter)
}

fn relabel(structure: &mut gst::StructureRef, spec: &CaptureSpec) {
    let caps = gst::Caps::from(structure.to_owned());
    let Some(info) = VideoInfo::from_caps(&caps).ok().filter(VideoInfo::is_yuv) else { return };
    let stated = info.colorimetry();
    let wanted = colorimetry(&info, spec);
    let range = if wanted.full_range { VideoColorRange::Range0_255 } else { VideoColorRange::Range16_235 };
    let matrix = match wanted.matrix {
        ColorMatrix::Bt601 => VideoColorMatrix::Bt601,
        ColorMatrix::Bt709 => VideoColorMatrix::Bt709,
        ColorMatrix::Bt2020 => VideoColorMatrix::Bt2020,
    };
    structure
        .set("colorimetry", VideoColorimetry::new(range, matrix, stated.transfer(), stated.primaries()).to_string());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_engines_own_gpu_decodes_first_then_software_then_any_other_hardware() {
        let hardware = "Codec/Decoder/Video/Hardware";
        let decoders = [
            Decoder::of("nvv4l2decoder", "nvvideo4linux2", "Codec/Decoder/Video"),
            Decoder::of("nvh264dec", "nvcodec", hardware),
            Decoder::of("nvh264device1dec", "nvcodec", hardware),
            Decoder::of("nvjpegdec", "nvjpeg", "Codec/Decoder/Image"),
            Decoder::of("vah264dec", "va", hardware),
            Decoder::of("avdec_h264", "libav", "Codec/Decoder/Video"),
        ];
        let preferences = |jetson, nvdec| decoders.map(|decoder| decoder.preference(WantedHardware { jetson, nvdec }));
        assert_eq!(preferences(true, Some(0)), [0, 0, 2, 2, 2, 1]);
        assert_eq!(preferences(true, Some(1)), [0, 2, 0, 2, 2, 1]);
        assert_eq!(preferences(false, None), [2, 2, 2, 2, 2, 1]);
    }
}
