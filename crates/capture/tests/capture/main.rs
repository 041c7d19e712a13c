//! Capture against real GStreamer pipelines, on clips that the tests make.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod cameras;
mod clips;
mod decoders;
mod depths;
mod files;
mod http;
mod pictures;
mod secrets;
mod size_limit;
mod streams;

use std::path::{Path, PathBuf};

use gstreamer as gst;
use gstreamer::prelude::*;
use linewatch_capture::{Capture, CaptureError, Generator, Picture};
use linewatch_core::config::camera::CaptureSpec;

/// Its generated scene is a grey that brightens by one level a frame.
fn capture() -> Capture {
    let ramp = Generator::new(32, 24, 100, || |time, pixels: &mut [u8]| pixels.fill((time.as_millis() / 10) as u8));
    Capture::new(None, ramp).unwrap()
}

fn spec(source: impl AsRef<Path>) -> CaptureSpec {
    CaptureSpec::new(source.as_ref().to_str().unwrap().parse().unwrap())
}

/// Writes what a pipeline gives to `folder/name`.
fn record(folder: &Path, name: &str, description: &str) -> PathBuf {
    gst::init().unwrap();
    let file = folder.join(name);
    let pipeline = gst::parse::launch(&format!("{description} ! filesink location={}", file.display())).unwrap();
    pipeline.set_state(gst::State::Playing).unwrap();
    let ending = [gst::MessageType::Eos, gst::MessageType::Error];
    let message = pipeline.bus().unwrap().timed_pop_filtered(gst::ClockTime::from_seconds(90), &ending).unwrap();
    pipeline.set_state(gst::State::Null).unwrap();
    assert_eq!(message.type_(), gst::MessageType::Eos, "{description}: {message:?}");
    file
}

/// Something of every frame of a source.
fn read_all<T>(spec: &CaptureSpec, look: impl Fn(&Picture) -> T) -> Result<Vec<T>, CaptureError> {
    let mut reader = capture().read(spec)?;
    std::iter::from_fn(|| reader.next_picture().transpose()).map(|picture| Ok(look(&picture?))).collect()
}
