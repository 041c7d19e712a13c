//! Objects followed from frame to frame.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::detection::{BoundingBox, FrameDetections};

/// An object as it was seen in one frame.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Track {
    /// The `track` of its events.
    pub id: u64,
    /// The class that it has lately been given most often.
    pub label: Arc<str>,
    /// The model's confidence in this frame.
    pub score: f32,
    /// Where it is.
    #[serde(rename = "box")]
    pub bounds: BoundingBox,
    /// The class that the camera's classifier has lately given it most often.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Arc<str>>,
}

/// One frame of one camera, after masks and tracking.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SceneFrame {
    /// The camera's name.
    pub camera: Arc<str>,
    /// What the model found: the payload of the `detections` topic.
    #[serde(flatten)]
    pub detections: FrameDetections,
    /// The objects that are being followed.
    pub tracks: Vec<Track>,
    /// How many objects are inside each zone that is not empty.
    pub occupancy: BTreeMap<String, u64>,
}
