//! The end of a pipeline, which hands each frame to the pipeline's owner.

use std::sync::{Arc, PoisonError};

use gstreamer as gst;
use gstreamer::prelude::*;
use gstreamer_app as gst_app;

use super::{CallbackState, DecodedBuffer, PipelineEvent};
use crate::elements::make;
use crate::error::CaptureError;
use crate::picture::orientation;

/// A sink that ignores the camera's clock: frames are ordered and timed by their arrival alone.
pub(super) fn build(shared: &Arc<CallbackState>) -> Result<gst::Element, CaptureError> {
    let element = make("appsink")?;
    for property in ["sync", "async", "enable-last-sample"] {
        element.set_property(property, false);
    }
    let for_frames = Arc::clone(shared);
    let for_end = Arc::clone(shared);
    let for_tags = Arc::clone(shared);
    let deliver = move |sink: &gst_app::AppSink| {
        let sample = sink.pull_sample().map_err(|_| gst::FlowError::Flushing)?;
        let (buffer, caps) = sample.buffer_owned().zip(sample.caps_owned()).ok_or(gst::FlowError::NotNegotiated)?;
        let tagged = *for_frames.tagged_orientation.lock().unwrap_or_else(PoisonError::into_inner);
        let orientation = for_frames.plan.spec.rotate.map_or(tagged, |degrees| orientation(degrees, false));
        let is_wanted = for_frames.send(PipelineEvent::Frame(DecodedBuffer { buffer, caps, orientation }));
        if is_wanted { Ok(gst::FlowSuccess::Ok) } else { Err(gst::FlowError::Flushing) }
    };
    let end = move |sink: &gst_app::AppSink| {
        if let Some(duration) = sink.query_duration::<gst::ClockTime>() {
            for_end.duration.get_or_init(|| duration.into());
        }
        for_end.send(PipelineEvent::End);
    };
    let callbacks = gst_app::AppSinkCallbacks::builder().new_sample(deliver).eos(end);
    element.downcast_ref::<gst_app::AppSink>().expect("appsink makes an AppSink").set_callbacks(callbacks.build());

    let input = element.static_pad("sink").expect("a sink has a sink pad");
    input.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, probe| {
        if let Some(gst::EventView::Tag(tags)) = probe.event().map(|event| event.view())
            && let Some(tag) = tags.tag().get::<gst::tags::ImageOrientation>()
            && let Some((prefix, degrees)) = tag.get().split_once("rotate-")
        {
            let turn = orientation(degrees.parse().unwrap_or(0), prefix == "flip-");
            *for_tags.tagged_orientation.lock().unwrap_or_else(PoisonError::into_inner) = turn;
        }
        gst::PadProbeReturn::Ok
    });
    // Saying that any stride and offset will do spares the decoder a copy of each padded frame.
    input.add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, |_, probe| {
        match probe.query_mut().map(|query| query.view_mut()) {
            Some(gst::QueryViewMut::Allocation(allocation)) => {
                allocation.add_allocation_meta::<gstreamer_video::VideoMeta>(None);
                gst::PadProbeReturn::Handled
            }
            _ => gst::PadProbeReturn::Ok,
        }
    });
    Ok(element)
}
