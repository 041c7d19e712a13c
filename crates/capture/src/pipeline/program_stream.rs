//! MPEG program streams that hold a newer codec than MPEG-2, as video recorders export them, often named `.mp4`.
//!
//! Where such a file does not list its streams, GStreamer takes its video for MPEG-2 and finds no frame.

use gstreamer as gst;
use gstreamer::prelude::*;

use crate::elements::{discard, make, rewrite_caps};
use crate::error::CaptureError;

const PACK: u8 = 0xba;
const MPEG2_SEQUENCE: u8 = 0xb3;
const MPEG2_EXTENSION: u8 = 0xb5;

/// The caps of the video, if this is the beginning of such a file.
pub(super) fn video_format(head: &[u8]) -> Option<&'static str> {
    // Hikvision's recorders write a header of their own first.
    if !head.starts_with(&[0, 0, 1, PACK]) && !head.starts_with(b"IMKH") {
        return None;
    }
    let codes = head.windows(5).filter(|bytes| bytes.starts_with(&[0, 0, 1])).map(|bytes| [bytes[3], bytes[4]]);
    let mut video = codes.skip_while(|[code, _]| !(0xe0..=0xef).contains(code)).skip(1);
    let first = video.next()?;
    // The newer codecs' first codes are also those of MPEG-2's slices, with which a cut file may begin.
    let may_be_mpeg2 = video.take(64).any(|[code, _]| code == MPEG2_SEQUENCE || code == MPEG2_EXTENSION);
    match first {
        [0xb0, _] => Some("video/mpeg, mpegversion=4, systemstream=false"),
        _ if may_be_mpeg2 => None,
        // A parameter set or a delimiter.
        [0x40 | 0x46, 1] => Some("video/x-h265, stream-format=byte-stream"),
        [0x09 | 0x27 | 0x47 | 0x67, _] => Some("video/x-h264, stream-format=byte-stream"),
        _ => None,
    }
}

/// An element that gives the first video stream, under these caps.
pub(super) fn demultiplexer(format: &str) -> Result<gst::Element, CaptureError> {
    let format: gst::Structure = format.parse()?;
    let demultiplexer = make("mpegpsdemux")?;
    let bin = gst::Bin::new();
    bin.add(&demultiplexer)?;
    let input = demultiplexer.static_pad("sink").expect("a demultiplexer has a sink pad");
    bin.add_pad(&gst::GhostPad::with_target(&input)?)?;
    let output = gst::GhostPad::builder(gst::PadDirection::Src).name("src").build();
    bin.add_pad(&output)?;
    demultiplexer.connect_pad_added(move |_, pad| {
        let is_first_video = pad.name().starts_with("video") && output.target().is_none();
        if !is_first_video || output.set_target(Some(pad)).is_err() {
            discard(pad, || true);
        }
    });
    rewrite_caps(bin.upcast_ref(), "src", move |structure| {
        structure.set_name(format.name());
        structure.remove_all_fields();
        format.iter().for_each(|(field, value)| structure.set_value(field, value.clone()));
    });
    Ok(bin.upcast())
}
