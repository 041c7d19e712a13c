//! Chooses the frames that the worker keeps, so that a new model can be judged while the line stands still.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::comparison::Interest;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::detection::BoundingBox;
use linewatch_core::track::SceneFrame;
use linewatch_worker::protocol::KEPT_FRAMES;

/// The time between two frames while a camera has room for more.
const FILLING_INTERVAL: Duration = Duration::from_millis(500);
/// The same if the objects are where they have been before, as parts in a fixture always are.
const REPEAT_INTERVAL: Duration = Duration::from_secs(10);
/// The same once each new frame takes the place of the oldest.
const RENEWING_INTERVAL: Duration = Duration::from_secs(60);
const SAME_PLACE_IOU: f32 = 0.7;

#[derive(Debug, Default)]
pub struct Keeper(BTreeMap<Arc<str>, Kept>);

#[derive(Debug, Default)]
struct Kept {
    /// The boxes of each frame, the oldest first.
    frames: VecDeque<Vec<BoundingBox>>,
    last_at: Option<Duration>,
}

impl Keeper {
    /// Whether to keep this frame. What stands on an idle line never takes the place of what was on the running one.
    pub fn wants(&mut self, now: Duration, camera: &CameraConfig, frame: &SceneFrame) -> bool {
        let kept = self.0.entry(frame.camera.clone()).or_default();
        let waited = kept.last_at.map_or(Duration::MAX, |at| now.saturating_sub(at));
        let is_full = kept.frames.len() == KEPT_FRAMES;
        let interval = if is_full { RENEWING_INTERVAL } else { FILLING_INTERVAL };
        if waited < interval {
            return false;
        }
        let objects = Interest::of(camera).objects_in(&frame.detections);
        let boxes: Vec<_> = objects.into_iter().map(|object| object.bounds).collect();
        let is_known = |own: &BoundingBox| kept.frames.iter().flatten().any(|other| other.iou(own) > SAME_PLACE_IOU);
        let is_wanted = match frame.detections.anomaly {
            // An empty place is defective, so a good picture shows a part.
            Some(anomaly) => anomaly.ok,
            None if boxes.is_empty() => false,
            None => !boxes.iter().all(is_known) || (!is_full && waited >= REPEAT_INTERVAL),
        };
        if is_wanted {
            kept.frames.drain(..usize::from(is_full));
            kept.frames.push_back(boxes);
            kept.last_at = Some(now);
        }
        is_wanted
    }

    pub fn forget_camera(&mut self, camera: &str) {
        self.0.remove(camera);
    }
}
