//! Why the worker, or a command that does its job, cannot go on.

use linewatch_capture::CaptureError;
use linewatch_engine::EngineError;

/// Why engines and capture could not be started or served.
#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    /// A model cannot serve.
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// GStreamer cannot be started.
    #[error(transparent)]
    Capture(#[from] CaptureError),
    /// Standard input held something other than a request. The parser's message is left out: it could quote a password.
    #[error("the worker is started by `run`")]
    BadRequest,
    /// The system refused a thread or a file descriptor.
    #[error(transparent)]
    System(#[from] std::io::Error),
}

impl WorkerError {
    /// Whether the configuration or the installation is at fault, so that trying again would not help.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Engine(error) => error.is_bad_input(),
            Self::Capture(_) | Self::BadRequest => true,
            Self::System(_) => false,
        }
    }
}
