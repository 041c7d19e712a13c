//! The interface that every inference engine offers.

use crate::anomaly::{Anomaly, HeatMap};
use crate::detection::{Detection, Verdict};
use crate::frame::{Frame, FrameError};

/// The most objects reported for one frame.
pub const MAX_DETECTIONS: usize = 300;
/// The same for a frame in tiles.
pub const MAX_TILED_DETECTIONS: usize = 2048;

/// Which of a model's candidates count.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Thresholds {
    /// The lowest score kept.
    pub score: f32,
    /// A box is dropped when it overlaps a better one of its class by more than this.
    pub iou: f32,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { score: 0.25, iou: 0.45 }
    }
}

/// What a model is for. Its [`Family`](crate::config::model::Family) says how its numbers are laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Task {
    /// Finds objects, and gives [`Output::Objects`].
    Detection,
    /// Names the picture's class, and gives [`Output::Class`].
    Classification,
    /// Says how far the picture is from good ones, and gives [`Output::Anomaly`].
    Anomaly,
}

/// What a model makes of one picture.
#[derive(Debug, Clone, PartialEq)]
pub enum Output {
    /// The objects in it, best score first.
    Objects(Vec<Detection>),
    /// Its likeliest class, unless that is under the threshold.
    Class(Option<Verdict>),
    /// How far it is from the good ones, and if it is defective, where.
    Anomaly(Anomaly, Option<HeatMap>),
}

impl Output {
    /// The form that [`Detector::detect`] gives: a class becomes one object that fills the frame, and a score none.
    pub fn into_detections(self, frame: &Frame<'_>) -> Vec<Detection> {
        match self {
            Self::Objects(objects) => objects,
            Self::Class(Some(Verdict { label, score })) => vec![Detection::new(label, score, frame.bounds())],
            Self::Class(None) | Self::Anomaly(..) => Vec::new(),
        }
    }
}

/// The CUDA context that an engine works in, which lives as long as the process.
/// Decoders share it so that frames can stay on the GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GpuContext {
    /// The `CUcontext` handle.
    pub handle: usize,
    /// The `CUdevice` ordinal.
    pub device: i32,
}

/// Why a batch gave no result.
#[derive(Debug, thiserror::Error)]
pub enum DetectError {
    /// One frame was unusable. The engine is unharmed.
    #[error(transparent)]
    Frame(#[from] FrameError),
    /// The engine failed. A CUDA fault poisons its process, so the worker must be replaced.
    #[error("{0}")]
    Engine(String),
}

/// A model made ready to run. One thread owns it.
pub trait Detector: Send {
    /// Finds the objects in each frame, best score first. Any number of frames of any sizes may be given.
    ///
    /// A classifier's answer comes as [`Output::into_detections`] makes it. [`Self::infer`] keeps it a class.
    fn detect(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Vec<Detection>>, DetectError>;

    /// Runs the model on each frame. An engine that can run more than detectors overrides this.
    fn infer(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Output>, DetectError> {
        Ok(self.detect(frames)?.into_iter().map(Output::Objects).collect())
    }

    /// The number of frames that one pass takes at most. Gathering more gains nothing.
    fn max_batch(&self) -> usize;

    /// The context in which this engine reads [`Pixels::Device`](crate::frame::Pixels::Device), if it can.
    fn gpu_context(&self) -> Option<GpuContext> {
        None
    }

    /// Says that there is power and time to spare for the next few seconds, which an engine may use to tune itself.
    fn allow_tuning(&mut self) {}

    /// How many candidates so far had a score or box that was not a finite number.
    fn non_finite_candidates(&self) -> u64;
}
