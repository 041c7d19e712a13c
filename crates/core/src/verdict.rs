//! What a classifier makes of an object.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A classifier's answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// The class name.
    pub label: Arc<str>,
    /// The classifier's confidence, from 0 to 1.
    pub score: f32,
}

impl Verdict {
    /// The label of an object that the classifier should have judged and could not.
    pub const UNSURE: &str = "unsure";

    /// The verdict on such an object. No class got a score, so its own is 0.
    pub fn unsure() -> Self {
        Self { label: Self::UNSURE.into(), score: 0.0 }
    }

    /// Whether it is [`Self::UNSURE`].
    pub fn is_unsure(&self) -> bool {
        &*self.label == Self::UNSURE
    }
}
