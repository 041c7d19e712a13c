//! Why a model is refused.

use std::path::{Path, PathBuf};

/// What is wrong with a model. The messages read well after the file's name and a colon.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The file cannot be read.
    #[error("cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    /// The file is something else, or damaged.
    #[error("{0}")]
    NotOnnx(String),
    /// The file is ONNX, but no object detector of a known kind.
    #[error("{0}")]
    NotDetector(String),
    /// The file asks for more than any real detector does.
    #[error("{0}")]
    TooLarge(String),
    /// A node cannot be run.
    #[error("node {node:?} ({operator}): {problem}")]
    Node {
        /// The node's name.
        node: String,
        /// Its ONNX operator.
        operator: String,
        /// What is wrong.
        problem: String,
    },
    /// A file that goes with the model is unusable.
    #[error("{}: {problem}", path.display())]
    Companion {
        /// The labels, weights or configuration.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
    /// The settings do not fit the file, or one is needed.
    #[error("{0}")]
    Setting(String),
}

impl LoadError {
    pub(crate) fn companion(path: &Path, problem: impl ToString) -> Self {
        Self::Companion { path: path.into(), problem: problem.to_string() }
    }

    pub(crate) fn damaged(detail: impl std::fmt::Display) -> Self {
        Self::NotOnnx(format!("the ONNX file is damaged: {detail}"))
    }
}
