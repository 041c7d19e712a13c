//! What a model expects of a picture and what its outputs mean.

pub mod anomaly;
mod classifier;
mod extras;
mod family;
mod head;
mod hints;
mod infer;
mod input;
mod labels;
mod literal;
mod measure;
mod structure;

use std::sync::Arc;

pub use extras::{Extras, Masks};
pub use head::{BoxForm, Field, GridLevel, Head, MAX_CANDIDATES, ScoreActivation, Scores};
pub(crate) use hints::Hints;
pub(crate) use infer::infer;
pub(crate) use input::IMAGENET;
pub use input::{Fit, Input, Placement};
pub(crate) use labels::coco_names_by_id;
pub use labels::read_class_names;

/// Everything that an engine must know besides the graph.
#[derive(Debug, Clone, PartialEq)]
pub struct Contract {
    /// How a frame becomes the input.
    pub input: Input,
    /// How the outputs are read.
    pub head: Head,
    /// The name of each class.
    pub labels: Vec<Arc<str>>,
}
