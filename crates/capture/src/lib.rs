//! Cameras and files to frames, through GStreamer.
//!
//! A [`Capture`] opens sources in two ways. A [`Reader`] gives every frame in order, at its caller's pace.
//! A [`Camera`] runs on its own thread, in real time, and rebuilds its pipeline for ever.

mod camera;
mod clips;
mod dependencies;
mod elements;
mod error;
mod folder;
mod freshness;
mod generator;
mod gpu;
mod jpeg;
mod levels;
mod login;
mod pace;
mod picture;
mod picture_check;
mod pipeline;
mod reader;
mod recording_check;
mod source_clock;
mod view_check;

use std::sync::Arc;

use linewatch_core::config::camera::CaptureSpec;
use linewatch_core::detector::GpuContext;

pub use crate::camera::{Camera, CameraEvent};
pub use crate::clips::{ClipError, CodedRing, Container, Footage, Recorder};
pub use crate::dependencies::Dependency;
pub use crate::error::CaptureError;
pub use crate::folder::{PictureFolder, is_named_as_a_picture};
pub use crate::generator::Generator;
use crate::gpu::Gpu;
pub use crate::jpeg::encode_jpeg;
pub use crate::pace::RateGate;
pub use crate::picture::{Picture, PictureDoubt};
pub use crate::pipeline::lifecycle::{open_pipelines, stuck_pipelines, thread_name};
pub use crate::pipeline::source::preflight;
pub use crate::reader::{Reader, StreamInfo};
pub use crate::recording_check::RecordingCheck;

/// The former name of [`CameraEvent`].
#[deprecated(note = "use `CameraEvent`")]
pub type Report = CameraEvent;

/// What all of a process's sources share.
#[derive(Clone)]
pub struct Capture {
    gpu: Option<Arc<Gpu>>,
    conveyor: Generator,
}

impl Capture {
    /// Frames are decoded into `gpu` where that is possible, and `conveyor` draws `builtin:conveyor`.
    pub fn new(gpu: Option<GpuContext>, conveyor: Generator) -> Result<Self, CaptureError> {
        dependencies::init()?;
        Ok(Self { gpu: gpu.map(|context| Arc::new(Gpu::share(context))), conveyor })
    }

    /// Opens a source to read each of its frames once.
    pub fn read(&self, spec: &CaptureSpec) -> Result<Reader, CaptureError> {
        Reader::open(pipeline::PipelineSpec::once(self.clone(), spec.clone())).map_err(|error| error.of(&spec.source))
    }

    /// Like [`Self::read`], but a URL that gives one picture a request is asked again, this many times a second.
    pub fn read_polling(&self, spec: &CaptureSpec, fps: f64) -> Result<Reader, CaptureError> {
        let plan = pipeline::PipelineSpec::once(self.clone(), spec.clone());
        plan.wanted.set(fps);
        Reader::open(plan).map_err(|error| error.of(&spec.source))
    }

    /// Like [`Self::read_polling`], and gives the source's coded frames to `ring`.
    pub fn read_keeping(&self, spec: &CaptureSpec, fps: f64, ring: CodedRing) -> Result<Reader, CaptureError> {
        let mut plan = pipeline::PipelineSpec::once(self.clone(), spec.clone());
        plan.wanted.set(fps);
        plan.ring = Some(ring);
        Reader::open(plan).map_err(|error| error.of(&spec.source))
    }

    /// Starts a camera, which calls `report` from its own thread until it is dropped.
    pub fn watch(
        &self,
        name: &str,
        spec: &CaptureSpec,
        report: impl FnMut(CameraEvent) + Send + 'static,
    ) -> std::io::Result<Camera> {
        Camera::start(pipeline::PipelineSpec::endless(self.clone(), spec.clone(), name), report)
    }

    /// Like [`Self::watch`], and gives the camera's coded frames to `ring`, from which clips are cut.
    pub fn watch_keeping(
        &self,
        name: &str,
        spec: &CaptureSpec,
        ring: CodedRing,
        report: impl FnMut(CameraEvent) + Send + 'static,
    ) -> std::io::Result<Camera> {
        let mut plan = pipeline::PipelineSpec::endless(self.clone(), spec.clone(), name);
        plan.ring = Some(ring);
        Camera::start(plan, report)
    }
}

/// Does the slow part of the first use of GStreamer and of the GPU's decoders, so that it can overlap other work.
pub fn warm_up(gpu_decoders: bool) {
    // A Jetson has a decoder of its own, and this plugin would only load libraries beside that one's.
    if dependencies::init().is_ok() && gpu_decoders && !gpu::is_jetson() {
        // Loading this plugin probes every codec of every GPU. Where it is absent, decoding falls to the CPU.
        let _ = gstreamer::Plugin::load_by_name("nvcodec");
    }
}
