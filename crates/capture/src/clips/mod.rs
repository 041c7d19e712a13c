//! Clips, cut from a camera's own coded stream. Nothing is encoded, since an Orin Nano has no encoder.

mod mp4;
mod recorder;
mod ring;
mod timeline;

use std::sync::Arc;
use std::time::{Duration, Instant};

use gstreamer as gst;

pub use self::recorder::{Container, Recorder};
pub use self::ring::CodedRing;
use crate::error::CaptureError;

/// The coded frames of one clip, from a key frame on.
pub struct Footage {
    format: Format,
    frames: Vec<CodedFrame>,
}

impl Footage {
    /// The size of its frames, which is nearly that of its file.
    pub fn bytes(&self) -> u64 {
        self.frames.iter().map(|frame| frame.bytes.len() as u64).sum()
    }
}

/// Why there is no clip.
#[derive(Debug, thiserror::Error)]
pub enum ClipError {
    /// The frame has left the ring, or came before the stream's first key frame.
    #[error("the video of the event was not held")]
    NotHeld,
    /// An element is missing or has failed.
    #[error(transparent)]
    GStreamer(#[from] CaptureError),
    /// The file was not finished in time.
    #[error("writing it took over {} s", .0.as_secs())]
    TimedOut(Duration),
    /// More than this many megabytes wait to be written.
    #[error("the disk is too slow for the stream: over {0} MB wait to be written")]
    DiskTooSlow(u64),
}

/// The codecs that clips are made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Codec {
    H264,
    H265,
    Jpeg,
}

impl Codec {
    pub fn of(media_type: &str) -> Option<Self> {
        match media_type {
            "video/x-h264" => Some(Self::H264),
            "video/x-h265" => Some(Self::H265),
            "image/jpeg" => Some(Self::Jpeg),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Format {
    pub codec: Codec,
    pub caps: gst::Caps,
}

impl Format {
    /// Whether one file can hold both. Parsers also change caps for trifles, such as a rate that they have learnt.
    fn goes_with(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (self.caps.structure(0), other.caps.structure(0)) else { return false };
        let same_size = ["width", "height"].iter().all(|side| own.get::<i32>(*side).ok() == others.get(*side).ok());
        let same_kind =
            ["stream-format", "profile"].iter().all(|field| own.get::<&str>(*field).ok() == others.get(*field).ok());
        self.codec == other.codec && same_size && same_kind
    }
}

/// One frame, as the camera coded it.
#[derive(Debug, Clone)]
pub(crate) struct CodedFrame {
    /// A copy, since a device has only a few buffers of its own.
    pub bytes: Arc<[u8]>,
    /// It needs no other frame.
    pub is_key: bool,
    /// The pipeline's, which its picture has too.
    pub timestamp: Option<Duration>,
    /// When the source says that it is shown, which may be missing, repeat or jump.
    pub source_time: Option<Duration>,
    pub arrived_at: Instant,
    /// When its picture left the decoder, which is the time that events go by.
    pub decoded_at: Option<Instant>,
}

impl CodedFrame {
    fn time(&self) -> Instant {
        self.decoded_at.unwrap_or(self.arrived_at)
    }
}
