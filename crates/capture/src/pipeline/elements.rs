//! Makes GStreamer elements, and names the package to install when one is missing.

use gstreamer as gst;
use gstreamer::prelude::*;
use linewatch_core::camera::CameraFault;

use crate::dependencies::Dependency;
use crate::error::CaptureError;

pub(crate) fn init() -> Result<(), CaptureError> {
    gst::init().map_err(|error| CaptureError::new(CameraFault::MissingPlugin, format!("GStreamer failed: {error}")))
}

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

pub(crate) fn missing(element: &str) -> CaptureError {
    let advice = advice(Dependency::of_element(element));
    CaptureError::new(CameraFault::MissingPlugin, format!("GStreamer lacks {element}: {advice}"))
}

pub(crate) fn no_decoder(media_type: &str) -> CaptureError {
    let advice = advice(Dependency::of_format(media_type));
    CaptureError::new(CameraFault::NoDecoder, format!("nothing installed decodes {media_type}: {advice}"))
}

fn advice(dependency: Option<&Dependency>) -> String {
    dependency.map_or_else(|| "install the package that has it".into(), Dependency::advice)
}
