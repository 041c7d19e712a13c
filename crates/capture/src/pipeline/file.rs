//! What a file's first bytes tell: the kinds that GStreamer cannot read, and those that it needs help with.

use std::fs::{File, Metadata};
use std::io::{ErrorKind, Read};
use std::path::Path;

use gstreamer as gst;
use linewatch_core::camera::CameraFault;

use super::program_stream;
use crate::elements::{make, set_if_present};
use crate::error::CaptureError;

/// Holds the largest frame, uncompressed.
const MAX_BITMAP_BYTES: u64 = 1 << 29;
/// Reaches the first video of a file that begins with sound.
const HEAD_BYTES: u64 = 1 << 17;

/// Refuses a file that would fail with an error that does not name the cause.
pub(super) fn check(path: &Path) -> Result<(), CaptureError> {
    let unreadable = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound if linewatch_core::redact::is_like_a_url(&path.to_string_lossy()) => {
            CaptureError::new(CameraFault::NotFound, "there is no such file, and a URL begins with rtsp:// or http://")
        }
        ErrorKind::NotFound => CaptureError::new(CameraFault::NotFound, "there is no such file"),
        _ => CaptureError::new(CameraFault::Unavailable, format!("the file cannot be read: {error}")),
    };
    let metadata = path.metadata().map_err(unreadable)?;
    if metadata.is_dir() {
        return Err(CaptureError::bad_stream("this is a folder, not a video or picture"));
    }
    // A pipe is left alone: opening it could block, and reading it would take its first byte.
    if !metadata.is_file() {
        return Ok(());
    }
    let mut magic = [0; 4];
    match (File::open(path).and_then(|mut file| file.read(&mut magic)).map_err(unreadable)?, &magic) {
        (0, _) => Err(CaptureError::bad_stream("the file is empty")),
        // GStreamer's demultiplexer never says that one has ended.
        (_, b"GIF8") => Err(CaptureError::bad_stream("GIF is not read: convert it to PNG or MP4")),
        // Nor does this one give a frame.
        (_, b"nut/") => Err(CaptureError::bad_stream("NUT is not read: convert it to MKV or MP4")),
        _ => Ok(()),
    }
}

/// The media type of a picture other than JPEG that begins with these bytes.
pub(super) fn still_picture_type(head: &[u8]) -> Option<&'static str> {
    match head {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [b'B', b'M', ..] => Some("image/bmp"),
        [b'I', b'I', b'*', 0, ..] | [b'M', b'M', 0, b'*', ..] => Some("image/tiff"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// The element that a file needs between its source and the parser, if any.
pub(super) fn before_parser(path: &Path, source: &gst::Element) -> Result<Option<gst::Element>, CaptureError> {
    let Some(length) = path.metadata().ok().filter(Metadata::is_file).map(|metadata| metadata.len()) else {
        return Ok(None);
    };
    let mut head = Vec::new();
    // If this fails, so does the source, which says why.
    let _ = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
    // BMP and TIFF, which inspection cameras save, have no parser, and their decoders take a file in one piece only.
    // A queue makes the source push it so.
    if matches!(still_picture_type(&head), Some("image/bmp" | "image/tiff")) {
        set_if_present(source, "blocksize", &length.min(MAX_BITMAP_BYTES).to_string());
        return make("queue").map(Some);
    }
    program_stream::video_format(&head).map(program_stream::demultiplexer).transpose()
}
