//! How a command ends when it cannot do its job.

use std::fmt::Display;
use std::process::ExitCode;

use linewatch_capture::CaptureError;
use linewatch_core::detector::DetectError;
use linewatch_core::frame::FrameError;
use linewatch_engine::EngineError;
use linewatch_worker::WorkerError;

/// One message for the user, and whose fault it was.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Bad usage or input: exit status 2.
    #[error("{0}")]
    BadInput(String),
    /// The input was fine but the work failed: exit status 1.
    #[error("{0}")]
    Failed(String),
}

impl Failure {
    pub fn bad_input(cause: impl Display) -> Self {
        Self::BadInput(cause.to_string())
    }

    pub fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::BadInput(_) => 2,
            Self::Failed(_) => 1,
        })
    }
}

impl From<CaptureError> for Failure {
    fn from(error: CaptureError) -> Self {
        Self::bad_input(error)
    }
}

impl From<DetectError> for Failure {
    fn from(error: DetectError) -> Self {
        if matches!(error, DetectError::Frame(FrameError::Tiling(_))) {
            Self::bad_input(error)
        } else {
            Self::failed(error)
        }
    }
}

impl From<EngineError> for Failure {
    fn from(error: EngineError) -> Self {
        if error.is_bad_input() { Self::bad_input(error) } else { Self::failed(error) }
    }
}

impl From<WorkerError> for Failure {
    fn from(error: WorkerError) -> Self {
        if error.is_bad_input() { Self::bad_input(error) } else { Self::failed(error) }
    }
}

impl From<linewatch_agent::Error> for Failure {
    fn from(error: linewatch_agent::Error) -> Self {
        if error.is_bad_input() { Self::bad_input(error) } else { Self::failed(error) }
    }
}
