//! The middle of a pipeline: `parsebin` finds the video, and the decoder is plugged in behind it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use gstreamer as gst;
use gstreamer::prelude::*;

use super::rtp_times::RtpTimes;
use super::{CallbackState, Plugged, codec, decode, tap};
use crate::elements::{discard, make, set_if_present};
use crate::error::CaptureError;

/// Frames that may wait for the decoder of a live stream. Losing one spoils those up to the next key frame, so
/// there is room for the burst with which some servers begin.
const MAX_WAITING_CODED_FRAMES: &str = "90";
const MAX_WAITING_WHOLE_FRAMES: &str = "2";
/// How much sound may come before the video is found: about ten seconds.
const MAX_BUFFERS_BEFORE_VIDEO: u32 = 500;
/// The beginnings of the media types that are video. A container comes out whole when its demultiplexer is missing,
/// and is then reported like a codec.
const VIDEO_TYPES: [&str; 7] = [
    "video/",
    "image/",
    "multipart/",
    "application/x-rtp",
    "application/ogg",
    "application/mxf",
    "application/vnd.rn-realmedia",
];

fn media_type(caps: &gst::Caps) -> &str {
    caps.structure(0).map_or("", |structure| structure.name().as_str())
}

/// Plugs the first video that the parser finds into the sink.
pub(super) fn watch(parser: &gst::Element, sink: &gst::Element, shared: &Arc<CallbackState>) {
    let caps_argument = |arguments: &[gst::glib::Value]| arguments.get(2)?.get::<gst::Caps>().ok();
    parser.connect("autoplug-continue", false, move |arguments| {
        Some(caps_argument(arguments).is_none_or(|caps| !decode::is_final(media_type(&caps))).to_value())
    });
    if let Some(bin) = parser.downcast_ref::<gst::Bin>() {
        // Otherwise the demultiplexer of an MJPEG stream waits for ever for a second kind of part.
        bin.connect_element_added(|_, element| set_if_present(element, "single-stream", "true"));
        let for_type = Arc::clone(shared);
        if let Some(finder) = bin.by_name("typefind") {
            finder.connect("have-type", true, move |_| {
                for_type.is_typed.store(true, Ordering::Release);
                None
            });
        }
    }
    let sink = sink.downgrade();
    let for_pads = Arc::clone(shared);
    let rtp_times = RtpTimes::watch(parser);
    parser.connect_pad_added(move |_, pad| {
        // The new pad has not seen its caps yet, but the one behind it has.
        let behind = pad.downcast_ref::<gst::GhostPad>().and_then(|ghost| ghost.target()?.current_caps());
        let caps = behind.unwrap_or_else(|| pad.query_caps(None));
        let is_video = VIDEO_TYPES.iter().any(|prefix| media_type(&caps).starts_with(prefix));
        if let Some(sink) = sink.upgrade().filter(|_| is_video && for_pads.plugged.get().is_none()) {
            plug(pad, &caps, sink, rtp_times.clone(), &for_pads).unwrap_or_else(|error| for_pads.fail(error));
        } else {
            fail_if_it_ends_without_video(pad, Arc::clone(&for_pads));
            let shared = Arc::clone(&for_pads);
            let buffers = AtomicU32::new(0);
            discard(pad, move || {
                shared.plugged.get().is_some() || buffers.fetch_add(1, Ordering::Relaxed) < MAX_BUFFERS_BEFORE_VIDEO
            });
        }
    });
}

/// A short stream of something else, such as a camera's login page, would otherwise end unnoticed.
fn fail_if_it_ends_without_video(other: &gst::Pad, shared: Arc<CallbackState>) {
    other.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, probe| {
        if probe.event().is_some_and(|event| event.type_() == gst::EventType::Eos) && shared.plugged.get().is_none() {
            shared.fail(CaptureError::no_video());
        }
        gst::PadProbeReturn::Ok
    });
}

/// Joins the parser's video to the sink.
fn plug(
    video: &gst::Pad,
    caps: &gst::Caps,
    sink: gst::Element,
    rtp_times: RtpTimes,
    shared: &Arc<CallbackState>,
) -> Result<(), CaptureError> {
    let decode::Chain { mut elements, decoder, fallback_route, has_spare_decoder, suspected_depth } =
        decode::chain(caps, &shared.plan)?;
    // All that can stand before a decoder is a parser.
    let decoders_place = elements.iter().position(|element| Some(element) == decoder.as_ref()).unwrap_or(0);
    tap::attach(video, caps, elements[..decoders_place].last(), rtp_times, &shared.plan);
    if let Some(decoder) = &decoder {
        note_first_key_frame(decoder, Arc::clone(shared));
        spare_from_draining(decoder, Arc::clone(shared));
    }
    shared.plugged.get_or_init(|| Plugged {
        decoder: decoder.and_then(|decoder| Some(decoder.factory()?.name().into())),
        codec: caps.structure(0).map(codec::describe).unwrap_or_default(),
        fallback_route,
        has_spare_decoder,
        suspected_depth,
    });
    if shared.plan.is_endless && shared.is_live.load(Ordering::Acquire) {
        elements.insert(decoders_place, leaky_queue(decode::is_final(media_type(caps)), Arc::clone(shared))?);
    }
    elements.iter().for_each(|element| super::size_limit::guard(element, shared));
    let Some(pipeline) = sink.parent().and_downcast::<gst::Bin>() else { return Ok(()) };
    pipeline.add_many(&elements)?;
    gst::Element::link_many(elements.iter().chain([&sink]))?;
    elements.iter().rev().try_for_each(|element| element.sync_state_with_parent())?;
    let linked = elements.first().and_then(|first| video.link(&first.static_pad("sink")?).ok());
    linked.map(drop).ok_or_else(|| CaptureError::bad_stream("the decoder does not take this stream"))
}

/// Until it has had a key frame, a decoder that gives nothing is not at fault.
fn note_first_key_frame(decoder: &gst::Element, shared: Arc<CallbackState>) {
    let Some(input) = decoder.static_pad("sink") else { return };
    input.add_probe(gst::PadProbeType::BUFFER, move |_, probe| {
        if probe.buffer().is_some_and(|buffer| !buffer.flags().contains(gst::BufferFlags::DELTA_UNIT)) {
            shared.first_key_frame.get_or_init(Instant::now);
        }
        gst::PadProbeReturn::Ok
    });
}

/// A failure is followed by the end of the stream, at which a decoder gives up the frames that it holds. libav's crash
/// then, if the failure was that GStreamer lacks their pixel format.
fn spare_from_draining(decoder: &gst::Element, shared: Arc<CallbackState>) {
    let Some((input, output)) = decoder.static_pad("sink").zip(decoder.static_pad("src")) else { return };
    input.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, probe| {
        let is_end = probe.event().is_some_and(|event| event.type_() == gst::EventType::Eos);
        if !is_end || shared.error.get().is_none() || output.has_current_caps() {
            return gst::PadProbeReturn::Ok;
        }
        probe.data = None;
        gst::PadProbeReturn::Handled
    });
}

/// Keeps a slow decoder from falling behind a live source, and counts what that costs.
fn leaky_queue(whole_frames: bool, shared: Arc<CallbackState>) -> Result<gst::Element, CaptureError> {
    let queue = make("queue")?;
    let frames = if whole_frames { MAX_WAITING_WHOLE_FRAMES } else { MAX_WAITING_CODED_FRAMES };
    let settings =
        [("leaky", "downstream"), ("max-size-buffers", frames), ("max-size-bytes", "0"), ("max-size-time", "0")];
    settings.iter().for_each(|(property, value)| set_if_present(&queue, property, value));
    queue.connect("overrun", false, move |_| {
        shared.overruns.fetch_add(1, Ordering::Relaxed);
        None
    });
    Ok(queue)
}

/// Holds a demultiplexer's new thread until `parsebin` has finished plugging it in. Until then `parsebin` swallows
/// its errors, so a truncated file would give neither a frame nor an error.
pub(super) fn wait_until_plugged(owner: &gst::Element, shared: &CallbackState) {
    let in_parser = owner.parent().is_some_and(|parent| parent.type_().name() == "GstParseBin");
    let deadline = Instant::now() + Duration::from_secs(1);
    while in_parser
        && owner.name() != "typefind"
        && !shared.is_typed.load(Ordering::Acquire)
        && Instant::now() < deadline
    {
        std::thread::sleep(Duration::from_millis(1));
    }
}
