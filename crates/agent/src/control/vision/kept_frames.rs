//! Chooses the frames that the worker keeps, so that a new model or score can be judged while the line stands still.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::comparison::Interest;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::track::SceneFrame;
use linewatch_worker::protocol::{KEPT_FRAMES, LoadedModels};

use super::camera_models::digests_of;

/// The time between two frames while a camera has room for more.
const FILLING_INTERVAL: Duration = Duration::from_millis(500);
/// The same if the objects are where they have been before, as parts in a fixture always are.
const REPEAT_INTERVAL: Duration = Duration::from_secs(10);
/// The same once each new frame takes the place of the oldest.
const RENEWING_INTERVAL: Duration = Duration::from_secs(60);
const SAME_PLACE_IOU: f32 = 0.7;

#[derive(Debug, Default)]
pub struct KeptFrames(BTreeMap<Arc<str>, CameraFrames>);

#[derive(Debug, Default)]
struct CameraFrames {
    /// The oldest first.
    frames: VecDeque<Found>,
    last_at: Option<Duration>,
}

/// The objects of one frame.
#[derive(Debug)]
struct Found {
    result: FrameDetections,
    /// Those of the models that found them.
    digests: Vec<String>,
}

impl KeptFrames {
    /// Whether to keep this frame. What stands on an idle line never takes the place of what was on the running one.
    pub fn wants(&mut self, now: Duration, camera: &CameraConfig, models: &LoadedModels, frame: &SceneFrame) -> bool {
        let kept = self.0.entry(frame.camera.clone()).or_default();
        let waited = kept.last_at.map_or(Duration::MAX, |at| now.saturating_sub(at));
        let is_full = kept.frames.len() == KEPT_FRAMES;
        let digests = digests_of(camera, models);
        // An earlier model's scores say nothing of this one's.
        let is_current = kept.frames.iter().all(|found| found.digests == digests);
        let interval = if is_full && is_current { RENEWING_INTERVAL } else { FILLING_INTERVAL };
        if waited < interval {
            return false;
        }
        let objects = Interest::of(camera).objects_in(&frame.detections);
        let is_known = |own: &Detection| {
            let mut others = kept.frames.iter().flat_map(|found| &found.result.detections);
            others.any(|other| other.bounds.iou(&own.bounds) > SAME_PLACE_IOU)
        };
        let is_wanted = match frame.detections.anomaly {
            // An empty place is defective, so a good picture shows a part.
            Some(anomaly) => anomaly.ok,
            None if objects.is_empty() => false,
            None => !objects.iter().all(is_known) || (!is_full && waited >= REPEAT_INTERVAL),
        };
        if is_wanted {
            kept.frames.drain(..usize::from(is_full));
            let FrameDetections { time, frame: number, width, height, anomaly, .. } = frame.detections;
            // A picture's anomaly score is not what a threshold applies to.
            let objects = if anomaly.is_some() { Vec::new() } else { objects };
            let result = FrameDetections::new(time, number, (width, height), objects);
            kept.frames.push_back(Found { result, digests: digests.into_iter().map(String::from).collect() });
            kept.last_at = Some(now);
        }
        is_wanted
    }

    /// What the models with these digests have found in a camera's kept frames.
    pub fn results(&self, camera: &str, digests: &[&str]) -> Vec<&FrameDetections> {
        let frames = self.0.get(camera).into_iter().flat_map(|kept| &kept.frames);
        frames.filter(|found| found.digests == digests).map(|found| &found.result).collect()
    }

    pub fn forget_camera(&mut self, camera: &str) {
        self.0.remove(camera);
    }
}
