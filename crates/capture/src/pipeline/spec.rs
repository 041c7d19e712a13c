//! What a pipeline is built from, which changes as routes, decoders and logins are given up.

use linewatch_core::config::camera::{CaptureSpec, Source};

use super::{lifecycle, stream};
use crate::Capture;
use crate::clips::CodedRing;
use crate::generator::WantedRate;

/// The ways from a stream to the engine, fastest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    /// Hardware decodes, and frames stay on the GPU.
    Gpu,
    /// Hardware decodes, and frames are copied to the host.
    Copy,
    /// The CPU decodes.
    Software,
}

/// Everything that a pipeline is built from.
#[derive(Clone)]
pub(crate) struct PipelineSpec {
    pub capture: Capture,
    pub spec: CaptureSpec,
    pub thread_name: String,
    pub route: Route,
    pub wanted: WantedRate,
    /// Which reading of the URL's login to use.
    pub login: usize,
    /// The decoders on the CPU that gave no frame of this stream.
    pub failed_decoders: Vec<String>,
    /// The usual source gave nothing, and another element reads the same protocol.
    pub uses_older_source: bool,
    /// Where coded frames are kept for clips.
    pub ring: Option<CodedRing>,
    /// Files loop, and a live stream sheds what its decoder cannot keep up with.
    pub(super) is_endless: bool,
}

impl PipelineSpec {
    pub fn once(capture: Capture, spec: CaptureSpec) -> Self {
        Self {
            capture,
            spec,
            thread_name: "reader".into(),
            route: Route::Gpu,
            wanted: WantedRate::default(),
            login: 0,
            uses_older_source: false,
            failed_decoders: Vec::new(),
            ring: None,
            is_endless: false,
        }
    }

    pub fn endless(capture: Capture, spec: CaptureSpec, camera: &str) -> Self {
        Self { thread_name: lifecycle::thread_name(camera), is_endless: true, ..Self::once(capture, spec) }
    }

    pub fn has_another_login(&self) -> bool {
        self.spec.source.address().is_some_and(|address| self.login + 1 < address.logins.len())
    }

    pub fn has_older_source(&self) -> bool {
        !self.uses_older_source && stream::suits_older_rtmp_source(&self.spec)
    }

    /// Whether a URL that gives one picture is asked again.
    pub fn polls_snapshots(&self) -> bool {
        self.is_endless || self.wanted.is_known()
    }

    pub fn loops(&self) -> bool {
        self.is_endless && matches!(self.spec.source, Source::File(_))
    }
}
