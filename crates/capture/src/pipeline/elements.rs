//! Makes GStreamer elements, and names the package to install when one is missing.

use gstreamer as gst;
use gstreamer::prelude::*;
use linewatch_core::camera::CameraFault;

use crate::error::CaptureError;

const BASE: &str = "gstreamer1.0-plugins-base";
const GOOD: &str = "gstreamer1.0-plugins-good";
const BAD: &str = "gstreamer1.0-plugins-bad";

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
    let package = match element {
        "filesrc" | "queue" | "capsfilter" | "typefind" => "libgstreamer1.0-0",
        "appsrc" | "appsink" | "parsebin" | "typefindfunctions" | "videoconvert" | "videotestsrc" => BASE,
        "rtspsrc" | "rtpbin" | "udpsrc" | "souphttpsrc" | "v4l2src" => GOOD,
        "h264parse" | "h265parse" | "bayer2rgb" | "cudadownload" => BAD,
        "nvarguscamerasrc" | "nvvidconv" => "nvidia-l4t-gstreamer, on a Jetson",
        "aravissrc" => "libaravis-0.8-0",
        _ => "the package that has it",
    };
    CaptureError::new(CameraFault::MissingPlugin, format!("GStreamer lacks {element}: install {package}"))
}

pub(crate) fn no_decoder(media_type: &str) -> CaptureError {
    let package = match media_type {
        "video/quicktime" | "video/x-matroska" | "video/webm" | "video/x-msvideo" | "video/x-flv" => GOOD,
        "image/jpeg" | "image/png" | "video/x-vp8" | "video/x-vp9" => GOOD,
        "application/x-rtp" | "multipart/x-mixed-replace" => GOOD,
        "video/mpegts" | "video/x-av1" | "image/webp" => BAD,
        _ => "gstreamer1.0-libav",
    };
    CaptureError::new(CameraFault::NoDecoder, format!("nothing installed decodes {media_type}: install {package}"))
}
