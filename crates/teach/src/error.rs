//! Why nothing was taught.

use linewatch_core::detector::DetectError;
use linewatch_model::LoadError;
use linewatch_model::published::WeightsError;

use crate::limit::{ADVISED_PARTS, LEAST_PARTS};

/// Why no model was made.
#[derive(Debug, thiserror::Error)]
pub enum TeachError {
    /// A limit cannot be set from so few.
    #[error(
        "too few different pictures of good parts: found {0}, and teaching needs at least {LEAST_PARTS}. \
         Give {ADVISED_PARTS} or more, each of another good part"
    )]
    TooFew(usize),
    /// Their patches would not fit in the machine's memory.
    #[error("too many pictures: at this size the limit is {0}. Give fewer, or use larger tiles")]
    TooMany(usize),
    /// The pictures' proportions differ.
    #[error(
        "the pictures are of mixed shapes: most are {}x{}, but {name} is {}x{}{}. Remove or crop those that differ, \
         or if all are cut around single objects, give --stretch",
        usual.0, usual.1, size.0, size.1,
        if *others > 0 { format!(" and {others} more differ") } else { String::new() }
    )]
    MixedShapes {
        /// The median picture's width and height.
        usual: (u32, u32),
        /// The first picture that differs.
        name: String,
        /// Its width and height.
        size: (u32, u32),
        /// How many more differ.
        others: usize,
    },
    /// The limit was to be set from defects, and there are none.
    #[error("the limit cannot be fitted to defects, since no picture of one was found")]
    NoDefects,
    /// An option is out of its range.
    #[error("{0}")]
    Setting(String),
    /// The backbone's file is not one.
    #[error("the backbone cannot be used: {0}")]
    Weights(#[from] WeightsError),
    /// Its weights do not fit each other.
    #[error("the backbone cannot be used: {0}")]
    Network(#[from] LoadError),
    /// Its weights are damaged.
    #[error("the backbone gives numbers that are not finite: fetch its file again")]
    NotFinite,
    /// A frame cannot be read or cut as asked, or the engine failed.
    #[error(transparent)]
    Detect(#[from] DetectError),
}

impl TeachError {
    /// Whether the pictures, the backbone or the options are at fault, so that trying again would not help.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Detect(DetectError::Engine(_)))
    }
}
