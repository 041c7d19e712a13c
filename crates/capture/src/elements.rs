//! Makes GStreamer elements, and names the package to install when one is missing.

use gstreamer as gst;
use gstreamer::prelude::*;
use linewatch_core::camera::CameraFault;

use crate::dependencies::Dependency;
use crate::error::CaptureError;

/// The factory of an element.
pub(crate) fn require(element: &str) -> Result<gst::ElementFactory, CaptureError> {
    gst::ElementFactory::find(element).ok_or_else(|| missing(element))
}

pub(crate) fn make(element: &str) -> Result<gst::Element, CaptureError> {
    require(element)?.create().build().map_err(|_| missing(element))
}

pub(crate) fn filter(caps: &gst::Caps) -> Result<gst::Element, CaptureError> {
    let filter = make("capsfilter")?;
    filter.set_property("caps", caps);
    Ok(filter)
}

/// Sets a property that only some versions or vendors of an element have.
pub(crate) fn set_if_present(element: &gst::Element, property: &str, value: &str) {
    let parsed = element.find_property(property).map(|spec| gst::glib::Value::deserialize(value, spec.value_type()));
    if let Some(Ok(value)) = parsed {
        element.set_property_from_value(property, &value);
    }
}

/// Sets a property from the user's text, which for a string is taken as it is, quotes and all.
pub(crate) fn set_text(element: &gst::Element, property: &str, value: &str) {
    match element.find_property(property) {
        Some(spec) if spec.value_type() == String::static_type() => {
            element.set_property(property, value.replace('\0', ""));
        }
        _ => set_if_present(element, property, value),
    }
}

/// Edits the caps that pass through one of an element's pads.
pub(crate) fn rewrite_caps(
    element: &gst::Element,
    pad: &str,
    edit: impl Fn(&mut gst::StructureRef) + Send + Sync + 'static,
) {
    let Some(pad) = element.static_pad(pad) else { return };
    pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, probe| {
        if let Some(gst::PadProbeData::Event(event)) = &mut probe.data
            && let gst::EventView::Caps(announced) = event.view()
        {
            let mut caps = announced.caps_owned();
            caps.make_mut().iter_mut().for_each(&edit);
            *event = gst::event::Caps::new(&caps);
        }
        gst::PadProbeReturn::Ok
    });
}

/// Throws away what a pad gives for as long as `goes_on` says so. A demultiplexer stops when nothing takes any of the
/// streams that it has found so far, and it may find the sound first.
pub(crate) fn discard(pad: &gst::Pad, goes_on: impl Fn() -> bool + Send + Sync + 'static) {
    pad.add_probe(gst::PadProbeType::BUFFER | gst::PadProbeType::BUFFER_LIST, move |_, probe| {
        if !goes_on() {
            return gst::PadProbeReturn::Ok;
        }
        probe.data = None;
        gst::PadProbeReturn::Handled
    });
}

pub(crate) fn missing(element: &str) -> CaptureError {
    let advice =
        Dependency::of_element(element).map_or_else(|| "install the package that has it".into(), Dependency::advice);
    CaptureError::new(CameraFault::MissingPlugin, format!("GStreamer lacks {element}: {advice}"))
}
