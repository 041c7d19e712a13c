//! Refuses a frame that is too large before a decoder allocates it. A header of a few bytes can ask for gigabytes.
//!
//! A parser announces its stream's size in caps. Formats that may come without one, or whose parser repeats what the
//! container says, have their own headers read.

use std::sync::{Arc, Mutex, PoisonError};

use gstreamer as gst;
use gstreamer::prelude::*;
use linewatch_core::frame::{FrameError, MAX_FRAME_SIDE};

use super::CallbackState;
use super::frame_header::HeaderReader;
use crate::error::CaptureError;

/// Checks all that enters `element`. Once a frame is too large, the pipeline fails and the element gets no more.
pub(super) fn guard(element: &gst::Element, shared: &Arc<CallbackState>) {
    let Some(input) = element.static_pad("sink") else { return };
    let shared = Arc::clone(shared);
    let state = Mutex::new(Guard::default());
    input.add_probe(gst::PadProbeType::DATA_DOWNSTREAM, move |_, probe| {
        let checked = state.lock().unwrap_or_else(PoisonError::into_inner).check(probe);
        let Err(error) = checked else { return gst::PadProbeReturn::Ok };
        shared.fail(CaptureError::bad_stream(error));
        // With `Drop`, GStreamer 1.22 would release the data a second time.
        probe.data = None;
        gst::PadProbeReturn::Handled
    });
}

#[derive(Default)]
struct Guard {
    headers: Option<HeaderReader>,
    refusal: Option<FrameError>,
}

impl Guard {
    fn check(&mut self, probe: &gst::PadProbeInfo<'_>) -> Result<(), FrameError> {
        match (&probe.data, probe.event().map(|event| event.view())) {
            (_, Some(gst::EventView::Caps(announced))) => self.handle_caps(announced.caps()),
            (Some(gst::PadProbeData::Buffer(buffer)), _) => self.handle_buffer(buffer),
            (Some(gst::PadProbeData::BufferList(list)), _) => list.iter().for_each(|buffer| self.handle_buffer(buffer)),
            // A flush or the end of the stream must still get through.
            _ => return Ok(()),
        }
        self.refusal.clone().map_or(Ok(()), Err)
    }

    fn handle_caps(&mut self, caps: &gst::CapsRef) {
        let Some(structure) = caps.structure(0) else { return };
        self.headers = HeaderReader::of(structure.name());
        self.handle_size(["width", "height"].map(|side| structure.get::<i32>(side).unwrap_or(1).unsigned_abs()));
    }

    fn handle_buffer(&mut self, buffer: &gst::BufferRef) {
        if let Some(size) = self.headers.as_mut().and_then(|headers| headers.read(&buffer.map_readable().ok()?)) {
            self.handle_size(size);
        }
    }

    fn handle_size(&mut self, [width, height]: [u32; 2]) {
        if width.max(height) > MAX_FRAME_SIDE {
            self.refusal = Some(FrameError::Size(width, height));
        }
    }
}
