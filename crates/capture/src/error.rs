//! Why a source gives no frames, in words that hold no secret.

use gstreamer as gst;
use linewatch_core::camera::CameraFault;
use linewatch_core::config::camera::Source;

/// A source's failure.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct CaptureError {
    /// Its kind.
    pub fault: CameraFault,
    /// Its cause, for people.
    pub detail: String,
}

impl CaptureError {
    pub(crate) fn new(fault: CameraFault, detail: impl ToString) -> Self {
        Self { fault, detail: detail.to_string() }
    }

    pub(crate) fn bad_stream(detail: impl ToString) -> Self {
        Self::new(CameraFault::BadStream, detail)
    }

    pub(crate) fn no_video() -> Self {
        Self::bad_stream("it holds no video or picture")
    }

    /// Names the source, for a message that stands alone.
    pub(crate) fn of(self, source: &Source) -> Self {
        Self { detail: format!("{source}: {}", self.detail), ..self }
    }
}

impl From<gst::glib::BoolError> for CaptureError {
    fn from(error: gst::glib::BoolError) -> Self {
        Self::bad_stream(error.message)
    }
}
