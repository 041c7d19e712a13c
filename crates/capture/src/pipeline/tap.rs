//! Copies a camera's coded frames to its ring, before any can be dropped.

use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;

use super::PipelineSpec;
use super::rtp_times::RtpTimes;
use crate::clips::{Codec, CodedFrame, Format};
use crate::elements::set_if_present;

/// `video` has these `caps`. If a `parser` stands between it and the decoder, that gives the whole frames.
pub(super) fn attach(
    video: &gst::Pad,
    caps: &gst::Caps,
    parser: Option<&gst::Element>,
    rtp_times: RtpTimes,
    plan: &PipelineSpec,
) {
    let Some(ring) = plan.ring.clone() else { return };
    let media_type = caps.structure(0).map_or("", |structure| structure.name().as_str());
    let codec = Codec::of(media_type);
    let stream = ring.begin_stream(plan.loops(), codec.is_none().then(|| media_type.into()));
    let Some(codec) = codec else { return };
    if let Some(parser) = parser {
        // Many cameras send their parameter sets only once, and a clip needs them at its first key frame.
        set_if_present(parser, "config-interval", "-1");
    }
    let pad = parser.and_then(|parser| parser.static_pad("src")).unwrap_or_else(|| video.clone());
    pad.add_probe(gst::PadProbeType::BUFFER, move |pad, probe| {
        if ring.is_keeping()
            && let Some(buffer) = probe.buffer()
            && let Ok(bytes) = buffer.map_readable()
        {
            let timestamp = buffer.pts().or(buffer.dts()).map(Duration::from);
            let frame = CodedFrame {
                bytes: bytes.as_slice().into(),
                is_key: codec == Codec::Jpeg || !buffer.flags().contains(gst::BufferFlags::DELTA_UNIT),
                timestamp,
                source_time: timestamp.and_then(|timestamp| rtp_times.of(timestamp)),
                arrived_at: Instant::now(),
                decoded_at: None,
            };
            ring.push(stream, frame, || Some(Format { codec, caps: pad.current_caps()? }));
        }
        gst::PadProbeReturn::Ok
    });
}
